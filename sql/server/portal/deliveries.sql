-- Deliveries, newest first, and one delivery with its attempts.

-- A delivery's place in a list.
CREATE TYPE webhooks._position AS (event_at timestamptz, subscription_key bigint);

CREATE FUNCTION webhooks._iterator_at(p webhooks._position) RETURNS text LANGUAGE sql STABLE
    RETURN webhooks._micros(p.event_at - 'epoch'::timestamptz) || '_' || p.subscription_key;

-- The place after which the requested page starts.
CREATE FUNCTION webhooks._page_start(r webhooks._request) RETURNS webhooks._position LANGUAGE plpgsql STABLE AS $$
DECLARE
    parts text[] := regexp_match(r.query ->> 'iterator', '^([0-9]{1,16})_(-?[0-9]{1,19})$');
BEGIN
    IF r.query ->> 'iterator' IS NULL THEN
        RETURN (timestamptz 'infinity', 0::bigint);
    ELSIF parts IS NULL OR parts[2]::numeric NOT BETWEEN -9223372036854775808 AND 9223372036854775807 THEN
        PERFORM webhooks._refuse(422, 'query.iterator', 'iterator must come from an earlier page of this list');
    END IF;
    RETURN (timestamptz 'epoch' + (parts[1] || ' microseconds')::interval, parts[2]::bigint);
END
$$;

-- The highest key at which a page that follows `start` reads the deliveries of an event.
CREATE FUNCTION webhooks._last_key_after(start webhooks._position, event_at timestamptz) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN event_at = (start).event_at THEN (start).subscription_key ELSE 9223372036854775807 END;

CREATE FUNCTION webhooks._application_name_json(tenant text) RETURNS jsonb LANGUAGE sql STABLE STRICT
    RETURN (SELECT jsonb_build_object('id', coalesce(a.id, $1), 'name', coalesce(a.name, $1))
            FROM webhooks._application_for($1) a);

CREATE FUNCTION webhooks._delivery_json(r webhooks._request, p webhooks._position) RETURNS jsonb
    LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    endpoint text := (SELECT id FROM webhooks._subscription_name WHERE key = p.subscription_key);
    d webhooks.deliveries;
    until timestamptz;
BEGIN
    SELECT * INTO d FROM webhooks.deliveries WHERE created_at = p.event_at AND subscription_id = endpoint;
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF d.waiting_on IN ('backoff', 'breaker', 'retry_after', 'rate_limit') THEN
        until := (SELECT greatest(d.next_attempt_at, g.held_until, g.released_at) FROM webhooks._subscription_holds g
                  WHERE g.id = endpoint);
    END IF;
    RETURN jsonb_build_object(
        'id', d.id, 'eventId', d.event_id, 'eventType', d.event_type, 'endpointId', endpoint,
        'messageId', (SELECT webhooks._message_id(created_at, tenant, id) FROM webhooks._event WHERE at = p.event_at),
        'url', (SELECT url FROM webhooks._subscription WHERE id = endpoint AND tenant = d.tenant),
        'state', d.state, 'attempts', d.attempts, 'createdAt', webhooks._iso(d.created_at),
        'lastStatus', d.last_status, 'cause', webhooks._cause_json(d.last_error, d.last_detail),
        'waitingOn', webhooks._shown_wait(r, d.waiting_on),
        'waitingUntil', CASE WHEN until > webhooks._now() THEN webhooks._iso(until) END)
        || CASE WHEN r.tenant IS NULL THEN jsonb_build_object('app', webhooks._application_name_json(d.tenant))
                ELSE '{}' END;
END
$$;

-- There is one position more than a page holds if another page follows. `searched_to` is where a search gave up.
CREATE FUNCTION webhooks._delivery_page(r webhooks._request, positions webhooks._position[], searched_to timestamptz)
    RETURNS webhooks._response LANGUAGE plpgsql STABLE AS $$
DECLARE
    size integer := webhooks._portal_page_size();
    is_full boolean := cardinality(positions) > size;
BEGIN
    RETURN webhooks._reply(200, json_build_object(
        'data', array_remove(ARRAY(SELECT webhooks._delivery_json(r, p) FROM unnest(positions[:size]) p), NULL),
        'iterator', webhooks._iterator_at(CASE WHEN is_full THEN positions[size]
                                               ELSE (searched_to, -9223372036854775808)::webhooks._position END),
        'searchedTo', CASE WHEN NOT is_full THEN webhooks._iso(searched_to) END));
END
$$;

-- The type or prefix that a list is filtered by.
CREATE FUNCTION webhooks._type_filter(given jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    pattern text := webhooks._optional(given ->> 'type');
BEGIN
    PERFORM webhooks._check_pattern(pattern, 'type') WHERE pattern IS NOT NULL;
    RETURN pattern;
END
$$;

-- The `at` of the events that a pasted id may mean, in one tenant or in all.
CREATE FUNCTION webhooks._events_named(given text, of_tenant text) RETURNS timestamptz[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT at FROM webhooks._event_named(of_tenant, given)
                 UNION
                 SELECT at FROM webhooks._event
                 WHERE webhooks._id_key(id) = webhooks._id_key(given) AND id = given COLLATE "C" AND of_tenant IS NULL
                 UNION
                 -- The ids of messages and deliveries lead to their events in the same way.
                 SELECT at FROM webhooks._event
                 WHERE at = ANY (webhooks._events_of(ARRAY[regexp_replace(given, '^msg_', 'dlv_')]))
                 ORDER BY 1 DESC);
END
$$;

-- The newest events between two times that have a dead letter for one of these endpoints, or with a null for any.
--
-- Endpoints that are owed little have their whole queue read. Otherwise theirs are picked out of the index of all dead
-- letters, which needs no look at the table.
CREATE FUNCTION webhooks._dead_events(endpoints bigint[], low timestamptz, high timestamptz, size integer)
    RETURNS timestamptz[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off
    SET enable_sort = off SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    owed bigint;
    events timestamptz[];
BEGIN
    SELECT count(*), array_agg(DISTINCT event_at ORDER BY event_at DESC) FILTER (WHERE lane = 'd') INTO owed, events
    FROM (SELECT q.* FROM unnest(endpoints) key, LATERAL (
              SELECT event_at, lane FROM webhooks._queue
              WHERE subscription_key = ANY (ARRAY[key]) AND event_at BETWEEN low AND high
              ORDER BY subscription_key, event_at OFFSET 0) q
          LIMIT webhooks._search_reach()) queued;
    IF endpoints IS NOT NULL AND owed < webhooks._search_reach() THEN
        RETURN events[:size];
    END IF;
    RETURN ARRAY(SELECT DISTINCT event_at
                 FROM (SELECT event_at, subscription_key FROM webhooks._queue
                       WHERE lane = 'd' AND event_at BETWEEN low AND high ORDER BY event_at DESC OFFSET 0) dead
                 WHERE endpoints IS NULL OR subscription_key = ANY (endpoints) ORDER BY 1 DESC LIMIT size);
END
$$;

CREATE FUNCTION webhooks._endpoint_keys(of_tenant text) RETURNS bigint[] LANGUAGE sql STABLE STRICT
    RETURN ARRAY(SELECT webhooks._subscription_key(id) FROM webhooks._subscription WHERE tenant = of_tenant COLLATE "C");

-- The newest events between two times that may have such deliveries, from whichever index has the fewest others. The
-- tenant and the endpoint are named as in _last_relayed, and for the same reason.
CREATE FUNCTION webhooks._candidate_events(of_tenant text, endpoint bigint, wanted_state text, low timestamptz,
                                           high timestamptz, size integer) RETURNS timestamptz[]
    LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off
    SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    endpoints bigint[] := CASE WHEN endpoint IS NOT NULL THEN ARRAY[endpoint]
                               WHEN wanted_state IN ('pending', 'dead') THEN webhooks._endpoint_keys(of_tenant) END;
BEGIN
    IF wanted_state = 'dead' THEN
        RETURN ARRAY(
            SELECT unnest(webhooks._dead_events(endpoints, low, high, size))
            UNION
            -- A test that fails leaves no dead letter.
            SELECT event_at FROM (SELECT event_at, subscription_key FROM webhooks._history
                                  WHERE state = 'dead' AND event_at BETWEEN low AND high OFFSET 0) tests
            WHERE subscription_key IN (SELECT unnest(endpoints))
            ORDER BY 1 DESC LIMIT size);
    ELSIF wanted_state = 'pending' THEN
        RETURN ARRAY(
            SELECT DISTINCT q.event_at FROM unnest(endpoints) key, LATERAL (
                SELECT event_at FROM webhooks._queue
                WHERE subscription_key = ANY (ARRAY[key]) AND event_at BETWEEN low AND high AND lane <> 'd'
                ORDER BY subscription_key DESC, event_at DESC LIMIT size) q
            ORDER BY 1 DESC LIMIT size);
    ELSIF endpoint IS NOT NULL THEN
        RETURN ARRAY(SELECT event_at FROM webhooks._delivery
                     WHERE subscription_key = ANY (endpoints) AND event_at BETWEEN low AND high AND state IS NOT NULL
                     ORDER BY subscription_key DESC, event_at DESC LIMIT size);
    END IF;
    RETURN ARRAY(SELECT at FROM webhooks._event WHERE tenant = ANY (ARRAY[of_tenant]) AND at BETWEEN low AND high
                 ORDER BY tenant DESC, at DESC LIMIT size);
END
$$;

-- One request looks at a bounded number of events, and says how far back that reached.
CREATE FUNCTION webhooks._api_list_deliveries(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql STABLE SET enable_sort = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    start webhooks._position := webhooks._page_start(r);
    wanted_id text := r.query ->> 'id';
    wanted_state text := lower(r.query ->> 'state');
    pattern text := webhooks._type_filter(r.query);
    endpoint bigint := webhooks._subscription_key(r.query ->> 'endpoint_id');
    low timestamptz := coalesce((r.query ->> 'since')::timestamptz, '-infinity');
    high timestamptz := least(start.event_at, (r.query ->> 'until')::timestamptz - interval '1 microsecond');
    -- Without these filters almost every candidate fills a row.
    reach integer := CASE WHEN pattern IS NULL AND (wanted_state IN ('pending', 'dead')
                                                    OR wanted_state IS NULL AND endpoint IS NOT NULL)
                          THEN 2 * webhooks._portal_page_size() ELSE webhooks._search_reach() END;
    events timestamptz[];
BEGIN
    IF wanted_state NOT IN ('pending', 'succeeded', 'dead', 'discarded') THEN
        PERFORM webhooks._refuse(422, 'query.state', 'state must be pending, succeeded, dead or discarded');
    END IF;
    -- A search of another tenant's endpoint would find nothing, but would tell the time of the event where it gave up.
    IF endpoint IS NOT NULL AND NOT EXISTS (SELECT FROM webhooks._subscription
                                            WHERE id = r.query ->> 'endpoint_id' AND tenant = r.tenant) THEN
        RETURN webhooks._delivery_page(r, '{}', NULL);
    END IF;
    events := CASE WHEN wanted_id IS NOT NULL THEN webhooks._events_named(wanted_id, r.tenant)
                   ELSE webhooks._candidate_events(r.tenant, endpoint, wanted_state, low, high, reach) END;
    RETURN webhooks._delivery_page(r, ARRAY(
        SELECT (d.event_at, d.subscription_key)::webhooks._position
        FROM unnest(events) WITH ORDINALITY c (at, place)
        -- OFFSET makes these index look-ups, one event after the other, which end when the page is full.
        CROSS JOIN LATERAL (SELECT at, id, created_at, tenant, type FROM webhooks._event WHERE at = c.at OFFSET 0) e
        CROSS JOIN LATERAL (
            SELECT event_at, subscription_key FROM webhooks._delivery d
            WHERE event_at = ANY (ARRAY[e.at]) AND state = coalesce(wanted_state, state)
                  AND subscription_key BETWEEN coalesce(endpoint, -9223372036854775808)
                                           AND least(endpoint, webhooks._last_key_after(start, e.at))
                  AND (event_at, subscription_key) <> (start.event_at, start.subscription_key)
                  AND (wanted_id IS NULL OR wanted_id IN (e.id, webhooks._message_id(e.created_at, e.tenant, e.id))
                       OR wanted_id = webhooks._delivery_id(e.created_at, e.tenant, e.id, (
                              SELECT id FROM webhooks._subscription_name WHERE key = d.subscription_key)))
            ORDER BY event_at DESC, subscription_key DESC LIMIT webhooks._portal_page_size() + 1) d
        WHERE e.tenant = r.tenant AND c.at BETWEEN low AND high
              AND (pattern IS NULL OR webhooks._type_matches(ARRAY[pattern], e.type))
        ORDER BY c.place, d.subscription_key DESC LIMIT webhooks._portal_page_size() + 1), events[reach]);
END
$$;

CREATE FUNCTION webhooks._delivery_of(r webhooks._request) RETURNS webhooks._position
    LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    wanted text := webhooks._trim(r.path ->> 'delivery_id');
    p webhooks._position;
BEGIN
    SELECT created_at, webhooks._subscription_key(subscription_id) INTO p FROM webhooks.deliveries WHERE id = wanted;
    PERFORM webhooks._refuse(404, 'not_found', 'There is no such delivery.') WHERE NOT FOUND;
    RETURN p;
END
$$;

-- Replays and a breaker's probes put no limit on the attempts, so this gives the latest hundred. It leaves out the
-- addresses and profiles that were used, which are the operator's business.
CREATE FUNCTION webhooks._api_get_delivery(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql STABLE AS $$
DECLARE
    p webhooks._position := webhooks._delivery_of(r);
BEGIN
    RETURN webhooks._reply(200, to_json(webhooks._delivery_json(r, p) || jsonb_build_object(
        'erased', (SELECT payload IS NULL FROM webhooks._event WHERE at = p.event_at),
        'history', ARRAY(
            SELECT jsonb_build_object(
                'id', id, 'number', number, 'startedAt', webhooks._iso(started_at),
                'duration', extract(epoch FROM duration), 'status', status,
                'cause', webhooks._cause_json(error, detail), 'location', location, 'response', response)
            FROM (SELECT * FROM webhooks.attempts WHERE delivery_id = webhooks._trim(r.path ->> 'delivery_id')
                  ORDER BY started_at DESC LIMIT 100) latest))));
END
$$;

-- As a string, so that a browser's JSON parser cannot round its numbers.
CREATE FUNCTION webhooks._api_get_payload(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql STABLE AS $$
DECLARE
    p webhooks._position := webhooks._delivery_of(r);
BEGIN
    RETURN webhooks._reply(200, json_build_object(
        'payload', (SELECT payload::text FROM webhooks._event WHERE at = p.event_at)));
END
$$;

CREATE FUNCTION webhooks._api_resend_delivery(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
BEGIN
    PERFORM webhooks._delivery_of(r);
    IF webhooks.replay(r.path ->> 'delivery_id') = 0 THEN
        PERFORM webhooks._refuse(409, 'conflict',
                                 'The delivery is waiting already, its event is erased, or its endpoint is deleted.');
    END IF;
    RETURN webhooks._reply(202, '{}');
END
$$;

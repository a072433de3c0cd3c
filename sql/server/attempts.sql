-- Attempts, and how far each delivery has come.
--
-- Lists name their subscription with = ANY and sort by it first. Then only the index that starts with the subscription
-- gives the order, whatever the statistics say.

-- Svix's statuses: 0 success, 1 pending, 2 fail, 3 sending (between retries) and 4 canceled. Older SDKs do not know the
-- last, and so do not ask for expanded statuses.
CREATE FUNCTION webhooks._status(state text, attempts integer, expanded boolean) RETURNS integer LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN state = 'succeeded' THEN 0
                WHEN state = 'pending' THEN CASE attempts WHEN 0 THEN 1 ELSE 3 END
                WHEN state = 'discarded' AND expanded THEN 4
                ELSE 2 END;

CREATE FUNCTION webhooks._status_text(status integer) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN ('{success,pending,fail,sending,canceled}'::text[])[status + 1];

CREATE FUNCTION webhooks._progress_json(d webhooks._delivery, query jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    status integer := webhooks._status(d.state, d.attempts, query -> 'expanded_statuses' = 'true');
BEGIN
    RETURN json_build_object('status', status, 'statusText', webhooks._status_text(status),
                             'nextAttempt', CASE d.state WHEN 'pending' THEN webhooks._iso(d.at) END);
END
$$;

-- The view is computed row by row. This is immutable so that plans hold it, and a page of failures reads it once.
CREATE FUNCTION webhooks._causes() RETURNS jsonb LANGUAGE sql IMMUTABLE
    RETURN (SELECT jsonb_object_agg(concat(error, ' ', detail), ARRAY[meaning, advice]) FROM webhooks.error_codes);

CREATE FUNCTION webhooks._cause_json(error text, detail text) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    words jsonb;
BEGIN
    IF error IS NULL THEN
        RETURN NULL;
    END IF;
    words := webhooks._causes() -> concat(error, ' ', detail);
    RETURN json_build_object('error', error, 'detail', detail, 'meaning', words -> 0, 'advice', words -> 1);
END
$$;

-- The body is a string, because a parsed one would keep readiness()'s remedies from putting a dropped column back.
CREATE FUNCTION webhooks._id_of_attempt(h webhooks._history) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(h.attempt_id, webhooks._attempt_id(h.event_at, h.subscription_key, h.at))
$$;

-- It reads the event itself, because a row that was passed in would bring its payload along, wanted or not.
CREATE FUNCTION webhooks._attempt_json(r webhooks._request, h webhooks._history) RETURNS json
    LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    status integer := CASE WHEN h.error IS NULL THEN 0 ELSE 2 END;
BEGIN
    RETURN json_build_object(
        'id', webhooks._id_of_attempt(h), 'msgId', webhooks._message_id(e.created_at, e.tenant, e.id),
        'endpointId', n.id, 'url', coalesce((SELECT s.url FROM webhooks._subscription s WHERE s.id = n.id), ''),
        'response', coalesce(h.response, ''), 'responseStatusCode', coalesce(h.status, 0),
        'responseDurationMs', h.duration_us / 1000, 'status', status, 'statusText', webhooks._status_text(status),
        'triggerType', 0, 'timestamp', webhooks._iso(h.at),
        'msg', CASE WHEN r.query -> 'with_msg' = 'true' THEN webhooks._message_json(e, r.query) END,
        'number', CASE WHEN NOT h.probe THEN h.attempts END,
        'deliveryId', webhooks._delivery_id(e.created_at, e.tenant, e.id, n.id), 'location', h.location,
        'cause', webhooks._cause_json(h.error, h.detail))
    FROM webhooks._event e LEFT JOIN webhooks._subscription_name n ON n.key = h.subscription_key WHERE e.at = h.event_at;
END
$$;

-- `condition` and `ordering` speak of the history row h. In the first, $3 is `subscription` and $4 is `event`.
CREATE FUNCTION webhooks._attempts_page(r webhooks._request, subscription bigint, event timestamptz, condition text,
                                        ordering text) RETURNS webhooks._response
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    p webhooks._paging := webhooks._paging(r);
    rows refcursor;
BEGIN
    OPEN rows FOR EXECUTE format($query$
        SELECT ARRAY[(h).event_at::text, (h).at::text, (h).subscription_key::text],
               CASE WHEN is_wanted AND EXISTS (SELECT FROM webhooks._event e
                                               WHERE e.at = (h).event_at AND webhooks._passes(e, $2) OFFSET 0)
                    THEN webhooks._attempt_json($1, h) END
        FROM (SELECT h, h.duration_us IS NOT NULL AND h.at >= $8 AND h.at < $9
                        AND ($10 IS NULL OR CASE WHEN h.error IS NULL THEN 0 ELSE 2 END = $10)
                        AND ($11 IS NULL OR coalesce(h.status, 0) / 100 * 100 = $11) AS is_wanted
              FROM webhooks._history h
              WHERE %3$s AND h.event_at < $9
                    AND ($5 IS NULL OR h.event_at %1$s= $5 AND (h.event_at, h.at, h.subscription_key) %1$s ($5, $6, $7))
              ORDER BY %4$s LIMIT webhooks._search_reach()) found
        $query$, p.beyond, p.direction, condition, format(ordering, p.direction))
    USING r, r.query, subscription, event, p.key[1]::timestamptz, p.key[2]::timestamptz, p.key[3]::bigint,
          webhooks._from(r.query), webhooks._to(r.query), (r.query ->> 'status')::integer,
          (r.query ->> 'status_code_class')::integer;
    RETURN webhooks._page(p, rows);
END
$$;

CREATE FUNCTION webhooks._api_list_endpoint_attempts(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    subscription bigint := webhooks._subscription_key((webhooks._endpoint_of(r)).id);
    oldest timestamptz := timestamptz '-infinity';
BEGIN
    -- A recent attempt may belong to any old event. Where the recent ones are few, they tell how far back to read.
    IF r.query ? 'after' THEN
        SELECT CASE WHEN count(*) = 10000 THEN oldest ELSE min(event_at) FILTER (WHERE subscription_key = subscription) END
        INTO oldest
        FROM (SELECT event_at, subscription_key FROM webhooks._history
              WHERE duration_us IS NOT NULL AND at >= webhooks._from(r.query) ORDER BY at LIMIT 10000) recent;
    END IF;
    RETURN webhooks._attempts_page(r, subscription, oldest, 'h.subscription_key = ANY (ARRAY[$3]) AND h.event_at >= $4',
                                   'h.subscription_key %1$s, h.event_at %1$s, h.at %1$s');
END
$$;

CREATE FUNCTION webhooks._api_list_message_attempts(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN webhooks._attempts_page(
        r, CASE WHEN (r).query ? 'endpoint_id' THEN webhooks._subscription_key((webhooks._endpoint_of(r)).id) END,
        (webhooks._message_of(r)).at, 'h.event_at = $4 AND ($3 IS NULL OR h.subscription_key = $3)',
        'h.at + interval ''0'' %1$s, h.subscription_key %1$s');

CREATE FUNCTION webhooks._attempt_of(r webhooks._request) RETURNS webhooks._history LANGUAGE plpgsql AS $$
DECLARE
    event timestamptz := (webhooks._message_of(r)).at;
    attempt webhooks._history;
BEGIN
    SELECT * INTO attempt FROM webhooks._history h
    WHERE h.event_at = event AND num_nulls(h.duration_us) = 0
          AND webhooks._id_of_attempt(h) = webhooks._trim(r.path ->> 'attempt_id');
    IF NOT FOUND THEN
        PERFORM webhooks._refuse(404, 'not_found', 'There is no such attempt.');
    END IF;
    RETURN attempt;
END
$$;

CREATE FUNCTION webhooks._api_get_attempt(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN webhooks._reply(200, webhooks._attempt_json(r, webhooks._attempt_of(r)));

CREATE FUNCTION webhooks._api_erase_response(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    h webhooks._history := webhooks._attempt_of(r);
BEGIN
    UPDATE webhooks._history SET response = NULL
    WHERE (event_at, subscription_key, at) = (h.event_at, h.subscription_key, h.at);
    PERFORM webhooks._audit('erase_response', r.tenant, NULL, NULL, jsonb_build_object('attempt_id', r.path -> 'attempt_id'));
    RETURN webhooks._reply(204);
END
$$;

CREATE FUNCTION webhooks._api_list_endpoint_messages(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    p webhooks._paging := webhooks._paging(r);
    subscription bigint := webhooks._subscription_key((webhooks._endpoint_of(r)).id);
    rows refcursor;
BEGIN
    -- Only the queue has lanes, so the condition on the lane spares the history a search for what is pending.
    OPEN rows FOR EXECUTE format($query$
        SELECT ARRAY[(d).event_at::text], CASE WHEN is_wanted THEN (
                   SELECT webhooks._joined(webhooks._message_json(e, $1), webhooks._progress_json(d, $1))
                   FROM webhooks._message e
                   WHERE e.at = (d).event_at AND webhooks._is_within((d).event_at, e.published_at, $4, $5)
                         AND webhooks._passes(e, $1)) END
        FROM (SELECT d, $6 IS NULL
                        OR webhooks._status(d.state, d.attempts, $1 -> 'expanded_statuses' = 'true') = $6 AS is_wanted
              FROM webhooks._delivery d
              WHERE d.subscription_key = ANY (ARRAY[$2]) AND d.state IS NOT NULL AND ($3 IS NULL OR d.event_at %1$s $3)
                    AND webhooks._may_be_within(d.event_at, $4, $5)
                    AND ($6 IS NULL OR $6 NOT IN (1, 3) OR d.lane IS NOT NULL)
              ORDER BY d.subscription_key %2$s, d.event_at %2$s LIMIT webhooks._search_reach()) found
        $query$, p.beyond, p.direction)
    USING r.query, subscription, p.key[1]::timestamptz, webhooks._from(r.query), webhooks._to(r.query),
          (r.query ->> 'status')::integer;
    RETURN webhooks._page(p, rows);
END
$$;

-- They come in the order of their keys, which the indexes give however many endpoints the message has.
CREATE FUNCTION webhooks._api_list_message_endpoints(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    p webhooks._paging := webhooks._paging(r);
    rows refcursor;
BEGIN
    OPEN rows FOR EXECUTE format($query$
        SELECT ARRAY[d.subscription_key::text], (
                   SELECT webhooks._joined(webhooks._endpoint_json($1, n.id), webhooks._progress_json(d, $2))
                   FROM webhooks._subscription_name n WHERE n.key = d.subscription_key)
        FROM webhooks._delivery d
        WHERE d.event_at = ANY (ARRAY[$3]) AND d.state IS NOT NULL AND ($4 IS NULL OR d.subscription_key %1$s $4)
        ORDER BY d.event_at %2$s, d.subscription_key %2$s LIMIT webhooks._search_reach()
        $query$, p.beyond, p.direction)
    USING r, r.query, (webhooks._message_of(r)).at, p.key[1]::bigint;
    RETURN webhooks._page(p, rows);
END
$$;

-- As with Svix, the four weeks up to now unless the query says otherwise.
CREATE FUNCTION webhooks._stats_range(r webhooks._request, OUT subscription bigint, OUT since timestamptz,
                                      OUT until timestamptz) LANGUAGE plpgsql AS $$
BEGIN
    subscription := webhooks._subscription_key((webhooks._endpoint_of(r)).id);
    until := coalesce((r.query ->> 'until')::timestamptz, 'infinity');
    since := coalesce((r.query ->> 'since')::timestamptz, least(until, now()) - interval '28 days');
END
$$;

CREATE FUNCTION webhooks._api_endpoint_stats(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    w record := webhooks._stats_range(r);
BEGIN
    RETURN webhooks._reply(200, json_object_agg(webhooks._status_text(status), coalesce(deliveries, 0)))
    FROM generate_series(0, 4) status
    LEFT JOIN (SELECT webhooks._status(d.state, d.attempts, true) AS status, count(*) AS deliveries
               FROM webhooks._delivery d
               WHERE d.subscription_key = w.subscription AND d.event_at >= w.since AND d.event_at < w.until
                     AND d.state IS NOT NULL
               GROUP BY 1) counted USING (status);
END
$$;

CREATE FUNCTION webhooks._api_attempt_stats(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    w record := webhooks._stats_range(r);
BEGIN
    RETURN webhooks._reply(200, json_build_object(
        'success', count(h.duration_us) FILTER (WHERE h.error IS NULL),
        'fail', count(h.duration_us) FILTER (WHERE h.error IS NOT NULL),
        'canceled', count(*) FILTER (WHERE h.state = 'discarded')))
    FROM webhooks._history h
    WHERE h.subscription_key = w.subscription AND h.event_at < w.until AND h.at >= w.since AND h.at < w.until;
END
$$;

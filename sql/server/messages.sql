-- Messages, which are events, in the outbox or past it.

-- An event's id if that was generated, and otherwise one that no other tenant's event has.
CREATE FUNCTION webhooks._message_id(created_at timestamptz, tenant text, event_id text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_message_id';

-- A message from the outbox has the same type, with a null `at`.
CREATE VIEW webhooks._message AS
SELECT at, created_at, deliver_at, id, tenant, type, payload, channels,
       coalesce(published_at, created_at) AS published_at
FROM webhooks._event;

-- It takes a row of _message, _event or the outbox.
CREATE FUNCTION webhooks._message_json(m anyelement, query jsonb) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_build_object(
        'id', webhooks._message_id((m).created_at, (m).tenant, (m).id),
        'eventId', nullif((m).id, webhooks._message_id((m).created_at, (m).tenant, (m).id)), 'eventType', (m).type,
        'payload', CASE WHEN query -> 'with_content' = 'false' THEN '{}' ELSE coalesce((m).payload, '{"expired": true}') END,
        'channels', (m).channels, 'timestamp', webhooks._iso(coalesce((m).published_at, (m).created_at)),
        'deliverAt', webhooks._iso((m).deliver_at))
$$;

-- Null unless the tenant has a message with this id or event id. Being stable, it reads both tables under one snapshot,
-- and so cannot miss an event that is just being relayed. Without `with_content`, an empty object stands for the payload.
CREATE FUNCTION webhooks._message_named(of_tenant text, wanted text, with_content boolean) RETURNS webhooks._message
    LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    -- A message's id starts with a time, as a delivery's does.
    clue text := CASE WHEN wanted ~ '^(evt|msg)_' THEN 'dlv_' || substr(wanted, 5) END;
    made_at timestamptz := (webhooks._event_clues(clue)).created_at;
    start timestamptz;
    m webhooks._message;
BEGIN
    -- OFFSET keeps the planner from reading all of the tenant's events instead.
    SELECT * INTO m FROM (SELECT * FROM webhooks._message WHERE at = ANY (webhooks._events_of(ARRAY[clue])) OFFSET 0) e
    WHERE e.tenant = of_tenant AND webhooks._message_id(e.created_at, e.tenant, e.id) = wanted;
    IF NOT FOUND THEN
        SELECT * INTO m FROM webhooks._message WHERE at = (SELECT at FROM webhooks._event_named(of_tenant, wanted));
    END IF;
    -- The outbox has no index on ids. The time finds a message at once, and an event id takes a search.
    FOREACH start IN ARRAY ARRAY[made_at, '-infinity'] LOOP
        EXIT WHEN m.id IS NOT NULL;
        SELECT NULL::timestamptz, created_at, deliver_at, id, tenant, type, payload, channels,
               coalesce(published_at, created_at)
        INTO m FROM webhooks.outbox o
        WHERE o.tenant = of_tenant AND o.relay_at >= start
              AND (o.id = wanted OR o.created_at = made_at AND webhooks._message_id(o.created_at, o.tenant, o.id) = wanted)
        ORDER BY o.relay_at LIMIT 1;
    END LOOP;
    -- A large payload is not read until the row is returned.
    IF NOT with_content AND m.payload IS NOT NULL THEN
        m.payload := json '{}';
    END IF;
    RETURN m;
END
$$;

CREATE FUNCTION webhooks._message_of(r webhooks._request, with_content boolean DEFAULT false) RETURNS webhooks._message
    LANGUAGE plpgsql AS $$
DECLARE
    given text := r.path ->> 'msg_id';
    m webhooks._message := webhooks._message_named(r.tenant, given, with_content);
BEGIN
    -- An event's id may have spaces at its ends, so they count as a slip only now.
    IF m.id IS NULL AND given <> webhooks._trim(given) THEN
        m := webhooks._message_named(r.tenant, webhooks._trim(given), with_content);
    END IF;
    IF m.id IS NULL THEN
        PERFORM webhooks._refuse(404, 'not_found', 'There is no such message.');
    END IF;
    RETURN m;
END
$$;

-- Whether a row of _message or _event passes the query's filters on type and channel.
CREATE FUNCTION webhooks._passes(m anyelement, query jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (NOT query ? 'event_types' OR query -> 'event_types' ? (m).type)
           AND (NOT query ? 'channel' OR query ->> 'channel' = ANY ((m).channels))
$$;

-- A message is within the query's `after` and `before` if it passes both of these. Indexes have only `at`, the time of the
-- relay, so a message that waited in the outbox for more than a minute counts from a minute before it left.
CREATE FUNCTION webhooks._may_be_within(at timestamptz, since timestamptz, until timestamptz)
    RETURNS boolean LANGUAGE sql STABLE
    RETURN at >= since AND at < until + interval '1 minute';
CREATE FUNCTION webhooks._is_within(at timestamptz, published_at timestamptz, since timestamptz, until timestamptz)
    RETURNS boolean LANGUAGE sql STABLE
    RETURN published_at < until AND (published_at >= since OR at >= since + interval '1 minute');

-- A list has the relayed messages in the order of `at`, and as its newest those of the outbox in the order of its index.
--
-- Between two pages the relay may move messages from one part to the other, and past the iterator. So the key of a waiting
-- message holds, after a null `at`, its place in the outbox and the last `at` of the moment. Of the messages relayed after
-- that, later pages leave out those that were published on the near side of the place. Their keys hand all of this on,
-- together with the direction for which it holds. Being stable, the function reads that `at` and the rows under one snapshot.
CREATE FUNCTION webhooks._api_list_messages(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    p webhooks._paging := webhooks._paging(r);
    key_at timestamptz := p.key[1]::timestamptz;
    place timestamptz[] := CASE WHEN key_at IS NULL OR p.key[5] = p.direction THEN p.key[2:4]::timestamptz[] END;
    relayed_until timestamptz := coalesce(CASE WHEN NOT p.backward THEN place[3] END, webhooks._last_relayed(r.tenant));
    waiting text := format($query$
        SELECT ARRAY[NULL, relay_at, created_at, $7]::text[] AS key, true AS is_unseen, relay_at AS at, created_at,
               deliver_at, id, tenant, type, payload, channels, coalesce(published_at, created_at) AS published_at
        FROM webhooks.outbox
        WHERE tenant = $1 AND ($3 IS NULL OR $10) AND ($4 IS NULL OR (relay_at, created_at) %1$s ($4, $5))
              AND webhooks._may_be_within(relay_at, $8, $9)
        ORDER BY relay_at %2$s, created_at %2$s LIMIT webhooks._search_reach()
        $query$, p.beyond, p.direction);
    -- The tenant is named as in _last_relayed, and for the same reason.
    relayed text := format($query$
        SELECT CASE WHEN at > $6 THEN ARRAY[at, $4, $5, $6]::text[] || %2$L::text ELSE ARRAY[at::text] END AS key,
               $6 IS NULL OR at <= $6 OR CASE WHEN $10 THEN greatest(published_at, deliver_at) > $4
                                              ELSE published_at < $4 AND created_at <> $5 END AS is_unseen, m.*
        FROM webhooks._message m
        WHERE tenant = ANY (ARRAY[$1]) AND ($11 IS NULL OR at %1$s $11) AND webhooks._may_be_within(at, $8, $9)
        ORDER BY tenant %2$s, at %2$s LIMIT webhooks._search_reach()
        $query$, p.beyond, p.direction);
    rows refcursor;
BEGIN
    -- A cursor is never run in parallel, so it reads the two parts one after the other. A whole row would hold its payload
    -- in full, so they give columns, and the row is made last.
    OPEN rows FOR EXECUTE format($query$
        SELECT key, CASE WHEN is_unseen AND webhooks._is_within(at, published_at, $8, $9) AND webhooks._passes(m, $2)
                         THEN webhooks._message_json(m, $2) END
        FROM ((%s) UNION ALL (%s)) listed,
             LATERAL (SELECT ROW(at, created_at, deliver_at, id, tenant, type, payload, channels,
                                 published_at)::webhooks._message) whole (m)
        $query$, CASE WHEN p.backward THEN relayed ELSE waiting END, CASE WHEN p.backward THEN waiting ELSE relayed END)
    USING r.tenant, r.query, key_at, place[1], place[2], place[3], relayed_until, webhooks._from(r.query),
          webhooks._to(r.query), p.backward, coalesce(key_at, CASE WHEN p.backward THEN place[3] END);
    RETURN webhooks._page(p, rows);
END
$$;

CREATE FUNCTION webhooks._claim_key(scope bytea, name bytea) RETURNS uuid LANGUAGE sql IMMUTABLE
    RETURN encode(substr(sha256(sha256(scope) || name), 1, 16), 'hex')::uuid;

-- Raises if one of the messages has an event id that its tenant has used. Publishing in SQL claims nothing, so the end of
-- the outbox is searched too. A repeat of an event deeper in a backlog is accepted, and then dropped by the relay.
CREATE FUNCTION webhooks._claim_event_ids(tenants text[], messages jsonb[]) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    repeated boolean;
BEGIN
    WITH named AS (
        SELECT tenant COLLATE "C", fields ->> 'eventId' COLLATE "C" AS id, (fields ->> 'deliverAt')::timestamptz AS due
        FROM unnest(tenants, messages) m (tenant, fields) WHERE fields ->> 'eventId' IS NOT NULL
    ), claimed AS (
        INSERT INTO webhooks._claim (key, expires_at)
        SELECT webhooks._claim_key(textsend(tenant), textsend(id)), greatest(now(), due) + interval '12 hours'
        FROM named ORDER BY 1
        ON CONFLICT DO NOTHING RETURNING key
    )
    SELECT (SELECT count(*) FROM claimed) < (SELECT count(*) FROM named)
           OR EXISTS (SELECT FROM named n, webhooks._event_named(n.tenant, n.id))
           OR EXISTS (SELECT FROM (SELECT tenant, array_agg(id) AS ids FROM named GROUP BY 1) n,
                           LATERAL (SELECT id FROM webhooks.outbox WHERE tenant = n.tenant
                                    ORDER BY relay_at DESC LIMIT 200) o
                      WHERE o.id = ANY (n.ids))
    INTO repeated;
    IF repeated THEN
        PERFORM webhooks._refuse(409, 'conflict', 'This application already has a message with this eventId.');
    END IF;
END
$$;

-- Publishes a message for each element of the arrays, in their order. Returns the ids and the responses.
CREATE FUNCTION webhooks._publish(tenants text[], messages jsonb[], payloads json[], queries jsonb[],
                                  OUT ids text[], OUT responses text[]) LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM unnest(messages) fields WHERE fields ->> 'eventId' IS NOT NULL) THEN
        PERFORM webhooks._claim_event_ids(tenants, messages);
    END IF;
    WITH published AS (
        INSERT INTO webhooks.outbox (id, tenant, type, payload, channels, deliver_at, ordering_key, subject)
        SELECT coalesce(fields ->> 'eventId', webhooks._new_id('evt_')), tenant, fields ->> 'eventType',
               coalesce((fields #>> '{transformationsParams,rawPayload}')::json, payload),
               nullif(webhooks._texts(fields -> 'channels'), '{}'), (fields ->> 'deliverAt')::timestamptz,
               fields ->> 'orderingKey', fields ->> 'subject'
        FROM unnest(tenants, messages, payloads) m (tenant, fields, payload)
        RETURNING outbox AS m
    )
    SELECT array_agg(webhooks._message_id((m).created_at, (m).tenant, (m).id)),
           array_agg(webhooks._message_json(m, queries[place])::text)
    INTO ids, responses
    FROM (SELECT m, row_number() OVER (ORDER BY (m).created_at) AS place FROM published) numbered;
    IF cardinality(ids) IS DISTINCT FROM cardinality(messages) THEN
        RAISE 'a trigger on webhooks.outbox skips rows';
    END IF;
END
$$;

CREATE FUNCTION webhooks._api_create_message(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
BEGIN
    BEGIN
        PERFORM (r.fields #>> '{transformationsParams,rawPayload}')::json;
    EXCEPTION WHEN data_exception THEN
        PERFORM webhooks._refuse(422, 'body.transformationsParams.rawPayload', 'rawPayload must hold JSON');
    END;
    RETURN ROW(202, 'application/json', (webhooks._publish(ARRAY[r.tenant], ARRAY[r.fields], ARRAY[r.payload],
                                                           ARRAY[r.query])).responses[1])::webhooks._response;
END
$$;

CREATE FUNCTION webhooks._api_get_message(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
BEGIN ATOMIC
    SELECT webhooks._reply(200, webhooks._message_json(m, (r).query))
    FROM webhooks._message_of(r, NOT (r).query @> '{"with_content": false}') m;
END;

CREATE FUNCTION webhooks._api_erase_message(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
BEGIN ATOMIC
    SELECT webhooks.erase(tenant => (r).tenant, event_id => (webhooks._message_of(r)).id);
    SELECT webhooks._reply(204);
END;

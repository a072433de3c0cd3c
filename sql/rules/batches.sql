-- The writes of replay, discard and erase. They go in batches, which bounds memory and shows progress.

-- A delivery, or for erase an event. `origin` tells replay where it is: dead, finished or missing.
CREATE TYPE webhooks._pick AS (id text, event_at timestamptz, subscription_id text, origin text);

-- Ends these deliveries and returns how many were still owed. A backend calls _changed afterwards.
CREATE FUNCTION webhooks._discard(ids text[]) RETURNS bigint
    LANGUAGE sql SET enable_seqscan = off SET jit = off
BEGIN ATOMIC
    WITH gone AS (
        DELETE FROM webhooks._queue q WHERE q.id = ANY (ids) RETURNING q.*
    ), ended AS (
        INSERT INTO webhooks._history (event_at, at, attempts, status, error, was_dead, state, delivery_id,
                                       subscription_id)
        SELECT event_at, clock_timestamp(), attempts, last_status, last_error, lane = 'd', 'discarded', id,
               subscription_id
        FROM gone
    )
    SELECT count(*) FROM gone;
END;

-- The nth pick is due n / rate seconds after `start`.
CREATE FUNCTION webhooks._requeue(picks webhooks._pick[], start timestamptz, rate double precision)
    RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stamp timestamptz := webhooks._stamp();
    queued bigint;
BEGIN
    WITH pick AS (
        SELECT p.*, start + make_interval(secs => coalesce((p.ordinality - 1) / rate, 0)) AS due
        FROM unnest(picks) WITH ORDINALITY p
    ), revived AS (
        UPDATE webhooks._queue q
        SET lane = 'p', spent = 0, due = p.due, replayed_at = stamp, order_key = NULL, limited = false
        FROM pick p WHERE p.origin = 'dead' AND q.id = p.id AND q.lane = 'd'
        RETURNING 1
    ), retained AS (
        -- Nothing else keeps retention from taking these events before this transaction commits.
        SELECT p.* FROM pick p JOIN webhooks._event e ON e.at = p.event_at WHERE p.origin <> 'dead'
        FOR KEY SHARE OF e
    ), reopened AS (
        UPDATE webhooks._history h SET state = NULL, was_dead = false
        FROM retained p
        WHERE p.origin = 'finished' AND h.delivery_id = p.id AND h.state IS NOT NULL AND h.attempt_id IS NOT NULL
        RETURNING p.*, h.attempts, h.status, h.error
    ), removed AS (
        DELETE FROM webhooks._history h USING retained p
        WHERE p.origin = 'finished' AND h.delivery_id = p.id AND h.state IS NOT NULL AND h.attempt_id IS NULL
        RETURNING p.*, h.attempts, h.status, h.error
    ), inserted AS (
        INSERT INTO webhooks._queue (id, event_at, subscription_id, lane, due, replayed_at, attempts, last_status,
                                     last_error)
        SELECT id, event_at, subscription_id, 'p', due, stamp, attempts, status, error
        FROM (TABLE reopened UNION ALL TABLE removed
              UNION ALL SELECT *, 0, NULL, NULL FROM retained WHERE origin = 'missing') fresh
        ON CONFLICT DO NOTHING
        RETURNING 1
    )
    SELECT (SELECT count(*) FROM revived) + (SELECT count(*) FROM inserted) INTO queued;

    -- Counted, not added, so that replaying a lost delivery settles the loss.
    UPDATE webhooks._event e
    SET matched = greatest(e.matched, (SELECT count(*) FROM webhooks._delivery d
                                       WHERE d.event_at = e.at AND d.state IS NOT NULL))
    WHERE e.at = ANY (ARRAY(SELECT event_at FROM unnest(picks) WHERE origin = 'missing'));
    RETURN queued;
END
$$;

-- Ends the fan-out of these events with the deliveries that it has made so far.
CREATE FUNCTION webhooks._stop_fanout(events timestamptz[]) RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    WITH stopped AS (
        DELETE FROM webhooks._fanout f USING webhooks._event e
        WHERE e.at = ANY (events) AND f.tenant = e.tenant AND f.event_at = e.at
        RETURNING f.event_at
    ), cancelled AS (
        UPDATE webhooks._event e SET matched = NULL FROM stopped s WHERE e.at = s.event_at AND e.matched = 0
    )
    SELECT count(*) FROM stopped;
END;

-- Fan-out is stopped in a statement of its own, so that the next one sees all that it queued.
CREATE FUNCTION webhooks._erase_events(events timestamptz[], OUT erased bigint, OUT subscriptions text[])
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owed text[];
BEGIN
    PERFORM webhooks._stop_fanout(events);
    UPDATE webhooks._event SET payload = NULL, subject = NULL, ordering_key = NULL WHERE at = ANY (events);
    GET DIAGNOSTICS erased = ROW_COUNT;
    SELECT array_agg(id), array_agg(DISTINCT subscription_id) INTO owed, subscriptions
    FROM webhooks._queue WHERE event_at = ANY (events);
    PERFORM webhooks._discard(owed);
END
$$;

CREATE FUNCTION webhooks._notice_inactive(subscriptions text[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    first record;
BEGIN
    SELECT s.id, s.state, count(*) OVER () - 1 AS others INTO first
    FROM webhooks._subscription_state s WHERE s.id = ANY (subscriptions) AND s.state <> 'active'
    ORDER BY s.id LIMIT 1;
    IF FOUND THEN
        RAISE NOTICE 'subscription "%" is %, so its replayed deliveries wait%', first.id, first.state,
                     coalesce(', as do those of ' || nullif(first.others, 0) || ' more', '')
            USING HINT = format('Call webhooks.%s(%L).',
                                CASE first.state WHEN 'unverified' THEN 'verify' ELSE 'resume' END, first.id);
    END IF;
END
$$;

-- Replays, discards or erases what the cursor returns, and closes it. A null action only counts.
-- Statistics on the queue are always stale, so each batch is pinned to index lookups.
CREATE FUNCTION webhooks._apply(action text, picks refcursor, rate double precision DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan
    SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_material = off AS $$
DECLARE
    batch_size constant integer := 10000;
    start timestamptz := CASE WHEN rate IS NULL THEN statement_timestamp() ELSE clock_timestamp() END;
    batch webhooks._pick[];
    pick webhooks._pick;
    done bigint;
    total bigint := 0;
    subscriptions text[];
    touched text[] := ARRAY[]::text[];
BEGIN
    LOOP
        batch := '{}';
        FOR i IN 1..batch_size LOOP
            FETCH picks INTO pick;
            EXIT WHEN NOT FOUND;
            batch[i] := pick;
        END LOOP;
        EXIT WHEN cardinality(batch) = 0;

        subscriptions := ARRAY(SELECT DISTINCT subscription_id FROM unnest(batch) WHERE action IS NOT NULL);
        CASE action
            WHEN 'replay' THEN
                done := webhooks._requeue(batch, start + make_interval(secs => coalesce(total / rate, 0)), rate);
            WHEN 'discard' THEN
                done := webhooks._discard(ARRAY(SELECT id FROM unnest(batch)));
            WHEN 'erase' THEN
                SELECT * INTO done, subscriptions
                FROM webhooks._erase_events(ARRAY(SELECT event_at FROM unnest(batch)));
            ELSE
                done := cardinality(batch);
        END CASE;
        total := total + done;
        touched := ARRAY(SELECT DISTINCT unnest(touched || subscriptions));

        EXIT WHEN cardinality(batch) < batch_size;
        RAISE NOTICE '%: % so far', coalesce(action, 'dry run'), total;
    END LOOP;
    CLOSE picks;
    PERFORM webhooks._notice_inactive(touched) WHERE action = 'replay';
    PERFORM webhooks._changed('subscription', id) FROM unnest(touched) id;
    RETURN total;
END
$$;

-- Takes the selected events out of the outbox, and leaves each in _event so that its id stays taken.
-- Callers do this first: a row that the relay moves meanwhile is then seen by their later statements.
CREATE FUNCTION webhooks._withdraw(s webhooks._selector, erase boolean) RETURNS bigint
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    withdrawn bigint;
BEGIN
    WITH taken AS (
        DELETE FROM webhooks.outbox WHERE webhooks._selects(s, id, tenant, type, subject, created_at) RETURNING *
    ), kept AS (
        INSERT INTO webhooks._event (at, created_at, deliver_at, id, tenant, type, version, ordering_key, subject,
                                     payload)
        SELECT webhooks._stamp(), created_at, deliver_at, id, tenant, type, version,
               CASE WHEN NOT erase THEN ordering_key END, CASE WHEN NOT erase THEN subject END,
               CASE WHEN NOT erase THEN payload END
        FROM taken
        ON CONFLICT DO NOTHING
        RETURNING tenant
    ), repeats AS (
        INSERT INTO webhooks._repeat (at, tenant, events)
        SELECT clock_timestamp(), tenant, count(*)
        FROM (SELECT tenant FROM taken EXCEPT ALL SELECT tenant FROM kept) dropped
        GROUP BY tenant
    )
    SELECT count(*) INTO withdrawn FROM taken;
    RETURN withdrawn;
END
$$;

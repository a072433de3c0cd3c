-- The writes of replay, discard and erase. They go in batches, which bounds memory and shows progress.

-- A delivery, or for erase an event. `origin` tells replay where it is: dead, finished or missing.
CREATE TYPE webhooks._pick AS (event_at timestamptz, subscription_key bigint, origin text);

-- Statistics on the queue are always stale, and a join planned from them can take quadratic time. So the functions
-- that write many rows take one subscription at a time, and use no join.

-- Ends the subscription's deliveries of these events, and returns how many were still owed. A backend calls _changed
-- afterwards.
CREATE FUNCTION webhooks._discard(subscription bigint, events timestamptz[]) RETURNS bigint
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
    SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    discarded bigint;
BEGIN
    WITH gone AS (
        DELETE FROM webhooks._queue WHERE subscription_key = subscription AND event_at = ANY (events) RETURNING *
    )
    INSERT INTO webhooks._history (event_at, subscription_key, at, attempts, status, error, detail, was_dead, state)
    SELECT event_at, subscription_key, webhooks._stamp(), attempts, last_status, last_error, last_detail, lane = 'd',
           'discarded'
    FROM gone;
    GET DIAGNOSTICS discarded = ROW_COUNT;
    RETURN discarded;
END
$$;

-- Queues the subscription's deliveries of these events again. The events are in order, and `dues` has a time for each.
CREATE FUNCTION webhooks._requeue(subscription bigint, origin text, events timestamptz[], dues timestamptz[])
    RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    stamp timestamptz := webhooks._stamp();
    -- Where most subscriptions have few rows, the planner may read all of this one's instead of looking up each event.
    -- The range keeps that short.
    latest timestamptz := events[cardinality(events)];
    retained timestamptz[];
    queued bigint;
BEGIN
    IF origin <> 'dead' THEN
        -- Nothing else keeps retention from taking these events before this transaction commits.
        retained := ARRAY(SELECT at FROM webhooks._event WHERE at = ANY (events) FOR KEY SHARE);
    END IF;
    CASE origin WHEN 'dead' THEN
        UPDATE webhooks._queue
        SET lane = 'p', spent = 0, due = dues[width_bucket(event_at, events)], replayed_at = stamp, order_key = NULL,
            limited = false
        WHERE subscription_key = subscription AND event_at = ANY (events) AND lane = 'd'
              AND event_at BETWEEN events[1] AND latest;
    WHEN 'finished' THEN
        WITH reopened AS (
            UPDATE webhooks._history SET state = NULL, was_dead = false
            WHERE subscription_key = subscription AND event_at = ANY (retained) AND state IS NOT NULL
                  AND event_at BETWEEN events[1] AND latest
                  AND num_nulls(duration_us) = 0  -- IS NOT NULL would let the planner read all of _history_attempt
            RETURNING *
        ), removed AS (
            DELETE FROM webhooks._history
            WHERE subscription_key = subscription AND event_at = ANY (retained) AND state IS NOT NULL
                  AND event_at BETWEEN events[1] AND latest
                  AND duration_us IS NULL
            RETURNING *
        )
        INSERT INTO webhooks._queue (event_at, subscription_key, lane, due, replayed_at, attempts, last_status,
                                     last_error, last_detail)
        SELECT event_at, subscription, 'p', dues[width_bucket(event_at, events)], stamp, attempts, status, error, detail
        FROM (TABLE reopened UNION ALL TABLE removed) ended
        ON CONFLICT DO NOTHING;
    ELSE
        INSERT INTO webhooks._queue (event_at, subscription_key, lane, due, replayed_at)
        SELECT event_at, subscription, 'p', dues[width_bucket(event_at, events)], stamp FROM unnest(retained) event_at
        ON CONFLICT DO NOTHING;
    END CASE;
    GET DIAGNOSTICS queued = ROW_COUNT;
    RETURN queued;
END
$$;

-- The nth pick is due n / rate seconds after `start`.
CREATE FUNCTION webhooks._replay_picks(picks webhooks._pick[], start timestamptz, rate double precision)
    RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    queued bigint;
BEGIN
    SELECT sum(webhooks._requeue(subscription_key, origin, events, dues)) INTO queued
    FROM (SELECT subscription_key, origin, array_agg(event_at ORDER BY event_at) AS events,
                 array_agg(start + make_interval(secs => coalesce((ordinality - 1) / rate, 0)) ORDER BY event_at) AS dues
          FROM unnest(picks) WITH ORDINALITY GROUP BY 1, 2) grouped;

    -- `matched` is recounted rather than raised, so that replaying a lost delivery makes reconcile stop reporting it.
    UPDATE webhooks._event e
    SET matched = greatest(e.matched, (SELECT count(*) FROM webhooks._delivery d
                                       WHERE d.event_at = e.at AND d.state IS NOT NULL))
    WHERE e.at = ANY (ARRAY(SELECT event_at FROM unnest(picks) WHERE origin = 'missing'));
    RETURN queued;
END
$$;

CREATE FUNCTION webhooks._discard_picks(picks webhooks._pick[]) RETURNS bigint LANGUAGE sql
    RETURN (SELECT coalesce(sum(webhooks._discard(subscription_key, events)), 0)
            FROM (SELECT subscription_key, array_agg(event_at) AS events FROM unnest(picks) GROUP BY 1) grouped);

CREATE FUNCTION webhooks._mark_cancelled(events timestamptz[]) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    UPDATE webhooks._event SET cancelled_at = now() WHERE at = ANY (events) AND cancelled_at IS NULL;
END;

-- Ends the fan-out of these events with the deliveries that it has made so far.
CREATE FUNCTION webhooks._stop_fanout(events timestamptz[]) RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    WITH stopped AS (
        DELETE FROM webhooks._fanout f USING webhooks._event e
        WHERE e.at = ANY (events) AND f.tenant = e.tenant AND f.event_at = e.at
        RETURNING f.event_at
    ), marked AS (
        UPDATE webhooks._event SET matched = nullif(matched, 0), cancelled_at = coalesce(cancelled_at, now())
        WHERE at = ANY (ARRAY(TABLE stopped))
    )
    SELECT count(*) FROM stopped;
END;

-- Fan-out is stopped in a statement of its own, so that the next one sees all that it queued.
CREATE FUNCTION webhooks._erase_events(events timestamptz[], OUT erased bigint, OUT owed webhooks._pick[])
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhooks._stop_fanout(events);
    UPDATE webhooks._event SET payload = NULL, subject = NULL, ordering_key = NULL, channels = NULL
    WHERE at = ANY (events);
    GET DIAGNOSTICS erased = ROW_COUNT;
    owed := ARRAY(SELECT (event_at, subscription_key, NULL)::webhooks._pick FROM webhooks._queue
                  WHERE event_at = ANY (events));
    PERFORM webhooks._discard_picks(owed);
    -- A response may repeat the payload. This comes last because the worker stores one only while it holds the
    -- delivery's queue row, so no more can arrive now.
    UPDATE webhooks._history SET response = NULL WHERE event_at = ANY (events) AND response IS NOT NULL;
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

-- Does an action to what the cursor returns, and closes it. The actions are replay, discard, erase, and cancel, which
-- discards and also marks the events. A null action only counts.
CREATE FUNCTION webhooks._apply(action text, picks refcursor, rate double precision DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan
    SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_material = off AS $$
DECLARE
    batch_size constant integer := 10000;
    start timestamptz := CASE WHEN rate IS NULL THEN webhooks._now() ELSE webhooks._stamp() END;
    batch webhooks._pick[];
    pick webhooks._pick;
    changed webhooks._pick[];
    done bigint;
    total bigint := 0;
    touched bigint[] := ARRAY[]::bigint[];
    subscriptions text[];
BEGIN
    LOOP
        batch := '{}';
        FOR i IN 1..batch_size LOOP
            FETCH picks INTO pick;
            EXIT WHEN NOT FOUND;
            batch[i] := pick;
        END LOOP;
        EXIT WHEN cardinality(batch) = 0;

        changed := CASE WHEN action IS NOT NULL THEN batch END;
        CASE action
            WHEN 'replay' THEN
                done := webhooks._replay_picks(batch, start + make_interval(secs => coalesce(total / rate, 0)), rate);
            WHEN 'discard', 'cancel' THEN
                done := webhooks._discard_picks(batch);
                PERFORM webhooks._mark_cancelled(ARRAY(SELECT event_at FROM unnest(batch))) WHERE action = 'cancel';
            WHEN 'erase' THEN
                SELECT * INTO done, changed FROM webhooks._erase_events(ARRAY(SELECT event_at FROM unnest(batch)));
            ELSE
                done := cardinality(batch);
        END CASE;
        total := total + done;
        touched := ARRAY(SELECT unnest(touched) UNION SELECT subscription_key FROM unnest(changed));

        EXIT WHEN cardinality(batch) < batch_size;
        RAISE NOTICE '%: % so far', coalesce(replace(action, 'cancel', 'discard'), 'dry run'), total;
    END LOOP;
    CLOSE picks;
    -- An empty array implies any condition, so the planner would read all of a partial index for it.
    IF cardinality(touched) = 0 THEN
        RETURN total;
    END IF;
    subscriptions := ARRAY(SELECT id FROM webhooks._subscription_name WHERE key = ANY (touched));
    PERFORM webhooks._notice_inactive(subscriptions) WHERE action = 'replay';
    PERFORM webhooks._changed('subscription', id) FROM unnest(subscriptions) id;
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
        DELETE FROM webhooks.outbox
        WHERE webhooks._selects(s, id, tenant, type, subject, coalesce(published_at, created_at)) RETURNING *
    ), kept AS (
        INSERT INTO webhooks._event (at, created_at, deliver_at, id, tenant, type, version, ordering_key, subject,
                                     payload, channels, cancelled_at, published_at)
        SELECT webhooks._stamp(), created_at, deliver_at, id, tenant, type, version,
               CASE WHEN NOT erase THEN ordering_key END, CASE WHEN NOT erase THEN subject END,
               CASE WHEN NOT erase THEN payload END, CASE WHEN NOT erase THEN channels END, now(), published_at
        FROM taken
        ON CONFLICT DO NOTHING
        RETURNING tenant
    ), repeats AS (
        INSERT INTO webhooks._repeat (at, tenant, events)
        SELECT webhooks._stamp(), tenant, count(*)
        FROM (SELECT tenant FROM taken EXCEPT ALL SELECT tenant FROM kept) dropped
        GROUP BY tenant
    )
    SELECT count(*) INTO withdrawn FROM taken;
    RETURN withdrawn;
END
$$;

-- Expiry and retention. Each function does a bounded part of a pass, and returns where to go on, or null
-- at the end. Locked rows are left for the next pass. A part that must mark an event under an open erase
-- gives up after lock_timeout, and is tried again.

CREATE FUNCTION webhooks._expire(start timestamptz) RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    waited timestamptz := webhooks._cutoff('delivery_retention');
    aged timestamptz := webhooks._cutoff('dead_letter_max_age');
    activated timestamptz := (SELECT activated_at FROM webhooks._worker_mode WHERE active);
    horizon timestamptz := greatest(CASE WHEN activated < waited THEN waited END, aged);
    stop timestamptz := (SELECT event_at FROM webhooks._queue WHERE event_at > start AND event_at <= horizon
                         ORDER BY event_at OFFSET 500 LIMIT 1);
    expired record;
BEGIN
    IF activated IS NULL OR horizon IS NULL THEN
        RETURN NULL;
    END IF;
    horizon := coalesce(stop, horizon);
    FOR expired IN
        WITH died AS (
            UPDATE webhooks._queue
            SET lane = 'd', due = clock_timestamp(), limited = false, order_key = NULL, last_error = 'expired',
                last_detail = NULL
            WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM webhooks._queue
                WHERE event_at > start AND event_at <= horizon AND lane <> 'd'
                  AND greatest(event_at, replayed_at, activated, CASE WHEN lane = 'p' THEN due END) < waited
                FOR UPDATE SKIP LOCKED))
            RETURNING subscription_key, event_at)
        SELECT n.id AS subscription_id, d.deliveries, e.tenant,
               webhooks._delivery_id(e.created_at, e.tenant, e.id, n.id) AS last_id
        FROM (SELECT subscription_key, count(*) AS deliveries, max(event_at) AS event_at FROM died GROUP BY 1) d,
             LATERAL (SELECT id FROM webhooks._subscription_name WHERE key = d.subscription_key OFFSET 0) n,
             LATERAL (SELECT created_at, tenant, id FROM webhooks._event WHERE at = d.event_at OFFSET 0) e
    LOOP
        PERFORM webhooks._changed('subscription', expired.subscription_id);
        PERFORM webhooks._count(array_fill(expired.tenant, '{2}'), '{dead,expired}', array_fill(expired.deliveries, '{2}'));
        PERFORM webhooks._notice('delivery.dead', expired.subscription_id, expired.last_id, 'expired', NULL,
                                 expired.deliveries);
    END LOOP;
    PERFORM webhooks._discard_picks(ARRAY(
        SELECT (event_at, subscription_key, NULL)::webhooks._pick FROM webhooks._queue
        WHERE event_at > start AND event_at <= horizon AND lane = 'd' AND due < aged
        FOR UPDATE SKIP LOCKED))
    WHERE aged IS NOT NULL;
    RETURN stop;
END
$$;

-- Removes these finished deliveries with all their attempts. A replay that has revived one holds the lock
-- on its last row or has cleared that row's state, so what is owed again keeps its attempts.
CREATE FUNCTION webhooks._forget(endings tid[]) RETURNS timestamptz[] LANGUAGE plpgsql AS $$
DECLARE
    events timestamptz[];
BEGIN
    WITH ended AS (
        DELETE FROM webhooks._history WHERE ctid = ANY (endings) RETURNING event_at, subscription_key
    ), earlier AS (
        -- OFFSET keeps this from being a join, which a plan made for an empty table would start from all of history.
        DELETE FROM webhooks._history WHERE ctid = ANY (ARRAY(
            SELECT attempt.ctid FROM ended d, LATERAL (
                SELECT ctid FROM webhooks._history h
                WHERE h.event_at = d.event_at AND h.subscription_key = d.subscription_key AND h.state IS NULL
                OFFSET 0) attempt))
    )
    SELECT array_agg(DISTINCT event_at) INTO events FROM ended;
    RETURN events;
END
$$;

-- An event that stays although some of its deliveries are forgotten must not seem to have lost them.
CREATE FUNCTION webhooks._mark_pruned(events timestamptz[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE webhooks._event SET matched = NULL WHERE at = ANY (events) AND matched IS NOT NULL;
END
$$;

CREATE FUNCTION webhooks._purge_history(start timestamptz) RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    cutoff timestamptz := webhooks._cutoff('delivery_retention');
    stop timestamptz;
    horizon timestamptz;
    pruned timestamptz[];
    locked tid[];
BEGIN
    start := greatest(start, (SELECT restored_before FROM webhooks._worker_mode));
    -- Bounded by events, by their bytes and by their attempts.
    stop := least(
        (SELECT at FROM (SELECT at, sum(greatest(pg_column_size(payload), 4096)) OVER (ORDER BY at) AS bytes
                         FROM webhooks._event WHERE at > start AND at < cutoff) e
         WHERE bytes >= 4096 * 1000 LIMIT 1),
        (SELECT event_at FROM webhooks._history WHERE event_at > start AND event_at < cutoff
         ORDER BY event_at OFFSET 1000 LIMIT 1));
    horizon := coalesce(stop, cutoff);

    pruned := webhooks._forget(ARRAY(
        SELECT ctid FROM webhooks._history
        WHERE event_at > start AND event_at <= horizon AND state IS NOT NULL AND NOT was_dead AND at < cutoff
        FOR UPDATE SKIP LOCKED));
    -- Locked first and checked again afterwards, so that the check sees a replay that held the event until now.
    -- OFFSET makes each check an index lookup, whatever the statistics say.
    locked := ARRAY(SELECT ctid FROM webhooks._event e
                    WHERE at > start AND at <= horizon
                      AND NOT EXISTS (SELECT FROM webhooks._queue q WHERE q.event_at = e.at OFFSET 0)
                      AND NOT EXISTS (SELECT FROM webhooks._history h WHERE h.event_at = e.at OFFSET 0)
                      AND NOT EXISTS (SELECT FROM webhooks._fanout f
                                      WHERE f.tenant = e.tenant AND f.event_at = e.at OFFSET 0)
                    FOR UPDATE SKIP LOCKED);
    DELETE FROM webhooks._event e
    WHERE e.ctid = ANY (locked) AND NOT EXISTS (SELECT FROM webhooks._queue q WHERE q.event_at = e.at OFFSET 0);
    PERFORM webhooks._mark_pruned(pruned);
    RETURN stop;
END
$$;

CREATE FUNCTION webhooks._purge_resolved(start timestamptz) RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    endings tid[];
    stop timestamptz;
BEGIN
    SELECT array_agg(ctid), CASE WHEN count(*) = 1000 THEN max(at) END INTO endings, stop
    FROM (SELECT ctid, at FROM webhooks._history
          WHERE was_dead AND state IS NOT NULL AND at >= start AND at < webhooks._cutoff('dead_letter_retention')
            AND (SELECT active FROM webhooks._worker_mode)
          ORDER BY at LIMIT 1000 FOR UPDATE SKIP LOCKED) resolved;
    PERFORM webhooks._mark_pruned(webhooks._forget(endings));
    RETURN stop;
END
$$;

CREATE FUNCTION webhooks._purge_records(start timestamptz) RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    kind record;
    purged bigint;
    more boolean := false;
BEGIN
    -- A role may have been created or renamed from another database.
    PERFORM webhooks._refresh_grantees() FROM webhooks._worker_mode WHERE active OR fresh;
    FOR kind IN
        SELECT * FROM (VALUES
            ('_audit', 'true', 'at', webhooks._cutoff('audit_retention')),
            ('_stat', 'span = ''hour''', 'start', webhooks._cutoff('stats_retention') - interval '1 hour'),
            ('_stat', 'span = ''minute''', 'start', now() - interval '1 day'),
            ('_repeat', 'true', 'at', webhooks._cutoff('delivery_retention')),
            ('_rate_booking', 'true', 'expires_at', now() - interval '1 minute'),
            ('_tenant_hold', 'true', 'held_until', now()),
            ('_attempt_context',
             'NOT EXISTS (SELECT FROM webhooks._history h
                          WHERE h.subscription_key = t.subscription_key AND h.context_key = t.key
                                AND h.event_at >= t.day AND h.event_at < t.day + interval ''24 hours'' OFFSET 0)',
             'day', webhooks._cutoff('delivery_retention') - interval '24 hours'),
            ('_subscription_name',
             'NOT EXISTS (SELECT FROM webhooks._delivery d WHERE d.subscription_key = t.key OFFSET 0)',
             'unsubscribed_at', least(webhooks._cutoff('delivery_retention'), now() - interval '2 minutes')),
            ('_claim', 'true', 'expires_at', now()),
            ('_token', 'issued_by IS NOT NULL', 'expires_at', now()),
            ('_key', 'true', 'expires_at', webhooks._now())) k (name, part, age, cutoff)
    LOOP
        EXECUTE format('DELETE FROM webhooks.%I WHERE ctid = ANY (ARRAY(SELECT ctid FROM webhooks.%1$I t
                        WHERE %s AND %I < $1 AND %3$I >= $2 LIMIT 1000 FOR UPDATE SKIP LOCKED))',
                       kind.name, kind.part, kind.age)
        USING kind.cutoff, greatest(start, (SELECT restored_before FROM webhooks._worker_mode));
        GET DIAGNOSTICS purged = ROW_COUNT;
        more := more OR purged = 1000;
    END LOOP;
    RETURN CASE WHEN more THEN start END;
END
$$;

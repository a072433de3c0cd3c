-- What is known of the events that are still at sources.

CREATE FUNCTION webhooks._has_collector() RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_has_collector';

-- A source that cannot be read may have had events ever since it last could, so that time counts as waiting.
CREATE FUNCTION webhooks._source_states()
    RETURNS TABLE (name text, state text, depth bigint, oldest_age interval, refused bigint,
                   last_collected_at timestamptz, last_error text, poll_interval interval)
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp ROWS 2
BEGIN ATOMIC
    SELECT s.name, shown.state, f.depth,
           webhooks._age(least(f.oldest_at, CASE WHEN shown.state NOT IN ('collecting', 'inactive')
                                                 THEN coalesce(f.seen_at, s.added_at) END)),
           f.refused, f.collected_at,
           CASE shown.state
               WHEN 'stopped' THEN 'no collector is running; see the server log, and max_worker_processes'
               WHEN 'stalled' THEN 'the collector has reported no progress; see the server log'
               ELSE f.error END,
           s.poll_interval
    FROM webhooks._source s
    LEFT JOIN webhooks._source_status f ON f.source_id = s.id
    CROSS JOIN LATERAL (SELECT CASE
        WHEN NOT (SELECT active FROM webhooks._worker_mode) THEN 'inactive'
        -- A standby cannot see the primary's settings or processes.
        WHEN pg_is_in_recovery() THEN coalesce(f.state, 'starting')
        WHEN NOT current_setting('webhooks.enabled')::boolean THEN 'stopped'
        WHEN webhooks._has_collector() THEN CASE
            -- The collector saves its state every 30 s. If it hangs or cannot write, the last state would stay.
            WHEN coalesce(f.state, 'starting') IN ('starting', 'collecting')
                 AND coalesce(f.seen_at, s.added_at) < webhooks._now() - interval '1 minute' - s.poll_interval
                THEN 'stalled'
            ELSE coalesce(f.state, 'starting') END
        WHEN f.state IS NULL AND s.added_at > webhooks._now() - interval '5 seconds' THEN 'starting'
        ELSE 'stopped' END) shown (state)
    WHERE webhooks._unconfined();
END;

-- For erase and discard, which reach only what has been collected.
CREATE FUNCTION webhooks._warn_of_sources(action text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM webhooks._source) THEN
        RAISE WARNING '% could not cover events that are still at a source', action
            USING HINT = 'Delete them from webhooks.outbox there and call this again, or call it again once '
                         'webhooks.sources shows that nothing waits.';
    END IF;
END
$$;

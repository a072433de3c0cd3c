-- Whether this server's own parts work. Nothing here depends on a receiver.

CREATE FUNCTION webhooks._workers(
    OUT pid integer, OUT state text, OUT problem text, OUT started_at timestamptz, OUT heartbeat_at timestamptz,
    OUT in_flight integer, OUT bytes_in_memory bigint, OUT sender_pids integer[], OUT sender_restarts integer,
    OUT confinement text, OUT library_version text) RETURNS SETOF record
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp ROWS 1
BEGIN ATOMIC
    SELECT w.pid, w.state, coalesce(w.problem, w.sender_problem, w.keyring_problem, w.cleanup_problem),
           w.started_at, w.heartbeat_at, w.in_flight, w.bytes_in_memory, w.sender_pids, w.sender_restarts,
           w.confinement, w.library_version
    FROM webhooks._worker() w
    WHERE w.state <> 'none' AND webhooks._unconfined();
END;

CREATE OR REPLACE VIEW webhooks.workers WITH (security_barrier) AS SELECT * FROM webhooks._workers();
COMMENT ON VIEW webhooks.workers IS 'This database''s worker and its senders, with the confinement in force.';

-- Why the worker is not alive, or null. One that waits, for activation say, is alive.
CREATE FUNCTION webhooks._worker_trouble() RETURNS text LANGUAGE sql
BEGIN ATOMIC
    SELECT CASE WHEN w.state = 'no_slot' THEN w.problem
                WHEN w.state = 'none' THEN 'no worker is running; see the server log'
                WHEN w.heartbeat_at < clock_timestamp() - interval '60 seconds'
                    THEN format('the worker has been silent since %s; see pg_stat_activity', w.heartbeat_at) END
    FROM webhooks._worker() w;
END;

CREATE OR REPLACE FUNCTION webhooks.liveness() RETURNS TABLE (name text, ok boolean, detail text)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp ROWS 1 AS $$
DECLARE
    trouble text := webhooks._worker_trouble();
BEGIN
    PERFORM webhooks._require_global() WHERE NOT webhooks._unconfined();
    IF pg_is_in_recovery() THEN
        RETURN QUERY VALUES ('worker', true, 'a standby runs no worker');
    ELSE
        RETURN QUERY VALUES ('worker', trouble IS NULL, coalesce(trouble, 'alive'));
    END IF;
END
$$;
COMMENT ON FUNCTION webhooks.liveness IS 'Whether the worker is alive, even if it may not send.';

-- The worker needs a moment after CREATE EXTENSION or a restart, so this waits up to two seconds for it.
-- Then it returns why the worker is not alive, or null.
CREATE FUNCTION webhooks._await_worker() RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    FOR i IN 1..200 LOOP
        EXIT WHEN NOT EXISTS (
            SELECT FROM webhooks._worker()
            WHERE problem IS NULL AND (state IN ('starting', 'none') OR sender_problem = 'starting'));
        PERFORM pg_sleep(0.01);
    END LOOP;
    RETURN webhooks._worker_trouble();
END
$$;

-- readiness() reads tables only through views, which still work when a table or a column has been renamed.
CREATE VIEW webhooks._fault_counts AS
SELECT count(*) FILTER (WHERE s.fault = 'master_key') AS master_key, count(*) FILTER (WHERE s.fault = 'sender') AS sender
FROM webhooks._health h JOIN webhooks._subscription_state s ON s.id = h.subscription_id
WHERE h.fault IS NOT NULL;

CREATE OR REPLACE FUNCTION webhooks.readiness() RETURNS TABLE (name text, ok boolean, detail text)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 7 AS $$
DECLARE
    absent text := CASE WHEN pg_is_in_recovery() THEN 'this server is a standby, and sends once it is promoted'
                        ELSE webhooks._await_worker() END;
    w record := webhooks._worker();
    unknown text := CASE WHEN absent IS NOT NULL OR w.state = 'starting' THEN 'unknown without a running worker' END;
    installed text := extversion FROM pg_extension WHERE extname = 'webhooks';
    switched_off text := string_agg(c.name, ', ' ORDER BY c.name) FROM webhooks._controls c WHERE NOT c.enabled;
    keyless bigint;
    unsendable bigint;
BEGIN
    PERFORM webhooks._require_global() WHERE NOT webhooks._unconfined();
    SELECT master_key, sender INTO keyless, unsendable FROM webhooks._fault_counts;
    RETURN QUERY
    SELECT checks.name, trouble IS NULL, coalesce(trouble, fine)
    FROM (VALUES
        ('worker', coalesce(absent, w.problem, 'the worker is ' || nullif(w.state, 'running')),
         'running as process ' || w.pid),
        ('sender',
         coalesce(unknown, w.sender_problem,
                  'subscriptions that the sender cannot serve: ' || nullif(unsendable, 0)
                  || '; check proxy and DNS settings, certificate files and descriptors'),
         format('%s running', coalesce(cardinality(w.sender_pids), 0))),
        ('activation',
         CASE WHEN NOT (SELECT active OR fresh FROM webhooks._worker_mode)
              THEN 'this database is a copy and holds everything; call webhooks.activate() if it should send' END,
         'this database may send'),
        ('keyring',
         coalesce(unknown, w.keyring_problem,
                  'subscriptions that wait for a master key which is not in the keyring: ' || nullif(keyless, 0)),
         'the master keys are loaded'),
        ('versions',
         CASE WHEN installed <> w.library_version
              THEN format('the library is %s and the SQL is %s; run ALTER EXTENSION webhooks UPDATE, '
                          'or restart the server if the library is the older', w.library_version, installed) END,
         installed),
        ('controls',
         CASE WHEN NOT current_setting('webhooks.enabled')::boolean THEN 'webhooks.enabled is off'
              ELSE 'switched off: ' || switched_off END,
         'all on'),
        ('sources',
         (SELECT string_agg(format('%s is %s: %s', s.name, s.state, s.last_error), '; ' ORDER BY s.name)
          FROM webhooks._source_states() s WHERE s.state NOT IN ('collecting', 'starting', 'inactive')),
         'no source is failing'),
        ('cleanup', coalesce(unknown, w.cleanup_problem), 'no failure'),
        ('schema', webhooks._schema_trouble(), 'the tables are as installed')
    ) checks (name, trouble, fine);
END
$$;
COMMENT ON FUNCTION webhooks.readiness IS 'Whether each part that sending needs is in order, and if not, why.';

-- Alerts keep no state: how long a condition has lasted is read from the counts by minute.

-- The arguments are columns of queue_health.
CREATE FUNCTION webhooks._alerts(oldest_age interval, dead_letters bigint, waiting_on jsonb)
    RETURNS TABLE (name text, since timestamptz, firing boolean, detail text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 7 AS $$
#variable_conflict use_column
DECLARE
    this_minute timestamptz := date_trunc('minute', statement_timestamp(), 'UTC');
    -- These wait because of a failure, and may be tried as rarely as once in hours.
    stuck bigint := coalesce((waiting_on -> 'breaker')::bigint, 0) + coalesce((waiting_on -> 'backoff')::bigint, 0);
BEGIN
    PERFORM webhooks._require_global();
    RETURN QUERY
    WITH counts AS (
        SELECT start,
               max(value) FILTER (WHERE name = 'attempts') AS attempts,
               sum(value) FILTER (WHERE name IN ('attempts', 'probes')) AS requests,
               max(value) FILTER (WHERE name = 'retried') AS retried,
               max(value) FILTER (WHERE name = 'succeeded') AS succeeded,
               max(value) FILTER (WHERE name = 'exhausted') AS exhausted,
               max(value) FILTER (WHERE name = 'dead') AS dead,
               max(value) FILTER (WHERE name = 'lost') AS lost,
               max(value) FILTER (WHERE name = 'violations') AS violations
        FROM webhooks._stat
        WHERE span = 'minute' AND start >= this_minute - interval '24 hours'
              AND name IN ('attempts', 'probes', 'retried', 'succeeded', 'exhausted', 'dead', 'lost', 'violations')
        GROUP BY start
    ), windows AS (
        SELECT start,
               coalesce(sum(attempts) OVER five, 0) AS attempts, coalesce(sum(retried) OVER five, 0) AS retried,
               coalesce(sum(succeeded) OVER five, 0) AS succeeded,
               coalesce(sum(exhausted) OVER five, 0) AS exhausted,
               count(nullif(dead, 0)) OVER five AS dying_minutes, coalesce(sum(dead) OVER fifteen, 0) AS dead,
               coalesce(sum(lost) OVER sixty, 0) AS lost, coalesce(sum(violations) OVER sixty, 0) AS violations,
               coalesce(sum(requests) OVER five, 0) AS requests,
               max(start) FILTER (WHERE requests > 0) OVER earlier AS last_request,
               max(start) FILTER (WHERE succeeded > 0) OVER earlier AS last_success
        FROM generate_series(this_minute - interval '24 hours', this_minute, '1 minute') start
        LEFT JOIN counts USING (start)
        WINDOW five AS (ORDER BY start ROWS 4 PRECEDING), fifteen AS (ORDER BY start ROWS 14 PRECEDING),
               sixty AS (ORDER BY start ROWS 59 PRECEDING), earlier AS (ORDER BY start)
    ), minutes AS (
        SELECT *, least(dying_minutes, lag(dying_minutes, 5, 0::bigint) OVER earlier,
                        lag(dying_minutes, 10, 0::bigint) OVER earlier) > 0 AS dying,
               succeeded = 0 AND (requests > 0 OR stuck > 0)
                   AND last_request > coalesce(last_success, '-infinity') AS failing
        FROM windows WINDOW earlier AS (ORDER BY start)
    ), last_well AS (
        -- Nothing is known of the minute before the first, so it counts as well.
        SELECT max(start) FILTER (WHERE exhausted * 100 <= succeeded + exhausted) AS success,
               max(start) FILTER (WHERE failing IS NOT TRUE) AS delivery,
               max(start) FILTER (WHERE retried * 10 <= attempts) AS retries,
               max(start) FILTER (WHERE NOT dying OR dead_letters = 0) AS dead,
               max(start) FILTER (WHERE lost = 0) AS lost,
               max(start) FILTER (WHERE violations = 0) AS violations
        FROM minutes
    ), raised AS (
        SELECT 'queue_age' AS name, statement_timestamp() - oldest_age + interval '120 seconds' AS since,
               format('the oldest due work has waited %s s', floor(extract(epoch FROM oldest_age)))
               || CASE WHEN waiting_on ? 'max_rate' THEN '; webhooks.max_rate is the limit' ELSE '' END AS detail
        WHERE oldest_age > '120 seconds'
        UNION ALL
        SELECT 'source_down', statement_timestamp() - max(s.oldest_age),
               'nothing is collected from ' || string_agg(format('%s (%s)', s.name, s.state), ', ' ORDER BY s.name)
        FROM webhooks._source_states() s WHERE s.state NOT IN ('collecting', 'starting', 'inactive')
        HAVING count(*) > 0
        UNION ALL
        SELECT a.name, coalesce(a.well + interval '1 minute', this_minute - interval '24 hours'), a.detail
        FROM last_well w, minutes m, LATERAL (VALUES
            ('no_success', w.delivery,
             format('every request fails; %s deliveries wait for a retry or a breaker', stuck)),
            ('low_success', w.success,
             format('%s deliveries ran out of attempts and %s succeeded in 5 minutes', m.exhausted, m.succeeded)),
            ('high_retries', w.retries,
             format('%s of %s attempts in 5 minutes need a retry', m.retried, m.attempts)),
            ('dead_letters_growing', w.dead,
             format('%s new dead letters in 15 minutes; %s are unresolved', m.dead, dead_letters)),
            ('lost_event', w.lost, 'a committed event was found unqueued in the last hour; see reconcile()'),
            ('destination_violation', w.violations,
             format('%s destinations were refused by policy in the last hour', m.violations))
        ) a (name, well, detail)
        WHERE m.start = this_minute AND a.well IS DISTINCT FROM this_minute
    )
    SELECT name, since, since <= statement_timestamp() - interval '10 minutes', detail FROM raised;
END
$$;

CREATE OR REPLACE VIEW webhooks.alerts WITH (security_barrier) AS
SELECT a.* FROM webhooks.queue_health h, webhooks._alerts(h.oldest_age, h.dead, h.waiting_on) a;
COMMENT ON VIEW webhooks.alerts IS 'The alert conditions that hold now. One fires once it has lasted 10 minutes.';

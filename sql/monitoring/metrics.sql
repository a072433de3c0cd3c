-- Metrics. Every label value comes from a fixed list or is a source's name, so none needs escaping.

-- `stat` names a total of _stat that the family counts.
CREATE VIEW webhooks._metric_family (family, type, stat, help) AS VALUES
    ('outbox_depth', 'gauge', NULL, 'Events that are not fanned out yet, scheduled ones included.'),
    ('scheduled_events', 'gauge', NULL, 'Events in the outbox that are not due yet.'),
    ('pending_deliveries', 'gauge', NULL, 'Deliveries that are still to be sent, held ones included.'),
    ('held_deliveries', 'gauge', NULL, 'Pending deliveries that wait by design.'),
    ('waiting_deliveries', 'gauge', NULL, 'Pending deliveries by what they wait on.'),
    ('dead_letters', 'gauge', NULL, 'Unresolved dead letters.'),
    ('oldest_age_seconds', 'gauge', NULL, 'Age of the oldest due work that is not held.'),
    ('source_up', 'gauge', NULL, '1 for each source that is being collected from.'),
    ('source_depth', 'gauge', NULL, 'Events that wait at each source.'),
    ('source_oldest_age_seconds', 'gauge', NULL, 'How long events have waited, or may have, at each source.'),
    ('source_refused', 'gauge', NULL, 'Refused events that are kept at each source.'),
    ('subscriptions', 'gauge', NULL, 'Subscriptions by state.'),
    ('open_breakers', 'gauge', NULL, 'Subscriptions whose breaker is open.'),
    ('in_flight_requests', 'gauge', NULL, 'Requests that await an answer.'),
    ('memory_payload_bytes', 'gauge', NULL, 'Payloads in memory.'),
    ('sampled_timestamp_seconds', 'gauge', NULL, 'When these samples were taken.'),
    ('standby', 'gauge', NULL, '1 on a standby.'),
    ('ready', 'gauge', NULL, '1 for each readiness check that passes.'),
    ('control_enabled', 'gauge', NULL, '1 for each control that is on.'),
    ('alert_firing', 'gauge', NULL, 'For each alert whose condition holds: 1 once it fires, until then 0.'),
    ('sender_restarts_total', 'counter', NULL, 'Sender restarts since the worker started.'),
    ('events_total', 'counter', 'events', 'Events relayed.'),
    ('repeats_total', 'counter', 'repeats', 'Events dropped because their id was taken.'),
    ('unmatched_total', 'counter', 'unmatched', 'Events that no subscription took.'),
    ('lost_total', 'counter', 'lost', 'Committed events found unqueued.'),
    ('deliveries_total', 'counter', 'deliveries', 'Deliveries queued by fan-out.'),
    ('attempts_total', 'counter', 'attempts', 'Attempts, without breaker probes.'),
    ('probes_total', 'counter', 'probes', 'Breaker probes.'),
    ('succeeded_total', 'counter', 'succeeded', 'Deliveries that succeeded.'),
    ('retried_total', 'counter', 'retried', 'Failed attempts that are retried.'),
    ('dead_total', 'counter', 'dead', 'Deliveries that died of any cause.'),
    ('exhausted_total', 'counter', 'exhausted', 'Deliveries that ran out of attempts.'),
    ('terminal_total', 'counter', 'terminal', 'Deliveries ended by an answer that is not retried.'),
    ('expired_total', 'counter', 'expired', 'Deliveries that waited past retention.'),
    ('destination_violations_total', 'counter', 'violations', 'Destinations refused by policy.'),
    ('delivery_latency_seconds', 'histogram', NULL, 'Time from an event to the success of its delivery.');

CREATE FUNCTION webhooks._metric_samples()
    RETURNS TABLE (family text, suffix text, label text, label_value text, value numeric)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_column
DECLARE
    queue record;
    worker record := webhooks._worker();
    totals jsonb := jsonb_object_agg(name, value) FROM webhooks._stat WHERE span = 'total' AND tenant = '';
BEGIN
    PERFORM webhooks._require_global();
    SELECT * INTO queue FROM webhooks.queue_health;

    RETURN QUERY
    WITH states AS (
        SELECT state, count(*) AS subscriptions, count(breaker_opened_at) AS open_breakers
        FROM webhooks._subscription_state GROUP BY state
    )
    SELECT family, '', NULL::text, NULL::text, coalesce(value, 0) FROM (
        VALUES ('outbox_depth', queue.outbox_depth), ('scheduled_events', queue.scheduled),
               ('pending_deliveries', queue.pending), ('held_deliveries', queue.held), ('dead_letters', queue.dead),
               ('oldest_age_seconds', extract(epoch FROM queue.oldest_age)),
               ('open_breakers', (SELECT sum(open_breakers) FROM states)),
               ('in_flight_requests', worker.in_flight), ('memory_payload_bytes', worker.bytes_in_memory),
               ('sender_restarts_total', worker.sender_restarts), ('standby', pg_is_in_recovery()::integer),
               ('sampled_timestamp_seconds', extract(epoch FROM statement_timestamp()))
        UNION ALL
        SELECT family, (totals -> stat)::numeric FROM webhooks._metric_family WHERE stat IS NOT NULL
    ) plain (family, value)
    UNION ALL
    SELECT 'waiting_deliveries', '', 'reason', key, value::numeric FROM jsonb_each(queue.waiting_on)
    UNION ALL
    SELECT 'subscriptions', '', 'state', state, coalesce(subscriptions, 0)
    FROM unnest('{unverified,active,paused,disabled}'::text[]) state LEFT JOIN states USING (state)
    UNION ALL
    SELECT m.family, '', 'source', s.name, coalesce(m.value, 0)
    FROM webhooks._source_states() s, LATERAL (VALUES
        ('source_up', (s.state = 'collecting')::integer), ('source_depth', s.depth), ('source_refused', s.refused),
        ('source_oldest_age_seconds', extract(epoch FROM s.oldest_age))) m (family, value)
    UNION ALL
    SELECT 'ready', '', 'name', name, ok::integer FROM webhooks.readiness()
    UNION ALL
    SELECT 'control_enabled', '', 'name', name, enabled::integer FROM webhooks._controls
    UNION ALL
    SELECT 'alert_firing', '', 'name', name, firing::integer
    FROM webhooks._alerts(queue.oldest_age, queue.dead, queue.waiting_on);

    RETURN QUERY
    WITH buckets AS (
        SELECT CASE ms WHEN 'inf' THEN '+Inf' ELSE trim_scale(ms::numeric / 1000)::text END AS le,
               sum(coalesce((totals -> ('latency_le_' || ms))::numeric, 0)) OVER (ORDER BY n) AS successes
        FROM unnest(webhooks._latency_buckets()::text[] || 'inf'::text) WITH ORDINALITY bounds (ms, n)
    )
    SELECT 'delivery_latency_seconds', parts.* FROM (
        SELECT '_bucket', 'le', le, successes FROM buckets
        UNION ALL
        SELECT '_sum', NULL, NULL, coalesce((totals -> 'latency_us')::numeric / 1000000, 0)
        UNION ALL
        SELECT '_count', NULL, NULL, max(successes) FROM buckets) parts;
END
$$;

CREATE OR REPLACE VIEW webhooks.metric_samples WITH (security_barrier) AS
SELECT 'webhooks_' || family || suffix AS metric, label, label_value, value::double precision
FROM webhooks._metric_samples();
COMMENT ON VIEW webhooks.metric_samples IS 'The samples of metrics() as rows, for a SQL exporter.';

CREATE OR REPLACE FUNCTION webhooks.metrics() RETURNS text
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
BEGIN ATOMIC
    SELECT string_agg(format(E'# HELP webhooks_%1$s %2$s\n# TYPE webhooks_%1$s %3$s\n%4$s',
                             f.family, f.help, f.type, samples.lines), '' ORDER BY f.family COLLATE "C")
    FROM webhooks._metric_family f
    LEFT JOIN (SELECT s.family,
                      string_agg(format(E'webhooks_%s%s%s %s\n', s.family, s.suffix,
                                        '{' || s.label || '="' || s.label_value || '"}', trim_scale(s.value)),
                                 '' ORDER BY s.ordinality) AS lines
               FROM webhooks._metric_samples() WITH ORDINALITY s
               GROUP BY s.family) samples USING (family);
END;
COMMENT ON FUNCTION webhooks.metrics IS 'Gauges, counters and a latency histogram in the Prometheus text format.';

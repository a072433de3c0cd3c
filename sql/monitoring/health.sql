-- How much waits and for how long. All of it is read from the tables, so it is right without a worker.

-- The queue of these subscriptions, or of all for a null, counted by all that _hold looks at. Only `ordered`
-- subscriptions have rows that follow.
CREATE FUNCTION webhooks._queue_summary(ordered text[], subscriptions text[])
    RETURNS TABLE (subscription_key bigint, lane "char", deferred boolean, limited boolean, follows boolean,
                   deliveries bigint, oldest_due timestamptz)
    LANGUAGE c STABLE ROWS 100 AS 'MODULE_PATHNAME', 'webhooks_queue_summary';

-- Those counts, with what holds them.
CREATE FUNCTION webhooks._counted(ordered_ones text[], subscriptions text[])
    RETURNS TABLE (tenant text, waiting_on text, pending bigint, held bigint, dead bigint, late_since timestamptz)
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT g.tenant,
           CASE WHEN q.lane <> 'd' THEN coalesce((SELECT text 'activation' WHERE webhooks._stall('delivery') = 'activation'),
                                                 hold, g.fault, (SELECT webhooks._stall('delivery'))) END,
           CASE WHEN q.lane <> 'd' THEN q.deliveries ELSE 0 END,
           CASE WHEN q.lane <> 'd' AND hold IS NOT NULL THEN q.deliveries ELSE 0 END,
           CASE WHEN q.lane = 'd' THEN q.deliveries ELSE 0 END,
           CASE WHEN q.lane <> 'd' AND hold IS NULL THEN greatest(q.oldest_due, g.released_at) END
    FROM webhooks._queue_summary(ordered_ones, subscriptions) q
    -- OFFSET makes these index look-ups, so that stale statistics cannot turn the join round.
    CROSS JOIN LATERAL (SELECT id FROM webhooks._subscription_name WHERE key = q.subscription_key OFFSET 0) n
    CROSS JOIN LATERAL (SELECT barred, stopped, slowed, fault, tenant, released_at FROM webhooks._subscription_holds
                        WHERE id = n.id OFFSET 0) g
    CROSS JOIN LATERAL (SELECT webhooks._hold(q.lane, q.deferred, q.limited, q.follows, g.barred, g.stopped,
                                              g.slowed) AS hold OFFSET 0) rule;
END;

-- What the caller's tenants, or the one named, have waiting. Pinned to plain index scans, which skip what the
-- relay has deleted from the outbox.
CREATE FUNCTION webhooks._backlog(named text)
    RETURNS TABLE (tenant text, waiting_on text, events bigint, scheduled bigint, pending bigint, held bigint,
                   dead bigint, oldest_age interval)
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET enable_seqscan = off SET enable_bitmapscan = off SET max_parallel_workers_per_gather = 0 ROWS 100 AS $$
DECLARE
    wanted text[] := webhooks._own_tenants(named);
    subscriptions text[];
    ordered_ones text[];
    relay_stall text := webhooks._stall('relay');
BEGIN
    IF wanted IS NULL THEN
        ordered_ones := ARRAY(SELECT id FROM webhooks._subscription WHERE ordered);
    ELSE
        SELECT coalesce(array_agg(id), '{}'), array_agg(id) FILTER (WHERE ordered) INTO subscriptions, ordered_ones
        FROM webhooks._subscription s WHERE s.tenant = ANY (wanted);
    END IF;

    -- Events that are not fully fanned out. This is no view, as an update adds the outbox's columns last.
    RETURN QUERY
    WITH unqueued AS NOT MATERIALIZED (
        SELECT o.tenant, count(*) AS events, count(*) FILTER (WHERE deliver_at > statement_timestamp()) AS scheduled,
               min(greatest(coalesce(published_at, created_at), deliver_at))
                   FILTER (WHERE (deliver_at > statement_timestamp()) IS NOT TRUE) AS ready_at
        FROM webhooks.outbox o
        GROUP BY o.tenant
        UNION ALL
        SELECT f.tenant, count(*), 0, min(event_at) FROM webhooks._fanout f GROUP BY f.tenant
    )
    SELECT u.tenant, CASE WHEN relay_stall = 'max_rate' AND late_since IS NOT NULL THEN relay_stall END, u.events, u.scheduled,
           0::bigint, 0::bigint, 0::bigint, webhooks._age(late_since)
    FROM (SELECT * FROM unqueued WHERE wanted IS NULL
          UNION ALL
          SELECT * FROM unqueued own WHERE own.tenant = ANY (wanted)) u
    -- The relay does not hurry for a tenant whose subscriptions are all held, so that tenant's events are not late.
    CROSS JOIN LATERAL (
        SELECT CASE WHEN u.ready_at IS NULL OR relay_stall <> 'max_rate' THEN u.ready_at
                    ELSE nullif(greatest(u.ready_at, webhooks._tenant_released_at(u.tenant)), 'infinity') END
        OFFSET 0) rule (late_since);

    RETURN QUERY
    SELECT c.tenant, c.waiting_on, 0::bigint, 0::bigint, sum(c.pending)::bigint, sum(c.held)::bigint,
           sum(c.dead)::bigint, webhooks._age(min(c.late_since))
    FROM webhooks._counted(ordered_ones, subscriptions) c
    GROUP BY 1, 2;
END
$$;

-- What waits at sources is not known by tenant, so it counts only for a caller who sees all.
CREATE FUNCTION webhooks._age_at_sources() RETURNS interval
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN (SELECT max(oldest_age) FROM webhooks._source_states() WHERE webhooks._sees(NULL));

CREATE OR REPLACE VIEW webhooks.queue_health WITH (security_barrier) AS
SELECT coalesce(sum(events), 0)::bigint AS outbox_depth, coalesce(sum(pending), 0)::bigint AS pending,
       coalesce(sum(held), 0)::bigint AS held, coalesce(sum(dead), 0)::bigint AS dead,
       greatest(max(oldest_age), webhooks._age_at_sources(), '0') AS oldest_age,
       coalesce(sum(scheduled), 0)::bigint AS scheduled,
       coalesce(jsonb_object_agg(waiting_on, pending + events - scheduled) FILTER (WHERE waiting_on IS NOT NULL), '{}')
           AS waiting_on
FROM (SELECT waiting_on, sum(events) AS events, sum(scheduled) AS scheduled, sum(pending) AS pending,
             sum(held) AS held, sum(dead) AS dead, max(oldest_age) AS oldest_age
      FROM webhooks._backlog(NULL) GROUP BY waiting_on) by_reason;
COMMENT ON VIEW webhooks.queue_health IS
    'One row on the caller''s tenants: what waits, how much of it is held, and the age of the oldest late work.';

-- Counted inside the view, a large queue would make the planner spend longer on compiling than on counting.
-- The view passes in what it has read from _subscription_holds, as reading that again would cost more than the rest.
CREATE FUNCTION webhooks._subscription_backlog(subscription text, barred text, stopped text, slowed text)
    RETURNS TABLE (pending bigint, held bigint, dead bigint, oldest_due timestamptz)
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET enable_seqscan = off SET plan_cache_mode = force_generic_plan ROWS 1 AS $$
BEGIN
    RETURN QUERY
    SELECT sum(q.deliveries) FILTER (WHERE q.lane <> 'd')::bigint,
           sum(q.deliveries) FILTER (WHERE q.lane <> 'd' AND hold IS NOT NULL)::bigint,
           sum(q.deliveries) FILTER (WHERE q.lane = 'd')::bigint,
           min(q.oldest_due) FILTER (WHERE q.lane <> 'd' AND hold IS NULL)
    FROM webhooks._subscription s, webhooks._queue_summary(CASE WHEN s.ordered THEN ARRAY[s.id] END, ARRAY[s.id]) q,
         LATERAL (SELECT webhooks._hold(q.lane, q.deferred, q.limited, q.follows, barred, stopped, slowed)) rule (hold)
    WHERE s.id = subscription AND webhooks._sees(s.tenant);
END
$$;

CREATE FUNCTION webhooks._has_due_events(of_tenant text) RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    RETURN webhooks._sees(of_tenant) AND EXISTS (
        SELECT FROM webhooks.outbox WHERE tenant = of_tenant AND relay_at <= webhooks._now());
END
$$;

CREATE OR REPLACE VIEW webhooks.subscription_health WITH (security_barrier) AS
SELECT g.id AS subscription_id, g.tenant, g.state, g.state_reason,
       coalesce(g.barred, g.stopped, g.slowed, g.fault,
                CASE WHEN (SELECT webhooks._stall('delivery')) IS DISTINCT FROM 'max_rate' THEN NULL
                     WHEN owed.oldest_due IS NOT NULL OR webhooks._has_due_events(g.tenant) THEN 'max_rate' END)
           AS waiting_on,
       coalesce(owed.pending, 0) AS pending, coalesce(owed.held, 0) AS held, coalesce(owed.dead, 0) AS dead,
       webhooks._age(CASE WHEN owed.oldest_due IS NOT NULL THEN greatest(owed.oldest_due, g.released_at) END)
           AS oldest_age,
       g.failing_since, g.breaker_opened_at,
       CASE WHEN g.held_until > webhooks._now() THEN g.held_until END AS held_until,
       latest.at AS last_attempt_at, latest.status::integer AS last_status, latest.error AS last_error,
       latest.detail AS last_detail
FROM webhooks._subscription_holds g
LEFT JOIN LATERAL (
    -- Most subscriptions are owed nothing, and a look at the index costs far less than the call.
    SELECT * FROM webhooks._subscription_backlog(g.id, g.barred, g.stopped, g.slowed)
    WHERE EXISTS (SELECT FROM webhooks._queue q WHERE q.subscription_key = webhooks._subscription_key(g.id))
    OFFSET 0) owed ON true
LEFT JOIN LATERAL (
    -- History is indexed by event, so this is the latest try at one of the newest events.
    SELECT * FROM (SELECT h.at, h.status, h.error, h.detail FROM webhooks._history h
                   WHERE h.subscription_key = webhooks._subscription_key(g.id) AND num_nulls(h.duration_us) = 0
                   ORDER BY h.event_at DESC LIMIT 20) recent
    ORDER BY at DESC LIMIT 1) latest ON true
WHERE webhooks._sees(g.tenant);
COMMENT ON VIEW webhooks.subscription_health IS 'Each subscription''s state, backlog, breaker and latest answer.';

CREATE OR REPLACE VIEW webhooks.stats WITH (security_barrier) AS
SELECT start AS hour, tenant,
       coalesce(max(value) FILTER (WHERE name = 'events'), 0) AS events,
       coalesce(max(value) FILTER (WHERE name = 'repeats'), 0) AS repeats,
       coalesce(max(value) FILTER (WHERE name = 'unmatched'), 0) AS unmatched,
       coalesce(max(value) FILTER (WHERE name = 'deliveries'), 0) AS deliveries,
       coalesce(max(value) FILTER (WHERE name = 'attempts'), 0) AS attempts,
       coalesce(max(value) FILTER (WHERE name = 'succeeded'), 0) AS succeeded,
       coalesce(max(value) FILTER (WHERE name = 'retried'), 0) AS retried,
       coalesce(max(value) FILTER (WHERE name = 'dead'), 0) AS dead,
       coalesce(max(value) FILTER (WHERE name = 'exhausted'), 0) AS exhausted,
       coalesce(max(value) FILTER (WHERE name = 'terminal'), 0) AS terminal,
       coalesce(max(value) FILTER (WHERE name = 'expired'), 0) AS expired,
       coalesce(max(value) FILTER (WHERE name = 'violations'), 0) AS violations,
       coalesce(max(value) FILTER (WHERE name = 'probes'), 0) AS probes
FROM webhooks._stat
WHERE span = 'hour' AND tenant <> '' AND webhooks._sees(tenant)
GROUP BY start, tenant;
COMMENT ON VIEW webhooks.stats IS 'Counts by hour and tenant, kept for webhooks.stats_retention.';

CREATE FUNCTION webhooks._tenant_filter(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_tenant_filter';

-- The planner fills in `named` from a WHERE on the tenant.
CREATE FUNCTION webhooks._health_by_tenant(named text)
    RETURNS TABLE (tenant text, enabled boolean, subscriptions bigint, inactive_subscriptions bigint,
                   open_breakers bigint, outbox_depth bigint, pending bigint, held bigint, dead bigint,
                   oldest_age interval, attempts_24h bigint, succeeded_24h bigint)
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET enable_seqscan = off SUPPORT webhooks._tenant_filter ROWS 100 AS $$
#variable_conflict use_column
DECLARE
    wanted text[] := webhooks._own_tenants(named);
    hours timestamptz[] := ARRAY(SELECT date_trunc('hour', statement_timestamp(), 'UTC') - n * interval '1 hour'
                                 FROM generate_series(0, 23) n);
BEGIN
    -- The parts are added up, not joined, so the time is linear whatever the statistics say.
    RETURN QUERY
    WITH subscription AS NOT MATERIALIZED (
        SELECT tenant, state, breaker_opened_at FROM webhooks._subscription_state WHERE wanted IS NULL
        UNION ALL
        SELECT tenant, state, breaker_opened_at FROM webhooks._subscription_state WHERE tenant = ANY (wanted)
    ), counts AS NOT MATERIALIZED (
        SELECT tenant, name, value FROM webhooks._stat WHERE span = 'hour' AND start = ANY (hours) AND wanted IS NULL
        UNION ALL
        SELECT tenant, name, value FROM webhooks._stat
        WHERE span = 'hour' AND start = ANY (hours) AND tenant = ANY (wanted)
    )
    SELECT tenant, (SELECT t.enabled FROM webhooks._tenant_settings(parts.tenant) t), count(state),
           count(*) FILTER (WHERE state <> 'active'), count(breaker_opened_at), sum(events)::bigint,
           sum(pending)::bigint, sum(held)::bigint, sum(dead)::bigint, max(oldest_age),
           coalesce(sum(value) FILTER (WHERE name = 'attempts'), 0)::bigint,
           coalesce(sum(value) FILTER (WHERE name = 'succeeded'), 0)::bigint
    FROM (SELECT tenant, NULL AS state, NULL::timestamptz AS breaker_opened_at, events, pending, held, dead, oldest_age,
                 NULL AS name, NULL::bigint AS value
          FROM webhooks._backlog(named)
          UNION ALL
          SELECT tenant, state, breaker_opened_at, 0, 0, 0, 0, '0', NULL, NULL FROM subscription
          UNION ALL
          SELECT tenant, NULL, NULL, 0, 0, 0, 0, '0', name, value FROM counts) parts
    GROUP BY tenant
    HAVING bool_or(name IS NULL);
END
$$;

CREATE OR REPLACE VIEW webhooks.tenant_health WITH (security_barrier) AS
SELECT tenant COLLATE "C" AS tenant, enabled, subscriptions, inactive_subscriptions, open_breakers, outbox_depth,
       pending, held, dead, oldest_age, attempts_24h, succeeded_24h
FROM webhooks._health_by_tenant(NULL);
COMMENT ON VIEW webhooks.tenant_health IS
    'The backlog and the last day''s traffic of each tenant with subscriptions or work.';

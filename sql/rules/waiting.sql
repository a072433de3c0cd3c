-- What a delivery waits on. Held work waits by design; any other work that is due is late.

-- What stops or slows a stage (relay, fanout or delivery) for the whole database. The views show `activation` even for a
-- delivery that is held, since on a copy the end of its hold would send nothing.
CREATE FUNCTION webhooks._stall(stage text) RETURNS text
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE
        WHEN NOT (SELECT active OR fresh FROM webhooks._worker_mode) THEN 'activation'
        WHEN EXISTS (SELECT FROM webhooks._control WHERE name = stage AND NOT enabled) THEN stage || '_control'
        -- A standby cannot see the primary's settings or processes.
        WHEN pg_is_in_recovery() THEN NULL
        WHEN NOT current_setting('webhooks.enabled')::boolean THEN 'server_disabled'
        WHEN (webhooks._worker()).state <> 'running' THEN 'worker'
        -- While a later stage is switched off, raising the limit would send nothing more.
        WHEN webhooks._at_max_rate() AND (SELECT fanout AND delivery FROM webhooks._worker_mode) THEN 'max_rate'
    END;
END
$$;

-- The holds on all of a subscription's deliveries. `barred` is an administrator's and holds tests too, `stopped` is the
-- state or the breaker, and `slowed` is a rate limit or a Retry-After. `released_at` is when a hold last ended.
CREATE VIEW webhooks._subscription_holds AS
SELECT s.*,
       CASE WHEN s.lacks_allowlist THEN 'allowlist'
            WHEN NOT coalesce(t.enabled, (SELECT enabled FROM webhooks._tenant_defaults)) THEN 'tenant_disabled'
       END AS barred,
       CASE WHEN s.state <> 'active' THEN s.state
            WHEN s.breaker_opened_at IS NOT NULL THEN 'breaker'
       END AS stopped,
       CASE WHEN pace.until > webhooks._now() THEN s.held_for
            WHEN h.held_until > webhooks._now() THEN 'rate_limit'
       END AS slowed,
       greatest(s.resumed_at, pace.until, h.held_until) AS released_at
FROM webhooks._subscription_state s
LEFT JOIN webhooks.tenants t ON t.tenant = s.tenant
LEFT JOIN webhooks._tenant_hold h ON h.tenant = s.tenant
CROSS JOIN LATERAL (
    SELECT CASE WHEN s.held_for IN ('retry_after', 'rate_limit') THEN s.held_until END AS until) pace;

-- Since when some subscription of the tenant has been free of holds: infinity if all are held, and null if it has none.
CREATE FUNCTION webhooks._tenant_released_at(of_tenant text) RETURNS timestamptz
    LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT min(CASE WHEN coalesce(barred, stopped, slowed) IS NOT NULL THEN 'infinity'
                            WHEN released_at > created_at THEN released_at
                            ELSE '-infinity' END)
            FROM webhooks._subscription_holds WHERE tenant = of_tenant);
END
$$;

-- Why a pending delivery is held, or null. `deferred` means that it is not due yet, and `follows` that an earlier
-- delivery has its ordering key. A test is sent even if its subscription is stopped or slowed. Costly arguments are
-- used once, which lets the planner inline this.
CREATE FUNCTION webhooks._hold(lane "char", deferred boolean, limited boolean, follows boolean, barred text,
                               stopped text, slowed text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN coalesce(barred,
                    CASE WHEN lane <> 't' THEN stopped END,
                    CASE WHEN NOT deferred THEN NULL
                         WHEN limited OR lane = 'p' THEN 'rate_limit'
                         WHEN lane = 'r' THEN 'backoff' END,
                    CASE WHEN follows THEN 'order' END,
                    CASE WHEN lane <> 't' THEN slowed END);

-- Zero for a null or a time to come.
CREATE FUNCTION webhooks._age(ready_at timestamptz) RETURNS interval LANGUAGE sql STABLE
    RETURN greatest(webhooks._now() - ready_at, '0');

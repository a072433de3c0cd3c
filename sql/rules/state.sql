-- What follows from the tables, for the API, the views and the worker alike.

CREATE VIEW webhooks._subscription_state AS
SELECT s.*,
       CASE WHEN h.gets_all_for = s.created_at THEN '-infinity' ELSE s.created_at END AS gets_from,
       CASE WHEN since.unverified IS NOT NULL THEN 'unverified'
            WHEN h.disabled_for = s.resumed_at THEN 'disabled'
            WHEN s.paused_at IS NOT NULL THEN 'paused'
            ELSE 'active' END AS state,
       CASE WHEN since.unverified IS NOT NULL THEN 'verification_required'
            WHEN h.disabled_for = s.resumed_at THEN h.disabled_reason
            WHEN s.paused_at IS NOT NULL THEN s.pause_reason END AS state_reason,
       least(since.unverified, since.disabled, s.paused_at) AS inactive_since,
       CASE WHEN h.reset_at = s.reset_at THEN h.failing_since END AS failing_since,
       CASE WHEN h.reset_at = s.reset_at THEN h.breaker_opened_at END AS breaker_opened_at,
       CASE WHEN h.reset_at = s.reset_at THEN h.held_until END AS held_until,
       CASE WHEN h.reset_at = s.reset_at THEN h.held_for END AS held_for,
       -- A fault that lasts is saved again just after fault_until. The two seconds keep it from disappearing in
       -- between.
       CASE WHEN h.reset_at = s.reset_at AND h.fault_until > webhooks._now() - interval '2 seconds'
            THEN h.fault END AS fault,
       s.allowed_networks IS NULL AND (SELECT current_setting('webhooks.require_allowlist')::boolean)
           AS lacks_allowlist
FROM webhooks._subscription s
LEFT JOIN webhooks._health h ON h.subscription_id = s.id
CROSS JOIN LATERAL (
    SELECT nullif(s.unverified_at, h.verified_for) AS unverified,
           CASE WHEN h.disabled_for = s.resumed_at THEN h.disabled_at END AS disabled) since;

-- One row: the settings of a tenant without a row of its own.
CREATE VIEW webhooks._tenant_defaults AS
SELECT coalesce(d.enabled, true) AS enabled,
       coalesce(d.weight, 1) AS weight,
       coalesce(d.max_concurrency, 256) AS max_concurrency,
       d.rate_limit,
       coalesce(d.rate_period, '1 second') AS rate_period,
       d.max_subscriptions
FROM (SELECT) one
LEFT JOIN webhooks.tenants d ON d.tenant = '*';

-- One row. It reads with the caller's rights, so a public view joins tenants and _tenant_defaults instead.
CREATE FUNCTION webhooks._tenant_settings(tenant text)
    RETURNS TABLE (enabled boolean, weight integer, max_concurrency integer, rate_limit integer,
                   rate_period interval, max_subscriptions integer)
    LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT coalesce(t.enabled, d.enabled), coalesce(t.weight, d.weight),
           coalesce(t.max_concurrency, d.max_concurrency), coalesce(t.rate_limit, d.rate_limit),
           coalesce(t.rate_period, d.rate_period), coalesce(t.max_subscriptions, d.max_subscriptions)
    FROM webhooks._tenant_defaults d
    LEFT JOIN webhooks.tenants t ON t.tenant = _tenant_settings.tenant;
END;

-- What the worker reads and calls. Its session pins search_path and the plans.

CREATE FUNCTION webhooks._worker_tenant(tenant text)
    RETURNS TABLE (tenant_enabled boolean, tenant_weight integer, tenant_concurrency integer, tenant_rate_limit integer,
                   tenant_rate_period bigint)
    LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT t.enabled, t.weight, t.max_concurrency, t.rate_limit, webhooks._micros(t.rate_period)
    FROM webhooks._tenant_settings(tenant) t;
END;

-- src/pg/store/subscriptions.cpp reads these columns by name.
CREATE VIEW webhooks._worker_subscription AS
SELECT s.id, s.tenant, s.created_at, s.gets_from, s.state = 'active' AND s.barred IS NULL AS active, s.ordered,
       -- A test is sent even to an inactive subscription. One that an administrator has barred gets no slots at all.
       CASE WHEN s.barred IS NULL THEN s.max_concurrency ELSE 0 END AS max_concurrency,
       s.rate_limit, webhooks._micros(s.rate_period) AS rate_period, s.rate_scope = 'event_type' AS rate_per_type,
       s.origin, s.event_types, s.filter, s.inactive_since, webhooks._micros(s.timeout) AS timeout, s.max_attempts,
       webhooks._micros(s.retry_base) AS retry_base, webhooks._micros(s.retry_cap) AS retry_cap, s.disable_on,
       s.retry_on, s.succeed_on,
       s.resumed_at, s.failing_since, s.breaker_opened_at, s.held_until, s.held_for, s.url,
       -- No profile has this name, so the sender refuses what a withdrawn grant no longer allows.
       CASE WHEN s.egress_profile IS NULL
                 OR (SELECT webhooks._opens_to(p.tenants, s.tenant) FROM webhooks.egress_profiles p
                     WHERE p.name = s.egress_profile)
            THEN s.egress_profile ELSE s.egress_profile || ' (not granted)' END AS profile,
       array_to_string(s.allowed_networks, ',') AS allowed_networks, s.header_prefix, s.headers, s.scheme,
       s.template, s.content_type, s.channels, s.oauth,
       s.envelope, s.reset_at, k.key_ids, k.key_secrets, k.key_expiries,
       (SELECT CASE WHEN h.status IS NOT NULL THEN h.duration_us END FROM webhooks._history h
        WHERE h.subscription_key = webhooks._subscription_key(s.id) ORDER BY h.event_at DESC LIMIT 1) AS answered_in,
       t.*
FROM webhooks._subscription_holds s,
     webhooks._worker_tenant(s.tenant) t,
     LATERAL (SELECT array_agg(key_id) AS key_ids, array_agg(secret) AS key_secrets, array_agg(expiry) AS key_expiries
              FROM (SELECT key_id, secret, coalesce(expires_at, 'infinity') AS expiry FROM webhooks._key
                    WHERE subscription_id = s.id ORDER BY expires_at IS NULL DESC, created_at DESC) newest) k;

-- Returns the rows of _change and deletes them. A logical replica leaves them until it is activated. Its tables are not
-- in step with each other during the first copy, so acting on a change could discard deliveries whose subscription has
-- yet to arrive.
CREATE FUNCTION webhooks._take_changes() RETURNS TABLE (kind text, subscription_id text) LANGUAGE sql
BEGIN ATOMIC
    WITH taken AS (DELETE FROM webhooks._change
                   WHERE NOT webhooks._is_replica() OR (SELECT active FROM webhooks._worker_mode)
                   RETURNING _change.kind, _change.subscription_id, _change.tenant)
    SELECT taken.kind, taken.subscription_id FROM taken
    UNION
    SELECT 'subscription', unnest(webhooks._catch_up_with_policies(array_agg(DISTINCT taken.tenant),
                                                                   array_agg(DISTINCT taken.subscription_id)))
    FROM taken HAVING count(*) > 0
    UNION
    SELECT 'subscription', s.id FROM webhooks._subscription s
    WHERE s.egress_profile IS NOT NULL AND EXISTS (SELECT FROM taken WHERE taken.kind = 'profiles');
END;

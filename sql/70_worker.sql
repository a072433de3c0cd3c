-- What the worker reads and calls. Its session pins search_path and the plans.

-- Everything before this is past the retention that the setting names. Null for a setting that is off.
CREATE FUNCTION webhooks._cutoff(setting text) RETURNS timestamptz LANGUAGE sql STABLE
    RETURN now() - nullif(current_setting('webhooks.' || setting), '')::interval;

-- A database sends only where it was activated. One that has never had a subscription is fresh: it drains
-- its outbox, but for rows older than the extension, which a restore has brought ahead of its stamp.
CREATE VIEW webhooks._worker_mode AS
SELECT a.active, f.fresh, CASE WHEN NOT a.active THEN i.installed_at END AS restored_before,
       'relay' <> ALL (c.off) AS relay, 'fanout' <> ALL (c.off) AS fanout, 'delivery' <> ALL (c.off) AS delivery,
       webhooks._micros(current_setting('webhooks.delivery_retention')::interval) AS retention,
       a.activated_at
FROM webhooks._installation i,
     (SELECT coalesce(bool_and(identity = webhooks._identity()), false) AS active, max(activated_at) AS activated_at
      FROM webhooks._activation) a,
     (SELECT ARRAY(SELECT name FROM webhooks._control WHERE NOT enabled) AS off) c,
     LATERAL (SELECT a.activated_at IS NULL AND i.identity = webhooks._identity()
                     AND NOT EXISTS (SELECT FROM webhooks._subscription) AS fresh) f;

CREATE FUNCTION webhooks._worker_tenant(tenant text)
    RETURNS TABLE (enabled boolean, weight integer, max_concurrency integer, rate_limit integer, rate_period bigint)
    LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT t.enabled, t.weight, t.max_concurrency, t.rate_limit, webhooks._micros(t.rate_period)
    FROM webhooks._tenant_settings(tenant) t;
END;

-- Catalog::read_subscription takes these columns in order.
CREATE VIEW webhooks._worker_subscription AS
SELECT s.id, s.tenant, s.created_at,
       t.enabled, t.weight, t.max_concurrency AS tenant_concurrency, t.rate_limit AS tenant_rate_limit,
       t.rate_period AS tenant_rate_period,
       s.state = 'active' AND NOT s.lacks_allowlist AS active, s.ordered,
       -- A test passes an inactive subscription, but not what an administrator has barred.
       CASE WHEN t.enabled AND NOT s.lacks_allowlist THEN s.max_concurrency ELSE 0 END AS max_concurrency,
       s.rate_limit,
       webhooks._micros(s.rate_period) AS rate_period, s.rate_scope = 'event_type' AS rate_per_type, s.origin,
       s.event_types, s.filter, s.inactive_since, webhooks._micros(s.timeout) AS timeout, s.max_attempts,
       webhooks._micros(s.retry_base) AS retry_base, webhooks._micros(s.retry_cap) AS retry_cap, s.disable_on,
       s.resumed_at, s.failing_since, s.breaker_opened_at, s.held_until, s.held_for,
       s.url,
       -- No profile has this name, so the sender refuses what a withdrawn grant no longer allows.
       CASE WHEN s.egress_profile IS NULL
                 OR (SELECT webhooks._opens_to(p, s.tenant) FROM webhooks.egress_profiles p
                     WHERE p.name = s.egress_profile)
            THEN s.egress_profile ELSE s.egress_profile || ' (not granted)' END AS profile,
       array_to_string(s.allowed_networks, ',') AS allowed_networks, s.header_prefix, s.headers, s.scheme,
       s.envelope, s.reset_at, k.ids, k.secrets, k.expiries
FROM webhooks._subscription_state s,
     webhooks._worker_tenant(s.tenant) t,
     LATERAL (SELECT array_agg(key_id) AS ids, array_agg(secret) AS secrets, array_agg(expiry) AS expiries
              FROM (SELECT key_id, secret, coalesce(expires_at, 'infinity') AS expiry FROM webhooks._key
                    WHERE subscription_id = s.id ORDER BY expires_at IS NULL DESC, created_at DESC) newest) k;

CREATE FUNCTION webhooks._take_changes() RETURNS TABLE (kind text, subscription_id text) LANGUAGE sql
BEGIN ATOMIC
    WITH taken AS (DELETE FROM webhooks._change RETURNING _change.kind, _change.subscription_id)
    SELECT * FROM taken
    UNION
    SELECT 'subscription', s.id FROM webhooks._subscription s
    WHERE s.egress_profile IS NOT NULL AND EXISTS (SELECT FROM taken WHERE taken.kind = 'profiles');
END;

-- Clears away what earlier holders of these subscription ids left behind.
CREATE FUNCTION webhooks._abandon(ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM webhooks._health h
    WHERE h.subscription_id = ANY (ids)
      AND NOT EXISTS (SELECT FROM webhooks._subscription s WHERE s.id = h.subscription_id);
    PERFORM webhooks._discard(ARRAY(
        SELECT q.id
        FROM webhooks._queue q
        -- OFFSET keeps the planner from starting at all events.
        CROSS JOIN LATERAL (SELECT * FROM webhooks._event WHERE at = q.event_at OFFSET 0) e
        LEFT JOIN LATERAL (SELECT * FROM webhooks._subscription WHERE id = q.subscription_id OFFSET 0) s ON true
        WHERE q.subscription_id = ANY (ids)
          AND (s.id IS NULL OR s.tenant <> e.tenant
               OR (q.lane = 'f' AND greatest(e.created_at, e.deliver_at) < s.created_at))));
END
$$;

-- Notes a part of a fan-out. True if that was the last, and nothing matched.
CREATE FUNCTION webhooks._fanned_out(of_tenant text, event timestamptz, queued integer, resume_after text)
    RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE webhooks._event SET matched = matched + queued WHERE at = event AND queued > 0;
    IF resume_after IS NOT NULL THEN
        UPDATE webhooks._fanout SET after_subscription = resume_after WHERE tenant = of_tenant AND event_at = event;
        RETURN false;
    END IF;
    DELETE FROM webhooks._fanout WHERE tenant = of_tenant AND event_at = event;
    RETURN EXISTS (SELECT FROM webhooks._event WHERE at = event AND matched = 0);
END
$$;

CREATE FUNCTION webhooks._save_health(id text, resumed timestamptz, disabled text, reset timestamptz,
                                      failing timestamptz, breaker timestamptz, until timestamptz, hold text,
                                      mended timestamptz, broken text)
    RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO webhooks._health (subscription_id, reset_at, failing_since, breaker_opened_at, held_until, held_for,
                                  fault_until, fault)
    VALUES (id, reset, failing, breaker, until, CASE WHEN until IS NOT NULL THEN hold END,
            mended, CASE WHEN mended IS NOT NULL THEN broken END)
    ON CONFLICT (subscription_id) DO UPDATE
    SET (reset_at, failing_since, breaker_opened_at, held_until, held_for, fault_until, fault) =
        (reset, failing, breaker, until, excluded.held_for, mended, excluded.fault);
    UPDATE webhooks._health SET (disabled_for, disabled_at, disabled_reason) = (resumed, clock_timestamp(), disabled)
    WHERE subscription_id = id AND disabled IS NOT NULL AND disabled_for IS DISTINCT FROM resumed;
    IF FOUND THEN
        PERFORM webhooks._changed('subscription', id);
    END IF;
END
$$;

-- A challenge counts only for the URL that it was made for.
CREATE FUNCTION webhooks._verified(subscription text, challenged_at timestamptz) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO webhooks._health (subscription_id, verified_for)
    SELECT id, unverified_at FROM webhooks._subscription WHERE id = subscription AND unverified_at <= challenged_at
    ON CONFLICT (subscription_id) DO UPDATE SET verified_for = excluded.verified_for;
    PERFORM webhooks._changed('subscription', subscription);
END
$$;

-- An empty tenant counts in the total alone.
CREATE FUNCTION webhooks._count(tenants text[], names text[], amounts bigint[]) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO webhooks._stat AS s (span, start, tenant, name, value)
    SELECT b.span, b.start, b.tenant, c.name, sum(c.amount)
    FROM unnest(tenants, names, amounts) c (tenant, name, amount),
         LATERAL (VALUES ('hour', date_trunc('hour', now(), 'UTC'), c.tenant),
                         ('minute', date_trunc('minute', now(), 'UTC'), ''),
                         ('total', '-infinity', '')) b (span, start, tenant)
    WHERE c.tenant <> '' OR b.span = 'total'
    GROUP BY 1, 2, 3, 4
    ON CONFLICT (span, start, tenant, name) DO UPDATE SET value = s.value + excluded.value;
END
$$;

-- A spot check of the newest events, once a minute. webhooks.reconcile looks at all of them.
CREATE FUNCTION webhooks._check_recent(timestamptz) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    PERFORM webhooks._count(array_agg(tenant), array_agg('lost'::text), array_agg(1::bigint))
    FROM webhooks._lost(greatest(now() - interval '1 minute',
                                 (SELECT restored_before FROM webhooks._worker_mode),
                                 (SELECT at FROM webhooks._event ORDER BY at DESC OFFSET 1000 LIMIT 1),
                                 (SELECT event_at FROM webhooks._history ORDER BY event_at DESC OFFSET 1000 LIMIT 1),
                                 (SELECT event_at FROM webhooks._queue ORDER BY event_at DESC OFFSET 1000 LIMIT 1)));
    RETURN NULL;
END
$$;

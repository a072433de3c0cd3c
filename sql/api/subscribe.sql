-- Creating and importing subscriptions.

-- These two cache a tenant's number of subscriptions until the transaction ends or any part of it rolls back. So an
-- import of many subscriptions counts the table only once.
CREATE FUNCTION webhooks._recall_count(tenant text) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_recall_count';
CREATE FUNCTION webhooks._keep_count(tenant text, count bigint) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_keep_count';

-- Raises if the subscription just inserted takes its tenant past max_subscriptions.
CREATE FUNCTION webhooks._count_subscription(owner text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    allowed integer := (SELECT t.max_subscriptions FROM webhooks._tenant_settings(owner) t);
    used bigint := webhooks._recall_count(owner) + 1;
BEGIN
    IF allowed IS NOT NULL AND coalesce(used > allowed, true) THEN
        INSERT INTO webhooks._tenant_lock VALUES (owner) ON CONFLICT (tenant) DO UPDATE SET tenant = owner;
        used := (SELECT count(*) FROM webhooks._subscription s WHERE s.tenant = owner);
        IF used > allowed THEN
            PERFORM webhooks._fail('53400', format('tenant "%s" is at its limit of %s subscriptions', owner, allowed),
                                   'Unsubscribe one, or raise max_subscriptions in webhooks.tenants.', 'tenant');
        END IF;
    END IF;
    PERFORM webhooks._keep_count(owner, used);
END
$$;

-- The columns that both subscribe and UPDATE set, but for the URL.
CREATE FUNCTION webhooks._clean_routing(INOUT s webhooks._subscription)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhooks._check_present('event_types', s.event_types);
    s.event_types := webhooks._clean_list('event_types', webhooks._trim_each(s.event_types), 1, 1000);
    PERFORM webhooks._check_pattern(pattern) FROM unnest(s.event_types) pattern;
    s.allowed_networks := webhooks._clean_list('allowed_networks', s.allowed_networks, 1, 1000);
    s.egress_profile := webhooks._clean_name('egress_profile', webhooks._optional(s.egress_profile));
END
$$;

-- Returns the key of an earlier import that was the same, and raises for any other holder of the id.
CREATE FUNCTION webhooks._imported_key(s webhooks._subscription, given_key_id text, secret text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_key text;
BEGIN
    SELECT k.key_id INTO found_key
    FROM webhooks._subscription e
    JOIN webhooks._key k ON k.subscription_id = e.id
    WHERE e.id = s.id
          -- A URL that an earlier version stored may have another normal form today.
          AND (e.tenant, (webhooks._verdict(e.url, '', '', false)).url, e.scheme, e.egress_profile) IS NOT DISTINCT FROM
              (s.tenant, s.url, s.scheme, s.egress_profile)
          AND e.event_types @> s.event_types AND e.event_types <@ s.event_types
          AND e.allowed_networks IS NOT DISTINCT FROM s.allowed_networks
          AND (e.policy = s.policy OR 'policy' <> ALL (s.overrides))
          AND k.key_id = coalesce(given_key_id, k.key_id)
          AND webhooks._holds_secret(k.secret, e.id, k.key_id, _imported_key.secret);
    IF NOT FOUND THEN
        PERFORM webhooks._fail('23505', format('the subscription id "%s" is taken', s.id),
                               'Repeat an import with the same arguments, or choose another id. To change a '
                               'subscription, use UPDATE webhooks.subscriptions or webhooks.rotate.', 'id');
    END IF;
    RETURN found_key;
END
$$;

-- The default tenant is spelled out because a default runs with the caller's rights, which may end at this function.
-- Sequential scans are off because an import keeps the plans that it made while the tables were empty.
CREATE OR REPLACE FUNCTION webhooks.subscribe(
    url text, event_types text[] DEFAULT '{*}',
    tenant text DEFAULT coalesce(nullif(current_setting('webhooks.tenant'), ''), 'default'), secret text DEFAULT NULL,
    scheme text DEFAULT 'standard', egress_profile text DEFAULT NULL, allowed_networks cidr[] DEFAULT NULL,
    verify boolean DEFAULT false, paused boolean DEFAULT false, resolve boolean DEFAULT true,
    id text DEFAULT NULL, key_id text DEFAULT NULL, policy text DEFAULT NULL) RETURNS webhooks.new_subscription
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic
    SET enable_seqscan = off SET jit = off AS $$
DECLARE
    s webhooks._subscription;
    given_key_id text := webhooks._clean_name('key_id', key_id);
    new_key_id text := coalesce(given_key_id, webhooks._new_id('key_'));
    made record;
    taken boolean := false;
BEGIN
    -- A null, as from an empty cell of an import, must not pick a tenant or skip a safeguard.
    PERFORM webhooks._check_present('tenant', tenant), webhooks._check_present('verify', verify);
    s.tenant := tenant;
    PERFORM webhooks._check_text('tenant', s.tenant), webhooks._require_tenant(s.tenant),
            webhooks._require_control('subscribe');
    -- Operational events name the tenant, and one that cannot be published would hold up the rest.
    PERFORM convert_to(s.tenant, 'UTF8');
    IF s.tenant = '*' THEN
        PERFORM webhooks._fail('22023', 'a subscription belongs to one tenant, and "*" is not one',
                               'Subscribe once for each tenant.', 'tenant');
    END IF;
    s.id := coalesce(webhooks._clean_name('id', id), webhooks._new_id('sub_'));
    s.url := url;
    s.scheme := webhooks._scheme(coalesce(scheme, 'standard'));
    s.event_types := event_types;
    s.egress_profile := egress_profile;
    s.allowed_networks := allowed_networks;
    s.policy := webhooks._policy_named(policy);
    s.overrides := ARRAY(SELECT 'policy' WHERE s.policy IS NOT NULL);
    s := webhooks._apply_policy(webhooks._clean_routing(s));
    made := webhooks._seal_key(s.scheme, s.id, new_key_id, secret);

    -- History outlives a subscription, so its id never passes to another tenant.
    IF id IS NOT NULL THEN
        taken := EXISTS (SELECT FROM webhooks._subscription e WHERE e.id = s.id)
                 OR EXISTS (SELECT FROM webhooks._audit a
                            WHERE a.subscription_id = s.id AND a.action = 'unsubscribe' AND a.tenant <> s.tenant);
    END IF;
    SELECT d.url, d.origin INTO s.url, s.origin
    FROM webhooks._destination(s, CASE WHEN taken OR NOT resolve THEN 'skip' ELSE 'require' END) d;

    s.created_at := webhooks._stamp();
    IF verify OR current_setting('webhooks.require_verification')::boolean THEN
        s.unverified_at := s.created_at;
    END IF;
    IF NOT taken THEN
        PERFORM webhooks._activate_if_fresh(s.created_at);
        INSERT INTO webhooks._subscription (id, tenant, url, origin, scheme, event_types, egress_profile,
                                            allowed_networks, paused_at, created_at, unverified_at, resumed_at,
                                            reset_at, policy, timeout, max_attempts, retry_base, retry_cap, retry_on,
                                            succeed_on, disable_on, overrides)
        VALUES (s.id, s.tenant, s.url, s.origin, s.scheme, s.event_types, s.egress_profile, s.allowed_networks,
                CASE WHEN paused THEN s.created_at END, s.created_at, s.unverified_at, s.created_at, s.created_at,
                s.policy, s.timeout, s.max_attempts, s.retry_base, s.retry_cap, s.retry_on, s.succeed_on, s.disable_on,
                s.overrides)
        ON CONFLICT DO NOTHING;
        taken := NOT FOUND;
    END IF;
    IF taken THEN
        RETURN (s.id, webhooks._imported_key(s, given_key_id, made.secret), made.secret);
    END IF;

    -- This check comes after the one for a repeated import, so that an import can be repeated after one of its types
    -- was archived.
    PERFORM webhooks._require_listed(s.event_types, kept => '{}');
    PERFORM webhooks._count_subscription(s.tenant);
    INSERT INTO webhooks._subscription_name (key, id) VALUES (webhooks._subscription_key(s.id), s.id)
    ON CONFLICT ON CONSTRAINT _subscription_name_id_key DO UPDATE SET unsubscribed_at = NULL;
    INSERT INTO webhooks._key (subscription_id, key_id, secret, public_key, created_at)
    VALUES (s.id, new_key_id, made.sealed, made.public_key, s.created_at);
    IF s.unverified_at IS NOT NULL THEN
        PERFORM webhooks._queue_challenge(s);
    END IF;
    PERFORM webhooks._acted('subscribe', s, NULL, jsonb_strip_nulls(jsonb_build_object(
        'origin', s.origin, 'event_types', s.event_types, 'scheme', s.scheme, 'key_id', new_key_id,
        'egress_profile', s.egress_profile, 'allowed_networks', s.allowed_networks,
        'policy', CASE WHEN 'policy' = ANY (s.overrides) THEN s.policy END)));
    RETURN (s.id, new_key_id, made.secret);
END
$$;
COMMENT ON FUNCTION webhooks.subscribe IS 'Creates or imports a subscription and shows its secret';

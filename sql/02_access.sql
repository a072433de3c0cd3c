-- Who may act on which tenant, and what every administrative act leaves behind.

-- The one qual of every public view. A null tenant stands for what is global.
CREATE FUNCTION webhooks._sees(tenant text) RETURNS boolean
    LANGUAGE c STABLE COST 1 AS 'MODULE_PATHNAME', 'webhooks_sees';

CREATE FUNCTION webhooks._require_tenant(tenant text) RETURNS void
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_require_tenant';

-- The tenants that the caller sees, or null for all. Naming one leaves that one at most.
CREATE FUNCTION webhooks._own_tenants(named text) RETURNS text[]
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF named IS NOT NULL THEN
        RETURN ARRAY(SELECT named WHERE webhooks._sees(named));
    ELSIF webhooks._sees(NULL) THEN
        RETURN NULL;
    END IF;
    RETURN ARRAY(SELECT tenant FROM (SELECT tenant FROM webhooks._tenant_grant
                                     UNION SELECT current_setting('webhooks.tenant')) candidates
                 WHERE webhooks._sees(tenant));
END
$$;

-- Refuses a confined role, and a transaction narrowed by webhooks.tenant.
CREATE FUNCTION webhooks._require_global() RETURNS void
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_require_global';

-- Looks at the role alone, so a narrowed transaction can still read what is global.
CREATE FUNCTION webhooks._unconfined() RETURNS boolean
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_unconfined';

-- A regrole that reads an unknown name as no role. One that a dump names but the server lacks would otherwise
-- fail the whole table of grants, and leave every other role unconfined.
CREATE TYPE webhooks._role;
CREATE FUNCTION webhooks._role_in(cstring) RETURNS webhooks._role
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_role_in';
CREATE FUNCTION webhooks._role_out(webhooks._role) RETURNS cstring LANGUAGE internal STABLE STRICT AS 'regroleout';
CREATE TYPE webhooks._role (INPUT = webhooks._role_in, OUTPUT = webhooks._role_out, LIKE = oid);
CREATE CAST (webhooks._role AS oid) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (regrole AS webhooks._role) WITHOUT FUNCTION AS ASSIGNMENT;

-- The role that current_user names outside any definer function.
CREATE FUNCTION webhooks._caller() RETURNS text LANGUAGE sql STABLE
    RETURN coalesce(nullif(current_setting('role'), 'none'), session_user::text);

-- Triggers on extension tables fire while a dump is loaded. Every dump turns this setting off.
CREATE FUNCTION webhooks._restoring() RETURNS boolean LANGUAGE sql STABLE
    RETURN NOT current_setting('check_function_bodies')::boolean
           AND (SELECT rolsuper FROM pg_catalog.pg_roles WHERE rolname = session_user);

-- `detail` must hold no secret, header value, URL path or query.
CREATE FUNCTION webhooks._audit(action text, tenant text, subscription_id text, reason text DEFAULT NULL,
                                detail jsonb DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    actor text := nullif(current_setting('webhooks.actor', true), '');
BEGIN
    PERFORM webhooks._check_text('webhooks.actor', actor), webhooks._check_size('reason', reason, 4096);
    INSERT INTO webhooks._audit (at, role, session_role, actor, action, tenant, subscription_id, reason, detail)
    VALUES (webhooks._stamp(), webhooks._caller(), session_user, actor, action, tenant, subscription_id, reason,
            detail);
END
$$;

CREATE FUNCTION webhooks._require_control(name text) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM webhooks._control c WHERE c.name = _require_control.name AND NOT c.enabled) THEN
        PERFORM webhooks._fail('55000', format('the control "%s" is off', name),
                               format('An operator turns it on with webhooks.set_control(%L, true).', name));
    END IF;
END
$$;

CREATE FUNCTION webhooks._changed(kind text, subscription_id text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO webhooks._change (kind, subscription_id) VALUES (kind, subscription_id);
    PERFORM webhooks._signal();
END
$$;

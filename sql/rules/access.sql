-- Who may act on which tenant.

-- Whether the caller may see this tenant's rows. Every public view filters by it. A null tenant stands for what is
-- global.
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

-- Stores the OID of each confined role that was created after its grants, and the name of each that was renamed.
CREATE FUNCTION webhooks._refresh_grantees() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE webhooks._tenant_grant SET role = role::text::webhooks._role_name
    WHERE id IN (SELECT id FROM webhooks._tenant_grant
                 WHERE record_image_ne(ROW(role), ROW(role::text::webhooks._role_name)) FOR UPDATE SKIP LOCKED);
END
$$;

-- Refuses a confined role, and a transaction narrowed by webhooks.tenant.
CREATE FUNCTION webhooks._require_global() RETURNS void
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_require_global';

-- Looks at the role alone, so a narrowed transaction can still read what is global.
CREATE FUNCTION webhooks._unconfined() RETURNS boolean
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_unconfined';

-- The role that current_user names outside any definer function.
CREATE FUNCTION webhooks._caller() RETURNS text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_caller';

CREATE FUNCTION webhooks._in_logical_worker() RETURNS boolean
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_in_logical_worker';

-- Every definer trigger starts with this. It is false for a row that logical replication or a restore brings,
-- which was checked and audited where it was first written. Every dump turns check_function_bodies off.
-- It raises on a user's table, whose column types could run that user's code with the trigger's rights.
CREATE FUNCTION webhooks._is_own_write(table_schema name, operation text) RETURNS boolean
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF table_schema <> 'webhooks' THEN
        PERFORM webhooks._fail('42501', 'this trigger function is only for the tables of webhooks',
                               'To publish a table''s changes, use webhooks.capture.');
    END IF;
    RETURN NOT (webhooks._in_logical_worker() AND pg_trigger_depth() = 1
                OR operation = 'INSERT' AND NOT current_setting('check_function_bodies')::boolean
                   AND (SELECT rolsuper FROM pg_roles WHERE rolname = webhooks._caller()));
END
$$;

CREATE FUNCTION webhooks._require_control(name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM webhooks._control c WHERE c.name = _require_control.name AND NOT c.enabled) THEN
        PERFORM webhooks._fail('55000', format('the control "%s" is off', name),
                               format('An operator turns it on with webhooks.set_control(%L, true).', name));
    END IF;
END
$$;

-- Another tenant's id gives the same error as an unknown one, and its row is not locked.
CREATE FUNCTION webhooks._find_subscription(subscription_id text, for_update boolean) RETURNS webhooks._subscription
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text := webhooks._trim(subscription_id);
    s webhooks._subscription;
BEGIN
    IF for_update THEN
        SELECT * INTO s FROM webhooks._subscription t WHERE t.id = wanted AND webhooks._sees(t.tenant) FOR UPDATE;
    ELSE
        SELECT * INTO s FROM webhooks._subscription t WHERE t.id = wanted AND webhooks._sees(t.tenant);
    END IF;
    IF NOT FOUND THEN
        -- The id is not repeated: with arguments in the wrong order it could be a secret or a URL.
        PERFORM webhooks._fail('42704', 'the subscription does not exist', 'Look its id up in webhooks.subscriptions.',
                               'subscription_id');
    END IF;
    RETURN s;
END
$$;

CREATE FUNCTION webhooks._lock_subscription(subscription_id text) RETURNS webhooks._subscription LANGUAGE sql
    RETURN webhooks._find_subscription(subscription_id, for_update => true);

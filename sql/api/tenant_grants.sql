-- Confining roles to tenants. This file is not among routines.sql, because an update changes its table last.

-- Logical replication fires no statement trigger for a row's change.
CREATE TRIGGER grants_changed AFTER INSERT OR UPDATE OR DELETE ON webhooks._tenant_grant
    FOR EACH ROW EXECUTE FUNCTION webhooks._grants_changed();
CREATE TRIGGER grants_truncated AFTER TRUNCATE ON webhooks._tenant_grant EXECUTE FUNCTION webhooks._grants_changed();
ALTER TABLE webhooks._tenant_grant ENABLE ALWAYS TRIGGER grants_changed, ENABLE ALWAYS TRIGGER grants_truncated;

CREATE OR REPLACE VIEW webhooks.tenant_grants WITH (security_barrier) AS
SELECT (parse_ident(g.role::text))[1] COLLATE "C" AS role,
       array_remove(array_agg(DISTINCT g.tenant ORDER BY g.tenant), NULL) AS tenants
FROM webhooks._tenant_grant g
WHERE webhooks._unconfined()
GROUP BY 1;
COMMENT ON VIEW webhooks.tenant_grants IS 'Confined roles and their tenants';

-- Takes a role's name as it is stored, or as it is written in SQL, and returns the latter. A role that does not
-- exist will do if it has grants.
CREATE FUNCTION webhooks._grantee(role text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee text;
BEGIN
    PERFORM webhooks._require_global(), webhooks._check_present('role', role);
    FOREACH grantee IN ARRAY ARRAY[quote_ident(role), role::webhooks._role_name::text] LOOP
        IF EXISTS (SELECT FROM pg_roles r WHERE quote_ident(r.rolname) = grantee)
           OR EXISTS (SELECT FROM webhooks._tenant_grant g WHERE g.role::text = grantee) THEN
            RETURN grantee;
        END IF;
    END LOOP;
    PERFORM webhooks._fail('42704', format('role "%s" does not exist', role), 'Create it with CREATE ROLE.', 'role');
    RETURN NULL;
END
$$;

CREATE OR REPLACE FUNCTION webhooks.grant_tenant(role text, tenant text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee text := webhooks._grantee(role);
BEGIN
    PERFORM webhooks._check_present('tenant', tenant), webhooks._check_text('tenant', tenant);
    IF tenant = 'webhooks.system' THEN
        PERFORM webhooks._fail('22023', 'the tenant webhooks.system cannot be granted',
                               'Its events concern every tenant; use a role that is not confined.', 'tenant');
    ELSIF (SELECT r.rolsuper FROM pg_roles r WHERE quote_ident(r.rolname) = grantee) THEN
        PERFORM webhooks._fail('22023', format('role %s is a superuser, which cannot be confined', grantee),
                               'Use an ordinary role.', 'role');
    END IF;
    -- The row without a tenant stays when the last one is revoked.
    INSERT INTO webhooks._tenant_grant (role, tenant)
    SELECT grantee::webhooks._role_name, missing
    FROM (VALUES (NULL), (grant_tenant.tenant COLLATE "C")
          EXCEPT SELECT g.tenant FROM webhooks._tenant_grant g WHERE g.role::text = grantee) m (missing);
    PERFORM webhooks._audit('grant_tenant', NULL, NULL, NULL, jsonb_build_object('role', grantee, 'tenant', tenant));
END
$$;
COMMENT ON FUNCTION webhooks.grant_tenant IS 'Confines a role and its members to the tenants granted';

CREATE OR REPLACE FUNCTION webhooks.revoke_tenant(role text, tenant text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee text := webhooks._grantee(role);
BEGIN
    PERFORM webhooks._check_present('tenant', tenant);
    DELETE FROM webhooks._tenant_grant g WHERE g.role::text = grantee AND g.tenant = revoke_tenant.tenant;
    IF FOUND THEN
        PERFORM webhooks._audit('revoke_tenant', NULL, NULL, NULL,
                                jsonb_build_object('role', grantee, 'tenant', tenant));
    ELSE
        RAISE WARNING 'role % was not granted the tenant "%"', grantee, tenant
            USING HINT = 'webhooks.tenant_grants shows what is granted.';
    END IF;
END
$$;
COMMENT ON FUNCTION webhooks.revoke_tenant IS 'Takes a tenant from a role, which stays confined';

CREATE OR REPLACE FUNCTION webhooks.unconfine(role text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee text := webhooks._grantee(role);
BEGIN
    DELETE FROM webhooks._tenant_grant g WHERE g.role::text = grantee;
    PERFORM webhooks._audit('unconfine', NULL, NULL, NULL, jsonb_build_object('role', grantee));
END
$$;
COMMENT ON FUNCTION webhooks.unconfine IS 'Undoes every grant_tenant of a role, which may then use all tenants';

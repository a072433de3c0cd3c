-- Confining roles to tenants.

CREATE OR REPLACE VIEW webhooks.tenant_grants WITH (security_barrier) AS
SELECT r.rolname::text AS role, array_remove(array_agg(g.tenant ORDER BY g.tenant), NULL) AS tenants
FROM webhooks._tenant_grant g
JOIN pg_catalog.pg_roles r ON r.oid = g.role
WHERE webhooks._unconfined()
GROUP BY r.rolname;
COMMENT ON VIEW webhooks.tenant_grants IS 'Confined roles and their tenants';

-- Takes a role's name as it is stored, or as it is written in SQL.
CREATE FUNCTION webhooks._grantee(role text) RETURNS regrole
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee regrole;
BEGIN
    PERFORM webhooks._require_global(), webhooks._check_present('role', role);
    grantee := coalesce(to_regrole(quote_ident(role)), to_regrole(role));
    IF grantee IS NULL THEN
        PERFORM webhooks._fail('42704', format('role "%s" does not exist', role), 'Create it with CREATE ROLE.');
    END IF;
    RETURN grantee;
END
$$;

CREATE OR REPLACE FUNCTION webhooks.grant_tenant(role text, tenant text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee regrole := webhooks._grantee(role);
BEGIN
    PERFORM webhooks._check_present('tenant', tenant), webhooks._check_text('tenant', tenant);
    IF tenant = 'webhooks.system' THEN
        PERFORM webhooks._fail('22023', 'the tenant webhooks.system cannot be granted',
                               'Its events concern every tenant; use a role that is not confined.');
    ELSIF (SELECT r.rolsuper FROM pg_roles r WHERE r.oid = grantee) THEN
        PERFORM webhooks._fail('22023', format('role %s is a superuser, which cannot be confined', grantee),
                               'Use an ordinary role.');
    END IF;
    -- The row without a tenant stays when the last one is revoked.
    INSERT INTO webhooks._tenant_grant VALUES (grantee, NULL), (grantee, tenant) ON CONFLICT DO NOTHING;
    PERFORM webhooks._audit('grant_tenant', NULL, NULL, NULL, jsonb_build_object('role', grantee, 'tenant', tenant));
END
$$;
COMMENT ON FUNCTION webhooks.grant_tenant IS 'Confines a role and its members to the tenants granted';

CREATE OR REPLACE FUNCTION webhooks.revoke_tenant(role text, tenant text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee regrole := webhooks._grantee(role);
BEGIN
    PERFORM webhooks._check_present('tenant', tenant);
    DELETE FROM webhooks._tenant_grant g WHERE g.role = grantee AND g.tenant = revoke_tenant.tenant;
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
    grantee regrole := webhooks._grantee(role);
BEGIN
    DELETE FROM webhooks._tenant_grant g WHERE g.role = grantee;
    PERFORM webhooks._audit('unconfine', NULL, NULL, NULL, jsonb_build_object('role', grantee));
END
$$;
COMMENT ON FUNCTION webhooks.unconfine IS 'Undoes every grant_tenant of a role, which may then use all tenants';

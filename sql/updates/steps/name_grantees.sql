-- Version 0.1.0 knew a confined role by its OID alone. The table is altered in place, for publishers wait on it.

\ir ../../tables/role_name.sql

DELETE FROM webhooks._tenant_grant WHERE role NOT IN (SELECT oid FROM pg_roles);
DROP TRIGGER grants_changed ON webhooks._tenant_grant;
DROP INDEX webhooks._tenant_grant_role;
ALTER TABLE webhooks._tenant_grant ADD id uuid;
-- A logical subscriber runs this script too, and must arrive at the same ids.
ALTER TABLE webhooks._tenant_grant
    ALTER id TYPE uuid USING encode(substr(sha256(convert_to(
        format('%L %L', pg_get_userbyid(role), tenant), 'UTF8')), 1, 16), 'hex')::uuid,
    ALTER role TYPE webhooks._role_name USING role::text::webhooks._role_name;
ALTER TABLE webhooks._tenant_grant
    ALTER id SET DEFAULT gen_random_uuid(), ADD PRIMARY KEY (id), REPLICA IDENTITY DEFAULT;
DROP TYPE webhooks._role CASCADE;

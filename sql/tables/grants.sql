-- Which roles are confined to which tenants.

-- A regrole that reads an unknown name as no role. One that a dump names but the server lacks would otherwise
-- fail the whole table of grants, and leave every other role unconfined.
CREATE TYPE webhooks._role;
CREATE FUNCTION webhooks._role_in(cstring) RETURNS webhooks._role
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_role_in';
CREATE FUNCTION webhooks._role_out(webhooks._role) RETURNS cstring LANGUAGE internal STABLE STRICT AS 'regroleout';
CREATE TYPE webhooks._role (INPUT = webhooks._role_in, OUTPUT = webhooks._role_out, LIKE = oid);
CREATE CAST (webhooks._role AS oid) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (regrole AS webhooks._role) WITHOUT FUNCTION AS ASSIGNMENT;

-- A row with a null tenant confines the role and grants nothing.
CREATE TABLE webhooks._tenant_grant (
    role webhooks._role NOT NULL,
    tenant text COLLATE "C"
);
CREATE UNIQUE INDEX _tenant_grant_role ON webhooks._tenant_grant (role, tenant) NULLS NOT DISTINCT WHERE role <> 0;

-- Makes every backend read the grants again.
CREATE FUNCTION webhooks._grants_changed() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_grants_changed';
CREATE TRIGGER grants_changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON webhooks._tenant_grant
    EXECUTE FUNCTION webhooks._grants_changed();
ALTER TABLE webhooks._tenant_grant ENABLE ALWAYS TRIGGER grants_changed;

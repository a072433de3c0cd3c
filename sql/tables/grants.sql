-- Which roles are confined to which tenants.

-- A row with a null tenant confines the role and grants nothing.
CREATE TABLE webhooks._tenant_grant (
    role webhooks._role_name NOT NULL,
    tenant text COLLATE "C",
    id uuid PRIMARY KEY DEFAULT gen_random_uuid()  -- for logical replication, since a role's name can change
);

-- Makes every backend read the grants again. Its triggers are in api/tenant_grants.sql.
CREATE FUNCTION webhooks._grants_changed() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_grants_changed';

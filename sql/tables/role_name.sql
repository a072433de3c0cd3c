-- A role's name together with its OID in this cluster, if it has one. As text, and so in a dump and in logical
-- replication, it is the role's present name alone. Unlike regrole, it can name a role that does not exist yet.

CREATE TYPE webhooks._role_name;
CREATE FUNCTION webhooks._role_name_in(cstring) RETURNS webhooks._role_name
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_role_name_in';
CREATE FUNCTION webhooks._role_name_out(webhooks._role_name) RETURNS cstring
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_role_name_out';
CREATE TYPE webhooks._role_name (
    INPUT = webhooks._role_name_in, OUTPUT = webhooks._role_name_out, INTERNALLENGTH = 68, ALIGNMENT = int4);

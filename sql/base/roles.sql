-- Fails with a hint unless the library is preloaded, and starts this database's worker at commit.
CREATE FUNCTION webhooks._install() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_install';
SELECT webhooks._install();

DO $$
DECLARE
    role_name text;
BEGIN
    -- The owner of the schema could swap objects under the definer functions.
    IF EXISTS (SELECT FROM pg_catalog.pg_namespace n JOIN pg_catalog.pg_roles r ON r.oid = n.nspowner
               WHERE n.nspname = 'webhooks' AND NOT r.rolsuper) THEN
        RAISE insufficient_privilege USING MESSAGE = 'schema "webhooks" must belong to a superuser',
            HINT = 'Rename the existing schema, or change its owner.';
    END IF;
    FOREACH role_name IN ARRAY
        '{webhooks_publisher,webhooks_manager,webhooks_operator,webhooks_monitor,webhooks_api}'::text[]
    LOOP
        IF pg_catalog.to_regrole(role_name) IS NULL THEN
            EXECUTE pg_catalog.format('CREATE ROLE %I NOLOGIN', role_name);
        END IF;
    END LOOP;
END
$$;

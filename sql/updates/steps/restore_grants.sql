-- Repeats the grants and revocations that save_grants.sql noted. PostgreSQL would take them for the extension's
-- own, so its record of those is put back afterwards.

CREATE TEMP TABLE extension_grants AS
SELECT * FROM pg_init_privs
WHERE (classoid, objoid) IN (TABLE pg_temp.members UNION ALL SELECT 'pg_namespace'::regclass, 'webhooks'::regnamespace);

DO $$
DECLARE
    own record;
BEGIN
    FOR own IN SELECT * FROM pg_temp.own_grants LOOP
        BEGIN
            EXECUTE own.redo;
        EXCEPTION WHEN undefined_function OR undefined_table OR undefined_column THEN
            RAISE NOTICE 'skipped "%", as this version has no such private object', own.redo;
        END;
    END LOOP;
END
$$;

DELETE FROM pg_init_privs
WHERE (classoid, objoid) IN (TABLE pg_temp.members UNION ALL SELECT 'pg_namespace'::regclass, 'webhooks'::regnamespace);
INSERT INTO pg_init_privs TABLE pg_temp.extension_grants;

DROP TABLE pg_temp.extension_grants, pg_temp.own_grants;
DROP VIEW pg_temp.grant_differences, pg_temp.members;

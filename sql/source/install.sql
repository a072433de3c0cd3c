-- Makes this database a source: it keeps an outbox, from which a server with the webhooks extension collects.
-- Run it as the database's owner, with CREATEROLE. It can be run again, and changes nothing if it fails.
DO $install$
DECLARE
    role_name text;
    schema_owner name;
BEGIN

IF EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'webhooks') THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = 'this database has the webhooks extension',
        HINT = 'Run the script in the application''s database, which has none.';
END IF;
FOREACH role_name IN ARRAY '{webhooks_publisher,webhooks_collector}'::text[] LOOP
    IF pg_catalog.to_regrole(role_name) IS NULL THEN
        EXECUTE pg_catalog.format('CREATE ROLE %I NOLOGIN', role_name);
    END IF;
END LOOP;
IF pg_catalog.to_regnamespace('webhooks') IS NULL THEN
    CREATE SCHEMA webhooks;
END IF;
-- The functions run with their maker's rights, and the schema's owner can replace the tables that they read.
SELECT pg_catalog.pg_get_userbyid(nspowner) INTO schema_owner FROM pg_catalog.pg_namespace WHERE nspname = 'webhooks';
IF schema_owner <> current_user THEN
    RAISE insufficient_privilege USING MESSAGE = 'the schema webhooks belongs to another role',
        HINT = 'Run the script as its owner, ' || pg_catalog.quote_ident(schema_owner) || '.';
END IF;
IF pg_catalog.to_regclass('webhooks.outbox') IS NOT NULL AND pg_catalog.to_regclass('webhooks.collectors') IS NULL THEN
    RAISE duplicate_table USING MESSAGE = 'this database has a webhooks.outbox that this script did not make',
        HINT = 'Rename that table.';
END IF;

\ir outbox.sql
\ir collecting.sql
\ir privileges.sql

END
$install$;

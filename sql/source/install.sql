-- Makes this database a source: it keeps an outbox, from which a server with the webhooks extension collects.
-- Run it as the database's owner, with CREATEROLE. It can be run again, and changes nothing if it fails.
DO $install$
DECLARE
    role_name text;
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

\ir outbox.sql
\ir collecting.sql
\ir privileges.sql

END
$install$;

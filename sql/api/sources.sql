-- Collecting from databases that cannot have the extension.

CREATE FUNCTION webhooks._source_script() RETURNS text LANGUAGE sql IMMUTABLE RETURN $script$
\ir ../source/install.sql
$script$;

CREATE OR REPLACE FUNCTION webhooks.source_sql() RETURNS text
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN replace(btrim(webhooks._source_script(), E'\n'), '@max_payload_size@',
                   (SELECT setting FROM pg_settings WHERE name = 'webhooks.max_payload_size'));
COMMENT ON FUNCTION webhooks.source_sql IS 'A script that gives a database without the extension an outbox';

-- Checks the connection string too.
CREATE FUNCTION webhooks._seal_conninfo(name text, conninfo text) RETURNS bytea
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_seal_conninfo';

CREATE OR REPLACE FUNCTION webhooks.add_source(name text, conninfo text, poll_interval interval DEFAULT '50 ms')
    RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic
    SET IntervalStyle = postgres AS $$
DECLARE
    max_sources CONSTANT integer := 100;  -- each takes a descriptor and buffers in one process
    source text;
BEGIN
    PERFORM webhooks._require_global();
    PERFORM webhooks._check_present('name', name), webhooks._check_present('conninfo', conninfo),
            webhooks._check_present('poll_interval', poll_interval);
    source := webhooks._clean_name('name', name);
    PERFORM webhooks._check_size('conninfo', conninfo, 8192),
            webhooks._check_span('poll_interval', poll_interval, '1 millisecond', '1 hour');
    IF (SELECT count(*) FROM webhooks._source) >= max_sources THEN
        PERFORM webhooks._fail('54000', format('a database has at most %s sources', max_sources),
                               'Collect from the others in another database.', 'name');
    END IF;

    PERFORM webhooks._activate_if_fresh(webhooks._stamp());
    INSERT INTO webhooks._source (name, id, conninfo, poll_interval, added_at)
    VALUES (source, webhooks._new_id('src_'), webhooks._seal_conninfo(source, conninfo), poll_interval,
            webhooks._stamp())
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        PERFORM webhooks._fail('23505', format('the source "%s" already exists', source),
                               'To change it, call remove_source and add_source in one transaction.', 'name');
    END IF;
    PERFORM webhooks._audit('add_source', NULL, NULL, NULL,
                            jsonb_build_object('name', source, 'poll_interval', poll_interval)),
            webhooks._changed('sources');
END
$$;
COMMENT ON FUNCTION webhooks.add_source IS 'Starts collecting from the outbox of another database';

-- Ends remove_source and move_source. `source` is null if they found none.
CREATE FUNCTION webhooks._acted_on_source(action text, source text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF source IS NULL THEN
        -- The name is not repeated: by mistake it could be a connection string.
        PERFORM webhooks._fail('42704', 'the source does not exist', 'Look its name up in webhooks.sources.', 'name');
    END IF;
    PERFORM webhooks._audit(action, NULL, NULL, NULL, jsonb_build_object('name', source)), webhooks._changed('sources');
END
$$;

CREATE OR REPLACE FUNCTION webhooks.remove_source(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source text;
BEGIN
    PERFORM webhooks._require_global();
    DELETE FROM webhooks._source s WHERE s.name = webhooks._trim(remove_source.name) RETURNING s.name INTO source;
    PERFORM webhooks._acted_on_source('remove_source', source);
END
$$;
COMMENT ON FUNCTION webhooks.remove_source IS 'Stops collecting from a source; what waits there stays there';

CREATE OR REPLACE FUNCTION webhooks.move_source(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source text;
BEGIN
    PERFORM webhooks._require_global();
    UPDATE webhooks._source s
    SET id = webhooks._new_id('src_'), moved_to = webhooks._identity(), added_at = webhooks._stamp()
    WHERE s.name = webhooks._trim(move_source.name) RETURNING s.name INTO source;
    PERFORM webhooks._acted_on_source('move_source', source);
END
$$;
COMMENT ON FUNCTION webhooks.move_source IS 'Makes this installation the one that collects from a source';

CREATE OR REPLACE VIEW webhooks.sources WITH (security_barrier) AS SELECT * FROM webhooks._source_states();
COMMENT ON VIEW webhooks.sources IS 'The databases that events are collected from, and what waits there.';

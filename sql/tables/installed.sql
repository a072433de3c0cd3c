-- Remembers the tables' columns, indexes and constraints, so that readiness() can tell how to put one back.
DO $$
DECLARE
    path text := current_setting('search_path');
BEGIN
    -- The remedies must name every object with its schema.
    PERFORM set_config('search_path', 'pg_catalog, pg_temp', true);
    EXECUTE format('CREATE OR REPLACE VIEW webhooks._installed_part '
                   '(table_name, part, shape, if_missing, if_changed) AS VALUES %s',
                   string_agg(format('(%L, %L, %L, %L, %L)', table_name, part, shape, if_missing, if_changed), ', '
                              ORDER BY table_name COLLATE "C", part COLLATE "C"))
    FROM webhooks._schema_part;
    PERFORM set_config('search_path', path, true);
END
$$;

-- What pg_dump and logical replication need to know of the tables.

DO $$
DECLARE
    t record;
BEGIN
    FOR t IN
        SELECT c.oid::regclass AS id, c.relname,
               EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indisprimary) AS has_key
        FROM pg_class c
        JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = ('pg_class'::regclass, c.oid, 'e')
        JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'webhooks'
        WHERE c.relkind = 'r' AND c.relpersistence = 'p'
        ORDER BY c.relname
    LOOP
        -- Under a publication FOR ALL TABLES, a table without one refuses updates and deletes.
        IF NOT t.has_key THEN
            EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', t.id);
        END IF;
        IF t.relname NOT IN ('_change', '_installation', '_rate_booking', '_tenant_hold', '_tenant_lock') THEN
            PERFORM pg_extension_config_dump(t.id, '');
        END IF;
    END LOOP;
END
$$;

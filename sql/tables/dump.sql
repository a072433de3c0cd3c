-- What pg_dump includes: every table but those that the worker can do without.

DO $$
DECLARE
    dumped regclass;
BEGIN
    FOR dumped IN
        SELECT c.oid
        FROM pg_class c
        JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = ('pg_class'::regclass, c.oid, 'e')
        JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'webhooks'
        WHERE c.relkind = 'r' AND c.relpersistence = 'p'
              AND c.relname NOT IN ('_change', '_rate_booking', '_source_status', '_tenant_hold', '_tenant_lock')
        ORDER BY c.relname
    LOOP
        -- CREATE EXTENSION brings the built-in policies.
        PERFORM pg_extension_config_dump(dumped, CASE WHEN dumped = 'webhooks.policies'::regclass
                                                      THEN 'WHERE name NOT IN (''strict'', ''patient'')' ELSE '' END);
    END LOOP;
END
$$;

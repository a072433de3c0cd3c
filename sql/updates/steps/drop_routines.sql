-- Drops the earlier version's private views, functions and types, and its triggers. Nothing here takes a lock that
-- stops a publisher.
DO $$
DECLARE
    -- The outbox and _tenant_grant depend on these.
    kept CONSTANT name[] := '{_admit,_default_tenant,_new_id,_stamp,_grants_changed,_role_in,_role_out}';
    home CONSTANT regnamespace := 'webhooks';
    command text;
    commands text[];
    blocked text[];
BEGIN
    -- A user's own views and functions may depend on the public ones, so those are emptied instead of dropped.
    FOR command IN
        SELECT format('CREATE OR REPLACE VIEW %s AS SELECT %s', c.oid::regclass,
                      string_agg(format('NULL::%s %s AS %I', format_type(a.atttypid, a.atttypmod),
                                        'COLLATE ' || nullif(a.attcollation, 0)::regcollation, a.attname),
                                 ', ' ORDER BY a.attnum))
        FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
        WHERE c.relnamespace = home AND c.relkind = 'v' AND c.relname !~ '^_'
              AND c.oid IN (SELECT objid FROM pg_temp.members)
        GROUP BY c.oid
        UNION ALL
        SELECT format('CREATE OR REPLACE FUNCTION webhooks.%I(%s) RETURNS %s LANGUAGE plpgsql AS ''BEGIN END''',
                      p.proname, pg_get_function_arguments(p.oid), pg_get_function_result(p.oid))
        FROM pg_proc p
        WHERE p.prosqlbody IS NOT NULL AND p.proname !~ '^_' AND p.oid IN (SELECT objid FROM pg_temp.members)
        UNION ALL
        SELECT format('DROP TRIGGER %I ON %s', t.tgname, t.tgrelid::regclass)
        FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
        WHERE p.pronamespace = home AND p.proname ~ '^_' AND p.proname <> ALL (kept)
    LOOP
        EXECUTE command;
    END LOOP;

    commands := ARRAY(
        SELECT format('DROP %s %s', CASE c.relkind WHEN 'v' THEN 'VIEW' ELSE 'TYPE' END, c.oid::regclass)
        FROM pg_class c
        WHERE c.relnamespace = home AND c.relname ~ '^_' AND c.relkind IN ('v', 'c')
              AND c.relname <> '_installation'  -- which holds data
              AND EXISTS (SELECT FROM pg_temp.members m WHERE m.objid IN (c.oid, c.reltype))
        UNION ALL
        SELECT format('DROP FUNCTION %s', p.oid::regprocedure) FROM pg_proc p
        WHERE p.proname ~ '^_' AND p.proname <> ALL (kept) AND p.oid IN (SELECT objid FROM pg_temp.members));

    -- They depend on each other, and CASCADE would also drop a user's object without asking. Each round drops
    -- those that nothing needs any more.
    WHILE cardinality(commands) > 0 LOOP
        blocked := '{}';
        FOREACH command IN ARRAY commands LOOP
            BEGIN
                EXECUTE command;
            EXCEPTION WHEN dependent_objects_still_exist THEN
                blocked := blocked || command;
            END;
        END LOOP;
        IF blocked = commands THEN
            RAISE dependent_objects_still_exist USING
                MESSAGE = 'other objects depend on private views or functions of webhooks',
                DETAIL = format('These commands fail: %s.', array_to_string(blocked, '; ')),
                HINT = 'Drop your objects that use a name starting with an underscore, and update again.';
        END IF;
        commands := blocked;
    END LOOP;
END
$$;

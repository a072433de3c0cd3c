-- Notes what administrators have granted or revoked on the extension's objects, for restore_grants.sql. The
-- helpers are temporary, so that logical replication does not carry them.

CREATE TEMP VIEW members AS
SELECT d.classid, d.objid FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
WHERE d.deptype = 'e' AND e.extname = 'webhooks';

-- Each difference between the rights in force and those that the extension's scripts gave. pg_dump writes the same.
CREATE TEMP VIEW grant_differences AS
SELECT o.object, o.column_name, d.*
FROM (SELECT 'pg_proc'::regclass, oid, 0, format('FUNCTION webhooks.%I', proname), NULL, proacl FROM pg_proc
      UNION ALL
      SELECT 'pg_class'::regclass, oid, 0, format('TABLE webhooks.%I', relname), NULL, relacl FROM pg_class
      UNION ALL
      SELECT 'pg_class'::regclass, attrelid, attnum, format('TABLE %s', attrelid::regclass), attname, attacl
      FROM pg_attribute
      UNION ALL
      SELECT 'pg_namespace'::regclass, oid, 0, 'SCHEMA webhooks', NULL, nspacl FROM pg_namespace
      WHERE nspname = 'webhooks') o (classid, objid, part, object, column_name, acl)
LEFT JOIN pg_init_privs i ON (i.classoid, i.objoid, i.objsubid) = (o.classid, o.objid, o.part)
CROSS JOIN LATERAL (
    (SELECT true, grantee, privilege_type, is_grantable FROM aclexplode(o.acl)
     EXCEPT SELECT true, grantee, privilege_type, is_grantable FROM aclexplode(i.initprivs))
    UNION ALL
    (SELECT false, grantee, privilege_type, false FROM aclexplode(i.initprivs)
     EXCEPT SELECT false, grantee, privilege_type, false FROM aclexplode(o.acl))
) d (granted, grantee, privilege, grantable)
WHERE o.classid = 'pg_namespace'::regclass OR (o.classid, o.objid) IN (TABLE pg_temp.members);

CREATE TEMP TABLE own_grants AS
SELECT object,
       format(CASE WHEN granted THEN 'GRANT %s TO %s %s' ELSE 'REVOKE %s FROM %s' END, subject, role,
              CASE WHEN grantable THEN 'WITH GRANT OPTION' END) AS redo,
       format(CASE WHEN granted THEN 'REVOKE %s FROM %s CASCADE' ELSE 'GRANT %s TO %s' END, subject, role) AS undo
FROM pg_temp.grant_differences,
     format('%s %s ON %s', privilege, '(' || quote_ident(column_name) || ')', object) subject,
     coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') role;

-- Whatever rights an object has after a GRANT in this script count as the extension's own, and pg_dump would leave
-- them out from then on. So the administrators' changes are undone for as long as the script runs.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN SELECT undo FROM pg_temp.own_grants LOOP
        EXECUTE command;
    END LOOP;
END
$$;

-- Whether the tables are still as the extension made them.

-- Each column, index and constraint of the extension's tables, with a command that would put it back. `shape` is
-- what must stay the same; it leaves out definitions, whose text differs between versions of PostgreSQL.
CREATE VIEW webhooks._schema_part (table_name, part, shape, remedy) AS
WITH own AS (
    SELECT oid, relname::text, relpersistence FROM pg_class
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'webhooks') AND relkind = 'r'
)
SELECT t.relname, 'the table', t.relpersistence::text,
       format('rename it back, or run ALTER TABLE webhooks.%I SET LOGGED', t.relname)
FROM own t
UNION ALL
SELECT t.relname, format('the column %I', a.attname), format_type(a.atttypid, a.atttypmod),
       format('rename it back, or give webhooks.%I the column %s', t.relname,
              concat_ws(' ', quote_ident(a.attname), format_type(a.atttypid, a.atttypmod),
                        (SELECT 'COLLATE "C"' FROM pg_collation WHERE oid = a.attcollation AND collname = 'C'),
                        'DEFAULT ' || pg_get_expr(d.adbin, d.adrelid)))
FROM own t
JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
UNION ALL
SELECT t.relname, format('the constraint %I', c.conname), c.contype::text,
       format('run ALTER TABLE webhooks.%I ADD CONSTRAINT %I %s', t.relname, c.conname, pg_get_constraintdef(c.oid))
FROM own t JOIN pg_constraint c ON c.conrelid = t.oid AND c.contype <> 'n'
UNION ALL
SELECT t.relname, format('the index %I', c.relname), i.indisvalid::text, 'run ' || pg_get_indexdef(i.indexrelid)
FROM own t JOIN pg_index i ON i.indrelid = t.oid JOIN pg_class c ON c.oid = i.indexrelid
WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = i.indexrelid AND conrelid = t.oid);

-- What they were after the install or the update. tables/installed.sql fills this in. It is a view because logical
-- replication would copy a table to other servers.
CREATE VIEW webhooks._installed_part (table_name, part, shape, remedy) AS VALUES ('', '', '', '');

-- What is missing or changed, with its remedy; null if nothing is. Columns come first, as the rest may need them.
CREATE FUNCTION webhooks._schema_trouble() RETURNS text LANGUAGE sql STABLE
    RETURN (SELECT string_agg(format('%s of webhooks.%s is missing or changed: %s', part, table_name, remedy), '; '
                              ORDER BY part <> 'the table', part COLLATE "C")
            FROM webhooks._installed_part
            WHERE (table_name, part, shape) NOT IN (SELECT table_name, part, shape FROM webhooks._schema_part));

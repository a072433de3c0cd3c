-- Whether the tables are still as the extension made them.

-- Each column, index and constraint of the extension's tables. `shape` is what must stay the same; it leaves out
-- definitions, whose text differs between versions of PostgreSQL. The last two say how to put the part back.
CREATE VIEW webhooks._schema_part (table_name, part, shape, if_missing, if_changed) AS
WITH own AS (
    SELECT oid, relname::text, relpersistence, format('ALTER TABLE webhooks.%I', relname) AS alter_it FROM pg_class
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'webhooks') AND relkind = 'r'
)
SELECT t.relname, 'the table', t.relpersistence::text, 'rename it back', format('run %s SET LOGGED', t.alter_it)
FROM own t
UNION ALL
SELECT t.relname, format('the column %I', a.attname), declared.type,
       format('rename it back, or run %s ADD COLUMN %I %s%s', t.alter_it, a.attname, declared.type,
              ' DEFAULT ' || pg_get_expr(d.adbin, d.adrelid)),
       format('run %s ALTER COLUMN %2$I TYPE %3$s USING %2$I::%4$s', t.alter_it, a.attname, declared.type,
              format_type(a.atttypid, a.atttypmod))
FROM own t
JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
CROSS JOIN LATERAL concat_ws(' ', format_type(a.atttypid, a.atttypmod),
                             (SELECT 'COLLATE ' || quote_ident(collname) FROM pg_collation
                              WHERE oid = a.attcollation AND collname <> 'default')) declared (type)
UNION ALL
SELECT t.relname, format('the constraint %I', c.conname), c.contype::text, format('run %s %s', t.alter_it, add_it),
       format('run %s DROP CONSTRAINT %I, %s', t.alter_it, c.conname, add_it)
FROM own t JOIN pg_constraint c ON c.conrelid = t.oid AND c.contype <> 'n',
     format('ADD CONSTRAINT %I %s', c.conname, pg_get_constraintdef(c.oid)) add_it
UNION ALL
SELECT t.relname, format('the index %I', c.relname),
       concat_ws(' ', i.indisvalid, i.indisunique, i.indpred IS NULL, i.indoption),
       'run ' || pg_get_indexdef(i.indexrelid), 'drop it, and run ' || pg_get_indexdef(i.indexrelid)
FROM own t JOIN pg_index i ON i.indrelid = t.oid JOIN pg_class c ON c.oid = i.indexrelid
WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = i.indexrelid AND conrelid = t.oid);

-- What they were after the install or the update. tables/installed.sql fills this in. It is a view because logical
-- replication would copy a table to other servers.
CREATE VIEW webhooks._installed_part (table_name, part, shape, if_missing, if_changed) AS VALUES ('', '', '', '', '');

-- What is wrong, with its remedy; null if nothing is. Columns come first, as the rest may need them.
CREATE FUNCTION webhooks._schema_trouble() RETURNS text LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT string_agg(format('%s of webhooks.%s %s', part, table_name, trouble), '; '
                      ORDER BY part <> 'the table', part COLLATE "C")
    FROM (SELECT table_name, part,
                 CASE WHEN present.shape IS NULL THEN 'is missing: ' || installed.if_missing
                      WHEN present.shape <> installed.shape THEN 'is changed: ' || installed.if_changed END
          -- A full join is always hashed or merged, so the catalogues are read once.
          FROM webhooks._installed_part installed FULL JOIN webhooks._schema_part present USING (table_name, part)
          UNION ALL
          SELECT c.relname, format('the column %I', a.attname),
                 format('was added and has no default: run ALTER TABLE webhooks.%I ALTER COLUMN %I DROP NOT NULL',
                        c.relname, a.attname)
          FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
          WHERE c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'webhooks') AND c.relkind = 'r'
                AND a.attnum > 0 AND a.attnotnull AND NOT a.atthasdef AND a.attidentity = ''
                AND (c.relname, format('the column %I', a.attname))
                    NOT IN (SELECT table_name, part FROM webhooks._installed_part)
                -- Unless the table has gained a column, this is one of our own under another name.
                AND (SELECT count(*) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
                    > (SELECT nullif(count(*), 0) FROM webhooks._installed_part
                       WHERE table_name = c.relname AND part ^@ 'the column')
         ) parts (table_name, part, trouble)
    WHERE trouble IS NOT NULL;
END;

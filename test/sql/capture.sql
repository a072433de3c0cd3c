\set ECHO none
\pset format unaligned
\pset tuples_only on
BEGIN;
SELECT no_plan();

CREATE FUNCTION watch(target text, arguments text, timing text DEFAULT 'AFTER', level text DEFAULT 'ROW')
    RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE TRIGGER t %s INSERT OR UPDATE OR DELETE ON %s FOR EACH %s '
                   'EXECUTE FUNCTION webhooks.capture(%s)', timing, target, level, arguments);
END
$$;

-- Runs a statement and returns an expression over each event that it published.
CREATE FUNCTION captured(statement text, expression text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    result text[];
BEGIN
    DELETE FROM webhooks.outbox;
    EXECUTE statement;
    EXECUTE format('SELECT array_agg((%s)::text ORDER BY created_at) FROM webhooks.outbox', expression) INTO result;
    RETURN result;
END
$$;

-- The three operations
CREATE TABLE orders (id int PRIMARY KEY, status text, "createdAt" date, "a, b" int, private text);
DO $$ BEGIN PERFORM watch('orders', $a$'id, status'$a$); END $$;
SELECT is(captured($$INSERT INTO orders (id, status) VALUES (1, 'new')$$, $$concat_ws(' ', tenant, type, ordering_key, payload)$$),
    ARRAY['default orders.insert public.orders:{"id":1} {"type":"INSERT","schema":"public","table":"orders",'
          '"record":{"id":1,"status":"new"},"old_record":null}'], 'insert');
SELECT is(captured($$UPDATE orders SET status = NULL$$, $$concat_ws(' ', type, ordering_key, payload)$$),
    ARRAY['orders.update public.orders:{"id":1} {"type":"UPDATE","schema":"public","table":"orders",'
          '"record":{"id":1,"status":null},"old_record":{"id":1,"status":"new"}}'], 'update');
SELECT is(captured($$DELETE FROM orders$$, $$concat_ws(' ', type, ordering_key, payload)$$),
    ARRAY['orders.delete public.orders:{"id":1} {"type":"DELETE","schema":"public","table":"orders",'
          '"record":null,"old_record":{"id":1,"status":null}}'], 'delete');
SELECT is(captured('INSERT INTO orders SELECT generate_series(1, 2000)', $$payload #>> '{record,id}'$$),
    ARRAY(SELECT generate_series(1, 2000)::text), 'a bulk statement gives an event a row, in order');
SELECT is(captured('INSERT INTO orders VALUES (1), (0) ON CONFLICT (id) DO UPDATE SET status = 1', 'type'),
    '{orders.update,orders.insert}', 'an upsert');

-- Column lists
\set touch '''UPDATE orders SET id = id WHERE id = 2'''
SELECT is(captured($s$SELECT watch('orders', $$E' STATUS ,\n"a, b",createdAt, id,id '$$);$s$ || :touch, $$payload -> 'record'$$),
    ARRAY['{"status":null,"a, b":null,"createdAt":null,"id":2}'], 'spaces, case, quotes and repeats');
SELECT is(captured($s$SELECT watch('orders', $$' * '$$);$s$ || :touch, $$payload -> 'record'$$),
    ARRAY['{"id":2,"status":null,"createdAt":null,"a, b":null,"private":null}'], 'all columns');
ALTER TABLE orders DROP "a, b", DROP private, DROP "createdAt", ADD total int DEFAULT 5,
    ADD twice int GENERATED ALWAYS AS (id * 2) STORED;
ALTER TABLE orders RENAME TO sales;
\set touch '''UPDATE sales SET id = id WHERE id = 2'''
SELECT is(captured(:touch, $$concat_ws(' ', type, payload -> 'old_record')$$),
    ARRAY['sales.update {"id":2,"status":null,"total":5,"twice":4}'], 'a changed table is seen at once');

-- Misuse
SELECT throws_like(format('SELECT watch(%L, %L, %L, %L); %s', 'sales', arguments, timing, level, :touch),
                   'capture trigger "t" on "sales" ' || message, message)
FROM (VALUES ($$'*'$$, 'BEFORE', 'ROW', 'must fire AFTER%'),
             ($$'*'$$, 'AFTER', 'STATEMENT', '%FOR EACH ROW'),
             ('', 'AFTER', 'ROW', 'needs a list of columns'),
             ('id, status, total', 'AFTER', 'ROW', 'has the unknown option "total"'),
             ($$''$$, 'AFTER', 'ROW', 'has an empty%'),
             ($$'id status'$$, 'AFTER', 'ROW', '%malformed column list'),
             ($$'id, nope'$$, 'AFTER', 'ROW', 'names column "nope"%'),
             ($$'*', 'ctid'$$, 'AFTER', 'ROW', 'names column "ctid"%'),
             ($$'*', 'id, status'$$, 'AFTER', 'ROW', 'names several tenant columns'))
     v (arguments, timing, level, message);
SELECT throws_like('SELECT webhooks.capture()', '%only run as a trigger', 'a direct call');

-- Partitions, with columns in another order
CREATE TABLE lines (region text, id int, note text, PRIMARY KEY (region, id)) PARTITION BY LIST (region);
CREATE TABLE lines_eu PARTITION OF lines FOR VALUES IN ('eu') PARTITION BY RANGE (id);
CREATE TABLE lines_eu_all PARTITION OF lines_eu DEFAULT;
DO $$ BEGIN PERFORM watch('lines', $a$'*'$a$); END $$;
CREATE TABLE lines_us (note text, id int NOT NULL, region text NOT NULL);
ALTER TABLE lines ATTACH PARTITION lines_us FOR VALUES IN ('us');
SELECT is(captured($$INSERT INTO lines VALUES ('eu', 1, 'a'); INSERT INTO lines_us VALUES ('b', 2, 'us')$$,
                   $$concat_ws(' ', type, payload ->> 'table', ordering_key, payload -> 'record')$$),
    ARRAY['lines.insert lines public.lines:{"region":"eu","id":1} {"region":"eu","id":1,"note":"a"}',
          'lines.insert lines public.lines:{"region":"us","id":2} {"region":"us","id":2,"note":"b"}'],
    'partitions speak as their root');
SELECT is(captured($$UPDATE lines SET region = 'us' WHERE id = 1$$, 'type'), '{lines.delete,lines.insert}',
    'a move between partitions');

-- Names that a type may not hold, and tables without a key
CREATE TABLE "Größe ""x"" %s" ("it's ""odd""" int);
CREATE TABLE webhooks ();
DO $$ BEGIN PERFORM watch('"Größe ""x"" %s"', $a$'*'$a$), watch('webhooks', $a$'*'$a$); END $$;
SELECT is(captured($$INSERT INTO "Größe ""x"" %s" VALUES (1); INSERT INTO webhooks DEFAULT VALUES$$,
                   $$concat_ws('|', type, ordering_key, payload ->> 'table', payload -> 'record')$$),
    ARRAY['Gr__e__x___s.insert|Größe "x" %s|{"it''s \"odd\"":1}', '_webhooks.insert|webhooks|{}'], 'odd names');

-- Large rows and keys
CREATE TABLE documents (name text PRIMARY KEY, body text, parts jsonb);
DO $$ BEGIN PERFORM watch('documents', $a$'*'$a$); END $$;
SELECT is(captured($$INSERT INTO documents VALUES ('a', repeat('x', 5000000)), ('b', repeat('"', 3000000))$$,
                   $$concat_ws(' ', payload -> 'record', payload -> 'old_record', payload -> 'truncated')$$),
    ARRAY['{"name":"a"} null true', '{"name":"b"} null true'], 'an oversized row is sent as its key');
SELECT is(captured($$UPDATE documents SET body = '' WHERE name = 'a'$$, 'payload'),
    ARRAY['{"type":"UPDATE","schema":"public","table":"documents","record":{"name":"a"},"old_record":{"name":"a"},'
          '"truncated":true}'], 'so is one that was oversized');
SELECT is(captured($$INSERT INTO documents VALUES ('c', repeat('x', 4194186)), ('d', repeat('x', 4194187))$$,
                   $$coalesce(payload ->> 'truncated', length(payload::text)::text)$$),
    '{4194304,true}', 'the limit is exact');
SELECT is(captured($$INSERT INTO documents VALUES ('e', NULL, to_jsonb(array_fill(0, '{500000}')))$$,
                   $$json_array_length(payload #> '{record,parts}')$$),
    '{500000}', 'a value that is larger stored than written still fits');
SELECT is(captured($$INSERT INTO documents VALUES (repeat('k', 5000)), (E'\x7f')$$, 'ordering_key'),
    ARRAY(SELECT encode(sha256(format('public.documents:{"name":"%s"}', name)::bytea), 'hex')
          FROM unnest(ARRAY[repeat('k', 5000), E'\x7f']) name), 'a long or unprintable key is hashed');

-- Tenants
CREATE TABLE notes (id int PRIMARY KEY DEFERRABLE, owner char(8));
DO $$ BEGIN PERFORM watch('notes', $a$'id', ' Owner '$a$); END $$;
SELECT is(captured($$INSERT INTO notes VALUES (1, 'acme'), (2, NULL), (3, '')$$, $$tenant || ' ' || ordering_key$$),
    ARRAY['acme public.notes:{"id":1}', 'default public.notes:{"id":2}', 'default public.notes:{"id":3}'],
    'the tenant column, else the default');
SELECT is(captured($$UPDATE notes SET owner = 'globex' WHERE id = 1$$, $$tenant || ' ' || type$$),
    '{acme notes.delete,globex notes.insert}', 'a row that changes tenant leaves one and joins the other');

-- Session settings
CREATE TABLE common (at timestamptz PRIMARY KEY, day date, span interval, bytes bytea, ratio float8);
CREATE TABLE rare (during tstzrange, ratios float4[], target regclass, nested common);
DO $$ BEGIN PERFORM watch('common', $a$'*'$a$), watch('rare', $a$'*'$a$); END $$;
SET LOCAL TimeZone = 'Asia/Kathmandu';
SET LOCAL DateStyle = 'SQL, DMY';
SET LOCAL IntervalStyle = 'sql_standard';
SET LOCAL bytea_output = 'escape';
SET LOCAL extra_float_digits = -5;
SET LOCAL quote_all_identifiers = on;
SELECT is(captured($$INSERT INTO common VALUES ('2030-01-02 03:04Z', '2030-01-02', '26 hours', 'a', 0.1::float8 + 0.2);
                     INSERT INTO rare VALUES ('[2030-01-02 03:04Z,)', '{1.2345678}', 'rare')$$, $$payload -> 'record'$$),
    ARRAY['{"at":"2030-01-02T03:04:00+00:00","day":"2030-01-02","span":"26:00:00","bytes":"\\x61","ratio":0.30000000000000004}',
          '{"during":"[\"2030-01-02 03:04:00+00\",)","ratios":[1.2345678],"target":"public.rare","nested":null}'],
    'session settings do not reach the JSON');
SELECT is(current_setting('TimeZone') || current_setting('search_path'), 'Asia/Kathmandu"$user", public',
    'and the session keeps them');
RESET quote_all_identifiers;

-- Rights
CREATE ROLE capture_author IN ROLE webhooks_publisher;
CREATE ROLE capture_writer;
CREATE ROLE capture_manager IN ROLE webhooks_manager;
GRANT CREATE ON SCHEMA public TO capture_author;
SET ROLE capture_author;
CREATE TYPE mood AS ENUM ('fine');
CREATE FUNCTION who(mood) RETURNS json LANGUAGE sql RETURN to_json(current_user::text);
CREATE CAST (mood AS json) WITH FUNCTION who(mood);
CREATE TABLE diary (tenant text, mood mood);
GRANT ALL ON diary TO capture_writer, capture_manager;
SELECT lives_ok($s$SELECT watch('diary', $$'mood', 'tenant'$$)$s$, 'a publisher may create the trigger');
SET ROLE capture_manager;
SELECT throws_ok($s$CREATE TRIGGER u AFTER INSERT ON diary FOR EACH ROW EXECUTE FUNCTION webhooks.capture('*')$s$,
    '42501', 'permission denied for function webhooks.capture', 'no other role may');
RESET ROLE;
SELECT is(captured($$SET ROLE capture_writer; INSERT INTO diary VALUES ('a', 'fine'), ('a', 'fine'); RESET ROLE$$,
                   $$payload #>> '{record,mood}'$$),
    '{capture_writer,capture_writer}', 'a writer needs no grant, and a cast runs as the writer');
DO $$ BEGIN PERFORM webhooks.grant_tenant('capture_author', 'acme'); END $$;
SET ROLE capture_author;
SELECT lives_ok($$INSERT INTO diary VALUES ('acme')$$, 'a confined writer publishes to its tenant');
SELECT throws_ok($$INSERT INTO diary VALUES ('globex')$$, '42501', NULL, 'and to no other');
SELECT is(current_user::text, 'capture_author', 'a refusal leaves the writer its own rights');
RESET ROLE;

SELECT * FROM finish();
ROLLBACK;

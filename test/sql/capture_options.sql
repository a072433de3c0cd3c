BEGIN;
SELECT plan(17);

CREATE TABLE people (id int PRIMARY KEY, shop text, "Mail" text);

-- The tenant, type and subject of the event for one new row.
CREATE FUNCTION captured(arguments text, mail text DEFAULT 'ann') RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM people;
    DELETE FROM webhooks.outbox;
    EXECUTE format('CREATE OR REPLACE TRIGGER publish AFTER INSERT ON people FOR EACH ROW '
                   'EXECUTE FUNCTION webhooks.capture(''id'', %s)', arguments);
    INSERT INTO people VALUES (1, 'acme', mail);
    RETURN (SELECT concat_ws(' ', tenant, type, subject) FROM webhooks.outbox);
END
$$;

SELECT is(captured(arguments), expected, arguments)
FROM (VALUES ($$'shop', 'subject=mail', 'name=crm.person'$$, 'acme crm.person.insert ann'),
             ($$'shop', ' Name = person. ', 'SUBJECT="Mail"'$$, 'acme person.insert ann'),
             ($$'', 'subject=id'$$, 'default people.insert 1'),
             ($$''$$, 'default people.insert'),
             ($$'name=person'$$, 'default person.insert')) v (arguments, expected);
SELECT is(captured($$'', 'subject=mail'$$, mail), 'default people.insert', 'no subject: ' || quote_nullable(mail))
FROM (VALUES (NULL), ('')) v (mail);

SELECT throws_like(format('SELECT captured(%L)', arguments), message, arguments)
FROM (VALUES ($$'', 'subjet=id'$$, '%unknown option "subjet=id"'),
             ($$'name=a', 'shop'$$, '%unknown option "shop"'),
             ($$'', 'subject=absent'$$, '%names column "absent"%'),
             ($$'', 'subject=id,shop'$$, '%several subject columns'),
             ($$'', 'name='$$, '%"name" one value'),
             ($$'', 'name=a', 'name=b'$$, '%"name" one value'),
             ($$'', 'name=a b'$$, '%unusable name%'),
             ($$'', 'name=webhooks.people'$$, '%reserved')) v (arguments, message);

-- What TimescaleDB builds for a hypertable, beside an ordinary child table.
DELETE FROM webhooks.outbox;
CREATE SCHEMA _timescaledb_internal;
CREATE TABLE readings (value int);
CREATE TABLE _timescaledb_internal._hyper_1_1_chunk () INHERITS (readings);
CREATE TABLE old_readings () INHERITS (readings);
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{readings,_timescaledb_internal._hyper_1_1_chunk,old_readings}'::text[] LOOP
        EXECUTE format('CREATE TRIGGER publish AFTER INSERT ON %s FOR EACH ROW '
                       'EXECUTE FUNCTION webhooks.capture(''*'')', name);
    END LOOP;
END
$$;
INSERT INTO _timescaledb_internal._hyper_1_1_chunk VALUES (1);
SELECT is(concat_ws(' ', type, payload ->> 'schema', payload ->> 'table'), 'readings.insert public readings',
          'a chunk''s event is named after its hypertable') FROM webhooks.outbox;
INSERT INTO old_readings VALUES (2);
SELECT is(count(*), 1::bigint, 'another child keeps its own name') FROM webhooks.outbox WHERE type = 'old_readings.insert';

SELECT * FROM finish();
ROLLBACK;

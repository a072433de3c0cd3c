\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/history.inc

CALL subscribed('sub_a');
CALL subscribed('sub_b', 'b');
CALL succeeded('done', 'sub_a');
CALL queued('dead', 'sub_a', 'd');
CALL queued('retry', 'sub_a', 'r', '1 hour');
CALL queued('other', 'sub_b');
INSERT INTO _history (event_at, subscription_key, at, duration_us, attempts, status, probe)
SELECT created('retry'), _subscription_key('sub_a'), _stamp(), 1, least(n, 2), 503, n = 3
FROM generate_series(1, 3) n;

SELECT is(shown($$SELECT event_id, tenant, state, attempts, last_status, next_attempt_at > now(), finished_at > now()
                  FROM deliveries ORDER BY created_at$$),
          '(done,a,succeeded,1,200,,t) (dead,a,dead,2,503,,t) (retry,a,pending,2,503,t,) (other,b,pending,0,,t,)',
          'a delivery is one row, however many attempts it has');
SELECT results_eq('TABLE dead_letters', $$SELECT * FROM deliveries WHERE state = 'dead'$$,
                  'dead letters are the dead deliveries');
SELECT is(shown($$SELECT number, key_ids, duration, cert_sha256 FROM attempts WHERE event_id = 'done'$$),
          '(1,"{key_1,key_2}",00:00:00.0015,abcd)', 'an attempt shows its keys, duration and certificate');
SELECT is(shown($$SELECT number FROM attempts WHERE event_id = 'retry' ORDER BY started_at$$), '(1) (2) ()',
          'a probe has no number');
SELECT is(shown($$SELECT state FROM deliveries WHERE event_id = 'dead' UNION ALL SELECT id FROM dead_letters$$,
                $$WITH q AS (DELETE FROM _queue WHERE lane = 'd' RETURNING *)
                  INSERT INTO _history (event_at, at, attempts, state, subscription_key)
                  SELECT event_at, due, 1, 'dead', subscription_key FROM q$$),
          '(dead)', 'a failed test is dead, but no dead letter');

SELECT is(shown($$SELECT tenant FROM events UNION SELECT tenant FROM deliveries UNION SELECT tenant FROM attempts
                  UNION SELECT tenant FROM dead_letters$$, narrowing), '(b)', 'only one tenant after ' || narrowing)
FROM unnest(ARRAY['SET LOCAL ROLE regress_tenant_b', 'SET LOCAL webhooks.tenant = b']) narrowing;
SELECT is(shown('SELECT event_id FROM deliveries ORDER BY created_at LIMIT 1', 'SET LOCAL ROLE regress_tenant_b'),
          '(other)', 'a limit counts only the rows that the caller sees');

-- ORDER BY and LIMIT pass the barrier only where that changes no result.
DO $$ BEGIN FOR n IN 1..40 LOOP CALL queued('e' || n, 'sub_a', CASE n % 3 WHEN 0 THEN 'd' ELSE 'f' END::"char"); END LOOP; END $$;
CREATE TABLE copied AS TABLE deliveries;
CREATE FUNCTION limits(query text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    plan text;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN regexp_count(plan, '"Node Type": "Limit"');
END
$$;
SELECT is(shown(format(query, 'deliveries')) || limits(format(query, 'deliveries')),
          shown(format(query, 'copied')) || expected, query)
FROM (VALUES
    ('SELECT id FROM %s ORDER BY created_at DESC LIMIT 5', 2),
    ($$SELECT id FROM %s WHERE subscription_id = 'sub_a' ORDER BY state, created_at DESC LIMIT 5 OFFSET 12$$, 2),
    ('SELECT id FROM %s ORDER BY last_status DESC NULLS LAST, id LIMIT 3', 2),
    ('SELECT count(*) FROM (SELECT FROM %s ORDER BY created_at LIMIT 7) d', 2),
    ($$SELECT id FROM %s WHERE event_id LIKE '%%7' ORDER BY created_at DESC LIMIT 3$$, 1),
    ('SELECT id FROM %s WHERE length(id) > random() ORDER BY created_at LIMIT 3', 1),
    ('SELECT id FROM %s ORDER BY length(event_id), created_at LIMIT 3', 1),
    ('SELECT DISTINCT state FROM %s ORDER BY state LIMIT 2', 1),
    ('SELECT state, count(*) FROM %s GROUP BY state ORDER BY state LIMIT 2', 1),
    ('SELECT id, count(*) OVER () FROM %s ORDER BY id LIMIT 2', 1),
    ('SELECT id, generate_series(1, attempts) FROM %s ORDER BY id DESC LIMIT 4', 1),
    ('SELECT state FROM %s ORDER BY state FETCH FIRST 2 ROWS WITH TIES', 1),
    ('SELECT id FROM %s ORDER BY id LIMIT 9223372036854775807 OFFSET 40', 1),
    ('SELECT d.id FROM %s d JOIN _subscription s ON s.id = d.subscription_id AND s.tenant > d.event_type '
     'ORDER BY d.id LIMIT 2', 1),
    ('SELECT id, (SELECT count(*) FROM %1$s) FROM %1$s ORDER BY id LIMIT 2', 2),
    ('WITH c AS MATERIALIZED (TABLE %s) SELECT id, (SELECT count(*) FROM c) FROM c ORDER BY id LIMIT 2', 1),
    ('SELECT id FROM %1$s UNION ALL SELECT event_id FROM %1$s ORDER BY 1 DESC LIMIT 2', 1),
    ('SELECT d.id FROM _subscription s, LATERAL (SELECT id FROM %s WHERE subscription_id = s.id '
     'ORDER BY created_at DESC LIMIT 2) d ORDER BY 1', 2)
) cases (query, expected);

-- A condition on an id reaches the indexes, and changes no result.
INSERT INTO outbox (tenant, type, payload) VALUES ('a', 'x.y', '{}') RETURNING id AS generated \gset
WITH o AS (DELETE FROM outbox RETURNING *)
INSERT INTO _event (at, created_at, matched, id, tenant, type, version, payload)
SELECT _stamp(), created_at, 0, id, tenant, type, version, payload FROM o;
CALL succeeded(:'generated', 'sub_a');
TRUNCATE copied;
INSERT INTO copied TABLE deliveries;
CREATE FUNCTION is_narrowed(query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    plan text;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN plan ~ '_events_of|subscription_key = ''';
END
$$;
SELECT is(shown(format(query, 'deliveries')) || is_narrowed(format(query, 'deliveries')),
          shown(format(query, 'copied')) || narrowed, condition)
FROM (VALUES
    ('id = %1$L', true), ('%2$L = id', true), ('id IN (%1$L, %2$L, %1$L, ''dlv_x'', NULL)', true),
    ('id = (SELECT %2$L)', true), ('id = %2$L COLLATE "POSIX"', true), ('id = ''dlv_zzzzzzzzzzzzzzzzzzzzzzzz''', true),
    ('subscription_id = ''sub_b''', true), ('subscription_id = ''sub_b'' AND id = %1$L', true),
    ('id = %1$L OR id = %2$L', true), ('subscription_id = ''sub_b'' OR subscription_id = ''none''', true),
    ('subscription_id IN (''sub_b'', ''none'')', false), ('id = %1$L OR state = ''dead''', false),
    ('id <> %1$L', false), ('id <> ALL (ARRAY[%1$L, %2$L])', false), ('id = event_id', false)
) cases (condition, narrowed),
     format('SELECT id FROM %%s WHERE %s ORDER BY id', format(condition, dlv('retry', 'sub_a'), dlv(:'generated', 'sub_a'))) query;
SELECT is(shown(format('SELECT count(*) FROM attempts WHERE delivery_id = %L', dlv('retry', 'sub_a'))), '(3)',
          'attempts are found by their delivery');
SELECT is(shown(format('SELECT cardinality(_events_of(ARRAY[%L]))', dlv('retry', 'sub_a')),
                'SET LOCAL ROLE regress_tenant_b'), '(0)', 'the look-up tells nothing of another tenant''s events');

-- So does a condition on an event's id, in every view that shows one. Two tenants have each of these ids.
CALL relayed(:'generated', 'b');
CALL relayed('retry', 'b');
INSERT INTO _event (at, created_at, id, tenant, type, version)
SELECT _stamp(), now(), 'filler' || n, CASE n % 2 WHEN 0 THEN 'a' ELSE 'b' END, 'x.y', '1' FROM generate_series(1, 2000) n;
ANALYZE _event;
CREATE FUNCTION id_keys_used(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan text;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN concat(substring(plan FROM '"Index Cond": "[^"]*(_id_key)'), substring(plan FROM '_id_digest'));
END
$$;
SELECT is(shown(format(query, view)) || id_keys_used(format(query, view)),
          shown(format(query, format('(TABLE %s OFFSET 0) unindexed', view))) || used, view || ': ' || condition)
FROM (VALUES ('events', 'id'), ('deliveries', 'event_id'), ('attempts', 'event_id')) views (view, id), (VALUES
    ('%1$s = %2$L', '_id_key'), ('%1$s = ''retry''', '_id_key'), ('%1$s = (SELECT %2$L)', '_id_key'),
    ('%1$s IN (%2$L, ''retry'', '''', NULL)', '_id_key'), ('%1$s = ANY (ARRAY(SELECT %2$L))', '_id_key'),
    ('%1$s = %2$L OR %1$s = ''retry''', '_id_key'), ('(%1$s, tenant) IN ((%2$L, ''a''), (''retry'', ''b''))', '_id_key'),
    ('%1$s = %2$L AND tenant = ''a''', '_id_key_id_digest'), ('tenant = ''b'' AND %1$s = ''retry''', '_id_key_id_digest'),
    ('%1$s = %2$L OR tenant = ''b''', ''), ('%1$s > %2$L', '')
) cases (condition, used),
     format('SELECT %s, tenant FROM %%s WHERE %s ORDER BY 1, 2', id, format(condition, id, :'generated')) query;

SELECT * FROM finish();
ROLLBACK;

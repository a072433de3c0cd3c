\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/history.inc

CALL subscribed('sub_a');
CALL subscribed('sub_b', 'b');
CALL succeeded('done', 'sub_a');
CALL queued('dead', 'sub_a', 'd');
CALL queued('retry', 'sub_a', 'r', '1 hour');
CALL queued('other', 'sub_b');
INSERT INTO _history (event_at, at, attempts, status, probe, delivery_id, subscription_id, attempt_id)
SELECT created('retry'), _stamp(), least(n, 2), 503, n = 3, dlv('retry', 'sub_a'), 'sub_a', 'att_' || n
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
                  INSERT INTO _history (event_at, at, attempts, state, delivery_id, subscription_id)
                  SELECT event_at, due, 1, 'dead', id, subscription_id FROM q$$),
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

SELECT * FROM finish();
ROLLBACK;

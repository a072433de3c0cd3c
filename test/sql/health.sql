\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/history.inc

CREATE VIEW totals AS
SELECT outbox_depth, pending, held, dead, floor(extract(epoch FROM oldest_age) / 3600) AS hours FROM queue_health;
SELECT is(shown('SELECT *, (SELECT oldest_age FROM queue_health) FROM totals'), '(0,0,0,0,0,00:00:00)', 'an empty queue');

CALL subscribed('sub_a');
CALL subscribed('sub_b', 'b');
UPDATE _subscription SET resumed_at = now() - interval '1 day';
INSERT INTO _health (subscription_id, reset_at) SELECT id, reset_at FROM _subscription WHERE id = 'sub_a';
CALL queued('head', 'sub_a', 'f', '-1 hour', order_key => 7);
CALL queued('next', 'sub_a', 'f', '-2 hours', order_key => 7);
CALL queued('retry', 'sub_a', 'r', '1 hour', order_key => 8);
CALL queued('test', 'sub_a', 't');
CALL queued('dead', 'sub_a', 'd', '-9 hours');
-- The head of a key need not come first in the table.
UPDATE _queue q SET spent = 0 WHERE dlv(q) = dlv('head', 'sub_a');

-- Whether a worker has started by now is left to chance.
CREATE VIEW waits AS
SELECT string_agg(coalesce(nullif(waiting_on, 'worker'), '-'), ' ' ORDER BY created_at) AS reasons,
       (SELECT ROW(pending, held, dead, hours)::text FROM totals) AS total,
       (SELECT count(DISTINCT (pending, held, dead, oldest_age))
        FROM (SELECT pending, held, dead, oldest_age FROM queue_health
              UNION ALL SELECT pending, held, dead, oldest_age FROM subscription_health WHERE tenant = 'a'
              UNION ALL SELECT pending, held, dead, oldest_age FROM tenant_health WHERE tenant = 'a') v) AS versions
FROM deliveries WHERE state = 'pending';

SELECT is(shown('TABLE waits', change), ROW(reasons, total, 1)::text, change) FROM (VALUES
    ('SELECT', '- - backoff -', '(4,1,1,2)'),
    ('UPDATE subscriptions SET ordered = true', '- order backoff -', '(4,2,1,1)'),
    ($$SELECT pause('sub_a')$$, 'paused paused paused -', '(4,3,1,0)'),
    ($$SELECT pause('sub_a'); SELECT resume('sub_a')$$, '- - backoff -', '(4,1,1,0)'),
    ('UPDATE _subscription SET unverified_at = now()', 'unverified unverified unverified -', '(4,3,1,0)'),
    ($$UPDATE _health SET disabled_for = now() - interval '1 day'$$, 'disabled disabled disabled -', '(4,3,1,0)'),
    ('UPDATE _health SET breaker_opened_at = now()', 'breaker breaker breaker -', '(4,3,1,0)'),
    ($$INSERT INTO tenants (tenant, enabled) VALUES ('*', false)$$,
     'tenant_disabled tenant_disabled tenant_disabled tenant_disabled', '(4,4,1,0)'),
    ($$INSERT INTO tenants (tenant, enabled) VALUES ('*', false), ('a', true)$$, '- - backoff -', '(4,1,1,2)'),
    ($$UPDATE _health SET held_for = 'retry_after', held_until = now() + '1 hour'$$,
     'retry_after retry_after backoff -', '(4,3,1,0)'),
    ($$UPDATE _health SET held_for = 'retry_after', held_until = now() - interval '1 hour'$$, '- - backoff -', '(4,1,1,1)'),
    ($$INSERT INTO _tenant_hold VALUES ('a', now() + '1 hour')$$, 'rate_limit rate_limit backoff -', '(4,3,1,0)'),
    ($$UPDATE _queue SET limited = true, due = now() + '1 hour' WHERE order_key = 7$$,
     'rate_limit rate_limit backoff -', '(4,3,1,0)'),
    ($$UPDATE _health SET fault = 'master_key', fault_until = now() + '1 hour'$$,
     'master_key master_key backoff master_key', '(4,1,1,2)'),
    ($$UPDATE _health SET fault = 'sender', fault_until = now() - interval '1 minute'$$, '- - backoff -', '(4,1,1,2)'),
    ($$SELECT set_control('delivery', false)$$, 'delivery_control delivery_control backoff delivery_control', '(4,1,1,2)'),
    ($$UPDATE _activation SET identity = 'elsewhere'$$, 'activation activation activation activation', '(4,1,1,2)')
) cases (change, reasons, total);
SELECT is(shown($$SELECT waiting_on - 'worker' = '{"paused": 3}' FROM queue_health$$, $$SELECT pause('sub_a')$$), '(t)',
          'queue_health counts by reason');

INSERT INTO outbox (tenant, type, payload, created_at, deliver_at)
VALUES ('b', 'x', '{}', now() - interval '9 hours', now() + '1 day'), ('c', 'x', '{}', now() - interval '3 hours', NULL);
SELECT is(shown('SELECT *, (SELECT scheduled FROM queue_health) FROM totals'), '(2,4,1,1,3,1)',
          'the outbox ages too, but not what is scheduled');
SELECT is(shown('TABLE totals', $$INSERT INTO _fanout VALUES ('a', now() - interval '4 hours', '')$$), '(3,4,1,1,4)',
          'and so does an unfinished fan-out');

INSERT INTO _stat VALUES ('hour', date_trunc('hour', now(), 'UTC'), 'a', 'attempts', 5),
                         ('hour', date_trunc('hour', now(), 'UTC') - interval '2 hours', 'a', 'attempts', 2),
                         ('hour', date_trunc('hour', now(), 'UTC') - interval '2 days', 'a', 'attempts', 9),
                         ('hour', date_trunc('hour', now(), 'UTC'), 'a', 'succeeded', 4);
SELECT is(shown('SELECT attempts, succeeded, dead FROM stats ORDER BY hour DESC LIMIT 2'), '(5,4,0) (2,0,0)', 'stats by hour');
SELECT is(shown('SELECT tenant, subscriptions, outbox_depth, pending, attempts_24h FROM tenant_health ORDER BY 1'),
          '(a,1,0,4,7) (b,1,1,0,0) (c,0,1,0,0)', 'tenant_health has a tenant with only events too');

SELECT is(shown('SELECT tenant, pending FROM tenant_health WHERE ' || condition || ' ORDER BY 1'), expected, condition)
FROM (VALUES ($$tenant = 'a'$$, '(a,4)'), ($$pending = 0 AND 'c' = tenant$$, '(c,0)'), ($$tenant = 'none'$$, ''),
             ($$tenant = 'a' OR tenant = 'b'$$, '(a,4) (b,0)'), ($$NOT tenant = 'a'$$, '(b,0) (c,0)'),
             ($$tenant = (SELECT 'b')$$, '(b,0)'), ($$tenant = NULLIF(current_user, current_user)$$, '')
) cases (condition, expected);
SELECT is(shown($$SELECT h.pending FROM unnest('{a,b}'::text[]) t,
                         LATERAL (SELECT * FROM tenant_health WHERE tenant = t OFFSET 0) h$$), '(4) (0)',
          'the tenant may come from another table');
SELECT is(shown(query), expected, query) FROM (VALUES
    ($$SELECT tenant FROM _health_by_tenant(NULL::text) WHERE tenant = 'b' COLLATE "C"$$, '(b)'),
    ($$SELECT tenant FROM _health_by_tenant(NULL::text) WHERE tenant = jsonb_path_query_first('["b"]', '$') ->> 0$$, '(b)'),
    ($$SELECT tenant FROM _health_by_tenant('a'::text) WHERE tenant = 'b'$$, ''),
    ($$SELECT count(*) FROM (SELECT _health_by_tenant(NULL::text) FROM unnest('{a}'::text[]) t WHERE t = 'a') h$$, '(3)'),
    ($$SELECT count(*) FROM (SELECT _health_by_tenant(NULL::text) FROM _health_by_tenant(NULL::text)
                             WHERE tenant = 'a') h$$, '(3)'),
    ($$SELECT t FROM ROWS FROM (unnest('{x,y,z}'::text[]), _health_by_tenant(NULL::text)) h (t)
       WHERE t = 'x' AND pending IS NOT NULL$$, '(x)')
) direct_calls (query, expected);
CREATE FUNCTION queue_rows_read(query text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    so_far text := 'SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = ''_queue''';
    before bigint;
    after bigint;
BEGIN
    EXECUTE so_far INTO before;
    PERFORM shown(query);
    EXECUTE so_far INTO after;
    RETURN after - before;
END
$$;
SELECT is(ARRAY[queue_rows_read('TABLE tenant_health'), queue_rows_read($$SELECT * FROM tenant_health WHERE tenant = 'b'$$)],
          '{5,0}', 'one tenant''s health reads no other''s deliveries');
SELECT is(ARRAY(SELECT table_name::text FROM information_schema.columns
                WHERE table_schema = 'webhooks' AND table_name !~ '^_' AND column_name = 'tenant'
                      AND collation_name IS DISTINCT FROM 'C'), '{}', 'every view sorts tenants alike');
SELECT is(shown($$SELECT * FROM tenant_health WHERE tenant = 'a'$$, 'SET LOCAL ROLE regress_tenant_b'), '',
          'naming a tenant does not lift a confinement');
SELECT is(shown('TABLE totals', $$SET LOCAL webhooks.tenant = 'a'$$), '(0,4,1,1,2)', 'a narrowed transaction counts one tenant');
SELECT is(shown($$SELECT outbox_depth, pending, oldest_age FROM queue_health$$, 'SET LOCAL ROLE regress_tenant_b'),
          '(1,0,00:00:00)', 'a confined role sees its own totals');
SELECT is(shown($$SELECT tenant FROM tenant_health UNION SELECT tenant FROM subscription_health
                  UNION SELECT tenant FROM stats UNION SELECT name FROM controls UNION SELECT state FROM workers$$,
                'SET LOCAL ROLE regress_tenant_b'), '(b)', 'and rows');
SELECT throws_ok('SET LOCAL ROLE regress_tenant_b; SELECT * FROM ' || source, '42501', NULL, 'but not ' || source)
FROM unnest(ARRAY['alerts', 'metrics()', 'metric_samples', 'readiness()', 'liveness()',
                  $$set_control('relay', false)$$]) source;

SELECT is(shown('SELECT name, reason FROM controls WHERE NOT enabled', $$SELECT set_control(' Fan-out', false, 'why')$$),
          '(fanout,why)', 'a control is set alone, however it is spelled');
SELECT is(shown('SELECT count(*) FROM controls WHERE enabled',
                $$SELECT set_control('test', false); SELECT set_control('test', true)$$), '(6)', 'and set back');
SELECT throws_ok($$SELECT set_control('publish', false)$$, '22023', 'there is no control "publish"', 'an unknown control');
SELECT throws_ok($$SELECT set_control('relay', NULL)$$, '22004', NULL, 'a null switch');
SELECT is(shown($$SELECT name FROM readiness() WHERE NOT ok AND name IN ('activation', 'versions', 'controls')$$, change),
          expected, 'readiness after ' || change)
FROM (VALUES ('SELECT', ''), ($$SELECT set_control('relay', false)$$, '(controls)'),
             ('DELETE FROM _activation', '(activation)'),
             ($$INSERT INTO _activation VALUES ('elsewhere', now())$$, '(activation)'),
             ($$UPDATE pg_extension SET extversion = '0' WHERE extname = 'webhooks'$$, '(versions)')
) cases (change, expected);

SELECT * FROM finish();
ROLLBACK;

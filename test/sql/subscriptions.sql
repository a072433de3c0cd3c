\set ECHO none
\pset format unaligned
\pset tuples_only on
BEGIN;
SELECT * FROM no_plan();

SELECT FROM webhooks.subscribe('https://a.example.test/in?token=hidden', resolve => false, id => 's') \gset
CREATE FUNCTION pg_temp.change(assignments text) RETURNS text LANGUAGE sql
    RETURN 'UPDATE webhooks.subscriptions SET ' || assignments;

SELECT throws_like(pg_temp.change(assignments), '%' || cause || '%', assignments)
FROM (VALUES ($$url = NULL$$, 'must not be null'),
             ($$url = 'https://u:p@a.example.test/'$$, 'credentials'),
             ($$url = 'https://hooks.test/'$$, 'loopback'),
             ($$event_types = '{}'$$, 'must not be empty'),
             ($$egress_profile = 'none'$$, 'does not exist'),
             ($$timeout = '60.001 s'$$, 'timeout%outside the range'),
             ($$timeout = '0'$$, 'timeout%outside the range'),
             ($$timeout = '1 year -360 days 5 s'$$, 'months'),
             ($$envelope = NULL$$, 'envelope must not be null'),
             ($$ordered = NULL$$, 'ordered must not be null'),
             ($$max_attempts = 51$$, '1 to 50'),
             ($$max_attempts = 0$$, '1 to 50'),
             ($$retry_base = '-1 s'$$, 'retry_base'),
             ($$retry_cap = '25 h'$$, 'retry_cap'),
             ($$disable_on = '{200}'$$, '300 to 599'),
             ($$disable_on = '{NULL}'$$, 'must not contain a null'),
             ($$rate_limit = 0$$, 'rate_limit'),
             ($$rate_period = '2 days'$$, 'rate_period'),
             ($$rate_scope = 'tenant'$$, 'rate_scope'),
             ($$max_concurrency = 0$$, 'max_concurrency'),
             ($$header_prefix = E'a\r\nb'$$, 'header_prefix'),
             ($$header_prefix = 'a:b'$$, 'header_prefix'),
             ($$filter = '"a"'$$, 'filter must be'),
             ($$filter = '[]'$$, 'filter must be'),
             ($$filter = '[{}, [{}]]'$$, 'filter must be'),
             ($$description = repeat('x', 4097)$$, 'more than 4096'),
             ($$metadata = to_jsonb(repeat('x', 65536))$$, 'more than 65536'),
             ($$tenant = 'other'$$, 'cannot change'),
             ($$scheme = 'github'$$, 'cannot change')) v (assignments, cause);
SELECT throws_ok($$DELETE FROM webhooks.subscriptions$$, '42501', NULL, 'no DELETE');
SELECT throws_ok($$INSERT INTO webhooks.subscriptions (url) VALUES ('x')$$, '42501', NULL, 'no INSERT');

SELECT lives_ok(pg_temp.change($$timeout = '60 s', max_attempts = 50, retry_cap = '24 h', disable_on = '{}',
                                 filter = '[{"a": 1}, {"b": [2]}]'$$), 'values at their limits');
UPDATE webhooks.subscriptions
SET header_prefix = ' X-Acme- ', rate_scope = ' Event_Type', filter = 'null', disable_on = '{410,404,410}',
    timeout = DEFAULT, url = 'https://A.example.test/other?token=hidden';
SELECT results_eq($$SELECT header_prefix, rate_scope, filter, disable_on, timeout, url FROM webhooks.subscriptions$$,
                  $$VALUES ('X-Acme', 'event_type', NULL::jsonb, '{410,404}'::int[], interval '10 s',
                            'https://a.example.test/other?token=hidden')$$, 'untidy input is cleaned');
SELECT is(detail - '{filter,disable_on,rate_scope,header_prefix}'::text[],
          '{"url": "changed", "timeout": ["00:01:00", "00:00:10"]}', 'the audit log has the changes, but no path')
FROM webhooks.audit_log ORDER BY at DESC LIMIT 1;
UPDATE webhooks.subscriptions SET url = url, max_attempts = max_attempts;
SELECT is(count(*), 2::bigint, 'no change, no record') FROM webhooks.audit_log WHERE action = 'update';

SELECT webhooks.set_headers('s', '{"Authorization": "Bearer x"}') \gset
UPDATE webhooks.subscriptions SET url = 'https://a.example.test:443/third';
SELECT ok(has_headers, 'headers stay with their origin') FROM webhooks.subscriptions;
UPDATE webhooks.subscriptions SET url = 'https://b.example.test/third';
SELECT ok(NOT has_headers, 'and do not follow to another, which need not resolve yet') FROM webhooks.subscriptions;

-- States
CREATE FUNCTION pg_temp.state() RETURNS text LANGUAGE sql
    RETURN (SELECT concat_ws(' ', state, state_reason) FROM webhooks.subscriptions WHERE id = 's');
SELECT webhooks.pause(' s ', 'moving') \gset
SELECT is(pg_temp.state(), 'paused moving', 'pause');
INSERT INTO webhooks._health (subscription_id, disabled_for, disabled_at, disabled_reason, reset_at, breaker_opened_at)
SELECT id, resumed_at, now(), 'http_410', reset_at, now() FROM webhooks._subscription;
SELECT is(pg_temp.state(), 'disabled http_410', 'disabled outranks paused');
SELECT is(webhooks.retry_now('s'), 0::bigint, 'retry_now');
SELECT ok(state = 'disabled' AND breaker_opened_at IS NULL, 'closes the breaker and nothing else')
FROM webhooks._subscription_state;
SELECT webhooks.resume('s') \gset
SELECT is(pg_temp.state(), 'active', 'resume ends both');

SELECT FROM webhooks.subscribe('https://a.example.test/', verify => true, resolve => false, id => 'v') \gset
SELECT webhooks.resume('v') \gset
SELECT is(state, 'unverified', 'resume does not skip verification') FROM webhooks.subscriptions WHERE id = 'v';

SELECT throws_ok(format('SELECT webhooks.%s(%L)', name, id), '42704', 'the subscription does not exist',
                 format('%s(%L)', name, id))
FROM unnest('{pause,resume,rotate,retry_now,verify,send_test,unsubscribe}'::text[]) name, unnest('{x,NULL}'::text[]) id;
SELECT throws_like($$SELECT webhooks.send_test('s', 'webhooks.challenge')$$, '%reserved%', 'no forged challenge');
SELECT throws_ok($$SELECT webhooks.pause('s', repeat('x', 4097))$$, '22001', NULL, 'a reason is bounded');

SELECT webhooks.send_test('s') AS delivery \gset
SELECT webhooks.unsubscribe('s') \gset
SELECT is(state, 'discarded', 'unsubscribe discards what waits') FROM webhooks.deliveries WHERE id = :'delivery';
SELECT is_empty($$SELECT FROM webhooks._key WHERE subscription_id = 's'$$, 'and deletes the keys');

SELECT webhooks.set_control('test', false) \gset
SELECT throws_ok(format($$SELECT webhooks.%s('v')$$, name), '55000', NULL, 'the control test refuses ' || name)
FROM unnest('{verify,send_test}'::text[]) name;

SELECT * FROM finish();
ROLLBACK;

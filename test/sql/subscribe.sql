\set ECHO none
\pset format unaligned
\pset tuples_only on
BEGIN;
SELECT * FROM no_plan();

-- No name under example.test resolves.
CREATE FUNCTION pg_temp.call(arguments text) RETURNS text LANGUAGE sql
    RETURN format($$SELECT * FROM webhooks.subscribe('https://a.example.test/in', resolve => false, %s)$$, arguments);

SELECT * FROM webhooks.subscribe(' HTTPS://A.Example.Test:443/In?x=1 ', resolve => false) \gset
SELECT matches(:'id'::text, '^sub_[\w-]{12,}$', 'id');
SELECT matches(:'key_id'::text, '^key_[\w-]{8,}$', 'key id');
SELECT matches(:'secret'::text, '^whsec_[A-Za-z0-9+/]{43}=$', 'secret');
SELECT results_eq(
    $$SELECT tenant COLLATE "default", state, url, event_types, scheme, envelope, timeout, max_attempts, retry_base,
             retry_cap, disable_on, rate_limit, rate_period, rate_scope, max_concurrency, ordered
      FROM webhooks.subscriptions$$,
    $$VALUES ('default', 'active', 'https://a.example.test/In?x=1', '{*}'::text[], 'standard', true, interval '10 s',
              8, interval '5 s', interval '1 h', '{400,401,403,404,410,422}'::int[], NULL::int, interval '1 s',
              'subscription', 32, false)$$,
    'defaults');
SELECT is(array_agg(identity), ARRAY[webhooks._identity()], 'the first subscription activates')
FROM webhooks._activation;

SELECT id FROM webhooks.subscribe('https://a.example.test/', '{{" a.* ",b},{b,a.*}}', scheme => ' Keyed ',
                                  allowed_networks => '{8.0.0.0/8,8.0.0.0/8}', egress_profile => '',
                                  paused => true, resolve => false, id => E' ep_1\r\n') \gset
SELECT results_eq(
    $$SELECT event_types, scheme, allowed_networks, egress_profile, state FROM webhooks.subscriptions WHERE id = 'ep_1'$$,
    $$VALUES ('{a.*,b}'::text[], 'keyed', '{8.0.0.0/8}'::cidr[], NULL, 'paused')$$, 'untidy input is cleaned');

SELECT throws_like(pg_temp.call(arguments), '%' || cause || '%', arguments)
FROM (VALUES ($$event_types => '{}'$$, 'must not be empty'),
             ($$event_types => NULL$$, 'must not be null'),
             ($$event_types => '{a,NULL}'$$, 'must not contain a null'),
             ($$event_types => '{"a b"}'$$, 'type'),
             ($$event_types => ARRAY(SELECT 't' || generate_series(0, 1000))$$, 'more than 1000'),
             ($$allowed_networks => '{}'$$, 'must not be empty'),
             ($$tenant => ''$$, 'tenant'),
             ($$tenant => '*'$$, 'one tenant'),
             ($$scheme => 'md5'$$, 'unknown signature scheme'),
             ($$secret => 'whsec_c2hvcnQ='$$, '16 to 256 bytes'),
             ($$id => 'a b'$$, 'id must have'),
             ($$id => repeat('a', 256)$$, 'id must have'),
             ($$key_id => E'k\r\nX: 1'$$, 'key_id must have'),
             ($$key_id => 'a,b'$$, 'key_id must have'),
             ($$egress_profile => 'none'$$, 'does not exist')) v (arguments, cause);
SELECT throws_ok($$SELECT webhooks.subscribe(NULL)$$, '22004', NULL, 'no URL');
SELECT throws_like($$SELECT webhooks.subscribe('http://a.example.test/')$$, '%HTTPS%', 'plain HTTP');
SELECT throws_ok($$SELECT webhooks.subscribe('https://a.example.test/')$$, '22023', NULL, 'an unknown name');
SELECT throws_like($$SELECT webhooks.subscribe('https://hooks.test/')$$, '%loopback%', 'a forbidden answer');

SELECT ok(NOT allowed AND reason IS NOT NULL, 'check_url does not raise: ' || name)
FROM (VALUES ('null', NULL), ('empty', ''), ('huge', 'https://a.example.test/' || repeat('x', 5000000))) v (name, given),
     webhooks.check_url(given, resolve => false);
SELECT results_eq($$SELECT * FROM webhooks.check_url('https://A.example.test', resolve => false)$$,
                  $$VALUES (true, 'https://a.example.test/', NULL, NULL)$$, 'check_url gives the normal form');

-- Imports
\set secret 'whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3'
SELECT format($$id => 'ep_2', key_id => 'key_imported', secret => %L$$, :'secret') AS import \gset
SELECT results_eq(pg_temp.call(:'import'), format($$VALUES ('ep_2', 'key_imported', %L)$$, :'secret'), name)
FROM unnest('{import,import again}'::text[]) name;
SELECT is(count(*), 1::bigint, 'the repeat left no trace') FROM webhooks.audit_log WHERE subscription_id = 'ep_2';
SELECT throws_ok(pg_temp.call(arguments), '23505', 'the subscription id "ep_2" is taken', 'a repeat with ' || name)
FROM (VALUES ('another tenant', :'import' || $$, tenant => 'b'$$),
             ('other types', :'import' || $$, event_types => '{a}'$$),
             ('another secret', replace(:'import', 'MDEy', 'MDEz')),
             ('another key id', replace(:'import', 'imported', 'different')),
             ('no secret', $$id => 'ep_2'$$)) v (name, arguments);
SELECT webhooks.unsubscribe('ep_2') \gset
SELECT throws_ok(pg_temp.call(:'import' || $$, tenant => 'b'$$), '23505', NULL, 'an id never passes to another tenant');
SELECT lives_ok(pg_temp.call(:'import'), 'its own tenant may use it again');

-- Limits
INSERT INTO webhooks.tenants (tenant, max_subscriptions) VALUES ('*', 2), ('big', 3);
SELECT lives_ok(pg_temp.call($$tenant => 'small', id => 'small$$ || n || ''''), 'within the default limit')
FROM generate_series(1, 2) n;
SELECT throws_ok(pg_temp.call($$tenant => 'small'$$), '53400', NULL, 'past the default limit');
SELECT webhooks.unsubscribe('small1') \gset
SELECT lives_ok(pg_temp.call($$tenant => 'small'$$), 'unsubscribe frees a place');
SELECT throws_ok($$SELECT webhooks.subscribe('https://a.example.test/', tenant => 'big', resolve => false)
                   FROM generate_series(1, 4)$$, '53400', NULL, 'past the limit in one statement');
SELECT lives_ok($$SELECT webhooks.subscribe('https://a.example.test/', tenant => 'big', resolve => false)
                  FROM generate_series(1, 3)$$, 'what was rolled back does not count');
SELECT lives_ok(pg_temp.call(:'import'), 'a repeated import needs no place');

SELECT webhooks.set_control('subscribe', false) \gset
SELECT throws_ok(pg_temp.call($$tenant => 'c'$$), '55000', NULL, 'the control subscribe');

SELECT * FROM finish();
ROLLBACK;

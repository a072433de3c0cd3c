\set ECHO none
\pset format unaligned
\pset tuples_only on
BEGIN;
SELECT * FROM no_plan();

SELECT FROM webhooks.subscribe('https://a.example.test/', resolve => false, id => 's', key_id => 'k1') \gset
CREATE FUNCTION pg_temp.keys() RETURNS text LANGUAGE sql
    RETURN (SELECT string_agg(concat_ws(' ', key_id, state, round(extract(epoch FROM expires_at - now()) / 3600)),
                              ', ' ORDER BY created_at)
            FROM webhooks.keys WHERE subscription_id = 's');

SELECT matches(secret, '^whsec_', 'rotate shows the secret') FROM webhooks.rotate('s', key_id => 'k2');
SELECT is(pg_temp.keys(), 'k1 retiring 24, k2 current', 'the default overlap');
SELECT FROM webhooks.rotate('s', '7 days', key_id => 'k3') \gset
SELECT is(pg_temp.keys(), 'k1 retiring 24, k2 retiring 168, k3 current', 'a longer overlap lengthens no life');
SELECT FROM webhooks.rotate('s', '2 hours', key_id => 'k4') \gset
SELECT is(pg_temp.keys(), 'k1 retiring 2, k2 retiring 2, k3 retiring 2, k4 current', 'a shorter one ends them sooner');
SELECT FROM webhooks.rotate('s', '0', key_id => 'k5') \gset
SELECT is(pg_temp.keys(), 'k5 current', 'no overlap ends every older key');

SELECT throws_ok(format($$SELECT webhooks.rotate('s', %s)$$, arguments), code, NULL, arguments)
FROM (VALUES ($$'7 days 1 second'$$, '22023'::char(5)), ($$'-1 second'$$, '22023'), ('NULL', '22004'),
             ($$secret => 'short'$$, '22023'), ($$key_id => 'k5'$$, '23505'), ($$key_id => 'a b'$$, '22023'))
     v (arguments, code);
SELECT lives_ok($$SELECT webhooks.rotate('s') FROM generate_series(2, 32)$$, '32 live keys');
SELECT throws_ok($$SELECT webhooks.rotate('s')$$, '54000', NULL, 'and no more');
SELECT lives_ok($$SELECT webhooks.rotate('s', '0')$$, 'which never blocks an emergency');

SELECT FROM webhooks.subscribe('https://a.example.test/', scheme => 'ed25519', resolve => false, id => 'e') \gset
SELECT matches(public_key, '^whpk_', 'a public key is readable') FROM webhooks.keys WHERE subscription_id = 'e';

UPDATE webhooks._key SET secret = (SELECT secret FROM webhooks._key WHERE subscription_id = 's')
WHERE subscription_id = 'e';
SELECT throws_ok($$SELECT webhooks.rotate('e')$$, '55000', NULL, 'a ciphertext does not open for another owner');
SELECT is(webhooks.rewrap(), 0::bigint, 'nothing to rewrap');

SELECT throws_like(format($$SELECT webhooks.set_headers('s', %L)$$, headers), '%' || cause || '%', headers)
FROM (VALUES ('["a"]', 'JSON object'), ('"a"', 'JSON object'), ('{"A": 1}', 'strings'), ('{"A": null}', 'strings'),
             ('{"A": ["b"]}', 'strings'), ('{"A": "b\n"}', 'control character'),
             ('{"A": "b\r\nC: d"}', 'control character'), ('{"A: b": "c"}', 'header name'), ('{"": "c"}', 'header name'),
             ('{"Host": "a"}', 'reserved'), ('{"transfer-encoding": "a"}', 'reserved'),
             ('{"Webhook-Signature": "a"}', 'reserved'), ('{"A": "b", "a ": "c"}', 'twice')) v (headers, cause);
SELECT throws_like($$SELECT webhooks.set_headers('s', jsonb_object_agg('H' || n, 'v')) FROM generate_series(1, 33) n$$,
                   '%at most 32%', 'too many headers');
SELECT throws_like($$SELECT webhooks.set_headers('s', jsonb_object_agg('H' || n, repeat('v', 8000)))
                     FROM generate_series(1, 3) n$$, '%16384 bytes%', 'too large headers');
SELECT webhooks.set_headers('s', '{"A": "b"}') \gset
SELECT ok(has_headers, 'headers are set') FROM webhooks.subscriptions WHERE id = 's';
SELECT webhooks.set_headers('s', '{}') \gset
SELECT ok(NOT has_headers, 'and removed') FROM webhooks.subscriptions WHERE id = 's';

SELECT * FROM finish();
ROLLBACK;

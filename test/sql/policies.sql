\set ECHO none
\pset format unaligned
\pset tuples_only on
BEGIN;
SELECT * FROM no_plan();

SELECT results_eq('SELECT p::text FROM webhooks.policies p ORDER BY name', ARRAY[
    '(patient,00:00:15,30,00:00:05,04:00:00,"{3xx,4xx,5xx,6xx,7xx,8xx,9xx,refused}",{2xx},{410})',
    '(strict,00:00:10,8,00:00:05,01:00:00,"{408,425,429,5xx}",{2xx},"{400,401,403,404,410,422}")'],
    'the built-in policies are those that test/unit/policy_test.cpp simulates')
FROM set_config('IntervalStyle', 'postgres', true);
SELECT throws_ok(statement, '42501', NULL, statement)
FROM unnest(ARRAY[$$UPDATE webhooks.policies SET max_attempts = 1 WHERE name = 'strict'$$,
                  $$DELETE FROM webhooks.policies WHERE name = 'patient'$$, 'TRUNCATE webhooks.policies']) statement;
SELECT throws_ok(format('INSERT INTO webhooks.policies (name) VALUES (%L)', name), '23505', NULL, name || ' is taken')
FROM unnest('{strict,Patient}'::text[]) name;

INSERT INTO webhooks.policies (name, max_attempts, retry_on) VALUES (' Gold ', 20, '{" 4XX",503,4xx}');
SELECT results_eq($$SELECT timeout, retry_on FROM webhooks.policies WHERE name = 'Gold'$$,
                  $$VALUES (interval '10 s', '{4xx,503}'::text[])$$, 'a policy is cleaned, and filled in from strict');
SELECT is(detail -> 'name', '"Gold"', 'and audited') FROM webhooks.audit_log WHERE action = 'policies.insert';

SELECT count(webhooks.subscribe('https://a.example.test/', tenant => tenant, id => id, policy => policy,
                                resolve => false))
FROM (VALUES ('a', 'acme', NULL), ('b', 'other', ''), ('c', 'acme', ' gold')) v (id, tenant, policy) \gset
CREATE FUNCTION pg_temp.in_force() RETURNS text LANGUAGE sql
    RETURN (SELECT string_agg(concat_ws(' ', policy, max_attempts), ', ' ORDER BY id) FROM webhooks.subscriptions);
CREATE FUNCTION pg_temp.after(statement text) RETURNS text LANGUAGE plpgsql
    AS $$BEGIN EXECUTE statement; RETURN pg_temp.in_force(); END$$;
SELECT is(pg_temp.in_force(), 'strict 8, strict 8, Gold 20', 'strict is the default');

SELECT is(pg_temp.after(statement), expected, statement) FROM (VALUES
    ($$UPDATE webhooks.subscriptions SET description = 'pins nothing'$$, 'strict 8, strict 8, Gold 20'),
    ($$INSERT INTO webhooks.tenants (tenant, policy) VALUES ('*', 'Patient')$$, 'patient 30, patient 30, Gold 20'),
    ($$INSERT INTO webhooks.tenants (tenant, policy) VALUES ('acme', 'strict')$$, 'strict 8, patient 30, Gold 20'),
    ($$UPDATE webhooks.tenants SET tenant = 'other' WHERE tenant = 'acme'$$, 'patient 30, strict 8, Gold 20'),
    ($$UPDATE webhooks.policies SET max_attempts = 21 WHERE name = 'Gold'$$, 'patient 30, strict 8, Gold 21'),
    ($$UPDATE webhooks.subscriptions SET max_attempts = max_attempts + 1 WHERE id = 'a'$$,
     'patient 31, strict 8, Gold 21'),
    ($$UPDATE webhooks.subscriptions SET max_attempts = 8 WHERE id = 'b'$$, 'patient 31, strict 8, Gold 21'),
    ($$DELETE FROM webhooks.tenants WHERE tenant = 'other'$$, 'patient 31, patient 8, Gold 21'),
    ($$UPDATE webhooks.subscriptions SET max_attempts = DEFAULT WHERE id = 'a'$$, 'patient 30, patient 8, Gold 21'),
    ($$UPDATE webhooks.subscriptions SET max_attempts = NULL, policy = 'gold' WHERE id = 'b'$$,
     'patient 30, Gold 21, Gold 21'),
    ($$UPDATE webhooks.subscriptions SET policy = '' WHERE id = 'b'$$, 'patient 30, patient 30, Gold 21'),
    ($$UPDATE webhooks.subscriptions SET policy = 'patient' WHERE id = 'b'$$, 'patient 30, patient 30, Gold 21'),
    ($$TRUNCATE webhooks.tenants$$, 'strict 8, patient 30, Gold 21')) v (statement, expected);
SELECT is(array_agg(overrides::text ORDER BY id), '{"{}","{policy}","{policy}"}', 'the view names the overrides')
FROM webhooks.subscriptions;
SELECT throws_ok($$UPDATE webhooks.subscriptions SET overrides = '{}'$$, '0A000', NULL, 'which are read-only');

SELECT throws_ok($$DELETE FROM webhooks.policies WHERE name = 'Gold'$$, '23503', NULL, 'a subscription uses it');
UPDATE webhooks.subscriptions SET policy = DEFAULT;
INSERT INTO webhooks.tenants (tenant, policy) VALUES ('idle', 'gold');
SELECT throws_ok($$UPDATE webhooks.policies SET name = 'x' WHERE name = 'Gold'$$, '23503', NULL, 'a tenant uses it');
UPDATE webhooks.tenants SET policy = NULL;
SELECT lives_ok($$DELETE FROM webhooks.policies WHERE name = 'Gold'$$, 'nobody uses it');

SELECT throws_like(format('UPDATE webhooks.subscriptions SET %s', assignment), '%neither a status%', assignment)
FROM unnest(ARRAY[$$retry_on = '{40x}'$$, $$retry_on = '{"404,5xx"}'$$, $$retry_on = '{100}'$$,
                  $$succeed_on = '{refused}'$$, $$succeed_on = '{""}'$$]) assignment;

INSERT INTO webhooks.policies (name, retry_on) VALUES ('lenient', '{404,5xx}');
SELECT is(disable_on, '{400,401,403,410,422}', 'a status that a new policy retries does not disable')
FROM webhooks.policies WHERE name = 'lenient';
UPDATE webhooks.policies SET succeed_on = '{422}' WHERE name = 'lenient';
SELECT is(disable_on, '{400,401,403,410}', 'nor does one that is added later')
FROM webhooks.policies WHERE name = 'lenient';
UPDATE webhooks.subscriptions SET policy = U&'\FEFFlenient\00A0', retry_on = ARRAY[U&'401\200B'];
SELECT is(array_agg(DISTINCT concat(policy, retry_on, disable_on)), ARRAY['lenient{401}{400,403,410}'],
          'nor one that a subscription retries, even if it was pasted')
FROM webhooks.subscriptions;
UPDATE webhooks.subscriptions SET retry_on = DEFAULT;
SELECT is(min(disable_on), '{400,401,403,410}', 'until it follows its policy again') FROM webhooks.subscriptions;
UPDATE webhooks.subscriptions SET retry_on = '{401}', disable_on = '{401}';
SELECT is(min(disable_on), '{401}', 'a list that is set stays as it is') FROM webhooks.subscriptions;

UPDATE webhooks.subscriptions SET channels = ARRAY[U&'one\00A0', U&' \2764\FE0F '];
SELECT is(min(channels), ARRAY['one', U&'\2764\FE0F'], 'trimming leaves an emoji whole') FROM webhooks.subscriptions;

SELECT * FROM finish();
ROLLBACK;

\set ECHO none
\pset format unaligned
\pset tuples_only on
BEGIN;
SELECT * FROM no_plan();

SELECT throws_like(format('INSERT INTO webhooks.%s', target), '%' || cause || '%', target)
FROM (VALUES ($$tenants (tenant) VALUES (NULL)$$, 'tenant must not be null'),
             ($$tenants (tenant) VALUES (E'a\n')$$, 'control character'),
             ($$tenants (tenant, weight) VALUES ('a', 0)$$, '1 to 1000'),
             ($$tenants (tenant, weight) VALUES ('a', 1001)$$, '1 to 1000'),
             ($$tenants (tenant, max_concurrency) VALUES ('a', 0)$$, 'max_concurrency'),
             ($$tenants (tenant, rate_period) VALUES ('a', '0')$$, 'rate_period'),
             ($$tenants (tenant, max_subscriptions) VALUES ('a', -1)$$, 'max_subscriptions'),
             ($$egress_profiles (name) VALUES ('')$$, 'name must have'),
             ($$egress_profiles (name, ports) VALUES ('p', '{0}')$$, '1 to 65535'),
             ($$egress_profiles (name, ports) VALUES ('p', '{}')$$, 'must not be empty'),
             ($$egress_profiles (name, tenants) VALUES ('p', '{a,NULL}')$$, 'must not contain a null'),
             ($$egress_profiles (name, client_cert_file) VALUES ('p', 'a.pem')$$, 'together')) v (target, cause);

INSERT INTO webhooks.tenants (tenant, weight, rate_limit) VALUES (' * ', 2, 10), ('a', 5, NULL);
SELECT results_eq($$SELECT s.weight, s.rate_limit, s.max_concurrency
                    FROM unnest('{a,b}'::text[]) t, webhooks._tenant_settings(t) s ORDER BY t$$,
                  $$VALUES (5, 10, 256), (2, 10, 256)$$, 'a setting falls back on the row *, then on the default');

SELECT ok(NOT allowed, 'a port is closed') FROM webhooks.check_url('https://a.example.test:8443/', resolve => false);
INSERT INTO webhooks.egress_profiles (name, ports, tenants) VALUES (' p ', '{8443,8443}', '{" a "}');
SELECT ok(allowed, 'until a profile opens it') FROM webhooks.check_url('https://a.example.test:8443/', 'p', false);
SELECT lives_ok($$SELECT webhooks.subscribe('https://a.example.test:8443/', tenant => 'a', egress_profile => 'p',
                                            resolve => false)$$, 'to its tenants');
SELECT throws_ok($$SELECT webhooks.subscribe('https://a.example.test:8443/', tenant => 'b', egress_profile => 'p',
                                             resolve => false)$$, '42704', NULL, 'and to no other');
SELECT throws_like($$UPDATE webhooks.subscriptions SET egress_profile = NULL$$, '%port%',
                   'leaving a profile checks the URL again');
SELECT throws_like($$DO 'BEGIN
                         PERFORM webhooks.check_url(''https://a.example.test:8443/'', ''p'', false);
                         UPDATE webhooks.egress_profiles SET ports = ''{443}'';
                         UPDATE webhooks.subscriptions SET url = url || ''x'';
                     END'$$, '%port%', 'a change of profile counts within the statement');

SET LOCAL webhooks.actor = 'ann@example.test';
UPDATE webhooks.egress_profiles SET proxy = 'http://user:password@127.0.0.1:1';
SELECT results_eq($$SELECT role, actor, action, detail FROM webhooks.audit_log ORDER BY at DESC LIMIT 1$$,
                  $$VALUES (current_user::text COLLATE "default", 'ann@example.test', 'egress_profiles.update',
                            '{"name": "p", "changes": {"proxy": "changed"}}'::jsonb)$$, 'a record names who and what');
DELETE FROM webhooks.tenants WHERE tenant = 'a';
TRUNCATE webhooks.tenants;
SELECT is(array_agg(action ORDER BY at), '{tenants.insert,tenants.insert,tenants.delete,tenants.truncate}',
          'every write is audited')
FROM webhooks.audit_log WHERE action LIKE 'tenants.%';
SELECT throws_ok(statement, '42501', NULL, statement)
FROM unnest(ARRAY[$$DELETE FROM webhooks.audit_log$$, $$UPDATE webhooks.audit_log SET reason = 'x'$$,
                  $$INSERT INTO webhooks.audit_log (action) VALUES ('x')$$]) statement;

SELECT webhooks.activate() \gset
SELECT is_empty($$SELECT FROM webhooks.audit_log WHERE action = 'activate'$$, 'activating an active database does nothing');
UPDATE webhooks._activation SET identity = 'elsewhere';
SELECT FROM webhooks.subscribe('https://a.example.test/', resolve => false) \gset
SELECT is(array_agg(identity), '{elsewhere}', 'subscribe does not activate a copy') FROM webhooks._activation;
SELECT webhooks.activate() \gset
SELECT is(array_agg(identity), ARRAY[webhooks._identity()], 'activate does') FROM webhooks._activation;

SELECT throws_ok(format('SELECT webhooks.grant_tenant(%s)', arguments), code, NULL, name)
FROM (VALUES ('an unknown role', $$'nobody', 'a'$$, '42704'::char(5)),
             ('a superuser', $$current_user, 'a'$$, '22023'),
             ('no tenant', $$'webhooks_monitor', NULL$$, '22004'),
             ('the system tenant', $$'webhooks_monitor', 'webhooks.system'$$, '22023')) v (name, arguments, code);
CREATE ROLE "Web App";
SELECT webhooks.grant_tenant('Web App', 'a'), webhooks.grant_tenant('"Web App"', 'b') \gset
SELECT results_eq($$SELECT tenants COLLATE "default" FROM webhooks.tenant_grants$$, $$VALUES ('{a,b}'::text[])$$,
                  'a role is named with or without quotes');

SELECT set_eq($$SELECT relname::text FROM pg_class WHERE relnamespace = 'webhooks'::regnamespace AND relkind = 'r'
                AND oid NOT IN (SELECT unnest(extconfig) FROM pg_extension WHERE extname = 'webhooks')$$,
              '{_change,_rate_booking,_source_status,_tenant_hold,_tenant_lock}'::text[], 'all lasting data is dumped');
SELECT is_empty($$SELECT relname FROM pg_class c WHERE relnamespace = 'webhooks'::regnamespace AND relkind = 'r'
                  AND pg_get_replica_identity_index(oid) IS NULL$$,
                'every table has a replica identity');

SELECT * FROM finish();
ROLLBACK;

BEGIN;
SELECT plan(25);

SELECT throws_ok(format($$SELECT webhooks.subscribe('https://a.example.test/', resolve => false, %s => NULL)$$, name),
                 '22004', name || ' must not be null', 'subscribe: ' || name)
FROM unnest('{tenant,verify}'::text[]) name;

SELECT throws_ok(format($$SELECT webhooks.%s(%s => 'a', %s => NULL)$$, function,
                        CASE name WHEN 'tenant' THEN 'event_id' ELSE 'tenant' END, name),
                 '22004', name || ' must not be null', function || ': ' || name)
FROM (SELECT * FROM unnest('{replay,discard}'::text[]) f,
                    unnest('{delivery_id,subscription_id,event_id,tenant,event_type,since,until,dry_run}'::text[]) n
      UNION ALL SELECT 'erase', unnest('{tenant,subject,event_id,event_type,since,until}'::text[])) v (function, name)
WHERE function <> 'replay' OR name NOT IN ('since', 'until');

SELECT throws_ok($$SELECT webhooks.create_token('a', NULL)$$, '22004', 'tenant must not be null', 'create_token: tenant');

SELECT webhooks.subscribe('https://a.example.test/', id => 'plain', resolve => false) \gset
SET LOCAL webhooks.tenant = 'acme';
SELECT webhooks.subscribe('https://a.example.test/', id => 'narrowed', resolve => false) \gset
RESET webhooks.tenant;
SELECT is(tenant, CASE id WHEN 'plain' THEN 'default' ELSE 'acme' END, 'a tenant that is left out: ' || id)
FROM webhooks.subscriptions ORDER BY id;

SELECT * FROM finish();
ROLLBACK;

\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/history.inc

CALL relayed('early');
CALL subscribed('sub_a', 'a', '{x.*}');
CALL subscribed('sub_b', 'b');
CALL succeeded('done', 'sub_a');
CALL queued('dead', 'sub_a', 'd');
CALL queued('retry', 'sub_a', 'r', '1 hour');
CALL relayed('unwanted', type => 'z');
CALL relayed('missed');
CALL relayed('fanning');
INSERT INTO _fanout VALUES ('a', created('fanning'), '');
CALL queued('other', 'sub_b');
INSERT INTO outbox (id, tenant, type, payload, deliver_at)
VALUES ('new', 'a', 'x.y', '{}', NULL), ('later', 'a', 'x.y', '{}', now() + '1 day');
INSERT INTO _repeat VALUES (_stamp(), 'a', 3);

SELECT is(shown($$SELECT subscription_id, outcome FROM explain(' done ', 'a')$$), '(sub_a,sent)', 'a pasted id is found');
SELECT is(shown($$SELECT subscription_id, outcome FROM explain(dlv('dead', 'sub_a'))$$), '(sub_a,dead)',
          'so is a delivery, without its tenant');
SELECT is(shown($$SELECT outcome FROM explain(dlv('dead', 'sub_a'), 'b')$$), '(unknown)', 'but not under another');
SELECT dlv('dead', 'sub_a') AS delivery \gset
SET LOCAL webhooks.tenant = 'b';
SELECT is(outcome, 'unknown', 'nor by another') FROM explain(:'delivery');
RESET webhooks.tenant;

SELECT is(shown(format($$SELECT subscription_id, delivery_id = dlv(%1$L, 'sub_a'), outcome FROM explain(%1$L, 'a')$$, event),
                before), expected, concat_ws(' after ', event, before))
FROM (VALUES
    ('nothing', NULL, '(,,unknown)'),
    ('other', NULL, '(,,unknown)'),
    ('new', NULL, '(,,outbox)'),
    ('later', NULL, '(,,scheduled)'),
    ('fanning', NULL, '(,,waiting)'),
    ('unwanted', NULL, '(,,no_subscription)'),
    ('early', NULL, '(,,no_subscription) (sub_a,,subscribed_later)'),
    ('missed', NULL, '(sub_a,,missing)'),
    ('missed', $$UPDATE subscriptions SET filter = '{"a": 1}'$$, '(sub_a,,filtered)'),
    ('retry', NULL, '(sub_a,t,waiting)'),
    ('retry', $$SELECT erase('a')$$, '(sub_a,t,discarded) (,,erased)'),
    ('done', NULL, '(sub_a,t,sent)'),
    ('done', 'UPDATE _event SET matched = NULL', '(sub_a,t,sent)'),
    ('dead', NULL, '(sub_a,t,dead)')
) cases (event, before, expected);
SELECT matches(detail, '^waiting on backoff: .*; next attempt at .*; attempts: 2; last status: 503$',
               'the detail says on what, and until when') FROM explain('retry', 'a');
SELECT matches(shown($$SELECT detail FROM explain('new', 'a')$$, $$SELECT set_control('relay', false)$$),
               'waiting on relay_control', 'also in the outbox');
SELECT is(shown($$SELECT outcome FROM explain('other')$$, 'SET LOCAL webhooks.tenant = b'), '(waiting)',
          'the tenant defaults to the setting');
SELECT throws_ok($$SET LOCAL ROLE regress_tenant_b; SELECT explain('done', 'a')$$, '42501', NULL, 'not another tenant''s');

SELECT is(shown('SELECT * FROM reconcile()'), '(3,3,3,4,0,0,)', 'reconcile counts each event once');
SELECT is(shown($$SELECT * FROM reconcile(created('other'))$$), '(2,3,0,1,0,0,)', 'from a time on');
SELECT is(shown('SELECT * FROM reconcile()', 'SET LOCAL ROLE regress_tenant_b'), '(0,0,0,1,0,0,)',
          'and for the caller''s tenants');
DELETE FROM _queue q WHERE dlv(q) = dlv('retry', 'sub_a');
SELECT is(shown($$SELECT queued, lost, lost_events #>> '{0,event_id}' FROM reconcile()$$), '(3,1,retry)',
          'a delivery that vanishes is found');
SELECT is(shown('SELECT event_id FROM _lost(now())'), '(retry)', 'by the worker too');
SELECT is(shown('SELECT lost FROM reconcile()', $$SELECT replay(event_id => 'retry', include => 'missing')$$), '(0)',
          'and replay makes up for it');

SELECT * FROM finish();
ROLLBACK;

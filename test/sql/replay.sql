\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/history.inc

CALL relayed('early');
CALL subscribed('sub_a');
CALL subscribed('sub_a2', 'a', '{invoice.*}');
CALL subscribed('sub_b', 'b');
CALL queued('dead1', 'sub_a', 'd');
CALL relayed('dead2', type => 'invoice.paid');
CALL queued('dead2', 'sub_a', 'd');
CALL queued('dead2', 'sub_a2', 'd');
CALL queued('dead3', 'sub_b', 'd');
CALL succeeded('done', 'sub_a');
CALL queued('waits', 'sub_a');
CALL relayed('missed');

CREATE FUNCTION replayed(arguments text, before text DEFAULT 'SELECT') RETURNS text LANGUAGE sql
    RETURN shown($$SELECT string_agg(e.id || ':' || n.id, ' ' ORDER BY at, n.id)
                   FROM _queue JOIN _event e ON at = event_at JOIN _subscription_name n ON key = subscription_key
                   WHERE lane = 'p'$$,
                 format('%s; SELECT replay(%s); RESET ROLE', before, arguments));

SELECT is(btrim(replayed(arguments), '(")'), expected, arguments) FROM (VALUES
    ($$dlv('dead2', 'sub_a2')$$, 'dead2:sub_a2'),
    ($$' ' || dlv('done', 'sub_a') || chr(10)$$, 'done:sub_a'),
    ($$subscription_id => 'sub_a'$$, 'dead1:sub_a dead2:sub_a'),
    ($$event_id => 'dead2'$$, 'dead2:sub_a dead2:sub_a2'),
    ($$tenant => 'b'$$, 'dead3:sub_b'),
    ($$event_type => 'invoice.*', subscription_id => 'sub_a'$$, 'dead2:sub_a'),
    ($$since => created('dead3')$$, 'dead3:sub_b'),
    ($$until => created('dead2')$$, 'dead1:sub_a'),
    ($$tenant => 'a', include => ' Missing'$$, 'missed:sub_a'),
    ($$tenant => 'a', include => 'missing', since => '-infinity'$$, 'early:sub_a missed:sub_a'),
    ($$subscription_id => 'sub_a', include => 'all'$$, 'dead1:sub_a dead2:sub_a done:sub_a missed:sub_a'),
    ($$tenant => 'a', include => 'all', dry_run => true$$, '')
) cases (arguments, expected);

SELECT is(replayed($$event_id => 'missed', include => 'all'$$, before), '()', 'not missing after ' || before) FROM (VALUES
    ($$UPDATE subscriptions SET filter = '{"a": 1}'$$),
    ($$INSERT INTO _fanout SELECT 'a', at, '' FROM _event WHERE id = 'missed'$$),
    ($$UPDATE _event SET matched = NULL$$),
    ($$SELECT erase('a', event_id => 'missed')$$)
) cases (before);
SELECT is(replayed($$event_id => 'done', include => 'all'$$, before), '()', 'not replayed after ' || before) FROM (VALUES
    ($$SELECT erase('a', event_id => 'done')$$),
    ($$SELECT unsubscribe('sub_a')$$),
    ($$SELECT unsubscribe('sub_a'); DELETE FROM _audit; CALL subscribed('sub_a', 'b')$$)
) cases (before);
SELECT is(replayed($$since => '-infinity'$$, narrowing), '(dead3:sub_b)', 'only one tenant after ' || narrowing)
FROM unnest(ARRAY['SET LOCAL ROLE regress_tenant_b', 'SET LOCAL webhooks.tenant = b']) narrowing;

SELECT throws_ok(format('SELECT replay(%s)', arguments), code, NULL, arguments) FROM (VALUES
    ($$include => 'all'$$, '22023'::char(5)),
    ($$tenant => 'a', include => 'some'$$, '22023'),
    ($$tenant => 'a', rate => 0$$, '22023'),
    ($$tenant => 'a', rate => 'NaN'$$, '22023'),
    ($$since => now(), until => 'yesterday'$$, '22023'),
    ($$'dlv_unknown'$$, '42704'),
    ($$subscription_id => ''$$, '42704'),
    ($$subscription_id => 'sub_a', tenant => 'b'$$, '42704'),
    ($$event_id => 'unknown'$$, '42704')
) cases (arguments, code);
SELECT throws_ok($$CALL relayed('dead1', 'b'); SELECT replay(event_id => 'dead1')$$, '21000',
                 '2 tenants have events with this id', 'an id that two tenants use needs the tenant');
SELECT throws_ok($$SELECT set_control('replay', false); SELECT replay(tenant => 'a')$$, '55000', NULL,
                 'the control refuses it');
SELECT throws_ok(format('SET LOCAL ROLE regress_tenant_b; SELECT replay(%s)', arguments), code, NULL,
                 'another tenant''s ' || split_part(arguments, ' ', 1))
FROM (VALUES ($$tenant => 'a'$$, '42501'::char(5)), ($$subscription_id => 'sub_a'$$, '42704'),
             ($$event_id => 'dead1'$$, '42704'), (format('delivery_id => %L', dlv('dead1', 'sub_a')), '42704')
) cases (arguments, code);

SELECT is(shown($$SELECT due - min(due) OVER () FROM _queue WHERE lane = 'p' ORDER BY due$$,
                $$SELECT replay(tenant => 'a', rate => 0.5)$$),
          '(00:00:00) (00:00:02) (00:00:04)', 'a rate spaces the deliveries');
SELECT is(shown($$SELECT attempts FROM deliveries WHERE event_id = 'dead1' AND state = 'pending'$$,
                $$SELECT discard(event_id => 'dead1'); SELECT replay(dlv('dead1', 'sub_a'))$$),
          '(2)', 'a discarded delivery comes back with its attempts');

SELECT is(replayed($$event_id => 'done', include => 'all'$$, $$SELECT _mark_pruned(ARRAY[created('done')])$$), '(done:sub_a)',
          'a finished delivery is found after retention has taken another of its event');

DELETE FROM _change;
SELECT is(replay(tenant => 'a', include => 'all', dry_run => true), 5::bigint, 'a dry run counts');
SELECT is(replay(tenant => 'a', include => 'all', reason => 'ticket 7'), 5::bigint, 'what the call then queues');
SELECT is(replay(tenant => 'a', include => 'all'), 0::bigint, 'and nothing is queued twice');
SELECT is(shown($$SELECT d.id = dlv(event_id, subscription_id), d.attempts, spent FROM deliveries d JOIN _queue q ON dlv(q) = d.id
                  WHERE subscription_id = 'sub_a' AND lane = 'p' ORDER BY created_at$$),
          '(t,2,0) (t,2,0) (t,1,0) (t,0,0)', 'the id and the count of attempts stay, and the budget is new');
SELECT is(shown($$SELECT count(*) FROM attempts UNION ALL SELECT count(*) FROM deliveries WHERE event_id = 'done'$$),
          '(1) (1)', 'the earlier attempt stays, and the delivery is still one row');
SELECT is(shown('SELECT subscription_id FROM _change ORDER BY 1'), '(sub_a) (sub_a2)', 'the worker is told');
SELECT is(shown($$SELECT tenant, detail ->> 'count' FROM audit_log WHERE action = 'replay' AND reason = 'ticket 7'$$),
          '(a,5)', 'it is audited');
SELECT is(shown($$SELECT matched FROM _event WHERE id = 'missed'$$), '(1)', 'a missing delivery is counted');

SELECT * FROM finish();
ROLLBACK;

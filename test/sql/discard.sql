\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/history.inc

CALL subscribed('sub_a');
CALL subscribed('sub_b', 'b');
CALL relayed('done', subject => 'ann');
CALL succeeded('done', 'sub_a');
CALL relayed('dead', subject => 'ann');
CALL queued('dead', 'sub_a', 'd');
CALL relayed('waits', subject => 'bob');
CALL queued('waits', 'sub_a');
CALL relayed('fanning', subject => 'ann');
INSERT INTO _fanout VALUES ('a', created('fanning'), '');
CALL relayed('other', 'b', subject => 'ann');
CALL queued('other', 'sub_b', 'd');
INSERT INTO outbox (id, tenant, type, payload, subject, ordering_key, deliver_at)
VALUES ('new', 'a', 'x.y', '{}', 'ann', 'ann', NULL), ('later', 'a', 'x.z', '{}', 'bob', NULL, now() + '1 day'),
       ('done', 'a', 'x.y', '{}', 'cat', NULL, NULL);

CREATE VIEW left_over AS
SELECT event_id FROM deliveries WHERE state IN ('pending', 'dead')
UNION ALL SELECT id FROM outbox
UNION ALL SELECT id FROM _fanout JOIN _event ON at = event_at
ORDER BY 1;

SELECT is(shown(format('SELECT discard(%s, dry_run => true)', arguments)) || shown(format('SELECT discard(%s)', arguments))
          || shown($$SELECT string_agg(event_id, ' ') FROM left_over$$, format('SELECT discard(%s)', arguments)),
          format('(%1$s)(%1$s)%2$s', discarded, ROW(rest)), arguments)
FROM (VALUES
    ($$tenant => 'a'$$, 1, 'done fanning later new other waits'),
    ($$dlv('waits', 'sub_a')$$, 0, 'dead done fanning later new other waits'),
    ($$dlv('waits', 'sub_a'), pending => true$$, 1, 'dead done fanning later new other'),
    ($$subscription_id => 'sub_a', pending => true$$, 2, 'done fanning later new other'),
    ($$event_id => 'later', pending => true$$, 1, 'dead done fanning new other waits'),
    ($$event_type => 'x.y', pending => true$$, 6, 'later'),
    ($$tenant => 'a', pending => true$$, 6, 'other')
) cases (arguments, discarded, rest);
SELECT throws_ok('SELECT discard(pending => true)', '22023', 'at least one selector is required', 'discard needs a selector');
SELECT is(shown($$SELECT state, attempts, last_status FROM deliveries WHERE event_id = 'dead'$$,
                $$SELECT discard(tenant => 'a')$$), '(discarded,2,503)', 'a resolved dead letter stays in the history');
SELECT is(shown($$SELECT outcome FROM explain('later', 'a')$$, $$SELECT discard(event_id => 'later', pending => true)$$),
          '(discarded)', 'a cancelled event is explained');
-- Wherever an event was when it was cancelled, only a replay that names it sends it, to old or new subscriptions.
SELECT is(shown(format($$SELECT count(*) FROM deliveries WHERE event_id = %L AND state = 'pending'$$, event),
                format($$SELECT discard(%s, pending => true); CALL subscribed('sub_new'); SELECT replay(%s)$$,
                       format(cancel, event), format(replay, event))),
          ROW(queued)::text, format('%s, cancelled by %s, then %s', event, cancel, replay))
FROM unnest('{later,fanning,waits}'::text[]) event,
     unnest(ARRAY['event_id => %L', $$tenant => 'a'$$]) cancel,
     LATERAL (VALUES ($$since => '-infinity', include => 'missing'$$, 0),
             ($$since => '-infinity', include => 'all'$$, 0),
             ($$since => '-infinity', include => 'all', event_id => %L$$, 2)) replays (replay, queued)
ORDER BY event, cancel, replay;
SELECT is(shown($$SELECT count(*) FROM deliveries WHERE event_id = 'done' AND subscription_id = 'sub_new'$$,
                $$SELECT discard(event_id => 'done', pending => true); CALL subscribed('sub_new');
                  SELECT replay(since => '-infinity', include => 'missing')$$), '(0)',
          'an event that is named is cancelled even after all of its deliveries have ended');
SELECT is(shown('SELECT outbox, repeats, queued, cancelled, lost FROM reconcile()',
                $$SELECT discard(tenant => 'a', pending => true)$$), '(0,1,4,3,0)', 'every event is still accounted for');
SELECT is(shown('TABLE left_over', $$SET LOCAL ROLE regress_tenant_b;
                                     SELECT discard(since => '-infinity', pending => true); RESET ROLE$$),
          '(dead) (done) (fanning) (later) (new) (waits)', 'a confined role discards only its own');

SELECT throws_ok('SELECT erase()', '22023', 'at least one selector is required', 'erase needs a selector');
SELECT throws_ok($$SELECT erase(subject => 'ann')$$, '21000', '2 tenants have events with this subject',
                 'a subject that two tenants use needs the tenant');
SELECT throws_ok($$SET LOCAL ROLE regress_tenant_b; SELECT erase('a', 'ann')$$, '42501', NULL, 'not another tenant''s');
SELECT is(shown(format('SELECT erase(%s)', arguments)), expected, 'erase ' || arguments) FROM (VALUES
    ($$subject => 'bob'$$, '(2)'), ($$event_id => 'new'$$, '(1)'), ($$subject => 'nobody'$$, '(0)'),
    ($$'a', 'bob', 'dead'$$, '(0)'), ($$'a'$$, '(7)'), ($$'a', event_type => 'x.*'$$, '(7)'),
    ($$'a', event_type => 'other'$$, '(0)'), ($$until => '2000-01-01'$$, '(0)'),
    ($$'a', since => created('dead'), until => created('dead') + '1 microsecond'$$, '(1)')
) cases (arguments, expected);

SELECT is(shown('SELECT DISTINCT tenant FROM events WHERE payload IS NULL ORDER BY 1', statement), expected, statement)
FROM (VALUES ($$SELECT erase(event_type => 'x.y')$$, '(a) (b)'),
             ($$SET LOCAL ROLE regress_tenant_b; SELECT erase(since => '-infinity'); RESET ROLE$$, '(b)')
) cases (statement, expected);

DELETE FROM _change;
SELECT is(erase('a', 'ann', reason => 'request 1'), 4::bigint, 'erase counts events');
SELECT is(erase('a', 'ann'), 0::bigint, 'once');
SELECT is(shown('SELECT id FROM events WHERE num_nonnulls(payload, subject, ordering_key) = 0 ORDER BY id'),
          '(dead) (done) (fanning) (new)', 'the payload, subject and key go, and the id stays taken');
SELECT is(shown('TABLE left_over'), '(done) (later) (other) (waits)', 'nothing of it is owed any more');
SELECT is(shown('SELECT subscription_id FROM _change'), '(sub_a)', 'the worker is told');
SELECT is(shown($$SELECT detail ->> 'count', detail::text ~ 'ann' FROM audit_log WHERE reason = 'request 1'$$), '(4,f)',
          'the audit log does not keep the subject');

SELECT * FROM finish();
ROLLBACK;

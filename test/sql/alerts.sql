\set ECHO none
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/history.inc

CALL subscribed('sub_a');
CALL queued('dead', 'sub_a', 'd');

-- Counts for each of the minutes that lie this far back.
CREATE PROCEDURE counted(counts jsonb, oldest integer, newest integer DEFAULT 0) LANGUAGE sql AS $$
    INSERT INTO _stat
    SELECT 'minute', date_trunc('minute', statement_timestamp()) - ago * interval '1 minute', '', key, value::bigint
    FROM jsonb_each(counts), generate_series(newest, oldest) ago
$$;

CREATE PROCEDURE backing_off() LANGUAGE sql AS $$ UPDATE _queue SET lane = 'r', due = now() + '1 hour' $$;

SELECT is(shown($$SELECT name, floor(extract(epoch FROM statement_timestamp() - since) / 60), firing FROM alerts$$, change),
          expected, change)
FROM (VALUES
    ($$CALL counted('{"attempts": 100, "succeeded": 99, "exhausted": 1, "retried": 10}', 30)$$, ''),
    ($$CALL counted('{"succeeded": 98, "exhausted": 2}', 9)$$, '(low_success,9,f)'),
    ($$CALL counted('{"succeeded": 98, "exhausted": 2}', 10)$$, '(low_success,10,t)'),
    ($$CALL counted('{"attempts": 100, "succeeded": 1, "terminal": 99}', 30)$$, ''),
    ($$CALL counted('{"attempts": 100, "succeeded": 89, "retried": 11}', 12)$$, '(high_retries,12,t)'),
    ($$CALL counted('{"attempts": 100, "retried": 11}', 30, 5)$$, ''),
    ($$CALL counted('{"attempts": 2, "succeeded": 1, "retried": 1}', 30, 9);
       CALL counted('{"attempts": 2, "succeeded": 1, "retried": 1}', 2)$$,
     '(high_retries,2,f)'),
    ($$CALL counted('{"attempts": 2, "succeeded": 1, "retried": 1}', 1500)$$, '(high_retries,1440,t)'),
    ($$CALL counted('{"probes": 1}', 9)$$, '(no_success,9,f)'),
    ($$CALL counted('{"attempts": 9, "terminal": 9}', 10)$$, '(no_success,10,t)'),
    ($$CALL counted('{"probes": 1}', 30); CALL counted('{"attempts": 1, "succeeded": 1}', 4, 4)$$, ''),
    ($$CALL counted('{"probes": 1}', 30); CALL counted('{"attempts": 1, "succeeded": 1}', 5, 5)$$, '(no_success,0,f)'),
    ($$CALL counted('{"probes": 1}', 50, 50)$$, ''),
    ($$CALL counted('{"probes": 1}', 50, 50); CALL backing_off()$$, '(no_success,50,t)'),
    ($$CALL counted('{"attempts": 2, "succeeded": 1}', 50, 50); CALL backing_off()$$, ''),
    ($$CALL counted('{"dead": 1}', 9)$$, ''),
    ($$CALL counted('{"dead": 1}', 10)$$, '(dead_letters_growing,0,f)'),
    ($$CALL counted('{"dead": 1}', 20)$$, '(dead_letters_growing,10,t)'),
    ($$CALL counted('{"dead": 1}', 20); SELECT discard(tenant => 'a')$$, ''),
    ($$CALL counted('{"lost": 1}', 15, 15)$$, '(lost_event,15,t)'),
    ($$CALL counted('{"violations": 1}', 0)$$, '(destination_violation,0,f)'),
    ($$CALL counted('{"violations": 1}', 59, 59)$$, '(destination_violation,59,t)'),
    ($$CALL counted('{"violations": 1}', 60, 60)$$, '')
) cases (change, expected);

SELECT is(shown('SELECT name, firing FROM alerts',
                format($$INSERT INTO outbox (type, payload, created_at) VALUES ('x', '{}', statement_timestamp() - interval %L)$$,
                       age)), expected, 'an event that has waited ' || age)
FROM (VALUES ('120 s', ''), ('121 s', '(queue_age,f)'), ('719 s', '(queue_age,f)'), ('720 s', '(queue_age,t)')
) cases (age, expected);

INSERT INTO _stat SELECT 'total', '-infinity', '', key, value::bigint FROM jsonb_each(
    '{"violations": 3, "latency_le_5": 1, "latency_le_2500": 2, "latency_le_inf": 4, "latency_us": 1500000}');
SELECT is(shown($$SELECT label_value, value FROM metric_samples WHERE metric ~ 'latency'$$),
          '(0.005,1) (0.025,1) (0.1,1) (0.5,1) (2.5,3) (10,3) (60,3) (600,3) (+Inf,7) (,1.5) (,7)',
          'the histogram is cumulative, in seconds');
SELECT ok(strpos(metrics(), E'\n' || line || E'\n') > 0, line) FROM unnest(ARRAY[
    'webhooks_destination_violations_total 3', 'webhooks_events_total 0', 'webhooks_dead_letters 1',
    'webhooks_subscriptions{state="active"} 1', '# TYPE webhooks_delivery_latency_seconds histogram']) line;
SELECT is_empty('SELECT family FROM _metric_samples() EXCEPT SELECT family FROM _metric_family',
                'every sample belongs to a family');

SELECT * FROM finish();
ROLLBACK;

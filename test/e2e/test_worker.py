"""The worker keeps going, keeps its limits and stays out of the server's way."""

import os

import pytest

from harness import Reply, wait_until
from harness.processes import memory


def test_databases_can_be_dropped_beside_an_idle_worker(cluster, db):
    db.worker_pid()
    cluster.admin.execute("SET statement_timeout = '10 s'")
    cluster.admin.execute("CREATE DATABASE unrelated")
    cluster.admin.execute("DROP DATABASE unrelated")
    db.close()
    cluster.admin.execute(f"DROP DATABASE {db.name}")
    assert cluster.admin.column("SELECT datname FROM pg_database WHERE oid >= 16384") == []


def test_a_terminated_worker_returns_and_drains_its_backlog(db, make_receiver):
    receiver = make_receiver(Reply(hang=True))
    db.subscribe(receiver.url)
    db.publish_many(100)
    receiver.wait()
    db.execute("SELECT pg_terminate_backend(%s, 10000)", db.worker_pid())
    receiver.release()
    deliveries = db.wait_deliveries("succeeded", 100)
    assert {r.headers["Webhook-Id"] for r in receiver.requests} == {delivery.id for delivery in deliveries}


def test_a_missing_synchronous_standby_does_not_hold_up_a_fast_stop(private_cluster, receiver):
    db = private_cluster.create_database()
    db.subscribe(receiver.url)
    db.worker_pid()
    private_cluster.set({"synchronous_standby_names": "missing"})
    db.execute("SET synchronous_commit = off")
    db.publish()
    db.wait("SELECT problem LIKE '%synchronous standby%' FROM webhooks.workers")
    assert not receiver.requests
    private_cluster.stop("fast", timeout=10)
    assert "database system is shut down" in private_cluster.log()


def test_the_workers_writes_are_counted_for_autovacuum(db, receiver):
    db.subscribe(receiver.url)
    db.publish_many(10)
    db.wait_deliveries("succeeded", 10)
    db.wait("""SELECT pg_stat_get_tuples_inserted('webhooks._history'::regclass) >= 10
                      AND pg_stat_get_tuples_deleted('webhooks.outbox'::regclass) >= 10""")


@pytest.mark.skipif("WEBHOOKS_PRELOAD" in os.environ, reason="AddressSanitizer holds on to freed memory")
def test_memory_stays_flat_over_100_000_publishes(db, receiver):
    def publish_and_measure(count):
        db.execute(f"""DO $$ BEGIN FOR n IN 1..{count} LOOP
            INSERT INTO webhooks.outbox (type, payload)
            VALUES (CASE WHEN n % 10 = 0 THEN 'wanted' ELSE 'other' END, json_build_object('n', repeat('x', 999)));
            COMMIT;
        END LOOP; END $$""")
        db.wait_drained(120)
        return [memory(pid) for pid in pids]

    db.subscribe(receiver.url, event_types=["wanted"])
    pids = db.connection.info.backend_pid, db.worker_pid(), db.sender_pid()
    before = publish_and_measure(20_000)
    after = publish_and_measure(80_000)
    assert len(receiver.requests) == 10_000
    assert all(end - start < 6 << 20 for start, end in zip(before, after)), (before, after)


def test_one_large_insert_has_no_false_timeout_whatever_the_statistics_say(db, receiver):
    subscription = db.subscribe(receiver.url, paused=True, max_concurrency=8)
    db.publish()
    db.wait_deliveries("pending")
    db.execute("ANALYZE")
    db.execute("SELECT webhooks.resume(%s)", subscription.id)
    db.publish_many(10_000)
    db.wait_drained(120)
    assert db.rows("SELECT status, error, count(*) FROM webhooks.attempts GROUP BY 1, 2") == [(200, None, 10_001)]
    assert receiver.peak_in_flight <= 8


def queue_pages_read(db):
    """The worker is restarted, which makes it report."""
    worker = db.worker_pid()
    db.execute("SELECT pg_terminate_backend(%s, 10000)", worker)
    return db.value("""SELECT sum(pg_stat_get_blocks_fetched(oid)) FROM pg_class
                       WHERE oid IN ('webhooks._queue'::regclass, 'webhooks.outbox'::regclass)""")


def test_dead_rows_under_an_open_snapshot_are_not_read_again_and_again(db, receiver):
    subscription = db.subscribe(receiver.url, paused=True)
    snapshot = db.connect()
    snapshot.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.publish_many(20_000)
    db.wait_deliveries("pending", 20_000)
    db.execute("SELECT webhooks.discard(subscription_id => %s, pending => true)", subscription.id)
    db.execute("SELECT webhooks.resume(%s)", subscription.id)
    db.execute("SELECT pg_stat_force_next_flush()")
    before = queue_pages_read(db)

    for count in range(1, 201):
        db.publish()
        receiver.wait(count)
    pages = db.value("SELECT pg_relation_size('webhooks._queue') / 8192")
    # A scan from the start would read every page for each event.
    assert queue_pages_read(db) - before < 200 * pages / 5


def test_a_hanging_receiver_does_not_delay_a_healthy_one(db, make_receiver):
    hanging, healthy = make_receiver(Reply(hang=True)), make_receiver()
    for receiver in (hanging, healthy):
        db.subscribe(receiver.url, timeout="60 s")
    db.publish_many(200)
    hanging.wait()
    db.wait_deliveries("succeeded", 200)
    assert (len(healthy.requests), hanging.in_flight > 0) == (200, True)
    # No transaction spans the network.
    db.wait("SELECT xact_start IS NULL AND backend_xmin IS NULL FROM pg_stat_activity WHERE pid = %s",
            db.worker_pid())


def test_the_byte_limit_is_kept_and_a_larger_payload_still_goes_out(db, make_receiver):
    db.cluster.set({"webhooks.max_inflight_bytes": "1MB"})
    receiver = make_receiver(Reply(delay=0.03))
    db.subscribe(receiver.url)
    db.execute("""INSERT INTO webhooks.outbox (type, payload)
                  SELECT 'a', to_json(repeat('x', 300000)) FROM generate_series(1, 20)""")
    db.wait_deliveries("succeeded", 20)
    assert receiver.peak_in_flight <= 3
    db.publish(payload={"large": "x" * (2 << 20)})
    wait_until(lambda: len(receiver.requests[-1].body) > 2 << 20)


def test_a_clock_that_went_back_does_not_hide_events_from_a_subscription(db, receiver):
    db.subscribe(receiver.url)
    db.wait("SELECT NOT EXISTS (TABLE webhooks._change)")
    db.execute("""BEGIN; ALTER TABLE webhooks._subscription DISABLE TRIGGER check_update;
                  UPDATE webhooks._subscription SET created_at = now() + interval '1 hour'; COMMIT""")
    db.restart_worker()
    event = db.publish()
    db.wait_drained()
    assert receiver.event_ids() == [event]

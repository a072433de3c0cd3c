"""A publication FOR ALL TABLES, and its subscribers."""

import pytest

from harness import stays
from harness.neighbours import Replica, tables
from harness.specimen import Specimen, readiness
from traffic import traffic


@pytest.fixture
def source(make_cluster):
    db = make_cluster({"wal_level": "logical", "full_page_writes": False}).create_database()
    db.execute("CREATE TABLE orders (id integer PRIMARY KEY)")
    return db


@pytest.fixture
def replica(source, make_cluster):
    """Its extension is older than every event of the source, so it cannot tell them by their times."""
    replica = Replica(source, make_cluster())
    replica.db.execute("CREATE TABLE orders (id integer PRIMARY KEY)")
    replica.db.worker_pid()
    return replica


def check_flows(replica):
    replica.source.execute("INSERT INTO orders SELECT count(*) FROM orders")
    replica.wait_equal()
    assert "ERROR" not in replica.db.cluster.log()


def test_a_cut_over_sends_exactly_what_was_owed(source, replica, receiver, verifiers):
    specimen = Specimen(source, receiver)
    replica.subscribe()
    replica.wait_copied()
    check_flows(replica)
    assert "activate()" in readiness(replica.db)["activation"]
    assert 'webhooks_ready{name="activation"} 0' in replica.db.value("SELECT webhooks.metrics()")

    source.cluster.stop()
    assert "everything DISABLE" in replica.db.error("SELECT webhooks.activate()").message_hint
    replica.db.execute("ALTER SUBSCRIPTION everything DISABLE")
    specimen.release(replica.db)
    replica.db.wait_turn()
    assert stays(lambda: not specimen.news())
    replica.db.execute("SELECT webhooks.activate()")
    specimen.check_carries_on(replica.db, verifiers)


def test_a_subscriber_follows_every_kind_of_write_in_silence(source, replica, make_receiver):
    steady, flaky, refusing, paused = make_receiver(), make_receiver(503, 503, 200), make_receiver(409), make_receiver()
    source.subscribe(steady.url, rate_limit=100_000, rate_period="1 hour")
    held = source.subscribe(paused.url, paused=True)
    source.subscribe(make_receiver().url, tenant="webhooks.system")
    with traffic(source, batch=1, pause=0.03) as published:
        steady.wait(5)
        replica.subscribe()
        replica.wait_copied()
        retried = source.subscribe(flaky.url, retry_base="10 ms")
        dying = source.subscribe(refusing.url)
        source.wait_deliveries("dead", 2)
        source.execute("""SELECT webhooks.replay(subscription_id => %s), webhooks.rotate(%s, '0'),
                                 webhooks.send_test(%s), webhooks.unsubscribe(%s);
                          INSERT INTO webhooks.tenants (tenant, max_subscriptions) VALUES ('default', 9);
                          SELECT webhooks.set_control('test', false)""", dying.id, retried.id, retried.id, dying.id)
        source.subscribe(steady.url, event_types=["never"])
        for event_id, delay in [("soon", "200 ms"), ("soon", "200 ms"), ("later", "1 day"), ("erased", "1 day")]:
            source.publish(id=event_id, deliver_at=source.value("SELECT now() + %s", delay))
        source.execute("SELECT webhooks.erase('default', event_id => 'erased')")
        source.wait("SELECT sum(repeats) = 1 FROM webhooks.stats")
    owed = {*published, "soon"}
    source.wait("SELECT pending = held AND outbox_depth = 1 FROM webhooks.queue_health")
    check_flows(replica)
    assert sorted(steady.event_ids()) == sorted(owed)

    source.execute("SELECT webhooks.discard(event_id => %s, pending => true)", published[0])
    source.cluster.set({"webhooks.delivery_retention": "1 s", "webhooks.audit_retention": "1 s"})
    source.wait("SELECT NOT EXISTS (SELECT FROM webhooks.events WHERE id = %s) "
                "AND NOT EXISTS (TABLE webhooks.audit_log)", published[0])
    source.cluster.set({"webhooks.enabled": False})
    source.wait("SELECT state = 'waiting' FROM webhooks.workers")
    check_flows(replica)

    ids = source.column("""SELECT id FROM webhooks.deliveries
                           WHERE subscription_id = %s AND state IN ('pending', 'dead')""", held.id)
    replica.db.execute("DROP SUBSCRIPTION everything")
    replica.db.execute("SELECT webhooks.activate(), webhooks.resume(%s), webhooks.replay(subscription_id => %s)",
                       held.id, held.id)
    replica.db.wait("SELECT pending = 0 AND scheduled = 1 FROM webhooks.queue_health")
    assert len(ids) == len(owed) - 1
    assert sorted(request.headers["Webhook-Id"] for request in paused.requests) == sorted(ids)
    assert sorted(steady.event_ids()) == sorted(owed)


def test_a_subscriber_leaves_events_that_arrive_before_their_subscriptions(source, replica, receiver):
    """As they may in the first copy, which takes the tables in any order."""
    source.cluster.set({"webhooks.enabled": False})
    subscription = source.subscribe(receiver.url)
    source.execute("SELECT webhooks.send_test(%s)", subscription.id)
    source.publish()
    late = ("webhooks._subscription", "webhooks._activation")
    replica.subscribe(f"TABLE orders, {', '.join(table for table in tables(source) if table not in late)}")
    replica.wait_copied()
    replica.db.wait("SELECT problem LIKE '%activate()%' FROM webhooks.workers")
    replica.db.wait_turn()
    assert replica.differences() == []

    replica.db.subscribe(receiver.url)
    assert "activation" in readiness(replica.db)


def test_a_subscriber_without_the_extension(source, make_cluster, receiver):
    replica = Replica(source, make_cluster({"shared_preload_libraries": None}), extension=False)
    replica.db.execute("CREATE TABLE orders (id integer PRIMARY KEY)")
    source.execute("CREATE PUBLICATION all_tables FOR ALL TABLES")
    refusal = replica.db.error("CREATE SUBSCRIPTION s CONNECTION %s PUBLICATION all_tables", source.dsn)
    assert refusal.message_primary == 'schema "webhooks" does not exist'

    replica.subscribe("TABLES IN SCHEMA public")
    source.subscribe(receiver.url)
    source.publish()
    source.wait_deliveries("succeeded")
    source.execute("INSERT INTO orders VALUES (7)")
    replica.db.wait("SELECT id = 7 FROM orders")


def test_no_delete_logs_a_payload_again(source, receiver):
    def copies(marker):
        source.execute("CREATE TABLE flushed (); DROP TABLE flushed")
        return sum(file.read_bytes().count(marker.encode())
                   for file in (source.cluster.data_dir / "pg_wal").iterdir() if file.is_file())

    source.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    source.subscribe(receiver.url)
    # A page of the log may split a marker, so each payload has many, and the count is rounded.
    for name in ("purged", "erased", "withdrawn"):
        source.publish(id=name, payload={"text": f"<{name}>" * 30},
                       deliver_at="tomorrow" if name == "withdrawn" else None)
    source.wait_deliveries("succeeded", 2)
    source.wait("SELECT relay_at >= deliver_at FROM webhooks.outbox")
    source.execute("SELECT webhooks.erase('default', event_id => e) FROM unnest('{erased,withdrawn}'::text[]) e")
    source.cluster.set({"webhooks.delivery_retention": "1 s"})
    source.wait("SELECT NOT EXISTS (TABLE webhooks.events)")
    # One is the publisher's. The other is the stored event, or the row that was moved to its time.
    assert [round(copies(f"<{name}>") / 30) for name in ("purged", "erased", "withdrawn")] == [2, 2, 2]

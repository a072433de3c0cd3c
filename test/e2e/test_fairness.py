"""No tenant, burst or hanging endpoint delays anyone else, and every concurrency limit holds."""

import json
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Reply, wait_until
from harness.waiting import TIMEOUT

SLOW = Reply(delay=0.05)


def paths(requests):
    return [request.path for request in requests]


def place_of(receiver, path):
    """How many requests arrived before the first one for this path."""
    wait_until(lambda: path in paths(receiver.requests))
    return paths(receiver.requests).index(path)


def relayed_before(db, event_id):
    return db.value("""SELECT count(*) FROM webhooks.deliveries
                       WHERE created_at < (SELECT relayed_at FROM webhooks.events WHERE id = %s)""", event_id)


def test_a_bulk_insert_does_not_sit_in_front_of_another_tenants_event(db, receiver):
    for tenant in ("bulk", "quiet"):
        db.subscribe(f"{receiver.origin}/{tenant}", tenant=tenant)
    with db.transaction():
        db.publish_many(20_000, tenant="bulk")
        event_id = db.publish(tenant="quiet")
    assert place_of(receiver, "/quiet") < 1000
    assert relayed_before(db, event_id) < 1000


def test_nor_does_an_event_with_very_many_subscribers(db, receiver):
    db.execute("SELECT count(webhooks.subscribe(%s, tenant => 'popular', resolve => false)) "
               "FROM generate_series(1, 2000)", receiver.url)
    db.execute("INSERT INTO webhooks.tenants (tenant, max_concurrency) VALUES ('popular', 16)")
    db.subscribe(f"{receiver.origin}/quiet", tenant="quiet")
    with db.transaction():
        db.publish(tenant="popular")
        db.publish(tenant="quiet")
    assert place_of(receiver, "/quiet") < 500
    assert len({request.headers["Webhook-Id"] for request in receiver.wait(2001)}) == 2001


def test_nor_do_slow_filters(db, receiver):
    db.execute("SELECT count(webhooks.subscribe(%s, tenant => 'picky', resolve => false)) "
               "FROM generate_series(1, 40)", receiver.url)
    db.execute("UPDATE webhooks.subscriptions SET filter = %s", json.dumps([{"tags": [n]} for n in range(1, 501)]))
    db.subscribe(f"{receiver.origin}/quiet", tenant="quiet")
    with db.transaction():
        db.publish(tenant="picky", payload={"tags": [0] * 2000 + [500]})
        db.publish(tenant="quiet")
    db.wait_drained()
    assert len({request.headers["Webhook-Id"] for request in receiver.requests}) == 41
    assert db.value("""SELECT count(*) FROM webhooks.attempts a, webhooks.attempts quiet
                       WHERE quiet.tenant = 'quiet' AND a.started_at < quiet.started_at""") < 20


def test_nor_does_a_stream_of_changes(db, receiver):
    db.subscribe(receiver.url, tenant="quiet")
    db.execute("""
        CREATE TABLE stop ();
        CREATE PROCEDURE churn(id text) LANGUAGE plpgsql AS $$ BEGIN
            WHILE NOT EXISTS (TABLE stop) LOOP PERFORM webhooks.resume(id); COMMIT; END LOOP;
        END $$""")
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(db.connect().execute, "CALL churn(%s)", db.subscribe(receiver.url).id) for _ in range(4)]
        try:
            db.wait("SELECT count(DISTINCT subscription_id) = 4 FROM webhooks.audit_log WHERE action = 'resume'")
            deadline = time.monotonic() + TIMEOUT
            for count in range(1, 31):
                db.publish(tenant="quiet")
                receiver.wait(count, deadline - time.monotonic())
        finally:
            db.execute("INSERT INTO stop DEFAULT VALUES")
    assert [call.exception() for call in calls] == [None] * 4


def test_a_subscriptions_backlog_does_not_sit_in_front_of_its_sibling(db, make_receiver):
    receiver = make_receiver(SLOW)
    db.execute("INSERT INTO webhooks.tenants (tenant, max_concurrency) VALUES ('default', 4)")
    for name in ("busy", "quiet"):
        db.subscribe(f"{receiver.origin}/{name}", event_types=[name])
    with db.transaction():
        db.publish_many(400, "busy")
        db.publish("quiet")
    assert place_of(receiver, "/quiet") < 50


def test_tenants_share_by_weight_and_not_by_subscriptions(db, make_receiver):
    receiver = make_receiver(Reply(delay=0.02))
    db.cluster.set({"webhooks.max_concurrency": 8})
    db.execute("INSERT INTO webhooks.tenants (tenant, weight) VALUES ('heavy', 3)")
    for tenant in ("heavy", "light", "light", "light"):
        db.subscribe(f"{receiver.origin}/{tenant}", tenant=tenant)
    with db.transaction():
        db.publish_many(600, tenant="heavy")
        db.publish_many(200, tenant="light")
    shares = Counter(paths(receiver.wait(500)[100:500]))
    assert 2 < shares["/heavy"] / shares["/light"] < 4.5


@pytest.mark.parametrize("scope", ["database", "host", "tenant", "defaults", "subscription"])
def test_a_concurrency_limit_is_reached_and_kept(db, make_receiver, scope):
    reached = threading.Event()

    def answer(request):
        if receiver.in_flight >= 6:
            reached.set()
        return Reply(delay=0.05 if reached.is_set() else 0.2)

    receiver = make_receiver(answer)
    setting = {"database": "max_concurrency", "host": "max_host_concurrency"}.get(scope)
    if setting:
        db.cluster.set({f"webhooks.{setting}": 6})
        tenants = [f"t{n}" for n in range(8)]
    elif scope == "subscription":
        tenants = ["t"]
    else:
        db.execute("INSERT INTO webhooks.tenants (tenant, max_concurrency) VALUES (%s, 6)",
                   "t" if scope == "tenant" else "*")
        tenants = ["t"] * 4
    for tenant in tenants:
        db.subscribe(receiver.url, tenant=tenant, max_concurrency=6)
    with db.transaction():
        for tenant in tenants:
            db.publish_many(48 // len(tenants), tenant=tenant)
    receiver.wait(48)
    assert receiver.peak_in_flight == 6


def test_no_tenant_takes_all_of_a_shared_host(db, make_receiver):
    receiver = make_receiver(lambda request: Reply(hang=request.path == "/hog"))
    db.cluster.set({"webhooks.max_host_concurrency": 16})
    for tenant in ["hog"] * 10 + ["quiet"]:
        db.subscribe(f"{receiver.origin}/{tenant}", tenant=tenant, timeout="60 s")
    db.publish_many(10, tenant="hog")
    receiver.wait(6)
    db.publish(tenant="quiet")
    db.wait_deliveries("succeeded")
    assert paths(receiver.requests).count("/hog") < 16


def test_no_tenant_takes_all_the_memory(db, make_receiver):
    hanging, healthy = make_receiver(Reply(hang=True)), make_receiver()
    db.cluster.set({"webhooks.max_inflight_bytes": "1MB"})
    for _ in range(4):
        db.subscribe(hanging.url, tenant="hog", timeout="60 s")
    db.subscribe(healthy.url, tenant="quiet")
    payload = {"text": "x" * 100_000}
    for _ in range(5):
        db.publish(payload=payload, tenant="hog")
    hanging.wait(3)
    db.publish(payload=payload, tenant="quiet")
    healthy.wait()
    assert hanging.peak_in_flight < 10
    hanging.release()
    db.wait_deliveries("succeeded", 21)


def seconds_to_deliver(db, receiver, tenant):
    count, began = len(receiver.requests), time.monotonic()
    db.publish(tenant=tenant)
    receiver.wait(count + 1)
    return time.monotonic() - began


def test_thousands_of_hanging_endpoints_delay_no_healthy_one(db, receiver, cleanup):
    # The kernel accepts connections for these listeners, and nobody ever reads from them.
    listeners = [cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024)) for _ in range(40)]
    db.execute("""SELECT count(webhooks.subscribe(format('https://127.0.0.1:%%s/', (%s::int[])[1 + n %% 40]),
                                                  tenant => 't' || n, resolve => false))
                  FROM generate_series(1, 2000) n""", [listener.getsockname()[1] for listener in listeners])
    db.subscribe(receiver.url, tenant="healthy")
    db.publish(tenant="healthy")
    db.wait_deliveries("succeeded")
    db.execute("""INSERT INTO webhooks.outbox (tenant, type, payload)
                  SELECT 't' || n, 'test.event', '{}' FROM generate_series(1, 2000) n""")
    db.wait_deliveries("pending", 2000)
    db.wait("SELECT in_flight >= 384 FROM webhooks.workers")
    assert max(seconds_to_deliver(db, receiver, "healthy") for _ in range(5)) < 1
    db.restart_worker()
    db.wait("SELECT in_flight >= 384 FROM webhooks.workers")
    assert max(seconds_to_deliver(db, receiver, "healthy") for _ in range(5)) < 1

    db.subscribe(receiver.url, tenant="new")
    assert seconds_to_deliver(db, receiver, "new") < 2
    assert db.value("SELECT in_flight FROM webhooks.workers") <= 512


def test_concurrency_is_earned_with_answers(db, make_receiver):
    hanging, slow = make_receiver(Reply(hang=True)), make_receiver(Reply(delay=0.2))
    for receiver in (hanging, slow):
        db.subscribe(receiver.url, timeout="60 s")
    db.publish_many(400)
    wait_until(lambda: slow.peak_in_flight == 32)
    assert hanging.peak_in_flight == 4


def test_replays_and_first_attempts_do_not_starve_each_other(db, make_receiver):
    receiver = make_receiver(409)
    subscription = db.subscribe(receiver.url)
    db.publish_many(100, "old")
    db.wait_deliveries("dead", 100)
    db.execute("SELECT webhooks.pause(%s), webhooks.replay(subscription_id => %s)", subscription.id, subscription.id)
    db.update(subscription.id, max_concurrency=1)
    db.publish_many(100, "new")
    db.wait_deliveries("pending", 200)
    db.execute("SELECT webhooks.resume(%s)", subscription.id)
    sent = Counter(request.json["type"] for request in receiver.wait(170)[100:170])
    assert sent["new"] > sent["old"] >= 10


def test_a_disabled_tenant_collects_until_it_is_enabled(db, receiver):
    db.execute("INSERT INTO webhooks.tenants (tenant, enabled) VALUES ('*', false), ('on', true)")
    for tenant in ("off", "on"):
        db.subscribe(f"{receiver.origin}/{tenant}", tenant=tenant)
        db.publish(tenant=tenant)
    db.wait_deliveries("succeeded")
    assert [(d.tenant, d.waiting_on) for d in db.wait_deliveries("pending")] == [("off", "tenant_disabled")]
    assert paths(receiver.requests) == ["/on"]

    db.execute("DELETE FROM webhooks.tenants WHERE tenant = '*'")
    assert paths(receiver.wait(2)) == ["/on", "/off"]


def test_max_subscriptions_counts_for_each_tenant(db, receiver):
    db.execute("INSERT INTO webhooks.tenants (tenant, max_subscriptions) VALUES ('*', 1), ('large', 2)")
    for tenant in ("small", "large", "large"):
        last = db.subscribe(receiver.url, tenant=tenant)
    for tenant in ("small", "large"):
        error = db.error("SELECT webhooks.subscribe(%s, tenant => %s)", receiver.url, tenant)
        assert "max_subscriptions" in error.message_hint
    db.execute("SELECT webhooks.unsubscribe(%s)", last.id)
    db.subscribe(receiver.url, tenant="large")


def test_senders_come_and_go_under_load_and_share_the_limits(db, make_receiver):
    receivers = [make_receiver(SLOW) for _ in range(3)]
    db.execute("INSERT INTO webhooks.tenants (tenant, max_concurrency) VALUES ('default', 6)")
    for receiver in receivers:
        db.subscribe(receiver.url)
    for senders in (3, 1):
        db.publish_many(30)
        db.cluster.set({"webhooks.senders": senders})
        db.wait("SELECT cardinality(sender_pids) = %s FROM webhooks.workers", senders)
    db.wait_drained()
    assert [len(receiver.requests) for receiver in receivers] == [60] * 3
    times = sorted(request.time for receiver in receivers for request in receiver.requests)
    assert min(seventh - first for first, seventh in zip(times, times[6:])) >= SLOW.delay


def test_queue_health_tells_held_work_from_late_work(db, make_receiver):
    hanging, failing = make_receiver(Reply(hang=True)), make_receiver(500)
    db.subscribe(failing.url, event_types=["held"], paused=True)
    db.subscribe(failing.url, event_types=["held"], retry_base="1 hour")
    db.subscribe(hanging.url, event_types=["late"], max_concurrency=1, timeout="60 s")
    db.publish("held")
    db.wait("SELECT held = 2 FROM webhooks.queue_health")
    assert db.row("SELECT waiting_on, oldest_age = '0' FROM webhooks.queue_health") == (
        {"paused": 1, "backoff": 1}, True)

    db.publish_many(3, "late")
    hanging.wait()
    assert db.row("SELECT pending, held, oldest_age > '0' FROM webhooks.queue_health") == (5, 2, True)

"""The extension's own events, in the tenant webhooks.system."""

from datetime import datetime

import pytest

SYSTEM = "webhooks.system"


@pytest.fixture
def monitor(db, make_receiver):
    receiver = make_receiver()
    receiver.secret = db.subscribe(receiver.url, tenant=SYSTEM).secret
    return receiver


def told(monitor, count):
    """The payloads by type, less their times."""
    payloads = {request.json["type"]: request.json["data"] for request in monitor.wait(count)}
    for payload in payloads.values():
        assert datetime.fromisoformat(payload.pop("occurred_at").replace("Z", "+00:00")).tzinfo
    return payloads


def end_quiet_minute(db):
    db.execute("UPDATE webhooks._notice SET quiet_until = quiet_until - interval '1 minute'")


def test_a_dead_delivery_and_a_disabled_subscription(db, monitor, make_receiver, verifiers):
    subscription = db.subscribe(make_receiver(410).url, tenant="acme")
    db.publish("invoice.paid", id="e1", tenant="acme")
    about = {"subscription_id": subscription.id, "tenant": "acme", "count": 1, "error": "http_410",
             "delivery_id": db.wait_deliveries("dead")[0].id, "event_id": "e1", "event_type": "invoice.paid"}
    assert told(monitor, 2) == {"webhooks.delivery.dead": about,
                                "webhooks.subscription.disabled": {**about, "reason": "http_410"}}
    assert all(verifiers.accepts(request, monitor.secret) for request in monitor.requests)


def test_the_last_word_on_a_flapping_breaker_is_true(db, monitor, make_receiver):
    receiver = make_receiver()
    subscription = db.subscribe(receiver.url, retry_base="20 ms", max_attempts=50)

    def turn(failing):
        receiver.answer(500 if failing else 200)
        db.publish_many(10)
        db.wait("SELECT breaker_opened_at IS NOT NULL = %s FROM webhooks.subscription_health "
                "WHERE subscription_id = %s", failing, subscription.id)

    for failing in (True, False):
        turn(failing)
    assert told(monitor, 2)["webhooks.breaker.opened"]["error"] == "http_500"
    for failing in (True, False, True):
        turn(failing)
    end_quiet_minute(db)
    assert [(request.json["type"], request.json["data"]["count"]) for request in monitor.wait(4)] == [
        ("webhooks.breaker.opened", 1), ("webhooks.breaker.recovered", 1),
        ("webhooks.breaker.recovered", 1), ("webhooks.breaker.opened", 2)]


def test_many_deaths_are_told_once_a_minute_with_their_count(db, monitor, make_receiver):
    db.subscribe(make_receiver(409).url)
    db.publish()
    monitor.wait()
    db.publish_many(300)
    db.wait_deliveries("dead", 301)
    end_quiet_minute(db)
    assert [request.json["data"]["count"] for request in monitor.wait(2)] == [1, 300]


def test_many_subscriptions_are_told_of_ten_a_second(db, monitor, make_receiver):
    db.execute("SELECT webhooks.subscribe(%s) FROM generate_series(1, 15)", make_receiver(409).url)
    db.publish()
    assert len({request.json["data"]["subscription_id"] for request in monitor.wait(15)}) == 15
    times = db.column("SELECT created_at FROM webhooks.events WHERE tenant = %s ORDER BY 1", SYSTEM)
    assert min((last - first).total_seconds() for first, last in zip(times, times[10:])) >= 1


def test_a_failing_monitor_causes_no_loop(db, monitor, make_receiver):
    failing = make_receiver(410)
    db.subscribe(failing.url, tenant=SYSTEM)
    db.subscribe(make_receiver(409).url)
    db.publish()
    db.wait_deliveries("dead", 2)
    assert db.value("SELECT count(*) FROM webhooks._notice") == 1
    assert len(monitor.wait()) == len(failing.requests) == 1


def test_other_tenants_can_neither_hear_nor_forge_them(db, monitor, make_receiver):
    nosy = make_receiver(409)
    db.subscribe(nosy.url, event_types=["*", "webhooks.*"])
    db.publish(id="only")
    monitor.wait()
    assert nosy.event_ids() == ["only"]

    insert = "INSERT INTO webhooks.outbox (tenant, type, payload) VALUES (%s, %s, '{}')"
    publisher = db.connect(db.cluster.create_role("webhooks_publisher"))
    assert "reserved" in publisher.error(insert, SYSTEM, "a").message_primary
    assert "reserved" in publisher.error(insert, "default", "webhooks.delivery.dead").message_primary
    role = db.cluster.create_role("webhooks_manager")
    db.execute("SELECT webhooks.grant_tenant(%s, 'default')", role)
    assert db.connect(role).error("SELECT webhooks.subscribe(%s, tenant => %s)", nosy.url, SYSTEM).sqlstate == "42501"


def test_expiry_is_told_too(db, monitor, receiver):
    db.subscribe(receiver.url, paused=True)
    db.publish_many(3)
    db.wait_deliveries("pending", 3)
    db.cluster.set({"webhooks.delivery_retention": "1 ms"})
    db.wait_deliveries("dead", 3)
    db.cluster.set({"webhooks.delivery_retention": None})
    payload = told(monitor, 1)["webhooks.delivery.dead"]
    assert (payload["error"], payload["count"]) == ("expired", 3)

"""What each answer of a receiver does to its delivery and its subscription."""

import email.utils
import time
from datetime import timedelta

import pytest

from harness import Authority, Reply, free_port

QUICK = {"retry_base": "20 ms", "retry_cap": "50 ms"}


def outcomes(db, make_receiver, statuses, **columns):
    """Sends one event to a subscription for each status. Returns {status: (state, attempts, its state)}."""
    receiver = make_receiver(lambda request: Reply(int(request.path[1:]), {"Location": "/200"}))
    for status in statuses:
        db.subscribe(f"{receiver.origin}/{status}", max_attempts=3, **QUICK, **columns)
    db.publish()
    db.wait_drained()
    rows = db.rows("""SELECT d.last_status, d.state, d.attempts, s.state AS subscription
                      FROM webhooks.deliveries d JOIN webhooks.subscriptions s ON s.id = d.subscription_id""")
    assert {int(request.path[1:]) for request in receiver.requests} == set(statuses)
    return {row[0]: tuple(row[1:]) for row in rows}


@pytest.mark.parametrize("statuses, outcome", [
    ((200, 201, 202, 204, 299), ("succeeded", 1, "active")),
    ((408, 425, 429, 500, 502, 503, 504, 599), ("dead", 3, "active")),
    ((400, 401, 403, 404, 410, 422), ("dead", 1, "disabled")),
    ((301, 302, 303, 304, 307, 308, 402, 405, 409, 413, 418, 451), ("dead", 1, "active")),
], ids=["success", "retried", "disabling", "terminal"])
def test_statuses(db, make_receiver, statuses, outcome):
    assert outcomes(db, make_receiver, statuses) == dict.fromkeys(statuses, outcome)


def test_disable_on_can_be_changed(db, make_receiver):
    assert outcomes(db, make_receiver, (404, 409, 503), disable_on=[409, 503]) == {
        404: ("dead", 1, "active"), 409: ("dead", 1, "disabled"), 503: ("dead", 1, "disabled")}


def test_a_retry_repeats_the_delivery_as_a_new_attempt(db, make_receiver, verifiers):
    receiver = make_receiver(500, 503, 200)
    subscription = db.subscribe(receiver.url, retry_base="100 ms")
    db.publish()

    [delivery] = db.wait_deliveries("succeeded")
    requests = receiver.requests
    assert (delivery.attempts, delivery.last_status, delivery.next_attempt_at) == (3, 200, None)
    assert {(r.headers["Webhook-Id"], r.body) for r in requests} == {(delivery.id, requests[0].body)}
    assert all(verifiers.accepts(request, subscription.secret) for request in requests)
    assert db.rows("SELECT id, number, status FROM webhooks.attempts ORDER BY number") == [
        (request.headers["Webhook-Attempt-Id"], number, status)
        for request, number, status in zip(requests, (1, 2, 3), (500, 503, 200))]
    assert len({request.headers["Webhook-Attempt-Id"] for request in requests}) == 3
    assert requests[1].time - requests[0].time >= 0.08 and requests[2].time - requests[1].time >= 0.32


def first_delays(db, count):
    """Seconds from the end of each first attempt to the second, by the subscription's description."""
    db.wait("SELECT count(*) = %s FROM webhooks.deliveries WHERE attempts = 1", count)
    return {name: delay / timedelta(seconds=1) for name, delay in db.rows("""
        SELECT s.description, d.next_attempt_at - a.started_at - a.duration
        FROM webhooks.deliveries d
        JOIN webhooks.attempts a ON a.delivery_id = d.id
        JOIN webhooks.subscriptions s ON s.id = d.subscription_id""")}


def test_back_off_and_retry_after(db, make_receiver):
    cases = {"none": (None, 48, 72), "seconds": ("600", 600, 600), "capped": ("9999999999", 3600, 3600),
             "date": (email.utils.formatdate(time.time() + 1800, usegmt=True), 1770, 1800),
             "past": (email.utils.formatdate(0, usegmt=True), 48, 72), "negative": ("-3", 48, 72),
             "fraction": ("1.5", 48, 72), "zero": ("0", 48, 72)}
    for name, (header, _, _) in cases.items():
        receiver = make_receiver(Reply(503, {"Retry-After": header} if header else {}))
        db.subscribe(receiver.url, description=name, retry_base="1 minute")
    db.publish()
    for name, delay in first_delays(db, len(cases)).items():
        assert cases[name][1] - 1 <= delay <= cases[name][2] + 3, name


def test_a_fault_of_ours_leaves_a_retry_after_as_it_was(db, make_receiver):
    receiver = make_receiver(Reply(503, {"Retry-After": "3600"}), 200)
    id = db.subscribe(receiver.url).id
    db.publish()
    held_until = db.wait("SELECT held_until FROM webhooks.subscription_health")
    sender_is_ready = "SELECT ok = %s FROM webhooks.readiness() WHERE name = 'sender'"

    db.cluster.set({"webhooks.proxy": "socks5://127.0.0.1:1"})
    db.execute("SELECT webhooks.send_test(%s)", id)
    db.wait(sender_is_ready, False)
    db.cluster.set({"webhooks.proxy": None})
    db.wait_deliveries("succeeded")
    db.wait(sender_is_ready, True)
    assert db.row("SELECT waiting_on, held_until FROM webhooks.subscription_health") == ("retry_after", held_until)


def test_failures_without_an_answer_are_retried(db, dns, make_receiver):
    dns.set("failing.test", "SERVFAIL")
    urls = {"dns": "https://failing.test/", "connect": f"https://127.0.0.1:{free_port()}/",
            "tls": make_receiver(certificate=Authority().issue("127.0.0.1")).url,
            "timeout": make_receiver(Reply(hang=True)).url, "closed": make_receiver(Reply(raw=b"", close=True)).url}
    for name, url in urls.items():
        db.subscribe(url, id=name, resolve=False, max_attempts=2, timeout="500 ms" if name == "timeout" else "10 s",
                     **QUICK)
    db.publish()

    dead = {delivery.subscription_id: delivery for delivery in db.wait_deliveries("dead", len(urls))}
    assert {(delivery.attempts, delivery.last_status) for delivery in dead.values()} == {(2, None)}
    assert len({dead[name].last_error for name in ("dns", "connect", "tls", "timeout")} - {None}) == 4
    assert db.column("SELECT DISTINCT state FROM webhooks.subscriptions") == ["active"]
    assert db.value("SELECT count(*) FROM webhooks.dead_letters") == len(urls)
    assert db.value("SELECT dead FROM webhooks.queue_health") == len(urls)


def test_a_destination_that_policy_refuses_gets_nothing(db, receiver):
    db.subscribe(receiver.url)
    db.cluster.set({"webhooks.allow_loopback": False})
    db.publish()
    db.wait_deliveries("dead")
    assert db.row("SELECT state, state_reason FROM webhooks.subscriptions") == ("disabled", "destination_refused")
    assert receiver.connections == 0


def test_a_disabled_subscription_collects_until_it_is_resumed(db, make_receiver):
    receiver = make_receiver(410)
    subscription = db.subscribe(receiver.url)
    db.publish(id="refused")
    db.wait("SELECT state = 'disabled' FROM webhooks.subscriptions")
    sent = len(receiver.requests)
    db.publish(id="collected")
    db.wait("SELECT held = 1 FROM webhooks.queue_health")

    receiver.answer(200)
    db.execute("SELECT webhooks.resume(%s)", subscription.id)
    db.wait_deliveries("succeeded")
    assert receiver.event_ids()[sent:] == ["collected"]
    assert db.column("SELECT event_id FROM webhooks.dead_letters") == ["refused"]

"""Ordered subscriptions and scheduled events."""

import random
from collections import defaultdict
from datetime import timedelta

from harness import Reply


def test_each_key_keeps_its_order_through_failures_and_a_restart(db, make_receiver):
    chance, accepted = random.Random(1), defaultdict(list)

    def answer(request):
        key, n = request.json["data"]["key"], request.json["data"]["n"]
        if chance.random() < 0.1:
            return 500
        if n not in accepted[key]:
            accepted[key].append(n)
        return Reply(delay=0.005)

    receiver = make_receiver(answer)
    db.subscribe(receiver.url, ordered=True, retry_base="5 ms", retry_cap="10 ms", max_attempts=50)
    db.execute("""INSERT INTO webhooks.outbox (type, ordering_key, payload)
                  SELECT 'a', n % 8, json_build_object('key', n % 8, 'n', n) FROM generate_series(0, 399) n""")
    receiver.wait(100)
    db.restart_worker()
    db.wait_drained()
    assert accepted == {key: list(range(key, 400, 8)) for key in range(8)}
    assert receiver.peak_in_flight > 1


def test_a_stuck_key_holds_only_itself_until_its_head_is_dead(db, make_receiver):
    receiver = make_receiver(lambda request: 500 if request.json["id"] == "stuck" else 200)
    subscription = db.subscribe(receiver.url, ordered=True, retry_base="1 hour", max_attempts=2)
    db.publish(id="stuck", ordering_key="a")
    db.publish(id="follower", ordering_key="a")
    db.publish_many(20, ordering_key="b")
    db.publish()
    db.wait_deliveries("succeeded", 21)
    db.wait("SELECT held = 2 FROM webhooks.queue_health")
    assert [(d.event_id, d.waiting_on) for d in db.wait_deliveries("pending")] == [
        ("stuck", "backoff"), ("follower", "order")]

    db.execute("SELECT webhooks.retry_now(%s)", subscription.id)
    assert [request.json["id"] for request in receiver.wait(24)[22:]] == ["stuck", "follower"]


def test_a_key_waits_for_the_answer_and_only_where_ordered_is_on(db, make_receiver):
    receiver = make_receiver(Reply(hang=True))
    subscription = db.subscribe(receiver.url, ordered=True, timeout="60 s")
    db.publish_many(3, ordering_key="a")
    db.publish(id="other", ordering_key="b")
    db.wait("SELECT held = 2 FROM webhooks.queue_health")
    assert "other" in [request.json["id"] for request in receiver.wait(2)] and len(receiver.requests) == 2
    db.update(subscription.id, ordered=False)
    receiver.wait(4)


def test_discarding_the_head_frees_its_key(db, make_receiver):
    receiver = make_receiver(500, 200)
    db.subscribe(receiver.url, ordered=True, retry_base="1 hour")
    for name in ("stuck", "follower"):
        db.publish(id=name, ordering_key="a")
    db.wait("SELECT held = 2 FROM webhooks.queue_health")
    db.execute("SELECT webhooks.discard(event_id => 'stuck', pending => true)")
    assert db.wait_deliveries("succeeded")[0].event_id == "follower"


def test_scheduled_and_replayed_events_block_nothing(db, make_receiver):
    receiver = make_receiver(409, lambda request: 200 if request.json["id"] == "live" else 500)
    db.subscribe(receiver.url, ordered=True, retry_base="1 hour")
    db.publish(id="replayed", ordering_key="a")
    db.wait_deliveries("dead")
    db.execute("SELECT webhooks.replay(event_id => 'replayed')")
    db.execute("""INSERT INTO webhooks.outbox (id, type, payload, ordering_key, deliver_at)
                  VALUES ('soon', 'a', '{}', 'a', clock_timestamp() + '100 ms'),
                         ('later', 'a', '{}', 'a', now() + '1 day')""")
    receiver.wait(3)
    db.publish(id="live", ordering_key="a")
    assert db.wait_deliveries("succeeded")[0].event_id == "live"


def test_a_scheduled_event_goes_when_due_to_those_subscribed_by_then(db, receiver):
    early = db.subscribe(receiver.url)
    now = db.value("SELECT now()")
    with db.transaction():
        for name, seconds in {"tomorrow": 86400, "second": 1.5, "first": 1, "past": -3600}.items():
            db.publish(id=name, deliver_at=now + timedelta(seconds=seconds))
    late = db.subscribe(receiver.url)

    db.wait_deliveries("succeeded", 5)
    sent = db.rows("""SELECT a.subscription_id, a.event_id, a.started_at >= e.deliver_at
                      FROM webhooks.attempts a JOIN webhooks.events e ON e.id = a.event_id""")
    assert sorted(sent) == sorted([(early.id, "past", True)] + [
        (subscription.id, name, True) for subscription in (early, late) for name in ("first", "second")])
    assert db.row("SELECT scheduled, oldest_age = '0' FROM webhooks.queue_health") == (1, True)


def test_a_scheduled_event_survives_a_restart_and_can_be_brought_forward(db, receiver):
    db.subscribe(receiver.url)
    with db.transaction():
        now = db.value("SELECT now()")
        db.publish(id="soon", deliver_at=now + timedelta(seconds=0.5))
        db.publish(id="tomorrow", deliver_at=now + timedelta(days=1))
    db.restart_worker()
    db.wait_deliveries("succeeded")
    assert set(receiver.event_ids()) == {"soon"}
    db.execute("UPDATE webhooks.outbox SET deliver_at = now()")
    db.wait_deliveries("succeeded", 2)

"""Replay, discard, erase and the controls beside a running worker and each other."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Reply, stays

BLOCKED = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


def test_a_replay_keeps_the_id_and_renews_the_budget(db, make_receiver):
    receiver = make_receiver(503, 503, 503, 200)
    db.subscribe(receiver.url, max_attempts=2, retry_base="10 ms")
    db.publish()
    [dead] = db.wait_deliveries("dead")
    assert db.value("SELECT webhooks.replay(%s)", dead.id) == 1
    assert db.wait_deliveries("succeeded")[0].attempts == 4
    assert {(r.headers["webhook-id"], r.body) for r in receiver.requests} == {(dead.id, receiver.requests[0].body)}
    assert len({request.headers["webhook-attempt-id"] for request in receiver.requests}) == 4
    assert db.column("SELECT number FROM webhooks.attempts ORDER BY started_at") == [1, 2, 3, 4]
    assert db.rows("TABLE webhooks.dead_letters") == []
    assert db.value("SELECT webhooks.replay(subscription_id => %s)", dead.subscription_id) == 0


def test_a_new_subscription_gets_older_events_at_a_rate(db, receiver):
    events = [db.publish() for _ in range(4)]
    db.wait("SELECT count(*) = 4 FROM webhooks.events")
    subscription = db.subscribe(receiver.url)
    replay = "SELECT webhooks.replay(subscription_id => %s, include => 'missing', since => %s, rate => 10)"
    assert db.value(replay, subscription.id, None) == 0
    start = db.value("SELECT clock_timestamp()")
    assert db.value(replay, subscription.id, "yesterday") == 4
    db.wait_deliveries("succeeded", 4)
    assert sorted(receiver.event_ids()) == sorted(events)
    assert db.value("SELECT max(started_at) - %s >= '300 ms' FROM webhooks.attempts", start)
    assert db.row("SELECT queued, lost FROM webhooks.reconcile()") == (4, 0)


@pytest.mark.parametrize("include", ["dead", "missing"])
def test_concurrent_replays_queue_once(db, make_receiver, include):
    receiver = make_receiver(409)
    subscription = db.subscribe(receiver.url, event_types=["*" if include == "dead" else "other"])
    db.publish_many(20)
    db.wait("SELECT count(*) = 20 AND (SELECT pending = 0 FROM webhooks.queue_health) FROM webhooks.events")
    db.update(subscription.id, event_types=["*"])
    db.execute("SELECT webhooks.pause(%s)", subscription.id)

    first, second = db.connect(), db.connect()
    with ThreadPoolExecutor() as pool, first.transaction():
        assert first.value("SELECT webhooks.replay(tenant => 'default', include => %s)", include) == 20
        later = pool.submit(second.value, "SELECT webhooks.replay(since => 'yesterday', include => 'all')")
        db.wait(BLOCKED)
    assert later.result() == 0
    assert len(db.wait_deliveries("pending", 20)) == 20


def test_a_long_call_reports_and_holds_up_nothing(db, receiver):
    db.subscribe(receiver.url, event_types=["live"])
    db.subscribe(receiver.url, event_types=["bulk"], paused=True, id="bulk")
    db.publish_many(10_001, "bulk")
    db.wait("SELECT pending = 10001 FROM webhooks.queue_health")

    operator = db.connect()
    with operator.connection.transaction(force_rollback=True):
        assert operator.value("SELECT webhooks.discard(subscription_id => 'bulk', pending => true)") == 10_001
        assert operator.value("SELECT webhooks.replay(event_type => 'bulk', include => 'all')") == 10_001
        assert operator.value("SELECT webhooks.erase('default')") == 10_001
        db.publish("live")
        db.wait_deliveries("succeeded")
    progress = [notice for notice in operator.notices if "is paused" not in notice]
    assert progress == [f"{action}: 10000 so far" for action in ("discard", "replay", "erase")]

    operator.execute("SET statement_timeout = '5 ms'")
    assert operator.error("SELECT webhooks.erase('default')").sqlstate == "57014"
    assert db.value("SELECT pending FROM webhooks.queue_health") == 10_001


@pytest.mark.parametrize("call", ["erase('default')", "discard(tenant => 'default', pending => true)"])
@pytest.mark.parametrize("status", [200, 503])
def test_nothing_follows_the_request_in_flight(db, make_receiver, call, status):
    receiver = make_receiver(Reply(status, hang=True), 200)
    db.subscribe(receiver.url, max_concurrency=1, retry_base="10 ms")
    db.publish_many(20)
    receiver.wait()
    assert db.value(f"SELECT webhooks.{call}") == 20
    receiver.release()
    last = db.publish()
    db.wait("SELECT state = 'succeeded' FROM webhooks.deliveries WHERE event_id = %s", last)
    assert receiver.event_ids()[1:] == [last]
    assert db.row("SELECT count(*), count(DISTINCT id) AS ids FROM webhooks.deliveries") == (21, 21)
    assert db.value("SELECT pending FROM webhooks.queue_health") == 0


def test_erase_catches_events_that_the_relay_is_moving(db, receiver):
    for _ in range(3):
        db.subscribe(receiver.url, paused=True)
    for _ in range(8):
        db.publish_many(1500, subject="ann")
        assert db.value("SELECT webhooks.erase('default', 'ann')") == 1500
    assert db.value("SELECT count(payload) FROM webhooks.events") == 0
    assert db.row("SELECT outbox_depth, pending FROM webhooks.queue_health") == (0, 0)
    assert db.value("SELECT lost FROM webhooks.reconcile()") == 0


@pytest.mark.parametrize("control", ["relay", "fanout", "delivery"])
def test_a_control_holds_work_until_it_is_on(db, receiver, control):
    db.subscribe(receiver.url)
    db.execute("SELECT webhooks.set_control(%s, false)", control)
    event = db.publish()
    db.wait("SELECT detail ~ %s FROM webhooks.explain(%s)", f"waiting on {control}_control", event)
    assert stays(lambda: not receiver.requests)
    assert db.value("SELECT oldest_age > '0' AND held = 0 FROM webhooks.queue_health")
    db.execute("SELECT webhooks.set_control(%s, true)", control)
    db.wait("SELECT outcome = 'sent' FROM webhooks.explain(%s)", event)


@pytest.mark.parametrize("ending, sent", [("COMMIT", []), ("ROLLBACK", ["twice"])])
def test_an_open_discard_of_a_repeated_id_holds_up_nothing(db, receiver, ending, sent):
    for tenant in ("a", "b"):
        db.subscribe(receiver.url, tenant=tenant)
    db.publish(id="twice", tenant="a", deliver_at="2100-01-01")
    operator = db.connect()
    operator.execute("BEGIN; SELECT webhooks.discard(event_id => 'twice', pending => true)")
    db.publish(id="twice", tenant="a")
    for count, tenant in enumerate("ba", 1):
        db.publish(id=tenant, tenant=tenant)
        receiver.wait(count)
    operator.execute(ending)
    db.wait("SELECT NOT EXISTS (SELECT FROM webhooks.outbox WHERE deliver_at IS NULL) AND pending = 0 "
            "FROM webhooks.queue_health")
    assert receiver.event_ids() == ["b", "a", *sent]

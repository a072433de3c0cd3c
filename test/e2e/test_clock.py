"""The server's wall clock is set back and forward."""

import time

import pytest

from harness import Reply, stays, wait_until
from harness.specimen import readiness
from traffic import traffic


@pytest.fixture
def db(clock, make_cluster):
    return make_cluster(environment=clock.environment).create_database()


def step(db, clock, offset):
    """Returns once the worker has seen it."""
    clock.set(offset)
    db.wait("SELECT abs(extract(epoch FROM heartbeat_at) - %s) < 30 FROM webhooks.workers", clock.time())


def restart_earlier(db, clock, seconds=300):
    """As after a failover or a power loss, the server does not know where its clock stopped."""
    db.cluster.stop()
    (db.cluster.data_dir / "pg_stat/webhooks.clock").unlink()
    clock.set(-seconds)
    db.cluster.start()


def signed_at(request):
    return int(request.headers["Webhook-Timestamp"])


@pytest.mark.parametrize("offsets", [(-300, 0), (300, 0)], ids=["back", "forward"])
def test_delivery_goes_on_in_order(db, clock, make_receiver, offsets):
    receiver, hanging = make_receiver(), make_receiver(Reply(hang=True))
    db.subscribe(receiver.url, ordered=True)
    db.subscribe(hanging.url, tenant="slow", timeout="60 s")
    db.publish(tenant="slow")
    hanging.wait()
    sender = db.sender_pid()
    with traffic(db, batch=1) as published:
        receiver.wait(10)
        for offset in offsets:
            step(db, clock, offset)
            request = receiver.wait(len(published) + 10)[-1]
            assert abs(signed_at(request) - clock.time()) < 30
    hanging.release()
    db.wait_drained()
    assert receiver.event_ids() == published
    assert len(hanging.requests) == 1
    assert db.row("SELECT sender_pids[1], sender_restarts FROM webhooks.workers") == (sender, 0)
    assert readiness(db) == {}
    assert db.column("SELECT name FROM webhooks.alerts") == []


def test_a_retry_keeps_its_delay(db, clock, make_receiver):
    receiver = make_receiver(Reply(503, {"Retry-After": "2"}), 200)
    db.subscribe(receiver.url, retry_base="10 ms")
    db.publish()
    db.wait("SELECT true FROM webhooks.attempts")
    step(db, clock, -300)
    first, second = receiver.wait(2)
    assert second.time - first.time >= 2


def test_scheduled_events_follow_the_wall_clock(db, clock, receiver):
    db.subscribe(receiver.url)
    due = {}

    def schedule(name, seconds):
        due[name] = clock.time() + seconds
        db.publish(id=name, deliver_at=db.value("SELECT to_timestamp(%s)", due[name]))

    schedule("before the step", 3)
    step(db, clock, -300)
    schedule("soon", 1)
    schedule("much later", 900)
    receiver.wait()
    wait_until(lambda: time.time() > due["before the step"] + 0.5)
    assert receiver.event_ids() == ["soon"]
    assert db.row("SELECT scheduled, oldest_age = '0' FROM webhooks.queue_health") == (2, True)

    step(db, clock, 600)
    for request in receiver.wait(3):
        assert signed_at(request) >= int(due[request.json["id"]])


@pytest.mark.parametrize("rotated_at", [0, -300], ids=["before", "after"])
def test_a_step_back_does_not_lengthen_an_overlap(db, clock, receiver, rotated_at):
    subscription = db.subscribe(receiver.url)
    step(db, clock, rotated_at)
    db.execute("SELECT webhooks.rotate(%s, '1 s'), webhooks.send_test(%s)", subscription.id, subscription.id)
    receiver.wait()
    step(db, clock, -300)
    db.wait("SELECT count(*) = 1 FROM webhooks.keys WHERE state <> 'expired'")
    db.publish()
    assert len(receiver.wait(2)[1].headers["Webhook-Signature"].split()) == 1


@pytest.mark.parametrize("control", ["relay", "fanout", "delivery"])
def test_a_real_stall_still_ages_and_raises_its_alert(db, clock, receiver, control):
    db.subscribe(receiver.url)
    db.execute("SELECT webhooks.set_control(%s, false)", control)
    db.publish()
    step(db, clock, -300)
    age = db.value("SELECT oldest_age FROM webhooks.queue_health")
    db.wait("SELECT oldest_age BETWEEN %s + interval '300 ms' AND '1 minute' FROM webhooks.queue_health", age)
    step(db, clock, 730)
    assert db.rows("SELECT name, firing FROM webhooks.alerts") == [("queue_age", True)]


@pytest.mark.parametrize("control", ["relay", "delivery"])
def test_a_step_back_across_a_restart(db, clock, receiver, control):
    db.subscribe(receiver.url, ordered=True)
    db.execute("SELECT webhooks.set_control(%s, false)", control)
    step(db, clock, 100)  # so that nothing else that is stored is as late as these events
    published = [db.publish(ordering_key="key") for _ in range(3)]
    db.publish(id="scheduled", deliver_at=db.value("SELECT now() + '1 minute'"))
    restart_earlier(db, clock)
    db.sender_pid()
    published += [db.publish(ordering_key="key") for _ in range(3)]
    db.execute("SELECT webhooks.set_control(%s, true)", control)
    assert abs(signed_at(receiver.wait(6)[-1]) - clock.time()) < 30
    assert stays(lambda: receiver.event_ids() == published)


def test_an_event_from_before_the_worker_has_started_again_reaches_older_subscriptions(db, clock, receiver):
    db.subscribe(receiver.url)
    db.cluster.settings["webhooks.enabled"] = False  # which keeps the worker from moving the clock on
    restart_earlier(db, clock)
    event = db.publish()
    db.cluster.set({"webhooks.enabled": True})
    assert receiver.wait()[0].json["id"] == event


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_order_holds_across_a_restart_before_the_worker_has_started(db, clock, receiver, mode):
    db.subscribe(receiver.url, ordered=True)
    db.execute("SELECT webhooks.set_control('relay', false)")
    published = [db.publish(ordering_key="key")]
    step(db, clock, -300)
    db.cluster.restart({"webhooks.enabled": False}, mode=mode)
    published.append(db.publish(ordering_key="key"))
    db.cluster.set({"webhooks.enabled": True})
    db.execute("SELECT webhooks.set_control('relay', true)")
    receiver.wait(2)
    assert receiver.event_ids() == published


def test_a_replay_from_before_such_a_restart_is_not_late(db, clock, make_receiver):
    receiver = make_receiver(409, 200)
    db.subscribe(receiver.url)
    db.publish()
    db.wait_deliveries("dead")
    step(db, clock, 100)
    db.execute("SELECT webhooks.set_control('delivery', false), webhooks.replay(tenant => 'default')")
    restart_earlier(db, clock)
    db.execute("SELECT webhooks.set_control('delivery', true)")
    db.wait_deliveries("succeeded")


@pytest.mark.parametrize("seconds", [300, 7200])
def test_a_subscription_from_before_the_step_keeps_its_deliveries(db, clock, receiver, seconds):
    """A change that the worker has not read yet makes it look for deliveries of an earlier holder of the id."""
    subscription = db.subscribe(receiver.url, paused=True)
    restart_earlier(db, clock, seconds)
    db.sender_pid()
    event_id = db.publish()
    db.wait_deliveries("pending")
    db.cluster.set({"webhooks.enabled": False})
    db.restart_worker()
    db.execute("SELECT webhooks.resume(%s)", subscription.id)
    db.wait("SELECT NOT EXISTS (TABLE webhooks._change)")
    db.cluster.set({"webhooks.enabled": True})
    assert db.wait_deliveries("succeeded")[0].event_id == event_id


def test_an_overlap_runs_on_while_the_server_is_down_after_a_step_back(db, clock, receiver):
    subscription = db.subscribe(receiver.url)
    step(db, clock, -300)
    db.execute("SELECT webhooks.rotate(%s, '1 minute')", subscription.id)
    db.cluster.stop()
    clock.set(-200)
    db.cluster.start()
    db.publish()
    assert len(receiver.wait()[0].headers["Webhook-Signature"].split()) == 1

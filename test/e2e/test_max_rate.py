"""webhooks.max_rate, and how far the relay works ahead of what can be sent."""

import time

RATE = 100


def count(db, view):
    return db.value(f"SELECT count(*) FROM webhooks.{view}")


def test_sending_and_relay_keep_to_it_and_the_views_say_so(db, receiver):
    db.cluster.set({"webhooks.max_rate": RATE})
    db.subscribe(receiver.url)
    db.subscribe(receiver.url)
    started = time.monotonic()
    db.publish_many(500)
    last = db.publish()
    receiver.wait(RATE // 2)
    assert max(len(receiver.requests), count(db, "deliveries")) <= RATE * (time.monotonic() - started + 0.25)

    db.wait("SELECT (waiting_on -> 'max_rate')::int > 100 AND held = 0 FROM webhooks.queue_health")
    db.wait("SELECT bool_and(waiting_on = 'max_rate') FROM webhooks.subscription_health")
    db.wait("SELECT detail ~ 'max_rate' FROM webhooks.explain(%s)", last)
    assert db.value("SELECT bool_and(ok) FROM webhooks.readiness()")

    db.cluster.set({"webhooks.max_rate": None})
    db.wait_deliveries("succeeded", 1002)
    assert db.value("SELECT bool_and(waiting_on IS NULL) FROM webhooks.subscription_health")


def test_tenants_share_it_by_weight_whatever_their_fan_out(db, receiver):
    db.cluster.set({"webhooks.max_rate": 2 * RATE})
    db.execute("INSERT INTO webhooks.tenants (tenant, weight) VALUES ('heavy', 2)")
    for tenant in ["narrow", "heavy", "quiet"] + ["wide"] * 20:
        db.subscribe(receiver.url, tenant=tenant)
    with db.transaction():
        for tenant in ("narrow", "heavy", "wide"):
            db.publish_many(3000, tenant=tenant)
    receiver.wait(500)
    db.publish(tenant="quiet")
    db.wait("SELECT count(*) FROM webhooks.attempts WHERE tenant = 'quiet'")
    sent = dict(db.rows("SELECT tenant, count(*) FROM webhooks.attempts GROUP BY 1"))
    assert sent["narrow"] < 1500
    assert 1.5 < sent["heavy"] / sent["narrow"] < 2.5
    assert 0.6 < sent["wide"] / sent["narrow"] < 1.5


def test_replays_and_purging_keep_to_it(db, receiver):
    subscription = db.subscribe(receiver.url)
    db.publish_many(2500)
    db.wait_deliveries("succeeded", 2500)
    db.cluster.set({"webhooks.max_rate": 1})
    started = time.monotonic()
    db.execute("SELECT webhooks.replay(subscription_id => %s, since => '-infinity', include => 'all')",
               subscription.id)
    db.wait("SELECT count(*) FROM webhooks.deliveries WHERE waiting_on = 'max_rate'")
    assert len(receiver.requests) - 2500 <= time.monotonic() - started + 2

    db.execute("SELECT webhooks.discard(subscription_id => %s, pending => true)", subscription.id)
    db.cluster.set({"webhooks.delivery_retention": "1 ms"})
    db.wait("SELECT count(*) < 2500 FROM webhooks.events")
    db.wait_turn()
    assert count(db, "events") > 1000
    db.cluster.set({"webhooks.max_rate": None})
    db.wait("SELECT count(*) = 0 FROM webhooks.events")


def test_a_held_tenant_s_backlog_is_not_late_and_comes_whole_after_a_resume(db, receiver):
    db.cluster.set({"webhooks.max_rate": RATE})
    subscription = db.subscribe(receiver.url, paused=True)
    db.publish_many(3000)
    db.wait("SELECT pending > 0 FROM webhooks.queue_health")
    assert db.value("SELECT outbox_depth > 0 AND oldest_age = '0' FROM webhooks.queue_health")
    resumed = db.value("SELECT clock_timestamp() - interval '1 ms'")
    db.execute("SELECT webhooks.resume(%s)", subscription.id)
    db.wait("SELECT oldest_age > '0' FROM webhooks.queue_health")
    assert db.value("SELECT oldest_age <= clock_timestamp() - %s FROM webhooks.queue_health", resumed)
    db.cluster.set({"webhooks.max_rate": None})
    db.wait_deliveries("succeeded", 3000)
    assert len(receiver.requests) == 3000


def test_held_backlogs_leave_the_rate_to_those_that_can_be_sent(db, receiver):
    db.cluster.set({"webhooks.max_rate": 4 * RATE})
    db.subscribe(receiver.url)
    for n in range(9):
        db.subscribe(receiver.url, tenant=f"held {n}", paused=True)
    with db.transaction():
        db.publish_many(1000)
        for n in range(9):
            db.publish_many(400, tenant=f"held {n}")
    receiver.wait(200)
    assert db.value("SELECT count(*) FILTER (WHERE tenant <> 'default') * 2 < count(*) FROM webhooks.events")


def test_a_fraction_is_refused_rather_than_rounded_to_no_limit(db):
    assert "whole number" in db.error("ALTER SYSTEM SET webhooks.max_rate = 0.4").message_hint


def test_only_a_control_that_stops_sending_takes_its_place_as_the_reason(db, receiver):
    shown = """SELECT ARRAY[q.waiting_on ? 'max_rate', s.waiting_on IS NOT DISTINCT FROM 'max_rate']
               FROM webhooks.queue_health q, webhooks.subscription_health s"""
    db.cluster.set({"webhooks.max_rate": RATE})
    db.subscribe(receiver.url)
    db.execute("SELECT webhooks.set_control('test', false)")
    db.publish_many(5000)
    db.wait(f"SELECT ({shown}) = '{{t,t}}'")
    db.execute("SELECT webhooks.set_control('delivery', false)")
    assert db.value(shown) == [False, False]

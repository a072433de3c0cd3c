"""Rate limits, as the receiver counts them."""

import pytest

from harness import Reply, stays

SCOPES = ["subscription", "event_type", "tenant"]


def limit(db, url, scope, count, period):
    """Returns a function that lifts the limit."""
    if scope == "tenant":
        db.execute("INSERT INTO webhooks.tenants (tenant, rate_limit, rate_period) VALUES ('default', %s, %s)",
                   count, period)
        db.subscribe(url)
        return lambda: db.execute("DELETE FROM webhooks.tenants")
    subscription = db.subscribe(url, rate_limit=count, rate_period=period, rate_scope=scope)
    return lambda: db.update(subscription.id, rate_limit=None)


def shortest_span(requests, count):
    """The shortest time in which more than `count` arrived."""
    times = sorted(request.time for request in requests)
    return min(last - first for first, last in zip(times, times[count:]))


def wait_limited(db, count):
    db.wait("SELECT count(*) = %s FROM webhooks.deliveries WHERE waiting_on = 'rate_limit'", count)


@pytest.mark.parametrize("scope", SCOPES)
def test_no_period_holds_more_than_the_limit_and_no_attempt_is_used(db, receiver, scope):
    limit(db, receiver.url, scope, 5, "300 ms")
    db.publish()
    receiver.wait()
    db.publish_many(14)
    assert {delivery.attempts for delivery in db.wait_deliveries("succeeded", 15)} == {1}
    assert len(receiver.requests) == 15
    assert shortest_span(receiver.requests, 5) >= 0.3


def test_a_restart_allows_no_second_burst(db, make_receiver):
    """A short period is sat out, and a long one is remembered."""
    receivers = {}
    for scope in SCOPES:
        for seconds in (2, 3600):
            tenant = f"{scope} {seconds}"
            receivers[tenant] = make_receiver()
            rate = {"rate_limit": 3, "rate_period": f"{seconds} s"}
            if scope == "tenant":
                db.execute("INSERT INTO webhooks.tenants (tenant, rate_limit, rate_period) VALUES (%s, %s, %s)",
                           tenant, *rate.values())
            db.subscribe(receivers[tenant].url, tenant=tenant,
                         **({} if scope == "tenant" else {"rate_scope": scope, **rate}))
            db.publish_many(3, tenant=tenant)
    db.wait_deliveries("succeeded", 18)
    db.restart_worker()
    for tenant in receivers:
        db.publish(tenant=tenant)

    db.wait_deliveries("succeeded", 21)
    for scope in SCOPES:
        assert shortest_span(receivers[f"{scope} 2"].requests, 3) >= 2, scope
        assert len(receivers[f"{scope} 3600"].requests) == 3, scope


@pytest.mark.parametrize("scope", SCOPES)
def test_limited_work_is_held_until_the_limit_is_lifted(db, receiver, scope):
    lift = limit(db, receiver.url, scope, 2, "1 hour")
    db.publish_many(6)
    db.wait_deliveries("succeeded", 2)
    wait_limited(db, 4)
    assert db.row("SELECT held, oldest_age = '0' FROM webhooks.queue_health") == (4, True)
    assert len(receiver.requests) == 2
    lift()
    assert {delivery.attempts for delivery in db.wait_deliveries("succeeded", 6)} == {1}


def test_each_event_type_has_its_own_limit(db, receiver):
    limit(db, receiver.url, "event_type", 2, "1 hour")
    for event_type in ("a", "b"):
        db.publish_many(50, event_type)
    wait_limited(db, 96)
    assert sorted(request.json["type"] for request in receiver.wait(4)) == ["a", "a", "b", "b"]


def test_a_tenants_subscriptions_share_its_limit_and_no_other_tenant_does(db, receiver):
    limit(db, f"{receiver.origin}/limited", "tenant", 4, "1 hour")
    db.subscribe(f"{receiver.origin}/limited")
    db.subscribe(f"{receiver.origin}/free", tenant="free")
    db.publish_many(10)
    db.publish_many(10, tenant="free")
    db.wait_deliveries("succeeded", 14)
    wait_limited(db, 16)
    assert [request.path for request in receiver.requests].count("/limited") == 4


@pytest.mark.parametrize("reply", [Reply(429), Reply(503, {"Retry-After": "1"})], ids=["429", "retry-after"])
def test_pushing_back_slows_the_whole_subscription(db, make_receiver, reply):
    receiver = make_receiver(reply, 200)
    db.subscribe(receiver.url, max_concurrency=1)
    db.publish_many(3)
    refused, following = receiver.wait(2)[:2]
    assert following.json["id"] != refused.json["id"]
    assert following.time - refused.time >= 1


def test_retry_after_outlasts_a_restart_but_not_retry_now(db, make_receiver):
    receiver = make_receiver(Reply(429, {"Retry-After": "600"}), 200)
    subscription = db.subscribe(receiver.url)
    db.publish()
    db.wait("SELECT attempts = 1 FROM webhooks.deliveries")
    db.restart_worker()
    db.publish()
    assert [delivery.waiting_on for delivery in db.wait_deliveries("pending", 2)] == ["backoff", "retry_after"]
    assert stays(lambda: len(receiver.requests) == 1)

    assert db.value("SELECT webhooks.retry_now(%s)", subscription.id) == 1
    db.wait_deliveries("succeeded", 2)

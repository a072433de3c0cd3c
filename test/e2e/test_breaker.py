"""The circuit breaker: opening, probes, recovery and disabling."""

import pytest

from harness import Reply


def open_breaker(db, receiver, backlog, **columns):
    subscription = db.subscribe(receiver.url, **columns)
    db.publish_many(backlog)
    db.wait("SELECT breaker_opened_at IS NOT NULL FROM webhooks.subscription_health")
    return subscription


def test_an_outage_costs_probes_and_ends_with_the_backlog_delivered_gently(db, make_receiver):
    receiver = make_receiver(503)
    open_breaker(db, receiver, 200, retry_base="50 ms", max_attempts=4)
    db.wait("SELECT count(*) >= 4 FROM webhooks.attempts WHERE number IS NULL")
    probes = db.column("SELECT started_at FROM webhooks.attempts WHERE number IS NULL ORDER BY 1")
    assert (probes[3] - probes[2]).total_seconds() >= 0.4
    assert db.value("SELECT sum(attempts) FROM webhooks.deliveries") < 10 + 32
    assert db.row("SELECT waiting_on, oldest_age = '0' FROM webhooks.queue_health") == ({"breaker": 200}, True)

    beside = []
    receiver.answer(lambda request: beside.append(receiver.in_flight) or Reply(delay=0.05))
    db.wait_deliveries("succeeded", 200)
    assert beside[0] == 1 and max(beside[:5]) <= 2 and max(beside) > 8
    assert db.row("SELECT breaker_opened_at, failing_since FROM webhooks.subscription_health") == (None, None)


def test_a_few_bad_deliveries_do_not_open_it(db, make_receiver):
    receiver = make_receiver(500)
    db.subscribe(receiver.url, retry_base="1 ms", retry_cap="1 ms")
    db.publish_many(9)
    db.wait_deliveries("dead", 9)
    assert len(receiver.requests) == 9 * 8
    assert db.value("SELECT breaker_opened_at FROM webhooks.subscription_health") is None


@pytest.mark.parametrize("call", ["retry_now", "resume"])
def test_a_user_can_close_it(db, make_receiver, call):
    receiver = make_receiver(500)
    subscription = open_breaker(db, receiver, 30, retry_base="1 hour", max_concurrency=1)
    receiver.answer(200)
    db.execute(f"SELECT webhooks.{call}(%s)", subscription.id)
    assert db.value("SELECT breaker_opened_at FROM webhooks.subscription_health") is None

    retried = 10 if call == "retry_now" else 0
    db.wait_deliveries("succeeded", 20 + retried)
    assert db.value("SELECT count(*) FROM webhooks.deliveries WHERE waiting_on = 'backoff'") == 10 - retried


def age_failure_by_five_days(db):
    db.execute("SELECT webhooks.set_control('delivery', false)")
    db.wait("SELECT in_flight = 0 FROM webhooks.workers")
    pid = db.worker_pid()
    with db.transaction():
        db.execute("UPDATE webhooks._health SET failing_since = failing_since - interval '5 days'")
        db.execute("SELECT pg_terminate_backend(%s, 10000)", pid)
    db.execute("SELECT webhooks.set_control('delivery', true)")


@pytest.mark.parametrize("status", [308, 405])
def test_answers_that_are_not_retried_show_as_failing_and_disable_after_five_days(db, make_receiver, status):
    db.subscribe(make_receiver(status).url)
    db.publish_many(12)
    assert {delivery.attempts for delivery in db.wait_deliveries("dead", 12)} == {1}
    db.wait("SELECT failing_since IS NOT NULL FROM webhooks.subscription_health")
    assert db.row("SELECT state, breaker_opened_at FROM webhooks.subscription_health") == ("active", None)

    age_failure_by_five_days(db)
    db.publish()
    db.wait("SELECT (state, state_reason) = ('disabled', 'failing') FROM webhooks.subscriptions")


def test_it_stays_open_over_a_restart_and_five_days_of_failure_disable(db, make_receiver):
    receiver = make_receiver(500)
    subscription = open_breaker(db, receiver, 30, retry_base="200 ms", max_concurrency=1)
    attempts = db.value("SELECT sum(attempts) FROM webhooks.deliveries")
    age_failure_by_five_days(db)

    db.wait("SELECT (state, state_reason) = ('disabled', 'failing') FROM webhooks.subscriptions")
    assert db.row("SELECT count(*), sum(attempts) FROM webhooks.deliveries WHERE waiting_on = 'disabled'") == (
        30, attempts)
    receiver.answer(200)
    db.execute("SELECT webhooks.resume(%s)", subscription.id)
    db.wait_deliveries("succeeded", 30)

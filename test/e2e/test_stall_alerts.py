"""Monitoring does not stay green while nothing is delivered. The clock is set forward instead of waiting.

Other stalls show elsewhere: after a step of the clock in test_clock.py, with too few processes in
test_installation.py, and when the views do not answer in monitoring/rules_test.yml.
"""

import pytest

from harness import Authority, Reply, free_port, wait_until
from harness.processes import set_limit
from harness.specimen import readiness

FIRING = "SELECT firing FROM webhooks.alerts WHERE name = %s"


@pytest.fixture
def db(clock, make_cluster):
    return make_cluster(environment=clock.environment).create_database()


@pytest.mark.parametrize("cause", ["dns", "connect", "tls"])
def test_an_outage_for_everyone_outlasts_the_other_alerts(db, clock, make_receiver, cause):
    untrusted = Authority().issue("a.hooks.test") if cause == "tls" else None
    url = make_receiver(host="a.hooks.test", certificate=untrusted).url
    if cause == "dns":
        db.cluster.dns.set("a.hooks.test", "SERVFAIL")
    elif cause == "connect":
        url = f"https://127.0.0.1:{free_port()}/"
    for tenant in "abc":
        db.subscribe(url, tenant=tenant, resolve=False, retry_base="24 hours", retry_cap="24 hours")
        db.publish_many(20, tenant=tenant)
    db.wait("SELECT held = 60 AND in_flight = 0 FROM webhooks.queue_health, webhooks.workers")
    db.wait("SELECT NOT firing FROM webhooks.alerts WHERE name = 'no_success'")
    for offset in (660, 7200):
        clock.set(offset)
        db.wait(FIRING, "no_success")
    assert db.column("SELECT name FROM webhooks.alerts WHERE firing") == ["no_success"]
    assert 'webhooks_alert_firing{name="no_success"} 1' in db.value("SELECT webhooks.metrics()")

    db.subscribe(make_receiver().url)
    db.publish()
    db.wait("SELECT NOT EXISTS (SELECT FROM webhooks.alerts WHERE name = 'no_success')")


def test_work_that_finds_every_slot_taken_ages(db, clock, receiver, make_receiver):
    db.cluster.set({"webhooks.max_concurrency": 1})
    hanging = make_receiver(Reply(hang=True))
    db.subscribe(hanging.url, tenant="slow", timeout="60 s")
    db.subscribe(receiver.url)
    db.publish(tenant="slow")
    hanging.wait()
    db.publish()
    db.wait_deliveries("pending", 2)
    clock.set(730)
    db.wait(FIRING, "queue_age")
    assert db.value("SELECT oldest_age > '12 minutes' FROM webhooks.tenant_health WHERE tenant = 'default'")
    assert not receiver.requests


def test_a_sender_that_can_open_no_socket(db, receiver):
    db.subscribe(receiver.url)
    set_limit(db.sender_pid(), "nofile", 3)
    db.publish()
    wait_until(lambda: "sender" in readiness(db))
    assert not receiver.requests

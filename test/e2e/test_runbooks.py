"""Runs every SQL block of docs/runbooks.md in psql, in the situation that its runbook describes."""

import re

import pytest

from harness import TOP, new_master_key

SECTIONS = re.split(r"^## (.*)\n", (TOP / "docs/runbooks.md").read_text(), flags=re.MULTILINE)[1:]
RUNBOOKS = {"test_" + "_".join(re.findall(r"\w+", title.lower())): re.findall(r"```sql\n(.*?)```", text, re.S)
            for title, text in zip(SECTIONS[::2], SECTIONS[1::2])}


@pytest.fixture
def step(request, cluster, db):
    """Runs the next block of the test's runbook, or the last one `again`. Variables carry over."""
    blocks = list(RUNBOOKS[request.node.name])
    operator = cluster.create_role("webhooks_manager", "webhooks_operator")
    variables, done = {}, []

    def run(superuser=False, again=False, **more):
        variables.update(more)
        done.append(done[-1] if again else blocks.pop(0))
        return cluster.run("psql", "-XAt", "-d", db.name, "-U", "postgres" if superuser else operator,
                           "-vON_ERROR_STOP=1", *(f"-v{name}={value}" for name, value in variables.items()),
                           input=done[-1])

    yield run
    assert not blocks, "the test left blocks of the runbook unused"


def secret_in(output):
    return re.search(r"whsec_[^|\s]+", output)[0]


def test_each_runbook_has_a_test():
    assert RUNBOOKS and RUNBOOKS.keys() <= globals().keys()


def test_a_compromised_signing_key(db, receiver, verifiers, step):
    old = db.subscribe(receiver.url)
    db.publish()
    [delivery] = db.wait_deliveries("succeeded")
    secret = secret_in(step(subscription=old.id, since="yesterday"))
    step()
    challenge = db.wait_deliveries("succeeded", 2)[1]
    review = step(challenge=challenge.id)
    assert review.startswith("succeeded|200") and "|rotate|" in review and old.key_id in review
    step(delivery=delivery.id)
    again = receiver.wait(3)[2]
    assert again.headers["webhook-id"] == delivery.id
    assert verifiers.accepts(again, secret) and not verifiers.accepts(again, old.secret)


def test_a_backlog(db, receiver, step):
    subscription = db.subscribe(receiver.url, rate_limit=1, rate_period="1 hour")
    db.publish_many(5, "wanted")
    db.publish("mistake", deliver_at="tomorrow")
    db.wait("SELECT held = 4 AND pending = 4 FROM webhooks.queue_health")
    assert "default|1|4|4|" in step()
    assert step(tenant="default").startswith(f"{subscription.id}|4|rate_limit")
    step(subscription=subscription.id)
    db.wait_deliveries("succeeded", 5)
    assert step(type="mistake").split() == ["1", "1"]
    assert db.value("SELECT outbox_depth + pending FROM webhooks.queue_health") == 0


def test_a_bad_event_for_many_tenants(db, receiver, step):
    for tenant in ("a", "b", "c"):
        db.subscribe(receiver.url, tenant=tenant, paused=True)
        db.publish("mistake", tenant=tenant)
        db.publish(id="good", tenant=tenant)
    db.publish(id="bad", tenant="a")
    db.publish(id="bad", tenant="b")
    db.publish(id="bad", tenant="without subscriptions", deliver_at="tomorrow")
    db.wait_deliveries("pending", 8)
    assert step(type="mistake", since="yesterday") == "3\n"
    assert step(event="bad").split() == ["1"] * 3
    assert db.column("SELECT event_id FROM webhooks.deliveries WHERE state = 'pending'") == ["good"] * 3


def test_every_request_fails(db, dns, make_receiver, step):
    receiver = make_receiver(host="a.hooks.test")
    db.subscribe(receiver.url, retry_base="1 hour", resolve=False)
    db.subscribe(receiver.url, max_attempts=1, resolve=False)
    dns.set("a.hooks.test", "SERVFAIL")
    db.publish()
    db.wait("SELECT count(failing_since) = 2 FROM webhooks.subscription_health")
    assert step().startswith("dns||2|")
    dns.reset()
    step(since="yesterday")
    db.wait_deliveries("succeeded", 2)


def test_one_failing_destination(db, make_receiver, step):
    failing, gone = make_receiver(503, 200), make_receiver(410, 200)
    subscriptions = [db.subscribe(receiver.url, retry_base="1 hour").id for receiver in (failing, gone)]
    db.publish()
    db.wait("SELECT bool_and(failing_since IS NOT NULL OR state = 'disabled') FROM webhooks.subscription_health")
    assert {line.split("|")[0] for line in step().splitlines()} == set(subscriptions)
    shown = step(subscription=subscriptions[0])
    assert "|503|" in shown and "answered with status 503" in shown
    step()
    db.wait_deliveries("succeeded", 2)
    step(subscription=subscriptions[1], again=True)
    db.wait_deliveries("succeeded", 4)


def test_a_customer_back_from_an_outage(db, make_receiver, step):
    receiver = make_receiver(410, 200)
    subscription = db.subscribe(receiver.url)
    events = [db.publish()]
    db.wait_deliveries("dead")
    events.append(db.publish())
    db.wait_deliveries("pending")
    assert step(subscription=subscription.id, since="yesterday").startswith("disabled|http_410|1|1")
    db.wait_deliveries("succeeded", 2)
    assert step() == "2\n"
    receiver.wait(5)
    assert receiver.event_ids()[3:] == events


def test_a_lost_master_key(cluster, db, receiver, verifiers, step):
    subscription = db.subscribe(receiver.url)
    db.execute("SELECT webhooks.set_headers(%s, %s)", subscription.id, {"Authorization": "old"})
    cluster.write_keyring(new_master_key())
    lost = step(superuser=True).splitlines()[1].split("|")[0]
    cluster.reload()
    db.publish()
    db.wait("SELECT waiting_on = 'master_key' FROM webhooks.deliveries")
    secret = secret_in(step(lost=lost))
    step(subscription=subscription.id, headers='{"Authorization": "new"}')
    [request] = receiver.wait()
    assert verifiers.accepts(request, secret) and request.headers["Authorization"] == "new"
    assert db.wait_deliveries("succeeded")[0].attempts == 1


def test_where_is_my_webhook(db, receiver, step):
    subscription = db.subscribe(receiver.url, tenant="acme")
    event = db.publish(tenant="acme")
    [delivery] = db.wait_deliveries("succeeded")
    explained, attempt = step(tenant="acme", event=event).splitlines()
    assert explained.startswith(f"{subscription.id}|{delivery.id}|sent|") and "|200|" in attempt
    assert step() == "0|0|0|1|0|0|\n"


def test_erasure(cluster, db, receiver, step):
    def files_holding_it():
        db.execute("CHECKPOINT")
        folder = cluster.data_dir / db.value("SELECT pg_relation_filepath('webhooks.outbox')")
        return [path for path in folder.parent.iterdir() if b"private-marker" in path.read_bytes()]

    db.subscribe(receiver.url, paused=True)
    db.publish(payload={"name": "private-marker"}, subject="ann")
    db.publish(payload={"name": "private-marker"}, subject="ann", deliver_at="tomorrow")
    db.wait_deliveries("pending")
    assert files_holding_it()
    assert step(tenant="default", subject="ann").startswith("2\n")
    assert db.column("SELECT state FROM webhooks.deliveries") == ["discarded"]
    step(superuser=True)
    assert not files_holding_it()


def test_staged_rollout(db, receiver, step):
    db.publish("shadow", tenant="acme")
    db.wait("SELECT count(*) FROM webhooks.events")
    assert step(tenant="acme", url=receiver.url) == "shadow|1\n"
    step()
    receiver.wait()
    db.publish("before", tenant="acme")
    cutover = db.value("SELECT clock_timestamp()")
    db.publish("after", tenant="acme")
    db.wait("SELECT count(*) = 2 FROM webhooks.deliveries WHERE waiting_on = 'paused'")
    subscription = db.value("SELECT id FROM webhooks.subscriptions")
    step(subscription=subscription, cutover=cutover)
    db.wait_deliveries("succeeded", 2)
    assert [request.json["type"] for request in receiver.requests] == ["webhooks.test", "after"]

    db.execute("SELECT webhooks.pause(%s)", subscription)
    owed = db.publish(tenant="acme")
    db.wait_deliveries("pending")
    assert step().split() == [f"{owed}|{subscription}"]


def test_before_going_live(cluster, db, receiver, step):
    db.subscribe(receiver.url)
    db.publish()
    db.wait_deliveries("succeeded")
    failed = [line for line in step(superuser=True).splitlines() if not line.endswith("|t")]
    assert failed == ["loopback is refused|f", "commits are durable|f"]

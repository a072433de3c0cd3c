"""An event is sent if and only if its transaction commits, to the subscriptions that it matches."""

import base64
import itertools
import json
import os
import re
import signal
import time
from datetime import datetime

import pytest

from harness import wait_until

SWEEP_GAP = 1  # seconds, at the least, between the worker's searches for rows that nobody told it of


def settled_ids(db, receiver):
    """The ids that arrived, once an event published after all the others has been delivered."""
    last = db.publish()
    wait_until(lambda: last in receiver.event_ids())
    db.wait_drained()
    return sorted(event_id for event_id in receiver.event_ids() if event_id != last)


def test_a_committed_event_arrives_signed_and_is_recorded(db, make_receiver, verifiers):
    receiver = make_receiver(host="hooks.test")
    subscription = db.subscribe(f"{receiver.url}?token=1")
    event_id = db.publish("invoice.paid", '{"id": 7}', version="2")

    [request] = receiver.wait()
    [delivery] = db.wait_deliveries("succeeded")
    [event] = db.rows("SELECT * FROM webhooks.events")
    [attempt] = db.rows("SELECT * FROM webhooks.attempts")
    version = db.value("SELECT extversion FROM pg_extension WHERE extname = 'webhooks'")

    assert verifiers.accepts(request, subscription.secret)
    assert not verifiers.accepts(request, "whsec_" + base64.b64encode(bytes(32)).decode())
    assert (request.method, request.path) == ("POST", "/hook?token=1")
    timestamp = request.json["timestamp"]
    assert request.body.decode() == (f'{{"id":"{event_id}","type":"invoice.paid","version":"2",'
                                     f'"timestamp":"{timestamp}","data":{{"id": 7}}}}')
    assert datetime.fromisoformat(timestamp) == event.created_at
    expected = {"Content-Type": "application/json", "User-Agent": f"webhooks/{version}",
                "Webhook-Id": delivery.id, "Webhook-Key-Id": subscription.key_id,
                "Webhook-Attempt-Id": attempt.id, "Event-Type": "invoice.paid", "Event-Version": "2"}
    assert {name: request.headers[name] for name in expected} == expected
    assert re.fullmatch(r"dlv_[A-Za-z0-9_-]{12,100}", delivery.id)
    assert event_id.startswith("evt_") and subscription.id.startswith("sub_")
    assert (delivery.event_id, delivery.subscription_id, delivery.tenant, delivery.attempts,
            delivery.last_status) == (event_id, subscription.id, "default", 1, 200)
    assert (attempt.delivery_id, attempt.number, attempt.key_ids, attempt.status, attempt.error) == (
        delivery.id, 1, [subscription.key_id], 200, None)


def test_a_secret_that_encode_has_broken_into_lines_verifies(db, receiver, verifiers):
    key = bytes(range(256))
    secret = "whsec_" + base64.b64encode(key).decode()
    wrapped = db.value("SELECT 'whsec_' || encode(%s, 'base64')", key)
    assert "\n" in wrapped and db.subscribe(receiver.url, secret=wrapped).secret == secret
    db.publish()
    assert verifiers.accepts(receiver.wait()[0], secret)


def test_rollbacks_and_savepoints(db, receiver):
    db.subscribe(receiver.url)
    db.execute("BEGIN")
    db.publish(id="rolled-back")
    db.execute("ROLLBACK; BEGIN")
    db.publish(id="before")
    db.execute("SAVEPOINT undone")
    db.publish(id="undone")
    db.execute("ROLLBACK TO undone; SAVEPOINT kept")
    db.publish(id="released")
    db.execute("RELEASE kept; COMMIT")
    assert settled_ids(db, receiver) == ["before", "released"]


def test_copy_multi_row_inserts_and_triggers_publish(db, receiver):
    db.subscribe(receiver.url)
    with db.connection.cursor().copy("COPY webhooks.outbox (id, type, payload) FROM STDIN") as copy:
        for n in range(100):
            copy.write_row((f"copy{n:03}", "a", "{}"))
    db.execute("""
        INSERT INTO webhooks.outbox (id, type, payload) VALUES ('row1', 'a', '1'), ('row2', 'a', '[]'::jsonb);
        CREATE TABLE invoice (id text);
        CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO webhooks.outbox (id, type, payload) SELECT NEW.id, 'a', to_json(NEW);
            RETURN NULL;
        END $$;
        CREATE TRIGGER announce AFTER INSERT ON invoice FOR EACH ROW EXECUTE FUNCTION announce();
        INSERT INTO invoice VALUES ('trigger')""")
    assert settled_ids(db, receiver) == [*(f"copy{n:03}" for n in range(100)), "row1", "row2", "trigger"]


def test_a_prepared_transaction_sends_when_it_commits(db, receiver):
    db.subscribe(receiver.url)
    for name in ("kept", "abandoned"):
        db.execute("BEGIN")
        db.publish(id=name)
        db.execute("PREPARE TRANSACTION %s", name)
    assert settled_ids(db, receiver) == []

    other = db.connect()
    other.execute("ROLLBACK PREPARED 'abandoned'")
    other.execute("COMMIT PREPARED 'kept'")
    receiver.wait(2)
    assert receiver.event_ids()[1:] == ["kept"]


def test_a_late_commit_is_not_passed_over(db, receiver):
    db.subscribe(receiver.url)
    slow = db.connect()
    with slow.transaction():
        slow.publish(id="first")
        db.publish(id="second")
        db.wait_deliveries("succeeded")
    receiver.wait(2)
    assert receiver.event_ids() == ["second", "first"]


def by_insert(db, other, event_id):
    db.publish(id=event_id)


def by_copy(db, other, event_id):
    with db.connection.cursor().copy("COPY webhooks.outbox (id, type, payload) FROM STDIN") as copy:
        copy.write_row((event_id, "a", "{}"))


def by_asynchronous_commit(db, other, event_id):
    db.execute("SET synchronous_commit = off")
    db.publish(id=event_id)


def by_prepared_transaction(db, other, event_id):
    db.execute("BEGIN")
    db.publish(id=event_id)
    db.execute("PREPARE TRANSACTION 'p'")
    other.execute("COMMIT PREPARED 'p'")


def by_late_commit(db, other, event_id):
    with db.transaction():
        db.publish(id=event_id)
        other.wait("SELECT true FROM webhooks.events WHERE id = %s", other.publish())


@pytest.mark.parametrize("publish", [by_insert, by_copy, by_asynchronous_commit, by_prepared_transaction,
                                     by_late_commit])
def test_a_commit_is_found_without_the_sweep(db, receiver, publish):
    """One sweep cannot find both an event and one published after its arrival. Any quick pair is proof."""
    other, numbers = db.connect(), itertools.count()

    def two_arrive_within_one_gap():
        start = time.monotonic()
        for event_id in (f"e{next(numbers)}" for _ in range(2)):
            publish(db, other, event_id)
            wait_until(lambda: event_id in receiver.event_ids(), what=event_id)
        return time.monotonic() - start < SWEEP_GAP

    db.subscribe(receiver.url)
    # A worker that has just started sweeps out of turn.
    db.publish()
    db.wait_drained()
    wait_until(two_arrive_within_one_gap, what="two events in a row between sweeps")


def test_fan_out_follows_tenant_and_type(db, receiver):
    for path, tenant, types in [("all", "a", ["*"]), ("invoices", "a", ["invoice.*", "invoice.paid"]),
                                ("exact", "a", ["invoice.paid", "user_created"]), ("other", "b", ["*"])]:
        db.subscribe(f"{receiver.origin}/{path}", tenant=tenant, event_types=types)
    for event_type in ("invoice.paid", "invoice.line.added", "invoices", "Invoice.paid", "userXcreated"):
        db.publish(event_type, tenant="a")
    db.publish("unwanted", tenant="c")
    db.execute("SET webhooks.tenant = 'b'")
    db.publish("invoice.paid")

    db.wait_drained()
    assert sorted((request.path, request.json["type"]) for request in receiver.requests) == [
        ("/all", "Invoice.paid"), ("/all", "invoice.line.added"), ("/all", "invoice.paid"),
        ("/all", "invoices"), ("/all", "userXcreated"), ("/exact", "invoice.paid"),
        ("/invoices", "invoice.line.added"), ("/invoices", "invoice.paid"), ("/other", "invoice.paid")]
    assert len({request.headers["Webhook-Id"] for request in receiver.requests}) == 9


def test_a_subscription_gets_every_event_inserted_after_it_commits(db, receiver):
    for n in range(20):
        db.subscribe(receiver.url, event_types=[f"type{n}"])
        db.publish(f"type{n}")
    assert len(receiver.wait(20)) == 20


@pytest.mark.parametrize("same, other", [("same", "other"), (f"evt_03txHyLfwO{'a' * 14}", f"evt_03txHyLfwO{'b' * 14}")],
                         ids=["chosen", "generated in one microsecond"])
def test_a_repeated_id_is_dropped_within_its_tenant(db, receiver, same, other):
    for tenant in ("a", "b"):
        db.subscribe(f"{receiver.origin}/{tenant}", tenant=tenant)
    db.execute(f"""INSERT INTO webhooks.outbox (id, tenant, type, payload)
                   VALUES ('{same}', 'a', 't', '1'), ('{same}', 'a', 't', '2'), ('{same}', 'b', 't', '3')""")
    db.wait_deliveries("succeeded", 2)
    db.publish("t", "4", id=same, tenant="a")
    db.publish("t", "5", id=other, tenant="a")
    db.wait_drained()
    assert sorted((r.path, r.json["data"]) for r in receiver.requests) == [("/a", 1), ("/a", 5), ("/b", 3)]


def test_each_database_delivers_its_own_events(cluster, receiver):
    databases = [cluster.create_database() for _ in range(3)]
    for db in databases:
        db.subscribe(f"{receiver.origin}/{db.name}")
        db.publish(id=db.name)
    assert sorted((r.path, r.json["id"]) for r in receiver.wait(3)) == sorted(
        (f"/{db.name}", db.name) for db in databases)
    assert len({db.worker_pid() for db in databases}) == 3


def test_an_invalid_row_is_refused_with_a_hint(db):
    for column, value in [("type", "has space"), ("type", ""), ("type", None), ("type", "webhooks.forged"),
                          ("type", "t" * 256), ("payload", None), ("id", "line\nbreak"), ("tenant", "é" * 128),
                          ("deliver_at", "infinity")]:
        row = {"type": "a", "payload": '"confidential"', column: value}
        slots = ", ".join(["%s"] * len(row))
        error = db.error(f"INSERT INTO webhooks.outbox ({', '.join(row)}) VALUES ({slots})", *row.values())
        assert error.sqlstate[:2] in ("22", "23", "42") and column in error.message_primary and error.message_hint
    assert "confidential" not in db.cluster.log()


def test_the_payload_limit_is_exact(db, receiver):
    db.subscribe(receiver.url, envelope=False)
    largest = json.dumps("x" * (4 * 1024 * 1024 - 2))
    error = db.error("INSERT INTO webhooks.outbox (type, payload) VALUES ('a', %s)", largest + " ")
    assert error.sqlstate == "54000" and "webhooks.max_payload_size" in error.message_hint
    db.publish(payload=largest)
    assert receiver.wait()[0].body == largest.encode()


def test_publishing_does_not_wait_for_the_worker(db, receiver):
    db.subscribe(receiver.url)
    db.publish()
    db.wait_deliveries("succeeded")
    db.execute("SET statement_timeout = '5 s'")
    worker = db.worker_pid()
    os.kill(worker, signal.SIGSTOP)
    try:
        db.publish_many(50)
        health = db.row("SELECT * FROM webhooks.queue_health")
    finally:
        os.kill(worker, signal.SIGCONT)
    assert health.outbox_depth == 50 and health.oldest_age.total_seconds() > 0
    receiver.wait(51)

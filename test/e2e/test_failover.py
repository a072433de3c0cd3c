"""Streaming replication: a standby is silent, carries on when promoted, and lacks nothing that was sent."""

import contextlib

import psutil

from harness import Reply, stays, wait_until
from harness.specimen import Specimen, contents, readiness


def test_a_standby_is_silent_and_carries_on_when_promoted(private_cluster, make_cluster, receiver, verifiers):
    db = private_cluster.create_database()
    standby = make_cluster(standby_of=private_cluster)
    specimen = Specimen(db, receiver)
    copy = standby.database(db.name)
    wait_until(lambda: contents(copy) == specimen.contents)

    private_cluster.set({"webhooks.enabled": False})
    db.wait("SELECT problem LIKE '%enabled%' FROM webhooks.workers")
    specimen.release(db)
    copy.wait("SELECT bool_and(enabled) FROM webhooks.controls")
    assert stays(lambda: not specimen.news())
    assert "standby" in readiness(copy)["worker"]

    private_cluster.stop("immediate")
    standby.promote()
    receiver.wait(len(receiver.requests) - len(specimen.news()) + 1, timeout=5)
    specimen.check_carries_on(copy, verifiers)


def test_a_clone_without_the_master_key_sends_nothing(private_cluster, make_cluster, receiver):
    db = private_cluster.create_database()
    db.subscribe(receiver.url)
    clone = make_cluster({"webhooks.keyring_file": None}, standby_of=private_cluster)
    clone.promote()
    copy = clone.database(db.name)
    copy.publish()
    copy.wait("SELECT waiting_on = 'master_key' FROM webhooks.deliveries")
    assert (receiver.requests, "keyring" in readiness(copy)) == ([], True)


@contextlib.contextmanager
def cut_off(primary):
    """Nothing more reaches the standby, and at the end the primary dies."""
    wal_sender = psutil.Process(primary.admin.value("SELECT pid FROM pg_stat_replication"))
    wal_sender.suspend()
    try:
        yield
    finally:
        with primary.may_crash():
            wal_sender.kill()
            primary.stop("immediate")


def test_nothing_is_sent_that_the_synchronous_standby_lacks(make_cluster, make_receiver):
    primary, receiver = make_cluster({"restart_after_crash": False}), make_receiver(Reply(delay=0.002))
    db = primary.create_database()
    subscription = db.subscribe(receiver.url)
    standby = make_cluster(standby_of=primary)
    primary.set({"synchronous_standby_names": "*"})
    primary.admin.wait("SELECT sync_state = 'sync' FROM pg_stat_replication")
    for commit in ["off", "local"] * 100:
        db.execute("SET synchronous_commit = %s", commit)
        db.publish()
    receiver.wait(50)

    with cut_off(primary):
        for commit in ("local", "off"):
            db.execute("SET synchronous_commit = %s", commit)
            db.publish(id=commit)
        db.execute("BEGIN; INSERT INTO webhooks.outbox (type, payload) VALUES ('a', '1'); PREPARE TRANSACTION 'p'")
        db.execute("COMMIT PREPARED 'p'")
        db.wait("SELECT problem LIKE '%synchronous standby%' FROM webhooks.workers")
        db.execute("SELECT webhooks.send_test(%s)", subscription.id)
        assert stays(lambda: "off" not in receiver.event_ids(), 0.5)
        db.restart_worker()
        db.wait("SELECT problem LIKE '%synchronous standby%' FROM webhooks.workers")

    standby.promote()
    copy = standby.database(db.name)
    copy.wait_drained()
    known = copy.rows("SELECT event_id, id FROM webhooks.deliveries WHERE state = 'succeeded'")
    assert {(request.json["id"], request.headers["Webhook-Id"]) for request in receiver.requests} == set(known)
    assert not {"local", "off"} & dict(known).keys()


def test_a_standby_that_is_demanded_during_the_workers_turn_is_awaited(private_cluster, receiver):
    """The worker is held between two stages while the setting changes and an event commits."""
    db = private_cluster.create_database()
    db.subscribe(receiver.url)
    db.publish(id="before")
    db.wait_deliveries("succeeded")
    db.execute("""CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$
                  BEGIN
                      WHILE NOT pg_try_advisory_xact_lock(1) LOOP PERFORM pg_sleep(0.005); END LOOP;
                      RETURN NULL;
                  END $$;
                  CREATE TRIGGER linger AFTER DELETE ON webhooks._change EXECUTE FUNCTION linger();
                  SELECT pg_advisory_lock(1), webhooks._signal()""")
    db.wait("SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = %s", db.worker_pid())
    private_cluster.set({"synchronous_standby_names": "missing"})
    db.execute("SET synchronous_commit = off")
    db.publish(id="after")
    db.execute("SELECT pg_advisory_unlock(1)")
    db.wait("SELECT problem LIKE '%synchronous standby%' FROM webhooks.workers")
    assert db.column("SELECT id FROM webhooks.outbox") == ["after"]


def test_delivery_resumes_when_the_synchronous_standby_is_given_up(private_cluster, receiver):
    db = private_cluster.create_database()
    db.subscribe(receiver.url)
    private_cluster.set({"synchronous_standby_names": "missing"})
    db.execute("SET synchronous_commit = local")
    db.publish()
    db.wait("SELECT problem LIKE '%synchronous standby%' FROM webhooks.workers")
    private_cluster.set({"synchronous_standby_names": None})
    db.wait_deliveries("succeeded")
    db.wait("SELECT bool_and(ok) FROM webhooks.readiness()")

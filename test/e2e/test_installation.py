"""Extensions, databases and the server come and go around the launcher and its workers."""

import psutil
import pytest

from harness import Reply, stays, wait_until
from harness.specimen import readiness

WORKERS = "SELECT count(*) = %s FROM pg_stat_activity WHERE backend_type = 'webhooks worker'"


def check_delivers(db, receiver):
    event_id = db.publish()
    wait_until(lambda: event_id in receiver.event_ids(), what=f"a delivery from {db.name}")


def keep_busy(db, make_receiver):
    """Leaves requests in flight, which hang, and a backlog behind them."""
    receiver = make_receiver(Reply(hang=True))
    db.subscribe(receiver.url, timeout="60 s")
    db.publish_many(200)
    receiver.wait()
    return receiver


def test_a_rolled_back_create_leaves_no_worker(cluster, receiver):
    db = cluster.create_database(extension=False)
    db.execute("BEGIN; CREATE EXTENSION webhooks")
    db.subscribe(receiver.url)
    db.publish()
    db.execute("ROLLBACK")
    cluster.admin.wait(WORKERS, 0)

    db.execute("BEGIN; CREATE EXTENSION webhooks")
    db.subscribe(receiver.url)
    db.publish(id="committed")
    db.execute("COMMIT")
    db.wait_drained()
    assert receiver.event_ids() == ["committed"]


def test_a_rolled_back_drop_loses_nothing(db, make_receiver):
    receiver = keep_busy(db, make_receiver)
    db.execute("BEGIN; DROP EXTENSION webhooks")
    receiver.release()
    wait_until(lambda: not receiver.in_flight)
    db.execute("ROLLBACK")
    db.wait_deliveries("succeeded", 200)
    assert len(receiver.requests) == 200


@pytest.mark.parametrize("statement", ["DROP EXTENSION webhooks", "DROP SCHEMA webhooks CASCADE"])
def test_a_drop_ends_the_worker_and_its_sender(cluster, db, make_receiver, statement):
    old, sender = keep_busy(db, make_receiver), db.sender_pid()
    db.execute(statement)
    cluster.admin.wait(WORKERS, 0)
    wait_until(lambda: not psutil.pid_exists(sender))

    db.execute("CREATE EXTENSION webhooks")
    new, sent = make_receiver(), len(old.requests)
    old.release()
    db.subscribe(new.url)
    check_delivers(db, new)
    assert len(old.requests) == sent


def test_a_drop_and_a_create_in_one_transaction_start_afresh(db, make_receiver):
    keep_busy(db, make_receiver)
    receiver = make_receiver()
    with db.transaction():
        db.execute("DROP EXTENSION webhooks; CREATE EXTENSION webhooks")
        db.subscribe(receiver.url)
    check_delivers(db, receiver)
    assert len(db.wait_deliveries("succeeded")) == 1


def test_a_drop_never_deadlocks_with_a_working_worker(db, receiver):
    for _ in range(3):
        db.subscribe(receiver.url)
        db.publish_many(3000)
        receiver.wait(len(receiver.requests) + 20)
        db.execute("DROP EXTENSION webhooks")
        db.execute("CREATE EXTENSION webhooks")
    assert "deadlock" not in db.cluster.log()


@pytest.mark.parametrize("option", ["", "WITH (FORCE)"])
def test_a_busy_database_can_be_dropped(cluster, db, make_receiver, option):
    keep_busy(db, make_receiver)
    sender = db.sender_pid()
    db.close()
    cluster.admin.execute(f"DROP DATABASE {db.name} {option}")
    cluster.admin.wait(WORKERS, 0)
    wait_until(lambda: not psutil.pid_exists(sender))


def test_a_renamed_database_carries_on(cluster, db, make_receiver):
    receiver = keep_busy(db, make_receiver)
    db.close()
    cluster.admin.execute(f"ALTER DATABASE {db.name} RENAME TO renamed")
    receiver.release()
    deliveries = cluster.database("renamed").wait_deliveries("succeeded", 200)
    assert {r.headers["Webhook-Id"] for r in receiver.requests} == {delivery.id for delivery in deliveries}


def test_the_worker_returns_after_a_drop_that_failed(cluster, db, receiver):
    db.subscribe(receiver.url)
    cluster.admin.execute("SET statement_timeout = '300 ms'")
    assert cluster.admin.error(f"DROP DATABASE {db.name}").sqlstate == "57014"  # our own session is in the way
    cluster.admin.execute("RESET statement_timeout")
    check_delivers(db, receiver)


def test_many_databases_leave_processes_to_the_server(make_cluster, receiver):
    cluster = make_cluster({"max_worker_processes": None})
    for _ in range(3):
        cluster.create_database(extension=False)
    databases = [cluster.create_database() for _ in range(9)]
    needed = 9 + 2 + 2  # two launchers, and two spare
    assert f"raise max_worker_processes to {needed}," in readiness(databases[-1])["worker"]
    for db in databases:
        db.subscribe(receiver.url)
    cluster.restart()
    cluster.admin.wait(WORKERS, 4)
    for db in databases[:4]:
        check_delivers(db, receiver)
        assert readiness(db) == {}
    wait_until(lambda: f"raise max_worker_processes to {needed}," in readiness(databases[4])["worker"])

    db.execute("CREATE TABLE big WITH (parallel_workers = 2) AS SELECT generate_series(1, 1000);"
               "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0")
    wait_until(lambda: "Workers Launched: 2" in str(db.column("EXPLAIN ANALYZE SELECT count(*) FROM big")))

    databases[4].publish(id="waited")
    for _ in range(2):  # The second time, it has to wait before it restarts.
        databases[1].restart_worker()
    assert "waited" not in receiver.event_ids()
    databases[0].execute("DROP EXTENSION webhooks")
    assert databases[4].wait_deliveries("succeeded")[0].event_id == "waited"

    cluster.restart({"max_worker_processes": needed - 1})
    for db in databases[1:]:
        check_delivers(db, receiver)


def test_readiness_waits_for_the_first_worker(cluster):
    db = cluster.create_database(extension=False)
    with db.transaction():
        db.execute("CREATE EXTENSION webhooks")
        assert "when this transaction has committed" in readiness(db)["worker"]
    assert readiness(db) == {}


def test_the_worker_returns_when_a_savepoint_is_rolled_back(cluster, db, receiver):
    db.subscribe(receiver.url)
    worker, session = db.worker_pid(), db.connect()
    session.execute("BEGIN; SAVEPOINT before; ALTER EXTENSION webhooks UPDATE")
    wait_until(lambda: not psutil.pid_exists(worker))
    session.execute("ROLLBACK TO before")
    check_delivers(db, receiver)


def test_the_worker_steps_aside_however_many_commands_ask(cluster, db):
    cluster.admin.execute("CREATE DATABASE name0")
    db.worker_pid()
    db.close()
    with cluster.admin.transaction():
        for number in range(100):
            cluster.admin.execute(f"ALTER DATABASE name{number} RENAME TO name{number + 1}")
        cluster.admin.execute(f"ALTER DATABASE {db.name} RENAME TO renamed")
    cluster.database("renamed").worker_pid()


def test_a_new_launcher_adopts_the_workers(cluster, db, receiver):
    launcher = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'webhooks launcher'"
    db.subscribe(receiver.url)
    worker, old = db.worker_pid(), db.value(launcher)
    db.execute("SELECT pg_terminate_backend(%s, 10000)", old)
    check_delivers(db, receiver)
    db.wait(launcher)
    assert stays(lambda: db.column("SELECT pid FROM pg_stat_activity WHERE backend_type = 'webhooks worker' "
                                   "AND datname = current_database()") == [worker])

    db.execute("SELECT pg_terminate_backend(%s, 10000)", worker)
    check_delivers(db, receiver)
    other = cluster.create_database()
    other.subscribe(receiver.url)
    check_delivers(other, receiver)


def test_a_fast_stop_under_load_waits_for_no_receiver(private_cluster, make_receiver):
    db, receiver = private_cluster.create_database(), make_receiver()
    hanging = keep_busy(db, make_receiver)
    db.subscribe(receiver.url, tenant="busy")
    db.publish_many(3000, tenant="busy")
    receiver.wait(100)
    sender = db.sender_pid()
    private_cluster.stop("fast", timeout=2)
    assert not psutil.pid_exists(sender)

    hanging.release()
    private_cluster.start()
    db.wait_drained(60)
    assert (len(set(receiver.event_ids())), len(set(hanging.event_ids()))) == (3000, 200)

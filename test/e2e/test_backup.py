"""A copy arrives whole, stays silent until activate(), and does not send history again."""

import pytest

from harness import stays
from harness.specimen import Specimen, contents


@pytest.fixture
def specimen(db, receiver):
    return Specimen(db, receiver)


def dump(db, *options):
    path = db.cluster.dir / f"{db.name}.dump"
    db.cluster.run("pg_dump", "-d", db.name, "-f", path, *options)
    return path


def restore(db, path, *options):
    db.cluster.run("pg_restore", "--exit-on-error", "-d", db.name, *options, path)


def test_a_plain_dump_in_a_new_cluster(db, specimen, private_cluster, verifiers):
    private_cluster.write_keyring(db.cluster.master_key)
    copy = private_cluster.create_database(extension=False)
    private_cluster.run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-d", copy.name, "-f", dump(db))
    specimen.check_copy(copy, verifiers)


@pytest.mark.parametrize("options", [["--jobs=4"], ["--single-transaction"]], ids=" ".join)
def test_an_archive(cluster, db, specimen, verifiers, options):
    copy = cluster.create_database(extension=False)
    restore(copy, dump(db, "--format=directory", "--jobs=2"), *options)
    specimen.check_copy(copy, verifiers)


def test_a_clean_restore_over_the_live_database(db, specimen, verifiers):
    path = dump(db, "--format=custom")
    db.publish(id="after_the_dump")
    restore(db, path, "--clean", "--if-exists")
    specimen.check_copy(db, verifiers)


def test_a_slow_restore_is_left_alone_whichever_table_comes_first(cluster, db, specimen, verifiers):
    """Until the stamp and the subscriptions come, the worker sees a new database, and one with old rows."""
    path, copy = dump(db, "--format=custom"), cluster.create_database()
    copy.sender_pid()
    first = ["outbox", "_event", "_fanout", "_history", "_audit", "_repeat"]
    cluster.set({"webhooks.delivery_retention": "1 ms", "webhooks.audit_retention": "1 ms"})
    restore(copy, path, "--data-only", *(f"--table={table}" for table in first))
    cluster.reload()  # which makes clean-up run at once
    assert stays(lambda: all(contents(copy)[table] == specimen.contents[table] for table in first), 1.2)
    cluster.set({"webhooks.delivery_retention": None, "webhooks.audit_retention": None})
    restore(copy, path, "--data-only", *(f"--table={table}" for table in specimen.contents if table not in first))
    specimen.check_copy(copy, verifiers)


def test_a_template_is_copied_beside_its_worker_and_carries_on(cluster, db, specimen, verifiers):
    db.close()
    specimen.check_silent(cluster.create_database(options=f"TEMPLATE {db.name}", extension=False))
    specimen.release(db)
    specimen.check_carries_on(db, verifiers)


def test_a_copy_of_a_template_sends_once_activated(cluster, db, specimen, verifiers):
    db.close()
    copy = cluster.create_database(options=f"TEMPLATE {db.name} STRATEGY file_copy", extension=False)
    specimen.check_copy(copy, verifiers)


def test_subscribing_does_not_wake_a_copy(cluster, db, specimen, make_receiver):
    db.close()
    copy, own = cluster.create_database(options=f"TEMPLATE {db.name}", extension=False), make_receiver()
    specimen.check_silent(copy)
    copy.subscribe(own.url)
    copy.publish()
    assert stays(lambda: not own.requests and not specimen.news())


def test_a_copy_of_an_unused_template_is_activated_by_its_first_subscription(cluster, db, receiver):
    db.worker_pid()
    db.close()
    copy = cluster.create_database(options=f"TEMPLATE {db.name}", extension=False)
    copy.publish(id="unwanted")
    copy.subscribe(receiver.url)
    copy.publish(id="wanted")
    copy.wait_drained()
    assert receiver.event_ids() == ["wanted"]

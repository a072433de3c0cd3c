"""The library, the SQL and the sender are installed together, but need not be running at one version."""

import os
import signal

import pytest

from harness import stays, write_private
from harness.installation import Installation
from harness.specimen import readiness
from upgrade.extension import Upgrade


@pytest.fixture
def installation():
    return Installation()


@pytest.fixture
def db(installation, make_cluster):
    return make_cluster(bindir=installation.bindir).create_database()


def pretend_version(db, version):
    db.execute("UPDATE pg_extension SET extversion = %s WHERE extname = 'webhooks'", version)


def test_a_library_of_another_version_waits_for_the_update(installation, db, receiver):
    db.subscribe(receiver.url)
    installation.add_script(f"0.0.0--{installation.version}", "")
    pretend_version(db, "0.0.0")
    db.cluster.restart()
    db.publish()
    db.cluster.wait_log("run ALTER EXTENSION webhooks UPDATE")
    assert "ALTER EXTENSION webhooks UPDATE" in readiness(db)["versions"]
    db.execute("BEGIN; ALTER EXTENSION webhooks UPDATE; ROLLBACK")
    assert stays(lambda: not receiver.requests)

    db.execute("ALTER EXTENSION webhooks UPDATE")
    db.wait_deliveries("succeeded")
    db.wait("SELECT bool_and(ok) FROM webhooks.readiness()")


def test_sql_that_is_updated_under_the_old_library_waits_for_a_restart(installation, db, receiver):
    db.subscribe(receiver.url)
    db.sender_pid()
    installation.add_script(f"{installation.version}--99", "")
    db.execute("ALTER EXTENSION webhooks UPDATE TO '99'")
    db.publish()
    db.wait("SELECT problem LIKE '%version 99%restart%' FROM webhooks.workers")
    assert "restart" in readiness(db)["versions"]
    assert (receiver.requests, db.value("SELECT count(*) FROM webhooks.outbox")) == ([], 1)


def test_a_sender_that_does_not_fit_holds_deliveries_and_says_why(installation, db, receiver):
    db.subscribe(receiver.url, max_attempts=1)
    running, kept = db.sender_pid(), installation.sender.rename(installation.sender.with_name("kept"))
    os.kill(running, signal.SIGKILL)
    db.publish()
    problem = "SELECT detail LIKE %s FROM webhooks.readiness() WHERE name = 'sender' AND NOT ok"
    db.wait(problem, "could not start %webhooks_sender: No such file%")

    hello = r"\016\0\0\0\001\005\0\0\0" "9.9.9" r"\0\0\0\0"
    write_private(installation.sender, f"#!/bin/sh\nprintf '{hello}' >&0\nexec /bin/cat\n", 0o755)
    db.wait(problem, "%sender program is version 9.9.9%restart the server")
    assert "9.9.9" in db.error("SELECT webhooks.subscribe(%s)", receiver.url).message_primary

    kept.replace(installation.sender)
    assert db.wait_deliveries("succeeded")[0].attempts == 1


UPDATE = """CREATE INDEX _audit_subscription ON webhooks._audit (subscription_id, at);
            REVOKE SELECT ON webhooks.keys FROM PUBLIC;
            UPDATE webhooks._queue SET spent = spent - 1"""


def test_the_upgrade_check_notices_each_mistake_of_an_update_script(installation, db, receiver):
    """The earlier version is today's, with three differences."""
    db.execute("DROP INDEX webhooks._audit_subscription; GRANT SELECT ON webhooks.keys TO PUBLIC")
    upgrade = Upgrade(db, receiver)
    db.execute("UPDATE webhooks._queue SET spent = spent + 1")
    pretend_version(db, "0.0.0")
    db.close()

    def differences(script):
        installation.add_script(f"0.0.0--{installation.version}", script)
        copy = db.cluster.create_database(options=f"TEMPLATE {db.name}", extension=False)
        copy.execute("ALTER EXTENSION webhooks UPDATE")
        return "\n".join(upgrade.differences(copy))

    assert differences(UPDATE) == ""
    found = differences("DELETE FROM webhooks._queue WHERE lane = 'd'")
    for mistake in ("CREATE INDEX _audit", "webhooks.keys TO PUBLIC", "_queue.spent", "dead_letters.id"):
        assert mistake in found

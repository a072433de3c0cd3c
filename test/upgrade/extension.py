"""Loads data into an earlier version, updates it, and compares schema and data with a fresh install."""

import difflib
import functools
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Iterable

from harness import Cluster, Database, Receiver, Verifiers
from harness.specimen import Specimen, contents

from .past import Past

Columns = dict[str, list[str]]

PUBLIC_DATA = ("outbox", "events", "deliveries", "dead_letters", "attempts", "subscriptions", "keys", "tenants",
               "egress_profiles", "controls", "audit_log")
# The first two depend on timing, and two loads can agree on them by chance. Only an update stores attempt ids.
UNSTEADY = re.compile(r"_stat\.|deliveries\.waiting_on|_history\.attempt_id")

# What pg_dump does not show.
UNSEEN_SCHEMA = """
    SELECT 'member ' || pg_describe_object(classid, objid, objsubid) FROM pg_depend
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'webhooks')
      AND pg_describe_object(classid, objid, objsubid) NOT LIKE 'type %'
    UNION ALL
    SELECT format('dumped %s %s', member::regclass, condition)
    FROM pg_extension, unnest(extconfig, extcondition) u (member, condition) WHERE extname = 'webhooks'
    ORDER BY 1"""


# What an administrator may have built on the earlier version.
ADDITIONS = """
    CREATE ROLE clerk;
    GRANT USAGE ON SCHEMA webhooks TO clerk;
    GRANT EXECUTE ON FUNCTION webhooks.subscribe, webhooks.activate TO clerk;
    GRANT SELECT (id) ON webhooks.subscriptions TO clerk WITH GRANT OPTION;
    GRANT SELECT ON webhooks.tenants TO clerk;
    REVOKE EXECUTE ON FUNCTION webhooks.erase FROM webhooks_operator;
    CREATE ROLE "Web App" LOGIN IN ROLE webhooks_publisher;
    CREATE ROLE gone;
    SELECT webhooks.grant_tenant('Web App', 'mine'), webhooks.grant_tenant('gone', 'mine');
    DROP ROLE gone;
    CREATE VIEW report AS SELECT id, state, webhooks.metrics() FROM webhooks.deliveries;
    CREATE TABLE notes (id integer);
    CREATE TRIGGER publish AFTER INSERT ON notes FOR EACH ROW EXECUTE FUNCTION webhooks.capture('*')"""


def check_confined(db: Database) -> None:
    with db.connect("Web App") as session:
        session.publish(tenant="mine")
        for statement in ("INSERT INTO webhooks.outbox (tenant, type, payload) VALUES ('theirs', 'a', '1')",
                          "SELECT id FROM webhooks.outbox"):
            assert session.error(statement).sqlstate == "42501"
    assert db.rows("TABLE webhooks.tenant_grants") == [("Web App", ["mine"])]


def update_beside_publishers(db: Database) -> None:
    """The update has to wait for one publisher's open transaction, and must not make the others wait with it."""
    with db.connect() as updater, db.connect() as slow, ThreadPoolExecutor(1) as pool:
        with slow.transaction():
            slow.publish()
            update = pool.submit(updater.execute, "ALTER EXTENSION webhooks UPDATE")
            db.wait("SELECT true FROM pg_locks WHERE relation = 'webhooks.outbox'::regclass AND NOT granted",
                    timeout=60)
            with db.connect("Web App") as other:
                other.execute("SET lock_timeout = '20 s'")
                other.publish(tenant="mine")
        update.result()


def add_clash(db: Database, receiver: Receiver) -> None:
    """A discard in the very microsecond in which an attempt of the same delivery started."""
    receiver.answer(409)
    db.subscribe(receiver.url, event_types=["clash"])
    db.publish("clash")
    db.wait_deliveries("dead")
    db.execute("""SELECT webhooks.discard(tenant => 'default');
                  UPDATE webhooks._history SET at = (SELECT started_at FROM webhooks.attempts)""")


def additions(db: Database) -> list[str]:
    """Whatever a dump holds besides the extension, without the argument lists that an update may lengthen."""
    dump = db.cluster.run("pg_dump", "--schema-only", "-d", db.name)
    return sorted(re.sub(r"(FUNCTION webhooks\.\w+)\(.*\)", r"\1", line) for line in dump.splitlines()
                  if not re.match(r"--|\\(un)?restrict ", line))


def schema(db: Database) -> list[str]:
    """pg_dump passes over an extension's objects, so it is given a copy in which they belong to none."""
    db.close()
    with db.cluster.create_database(options=f"TEMPLATE {db.name}", extension=False) as copy:
        unseen = copy.column(UNSEEN_SCHEMA)
        copy.execute("""DELETE FROM pg_depend WHERE deptype = 'e' AND objid >= 16384;
                        DELETE FROM pg_init_privs WHERE privtype = 'e'""")
    dump = db.cluster.run("pg_dump", "--schema-only", "--schema=webhooks", "-d", copy.name)
    # \restrict carries a random key, and the view _installation tells each database from all others.
    return [line for line in dump.splitlines() if not re.search(r"^\\(un)?restrict |'\d+/\d+/\d+'", line)] + unseen


def columns(db: Database, relations: Iterable[str]) -> Columns:
    found = {}
    for relation in relations:
        for column in db.execute(f"TABLE webhooks.{relation} LIMIT 0").description or []:
            found[f"{relation}.{column.name}"] = db.column(
                f'SELECT "{column.name}"::text COLLATE "C" FROM webhooks.{relation} ORDER BY 1')
    return {name: values for name, values in found.items() if not UNSTEADY.match(name)}


def changes(expected: Columns, found: Columns, source: str) -> list[str]:
    return [f"{name} is {found.get(name)}, and {values} {source}"
            for name, values in expected.items() if found.get(name) != values]


class Upgrade:
    """Make it while the earlier version runs."""

    def __init__(self, db: Database, receiver: Receiver) -> None:
        self.cluster, self.specimen = db.cluster, Specimen(db, receiver)
        self.before = columns(db, PUBLIC_DATA)

    @functools.cached_property
    def fresh(self) -> tuple[list[str], Columns]:
        """Ids, times and ciphertexts tell themselves apart by differing between two fresh loads."""
        loads = []
        for db in (self.cluster.create_database(), self.cluster.create_database()):
            Specimen(db, self.specimen.receiver)
            loads.append(columns(db, contents(db)))
        self.specimen.forget_requests()
        return schema(db), {name: values for name, values in loads[0].items() if loads[1].get(name) == values}

    def differences(self, updated: Database) -> list[str]:
        fresh_schema, fresh_data = self.fresh
        return [*changes(self.before, columns(updated, PUBLIC_DATA), "before the update"),
                *changes(fresh_data, columns(updated, contents(updated)), "in a fresh install"),
                *difflib.unified_diff(fresh_schema, schema(updated), "fresh", "updated", n=1, lineterm="")]


def main() -> None:
    """The earlier version is staged, and the arguments are the command that installs this one over it."""
    with Cluster() as cluster, Receiver() as receiver, Receiver() as other, Verifiers() as verifiers:
        db = cluster.create_database()
        upgrade = Upgrade(db, receiver)
        built_on = cluster.create_database()
        built_on.execute(ADDITIONS)
        add_clash(built_on, other)
        other.requests.clear()
        added = additions(built_on)
        past = Past(cluster.create_database(), other)
        history = columns(past.db, PUBLIC_DATA)
        deliveries, attempts = (past.db.rows(f"TABLE webhooks.{view}") for view in ("deliveries", "attempts"))
        cluster.stop()
        subprocess.run(sys.argv[1:], check=True)
        cluster.start()
        check_confined(built_on)
        past.check_before_update()
        update_beside_publishers(built_on)
        assert built_on.rows("""SELECT d.state, a.status FROM webhooks.deliveries d
                                JOIN webhooks.attempts a ON a.delivery_id = d.id""") == [("discarded", 409)]
        for each in (db, past.db):
            each.execute("ALTER EXTENSION webhooks UPDATE")
        check_confined(built_on)
        kept = difflib.unified_diff(added, additions(built_on), "before", "updated", n=0, lineterm="")
        carried = changes(history, columns(past.db, PUBLIC_DATA), "before the update")
        if differences := [*upgrade.differences(db), *kept, *carried]:
            sys.exit("\n".join(["The update differs from a fresh install:", *differences]))
        upgrade.specimen.release(db)
        upgrade.specimen.check_carries_on(db, verifiers)
        past.check_ids(deliveries, attempts)
        past.check_endings_last()
    print("Schema and data match a fresh install, and what was owed has been delivered")


if __name__ == "__main__":
    main()

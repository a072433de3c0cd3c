"""Somebody alters the extension's tables. The changes come from the catalogue, so a new table or column is covered."""

import itertools
import re

import psycopg
import pytest

from harness import stays, wait_until
from harness.specimen import readiness

TABLES = """(SELECT oid, oid::regclass AS name FROM pg_class
             WHERE relnamespace = 'webhooks'::regnamespace AND relkind = 'r') t"""
COLUMNS = f"{TABLES} JOIN pg_attribute ON attrelid = t.oid AND attnum > 0"

# Each query gives changes, with what undoes them. Without that, the remedy from readiness() must.
CHANGES = {
    "add a column": f"""
        SELECT format('ALTER TABLE %s ADD added %s', name, kind),
               CASE WHEN kind !~ 'NOT NULL$' THEN format('ALTER TABLE %s DROP added', name) END
        FROM {TABLES}, unnest('{{text NOT NULL DEFAULT 7,integer NOT NULL}}'::text[]) kind""",
    "drop a column": f"SELECT format('ALTER TABLE %s DROP %I CASCADE', name, attname), NULL FROM {COLUMNS}",
    "retype a column": f"""
        SELECT format('ALTER TABLE %s ALTER %I TYPE %s', name, attname,
                      CASE atttypid WHEN 'text'::regtype THEN 'varchar' ELSE 'text' END), NULL FROM {COLUMNS}""",
    "rename a column": f"""
        SELECT format('ALTER TABLE %s RENAME %I TO renamed', name, attname),
               format('ALTER TABLE %s RENAME renamed TO %I', name, attname) FROM {COLUMNS}""",
    "rename a table": f"""
        SELECT format('ALTER TABLE %s RENAME TO renamed', name),
               format('ALTER TABLE webhooks.renamed RENAME TO %s', split_part(name::text, '.', 2)) FROM {TABLES}""",
    "drop a constraint": f"""
        SELECT format('ALTER TABLE %s DROP CONSTRAINT %I CASCADE', name, conname), NULL
        FROM {TABLES} JOIN pg_constraint ON conrelid = t.oid AND contype <> 'n'""",
    "drop an index": f"""
        SELECT format('DROP INDEX %s', indexrelid::regclass), NULL FROM {TABLES} JOIN pg_index ON indrelid = t.oid""",
    "add a trigger": f"""
        SELECT format('CREATE TRIGGER added BEFORE INSERT OR UPDATE OR DELETE ON %s
                       FOR EACH ROW EXECUTE FUNCTION pass()', name),
               format('DROP TRIGGER added ON %s', name) FROM {TABLES}"""}

PAYLOAD = '{"z": 1,  "a": "é"}'  # which jsonb would change


def apply_remedies(db):
    while trouble := readiness(db).get("schema"):
        db.execute(re.search(r"\brun ([^;]*)", trouble)[1])
        assert readiness(db).get("schema") != trouble


class Bench:
    """A database in which each event is retried once, so that it passes through every busy table."""

    def __init__(self, db, receiver):
        self.db, self.receiver, self.numbers, self.published = db, receiver, itertools.count(), set()
        receiver.answer(lambda request: 200 if receiver.event_ids().count(request.json["id"]) > 1 else 503)
        db.subscribe(receiver.url, retry_base="1 ms", retry_cap="1 ms", max_attempts=50, ordered=True)
        db.execute("CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN coalesce(NEW, OLD); END'")
        self.views = db.column("""SELECT oid::regclass::text FROM pg_class WHERE relname !~ '^_'
                                  AND relnamespace = 'webhooks'::regnamespace AND relkind = 'v'""")
        self.publish()
        self.check_recovers()

    def publish(self):
        event_id = self.db.publish(id=f"e{next(self.numbers)}", payload=PAYLOAD, ordering_key="key")
        self.published.add(event_id)
        return event_id

    def has_arrived(self, event_id):
        return self.receiver.event_ids().count(event_id) > 1

    def check_works_or_says_why(self):
        """Returns whether everything worked."""
        failures = []
        try:
            event_id = self.publish()
            wait_until(lambda: self.has_arrived(event_id) or self.db.value("SELECT problem FROM webhooks.workers"),
                       what="the delivery or a problem")
            if not self.has_arrived(event_id):
                failures.append("stalled")
        except (psycopg.ProgrammingError, psycopg.IntegrityError) as error:
            failures.append(error)
        for view in self.views:
            try:
                self.db.execute(f"TABLE {view} LIMIT 3")
            except (psycopg.ProgrammingError, psycopg.OperationalError) as error:
                failures.append(error)
        assert not failures or "schema" in readiness(self.db), failures
        return not failures

    def check_recovers(self):
        self.db.wait_drained()
        self.db.wait("SELECT problem IS NULL FROM webhooks.workers")

    def check_bodies(self):
        assert {request.json["id"] for request in self.receiver.requests} == self.published
        assert all(request.body.endswith(f'"data":{PAYLOAD}}}'.encode()) for request in self.receiver.requests)


@pytest.fixture
def bench(db, receiver):
    return Bench(db, receiver)


@pytest.mark.parametrize("kind", CHANGES)
def test_every_change_works_or_names_a_remedy_that_does(db, bench, kind):
    made = 0
    for change, undo in db.rows(f"SELECT * FROM ({CHANGES[kind]}) c (change, undo)"):
        try:
            db.execute(change)
        except psycopg.DatabaseError:
            continue  # PostgreSQL refuses it, mostly because one of the extension's views needs the column.
        made += 1
        print(change)
        worked = bench.check_works_or_says_why()
        if kind == "add a trigger" or "DEFAULT" in change:
            assert worked
        if undo:
            assert "RENAME" not in change or "rename it back" in readiness(db)["schema"]
            db.execute(undo)
        else:
            apply_remedies(db)
        if "ADD added" in change and not undo:
            db.execute(re.sub("ADD added.*", "DROP added", change))
        bench.check_recovers()
    assert made and bench.check_works_or_says_why()
    db.wait("SELECT bool_and(ok) FROM webhooks.readiness()")
    bench.check_bodies()


def test_a_null_payload_gets_in_while_the_check_is_dropped(db, bench):
    db.execute("ALTER TABLE webhooks.outbox DROP CONSTRAINT valid_event")
    db.execute("INSERT INTO webhooks.outbox (id, type) VALUES ('empty', 'a')")
    assert not bench.check_works_or_says_why()

    # The constraint comes back without a look at the rows that are there, and the others go on.
    apply_remedies(db)
    db.wait_deliveries("succeeded", 2)
    db.cluster.wait_log("a row of the outbox has no payload. Delete the row.")
    db.execute("DELETE FROM webhooks.outbox WHERE id = 'empty'")
    bench.publish()
    bench.check_recovers()
    bench.check_bodies()


def test_a_payload_of_jsonb_is_not_sent_as_binary(db, bench, receiver):
    db.execute("ALTER TABLE webhooks.outbox DROP CONSTRAINT valid_event, ALTER payload TYPE jsonb")
    assert not bench.check_works_or_says_why()
    assert set(receiver.event_ids()) == {"e0"}
    apply_remedies(db)
    bench.check_recovers()
    assert receiver.requests[-1].json["data"] == {"z": 1, "a": "é"}


def test_a_column_that_comes_and_goes_leaves_no_stall(db, bench):
    db.execute("ALTER TABLE webhooks._event ADD note text; ALTER TABLE webhooks._event DROP note")
    assert bench.check_works_or_says_why()
    bench.check_bodies()


@pytest.mark.parametrize("table", ["outbox", "_event", "_queue", "_history"])
def test_a_trigger_that_skips_rows_loses_nothing(db, bench, table):
    db.execute(f"""CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
                   CREATE TRIGGER skip BEFORE {'DELETE' if table == 'outbox' else 'INSERT'} ON webhooks.{table}
                   FOR EACH ROW EXECUTE FUNCTION skip()""")
    bench.publish()

    def is_named():
        return f"webhooks.{table} skips rows. Drop it" in readiness(db).get("worker", "")

    wait_until(is_named)
    assert stays(is_named, 1.5)
    db.execute(f"DROP TRIGGER skip ON webhooks.{table}")
    bench.check_recovers()
    bench.check_bodies()

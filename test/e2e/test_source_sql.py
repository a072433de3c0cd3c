"""The script of source_sql(): its outbox takes what the local one takes, and gives away nothing more."""

import random

import psycopg
import pytest

DENIED = "42501"
NAMES = [None, "", " ", " a", "a ", "a b", "é", "\u00a0", "\u0085", "\x7f", "a\n", "\ta", "\x01", "a" * 255, "a" * 256,
         "é" * 127, "é" * 128, "*", "webhooks.system", "webhooks.", "Webhooks.x", "a/b:c-d_e.f", "a,b", "a;", "'\"\\{}"]
VALUES = {
    **dict.fromkeys(["id", "tenant", "type", "version", "ordering_key", "subject"], NAMES),
    "payload": [None, "", "null", "{", '"\\u0000"', f'"{"x" * 998}"', f'"{"x" * 999}"', f'"{"é" * 500}"'],
    "deliver_at": [None, "infinity", "-infinity", "1999-01-01", "2999-01-01"],
    "created_at": [None, "infinity", "2001-01-01", "2999-01-01"],
    "published_at": [None, "2001-01-01"],
    "channels": [None, [], ["a"] * 100, ["a"] * 101, [["a"], ["b"]], *([name, "b"] for name in NAMES)]}


def outcome(session, columns):
    try:
        session.publish(**columns)
    except psycopg.Error as error:
        return error.sqlstate, error.diag.column_name
    return None


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_both_outboxes_take_the_same_rows(cluster, db, make_source, encoding):
    cluster.set({"webhooks.max_payload_size": 1000})
    db.wait("SELECT current_setting('webhooks.max_payload_size') = '1000B'")
    options = f"TEMPLATE template0 LOCALE 'C' ENCODING {encoding}"
    there = make_source(options=options).app
    here = cluster.create_database(options=options).connect(cluster.create_role("webhooks_publisher"))
    for column, values in VALUES.items():
        for value in values:
            assert outcome(there, {column: value}) == outcome(here, {column: value}), (column, value)
    # Of several faults, each may name another first.
    rng = random.Random(encoding)
    for _ in range(150):
        columns = {column: rng.choice(VALUES[column]) for column in rng.sample(sorted(VALUES), 2)}
        assert bool(outcome(there, columns)) == bool(outcome(here, columns)), columns
    for session in here, there:
        session.execute("SET webhooks.tenant = 'acme'")
        assert [outcome(session, {"tenant": name}) for name in ("acme", "other")] == [None, (DENIED, "tenant")]


def test_the_columns_and_their_defaults(db, source):
    query = """SELECT attname, atttypid, attcollation FROM pg_attribute
               WHERE attrelid = 'webhooks.outbox'::regclass AND attnum > 0 ORDER BY attnum"""
    columns = db.rows(query)
    assert source.db.rows(query)[:len(columns)] == columns
    names = [column.attname for column in columns if column.attname not in ("type", "payload")]
    event = source.app.value(f"""INSERT INTO webhooks.outbox (type, payload, {", ".join(names)})
                                 VALUES ('t', '1' {", DEFAULT" * len(names)}) RETURNING id""")
    source.app.execute("SET webhooks.tenant = 'acme'")
    with source.app.connection.cursor().copy("COPY webhooks.outbox (type, payload) FROM STDIN") as copy:
        copy.write("t\t2\n")
    rows = source.db.rows("SELECT * FROM webhooks.outbox ORDER BY seq")
    assert [(row.tenant, row.version) for row in rows] == [("default", "1"), ("acme", "1")]
    local = db.publish()
    assert len(event) == len(local) and event < rows[1].id and event[:8] <= local[:8] and event[4:].isalnum()


def test_it_can_be_run_again_and_its_database_dumped(db, source):
    event = source.app.publish()
    source.owner.execute(db.value("SELECT webhooks.source_sql()"))
    copy = source.cluster.create_database(extension=False)
    source.cluster.run("psql", "-X", "-vON_ERROR_STOP=1", "-d", copy.name,
                       input=source.cluster.run("pg_dump", source.db.name))
    assert copy.column("SELECT id FROM webhooks.outbox") == [event]


def test_it_refuses_a_database_with_the_extension(db):
    assert db.error(db.value("SELECT webhooks.source_sql()")).message_primary.endswith("has the webhooks extension")


def test_rights(source):
    collector, stranger = source.db.connect(source.login), source.db.connect(source.cluster.create_role())
    for session, statements in {
            source.app: ["SELECT payload FROM webhooks.outbox", "DELETE FROM webhooks.outbox",
                         "INSERT INTO webhooks.outbox (type, payload, refusal) VALUES ('a b', '1', 'x')",
                         "SELECT webhooks._claim('me', '')", "SELECT webhooks._list('', '', 1, 1, 0)"],
            collector: ["INSERT INTO webhooks.outbox (type, payload) VALUES ('t', '1')", "TABLE webhooks.collectors"],
            stranger: ["SELECT webhooks._activity()"]}.items():
        assert [session.error(statement).sqlstate for statement in statements] == [DENIED] * len(statements)

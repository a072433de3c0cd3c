"""Collecting from a database without the extension, while nothing fails."""

import json
from datetime import datetime

import pytest

from harness import new_master_key, stays
from harness.sources import PASSWORD, collector_pid, wait_state
from harness.specimen import readiness


def test_what_commits_at_a_source_is_delivered(db, source, receiver, verifiers):
    subscription = db.subscribe(receiver.url, tenant="acme", channels=["a b"])
    source.add_to(db)
    source.app.execute("BEGIN")
    source.app.publish(tenant="acme", channels=["a b"])
    source.app.execute("ROLLBACK")
    payload = '{"z": 1,  "a": "\\u0000é😀", "z": 1e999}'
    with source.db.transaction():
        event = source.db.publish("invoice.paid", payload, tenant="acme", version="2", subject="zoë",
                                  ordering_key="k", channels=["c", "a b"])
        created_at = source.db.value("SELECT created_at FROM webhooks.outbox")

    [request] = receiver.wait()
    assert verifiers.accepts(request, subscription.secret) and payload.encode() in request.body
    assert (request.json["id"], request.json["type"]) == (event, "invoice.paid")
    assert datetime.fromisoformat(request.json["timestamp"]) == created_at
    db.wait_drained()
    assert db.rows("SELECT version, subject, ordering_key, channels FROM webhooks.events") == [
        ("2", "zoë", "k", ["c", "a b"])]
    source.wait_empty()
    db.wait("SELECT depth = 0 AND last_collected_at IS NOT NULL FROM webhooks.sources")
    shown = wait_state(db, "collecting")
    assert (shown.refused, shown.last_error) == (0, None) and shown.oldest_age.total_seconds() < 30
    assert readiness(db) == {}


def test_a_late_commit_is_collected_in_its_order(db, source, receiver):
    db.subscribe(receiver.url, ordered=True)
    source.add_to(db)
    with source.owner.transaction():
        source.owner.publish(id="late 1", ordering_key="k")
        source.app.publish(id="early")
        source.owner.publish(id="late 2", ordering_key="k")
        receiver.wait(1)
    receiver.wait(3)
    assert receiver.event_ids() == ["early", "late 1", "late 2"]


def test_a_bulk_insert_keeps_its_order_and_lets_another_tenant_pass(db, source):
    db.execute("SELECT webhooks.set_control('relay', false)")
    source.app.publish_many(5000, tenant="bulk")
    source.app.publish(tenant="quiet")
    source.add_to(db)
    source.wait_empty()
    assert db.column("SELECT tenant FROM webhooks.outbox ORDER BY relay_at").index("quiet") < 2000
    numbers = db.column("SELECT (payload ->> 'n')::int FROM webhooks.outbox WHERE tenant = 'bulk' ORDER BY relay_at")
    assert numbers == [*range(1, 5001)]


def test_scheduled_events_keep_their_time_even_if_all_their_times_are_equal(db, source):
    source.owner.execute("""INSERT INTO webhooks.outbox (type, payload, created_at, deliver_at)
                            SELECT 't', '{}', now(), '2999-01-01' FROM generate_series(1, 1500)""")
    source.add_to(db)
    source.wait_empty()
    db.wait_turn()
    assert db.rows("SELECT deliver_at = '2999-01-01', count(*) FROM webhooks.outbox GROUP BY 1") == [(True, 1500)]
    assert "WARNING" not in db.cluster.log()


@pytest.mark.parametrize("theirs, ours", [("LATIN1", "UTF8"), ("UTF8", "LATIN1"), ("WIN1252", "LATIN9"),
                                          ("SQL_ASCII", "LATIN1"), ("LATIN1", "SQL_ASCII")])
def test_encodings(cluster, make_source, receiver, theirs, ours):
    options = "TEMPLATE template0 LOCALE 'C' ENCODING "
    db, source = cluster.create_database(options=options + ours), make_source(options=options + theirs)
    db.subscribe(receiver.url, tenant="café")
    source.add_to(db)
    source.app.publish(payload='{"à":  "ü"}', tenant="café", id="é")
    [request] = receiver.wait()
    assert '{"à":  "ü"}'.encode() in request.body and request.json["id"] == "é"
    source.wait_empty()


def test_a_character_that_this_database_lacks_is_refused(cluster, source, receiver):
    db = cluster.create_database(options="TEMPLATE template0 LOCALE 'C' ENCODING LATIN1")
    db.subscribe(receiver.url)
    source.app.publish(payload='"€"')
    source.app.publish(tenant="€")
    source.app.publish(id="good")
    source.add_to(db)
    db.wait("SELECT refused = 2 AND last_error LIKE '%payload % character%' FROM webhooks.sources")
    assert receiver.wait()[0].json["id"] == "good"


def test_a_refused_row_is_kept_and_can_be_tried_again(cluster, db, source, receiver):
    cluster.set({"webhooks.max_payload_size": 100})
    db.subscribe(receiver.url, ordered=True)
    source.app.publish(id="large", payload=json.dumps("x" * 200), ordering_key="k")
    source.app.publish(id="small", ordering_key="k")
    source.add_to(db)
    db.wait("SELECT refused = 1 FROM webhooks.sources")
    reason = "payload is too large: 202 bytes, and the limit is 100"
    assert wait_state(db, "collecting").last_error == f"a row was refused: {reason}"
    assert source.owner.rows("SELECT id, refusal FROM webhooks.outbox") == [("large", reason)]
    assert 'webhooks_source_refused{source="app"} 1\n' in db.value("SELECT webhooks.metrics()")
    assert readiness(db) == {}

    cluster.set({"webhooks.max_payload_size": None})
    source.owner.execute("UPDATE webhooks.outbox SET refusal = ''")
    receiver.wait(2)
    assert receiver.event_ids() == ["small", "large"]
    db.wait("SELECT refused = 0 AND last_error IS NULL FROM webhooks.sources")


def test_rows_that_passed_no_check_are_refused_here(db, source, receiver):
    db.subscribe(receiver.url)
    source.owner.execute("""
        ALTER TABLE webhooks.outbox DROP CONSTRAINT valid_event, DROP size, ALTER payload TYPE text;
        ALTER TABLE webhooks.outbox ADD size integer GENERATED ALWAYS AS (octet_length(payload)) STORED""")
    [definition] = source.owner.column("SELECT pg_get_functiondef('webhooks._fetch'::regproc)")
    source.owner.execute("DROP FUNCTION webhooks._fetch;" + definition.replace("payload json", "payload text"))
    bad = [{"id": None}, {"type": None}, {"payload": None}, {"version": ""}, {"id": "a\r\nb"}, {"tenant": ""},
           {"tenant": "webhooks.system"}, {"tenant": "*"}, {"type": "webhooks.test"}, {"type": "a b"},
           {"subject": "s" * 256}, {"payload": '{}, "id": "forged"'}, {"payload": "[" * 500_000},
           {"payload": ""}, {"created_at": "infinity"}, {"created_at": "1066-10-14"}, {"deliver_at": "-infinity"},
           {"channels": [None]}, {"channels": ["c"] * 101}, {"payload": json.dumps("x" * 5_000_000)}]
    for columns in bad:
        source.owner.publish(**columns)
    source.owner.publish(id="good", deliver_at="4000-01-01 BC")
    source.add_to(db)
    source.wait_empty()
    assert source.count() == len(bad)
    assert receiver.wait()[0].json["id"] == "good"
    assert db.column("SELECT id FROM webhooks.events") == ["good"]


def test_a_locked_row_blocks_nothing_and_is_stored_once(db, source, receiver):
    db.subscribe(receiver.url)
    source.app.publish(id="locked")
    with source.owner.transaction():
        source.owner.execute("SELECT FROM webhooks.outbox FOR UPDATE")
        source.add_to(db)
        for count in 1, 2:
            receiver.wait(count)
            source.app.publish()
        source.db.wait("SELECT count(*) = 1 FROM webhooks.outbox")
    source.wait_empty()
    db.wait_drained()
    assert (len(receiver.requests), db.row("SELECT * FROM webhooks.reconcile()").repeats) == (3, 0)


def test_remove_source(db, source):
    source.add_to(db)
    wait_state(db, "collecting")
    db.execute("SELECT webhooks.remove_source(' app ')")
    source.app.publish()
    db.wait("SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'webhooks collector'")
    assert source.count() == 1 and db.rows("TABLE webhooks.sources") == db.rows("TABLE webhooks._source_status") == []
    assert db.error("SELECT webhooks.remove_source('app')").sqlstate == "42704"

    source.add_to(db, "renamed")
    source.wait_empty()
    assert db.column("SELECT action FROM webhooks.audit_log ORDER BY at") == [
        "add_source", "remove_source", "add_source"]


def test_a_second_installation_takes_nothing_until_the_source_is_moved(cluster, db, source):
    other = cluster.create_database()
    source.add_to(db)
    wait_state(db, "collecting")
    source.add_to(other)
    for old, new in (db, other), (other, db):
        assert "move_source" in wait_state(new, "taken").last_error and "sources" in readiness(new)
        before = source.app.publish()
        old.wait("SELECT true FROM webhooks.events WHERE id = %s", before)

        new.execute("SELECT webhooks.move_source('app')")
        wait_state(new, "collecting")
        after = source.app.publish()
        new.wait("SELECT true FROM webhooks.events WHERE id = %s", after)
        assert not old.value("SELECT true FROM webhooks.events WHERE id = %s", after)
    # Each has asked for the source once, and that request is spent.
    other.execute("SELECT pg_terminate_backend(%s)", collector_pid(other))
    wait_state(other, "stopped")
    wait_state(other, "taken")
    assert source.db.value("SELECT count(*) FROM webhooks.collectors") == 3


def test_a_restored_copy_takes_nothing_and_the_dump_has_no_password(cluster, db, source):
    source.add_to(db)
    db.execute("SELECT webhooks.move_source('app')")
    wait_state(db, "collecting")
    dump = cluster.run("pg_dump", db.name)
    assert PASSWORD not in dump and PASSWORD.encode().hex() not in dump
    db.execute("SELECT webhooks.remove_source('app')")
    source.app.publish()

    copy = cluster.create_database(extension=False)
    cluster.run("psql", "-X", "-vON_ERROR_STOP=1", "-d", copy.name, input=dump)
    wait_state(copy, "inactive")
    assert stays(lambda: source.count() == 1)
    copy.execute("SELECT webhooks.activate()")
    wait_state(copy, "taken")
    assert source.count() == 1
    copy.execute("SELECT webhooks.move_source('app')")
    source.wait_empty()


def test_rewrap(cluster, db, source):
    source.add_to(db)
    key = new_master_key()
    cluster.write_keyring(key, cluster.master_key)
    assert db.value("SELECT webhooks.rewrap()") == 1
    cluster.write_keyring(cluster.master_key)
    cluster.reload()
    source.db.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", source.login)
    db.wait("SELECT last_error LIKE 'no master key%' FROM webhooks.sources")
    cluster.write_keyring(key)
    source.app.publish()
    source.wait_empty()


def test_the_collector_steps_aside(cluster, db, source):
    source.add_to(db)
    first = collector_pid(db)
    db.execute("ALTER EXTENSION webhooks UPDATE")
    db.close()
    copy = cluster.create_database(options=f"TEMPLATE {db.name}", extension=False)
    collector_pid(db, other_than=first)
    wait_state(copy, "inactive")
    db.close()
    cluster.admin.execute(f"DROP DATABASE {db.name}")


def test_webhooks_enabled_stops_it(cluster, db, source):
    source.add_to(db)
    collector_pid(db)
    cluster.set({"webhooks.enabled": False})
    db.wait("SELECT NOT webhooks._has_collector()")
    source.app.publish()
    assert wait_state(db, "stopped") and source.count() == 1
    cluster.set({"webhooks.enabled": None})
    source.wait_empty()


def test_it_leaves_two_background_workers_free(make_cluster):
    db = make_cluster({"max_worker_processes": 5}).create_database()
    db.execute("SELECT webhooks.add_source('app', %s)", f"host={db.cluster.dir}/none")
    db.cluster.wait_log("Increase max_worker_processes to 6")
    assert not db.value("SELECT webhooks._has_collector()")


def test_erase_and_discard_say_what_they_could_not_cover(db, source):
    statements = ["SELECT webhooks.erase(subject => 'zoë')", "SELECT webhooks.discard(tenant => 't', pending => true)",
                  "SELECT webhooks.discard(tenant => 't')"]
    for statement in statements:
        db.execute(statement)
    assert db.notices == []
    source.add_to(db)
    for statement in statements:
        db.execute(statement)
    assert db.notices == [f"{name} could not cover events that are still at a source" for name in ("erase", "discard")]


@pytest.mark.parametrize("form", [
    " host=localhost port={port} dbname={db} user={user}\r\n",
    "\ufeffpostgres://{user}:p%40ss@127.0.0.1:{port}/{db}\u00a0",
    "host={dir} port={port} dbname={db} user={user}",
    "host='{dir}/none, 127.0.0.1' port={port} dbname={db} user={user}"])
def test_forms_of_conninfo(db, source, form):
    db.execute("SELECT webhooks.add_source('app', %s)", form.format(
        port=source.cluster.port, db=source.db.name, user=source.login, dir=source.cluster.dir))
    wait_state(db, "collecting")


def test_a_bad_conninfo_is_refused_without_being_quoted(db):
    for conninfo in ["", "hunter2", "host=a password=x hunter2", "dbname=hunter2", "postgres://u:x@hunter2@a/b",
                     "postgres://u:hunter2/x@a/b", "host=a service=hunter2", "host=a,b port=1,2,3 password=hunter2",
                     "host=a connect_timeout=hunter2", "host=-hunter2", "host=a,,hunter2", "hunter2" * 2000]:
        error = db.error("SELECT webhooks.add_source('app', %s)", conninfo)
        assert error.column_name == "conninfo" and "hunter2" not in f"{error.message_primary}{error.message_hint}"
    assert "hunter2" not in db.cluster.log()


@pytest.mark.parametrize("conninfo, cause", [("jdbc:postgresql://a/b", "must start with"),
                                             ('"postgresql://a/b"', "must start with"),
                                             ("postgresql://a/b?schema=public", "parameter"), ("Host=a", "lower case")])
def test_a_connection_string_of_another_tool_is_told_why_it_does_not_fit(db, conninfo, cause):
    assert cause in db.error("SELECT webhooks.add_source('app', %s)", conninfo).message_primary


@pytest.mark.parametrize("password", ["nobody_there", "o"])
def test_hiding_a_weak_password_does_not_give_it_away(db, source, password):
    source.add_to(db, user="nobody_there", password=password)
    error = db.wait("SELECT last_error FROM webhooks.sources")
    assert '"nobody_there"' in error and "***" not in error

"""Sources, and users at sources, that are broken or mean harm."""

import contextlib
import itertools
import os
import struct

import pytest

from harness import wait_until
from harness.sources import PASSWORD, Link, ask_for_password, wait_state
from harness.specimen import readiness


def redefine(source, function, old, new):
    definition = source.owner.value("SELECT pg_get_functiondef(%s::regproc)", f"webhooks.{function}")
    assert old in definition
    source.owner.execute(definition.replace(old, new, 1))


def test_no_clock_makes_a_time_that_cannot_be_read(db, source):
    redefine(source, "_fetch", "clock_timestamp()", "'294000-01-01'")
    source.app.publish(deliver_at="4714-11-24 00:00Z BC")
    source.add_to(db)
    assert "not what was asked" in wait_state(db, "failing").last_error
    redefine(source, "_fetch", "'294000-01-01'", "clock_timestamp() + interval '5 minutes'")
    assert db.wait("SELECT deliver_at::text FROM webhooks._event").endswith("BC")


def test_an_error_that_is_full_of_the_password(db, source):
    source.db.execute(f"ALTER ROLE {source.login} SET log_min_messages = panic")
    redefine(source, "_claim", "BEGIN", f"BEGIN RAISE '%', repeat('{PASSWORD}', 180000);")
    source.add_to(db)
    assert wait_state(db, "failing").last_error == "*" * 1000


@pytest.mark.skipif("WEBHOOKS_PRELOAD" in os.environ, reason="a sanitizer's allocator does not say what is in use")
def test_a_source_cannot_fill_memory_a_little_with_each_answer(db, source):
    ready, names = b"Z\0\0\0\5I", itertools.count()

    def report_settings(data):
        if not data.endswith(ready) or b"SELECT" not in data:  # a login has a limit of its own
            return data
        settings = (b"s%d\0%s\0" % (next(names), b"x" * 25_000) for _ in range(200))
        return data[:-len(ready)] + b"".join(b"S" + struct.pack("!I", len(s) + 4) + s for s in settings) + ready

    with contextlib.closing(Link(source.cluster.port)) as link:
        link.rewrite = report_settings
        source.add_to(db, port=link.port)
        db.cluster.wait_log("holds more memory than its answers need")


@pytest.mark.parametrize("sslmode", ["disable", "require"])
def test_a_login_of_billions_of_rounds_is_refused(db, make_source_server, make_source, authority, sslmode):
    server = make_source_server()
    ask_for_password(server, authority, "host")
    source = make_source(server)
    # ALTER ROLE would compute the rounds itself, to see whether the password is empty.
    change = "UPDATE pg_authid SET rolpassword = replace(rolpassword, %s, %s) WHERE rolname = %s"
    source.db.execute(change, "$4096:", "$2000000000:", source.login)
    source.add_to(db, sslmode=sslmode)
    assert "SCRAM rounds" in wait_state(db, "failing").last_error
    source.db.execute(change, "$2000000000:", "$4096:", source.login)
    wait_state(db, "collecting")


def test_a_collector_that_makes_no_progress_shows(db, source):
    with contextlib.closing(Link(source.cluster.port)) as link:
        source.add_to(db, port=link.port, connect_timeout=600)
        wait_state(db, "collecting")
        link.freeze_on = b"_activity"
        wait_until(lambda: link.frozen)
        with db.transaction():
            db.execute("UPDATE webhooks._source_status SET seen_at = now() - interval '5 minutes'")
            assert readiness(db)["sources"].startswith("app is stalled")
            assert db.value("SELECT oldest_age >= '5 minutes' FROM webhooks.queue_health")


def test_a_few_rows_that_come_slowly_count_as_waiting(db, source):
    redefine(source, "_fetch", "BEGIN", "BEGIN PERFORM pg_sleep(0.5);")
    redefine(source, "_list", "coalesce(size, 0)", "2000000")  # so that each row is a batch
    source.add_to(db)
    wait_state(db, "collecting")
    source.owner.execute("""INSERT INTO webhooks.outbox (type, payload, created_at)
                            SELECT 't', '1', now() - interval '5 minutes' FROM generate_series(1, 500)""")
    db.wait("SELECT oldest_age >= '5 minutes' FROM webhooks.sources")


def test_row_security_that_hides_rows_from_the_collector_shows(db, source):
    source.app.publish()
    source.owner.execute("ALTER TABLE webhooks.outbox ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    source.add_to(db)
    assert "row-level security" in wait_state(db, "failing").last_error
    source.owner.execute("ALTER TABLE webhooks.outbox NO FORCE ROW LEVEL SECURITY")
    source.wait_empty()


def test_the_search_path_changes_no_check_and_runs_no_code(source):
    source.db.execute("""
        CREATE FUNCTION public.cardinality(text[]) RETURNS integer LANGUAGE sql RETURN 0;
        CREATE FUNCTION public.trap(bigint, integer) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RAISE ''ran''; END';
        CREATE OPERATOR public.% (FUNCTION = public.trap, LEFTARG = bigint, RIGHTARG = integer)""")
    assert source.app.error("""INSERT INTO webhooks.outbox (type, payload, channels)
                               VALUES ('t', '1', array_fill('c'::text, '{101}'))""").sqlstate == "54000"


def test_the_script_leaves_alone_what_is_not_its_own(db, source):
    script = db.value("SELECT webhooks.source_sql()")
    assert "belongs to another role" in source.db.error(script).message_primary
    source.owner.execute(f"CREATE FUNCTION webhooks.ours() RETURNS integer LANGUAGE sql RETURN 1; {script}")
    assert source.db.column("""SELECT proname FROM pg_proc WHERE pronamespace = 'webhooks'::regnamespace
                               AND has_function_privilege('public', oid, 'EXECUTE')""") == ["ours"]
    source.owner.execute("DROP TABLE webhooks.collectors, webhooks.outbox; CREATE TABLE webhooks.outbox (id serial)")
    assert "did not make" in source.owner.error(script).message_primary


def test_a_password_that_slid_into_another_option_is_refused(db):
    for rest in "user= password=hunter2", "sslmode= password=hunter2", "dbname=app;Password=hunter2":
        error = db.error("SELECT webhooks.add_source('app', %s)", f"host={db.cluster.dir}/none {rest}")
        assert "has become a part of" in error.message_primary and "hunter2" not in error.message_primary

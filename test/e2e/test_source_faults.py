"""Collecting while servers, connections and clocks fail, and through TLS and PgBouncer."""

import os
import signal
import time
from datetime import datetime

import pytest

from harness import Authority, stays, wait_until
from harness.neighbours import pgbouncer
from harness.processes import memory
from harness.sources import PASSWORD, Link, ask_for_password, collector_pid, wait_state
from harness.specimen import readiness


@pytest.fixture
def link(source, cleanup):
    link = Link(source.cluster.port)
    cleanup.callback(link.close)
    return link


def delivery_ids(receiver):
    """By event."""
    ids = {}
    for request in receiver.requests:
        ids.setdefault(request.json["id"], set()).add(request.headers["Webhook-Id"])
    return ids


def test_a_connection_is_cut_or_frozen_at_each_call(db, source, link, receiver):
    db.subscribe(receiver.url, ordered=True)
    source.add_to(db, port=link.port, connect_timeout=1)
    events = []
    for marker in b"_list", b"_fetch", b"in the answer", b"_settle", b"_claim", source.login.encode():
        frozen, link.freeze_on = link.frozen, marker
        link.cut()
        events.append(source.app.publish(payload='"in the answer"', ordering_key="k"))
        wait_until(lambda: link.frozen > frozen)
        link.freeze_on = None
        if marker not in (b"in the answer", source.login.encode()):  # these two are left to the timeout
            link.cut()
        source.wait_empty()
    db.wait_drained()
    assert receiver.event_ids() == events
    assert db.row("SELECT * FROM webhooks.reconcile()").repeats >= 1


def test_a_source_that_is_down_or_frozen_shows_and_delays_nobody(db, source, link, make_source, receiver):
    db.subscribe(receiver.url)
    link.freeze_on = b"_fetch"
    source.app.publish()
    source.add_to(db, "frozen", port=link.port, connect_timeout=600)
    source.add_to(db, "down", host=f"{db.cluster.dir}/none")
    healthy = make_source()
    healthy.add_to(db, "healthy")
    wait_until(lambda: link.frozen)
    events = {healthy.app.publish(), db.publish()}
    receiver.wait(2)
    assert set(receiver.event_ids()) == events

    down = wait_state(db, "unreachable", "down")
    assert "No such file" in down.last_error and readiness(db)["sources"].startswith("down is unreachable")
    assert db.value("SELECT oldest_age FROM webhooks.queue_health") >= down.oldest_age > down.oldest_age * 0
    assert db.value("SELECT detail FROM webhooks.alerts WHERE name = 'source_down'").endswith("down (unreachable)")
    wait_state(db, "collecting", "healthy")
    assert db.rows("""SELECT label_value, value FROM webhooks.metric_samples
                      WHERE metric = 'webhooks_source_up' AND label_value <> 'frozen' ORDER BY 1""") == [
        ("down", 0), ("healthy", 1)]


def test_what_waits_at_a_source_counts_in_queue_health(db, source, link):
    link.freeze_on = b"_list"
    source.owner.publish(created_at=source.owner.value("SELECT now() - interval '5 minutes'"))
    source.owner.publish(deliver_at="2999-01-01")
    source.add_to(db, port=link.port, connect_timeout=600)
    db.wait("SELECT depth = 2 FROM webhooks.sources")
    assert 300 <= db.value("SELECT oldest_age FROM webhooks.queue_health").total_seconds() < 400
    assert db.column("SELECT name FROM webhooks.alerts") == ["queue_age"]
    db.execute("SET webhooks.tenant = 'another'")
    assert db.value("SELECT oldest_age = '0' FROM webhooks.queue_health")


def test_an_answer_that_is_huge_or_malformed_harms_nothing(db, source):
    source.app.publish()
    [genuine] = source.owner.column("SELECT pg_get_functiondef('webhooks._fetch'::regproc)")
    source.add_to(db, "wrong", dbname="postgres")
    assert "source_sql()" in wait_state(db, "failing", "wrong").last_error
    pid = collector_pid(db)
    for columns, body, shown in [
            ("a text", "RETURN QUERY SELECT repeat('x', 100000000)", "larger than"),
            ("a text", "RETURN QUERY SELECT 'x'", "shape"),
            ("a bigint", "RETURN QUERY SELECT generate_series(1::bigint, 5000)", "not what was asked"),
            ("a text", "RETURN QUERY SELECT repeat('x', 1000) FROM generate_series(1, 100000)", "larger than"),
            ("a text", f"RAISE E'one\\nline {PASSWORD} %', repeat('é', 100000)", "one line *** éé")]:
        source.owner.execute(f"""
            DROP FUNCTION webhooks._fetch;
            CREATE FUNCTION webhooks._fetch(text, text[], bigint[], bigint) RETURNS TABLE ({columns})
            LANGUAGE plpgsql AS $$ BEGIN {body}; END $$""")
        source.add_to(db)
        assert shown in wait_state(db, "failing").last_error
        db.execute("SELECT webhooks.remove_source('app')")
    assert "WEBHOOKS_PRELOAD" in os.environ or memory(pid) < 50e6
    source.owner.execute(f"DROP FUNCTION webhooks._fetch; {genuine}")
    source.add_to(db)
    source.wait_empty()
    assert collector_pid(db) == pid and PASSWORD not in db.cluster.log()


def test_while_full_listings_are_slow_new_rows_bring_their_tenants_older_ones(db, source, receiver):
    db.subscribe(receiver.url, ordered=True)
    [listing] = source.owner.column("SELECT pg_get_functiondef('webhooks._list'::regproc)")
    source.owner.execute(listing.replace("BEGIN", """BEGIN
        PERFORM pg_sleep(0.3) WHERE newer_than = 0 AND high = '';
        RAISE LOG 'listing after %', newer_than;""", 1))
    source.owner.execute("SELECT setval('webhooks.outbox_seq_seq', 100)")
    with source.owner.transaction():
        source.owner.publish(id="late", ordering_key="k")
        source.add_to(db)
        wait_until(lambda: source.db.value("SELECT txid_current()") and "listing after 101" in source.cluster.log())
    source.app.publish(id="new", ordering_key="k")
    receiver.wait(2)
    assert receiver.event_ids() == ["late", "new"]


def test_a_port_that_is_no_postgresql(db, source, make_receiver):
    source.add_to(db, port=make_receiver(tls=False).port, connect_timeout=1)
    assert wait_state(db, "unreachable").last_error


def test_a_crash_of_either_side_and_a_failover_of_the_source(make_cluster, make_source_server, make_source, receiver):
    here, primary = make_cluster(), make_source_server()
    db, source = here.create_database(), make_source(primary)
    standby = make_source_server(standby_of=primary)
    primary.set({"synchronous_standby_names": "*"})
    db.subscribe(receiver.url, ordered=True)
    source.add_to(db, host="127.0.0.1,127.0.0.1", port=f"{standby.port},{primary.port}")

    def kill_collector():
        with here.may_crash():
            os.kill(collector_pid(db), signal.SIGKILL)
            here.wait_log("reinitializing")
        here.wait_ready()

    def fail_over():
        primary.stop("immediate")
        standby.promote()

    events = []
    for fault in kill_collector, lambda: here.restart(mode="immediate"), lambda: primary.restart(mode="immediate"), \
            fail_over:
        events += [source.app.publish(ordering_key="k") for _ in range(30)]
        fault()
    promoted = standby.database(source.db.name)
    events.append(promoted.publish(ordering_key="k"))
    promoted.wait("SELECT NOT EXISTS (TABLE webhooks.outbox)")
    db.wait_drained()
    ids = delivery_ids(receiver)
    assert list(ids) == events and all(len(each) == 1 for each in ids.values())


def test_nothing_is_deleted_there_that_the_synchronous_standby_lacks(make_cluster, source, receiver):
    primary = make_cluster()
    db = primary.create_database()
    db.subscribe(receiver.url)
    source.add_to(db)
    standby = make_cluster(standby_of=primary)
    primary.set({"synchronous_standby_names": "*"})
    source.app.publish(id="before")
    source.wait_empty()

    standby.stop()
    source.app.publish(id="during")
    wait_state(db, "waiting")
    assert source.count() == 1
    primary.stop("immediate")
    standby.start()
    assert stays(lambda: source.count() == 1)
    standby.promote()
    source.wait_empty()
    wait_until(lambda: "during" in receiver.event_ids())


def test_nothing_is_taken_that_the_sources_standby_lacks(db, make_source_server, make_source):
    source = make_source(make_source_server())
    source.add_to(db)
    wait_state(db, "collecting")
    source.cluster.set({"synchronous_standby_names": "absent"})
    source.app.execute("SET synchronous_commit = off")
    wait_until(lambda: source.app.publish() and source.db.value(
        "SELECT true FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND usename = %s", source.login))
    collected = "SELECT (SELECT count(*) FROM webhooks.outbox) + (SELECT count(*) FROM webhooks.events)"
    before = db.value(collected)
    assert stays(lambda: db.value(collected) == before) and source.count() > 0
    source.cluster.set({"synchronous_standby_names": None})
    source.wait_empty()


def test_clocks_that_are_minutes_apart(db, make_source_server, make_source, clock, make_receiver):
    source = make_source(make_source_server(environment=clock.environment))
    for offset in -300, 300:
        clock.set(offset)
        receiver, tenant = make_receiver(), f"t{offset}"
        source.app.publish(id="too early", tenant=tenant)
        time.sleep(0.5)  # more than the error of the estimate of the clocks' distance
        db.subscribe(receiver.url, tenant=tenant, ordered=True)
        source.add_to(db)
        started, since = time.monotonic(), db.value("SELECT now()")
        source.app.publish(id="later", tenant=tenant, deliver_at=source.app.value("SELECT now() + '1 s'"))
        source.app.publish(id="now", tenant=tenant)
        wait_until(lambda: {"now", "later"} <= set(receiver.event_ids()))
        requests = dict(zip(receiver.event_ids(), receiver.requests))
        assert requests["later"].time - started >= 1
        assert abs(datetime.fromisoformat(requests["now"].json["timestamp"]).timestamp() - clock.time()) < 60
        assert db.value("SELECT oldest_age < '1 minute' FROM webhooks.queue_health")
        assert db.value("SELECT webhooks.erase(%s, event_id => 'now', since => %s)", tenant, since) == 1
        db.execute("SELECT webhooks.remove_source('app')")


def test_tls_with_a_password(db, make_source_server, make_source, authority):
    server = make_source_server()
    ask_for_password(server, authority, "hostssl")
    source = make_source(server)
    secure = {"host": "localhost", "sslmode": "verify-full", "sslrootcert": authority.ca_file}
    source.add_to(db, "stranger", **{**secure, "sslrootcert": Authority().ca_file})
    source.add_to(db, "password", **secure, password="n0t-the-one")
    assert "certificate verify failed" in wait_state(db, "unreachable", "stranger").last_error
    assert "password authentication failed" in wait_state(db, "unreachable", "password").last_error

    source.app.publish(payload=f'"{os.urandom(1_500_000).hex()}"')
    source.app.publish_many(1500)
    source.add_to(db, **secure)
    source.wait_empty()
    db.wait("SELECT count(*) = 1501 FROM webhooks.events")
    shown = db.cluster.log() + str([db.rows(f"TABLE {view}") for view in (
        "webhooks.sources", "webhooks.audit_log", "pg_stat_activity")])
    assert "n0t-the-one" not in shown


def test_pgbouncer_in_transaction_mode(db, source, receiver, cleanup):
    db.subscribe(receiver.url)
    # Each call gets a new server connection.
    folder, port = cleanup.enter_context(pgbouncer(source.db, source.login, "server_lifetime = 0"))
    source.add_to(db, host=folder, port=port)
    for count in 1, 2:
        source.app.publish(payload='"é"')
        assert receiver.wait(count)[-1].json["data"] == "é"
    source.wait_empty()
    assert "WARNING" not in db.cluster.log()


@pytest.mark.skipif("WEBHOOKS_PRELOAD" in os.environ, reason="a sanitizer's allocator keeps what is freed")
def test_many_sources_with_large_payloads_share_the_collectors_memory(db, make_source):
    db.execute("SELECT webhooks.set_control('relay', false)")
    sources = [make_source() for _ in range(12)]
    for source in sources:
        source.owner.execute("""INSERT INTO webhooks.outbox (tenant, type, payload)
                                SELECT 't' || n, 't', to_json(repeat('x', 4000000)) FROM generate_series(1, 2) n""")
    with db.transaction():
        for n, source in enumerate(sources):
            source.add_to(db, f"app{n}")
    for source in sources:
        source.wait_empty()
    assert db.value("SELECT count(*) FROM webhooks.outbox") == 24
    pid = collector_pid(db)
    assert memory(pid, "VmHWM") - memory(pid, "RssShmem") - memory(pid, "RssFile") < 50e6

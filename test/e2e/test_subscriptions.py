"""Subscriptions against a real receiver, under concurrent calls, and through a dump."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import Reply, stays

STATE = "SELECT state FROM webhooks.subscriptions"
SOMEONE_WAITS = "SELECT count(*) FROM pg_locks WHERE NOT granted"


def in_background(cleanup, function, *arguments, **options):
    return cleanup.enter_context(ThreadPoolExecutor(1)).submit(function, *arguments, **options)


def test_only_an_answered_challenge_verifies(db, make_receiver, verifiers):
    receiver = make_receiver(410, 200)
    subscription = db.subscribe(receiver.url, verify=True)
    event = db.publish()
    db.wait_deliveries("dead")
    db.execute("SELECT webhooks.resume(%s), webhooks.send_test(%s)", subscription.id, subscription.id)
    db.wait_deliveries("succeeded")
    assert db.value(STATE) == "unverified"

    delivery = db.value("SELECT webhooks.verify(%s)", subscription.id)
    requests = receiver.wait(4)
    assert [request.json["type"] for request in requests] == [
        "webhooks.challenge", "webhooks.test", "webhooks.challenge", "test.event"]
    assert (requests[2].headers["webhook-id"], requests[3].json["id"]) == (delivery, event)
    assert all(verifiers.accepts(request, subscription.secret) for request in requests)
    db.wait(STATE + " WHERE state = 'active'")


def test_a_challenge_counts_though_headers_and_keys_change_while_it_is_out(db, make_receiver):
    receiver = make_receiver(Reply(hang=True))
    id = db.subscribe(receiver.url, verify=True).id
    receiver.wait()
    db.execute("SELECT webhooks.set_headers(%s, %s), webhooks.rotate(%s)", id, {"X-Team": "a"}, id)
    db.wait("SELECT NOT EXISTS (TABLE webhooks._change)")
    receiver.release()
    db.wait_deliveries("succeeded")
    assert db.value(STATE) == "active"


def test_an_answer_from_the_old_url_does_not_verify_the_new_one(db, make_receiver):
    db.cluster.set({"webhooks.require_verification": True})
    old, new = make_receiver(Reply(hang=True)), make_receiver(500)
    id = db.subscribe(old.url).id
    old.wait()
    db.update(id, url=new.url)
    old.release()
    db.wait("SELECT count(*) >= 2 FROM webhooks.attempts")
    assert db.value(STATE) == "unverified"

    new.answer(200)
    db.execute("SELECT webhooks.verify(%s)", id)
    db.wait(STATE + " WHERE state = 'active'")
    db.update(id, url=make_receiver(500).url)
    assert db.value(STATE) == "unverified"


def test_a_test_goes_once_to_one_subscription_and_changes_no_state(db, make_receiver):
    tested, bystander = make_receiver(410, 500, 200), make_receiver()
    id = db.subscribe(tested.url, event_types=["other"], paused=True).id
    db.subscribe(bystander.url)
    for count, state in ((1, "dead"), (2, "dead"), (1, "succeeded")):
        db.execute("SELECT webhooks.send_test(%s, 'a.b', %s)", id, {"n": 1})
        db.wait_deliveries(state, count)
    assert [request.json["data"] for request in tested.requests] == [{"n": 1}] * 3
    assert not bystander.requests
    assert db.value(STATE + " WHERE id = %s", id) == "paused"


def test_an_update_applies_to_what_waits(db, make_receiver):
    broken, mended = make_receiver(500), make_receiver()
    id = db.subscribe(broken.url, retry_base="1 hour").id
    db.publish()
    db.wait("SELECT attempts = 1 FROM webhooks.deliveries")
    db.update(id, url=mended.url)
    assert db.value("SELECT webhooks.retry_now(%s)", id) == 1
    assert db.wait_deliveries("succeeded")[0].attempts == 2


@pytest.mark.parametrize("column", ["retry_base", "retry_cap"])
def test_a_shorter_delay_applies_to_a_retry_that_waits(db, make_receiver, column):
    receiver = make_receiver(503, 200)
    id = db.subscribe(receiver.url, retry_base="1 hour").id
    db.publish()
    db.wait("SELECT waiting_on = 'backoff' FROM webhooks.deliveries")
    db.update(id, **{column: "50 ms"})
    assert db.wait_deliveries("succeeded")[0].attempts == 2


def test_a_test_payload_may_be_json_jsonb_or_text(db, receiver):
    id = db.subscribe(receiver.url, envelope=False).id
    for cast in ("", "::json", "::jsonb", "::text"):
        db.execute(f"SELECT webhooks.send_test(%s, 'a', '[1,2]'{cast})", id)
    assert sorted(request.body for request in receiver.wait(4)) == [b"[1, 2]", b"[1,2]", b"[1,2]", b"[1,2]"]
    assert db.error("SELECT webhooks.send_test(%s, 'a', 'not JSON')", id).sqlstate == "22P02"


def test_unsubscribe_discards_a_backlog_and_keeps_history(db, receiver):
    id = db.subscribe(receiver.url).id
    db.publish()
    db.wait_deliveries("succeeded")
    db.execute("SELECT webhooks.pause(%s)", id)
    db.publish_many(10_001)
    db.wait("SELECT pending = 10001 FROM webhooks.queue_health")
    db.execute("SELECT webhooks.unsubscribe(%s)", id)
    assert dict(db.rows("SELECT state, count(*) FROM webhooks.deliveries GROUP BY 1")) == {
        "succeeded": 1, "discarded": 10_001}


@pytest.mark.parametrize("act", ["unsubscribe", "retry_now", "rotate"])
def test_an_open_transaction_holds_up_no_other_subscription(db, make_receiver, act):
    slow, other = make_receiver(500, Reply(hang=True)), make_receiver()
    id = db.subscribe(slow.url, event_types=["slow"], retry_base="1 ms").id
    db.subscribe(other.url, event_types=["other"])
    db.publish("slow")
    slow.wait(2)
    db.connect().execute(f"BEGIN; SELECT webhooks.{act}(%s)", id)
    slow.release()
    for count in (1, 2):
        db.publish("other")
        db.wait("SELECT count(*) = %s FROM webhooks.attempts WHERE subscription_id <> %s", count, id)


def test_a_missing_allowlist_holds_deliveries_and_says_so(db, receiver):
    db.cluster.set({"webhooks.require_allowlist": True})
    id = db.subscribe(receiver.url).id
    db.publish()
    db.wait("SELECT waiting_on = 'allowlist' FROM webhooks.deliveries")
    assert db.value("SELECT state_reason FROM webhooks.subscriptions") == "allowlist_required"
    assert stays(lambda: not receiver.requests)
    db.update(id, allowed_networks=["127.0.0.1/32"])
    receiver.wait()


@pytest.mark.parametrize("bar", ["allowlist", "tenant_disabled"])
def test_a_test_does_not_pass_an_administrators_bar(db, receiver, bar):
    db.cluster.set({"webhooks.require_allowlist": bar == "allowlist"})
    db.execute("INSERT INTO webhooks.tenants (tenant, enabled) VALUES ('default', %s)", bar != "tenant_disabled")
    id = db.subscribe(receiver.url, paused=True).id
    db.execute("SELECT webhooks.send_test(%s)", id)
    db.subscribe(f"{receiver.origin}/free", tenant="free", allowed_networks=["127.0.0.1/32"])
    db.publish(tenant="free")
    db.wait("SELECT count(*) FROM webhooks.attempts WHERE tenant = 'free'")
    assert [request.path for request in receiver.requests] == ["/free"]
    assert db.value("SELECT waiting_on FROM webhooks.deliveries WHERE subscription_id = %s", id) == bar
    db.cluster.set({"webhooks.require_allowlist": False})
    db.execute("DELETE FROM webhooks.tenants")
    receiver.wait(2)


def test_readiness_tells_of_an_unusable_proxy_setting(db, receiver):
    db.execute("INSERT INTO webhooks.egress_profiles (name, tenants, proxy) VALUES ('p', '{*}', %s)", receiver.origin)
    db.subscribe(receiver.url, egress_profile="p")
    db.publish()
    db.wait("SELECT detail LIKE '%proxy%' FROM webhooks.readiness() WHERE name = 'sender' AND NOT ok")
    db.execute("UPDATE webhooks.egress_profiles SET proxy = NULL")
    assert db.wait_deliveries("succeeded")[0].attempts == 1
    db.wait("SELECT bool_and(ok) FROM webhooks.readiness()")


def test_an_unreadable_file_of_a_profile_is_reported_at_once(db):
    db.execute("INSERT INTO webhooks.egress_profiles (name, ca_file) VALUES ('p', 'absent.pem')")
    assert "absent.pem" in db.notices[-1]


def test_an_update_checks_dns_but_survives_an_outage(db, dns, make_receiver):
    receiver = make_receiver(host="hooks.test")
    id = db.subscribe(receiver.url).id
    narrow = "UPDATE webhooks.subscriptions SET allowed_networks = '{127.0.0.2/32}'"
    assert db.error(narrow).column_name == "allowed_networks"

    dns.set("hooks.test", "SERVFAIL")
    assert db.execute(narrow).rowcount == 1
    dns.queries.clear()
    db.update(id, url=receiver.url + "/moved", description="same host")
    assert not dns.queries


@pytest.mark.parametrize("change", ["UPDATE webhooks.egress_profiles SET tenants = '{other}'",
                                    "DELETE FROM webhooks.egress_profiles"])
def test_a_withdrawn_profile_stops_the_next_send(db, receiver, change):
    db.execute("INSERT INTO webhooks.egress_profiles (name, tenants) VALUES ('p', '{default}')")
    db.subscribe(receiver.url, egress_profile="p")
    db.publish()
    db.wait_deliveries("succeeded")
    db.execute(change)
    db.publish()
    db.wait_deliveries("dead")
    assert len(receiver.requests) == 1


def test_one_checker_serves_a_transaction_and_a_cancelled_check_leaves_no_answer_behind(db, dns):
    pid = db.value("SELECT pg_backend_pid()")
    children = Path(f"/proc/{pid}/task/{pid}/children")
    check = "SELECT url FROM webhooks.check_url(%s)"
    dns.set("silent.test", "SILENT")
    with db.transaction():
        db.value(check, "https://a.hooks.test")
        first = children.read_text().split()
        db.value(check, "https://b.hooks.test")
        assert len(first) == 1 and children.read_text().split() == first

        db.execute("SAVEPOINT s; SET LOCAL statement_timeout = 100")
        assert db.error(check, "https://silent.test").sqlstate == "57014"
        db.execute("ROLLBACK TO s")
        assert db.value(check, "https://c.hooks.test") == "https://c.hooks.test/"
    assert children.read_text().split() == []


@pytest.mark.parametrize("first_ends", ["COMMIT", "ROLLBACK"])
def test_first_subscribers_do_not_wait_for_each_other(db, receiver, first_ends):
    first = db.connect()
    first.execute("BEGIN; SELECT webhooks.subscribe(%s)", receiver.url)
    db.execute("SET lock_timeout = '5 s'")
    db.subscribe(receiver.url)
    first.execute(first_ends)
    db.publish()
    db.wait_deliveries("succeeded", 2 if first_ends == "COMMIT" else 1)


@pytest.mark.parametrize("isolation, sqlstate", [("READ COMMITTED", "53400"), ("REPEATABLE READ", "40001")])
def test_the_limit_holds_under_concurrent_calls(db, receiver, cleanup, isolation, sqlstate):
    db.execute("INSERT INTO webhooks.tenants (tenant, max_subscriptions) VALUES ('*', 2)")
    db.subscribe(receiver.url)
    first, second = db.connect(), db.connect()
    first.execute("BEGIN; SELECT webhooks.subscribe(%s)", receiver.url)
    second.execute(f"BEGIN ISOLATION LEVEL {isolation}")
    error = in_background(cleanup, second.error, "SELECT webhooks.subscribe(%s)", receiver.url)
    db.wait(SOMEONE_WAITS)
    first.execute("COMMIT")
    assert error.result().sqlstate == sqlstate


def test_concurrent_imports_agree(db, receiver, cleanup):
    arguments = {"id": "ep_1", "key_id": "key_imported", "secret": "a" * 32}
    first = db.connect()
    with first.transaction():
        row = first.subscribe(receiver.url, **arguments)
        second = in_background(cleanup, db.connect().subscribe, receiver.url, **arguments)
        db.wait(SOMEONE_WAITS)
    assert second.result() == row


def test_concurrent_updates_lose_nothing(db, receiver, cleanup):
    db.subscribe(receiver.url, event_types=["a"])
    append, first = "UPDATE webhooks.subscriptions SET event_types = event_types || %s::text", db.connect()
    with first.transaction():
        first.execute(append, "b")
        second = in_background(cleanup, db.connect().execute, append, "c")
        db.wait(SOMEONE_WAITS)
    second.result()
    assert db.value("SELECT event_types FROM webhooks.subscriptions") == ["a", "b", "c"]


def test_an_import_reads_a_bounded_number_of_rows_for_each_subscriber(db):
    db.execute("INSERT INTO webhooks.tenants (tenant, max_subscriptions) VALUES ('*', 250)")
    db.execute("VACUUM ANALYZE")  # so that the planner believes in empty tables
    with db.transaction():
        for _ in range(2):
            db.execute("""SELECT webhooks.subscribe('https://a.test/' || n, tenant => 't' || n % 2, id => 'ep_' || n,
                                                    secret => md5(n::text), resolve => false)
                          FROM generate_series(1, 500) n""")
        assert db.value("SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables") < 20 * 500
    assert db.value("SELECT count(*) FROM webhooks.subscriptions") == 500


def test_a_dump_brings_settings_grants_and_the_audit_log_unchanged(db, receiver, verifiers):
    cluster = db.cluster
    role, dropped = cluster.create_role("webhooks_manager"), cluster.create_role()
    db.execute("INSERT INTO webhooks.tenants (tenant, weight) VALUES ('a', 2)")
    db.execute("INSERT INTO webhooks.egress_profiles (name, tenants) VALUES ('p', '{a}')")
    db.execute("SELECT webhooks.grant_tenant(unnest(ARRAY[%s, %s]), 'b')", role, dropped)
    db.execute(f"DROP ROLE {dropped}")
    secret = db.subscribe(receiver.url, tenant="a", egress_profile="p", timeout="3 s").secret

    copy = cluster.create_database(extension=False)
    cluster.run("pg_dump", "-Fc", "-f", "api.dump", db.name)
    cluster.run("pg_restore", "--exit-on-error", "-j2", "-d", copy.name, "api.dump")
    for name in ("subscriptions", "keys", "tenants", "egress_profiles", "tenant_grants", "audit_log"):
        assert copy.rows(f"TABLE webhooks.{name}") == db.rows(f"TABLE webhooks.{name}")
    assert copy.connect(role).value("SELECT count(*) FROM webhooks.subscriptions") == 0

    copy.publish(tenant="a")
    assert stays(lambda: not receiver.requests)
    copy.execute("SELECT webhooks.activate()")
    assert verifiers.accepts(receiver.wait()[0], secret)

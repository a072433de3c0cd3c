"""Policies at work: a receiver's bad day, changes that meet each other, and copies of the table."""

import threading

import pytest

from harness import Reply, free_port
from sending import add_profile


@pytest.fixture
def patient(db):
    """Every subscription follows a copy of `patient` whose waits are about 50,000 times shorter."""
    db.execute("""INSERT INTO webhooks.policies
                  SELECT 'brisk', timeout, max_attempts, '10 ms', retry_cap / 50000, retry_on, succeed_on, disable_on
                  FROM webhooks.policies WHERE name = 'patient';
                  INSERT INTO webhooks.tenants (tenant, policy) VALUES ('*', 'brisk')""")


def wait_failures(db, error, count):
    db.wait("SELECT count(*) >= %s FROM webhooks.attempts WHERE error = %s", count, error)


def check_all_delivered(db, count):
    db.wait_deliveries("succeeded", count)
    assert db.column("SELECT state FROM webhooks.subscriptions") == ["active"]
    assert db.value("SELECT count(*) FROM webhooks.dead_letters") == 0


def value(db, column, subscription="s"):
    return db.value(f"SELECT {column} FROM webhooks.subscriptions WHERE id = %s", subscription)


@pytest.mark.parametrize("status, events", [(404, 3), (401, 30), (308, 1), (999, 1)])
def test_patient_rides_out_a_bad_deploy(db, patient, make_receiver, status, events):
    receiver = make_receiver(status)
    db.subscribe(receiver.url)
    db.publish_many(events)
    wait_failures(db, f"http_{status}", events // 2 + 2)
    receiver.answer(200)
    check_all_delivered(db, events)


def test_patient_outlasts_a_night_without_the_endpoint(db, patient, make_receiver):
    port = free_port()
    db.subscribe(f"https://127.0.0.1:{port}/")
    db.publish()
    wait_failures(db, "connect", 10)  # Unscaled, the tenth attempt comes after twelve hours.
    make_receiver(port=port)
    check_all_delivered(db, 1)


def test_patient_outlasts_a_certificate_that_is_expired_for_a_day(db, patient, make_receiver, authority):
    receiver = make_receiver(certificate=authority.issue("127.0.0.1", days=(-2, -1)))
    db.subscribe(receiver.url)
    db.publish()
    wait_failures(db, "tls", 14)  # Unscaled, that is over 24 hours.
    renewed = authority.issue("127.0.0.1")
    receiver.context.load_cert_chain(renewed.cert_file, renewed.key_file)
    check_all_delivered(db, 1)


def test_patient_retries_a_forbidden_address_without_contacting_it(db, cluster, patient, dns, make_receiver):
    allowed = make_receiver(host="a.hooks.test")
    forbidden = make_receiver(host="a.hooks.test", address="127.0.0.2", port=allowed.port)
    cluster.set({"webhooks.allow_loopback": False})
    db.subscribe(allowed.url, egress_profile=add_profile(db, "one", networks=["127.0.0.1/32"], ports=[allowed.port]))
    dns.set("a.hooks.test", ["127.0.0.2"])
    db.publish()
    wait_failures(db, "refused", 3)
    dns.set("a.hooks.test", ["127.0.0.1"])
    check_all_delivered(db, 1)
    assert forbidden.connections == 0
    db.wait("SELECT sum(violations) = (SELECT count(*) FROM webhooks.attempts WHERE error = 'refused') "
            "FROM webhooks.stats")


def test_gone_disables_even_under_patient(db, make_receiver):
    db.subscribe(make_receiver(410).url, policy="patient")
    db.publish()
    db.wait("SELECT state_reason = 'http_410' FROM webhooks.subscriptions")


def test_an_accepted_status_is_a_success_everywhere(db, cluster, make_receiver):
    cluster.set({"webhooks.response_excerpt_size": 100})
    receiver = make_receiver(Reply(302, {"Location": "https://a.test/"}, b"moved"), Reply(409, body=b"known"), 200, 409)
    db.subscribe(receiver.url, succeed_on=["3xx", "409"])
    db.publish_many(300)
    db.wait_deliveries("succeeded", 300)
    assert len(receiver.requests) == 300
    assert db.rows("SELECT DISTINCT error, detail, location, response FROM webhooks.attempts") == [(None,) * 4]
    assert db.row("SELECT failing_since, last_error FROM webhooks.subscription_health") == (None, None)
    db.wait("SELECT sum(succeeded) = 300 AND sum(attempts) = 300 FROM webhooks.stats")


def test_a_2xx_that_is_not_accepted_is_an_error(db, make_receiver):
    db.subscribe(make_receiver(202, 200).url, succeed_on=["200"], retry_on=["2xx"], retry_base="1 ms")
    db.publish()
    db.wait_deliveries("succeeded")
    assert db.column("SELECT error FROM webhooks.attempts ORDER BY number") == ["http_202", None]
    assert db.column("SELECT status FROM webhooks.attempts JOIN webhooks.error_codes USING (error)") == [202]


def test_only_a_2xx_passes_a_challenge_and_an_operator_needs_none(db, make_receiver):
    receiver = make_receiver(409)
    db.subscribe(receiver.url, id="s", verify=True, succeed_on=["4xx"])
    assert db.wait_deliveries("dead")[0].last_error == "http_409"
    assert value(db, "state") == "unverified"
    db.publish()
    db.connect(db.cluster.create_role("webhooks_operator")).execute("SELECT webhooks.mark_verified('s', 'by phone')")
    db.wait_deliveries("succeeded")
    assert db.value("SELECT reason FROM webhooks.audit_log WHERE action = 'mark_verified'") == "by phone"

    db.cluster.set({"webhooks.require_verification": True})
    db.wait("SELECT current_setting('webhooks.require_verification')::boolean")
    db.update("s", url=receiver.url + "/other")
    assert value(db, "state") == "unverified"


@pytest.mark.parametrize("change", ["UPDATE webhooks.policies SET retry_base = '1 ms' WHERE name = 'slow'",
                                    "UPDATE webhooks.tenants SET policy = 'fast'"])
def test_a_change_reaches_waiting_deliveries(db, make_receiver, change):
    db.execute("""INSERT INTO webhooks.policies (name, retry_base) VALUES ('slow', '1 hour'), ('fast', '1 ms');
                  INSERT INTO webhooks.tenants (tenant, policy) VALUES ('default', 'slow')""")
    db.subscribe(make_receiver(503, 503, 200).url)
    db.publish()
    db.wait("SELECT waiting_on = 'backoff' FROM webhooks.deliveries")
    db.execute(change)
    assert db.wait_deliveries("succeeded")[0].attempts == 3


@pytest.mark.parametrize("second, expected", [
    ("UPDATE webhooks.subscriptions SET max_attempts = max_attempts + 1", (10, "strict", ["max_attempts"])),
    ("UPDATE webhooks.subscriptions SET description = 'x'", (9, "strict", ["max_attempts"])),
    ("INSERT INTO webhooks.tenants (tenant, policy) VALUES ('*', 'patient')", (9, "patient", ["max_attempts"]))])
def test_concurrent_updates_lose_nothing(db, receiver, second, expected):
    db.subscribe(receiver.url, id="s")
    first = db.connect()
    waiter = threading.Thread(target=db.connect().execute, args=[second])
    with first.transaction():
        first.execute("UPDATE webhooks.subscriptions SET max_attempts = max_attempts + 1")
        waiter.start()
        db.wait("SELECT true FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query = %s", second)
    waiter.join()
    assert db.row("SELECT max_attempts, policy, overrides FROM webhooks.subscriptions") == expected


@pytest.mark.parametrize("last", ["subscriber", "administrator"])
def test_a_subscription_made_during_a_change_of_policy_gets_it(db, make_receiver, last):
    receiver = make_receiver(404)
    acts = {"subscriber": f"SELECT webhooks.subscribe('{receiver.url}', id => 's')",
            "administrator": "INSERT INTO webhooks.tenants (tenant, policy) VALUES ('*', 'patient')"}
    session = db.connect()
    with session.transaction():
        session.execute(acts.pop(last))
        db.execute(*acts.values())
        db.wait("SELECT NOT EXISTS (TABLE webhooks._change)")
    db.publish()
    db.wait("SELECT waiting_on = 'backoff' FROM webhooks.deliveries")
    assert (value(db, "policy"), value(db, "max_attempts"), value(db, "overrides")) == ("patient", 30, [])


def test_a_policy_that_is_just_being_chosen_cannot_be_deleted(db, receiver):
    db.execute("INSERT INTO webhooks.policies (name) VALUES ('own')")
    subscriber, administrator, errors = db.connect(), db.connect(), []
    deletion = "DELETE FROM webhooks.policies WHERE name = 'own'"
    waiter = threading.Thread(target=lambda: errors.append(administrator.error(deletion).sqlstate))
    with subscriber.transaction():
        subscriber.subscribe(receiver.url, policy="own")
        waiter.start()
        db.wait("SELECT true FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query = %s", deletion)
    waiter.join()
    assert errors == ["23503"]


STORED = """SELECT ARRAY(SELECT p::text FROM webhooks.policies p ORDER BY name)
                   || ARRAY(SELECT (id, policy, timeout, max_attempts, overrides)::text FROM webhooks.subscriptions)"""


def use_own_policy(db, receiver):
    db.execute("""INSERT INTO webhooks.policies (name, max_attempts) VALUES ('own', 3);
                  INSERT INTO webhooks.tenants (tenant, policy) VALUES ('*', 'own')""")
    db.subscribe(receiver.url, id="s", timeout="3 s")


def test_a_dump_brings_only_the_administrators_policies(db, cluster, receiver):
    use_own_policy(db, receiver)
    copy = cluster.create_database(extension=False)
    cluster.run("psql", "-X", "-vON_ERROR_STOP=1", "-d", copy.name, input=cluster.run("pg_dump", db.name))
    assert copy.value(STORED) == db.value(STORED)
    copy.execute("UPDATE webhooks.policies SET max_attempts = 4, timeout = '4 s' WHERE name = 'own'")
    assert value(copy, "(max_attempts, timeout)::text") == "(4,00:00:03)"


def test_logical_replication_does_not_double_the_built_in_policies(db, make_cluster, receiver):
    source = make_cluster({"wal_level": "logical"}).create_database()
    use_own_policy(source, receiver)
    source.execute("CREATE PUBLICATION p FOR TABLE webhooks.policies, webhooks.tenants, webhooks._subscription")
    db.execute("CREATE SUBSCRIPTION s CONNECTION %s PUBLICATION p", source.dsn)
    try:
        for change in ("SELECT", "UPDATE webhooks.policies SET max_attempts = 4 WHERE name = 'own'",
                       "DELETE FROM webhooks.tenants; DELETE FROM webhooks.policies WHERE name = 'own'"):
            source.execute(change)
            db.wait(f"SELECT ({STORED})::text = %s", source.value(f"SELECT ({STORED})::text"))
    finally:
        db.execute("DROP SUBSCRIPTION s")


def send(db, receiver, status, state, **columns):
    receiver.answer(status)
    event = db.publish(**columns)
    db.wait("SELECT state = %s FROM webhooks.deliveries WHERE event_id = %s AND subscription_id = 's'", state, event)
    return event


def test_one_resume_brings_a_disabled_subscription_back_whole(db, receiver, make_receiver):
    db.subscribe(receiver.url, id="s", max_attempts=1)
    db.subscribe(make_receiver(418).url, id="other", event_types=["shared"])
    old = send(db, receiver, 409, "dead")
    send(db, receiver, 200, "succeeded")
    lost = [send(db, receiver, 503, "dead", type="shared"), send(db, receiver, 404, "dead")]
    db.wait("SELECT state = 'disabled' FROM webhooks.subscriptions WHERE id = 's'")
    db.wait("SELECT value = 1 FROM webhooks.metric_samples WHERE label_value = 'disabled'")
    lost.append(send(db, receiver, 200, "pending"))

    # The customer corrects the URL and tries it, as people do before they resume.
    mended = make_receiver()
    db.update("s", url=mended.url)
    db.execute("SELECT webhooks.send_test('s')")
    db.wait_deliveries("succeeded", 2)

    manager = db.connect(db.cluster.create_role("webhooks_manager"))
    db.execute("SELECT webhooks.set_control('replay', false)")
    assert manager.error("SELECT webhooks.resume('s', replay => true)").sqlstate == "55000"
    db.execute("SELECT webhooks.set_control('replay', true)")
    manager.execute("SELECT webhooks.resume('s', 'mended', replay => true)")
    db.wait_drained()
    assert sorted(mended.event_ids()[1:]) == sorted(lost)
    assert db.rows("SELECT subscription_id, event_id FROM webhooks.dead_letters ORDER BY 1") == [
        ("other", lost[0]), ("s", old)]
    assert db.rows("SELECT action, detail -> 'count' FROM webhooks.audit_log WHERE reason = 'mended' ORDER BY at") == [
        ("resume", None), ("replay", 2)]
    assert manager.notices == []


def test_resume_replays_the_disabling_answer_although_another_request_succeeded_after_it(db, make_receiver):
    receiver = make_receiver(Reply(404, hang=True), Reply(200, delay=0.3), 200)
    db.subscribe(receiver.url, id="s")
    first = db.publish()
    receiver.wait()
    db.publish()
    receiver.wait(2)
    receiver.release()
    db.wait_drained()
    db.wait("SELECT state = 'disabled' FROM webhooks.subscriptions")
    db.execute("SELECT webhooks.resume('s', replay => true)")
    assert receiver.wait(3)[2].json["id"] == first

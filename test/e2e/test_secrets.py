"""Master keys, signing keys and custom headers, and where their plaintext must not turn up."""

import base64

import pytest

from harness import Reply, new_master_key, stays, wait_until

HEADERS = {"Authorization": "Bearer t0ken"}


def master_key_ids(db):
    return set(db.column("SELECT master_key_id FROM webhooks.keys"))


def deliver(db, receiver):
    event = db.publish()
    return wait_until(lambda: [request for request in receiver.requests if request.json["id"] == event])[0]


def test_the_keyring_command_supplies_the_keys(db, receiver, verifiers):
    db.cluster.set({"webhooks.keyring_file": "", "webhooks.keyring_command": f"cat {db.cluster.keyring_file}"})
    secret = db.subscribe(receiver.url).secret
    assert verifiers.accepts(deliver(db, receiver), secret)


def test_a_hanging_keyring_command_can_be_cancelled(db, receiver):
    db.cluster.set({"webhooks.keyring_file": "", "webhooks.keyring_command": "sleep 600"})
    db.execute("SET statement_timeout = 200")
    assert db.error("SELECT webhooks.subscribe(%s)", receiver.url).sqlstate == "57014"


def test_master_key_rotation_does_not_pause_delivery(db, receiver, verifiers):
    cluster, new = db.cluster, new_master_key()
    subscription = db.subscribe(receiver.url)
    db.execute("SELECT webhooks.set_headers(%s, %s)", subscription.id, HEADERS)
    before = master_key_ids(db)
    deliver(db, receiver)

    cluster.write_keyring(new, cluster.master_key)  # a reload is not even needed
    assert [db.value("SELECT webhooks.rewrap()") for _ in range(2)] == [2, 0]
    assert master_key_ids(db).isdisjoint(before)
    deliver(db, receiver)

    cluster.write_keyring(new)
    cluster.reload()
    deliver(db, receiver)
    assert all(verifiers.accepts(request, subscription.secret) for request in receiver.requests)
    assert {request.headers["Authorization"] for request in receiver.requests} == {"Bearer t0ken"}


def test_recovery_from_a_lost_master_key(db, receiver, verifiers):
    id = db.subscribe(receiver.url).id
    db.execute("SELECT webhooks.set_headers(%s, %s)", id, HEADERS)
    db.cluster.write_keyring(new_master_key())
    db.restart_worker()
    db.publish()
    db.wait("SELECT waiting_on = 'master_key' AND attempts = 0 FROM webhooks.deliveries")

    assert db.value("SELECT webhooks.rewrap()") == 0
    assert "2 keys, header sets, OAuth2 credentials or sources remain" in db.notices[-1]
    assert "overlap => '0'" in db.error("SELECT webhooks.rotate(%s)", id).message_hint
    secret = db.value("SELECT secret FROM webhooks.rotate(%s, '0')", id)
    assert stays(lambda: not receiver.requests), "sent without its headers"
    db.execute("SELECT webhooks.set_headers(%s, %s)", id, HEADERS)
    assert verifiers.accepts(receiver.wait()[0], secret)
    assert db.wait_deliveries("succeeded")[0].attempts == 1


def test_headers_stay_with_their_origin(db, receiver, make_receiver):
    id, elsewhere = db.subscribe(receiver.url).id, make_receiver()
    db.execute("SELECT webhooks.set_headers(%s, %s)", id, {" X-Api-Key": " a: b ", **HEADERS})
    db.update(id, url=receiver.url + "/moved")
    request = deliver(db, receiver)
    assert (request.path, request.headers["X-Api-Key"]) == ("/hook/moved", "a: b")
    db.update(id, url=elsewhere.url)
    assert "Authorization" not in deliver(db, elsewhere).headers


@pytest.fixture
def markers():
    secret = "whsec_" + base64.b64encode(b"marker-of-a-signing-key").decode()
    return {"secret": secret, "header": "marker-header", "path": "marker-path", "query": "marker-query",
            "payload": "marker-payload", "response": "marker-response"}


def found(markers, text):
    """In plain, or as the hex of a bytea."""
    return {name for name, marker in markers.items() if marker in text or marker.encode().hex() in text}


def test_markers_turn_up_only_where_they_may(db, make_receiver, markers):
    receiver = make_receiver(*(Reply(status, {"X-Echo": markers["response"]}, markers["response"].encode())
                               for status in (500, 200, 410)))
    tail, payload = f"/{markers['path']}?{markers['query']}", {"a": markers["payload"]}
    id = db.subscribe(receiver.origin + tail, secret=markers["secret"], retry_base="1 ms").id
    db.execute("SELECT webhooks.set_headers(%s, %s)", id, {"Authorization": markers["header"]})
    db.update(id, url=receiver.url + tail)
    db.publish(payload=payload)
    db.wait_deliveries("succeeded")
    db.publish(payload=payload)
    db.wait_deliveries("dead")
    db.execute("SELECT webhooks.send_test(%s, 'a', %s), webhooks.rotate(%s)", id, payload, id)
    db.wait("SELECT count(*) = 4 FROM webhooks.attempts")
    for number, request in enumerate(receiver.requests):
        markers[f"signature {number}"] = request.headers["webhook-signature"].split(",")[-1]
    markers["key"] = "marker-of-a-signing-key"

    assert found(markers, db.cluster.run("pg_dump", db.name)) == {"path", "query", "payload"}
    shown = [db.rows(f"SELECT * FROM webhooks.{source}")
             for source in ("metrics()", "readiness()", "audit_log", "alerts", "attempts", "deliveries", "keys")]
    assert found(markers, str(shown) + db.cluster.log()) == set()


def test_errors_repeat_no_marker_and_log_no_statement(db, receiver, markers):
    secret, tail = markers["secret"], f"/{markers['path']}?{markers['query']}"
    url, headers, payload = receiver.origin + tail, {"A": markers["header"]}, {"a": markers["payload"]}
    db.subscribe(url, id="s")
    db.execute("INSERT INTO webhooks.tenants (tenant, max_subscriptions) VALUES ('full', 0)")
    subscribe, rotate = "SELECT webhooks.subscribe(%s, secret => %s", "SELECT webhooks.rotate(%s, secret => %s"
    set_headers, update = "SELECT webhooks.set_headers(%s, %s)", "UPDATE webhooks.subscriptions SET url = %s"
    send_test = "SELECT webhooks.send_test(%s, %s, %s)"
    refused = [
        *((subscribe + ")", bad + tail, secret)
          for bad in ("ftp://a.test", "https://u:p@a.test", "https://nowhere.test", "https://a.test:1", "")),
        *((f"{subscribe}, {argument})", url, secret) for argument in (
            "id => 's'", "tenant => 'full'", "scheme => 'x'", "event_types => '{}'", "egress_profile => 'x'")),
        (subscribe + ")", url, secret + "!"), (rotate + ")", "s", secret + "!"), (rotate + ")", secret, "s"),
        (rotate + ", overlap => '8 days')", "s", secret),
        (set_headers, "x", headers), (set_headers, "s", {"Host": markers["header"]}),
        (set_headers, "s", {"A": markers["header"] + "\n"}), (set_headers, "s", {"A: " + markers["header"]: "b"}),
        (update, url + "#"), (update + ", timeout = '0'", url), (update + ", max_attempts = 0", url),
        (send_test, "s", "a b", payload), (send_test, "x", "a", payload),
        ("INSERT INTO webhooks.subscriptions (url) VALUES (%s)", url),
        ("INSERT INTO webhooks.outbox (type, payload) VALUES ('a b', %s)", payload)]
    # These errors come from the server itself.
    blocked = [(rotate + ")", "s", secret), (set_headers, "s", headers), (send_test, "s", "a", payload),
               (subscribe + ", id => 'new')", url, secret)]

    def check(statement):
        error = db.error(*statement)
        text = f"{error.message_primary} {error.message_detail} {error.message_hint} {error.context}"
        assert found(markers, text + db.cluster.log()) == set(), statement
        return error.sqlstate, error.message_hint

    for statement in refused:
        assert check(statement)[1], f"no hint for {statement}"
    db.connect().execute("BEGIN; SELECT webhooks.pause('s'), webhooks.subscribe(%s, id => 'new')", receiver.url)
    db.execute("SET lock_timeout = 20")
    assert {check(statement)[0] for statement in blocked} == {"55P03"}


def test_a_new_worker_does_not_inherit_the_lack_of_a_master_key(private_cluster, receiver):
    db = private_cluster.create_database()
    db.subscribe(receiver.url)
    private_cluster.write_keyring(new_master_key())
    private_cluster.restart()
    db.publish()
    db.wait("SELECT waiting_on = 'master_key' FROM webhooks.subscription_health")

    private_cluster.write_keyring(private_cluster.master_key)
    private_cluster.restart()
    db.wait_deliveries("succeeded")
    assert db.value("SELECT waiting_on FROM webhooks.subscription_health") is None
    assert db.value("SELECT ok FROM webhooks.readiness() WHERE name = 'keyring'")

"""Runs the programs of examples/ and the SQL of the guides to publishing and migrating."""

import base64
import hmac
import http.client
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from harness import TOP

LANGUAGES = {"py": sys.executable, "cjs": "node"}
KEY = b"a key for the examples' tests"
SECRET = "whsec_" + base64.b64encode(KEY).decode()


def start(db, name, language, *arguments, **variables):
    environment = {**db.cluster.client_environment(), "PGDATABASE": db.name,
                   "NODE_PATH": str(TOP / "test/node_modules"), **variables}
    return subprocess.Popen([LANGUAGES[language], TOP / f"examples/{name}.{language}", *arguments],
                            env=environment, stdout=subprocess.PIPE, text=True)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)\n```", (TOP / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture(params=LANGUAGES)
def example_url(request, db):
    db.execute((TOP / "examples/receiver.sql").read_text())
    with start(db, "receiver", request.param, WEBHOOK_SECRET=SECRET, PORT="0") as process:
        yield process.stdout.readline().strip()
        process.terminate()


def post(url, delivery, age=0, key=KEY, **overrides):
    body, timestamp = '{"type":"invoice.paid","data":{"id":8}}', str(int(time.time()) - age)
    signature = base64.b64encode(hmac.digest(key, f"{delivery}.{timestamp}.{body}".encode(), "sha256")).decode()
    headers = {"id": delivery, "timestamp": timestamp, "signature": f"v1,{signature}", **overrides}
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=20)
    connection.request("POST", "/", body, {f"webhook-{name}": value for name, value in headers.items() if value})
    with connection.getresponse() as response:
        return response.status


def test_a_receiver_acts_once_on_what_is_authentic(db, example_url):
    subscription = db.subscribe(example_url, secret=SECRET)
    db.execute("SELECT webhooks.rotate(%s)", subscription.id)
    db.publish("invoice.paid", {"id": 7, "to": "Zoë"})
    db.execute("SELECT webhooks.replay(%s)", db.wait_deliveries("succeeded")[0].id)
    db.wait("SELECT count(*) = 2 FROM webhooks.attempts WHERE status = 204")

    for fault in ({"age": 330}, {"age": -330}, {"key": b"another"}, {"id": "dlv_other"}, {"signature": "v1,é"},
                  {"signature": None}, {"timestamp": "nan"}, {"timestamp": None}):
        assert post(example_url, "dlv_refused", **fault) == 401, fault

    # A failed side effect must give its claim up.
    db.execute("ALTER TABLE receipts ADD CONSTRAINT broken CHECK (false) NOT VALID")
    assert post(example_url, "dlv_repeated") == 503
    db.execute("ALTER TABLE receipts DROP CONSTRAINT broken")
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(lambda _: post(example_url, "dlv_repeated", age=270), range(4))) == {204}
    assert db.column("SELECT invoice_id FROM receipts ORDER BY 1") == [7, 8]


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_publisher_commits_its_change_and_one_event(db, receiver, language):
    role = db.cluster.create_role("webhooks_publisher")
    db.execute(f"CREATE TABLE invoices AS SELECT 7 AS id, false AS paid; GRANT ALL ON invoices TO {role}")
    db.subscribe(receiver.url)
    for _ in range(2):
        with start(db, "publish", language, "7", PGUSER=role) as process:
            assert process.wait(60) == 0
    db.wait("SELECT outbox_depth = 0 FROM webhooks.queue_health")
    assert db.value("SELECT paid FROM invoices")
    assert db.column("SELECT event_id FROM webhooks.deliveries") == ["invoice-7-paid"]
    assert receiver.wait()[0].json["data"] == {"id": 7}


def test_the_publishing_guide(db, receiver):
    publish, capture, *_, channels, narrow = blocks("publishing.md", "sql")
    db.subscribe(receiver.url, envelope=False, description="Projects 1 and 2")
    db.subscribe(receiver.url, tenant="acme", envelope=False)
    for statements in (narrow, publish, capture):
        db.execute(statements)
    assert {request.body.decode() for request in receiver.wait(2)} == {
        '{"id": 7}', *blocks("publishing.md", "json")}
    db.execute(channels)
    assert receiver.wait(3)[2].headers["Event-Type"] == "build.failed"


def test_moving_from_svix(db, receiver, verifiers):
    create, load, _ = blocks("migrating.md", "sql")
    db.execute(create)
    db.execute("""INSERT INTO endpoints VALUES ('ep_1', 'app_1', %s, %s, NULL, '{}', false),
                                               ('ep_2', 'app_1', %s, %s, '{invoice.paid}', NULL, true),
                                               ('ep_3', 'app_1', %s, %s, '{}', '{a,b}', NULL)""",
               *[receiver.url, SECRET] * 3)
    db.execute(load)
    db.execute(load)
    assert db.column("SELECT state FROM webhooks.subscriptions ORDER BY id") == ["active", "paused", "active"]
    db.publish("invoice.paid", '{"id":7}', tenant="app_1")
    request, = receiver.wait()
    assert request.body == b'{"id":7}' and "svix-signature" in request.headers
    assert verifiers.accepts(request, SECRET, "svix") and "webhook-signature" not in request.headers
    for channel in "bc":
        db.publish(channels=[channel, "z"], tenant="app_1", id=channel)
    db.wait_deliveries("succeeded", 4)
    assert db.column("SELECT event_id FROM webhooks.deliveries WHERE subscription_id = 'ep_3'") == ["b"]


def test_moving_from_supabase(db, receiver):
    db.execute("CREATE TABLE orders (id int PRIMARY KEY)")
    db.execute(blocks("migrating.md", "sql")[-1].replace("https://hooks.example.com", receiver.origin))
    db.execute("INSERT INTO orders VALUES (1)")
    request, = receiver.wait()
    assert request.headers["Authorization"] == "Bearer the-existing-token"
    assert request.json == {"type": "INSERT", "schema": "public", "table": "orders", "record": {"id": 1},
                            "old_record": None}

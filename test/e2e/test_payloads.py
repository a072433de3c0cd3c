"""The bytes on the wire, and the filters that read them."""

import json
from datetime import datetime

import jsonschema
import pytest

from harness import TOP

ENVELOPE = jsonschema.Draft202012Validator(json.loads((TOP / "examples/envelope.schema.json").read_bytes()))
NOT_JSONB = [r'{"s":"\u0000"}', '{"n":1e999999}', r'{"s":"\ud800"}']
PAYLOADS = ['{"z":1,"a":2}', r'{"a":"x\"y"}', '{"n":1.8e308}', '{"a":1,"a":2.50}', ' [ 1 ,\r\n\t2 ]\n', "null",
            '"Zoë ÿ"', r'"\u00e9 \ud83d\ude00 \/"', json.dumps("é" * 300_000, ensure_ascii=False), *NOT_JSONB]
ODD_SETTINGS = {"TimeZone": "Asia/Kathmandu", "DateStyle": "German", "IntervalStyle": "sql_standard",
                "search_path": "nowhere", "bytea_output": "escape", "extra_float_digits": "-5"}


def database(cluster, encoding):
    return cluster.create_database(options=f"TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'")


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_payloads_arrive_byte_for_byte(cluster, receiver, verifiers, encoding):
    db = database(cluster, encoding)
    secrets = {path: db.subscribe(receiver.origin + path, envelope=path == "/wrapped").secret
               for path in ("/wrapped", "/bare")}
    db.subscribe(receiver.url, filter={"never": True})
    payloads = PAYLOADS + (['"日本語 😀"'] if encoding == "UTF8" else [])
    for number, payload in enumerate(payloads):
        db.publish(f"n.{number}", payload, id=f'é"\\{number}', version="ü")

    for request in receiver.wait(2 * len(payloads)):
        number = int(request.headers["Event-Type"][2:])
        expected = payloads[number].encode()
        if request.path == "/wrapped":
            ENVELOPE.validate(request.json)
            head = rf'{{"id":"é\"\\{number}","type":"n.{number}","version":"ü",'
            expected = f'{head}"timestamp":"{request.json["timestamp"]}","data":'.encode() + expected + b"}"
        assert request.body == expected
        assert verifiers.accepts(request, secrets[request.path])


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "WIN1252"])
def test_a_tenant_without_a_utf8_form_cannot_subscribe(cluster, receiver, encoding):
    db = database(cluster, encoding)
    assert "0x81" in db.error(r"SELECT webhooks.subscribe(%s, tenant => E'a\x81')", receiver.url).message_primary
    db.subscribe(receiver.url, tenant="café")


def test_the_schema_refuses_what_is_no_envelope():
    good = json.loads(json.loads((TOP / "examples/fixtures/standard.json").read_bytes())["body"])
    ENVELOPE.validate(good)
    for name in good:
        assert not ENVELOPE.is_valid({key: value for key, value in good.items() if key != name})
    for change in ({"version": 1}, {"type": "a b"}, {"timestamp": "2030-01-02 03:04:05+01"}):
        assert not ENVELOPE.is_valid({**good, **change})


def test_settings_of_database_and_session_do_not_reach_the_wire(cluster, make_receiver):
    db = cluster.create_database(extension=False)
    for name, value in ODD_SETTINGS.items():
        cluster.admin.execute(f"ALTER DATABASE {db.name} SET {name} = %s", value)
    db.execute("CREATE EXTENSION webhooks")
    receiver = make_receiver(503, 200)
    db.subscribe(receiver.url, retry_base="10 ms")
    db.execute("SET client_encoding = LATIN1")
    db.publish(payload='{"to": "Zoë"}')
    first, retry = receiver.wait(2)
    assert first.body == retry.body and first.body.endswith('"data":{"to": "Zoë"}}'.encode())

    db.execute("SET DateStyle = ISO")
    published = db.value("SELECT created_at FROM webhooks.events")
    assert datetime.strptime(first.json["timestamp"], "%Y-%m-%dT%H:%M:%S.%f%z") == published


def test_filters_choose_by_payload(db, receiver):
    filters = {"/paid": {"status": "paid"}, "/either": '[{"tags": ["b"]}, {"to": {"land": "NO"}}]', "/all": None}
    for path, wanted in filters.items():
        db.subscribe(receiver.origin + path, filter=wanted)
    events = {"paid": '{"total": 1, "status": "p\\u0061id"}', "tagged": {"status": "due", "tags": ["a", "b"]},
              "both": {"status": "paid", "to": {"land": "NO", "city": "Bodø"}}, "list": '[{"status": "paid"}]'}
    with db.transaction():
        for name, payload in events.items():
            db.publish(payload=payload, id=name)

    db.wait_deliveries("succeeded", 8)
    assert db.value("SELECT count(*) FROM webhooks.deliveries") == 8
    assert {path: {request.json["id"] for request in receiver.requests if request.path == path}
            for path in filters} == {"/paid": {"paid", "both"}, "/either": {"tagged", "both"}, "/all": set(events)}


def test_a_payload_that_is_not_jsonb_passes_a_filter_byte_for_byte(db, receiver):
    db.subscribe(receiver.url, filter={"k": 1}, envelope=False)
    for payload in NOT_JSONB:
        db.publish(payload=payload)
        db.publish(payload='{"k":1,' + payload[1:])
    db.wait_drained()
    assert sorted(request.body.decode() for request in receiver.requests) == sorted(
        '{"k":1,' + payload[1:] for payload in NOT_JSONB)
    assert db.rows("TABLE webhooks.dead_letters") == []


def test_a_test_that_would_take_too_long_is_a_dead_letter(db, receiver):
    db.subscribe(receiver.url, filter=json.dumps([{"tags": [n]} for n in range(1, 2001)]))
    costly = db.publish(payload={"tags": [0] * 5001})
    wanted = [db.publish(payload={"tags": [1] * 4990}), db.publish(payload={"tags": [7], "other": [0] * 100_000})]
    db.wait_drained()
    assert sorted(receiver.event_ids()) == sorted(wanted)
    assert db.rows("SELECT event_id, last_error FROM webhooks.dead_letters") == [(costly, "filter")]


def test_so_is_one_that_would_overflow_the_stack(db, receiver):
    deep = '{"a":' + "[" * 10_000 + "]" * 10_000 + "}"
    db.subscribe(receiver.url, filter=deep)
    db.publish(payload=deep)
    db.wait_drained()
    # A server that was compiled with smaller stack frames has room for the test, and then the filter matches.
    assert (db.column("SELECT last_error FROM webhooks.dead_letters"), len(receiver.requests)) in [
        (["filter"], 0), ([], 1)]


def test_capture_measures_a_row_as_it_is_sent(cluster, receiver):
    cluster.set({"webhooks.max_payload_size": "4kB"})
    db = database(cluster, "LATIN1")
    db.subscribe(receiver.url, envelope=False)
    db.execute("""CREATE TABLE "café" (name text PRIMARY KEY, body text);
                  CREATE TRIGGER t AFTER INSERT ON "café" FOR EACH ROW EXECUTE FUNCTION webhooks.capture('*')""")
    with db.connection.cursor().copy('COPY "café" FROM STDIN') as copy:
        for row in [("fits", "e" * 3000), ("é", "é" * 3000), ("k" * 5000, "")]:
            copy.write_row(row)

    requests = sorted(receiver.wait(3), key=lambda request: len(request.body))
    assert {(request.headers["Event-Type"], request.json["table"]) for request in requests} == {
        ("caf_.insert", "café")}
    assert [(request.json["record"], request.json.get("truncated")) for request in requests] == [
        ({}, True), ({"name": "é"}, True), ({"name": "fits", "body": "e" * 3000}, None)]


def test_capture_leaves_virtual_columns_out(db, receiver):
    if db.connection.info.server_version < 180000:
        pytest.skip("virtual generated columns came with PostgreSQL 18")
    db.subscribe(receiver.url, envelope=False)
    db.execute("""CREATE TABLE t (n int, twice int GENERATED ALWAYS AS (2 * n) VIRTUAL);
                  CREATE TRIGGER t AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION webhooks.capture('*');
                  INSERT INTO t VALUES (1)""")
    assert receiver.wait()[0].json["record"] == {"n": 1}

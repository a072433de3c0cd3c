"""Templates, media types and the User-Agent header."""

import json
import random

import pytest

from harness import Reply
from pages import ask, blocks, paste

INVALID = "22023"
HOSTILE = '"}, "admin": true, "x": "\\ <!channel> {{id}} \n\x00 é 😀'
SET = "UPDATE webhooks.subscriptions SET {} = %s"


def preview(db, subscription, payload):
    return db.value("SELECT webhooks.preview(%s, 'a', %s::text)::text", subscription.id, payload)


def test_the_previewed_body_is_sent_and_signed_on_every_path(db, make_receiver, verifiers):
    receiver = make_receiver(503, 200)
    subscription = db.subscribe(receiver.url, retry_base="10 ms", envelope=False,
                                template='{"n": "{{data.n}}", "t": "{{type}}: {{data.s}}", "z": "\\u0000"}')
    payload = '{"n": 1.10e999999, "s": "\\u0000\\ud800é{{id}}"}'
    db.publish("a", payload)
    receiver.wait(2)
    db.execute("SELECT webhooks.send_test(%s, 'a', %s::text)", subscription.id, payload)
    expected = '{"n": 1.10e999999, "t": "a: \\u0000\\ud800é{{id}}", "z": "\\u0000"}'
    assert preview(db, subscription, payload) == expected
    for request in receiver.wait(3):
        assert request.body.decode() == expected and verifiers.accepts(request, subscription.secret)


def test_each_subscription_gets_its_own_body_and_a_change_reaches_what_waits(db, receiver):
    db.subscribe(f"{receiver.origin}/plain")
    db.subscribe(f"{receiver.origin}/first", template='["{{id}}"]')
    held = db.subscribe(f"{receiver.origin}/held", paused=True, template='{"a": 1, "b": "{{id}}"}')
    db.publish(id="e")
    receiver.wait(2)
    db.update(held.id, template='{"b": "{{id}}", "a": 1}')
    assert db.value("SELECT detail FROM webhooks.audit_log ORDER BY at DESC") == {"template": "changed"}
    db.execute("SELECT webhooks.resume(%s)", held.id)
    bodies = {request.path: request.body for request in receiver.wait(3)}
    assert json.loads(bodies.pop("/plain"))["id"] == "e"
    assert bodies == {"/first": b'["e"]', "/held": b'{"b": "e", "a": 1}'}


def test_random_payloads_give_what_a_json_parser_finds(db, receiver):
    chance, keys = random.Random(1), ["a", "b", "é", "0", "1", "x y", '"', "😀", "\\"]

    def text(depth):
        string = lambda value: json.dumps(value, ensure_ascii=chance.random() < 0.5)  # noqa: E731
        kind = chance.randrange(5 if depth < 3 else 2) if depth else 4
        items = [text(depth + 1) for _ in range(chance.randrange(7) if kind > 1 else 0)]
        if kind > 2:
            return "{ %s}" % ",".join(f"{string(chance.choice(keys))}\t: {item}" for item in items)
        return [string(HOSTILE[:chance.randrange(60)]), chance.choice(["-1.5", "true", "null"]),
                "[%s\n]" % " ,".join(items)][kind]

    def find(value, path):
        for step in path:
            members = {str(n): item for n, item in enumerate(value)} if isinstance(value, list) else value
            value = members.get(step) if isinstance(members, dict) else None
        return value

    paths = [[a] for a in keys] + [[a, b] for a in keys for b in keys]
    placeholders = ["{{data.[%s]}}" % "].[".join(path) for path in paths]
    subscription = db.subscribe(receiver.url, template=json.dumps([[each, f">{each}"] for each in placeholders]))
    for payload in (text(0) for _ in range(100)):
        for path, (whole, inside) in zip(paths, json.loads(preview(db, subscription, payload)), strict=True):
            value = find(json.loads(payload), path)
            assert whole == value
            assert inside[1:] == (value or "") if value is None or isinstance(value, str) else (
                json.loads(inside[1:]) == value)


def test_a_mistake_is_refused_with_its_position(db, receiver):
    subscription = db.subscribe(receiver.url, template='"{{data}}"')
    error = db.error(SET.format("template"), '{\n "é": "a {{tpye}}"}')
    assert error.sqlstate == INVALID and "line 2, column 10" in error.message_primary
    assert db.error(SET.format("template"), json.dumps("x" * 65536)).sqlstate == "22001"
    for text in '{"a": "{{id}}"}', '\r\n[\n  {"a": 1}]':
        assert "encoded twice" in db.error(SET.format("template"), json.dumps(text)).message_primary
    assert preview(db, subscription, "7") == "7"
    db.update(subscription.id, template=" null ")
    assert json.loads(preview(db, subscription, "7"))["data"] == 7


def test_a_body_that_is_too_large_is_a_dead_letter_that_holds_up_nothing(db, receiver):
    db.cluster.set({"webhooks.max_payload_size": "8kB"})
    subscription = db.subscribe(receiver.url, template=json.dumps(["{{data}}"] * 100), ordered=True,
                                rate_limit=2, rate_period="1 hour")
    large = json.dumps("x" * 100)
    assert db.error("SELECT webhooks.preview(%s, 'a', %s)", subscription.id, large).sqlstate == "54000"
    for payload in [large] * 12 + ["1"]:
        db.publish(payload=payload, ordering_key="k")
    assert receiver.wait()[0].json == [1] * 100
    db.execute("SELECT webhooks.send_test(%s, 'a', %s)", subscription.id, large)
    dead = db.wait_deliveries("dead", 13)
    assert {(each.attempts, each.last_error, each.last_detail) for each in dead} == {(0, "template", "body_too_large")}
    assert db.row("SELECT state, failing_since, dead FROM webhooks.subscription_health") == ("active", None, 12)
    db.wait("SELECT sum(dead) = 12 AND sum(attempts) = 1 FROM webhooks.stats")

    db.update(subscription.id, template='["{{data}}"]', rate_limit=None)
    assert db.value("SELECT webhooks.replay(subscription_id => %s)", subscription.id) == 12
    assert [request.json for request in receiver.wait(13)[1:]] == [["x" * 100]] * 12


def test_a_stored_template_that_is_invalid_stops_no_other_subscription(db, receiver):
    broken, _ = db.subscribe(receiver.url), db.subscribe(receiver.url)
    db.execute("""ALTER TABLE webhooks._subscription DISABLE TRIGGER check_update;
                  UPDATE webhooks._subscription SET template = '"{{"' WHERE id = %s""", broken.id)
    db.restart_worker()
    db.publish()
    assert db.wait_deliveries("dead")[0].last_detail == "invalid_template"
    assert db.wait_deliveries("succeeded")[0].subscription_id != broken.id


def test_bodies_count_towards_the_memory_limit(db, make_receiver):
    db.cluster.set({"webhooks.max_inflight_bytes": "8MB"})
    hanging, healthy = make_receiver(Reply(hang=True)), make_receiver()
    for _ in range(20):
        db.subscribe(hanging.url, template=json.dumps("{{data}}" * 1000))
    db.subscribe(healthy.url, tenant="other")
    db.publish(payload=json.dumps("x" * 1000))
    hanging.wait()
    db.publish(tenant="other")
    healthy.wait()
    db.wait_turn()
    worker = db.row("SELECT in_flight, bytes_in_memory FROM webhooks.workers")
    assert worker.in_flight <= 8 and 1_000_000 <= worker.bytes_in_memory <= 8 << 20
    hanging.answer(200)
    hanging.release()
    assert {len(request.body) for request in hanging.wait(20)} == {1_000_002}


def test_a_preview_takes_any_json_type_writes_nothing_and_keeps_to_its_tenant(db, receiver):
    subscription = db.subscribe(receiver.url, tenant="mine", envelope=False)
    manager = db.connect(db.cluster.create_role("webhooks_manager"))
    manager.execute("SET default_transaction_read_only = on")
    for cast in ("", "::json", "::jsonb", "::text"):
        assert manager.value(f"SELECT webhooks.preview(%s, payload => '[1]'{cast})", subscription.id) == [1]
    manager.execute("SET webhooks.tenant = theirs")
    assert manager.error("SELECT webhooks.preview(%s)", subscription.id).sqlstate == "42704"


def test_a_database_that_is_not_utf8(cluster, receiver):
    db = cluster.create_database(options="TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'")
    subscription = db.subscribe(receiver.url, template='"ü {{data.é}}"')
    db.publish(payload='{"é": "ñ"}')
    assert receiver.wait()[0].body.decode() == preview(db, subscription, '{"é": "ñ"}') == '"ü ñ"'


def test_the_media_type_and_user_agent_can_be_set(db, receiver):
    subscription = db.subscribe(receiver.url)
    for bad in ("text/plain", "json", "application/jsonx", "application/json\r\nX-Evil: 1", "application/json, a/json",
                'application/json; a="\n"', "application/json; a=é", "application/json;Charset=latin1"):
        assert db.error(SET.format("content_type"), bad).sqlstate == INVALID, bad
    for given, stored in [(None, "application/json"), (" Application/JSON\n", "Application/JSON"),
                          *((same, same) for same in ('application/ld+json;profile="https://a.test/x y"',
                                                      "application/vnd.api+json; charset=UTF-8"))]:
        assert db.value(SET.format("content_type") + " RETURNING content_type", given) == stored
    assert db.error("SELECT webhooks.set_headers(%s, %s)", subscription.id, {"User_Agent": "a"}).sqlstate == INVALID
    db.execute("SELECT webhooks.set_headers(%s, %s)", subscription.id, {"user-agent": "Acme/2"})
    db.publish()
    headers = receiver.wait()[0].headers
    assert (headers.get_all("Content-Type"), headers.get_all("User-Agent")) == ([stored], ["Acme/2"])


def test_the_first_example_of_the_docs(db, receiver):
    output = paste(db, blocks("docs/templates.md")[0], subscription=db.subscribe(receiver.url).id)
    assert output.splitlines()[-1] == blocks("docs/templates.md", "json")[0].strip()


def send_recipe(db, receiver, marker):
    [recipe] = (block for block in blocks("docs/templates.md") if marker in block)
    paste(db, recipe, subscription=db.subscribe(receiver.url).id)
    db.publish("invoice.paid", {"summary": HOSTILE}, id="evt_1")
    return receiver.wait()[0]


@pytest.mark.parametrize("marker, members, text", [
    ("blocks", {"text", "blocks"}, lambda body: body["blocks"][0]["text"]["text"]),
    ("allowed_mentions", {"content", "allowed_mentions"}, lambda body: body["content"]),
    ("AdaptiveCard", {"type", "attachments"},
     lambda body: body["attachments"][0]["content"]["body"][0]["inlines"][0]["text"]),
], ids=["slack", "discord", "teams"])
def test_the_chat_recipes(db, receiver, marker, members, text):
    body = send_recipe(db, receiver, marker).json
    assert body.keys() == members and text(body) == f"invoice.paid: {HOSTILE}"


def test_the_cloudevents_recipe(db, receiver):
    request = send_recipe(db, receiver, "specversion")
    event = ask("cloudevents", {"headers": dict(request.headers), "body": request.body.decode()})
    assert (event["id"], event["type"], event["data"]) == ("evt_1", "invoice.paid", {"summary": HOSTILE})

"""The catalogue of event types."""

import json

import pytest

from pages import ask, blocks, paste

SUBSCRIBE = "SELECT webhooks.subscribe(%s, %s::text[])"
ADD = "INSERT INTO webhooks.event_types (name, schema, example) VALUES (%s, %s, %s)"


@pytest.fixture
def listed(db):
    db.execute("""INSERT INTO webhooks.event_types (name, deprecated, archived)
                  VALUES ('invoice.paid', false, false), ('invoice.voided', true, false),
                         ('user.profile.changed', false, false), ('order.sent', false, true)""")


def test_a_new_pattern_must_match_a_listed_type(db, listed, receiver):
    db.execute(SUBSCRIBE, receiver.url, ["*", "invoice.*", " invoice.voided", "user.*", "webhooks.delivery.dead"])
    for pattern, nearest in [("invoice.payed", "invoice.paid"), ("INVOICE.VOIDED", "invoice.voided"),
                             ("users.*", "user.profile.changed"), ("invoice", "invoice.paid"),
                             ("invoice.paid.*", "invoice.paid")]:
        for error in (db.error(SUBSCRIBE, receiver.url, ["invoice.paid", pattern]),
                      db.error("UPDATE webhooks.subscriptions SET event_types = %s", [pattern])):
            assert error.sqlstate == "22023"
            assert error.message_primary == (f'"{pattern}" in event_types matches no known type; '
                                             f'the nearest is "{nearest}"')
    for pattern in ("order.sent", "order.*"):
        assert "archived" in db.error(SUBSCRIBE, receiver.url, [pattern]).message_primary


def test_what_a_subscription_has_is_kept_and_delivered(db, receiver):
    imported = dict(id="old", event_types=["order.sent", "unlisted"], secret="whsec_" + "A" * 32)
    db.subscribe(receiver.url, **imported)
    db.execute("INSERT INTO webhooks.event_types (name, archived) VALUES ('order.sent', true), ('a', false)")
    db.subscribe(receiver.url, **imported)
    db.update("old", event_types=["a", "unlisted", "order.sent"])
    for type in imported["event_types"]:
        db.publish(type)
    assert {request.json["type"] for request in receiver.wait(2)} == {"order.sent", "unlisted"}


def test_rows_are_checked_and_audited(db):
    operator = db.connect(db.cluster.create_role("webhooks_operator"))
    for row, sqlstate in [((None, None, None), "22004"), (("a b", None, None), "22023"), (("a.*", None, None), "22023"),
                          (("webhooks.a", None, None), "42939"), (("a", "[]", None), "22023"),
                          (("a", None, '"\\u0000"'), "22P05"), (("a", None, json.dumps("x" * 2**20)), "22001")]:
        assert operator.error(ADD, *row).sqlstate == sqlstate, row[0]
    operator.execute(ADD, " a\n", "null", None)
    operator.execute("UPDATE webhooks.event_types SET archived = true, example = '1' WHERE name = 'a'")
    assert db.row("SELECT role, action, detail FROM webhooks.audit_log ORDER BY at DESC") == (
        operator.user, "event_types.update",
        {"name": "a", "changes": {"archived": [False, True], "example": "changed"}})
    db.execute("SELECT webhooks.grant_tenant(%s, 'mine')", operator.user)
    assert operator.error("DELETE FROM webhooks.event_types").sqlstate == "42501"
    assert "COPY webhooks.event_types" in db.cluster.run("pg_dump", db.name)


def test_a_test_without_a_payload_is_the_example(db, listed, receiver):
    subscription = db.subscribe(receiver.url, envelope=False)
    db.execute(ADD, "a", None, '{"z": 1.0,  "a": null}')
    for n, (arguments, body) in enumerate([("'a'", '{"z": 1.0,  "a": null}'), ("'a', '{}'", "{}"),
                                           ("'invoice.paid'", "{}"), ("'unlisted'", "{}")]):
        assert db.value(f"SELECT webhooks.preview(%s, {arguments})::text", subscription.id) == body
        db.execute(f"SELECT webhooks.send_test(%s, {arguments})", subscription.id)
        assert receiver.wait(n + 1)[n].body.decode() == body


def test_the_openapi_document_is_valid(db, listed, receiver):
    schema = {"properties": {"line": {"$ref": "#/$defs/line"}, "note": {"const": None, "title": '"$ref": "#/x"'}},
              "$defs": {"line": {"type": "integer"}}}
    db.execute(ADD, "shop/order:new", schema, {"line": 1, "note": None})
    db.execute(ADD, "anything", "true", "null")
    document = db.value("SELECT webhooks.openapi()")
    assert ask("openapi", document) == {"valid": True, "version": "3.1"}
    assert not ask("openapi", {**document, "webhooks": {"a": {"post": {"description": None}}}})["valid"]

    operations = {name: item["post"] for name, item in document["webhooks"].items()}
    assert list(operations) == ["anything", "invoice.paid", "invoice.voided", "shop/order:new", "user.profile.changed"]
    assert [name for name in operations if operations[name].get("deprecated")] == ["invoice.voided"]
    content = operations["shop/order:new"]["requestBody"]["content"]["application/json"]
    properties = content["schema"]["properties"]["data"]["properties"]
    assert properties["note"] == schema["properties"]["note"]
    target = document
    for step in properties["line"]["$ref"].split("/")[1:]:
        target = target[step.replace("~1", "/")]
    assert target == {"type": "integer"}

    sent = db.value("SELECT webhooks.preview(%s, 'shop/order:new')", db.subscribe(receiver.url).id)
    assert list(sent) == content["schema"]["required"] == list(content["example"])
    assert sent["data"] == content["example"]["data"]

    db.execute("TRUNCATE webhooks.event_types")
    assert ask("openapi", db.value("SELECT webhooks.openapi()"))["valid"]


def test_the_docs(db, receiver):
    output = paste(db, "".join(blocks("docs/catalogue.md")), subscription=db.subscribe(receiver.url).id)
    assert json.loads(output.splitlines()[-1])["info"]["title"] == "Acme webhooks"
    assert receiver.wait()[0].json["data"] == {"id": 7}
    message = db.error(SUBSCRIBE, receiver.url, ["invoice.payed"]).message_primary
    assert f"ERROR:  {message}\n" in blocks("docs/catalogue.md", "(?=\nERROR)")

"""Applications, endpoints and event types through the HTTP API."""

import json
import subprocess

import pytest

from harness import TOP, wait_until


@pytest.fixture
def api(server):
    server.api.post("app", {"name": "Acme", "uid": "acme"}, status=201)
    return server.api


def fault(answer):
    [item] = answer["detail"]
    return ".".join(item["loc"])


def test_the_document_is_openapi(server):
    verdict = subprocess.run(["node", TOP / "test/harness/peers.mjs", "openapi"], text=True, capture_output=True,
                             input=json.dumps(server.api.get("openapi.json")))
    assert json.loads(verdict.stdout) == {"valid": True, "version": "3.1"}
    assert server.api.get("app/acme/integration", status=501)["code"] == "not_implemented"
    assert server.api.get("/elsewhere", status=404)["code"] == "not_found"


def test_an_application_is_a_tenant(api, db, receiver):
    made = api.get("app/acme/")
    assert (made["tenant"], made["id"][:4]) == ("acme", "app_") and api.get(f"app/{made['id']}") == made
    api.post("app", {"name": "Again", "uid": "acme"}, status=409)
    assert api.post("app", {"name": "Again", "uid": " acme "}, status=200, get_if_exists="True") == made

    db.subscribe(receiver.url, tenant="by subscription/é")
    db.publish(tenant="by_event")
    db.execute("INSERT INTO webhooks.tenants (tenant, rate_limit) VALUES ('by_row', 7), ('*', NULL)")
    db.subscribe(receiver.url, tenant="webhooks.system")
    names = ["acme", "by subscription/é", "by_event", "by_row"]
    assert [app["uid"] for app in api.all("app", limit=1)] == names
    assert [app["uid"] for app in api.all("app", limit=3, order="descending")] == names[::-1]
    assert len(api.all("app/by%20subscription%2F%C3%A9/endpoint")) == 1
    assert api.patch("app/by_row", {"name": "Row"})["throttleRate"] == 7
    api.get("app/webhooks.system", status=404)

    changed = api.put("app/acme", {"name": "New", "uid": "renamed", "rateLimit": 3, "metadata": {"a": "b"}})
    assert changed == {**made, "name": "New", "uid": "renamed", "rateLimit": 3, "throttleRate": 3,
                       "metadata": {"a": "b"}, "updatedAt": changed["updatedAt"]}
    assert db.value("SELECT rate_limit FROM webhooks.tenants WHERE tenant = 'acme'") == 3
    api.get("app/acme", status=404)
    api.post("app", {"name": "Would get the other's events", "uid": "acme"}, status=409)
    assert api.put("app/fresh", {"name": "Fresh"}, status=201)["uid"] == "fresh"


def test_deleting_an_application(server, api, db, receiver):
    api.post("app/acme/endpoint", {"url": receiver.url})
    api.post("app/acme/msg", {"eventType": "a", "payload": {"private": 1}})
    api.post("app/acme/msg", {"eventType": "a", "payload": {"private": 2}, "deliverAt": "2999-01-01T00:00:00Z"})
    customer = server.client("acme")
    api.delete("app/acme")
    api.get("app/acme", status=404)
    assert api.all("app") == [] and db.rows("TABLE webhooks.subscriptions") == []
    assert db.column("SELECT payload FROM webhooks.events") == [None, None]
    api.post("app", {"name": "Back", "uid": "acme"}, status=201)
    customer.get("app/acme", status=401)


def test_an_endpoint_is_a_subscription(api, db, receiver):
    given = {"url": receiver.url, "uid": "main", "description": "d", "filterTypes": ["a.b"], "channels": ["c"],
             "metadata": {"k": "v"}, "rateLimit": 5, "ratePeriod": 60, "ordered": True, "disabled": True,
             "template": {"z": "{{type}}", "a": 1}, "contentType": "application/x+json", "maxAttempts": 3}
    made = api.post("app/acme/endpoint", given, status=201)
    assert {name: made[name] for name in given} == given and list(made["template"]) == ["z", "a"]
    assert db.row("SELECT tenant, state, policy, envelope, scheme, overrides FROM webhooks.subscriptions") == (
        "acme", "paused", "patient", False, "svix", ["max_attempts", "policy"])
    api.post("app/acme/endpoint", given, status=409)

    # What was read can be written back, and either name of a member changes it.
    assert api.put("app/acme/endpoint/main", made) == made
    assert api.put("app/acme/endpoint/main", {**made, "filterTypes": ["x"]})["eventTypes"] == ["x"]
    assert api.patch("app/acme/endpoint/main", {"filterTypes": None})["eventTypes"] is None
    reset = api.put("app/acme/endpoint/main", {"url": receiver.url})
    assert [reset[name] for name in ("uid", "channels", "throttleRate", "state", "ordered")] == [
        None, None, None, "active", True]

    db.update(made["id"], description="from SQL")
    assert api.get(f"app/acme/endpoint/{made['id']}")["description"] == "from SQL"
    assert api.put("app/acme/endpoint/second", {"url": "https://unresolved.hooks.test/"}, status=201)["uid"] == "second"
    api.delete(f"app/acme/endpoint/{made['id']}")
    assert [each["uid"] for each in api.all("app/acme/endpoint")] == ["second"]

    db.execute("INSERT INTO webhooks.tenants (tenant, policy) VALUES ('*', 'strict')")
    assert api.post("app/acme/endpoint", {"url": receiver.url})["policy"] == "strict"


def test_refusals_name_their_member(server, api, receiver):
    url = {"url": receiver.url}
    for path, body, place in [
            ("app", {}, "body.name"), ("app", {"name": 1}, "body.name"), ("app", {"name": " "}, "body.name"),
            ("app", {"name": "a", "uid": "$"}, "body.uid"), ("app", [], "body"), ("app", b"{", "body"),
            ("app", b'{"name": "\xff"}', "body"), ("app", {"name": "\0"}, "body"),
            ("app", {"name": "a", "metadata": {"a": 1}}, "body.metadata"),
            ("app", {"name": "a", "throttleRate": 0}, "body.throttleRate"),
            ("app/acme/endpoint", {"url": "ftp://a.test/"}, "body.url"),
            ("app/acme/endpoint", {**url, "eventTypes": []}, "body.eventTypes"),
            ("app/acme/endpoint", {**url, "channels": [1]}, "body.channels"),
            ("app/acme/endpoint", {**url, "secret": "whsec_?"}, "body.secret"),
            ("app/acme/endpoint", {**url, "template": "{{"}, "body.template"),
            ("app/acme/endpoint", {**url, "contentType": "text/html"}, "body.contentType"),
            ("app/acme/endpoint", {**url, "headers": {"Host": "a"}}, "body.headers"),
            ("app/acme/endpoint", {**url, "policy": "none"}, "body.policy"),
            ("app/acme/endpoint", {**url, "oauth": {"tokenUrl": "x"}}, "body.oauth.clientId"),
            ("app/acme/endpoint", {**url, "oauth": {"tokenUrl": "x", "clientId": "a", "clientSecret": "b"}},
             "body.oauth.tokenUrl"),
            ("app/acme/msg", {"eventType": "a b", "payload": {}}, "body.eventType"),
            ("app/acme/msg", {"eventType": "webhooks.a", "payload": {}}, "body.eventType"),
            ("app/acme/msg", {"eventType": "a", "payload": "text"}, "body.payload"),
            ("app/acme/msg", b'{"eventType": "a", "payload": {1}}', "body"),
            ("app/acme/msg", {"eventType": "a", "payload": {}, "eventId": ""}, "body.eventId"),
            ("app/acme/msg", {"eventType": "a", "payload": {}, "deliverAt": "soon"}, "body.deliverAt"),
            ("app/new/msg", {"eventType": "a", "payload": {}, "application": {"name": "a"}}, "body.application.uid"),
            ("auth/app-portal-access/acme", {"capabilities": ["ManageEndpoint"]}, "body.capabilities")]:
        assert fault(api.post(path, body, status=422)) == place, body
    for query in ({"limit": 251}, {"limit": "x"}, {"iterator": "msg_1"}, {"before": "today"}, {"tag": "t"}):
        assert [fault(api.get("app/acme/msg", status=422, **query))] == [f"query.{name}" for name in query]
    assert api.all("app/acme/endpoint") == [] and api.all("app/acme/msg") == []

    bad = {"url": "ftp://a.test/"}
    assert "hint" in api.post("app/acme/endpoint", bad, status=422)
    assert "hint" not in server.client("acme").post("app/acme/endpoint", bad, status=422)


def test_secrets_and_headers(server, api, db, receiver, verifiers):
    secret, path = "whsec_" + "A" * 32, "app/acme/endpoint/main"
    api.post("app/acme/endpoint", {"url": receiver.url, "uid": "main", "secret": secret,
                                   "headers": {"X-Plain": "a: b", "X-Old": "1", "Authorization": "Bearer s"}})
    assert api.get(f"{path}/secret") == {"key": secret}
    assert db.value("SELECT count(*) FROM webhooks.audit_log WHERE action = 'reveal_secret'") == 1
    api.post(f"{path}/secret/rotate")
    api.patch(f"{path}/headers", {"headers": {"x-old": None, "X-New": "2"}})
    assert api.get(f"{path}/headers") == {"headers": {"X-Plain": "a: b", "X-New": "2"}, "sensitive": ["Authorization"]}
    assert server.client("acme", read_only=True).get(f"{path}/headers")["headers"] == {}

    api.post(f"{path}/send-example", {"eventType": "webhooks.test"})
    [request] = receiver.wait()
    assert request.headers["Authorization"] == "Bearer s" and "X-Old" not in request.headers
    new = api.get(f"{path}/secret")["key"]
    assert new != secret and all(verifiers.accepts(request, key, "svix") for key in (secret, new))

    db.subscribe(receiver.url, tenant="acme", id="signer", scheme="ed25519")
    assert api.get("app/acme/endpoint/signer/secret")["key"].startswith("whpk_")


def test_a_disabled_endpoint_comes_back_with_what_it_missed(api, make_receiver):
    receiver = make_receiver(410, 200)
    api.post("app/acme/endpoint", {"url": receiver.url, "uid": "main"})
    message = api.post("app/acme/msg", {"eventType": "a", "payload": {}})
    wait_until(lambda: api.get("app/acme/endpoint/main")["disabled"])
    assert api.get("app/acme/endpoint/main")["stateReason"] == "http_410"
    assert api.post("app/acme/endpoint/main/resume", {"replay": True})["state"] == "active"
    assert receiver.wait(2)[1].headers["svix-id"] == message["id"]


def test_event_types_are_the_catalogue(server, api, db, receiver):
    schemas = {"2": {"type": "object", "examples": [{"n": 1}, {"n": 2}]}, "1": {}}
    api.post("event-type", {"name": "a.b", "description": "A", "schemas": schemas}, status=201)
    api.post("event-type", {"name": "a.b", "description": "A"}, status=409)
    api.put("event-type/beta", {"description": "B", "featureFlag": "new"}, status=201)
    db.execute("""INSERT INTO webhooks.event_types (name, schema) VALUES ('from/sql', '{"type": "array"}')""")
    assert db.row("SELECT schema, example FROM webhooks.event_types WHERE name = 'a.b'") == (schemas["2"], {"n": 1})
    assert api.patch("event-type/a.b", {"deprecated": True})["schemas"] == schemas
    assert api.get("event-type/from%2Fsql")["schemas"] == {"1": {"type": "array"}}

    def names(client, **query):
        return [each["name"] for each in client.all("event-type", limit=2, **query)]

    customer = server.client("acme")
    assert names(customer) == ["a.b", "from/sql"]
    customer.token = api.post("auth/app-portal-access/acme", {"featureFlags": ["new"]})["token"]
    assert names(customer) == names(api) == ["a.b", "beta", "from/sql"]

    assert "a.b" in api.post("app/acme/endpoint", {"url": receiver.url, "eventTypes": ["a.c"]}, 422)["detail"][0]["msg"]
    api.post("app/acme/endpoint", {"url": receiver.url, "uid": "main"})
    sent = customer.post("app/acme/endpoint/main/send-example", {"eventType": "a.b", "exampleIndex": 1})
    assert sent["payload"] == receiver.wait()[0].json == {"n": 2}
    customer.post("app/acme/endpoint/main/send-example", {"eventType": "made.up"}, status=404)

    api.delete("event-type/a.b")
    api.delete("event-type/beta", expunge="true")
    assert (names(api), names(api, include_archived="true")) == (["from/sql"], ["a.b", "from/sql"])
    assert not api.post("event-type", {"name": "a.b", "description": "Back"}, status=201)["archived"]


def test_importing_event_types(api):
    def reference(name):
        return {"$ref": f"#/components/schemas/{name}"}

    api.post("event-type", {"name": "old", "description": ""})
    spec = {"x-webhooks": {"order.paid": {"post": {"summary": "Paid", "requestBody": {"content": {"application/json": {
        "schema": reference("Order"), "example": {"lines": []}}}}}}},
        "components": {"schemas": {"Order": {"properties": {"lines": {"items": reference("Line")}}},
                                   "Line": {"properties": {"part": reference("Line")}}, "Unused": {}}}}
    [planned] = api.post("event-type/import/openapi", {"spec": spec, "dryRun": True})["data"]["to_modify"]
    api.get("event-type/order.paid", status=404)
    api.post("event-type/import/openapi", {"specRaw": json.dumps(spec), "replaceAll": True})
    [made] = api.all("event-type", with_content="true")
    line = {"$ref": "#/definitions/Line"}
    assert made["schemas"] == planned["schemas"] == {"1": {
        "properties": {"lines": {"items": line}}, "definitions": {"Line": {"properties": {"part": line}}}}}
    assert (made["description"], made["example"]) == ("Paid", {"lines": []})
    assert fault(api.post("event-type/import/openapi", {"specRaw": "a: b"}, status=422)) == "body.specRaw"


def test_what_vanishes_during_a_request_is_not_found(api, db, receiver):
    api.post("app/acme/endpoint", {"url": receiver.url, "uid": "e"})
    db.execute("DELETE FROM webhooks._key")
    api.get("app/acme/endpoint/e/secret", status=404)


def test_metadata_is_strings_as_the_typed_sdks_require(api, db, receiver):
    api.post("app/acme/endpoint", {"url": receiver.url, "metadata": {"n": 1}}, status=422)
    path = "app/acme/endpoint/" + api.post("app/acme/endpoint", {"url": receiver.url})["id"]
    db.execute("""UPDATE webhooks.subscriptions SET metadata = '{"n": 1, "list": [true], "none": null}'""")
    assert api.put(path, api.get(path))["metadata"] == {"n": "1", "list": "[true]"}
    assert db.value("SELECT metadata FROM webhooks.subscriptions") == {"n": 1, "list": [True], "none": None}

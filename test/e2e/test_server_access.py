"""Who may do what through the HTTP API. The requests come from the route table, so a new route is covered."""

import pytest

from harness.server import Client
from harness.specimen import contents

# What a tenant's token, and a read-only one, must never be able to do, whatever the route table says.
FOR_THE_OPERATOR = {("POST", "/api/v1/app/{app_id}/msg"), ("GET", "/api/v1/app"), ("GET", "/metrics"),
                    ("POST", "/api/v1/auth/app-portal-access/{app_id}"), ("PATCH", "/api/v1/app/{app_id}"),
                    ("POST", "/api/v1/event-type")}
PUBLIC = {"/api/v1/health", "/api/v1/health/ping", "/api/v1/openapi.json", "/health/live", "/health/ready"}


class World:
    """Two tenants, each with one of everything, named after it."""

    def __init__(self, server, receiver):
        self.server, self.db, api = server, server.db, server.api
        self.names = {}
        api.post("event-type", {"name": "listed", "description": ""})
        for tenant in ("mine", "theirs"):
            api.post("app", {"name": tenant, "uid": tenant})
            endpoint = api.post(f"app/{tenant}/endpoint", {"url": f"{receiver.url}/{tenant}", "id": f"ep_{tenant}"})
            message = api.post(f"app/{tenant}/msg", {"eventType": "listed", "payload": {"of": tenant}})
            self.db.wait_drained()
            [attempt] = api.all(f"app/{tenant}/attempt/msg/{message['id']}")
            self.names[tenant] = {"app_id": tenant, "endpoint_id": endpoint["id"], "msg_id": message["id"],
                                  "attempt_id": attempt["id"], "delivery_id": attempt["deliveryId"],
                                  "event_type_name": "listed"}
        # It suits every route, as members that a route does not know are ignored.
        self.body = {"name": "changed", "description": "changed", "url": receiver.url, "headers": {"X-A": "1"},
                     "eventType": "listed", "payload": {}, "since": "2000-01-01T00:00:00Z", "template": "{}",
                     "spec": {"webhooks": {"imported": {"post": {}}}}}
        self.routes = [(method, path, operation["x-access"]) for method, path, operation in server.contract.operations]

    def send(self, client, method, path, tenant="mine", **names):
        return client.send(method, path.format(**{**self.names[tenant], **names}),
                           None if method in ("GET", "DELETE") else self.body)

    def state(self):
        return {table: rows for table, rows in contents(self.db).items() if table not in ("_stat", "_health")}


@pytest.fixture
def world(server, receiver):
    return World(server, receiver)


def test_every_route_refuses_a_bad_token(server, world):
    assert {path for _, path, access in world.routes if access == "public"} == PUBLIC
    expired, revoked = server.client(name="expired"), server.client(name="revoked")
    for client in (expired, revoked):
        client.post("app/mine/msg", world.body)
    server.db.wait_drained()
    server.db.execute("UPDATE webhooks._token SET expires_at = now() WHERE name = 'expired'")
    server.db.execute("SELECT webhooks.revoke_token('revoked')")
    # The server still remembers these two, so the database must be what refuses them.
    expired.post("app/mine/msg", world.body, status=401)
    revoked.get("app", status=401)

    before = world.state()
    for client in (Client(server, None), Client(server, "whtk_wrong"), expired, revoked):
        for method, path, access in world.routes:
            assert access == "public" or world.send(client, method, path)[0] == 401, (method, path)
    assert world.state() == before


def test_a_read_only_token_changes_nothing_and_sees_no_secret(server, world):
    clients = server.client(read_only=True), server.client("mine", read_only=True)
    before = world.state()
    for client in clients:
        for method, path, access in world.routes:
            if not path.endswith("logout"):
                status, body = world.send(client, method, path)
                refused = access.startswith("write") or (access.endswith("_all") and client is clients[1])
                assert (status == 403) == refused and status < 500 and b"whsec_" not in body, (method, path, body)
    assert world.state() == before


def test_a_tenants_token_reaches_only_its_tenant(server, world):
    assert FOR_THE_OPERATOR <= {(method, path) for method, path, access in world.routes if access.endswith("_all")}
    client, before = server.client("mine"), world.state()
    for method, path, access in world.routes:
        if access.endswith("_all"):
            assert world.send(client, method, path)[0] == 403, (method, path)
        elif "{app_id}" in path:
            # Whichever of the other's names is used, the answer is the one for a name that does not exist.
            assert world.send(client, method, path, "theirs")[0] == 404, (method, path)
            for name, theirs in world.names["theirs"].items():
                if f"{{{name}}}" in path and (method, name) != ("PUT", "endpoint_id"):
                    answers = [world.send(client, method, path, **{name: value}) for value in (theirs, "absent")]
                    assert answers[0] == answers[1] and answers[0][0] == 404, (method, path, name)
    assert world.state() == before

    for method, path, _ in world.routes:
        assert method != "GET" or b"theirs" not in world.send(client, method, path)[1], path
    made = client.put("app/mine/endpoint/ep_theirs", {**world.body, "id": "ep_theirs"}, status=201)
    assert made["id"] != "ep_theirs" and server.api.get("app/theirs/endpoint/ep_theirs")["description"] == ""


def test_every_change_is_audited_under_the_tokens_name(server, world):
    client = server.client(name="ann")
    changes = [(method, path) for method, path, access in world.routes
               if access.startswith("write") and (method, path) != ("POST", "/api/v1/app/{app_id}/msg")]
    world.body["uid"] = None
    world.names["mine"]["app_id"] = server.api.get("app/mine")["id"]
    # What deletes comes last, and the larger the later.
    for method, path in sorted(changes, key=lambda change: (change[0] == "DELETE", -len(change[1]))):
        world.body["description"] += "."
        since = server.db.value("SELECT max(at) FROM webhooks.audit_log")
        status, body = world.send(client, method, path)
        assert status < 300, (method, path, body)
        assert server.db.column("SELECT DISTINCT actor FROM webhooks.audit_log WHERE at > %s", since) == ["ann"], path


def test_a_tenant_cannot_change_what_the_operator_sets(server, world, receiver):
    db, client, path = server.db, server.client("mine"), "app/mine/endpoint/ep_mine"
    db.execute("INSERT INTO webhooks.egress_profiles (name, tenants) VALUES ('inner', '{*}')")
    for change in ({"policy": "strict"}, {"timeout": 60}, {"maxAttempts": 50}, {"maxConcurrency": 999},
                   {"egressProfile": "inner"}):
        client.patch(path, change, status=403)
        client.post("app/mine/endpoint", {"url": receiver.url, **change}, status=403)

    server.api.patch(path, {"egressProfile": "inner", "headers": {"X-Inner": "1"}})
    db.execute("SELECT webhooks.pause('ep_mine', 'unpaid bill')")
    seen = client.get(path)
    assert "inner" not in str(seen) and "unpaid" not in str(seen) and client.get(f"{path}/headers")["headers"] == {}
    client.put(path, {**seen, "description": "allowed"})
    assert server.api.get(path)["egressProfile"] == "inner"
    for change in ({"url": f"{receiver.origin}/elsewhere"}, {"template": {"a": 1}}, {"envelope": True},
                   {"contentType": "application/x+json"}):
        client.patch(path, change, status=403)
    server.api.patch(path, {"template": {"a": 1}})
    client.patch(path, b'{"template": {"a": "forged", "a": 1}}')
    assert db.value("SELECT template::text FROM webhooks.subscriptions WHERE id = 'ep_mine'") == '{"a": 1}'
    client.put(f"{path}/headers", {"headers": {}}, status=403)

    db.execute("INSERT INTO webhooks.tenants (tenant, max_subscriptions) VALUES ('mine', 1)")
    assert "limit" in client.post("app/mine/endpoint", {"url": receiver.url}, status=422)["detail"][0]["msg"]


def test_a_tenant_has_a_limit_of_endpoints_unless_the_operator_sets_one(server, db, receiver):
    client, body = server.client("acme"), {"url": receiver.url}
    db.execute("SELECT webhooks.subscribe(%s, tenant => 'acme', resolve => false) FROM generate_series(1, 99)",
               receiver.url)
    assert [client.send("POST", "app/acme/endpoint", body)[0] for _ in range(2)] == [201, 422]
    server.api.post("app/acme/endpoint", body)
    db.execute("INSERT INTO webhooks.tenants (tenant, max_subscriptions) VALUES ('*', 200)")
    client.post("app/acme/endpoint", body)


def test_errors_tell_a_tenant_of_no_hidden_type_and_no_master_key(server, db, receiver):
    client = server.client("acme")
    server.api.post("event-type", {"name": "launch.secret", "description": "", "featureFlags": ["beta"]})
    server.api.post("event-type", {"name": "order", "description": ""})
    refusal = client.post("app/acme/endpoint", {"url": receiver.url, "eventTypes": ["launch.secre"]}, status=422)
    assert refusal["detail"][0]["msg"].endswith('the nearest is "order"')

    client.post("app/acme/endpoint", {"url": receiver.url, "uid": "e"})
    db.execute("UPDATE webhooks._key SET key_id = 'another'")  # The secret no longer opens.
    assert "key" not in client.post("app/acme/endpoint/e/secret/rotate", {}, status=503)["detail"]


def test_portal_links(make_server, db):
    server = make_server(db, "--public-url", " https://hooks.test/base/ ")
    issuer = server.client(name="issuer")

    def link(**body):
        made = issuer.post("auth/app-portal-access/acme", {"application": {"name": "Acme", "uid": "acme"}, **body})
        assert made["url"] == f"https://hooks.test/base/portal#token={made['token']}"
        return Client(server, made["token"])

    first, second, viewer = link(sessionId="1"), link(sessionId="2"), link(capabilities=["ViewBase"])
    for client, read_only in [(first, False), (viewer, True), (link(readOnly=True), True)]:
        assert client.get("auth/whoami")["readOnly"] == read_only
    assert db.value("SELECT bool_and(expires_at - created_at = '1 hour') FROM webhooks.tokens WHERE tenant = 'acme'")
    assert first.token not in str(contents(db))

    issuer.post("auth/app/acme/expire-all", {"sessionIds": ["1"]})
    first.get("app/acme", status=401)
    second.get("app/acme")
    issuer.post("auth/logout", status=403)
    db.execute("SELECT webhooks.revoke_token(' issuer ')")
    second.get("app/acme", status=401)


def test_health_shows_its_details_to_the_operator_alone(server, db):
    for client in (Client(server, None), server.client("acme")):
        assert client.get("/health/ready") == client.get("/health/live") == {"ok": True}
    assert b"\nwebhooks_" in server.api.send("GET", "/metrics")[1]
    assert Client(server, None).send("HEAD", "health") == (204, b"")
    db.execute("SELECT webhooks.set_control('delivery', false)")
    assert Client(server, None).get("/health/ready", status=503) == {"ok": False}
    checks = server.api.get("/health/ready", status=503)["checks"]
    assert [check["name"] for check in checks if not check["ok"]] == ["controls"]


def test_no_log_holds_a_token_secret_or_payload(make_server, db, receiver):
    for setting in ("log_statement = 'all'", "log_min_duration_statement = 0",
                    "log_parameter_max_length_on_error = -1"):
        db.execute(f"ALTER DATABASE {db.name} SET {setting}")
    server = make_server(db)
    api, secret = server.api, "whsec_" + "S" * 32
    api.post("app", {"name": "Acme", "uid": "acme"})
    api.post("app/acme/endpoint", {"url": "ftp://a.test/", "secret": secret}, status=422)
    api.post("app/acme/msg", b'{"eventType": "a", "payload": {"private": nonsense}}', status=422)
    db.execute("ALTER TABLE webhooks._key ADD CHECK (false)")
    api.post("app/acme/endpoint", {"url": receiver.url, "secret": secret}, status=500)
    db.execute("REVOKE EXECUTE ON FUNCTION webhooks._serve_messages FROM webhooks_api")
    api.post("app/acme/msg", {"eventType": "a", "payload": {"private": 1}}, status=503)
    assert "(23514)" in server.log() and "grant webhooks_api" in server.log()
    logs = server.log() + db.cluster.log()
    assert "FROM webhooks._serve(" in logs
    assert not [text for text in (api.token, secret, "private") if text in logs or text.encode().hex() in logs]


def test_a_slip_gives_no_writable_link_and_is_told_its_cause(server):
    server.api.post("app", {"name": "Acme", "uid": "acme"})
    for name in ("read_only", "readonly", "ReadOnly "):
        assert "readOnly" in str(server.api.post("auth/app-portal-access/acme", {name: True}, status=422))
    assert "serverUrl" in server.api.get("api/v1/app", status=404)["detail"]

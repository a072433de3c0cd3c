"""Svix's own SDK in both of its lines, and the importer of docs/migrating.md."""

import json
import os
import re
import subprocess
import sys

import pytest

from harness import TOP
from pages import blocks


@pytest.mark.parametrize("package", ["svix", "svix2"])
def test_the_sdk_works_unchanged(server, receiver, verifiers, package):
    result = json.loads(subprocess.check_output(
        ["node", TOP / "test/harness/svix_sdk.mjs", package, server.url, server.api.token, receiver.url], timeout=120))
    assert [request.body for request in receiver.requests] == [b'{"cents":1}'] * 3 + [b'{"example":true}', b"[1.0,  2]"]
    assert all(verifiers.accepts(request, result["key"], "svix") for request in receiver.requests)
    assert receiver.requests[0].headers["svix-id"] == result["messageId"]

    def called(method, path):
        return any(re.fullmatch(f"{method} " + re.sub(r"\{\w+\}", "[^/]+", path), each) for each in result["requests"])

    assert sum(called(method, path) for method, path, _ in server.contract.operations) >= 44


def test_the_example_in_the_docs(server, receiver):
    [code] = blocks("docs/server.md", "js")[:1]
    code = code.replace("http://127.0.0.1:8071", server.url).replace("https://hooks.example.com/in", receiver.url)
    subprocess.run(["node", "--input-type=module"], input=code, text=True, check=True, cwd=TOP / "test",
                   env={**os.environ, "WEBHOOKS_TOKEN": server.api.token})
    server.db.execute(next(block for block in blocks("docs/server.md") if "outbox" in block))
    assert [request.json for request in receiver.wait(2)] == [{"id": 7}] * 2


def test_importing_from_another_server(server, make_server, cluster, receiver, verifiers):
    source, target = server.api, make_server(cluster.create_database()).api
    source.post("event-type", {"name": "a", "description": "A", "schemas": {"1": {"type": "object"}}})
    source.post("event-type", {"name": "old", "description": "Old"})
    apps = [source.post("app", body)["id"] for body in ({"name": "A", "uid": "acme", "rateLimit": 9}, {"name": "B"})]
    endpoint = source.post("app/acme/endpoint", {
        "url": receiver.url, "uid": "main", "eventTypes": ["a", "old"], "headers": {"X-A": "1", "Authorization": "x"}})
    source.post(f"app/{apps[1]}/endpoint", {"url": receiver.url, "disabled": True, "channels": ["c"]})
    source.delete("event-type/old")

    def run():
        return subprocess.run([sys.executable, TOP / "examples/import_svix.py"], text=True, capture_output=True, env={
            **os.environ, "no_proxy": "*", "SOURCE_URL": f"{server.url}/", "SOURCE_TOKEN": f"{source.token}\r\n",
            "TARGET_URL": target.server.url, "TARGET_TOKEN": target.token})

    def contents(api):
        lists = ["event-type?include_archived=true&with_content=true", "app", *(f"app/{app}/endpoint" for app in apps)]
        return [{**item, "createdAt": None, "updatedAt": None} for path in lists for item in api.all(path)]

    first = run()
    assert first.returncode == 1 and first.stderr.splitlines() == [
        f"Endpoint {endpoint['id']} of {apps[0]}: set its header Authorization, whose value the source withholds"]
    target.patch("app/acme/endpoint/main/headers", {"headers": {"Authorization": "x"}})
    assert run().returncode == 0 and contents(target) == contents(source)
    assert target.server.db.value("SELECT count(*) FROM webhooks.keys") == 2

    target.post(f"app/{apps[0]}/msg", {"eventType": "a", "payload": {}})
    [request] = receiver.wait()
    assert verifiers.accepts(request, source.get("app/acme/endpoint/main/secret")["key"], "svix")
    assert (request.headers["X-A"], request.headers["Authorization"]) == ("1", "x")

"""OAuth2 against a real authorization server, oidc-provider, which the receiver asks about each token."""

import json
import ssl
import subprocess
from urllib.parse import urlencode
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import pytest

from harness import TOP, wait_until
from pages import blocks, paste
from sending import Endpoint

SECRET = "p+q r:s%41&t=/~"
CLIENTS = [{"id": "a:b c", "secret": SECRET, "auth": "basic", "lifetime": 600},
           {"id": "posting", "secret": SECRET, "auth": "post", "lifetime": 600},
           {"id": "brief", "secret": SECRET, "auth": "basic", "lifetime": 3}]


class Provider:
    def __init__(self, url, authority):
        self.token_url = f"{url}/token"
        trust = ssl.create_default_context(cafile=authority.ca_file)
        self.opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trust))

    def ask(self, action, request):
        form = {"client_id": "posting", "client_secret": SECRET, "token": request.headers["Authorization"].split()[1]}
        with self.opener.open(f"{self.token_url}/{action}", urlencode(form).encode()) as response:
            return json.loads(response.read() or "{}")

    def guard(self, request):
        return 200 if self.ask("introspection", request)["active"] else 401


@pytest.fixture(scope="module")
def provider(authority):
    certificate = authority.issue("127.0.0.1")
    command = ["node", TOP / "test/harness/oidc_server.mjs", certificate.cert_file, certificate.key_file,
               json.dumps(CLIENTS)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:
        yield Provider(node.stdout.readline().strip(), authority)


@pytest.fixture
def receiver(make_receiver, provider):
    return make_receiver(provider.guard)


def protected(db, receiver, provider, client, secret=SECRET, scope=None, auth="basic"):
    endpoint = Endpoint(db, receiver.url)
    db.execute("SELECT webhooks.set_oauth(%s, %s, %s, %s, %s, %s)", endpoint.id, provider.token_url, client, secret,
               scope, auth)
    return endpoint


def tokens(receiver):
    return [request.headers["Authorization"] for request in receiver.requests]


@pytest.mark.parametrize("client, auth", [("a:b c", "basic"), ("posting", "post")])
def test_both_ways_to_authenticate(db, receiver, provider, client, auth):
    endpoint = protected(db, receiver, provider, client, scope="hooks:write hooks:read", auth=auth)
    assert [endpoint.send().status for _ in range(3)] == [200] * 3
    assert len(set(tokens(receiver))) == 1
    granted = provider.ask("introspection", receiver.requests[0])
    assert (granted["client_id"], granted["scope"]) == (client, "hooks:write hooks:read")


def test_a_wrong_secret(db, receiver, provider):
    attempt = protected(db, receiver, provider, "brief", secret="wrong").send()
    assert (attempt.error, attempt.detail, receiver.requests) == ("token", "token_rejected", [])


def test_an_expired_token_is_not_sent(db, receiver, provider):
    endpoint = protected(db, receiver, provider, "brief")
    assert endpoint.send().status == 200
    first = receiver.requests[0]
    wait_until(lambda: provider.guard(first) == 401 and db.value(
        "SELECT max(started_at) < clock_timestamp() - interval '3 s' FROM webhooks.attempts"))
    assert endpoint.send().status == 200
    assert len(set(tokens(receiver))) == len(receiver.requests) == 2


def test_a_revoked_token_costs_no_attempt(db, receiver, provider):
    endpoint = protected(db, receiver, provider, "posting", auth="post")
    endpoint.send()
    provider.ask("revocation", receiver.requests[0])
    endpoint.publish()
    assert [delivery.attempts for delivery in db.wait_deliveries("succeeded", 2)] == [1, 1]
    assert db.rows("SELECT number, status, detail FROM webhooks.attempts ORDER BY started_at") == [
        (1, 200, None), (None, 401, "token_replaced"), (1, 200, None)]


def test_the_documented_example(db, receiver, provider):
    example, removal = blocks("docs/oauth.md")[:2]
    subscription = db.subscribe(receiver.url).id
    paste(db, example.replace("https://login.example.com/oauth/token", provider.token_url), subscription=subscription,
          client_id="a:b c", client_secret=SECRET)
    db.wait_deliveries("succeeded")
    paste(db, removal, subscription=subscription)
    assert db.value("SELECT has_oauth FROM webhooks.subscriptions") is False

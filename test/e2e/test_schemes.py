"""What existing receivers see: signatures, header names, rotations and imports."""

import base64
import hmac
import http.client
import json
import os
import re

import pytest

from harness import TOP, Request

# The name of each scheme's public verifier. The keyed scheme has none.
SCHEMES = {"standard": "standardwebhooks", "ed25519": "ed25519", "keyed": None, "stripe": "stripe",
           "github": "github"}


def keyed_accepts(request, secret, prefix=""):
    timestamp, delivery, signature = (request.headers[f"{prefix}Webhook-{name}"]
                                      for name in ("Timestamp", "Id", "Signature"))
    signed = f"v1.{timestamp}.{delivery}.".encode() + request.body
    return signature == "v1=" + hmac.digest(base64.urlsafe_b64decode(secret + "=="), signed, "sha256").hex()


@pytest.fixture
def accepts(verifiers):
    def accepts(scheme, request, secret, **options):
        if scheme == "keyed":
            return keyed_accepts(request, secret)
        return verifiers.accepts(request, secret, SCHEMES[scheme], **options)
    return accepts


def receivers_key(db, made):
    """The public key if there is one, else the secret."""
    return db.value("SELECT public_key FROM webhooks.keys WHERE key_id = %s", made.key_id) or made.secret


def next_request(db, receiver, **event):
    count = len(receiver.requests)
    db.publish("invoice.paid", '{"id": 7, "to": "Zoë"}', **event)
    return receiver.wait(count + 1)[-1]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_scheme_verifies_through_rotations(db, receiver, accepts, scheme):
    subscription = db.subscribe(receiver.url, scheme=scheme)
    keys = {subscription.key_id: receivers_key(db, subscription)}

    def rotate(overlap):
        made = db.row("SELECT * FROM webhooks.rotate(%s, %s)", subscription.id, overlap)
        keys[made.key_id] = receivers_key(db, made)
        return made.key_id

    def signers():
        request = next_request(db, receiver)
        found = [key_id for key_id in reversed(keys) if accepts(scheme, request, keys[key_id])]
        attempt = request.headers["Webhook-Attempt-Id"]
        assert db.wait("SELECT key_ids FROM webhooks.attempts WHERE id = %s", attempt) == found
        assert request.headers["Webhook-Key-Id"] == found[0]
        request.body = request.body.replace(b"7,", b"8,")
        assert not accepts(scheme, request, keys[found[0]])
        return found

    first = subscription.key_id
    assert signers() == [first]
    second = rotate("1 hour")
    assert signers() == ([first] if scheme in ("keyed", "github") else [second, first])
    third = rotate("200 ms")
    db.wait("SELECT count(*) = 1 FROM webhooks.keys WHERE state <> 'expired'")
    assert signers() == [third]
    fourth = rotate("0")
    assert signers() == [fourth]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_fixture_verifies_and_matches_a_live_request(db, receiver, accepts, scheme):
    fixture = json.loads((TOP / f"examples/fixtures/{scheme}.json").read_bytes())
    key = fixture.get("public_key", fixture["secret"])
    headers = http.client.HTTPMessage()
    for name, value in fixture["headers"].items():
        headers[name] = value
    saved = Request("POST", "/", headers, fixture["body"].encode(), 0, 0, None)
    assert accepts(scheme, saved, key, now=fixture["time"])

    db.subscribe(receiver.url, scheme=scheme, secret=fixture["secret"])
    live = next_request(db, receiver, id=saved.json["id"])
    assert accepts(scheme, live, key)
    assert live.body == saved.body.replace(saved.json["timestamp"].encode(), live.json["timestamp"].encode())
    assert set(live.headers) - {"Host", "Content-Length", "User-Agent", "Accept"} == set(headers)


def test_a_prefix_renames_headers(db, receiver, verifiers):
    svix = db.subscribe(f"{receiver.origin}/svix", header_prefix="svix")
    keyed = db.subscribe(f"{receiver.origin}/keyed", scheme="keyed", header_prefix="TNL")
    db.publish("invoice.paid", version="3")
    requests = {request.path: request for request in receiver.wait(2)}

    assert verifiers.accepts(requests["/svix"], svix.secret, "svix")
    assert keyed_accepts(requests["/keyed"], keyed.secret, "TNL-")
    for request, prefix in zip(map(requests.get, ("/svix", "/keyed")), ("svix", "TNL")):
        assert not [name for name in request.headers if name.lower().startswith(("webhook-", "event-"))]
        assert re.fullmatch(r"dlv_\w{24}", request.headers[f"{prefix}-Webhook-Id"])
        assert re.fullmatch(r"key_\w{8,}", request.headers[f"{prefix}-Webhook-Key-Id"])
        assert request.headers[f"{prefix}-Event-Type"] == "invoice.paid"
        assert request.headers[f"{prefix}-Event-Version"] == "3"


def test_an_import_keeps_its_ids_and_secret(db, receiver, accepts):
    key = b"\xfb\xef\xbe\xff\xff\xff" + os.urandom(10)
    secrets = {"standard": "whsec_" + base64.b64encode(key).decode(),
               "keyed": base64.urlsafe_b64encode(key).decode().rstrip("="),
               "stripe": "whsec_" + "Zx9" * 11, "github": "a pass phrase, with ünïcode"}
    for _ in range(2):
        for scheme, secret in secrets.items():
            imported = db.subscribe(f"{receiver.origin}/{scheme}", scheme=scheme, secret=f" {secret}\r\n",
                                    id=f"ep_{scheme}", key_id="key_imported")
            assert tuple(imported) == (f"ep_{scheme}", "key_imported", secret)

    db.publish()
    assert len(db.wait_deliveries("succeeded", len(secrets))) == len(receiver.requests) == len(secrets)
    for request in receiver.requests:
        assert accepts(request.path[1:], request, secrets[request.path[1:]])
        assert request.headers["Webhook-Key-Id"] == "key_imported"

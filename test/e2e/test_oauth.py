"""OAuth2 client credentials, against token servers that are scripted to misbehave."""

import base64
import itertools
import json
import secrets
import time
from collections import Counter

import pytest

from chaos.sink import Sink
from harness import Authority, Reply, free_port, new_master_key, stays, wait_until
from sending import Endpoint, add_profile

SECRET = "marker-client-secret"
SET_OAUTH = "SELECT webhooks.set_oauth(%s, %s, %s, %s, %s, %s)"
INVALID = "22023"


def grant(delay=0, hang=False, **fields):
    """A step of a token server that issues a new token each time."""
    def step(_):
        body = {"access_token": secrets.token_urlsafe(), "token_type": "Bearer", "expires_in": 3600, **fields}
        return Reply(body=json.dumps(body).encode(), delay=delay, hang=hang)
    return step


@pytest.fixture
def issuer(make_receiver):
    return make_receiver(grant())


def protected(db, url, token_url, **options):
    endpoint = Endpoint(db, url, **options)
    db.execute(SET_OAUTH, endpoint.id, token_url, "client", SECRET, None, "basic")
    return endpoint


def token_of(request):
    return request.headers["Authorization"].removeprefix("Bearer ")


def test_the_token_request(db, issuer, receiver):
    endpoint = Endpoint(db, receiver.url)
    db.execute("SELECT webhooks.set_headers(%s, %s)", endpoint.id, {"X-Team": "a"})
    for auth in (None, " Client_Secret_POST "):
        db.execute(SET_OAUTH, endpoint.id, f" {issuer.url}?a=1\n", " a:é ", "\ufeffb+ c&\r\n", " x\ny:z ", auth)
        assert endpoint.send().status == 200
    basic, post = issuer.requests
    assert (basic.path, basic.body) == ("/hook?a=1", b"grant_type=client_credentials&scope=x%20y%3Az")
    assert base64.b64decode(basic.headers["Authorization"].removeprefix("Basic ")) == b"a%3A%C3%A9:b%2B%20c%26"
    assert post.body == basic.body + b"&client_id=a%3A%C3%A9&client_secret=b%2B%20c%26"
    assert post.headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert set(post.headers) == {"Host", "Accept", "Content-Type", "Content-Length", "User-Agent"}


def test_refused_input_names_its_argument_and_no_secret(db, issuer, receiver):
    id = db.subscribe(receiver.url, allowed_networks=["127.0.0.1/32"]).id
    good = {"token_url": issuer.url, "client_id": "a", "client_secret": SECRET, "scope": None, "auth": "post"}
    for name, value in [("token_url", ""), ("token_url", f"ftp://a.test/{SECRET}"), ("token_url", "https://127.0.0.2/"),
                        ("token_url", f"https://a:{SECRET}@127.0.0.1/"), ("client_id", None), ("client_id", " "),
                        ("client_id", "a" * 1025), ("client_secret", None), ("client_secret", f"{SECRET}\nb"),
                        ("client_secret", f"{SECRET}\u200bb"), ("client_secret", "a" * 4097), ("scope", "a\x01b"),
                        ("scope", "a" * 4097), ("scope", "“a”"), ("scope", '"a" "b"'), ("scope", "a, b"),
                        ("client_secret", f'"{SECRET}"'), ("token_url", f"<{issuer.url}>"), ("auth", "jwt")]:
        error = db.error(SET_OAUTH, id, *{**good, name: value}.values())
        assert (error.column_name, error.sqlstate[:2]) == (name, "22")
        assert SECRET not in f"{error.message_primary} {error.message_hint} {error.context} {db.cluster.log()}"
    assert db.value("SELECT has_oauth FROM webhooks.subscriptions") is False


def test_it_replaces_a_custom_header_and_stays_with_its_origin(db, make_receiver, receiver):
    elsewhere = make_receiver()
    issuer = make_receiver(grant(access_token="t"))
    endpoint = protected(db, receiver.url, issuer.url)
    db.execute("SELECT webhooks.set_headers(%s, %s)", endpoint.id, {"authorization": "old", "X-Team": "a"})
    db.update(endpoint.id, url=receiver.url + "/moved")
    endpoint.send()
    db.execute("SELECT webhooks.set_oauth(%s, NULL)", endpoint.id)
    endpoint.send()
    assert [(r.headers.get_all("Authorization"), r.headers["X-Team"]) for r in receiver.requests] == [
        (["Bearer t"], "a"), (["old"], "a")]

    db.execute(SET_OAUTH, endpoint.id, issuer.url, "client", SECRET, None, None)
    assert db.value("SELECT has_oauth FROM webhooks.subscriptions")
    db.update(endpoint.id, url=elsewhere.url)
    endpoint.send()
    assert "Authorization" not in elsewhere.requests[0].headers
    assert db.column("SELECT detail FROM webhooks.audit_log WHERE action = 'set_oauth' ORDER BY at")[:2] == [
        {"token_origin": issuer.origin, "auth": "basic"}, {"removed": True}]


def test_rewrap_and_a_lost_master_key(db, issuer, receiver):
    cluster, new = db.cluster, new_master_key()
    endpoint = protected(db, receiver.url, issuer.url)
    cluster.write_keyring(new, cluster.master_key)
    assert [db.value("SELECT webhooks.rewrap()") for _ in range(2)] == [2, 0]
    cluster.write_keyring(new)
    db.restart_worker()
    assert endpoint.send().status == 200

    cluster.write_keyring(new_master_key())
    db.restart_worker()
    db.execute("SELECT webhooks.rewrap(), webhooks.rotate(%s, '0')", endpoint.id)
    assert db.notices[-1].startswith("2 keys")
    endpoint.publish()
    db.wait("SELECT true FROM webhooks.deliveries WHERE waiting_on = 'master_key'")
    db.execute(SET_OAUTH, endpoint.id, issuer.url, "client", SECRET, None, None)
    assert endpoint.attempt().status == 200


def test_each_way_to_get_no_token(db, make_receiver, receiver, dns):
    elsewhere = make_receiver(grant())
    endless = itertools.chain([b"HTTP/1.1 200 X\r\n\r\n"], itertools.repeat(b" " * 5000))
    replies = {
        "token_timeout": Reply(hang=True), "token_timeout body": Reply(headers={"Content-Length": "9"}, body=b"{"),
        "token_unreachable reset": Reply(raw=b"", close=True),
        "token_rejected": Reply(401), "token_rejected 200": Reply(body=b'{"error": "invalid_client"}'),
        "token_server_error": Reply(503), "token_server_error 429": Reply(429),
        "token_malformed": Reply(body=b"<html>"), "token_malformed redirect": Reply(307, {"Location": elsewhere.url}),
        "token_malformed header": grant(access_token="a\r\nX: y"), "token_malformed type": grant(token_type="DPoP"),
        "token_malformed long": grant(access_token="a" * 16385), "token_malformed endless": Reply(raw=endless)}
    urls = {key: make_receiver(reply).url for key, reply in replies.items()}
    urls["token_unreachable"] = f"https://127.0.0.1:{free_port()}/"
    urls["token_unreachable tls"] = make_receiver(certificate=Authority().own_certificate).url
    urls["token_unreachable dns"] = "https://nowhere.test/"
    endpoints = {key: protected(db, receiver.url, url, timeout="3 s", max_attempts=9, retry_base="1 hour")
                 for key, url in urls.items()}

    # The name passes when it is saved, and then moves out of the allowed networks.
    moved = make_receiver(grant(), address="127.0.0.2", host="moved.test")
    dns.set("moved.test", ["127.0.0.1"])
    endpoints["token_url_refused"] = protected(db, receiver.url, moved.url, allowed_networks=["127.0.0.1/32"],
                                               max_attempts=9, retry_base="1 hour")
    dns.set("moved.test", ["127.0.0.2"])

    for endpoint in endpoints.values():
        endpoint.publish()
    attempts = {key: endpoint.attempt() for key, endpoint in endpoints.items()}
    assert {key: (a.status, a.error, a.detail, a.location) for key, a in attempts.items()} == {
        key: (None, "token", key.split()[0], None) for key in endpoints}
    assert Counter(db.rows("SELECT state, last_error, last_detail FROM webhooks.deliveries")) == Counter(
        ("pending", "token", key.split()[0]) for key in endpoints)
    assert {endpoint.state() for endpoint in endpoints.values()} == {"active"}
    assert (receiver.connections, elsewhere.connections, moved.connections) == (0, 0, 0)


def test_the_token_url_needs_the_subscriptions_profile(cluster, db, issuer, receiver):
    add_profile(db, "p", networks=["127.0.0.1/32"], ports=[receiver.port])
    cluster.set({"webhooks.allow_loopback": False})
    endpoint = Endpoint(db, receiver.url, egress_profile="p")
    assert db.error(SET_OAUTH, endpoint.id, issuer.url, "a", "b", None, None).sqlstate == INVALID
    db.execute("UPDATE webhooks.egress_profiles SET ports = ports || %s", issuer.port)
    db.execute(SET_OAUTH, endpoint.id, issuer.url, "a", "b", None, None)
    assert endpoint.send().status == 200


def test_a_slow_body_and_the_longest_token(db, make_receiver, receiver):
    body = json.dumps({"access_token": "a" * 16384, "token_type": "bearer", "expires_in": "3599"}).encode()

    def slowly():
        yield b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body)
        time.sleep(0.5)
        yield body

    assert protected(db, receiver.url, make_receiver(Reply(raw=slowly())).url).send().status == 200
    assert token_of(receiver.requests[0]) == "a" * 16384


def test_a_hanging_token_server_gets_one_request_and_holds_one_slot(db, make_receiver, receiver):
    issuer = make_receiver(grant(hang=True))
    slow = protected(db, receiver.url, issuer.url)
    db.publish_many(300, slow.type)
    issuer.wait()
    assert Endpoint(db, receiver.url).send().status == 200
    db.wait("SELECT in_flight = 1 FROM webhooks._worker()")
    issuer.release()
    db.wait_deliveries("succeeded", 301)
    assert (len(issuer.requests), len(receiver.requests)) == (1, 301)


@pytest.mark.parametrize("change", ["pause(%s)", "discard(subscription_id => %s, pending => true)", "unsubscribe(%s)"])
def test_a_change_during_the_token_request_stops_the_delivery(db, make_receiver, receiver, change):
    issuer = make_receiver(grant(hang=True))
    endpoint = protected(db, receiver.url, issuer.url).publish()
    issuer.wait()
    db.execute(f"SELECT webhooks.{change}", endpoint.id)
    issuer.release()
    db.wait("SELECT in_flight = 0 FROM webhooks._worker()")
    assert stays(lambda: not receiver.requests)


def test_a_token_for_old_credentials_is_not_used(db, make_receiver, receiver):
    old, new = make_receiver(grant(hang=True, access_token="old")), make_receiver(grant(access_token="new"))
    endpoint = protected(db, receiver.url, old.url).publish()
    old.wait()
    db.execute(SET_OAUTH, endpoint.id, new.url, "a", "b", None, None)
    old.release()
    assert token_of(receiver.wait()[0]) == "new"


def test_a_failing_token_server_is_spared_and_retried(db, make_receiver, receiver):
    issuer = make_receiver(500, 500, 500, grant())
    db.publish_many(100, protected(db, receiver.url, issuer.url, max_attempts=9, retry_base="1 ms").type)
    db.wait_deliveries("succeeded", 100)
    gaps = [after.time - before.time for before, after in zip(issuer.requests, issuer.requests[1:])]
    assert len(gaps) == 3 and all(gap > least for gap, least in zip(gaps, (0.45, 0.95, 1.95)))


def test_a_failed_early_renewal_fails_no_delivery(db, make_receiver, receiver):
    issuer = make_receiver(grant(expires_in=6), 500)
    endpoint = protected(db, receiver.url, issuer.url)
    wait_until(lambda: endpoint.send().status != 200 or len(issuer.requests) > 1)
    assert issuer.requests[1].time - issuer.requests[0].time > 4.4
    assert set(db.column("SELECT status FROM webhooks.attempts")) == {200}


def test_tokens_that_live_a_second(db, make_receiver):
    issuer, receiver = make_receiver(grant(expires_in=1)), make_receiver(Reply(delay=0.02))
    db.publish_many(200, protected(db, receiver.url, issuer.url, max_concurrency=2).type)
    db.wait_deliveries("succeeded", 200)
    assert 2 < len(issuer.requests) <= 2 + (receiver.requests[-1].time - issuer.requests[0].time) / 0.7
    assert (issuer.peak_in_flight, len(receiver.requests)) == (1, 200)


def test_renewals_at_full_speed_lose_and_repeat_nothing(db, make_receiver, cleanup, tmp_path):
    sink = cleanup.enter_context(Sink(seed=1, journal=tmp_path / "journal"))
    issuer = make_receiver(grant(expires_in=1))
    for number in range(8):
        subscription = db.subscribe(sink.url("a.hooks.test", str(number)), retry_base="1 ms")
        db.execute(SET_OAUTH, subscription.id, issuer.url, "client", SECRET, None, None)
    while len(issuer.requests) < 24:
        db.publish_many(1000)
        db.wait_drained(60)
    sink.ask()
    ended = [receipt.delivery_id for receipt in sink.receipts() if receipt.status != 503]
    assert sorted(ended) == sorted(db.column("SELECT id FROM webhooks.deliveries"))
    db.wait("SELECT in_flight = 0 AND sender_restarts = 0 FROM webhooks._worker()")


def test_a_receiver_that_refuses_every_token(db, issuer, make_receiver):
    receiver = make_receiver(401)
    db.publish_many(200, protected(db, receiver.url, issuer.url, max_attempts=9, disable_on=[410]).type)
    assert {(d.attempts, d.last_error, d.last_detail) for d in db.wait_deliveries("dead", 200)} == {
        (1, "http_401", None)}
    tries = {(request.json["id"], token_of(request)) for request in receiver.requests}
    assert set(Counter(event for event, _ in tries).values()) == {2}
    assert len(receiver.requests) == db.value("SELECT count(*) FROM webhooks.attempts") == 400
    assert len(issuer.requests) <= 6


def test_the_policy_decides_on_the_second_401(db, issuer, make_receiver):
    strict, patient = make_receiver(401), make_receiver(401)
    endpoint = protected(db, strict.url, issuer.url).publish()
    wait_until(lambda: endpoint.state() == "disabled")
    assert len(strict.requests) == 2

    endpoint = protected(db, patient.url, issuer.url, policy="patient", max_attempts=30, retry_base="50 ms")
    db.publish_many(30, endpoint.type)
    db.wait("SELECT true FROM webhooks.deliveries WHERE waiting_on = 'breaker'")
    patient.answer(200)
    db.wait_deliveries("succeeded", 30)


def test_a_test_and_an_ordered_delivery_get_their_second_try(db, issuer, make_receiver):
    receiver = make_receiver(401, 200, 401, 200)
    endpoint = protected(db, receiver.url, issuer.url, ordered=True)
    db.execute("SELECT webhooks.send_test(%s)", endpoint.id)
    db.wait_deliveries("succeeded")
    db.publish_many(3, endpoint.type, ordering_key="k")
    db.wait_deliveries("succeeded", 4)
    assert [request.json["data"]["n"] for request in receiver.requests[2:]] == [1, 1, 2, 3]


def test_the_rate_limit_holds_across_slow_tokens_and_second_tries(db, make_receiver):
    issuer, receiver = make_receiver(grant(delay=0.7)), make_receiver(401, 200)
    db.publish_many(4, protected(db, receiver.url, issuer.url, rate_limit=2).type)
    db.wait_deliveries("succeeded", 4)
    times = [request.time for request in receiver.requests]
    assert len(times) >= 5 and min(later - earlier for earlier, later in zip(times, times[2:])) >= 1


def test_a_token_request_does_not_use_up_the_rate_limit(db, issuer, receiver):
    endpoint = protected(db, receiver.url, issuer.url, rate_limit=2, rate_period="1 day")
    db.publish_many(3, endpoint.type)
    db.wait_deliveries("succeeded", 2)
    db.restart_worker()
    assert stays(lambda: len(receiver.requests) == 2)


def test_secrets_and_tokens_are_in_no_log_view_or_dump(cluster, make_receiver):
    cluster.set({"webhooks.response_excerpt_size": 60})
    db = cluster.create_database()
    token = "marker/token-" + secrets.token_hex(16)
    issuer = make_receiver(Reply(400, body=SECRET.encode()), grant(access_token=token, refresh_token="marker-refresh"))
    receiver = make_receiver(Reply(500, body=f"bad {token}.".encode()), Reply(500, body=f"{'x' * 30}{token}".encode()),
                             Reply(302, {"Location": f"/login/{token}"}))
    endpoint = protected(db, receiver.url, issuer.url + "?marker-query")
    attempts = [endpoint.send() for _ in range(4)]
    assert [attempt.response for attempt in attempts[:2]] == [None, f"bad {'*' * len(token)}."]

    views = db.column("SELECT viewname FROM pg_views WHERE schemaname = 'webhooks' AND viewname !~ '^_'")
    text = str([db.rows(f"TABLE webhooks.{view}") for view in views]) + cluster.log() + cluster.run("pg_dump", db.name)
    markers = [SECRET, "marker-refresh", "marker-query", token[:10], token[13:23], token[-10:]]
    assert [marker for marker in markers if marker in text or marker.encode().hex() in text] == []

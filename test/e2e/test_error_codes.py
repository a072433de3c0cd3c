"""Why an attempt failed. Each code is provoked by a server that fails in that way."""

import ctypes
import re
import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import TOP, Authority, Reply, free_port, scratch_dir, write_private
from harness.certificates import Certificate
from sending import Endpoint, add_profile, drop_arriving_packets

NAME = "a.hooks.test"
CLONE_NEWNET = 0x40000000


def check_causes(db, endpoints):
    """The keys are "error/detail", and then anything. Returns the attempts."""
    for endpoint in endpoints.values():
        endpoint.publish()
    attempts = {key: endpoint.attempt() for key, endpoint in endpoints.items()}
    assert {key: f"{a.error}/{a.detail}" for key, a in attempts.items()} == {key: key.split()[0] for key in endpoints}
    assert db.value("""SELECT count(*) FROM webhooks.deliveries d JOIN webhooks.error_codes c
                       ON (c.error, c.detail) = (d.last_error, d.last_detail)""") == len(endpoints)
    return attempts


def test_the_view_lists_the_codes_of_the_sender(db):
    listed = re.findall(r'X\(k\w+, +k(\w+), +"(\w+)"\)', (TOP / "include/core/failure.h").read_text())
    shown = db.rows("""SELECT DISTINCT CASE WHEN error ^@ 'http_' THEN 'none' ELSE error END, detail
                       FROM webhooks.error_codes WHERE detail IS NOT NULL""")
    assert sorted(map(tuple, shown)) == sorted((failure.lower(), detail) for failure, detail in listed)
    errors = set(re.findall(r'return "(\w+)";', (TOP / "src/core/failure.cpp").read_text())) - {"local"}
    assert {*errors, "expired", "erased", "filter", "template", "http_300", "http_999"} <= set(
        db.column("SELECT error FROM webhooks.error_codes WHERE detail IS NULL"))


def test_each_code_is_explained_once_in_a_customers_words(cluster, db):
    rows = db.connect(cluster.create_role("webhooks_manager")).rows("TABLE webhooks.error_codes")
    assert len({(row.error, row.detail) for row in rows}) == len(rows)
    texts = [text for row in rows for text in (row.meaning, row.advice)]
    assert [text for text in texts if not re.fullmatch(r"[A-Z][^_()]+\.", text)] == []


def test_dns(db, dns):
    answers = {"no_such_host": "NXDOMAIN", "no_address": [], "dns_timeout": "SILENT", "dns_failure": "SERVFAIL",
               "too_many_addresses": [f"127.0.1.{n}" for n in range(1, 66)]}
    for detail, answer in answers.items():
        dns.set(f"{detail}.test", answer)
    port = free_port()
    check_causes(db, {f"dns/{detail}": Endpoint(db, f"https://{detail}.test:{port}/", resolve=False, timeout="1 s")
                      for detail in answers})


def with_chain(certificate, *issuers):
    text = certificate.cert_file.read_text() + "".join(issuer.ca_file.read_text() for issuer in issuers)
    return Certificate(write_private(scratch_dir() / "chain.pem", text), certificate.key_file, certificate.sha256)


def test_certificates(db, make_receiver, authority):
    intermediate, stranger = Authority(authority), Authority()
    strangers_intermediate = Authority(stranger)
    certificates = {
        "certificate_expired": authority.issue(NAME, days=(-9, -1)),
        "certificate_not_yet_valid": authority.issue(NAME, days=(1, 9)),
        "certificate_wrong_name": authority.issue("b.hooks.test"),
        "certificate_self_signed": Authority().own_certificate,
        "certificate_chain_incomplete": intermediate.issue(NAME),
        "certificate_untrusted root": with_chain(stranger.issue(NAME), stranger),
        "certificate_untrusted intermediate": with_chain(strangers_intermediate.issue(NAME), strangers_intermediate),
        "certificate_invalid": with_chain((unfit := Authority(authority, may_sign=False)).issue(NAME), unfit)}
    receivers = {key: make_receiver(host=NAME, certificate=certificate) for key, certificate in certificates.items()}
    attempts = check_causes(db, {f"tls/{key}": Endpoint(db, receiver.url) for key, receiver in receivers.items()})
    assert [attempt.cert_sha256 for attempt in attempts.values()] == [c.sha256.hex() for c in certificates.values()]
    assert not any(receiver.requests for receiver in receivers.values())

    whole = make_receiver(host=NAME, certificate=with_chain(intermediate.issue(NAME), intermediate))
    attempt = Endpoint(db, whole.url).send()
    assert (attempt.status, attempt.error, attempt.detail) == (200, None, None)


@pytest.fixture
def raw_server(cleanup):
    """Starts a TCP server that reads once, says something and closes. Returns an HTTPS URL of it."""
    threads = cleanup.enter_context(ThreadPoolExecutor())

    def start(reply):
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(20)

        def serve():
            with listener.accept()[0] as connection:
                connection.recv(65536)
                connection.sendall(reply)

        threads.submit(serve)
        return f"https://127.0.0.1:{listener.getsockname()[1]}/"
    return start


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_handshakes(db, make_receiver, raw_server):
    old, odd, demanding = make_receiver(), make_receiver(), make_receiver(client_authority=Authority())
    old.context.set_ciphers("DEFAULT:@SECLEVEL=0")
    old.context.minimum_version = old.context.maximum_version = ssl.TLSVersion.TLSv1_1
    odd.context.maximum_version = demanding.context.maximum_version = ssl.TLSVersion.TLSv1_2
    odd.context.set_ciphers("AES128-SHA")  # which its certificate cannot do
    urls = {"old_tls": old.url, "client_certificate_rejected": demanding.url, "handshake_failed ciphers": odd.url,
            "handshake_failed close": raw_server(b""),
            "not_tls http": raw_server(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n"),
            "not_tls ssh": raw_server(b"SSH-2.0-OpenSSH_9.2\r\n")}
    check_causes(db, {f"tls/{key}": Endpoint(db, url) for key, url in urls.items()})


def test_connections_and_timeouts(db, make_receiver, cleanup):
    deaf, mute = (cleanup.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2))
    drop_arriving_packets(deaf)

    def reset(_):
        [connection] = resetting.open_connections
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return Reply(raw=b"", close=True)

    resetting = make_receiver(reset)
    urls = {"connect/connection_refused": f"https://127.0.0.1:{free_port()}/",
            "connect/connection_refused twice": f"https://localhost:{free_port()}/",
            "timeout/connect_timeout": f"https://127.0.0.1:{deaf.getsockname()[1]}/",
            "timeout/handshake_timeout": f"https://127.0.0.1:{mute.getsockname()[1]}/",
            "timeout/response_timeout": make_receiver(Reply(hang=True)).url,
            "protocol/connection_reset": resetting.url,
            "protocol/connection_reset close": make_receiver(Reply(raw=b"", close=True)).url,
            "protocol/connection_reset plain": make_receiver(Reply(raw=b"", close=True), tls=False).url,
            "protocol/malformed_response": make_receiver(Reply(raw=b"220 mail.example ESMTP\r\n")).url,
            "protocol/malformed_response long": make_receiver(Reply(headers={"A": "b" * 70_000})).url}
    check_causes(db, {key: Endpoint(db, url, timeout="2 s") for key, url in urls.items()})


def test_no_route(make_cluster, receiver):
    cluster = make_cluster(start=False)
    with ThreadPoolExecutor(1) as thread:  # The server gets a network namespace in which even loopback is down.
        if thread.submit(ctypes.CDLL(None).unshare, CLONE_NEWNET).result() != 0:
            pytest.skip("making a network namespace needs root")
        thread.submit(cluster.start).result()
    db = cluster.create_database()
    check_causes(db, {"connect/unreachable": Endpoint(db, receiver.url)})


def test_proxies(db, receiver, make_receiver, proxy):
    routes = {"proxy/proxy_unreachable": (f"127.0.0.1:{free_port()}", receiver.url),
              "proxy/proxy_unreachable name": ("gone.test:1", receiver.url),
              "proxy/proxy_authentication": (f"127.0.0.1:{proxy.port}", receiver.url),
              "proxy/proxy_authentication wrong": (proxy.url.replace("secret", "wrong"), receiver.url),
              "proxy/proxy_refused": (proxy.url, f"https://127.0.0.1:{free_port()}/"),
              "timeout/proxy_timeout": (make_receiver(Reply(hang=True), tls=False).origin, receiver.url),
              "tls/certificate_self_signed": (proxy.url, make_receiver(certificate=Authority().own_certificate).url)}
    check_causes(db, {key: Endpoint(db, url, timeout="2 s", egress_profile=add_profile(db, f"p{number}", proxy=via))
                      for number, (key, (via, url)) in enumerate(routes.items())})


def test_refusals(cluster, db, make_receiver):
    """The other kinds of forbidden address are given only to the classifier, in the unit tests."""
    receiver, plain = make_receiver(host=NAME), make_receiver(tls=False)
    opened = {"networks": ["127.0.0.1/32"], "ports": [receiver.port, plain.port]}
    endpoints = {
        "loopback_address": Endpoint(db, receiver.url, egress_profile=add_profile(db, "a", ports=[receiver.port])),
        "port_not_allowed": Endpoint(db, receiver.url),
        "https_required": Endpoint(db, plain.url, egress_profile=add_profile(db, "b", allow_http=True, **opened)),
        "outside_allowed_networks": Endpoint(db, receiver.url, egress_profile="b", resolve=False,
                                             allowed_networks=["127.0.0.2/32"]),
        "profile_unavailable": Endpoint(db, receiver.url, egress_profile=add_profile(db, "gone", **opened)),
        "invalid_url": Endpoint(db, receiver.url)}
    db.execute("DELETE FROM webhooks.egress_profiles WHERE name = 'gone'")
    cluster.set({"webhooks.allow_loopback": False})
    endpoints["invalid_url"].store_url(receiver.url.upper())
    check_causes(db, {f"refused/{detail}": endpoint for detail, endpoint in endpoints.items()})
    assert (receiver.connections, plain.connections) == (0, 0)


def test_a_redirects_target_is_recorded_without_its_secrets(db, make_receiver):
    receiver = make_receiver(Reply(308, {"Location": "https://me:pw@b.hooks.test/new?token=1#x"}),
                             Reply(302, {"location": "/log in\xff?next=1"}), Reply(301),
                             Reply(201, {"Location": "/made"}), Reply(500, {"Location": "/oops"}))
    endpoint = Endpoint(db, receiver.url)
    assert [(a.error, a.detail, a.location) for a in (endpoint.send() for _ in range(5))] == [
        ("http_308", "redirect", "https://b.hooks.test/new"),
        ("http_302", "redirect", f"{receiver.origin}/log%20in%FF"),
        ("http_301", "redirect", None), (None, None, None), ("http_500", None, None)]


def test_explain_health_and_operational_events_give_the_code(db, make_receiver, receiver, authority):
    db.subscribe(receiver.url, tenant="webhooks.system", event_types=["webhooks.delivery.dead"])
    endpoint = Endpoint(db, make_receiver(certificate=authority.issue("127.0.0.1", days=(-9, -1))).url)
    endpoint.send()
    assert "last error: tls (certificate_expired): The server's certificate" in db.value(
        "SELECT detail FROM webhooks.explain(%s)", endpoint.event_id)
    for view in ("dead_letters", "subscription_health"):
        detail = db.value(f"SELECT last_detail FROM webhooks.{view} WHERE subscription_id = %s", endpoint.id)
        assert detail == "certificate_expired"
    data = receiver.wait()[0].json["data"]
    assert (data["error"], data["detail"]) == ("tls", "certificate_expired")

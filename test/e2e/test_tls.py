"""Certificates and handshakes."""

import socket
import ssl

import pytest

from harness import Authority, free_port, scratch_dir, write_private
from sending import Endpoint, add_profile, outcome


def test_a_bad_certificate_gets_no_request(db, make_receiver, authority):
    name = "a.hooks.test"
    certificates = {
        "expired": authority.issue(name, days=(-9, -1)), "not yet valid": authority.issue(name, days=(1, 9)),
        "another name": authority.issue("b.hooks.test"), "only the address": authority.issue("127.0.0.1"),
        "too wide a wildcard": authority.issue("*.test"), "unknown authority": Authority().issue(name)}
    for fault, certificate in certificates.items():
        receiver = make_receiver(host=name, certificate=certificate)
        endpoint = Endpoint(db, receiver.url)
        assert (outcome(endpoint.send()), endpoint.state(), receiver.requests) == ("tls", "active", []), fault


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_tls_before_1_2_is_refused(db, make_receiver):
    seen = {}
    for version in ("TLSv1", "TLSv1_1", "TLSv1_2", "TLSv1_3"):
        receiver = make_receiver()
        receiver.context.set_ciphers("DEFAULT:@SECLEVEL=0")
        receiver.context.minimum_version = receiver.context.maximum_version = ssl.TLSVersion[version]
        attempt = Endpoint(db, receiver.url).send()
        seen[version] = (outcome(attempt), attempt.tls_version)
    assert seen == {"TLSv1": ("tls", None), "TLSv1_1": ("tls", None), "TLSv1_2": (200, "TLSv1.2"),
                    "TLSv1_3": (200, "TLSv1.3")}


def test_a_stalled_handshake_gets_three_seconds_and_delays_no_one(db, receiver):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        stalled = Endpoint(db, f"https://127.0.0.1:{mute.getsockname()[1]}/", timeout="60 s").publish()
        with mute.accept()[0]:
            assert outcome(Endpoint(db, receiver.url).send()) == 200
            attempt = stalled.attempt()
    assert outcome(attempt) == "timeout" and attempt.duration.total_seconds() > 2.9


def test_a_profiles_authority_is_trusted_only_there(db, make_receiver):
    private = Authority()
    receiver = make_receiver(certificate=private.issue("127.0.0.1"))
    with_windows_line_ends = "\ufeff" + private.ca_file.read_text().replace("\n", "\r\n")
    ca_file = write_private(scratch_dir() / "ca.pem", with_windows_line_ends)
    trusting = Endpoint(db, receiver.url, egress_profile=add_profile(db, "p", ca_file=str(ca_file)))
    other = Endpoint(db, receiver.url)
    assert [outcome(endpoint.send()) for endpoint in (trusting, other) * 2] == [200, "tls"] * 2


def client_profile(db, name, certificate):
    return add_profile(db, name, client_cert_file=str(certificate.cert_file),
                       client_key_file=str(certificate.key_file))


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
def test_a_client_certificate_is_shown_only_by_its_profile(db, make_receiver, version):
    clients = Authority()
    receiver = make_receiver(client_authority=clients)
    receiver.context.maximum_version = ssl.TLSVersion[version]
    profiles = [client_profile(db, "a", clients.issue("a")), None, client_profile(db, "b", clients.issue("b")),
                client_profile(db, "stranger", Authority().issue("a"))]
    attempts = [Endpoint(db, receiver.url, egress_profile=profile).send() for profile in profiles]
    assert [attempt.status for attempt in attempts] == [200, None, 200, None]
    # Under TLS 1.3 the receiver's reset can overtake its alert.
    assert {attempt.error for attempt in attempts[1::2]} <= {"tls", "protocol" if version == "TLSv1_3" else "tls"}
    assert [request.client_name for request in receiver.requests] == ["a", "b"]


def test_an_unusable_profile_holds_its_deliveries_until_it_is_mended(db, make_receiver, authority):
    receiver = make_receiver()
    one, another = authority.issue("one"), authority.issue("another")
    faults = [{"ca_file": str(write_private(scratch_dir() / "ca.pem", "not PEM"))}, {"ca_file": "/no/such/file"},
              {"client_cert_file": str(one.cert_file), "client_key_file": str(another.key_file)},
              {"proxy": "socks5://127.0.0.1:1"}]
    for number, columns in enumerate(faults):
        Endpoint(db, receiver.url, egress_profile=add_profile(db, f"p{number}", **columns)).publish()
    assert outcome(Endpoint(db, make_receiver().url).send()) == 200
    db.wait("SELECT count(*) = %s FROM webhooks.deliveries WHERE waiting_on = 'sender'", len(faults))
    assert receiver.connections == 0

    db.execute("UPDATE webhooks.egress_profiles "
               "SET ca_file = NULL, client_cert_file = NULL, client_key_file = NULL, proxy = NULL")
    assert [delivery.attempts for delivery in db.wait_deliveries("succeeded", 5)] == [1] * 5


def test_failed_handshakes_leave_nothing_behind(db, make_receiver):
    """Their descriptors are used again, by DNS and by later connections."""
    good = make_receiver(host="a.hooks.test")
    bad = make_receiver(certificate=Authority().issue("127.0.0.1"))
    failing = [Endpoint(db, url) for url in (bad.url, f"https://127.0.0.1:{free_port()}/")]
    working = Endpoint(db, good.url)
    for _ in range(3):
        assert [outcome(endpoint.send()) for endpoint in (*failing, working)] == ["tls", "connect", 200]
        good.drop_connections()

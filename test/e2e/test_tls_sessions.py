"""When a TLS session is resumed, and when it must not be. The unit tests cover the hour and the memory."""

import ssl
import time

import pytest

from harness import Authority, Reply, wait_until
from sending import Endpoint, add_profile, outcome

CLOSE = Reply(headers={"Connection": "close"}, close=True)
NO_EXTENDED_MASTER_SECRET = 1  # Python has no name for this option.

both_versions = pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])


@pytest.fixture
def make_closing(make_receiver):
    """A receiver that closes each connection, without TLS's goodbye."""
    def make(version="TLSv1_3", **options):
        receiver = make_receiver(CLOSE, **options)
        receiver.context.maximum_version = ssl.TLSVersion[version]
        return receiver
    return make


def resumes(receiver, *endpoints):
    """Sends to each in turn, and returns whether its connection resumed a session."""
    assert [outcome(endpoint.send()) for endpoint in endpoints] == [200] * len(endpoints)
    return [request.resumed for request in receiver.requests[-len(endpoints):]]


@both_versions
def test_a_resumed_session_keeps_its_certificates_facts(db, make_closing, version):
    receiver = make_closing(version)
    endpoint = Endpoint(db, receiver.url)
    attempts = [endpoint.send() for _ in range(4)]
    assert [request.resumed for request in receiver.requests] == [False, True, True, True]
    assert {(attempt.status, attempt.tls_version, attempt.cert_sha256) for attempt in attempts} == {
        (200, version.replace("_", "."), receiver.certificate.sha256.hex())}


def test_tls_1_2_resumes_without_tickets_too(db, make_receiver):
    receiver = make_receiver(Reply(hang=True), 200)  # Python's server forgets an id with its connection.
    receiver.context.maximum_version = ssl.TLSVersion.TLSv1_2
    receiver.context.options |= ssl.OP_NO_TICKET
    Endpoint(db, receiver.url).publish()
    receiver.wait()
    assert resumes(receiver, Endpoint(db, receiver.url)) == [True]


def test_a_session_outlasts_its_hosts_addresses(db, make_closing, dns):
    dns.set("a.hooks.test", ["127.0.0.1"], ttl=0)
    receiver = make_closing(host="a.hooks.test")
    endpoint = Endpoint(db, receiver.url)
    assert resumes(receiver, endpoint) == [False]
    time.sleep(2.2)  # The sender forgets unused hosts every two seconds, and gives no sign of it.
    assert resumes(receiver, endpoint) == [True]


@both_versions
def test_a_session_belongs_to_one_host_port_profile_and_allowlist(db, make_closing, version):
    receiver, other_port = make_closing(version, host="a.hooks.test"), make_closing(host="a.hooks.test")
    other_port.context, other_port.requests = receiver.context, receiver.requests  # It would take the same tickets.
    endpoints = [Endpoint(db, receiver.url), Endpoint(db, receiver.url.replace("//a.", "//b.")),
                 Endpoint(db, other_port.url), Endpoint(db, receiver.url, egress_profile=add_profile(db, "p")),
                 Endpoint(db, receiver.url, allowed_networks=["127.0.0.0/8"])]
    assert resumes(receiver, *endpoints * 2) == [False] * 5 + [True] * 5


@both_versions
def test_a_session_never_speaks_for_another_client_certificate(db, make_closing, version):
    clients = Authority()
    receiver = make_closing(version, client_authority=clients)
    receiver.context.verify_mode = ssl.CERT_OPTIONAL
    first, second = clients.issue("first"), clients.issue("second")
    profile = add_profile(db, "p", client_cert_file=str(first.cert_file), client_key_file=str(first.key_file))
    known, anonymous = Endpoint(db, receiver.url, egress_profile=profile), Endpoint(db, receiver.url)
    assert resumes(receiver, known, anonymous, known) == [False, False, True]
    db.execute("UPDATE webhooks.egress_profiles SET client_cert_file = %s, client_key_file = %s",
               str(second.cert_file), str(second.key_file))
    assert resumes(receiver, known, known) == [False, True]
    assert [request.client_name for request in receiver.requests] == ["first", None, "first", "second", "second"]


def test_a_reload_that_changes_nothing_ends_every_session(db, cluster, make_closing):
    receiver = make_closing()
    endpoint = Endpoint(db, receiver.url)
    assert resumes(receiver, endpoint, endpoint) == [False, True]
    cluster.reload()
    assert resumes(receiver, endpoint, endpoint) == [False, True]


@both_versions
def test_a_rejected_certificate_leaves_no_session(db, make_closing, authority, version):
    name = "a.hooks.test"
    good = authority.issue(name)
    for bad in (authority.issue("b.hooks.test"), Authority().issue(name)):
        receiver = make_closing(version, host=name, certificate=bad)
        endpoint = Endpoint(db, receiver.url)
        assert outcome(endpoint.send()) == "tls"
        receiver.context.load_cert_chain(good.cert_file, good.key_file)
        assert resumes(receiver, endpoint) == [False]
        assert receiver.connections == 2


@both_versions
def test_a_receiver_that_declines_a_session_proves_its_certificate_again(db, make_closing, version):
    receiver, renewed = make_closing(version), make_closing(version)
    untrusted = make_closing(version, certificate=Authority().issue("127.0.0.1"))
    endpoint = Endpoint(db, receiver.url)
    assert resumes(receiver, endpoint) == [False]
    receiver.context = renewed.context
    assert [endpoint.send().cert_sha256 for _ in range(2)] == [renewed.certificate.sha256.hex()] * 2
    receiver.context = untrusted.context
    attempt = endpoint.send()
    assert (attempt.error, attempt.cert_sha256) == ("tls", untrusted.certificate.sha256.hex())
    assert [request.resumed for request in receiver.requests] == [False, False, True]


@both_versions
def test_a_receiver_that_fails_on_its_own_sessions_costs_no_attempt(db, make_closing, version):
    receiver = make_closing(version, host="a.hooks.test")
    receiver.context.sni_callback = lambda connection, *_: (
        ssl.ALERT_DESCRIPTION_INTERNAL_ERROR if connection.session_reused else None)
    endpoint = Endpoint(db, receiver.url)
    assert resumes(receiver, *[endpoint] * 4) == [False] * 4
    assert receiver.connections == 5


def test_unsafe_and_huge_sessions_are_not_resumed(db, make_closing, authority):
    unsafe = make_closing("TLSv1_2")
    unsafe.context.options |= NO_EXTENDED_MASTER_SECRET
    huge = make_closing(certificate=authority.issue("127.0.0.1", *(f"{n:050}.test" for n in range(700))))
    for receiver in (unsafe, huge):
        assert resumes(receiver, *[Endpoint(db, receiver.url)] * 2) == [False, False]


def test_a_session_ends_with_the_first_certificate_of_its_chain_to_expire(db, make_closing, authority):
    for seconds in (1.5, 6, 24):  # A slow machine needs a longer life.
        intermediate = Authority(parent=authority, days=(-1, seconds / 86400))
        expiry = time.time() + seconds
        receiver = make_closing(certificate=intermediate.issue_chain("127.0.0.1"))
        endpoint = Endpoint(db, receiver.url)
        if [outcome(endpoint.send()) for _ in range(2)] == [200, 200]:
            break
    assert [request.resumed for request in receiver.requests] == [False, True]
    wait_until(lambda: time.time() > int(expiry) + 1, 60)
    assert endpoint.send().detail == "certificate_expired"

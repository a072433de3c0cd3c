"""Where requests go. 127.0.0.1 and ::1 stand for allowed addresses, 127.0.0.2 for a refused one."""

import pytest

from harness import Reply, free_port, wait_until
from harness.dns import DnsServer
from sending import Endpoint, add_profile, outcome


@pytest.fixture
def inside(make_receiver):
    return make_receiver(host="a.hooks.test")


@pytest.fixture
def outside(make_receiver, inside):
    """On the same port, under the same name and with a valid certificate: only policy keeps it unreached."""
    return make_receiver(host="a.hooks.test", address="127.0.0.2", port=inside.port)


@pytest.fixture
def strict(cluster, db, inside):
    """Options for a subscription that nothing but a profile lets reach `inside`."""
    cluster.set({"webhooks.allow_loopback": False})
    return {"egress_profile": add_profile(db, "one", networks=["127.0.0.1/32", "::1/128"], ports=[inside.port])}


def test_each_family_is_reached_and_recorded(db, dns, make_receiver, authority):
    four, six, spare = (make_receiver(address=address) for address in ("127.0.0.1", "::1", "127.0.0.2"))
    mapped = make_receiver(host="[::ffff:127.0.0.1]", certificate=authority.issue("::ffff:127.0.0.1"))
    dns.set("six.hooks.test", ["::1"])
    dns.set("mapped.hooks.test", ["::ffff:127.0.0.1"])
    dns.set("both.hooks.test", ["::1", "127.0.0.1"])
    dns.set("spare.hooks.test", ["127.0.0.1", "127.0.0.2"])
    for url, receiver in [(four.url, four), (six.url, six), (mapped.url, mapped), *(
            (f"https://{name}:{receiver.port}/", receiver) for name, receiver in [
                ("six.hooks.test", six), ("mapped.hooks.test", four), ("both.hooks.test", four),
                ("both.hooks.test", six), ("spare.hooks.test", spare), ("localhost", four), ("localhost", six)])]:
        attempt = Endpoint(db, url).send()
        assert (outcome(attempt), str(attempt.remote_ip)) == (200, receiver.address), url
        assert attempt.cert_sha256 == receiver.certificate.sha256.hex()


@pytest.mark.parametrize("answers", [
    ["127.0.0.2"], ["::ffff:127.0.0.2"], ["127.0.0.1", "::1", "127.0.0.2"]], ids=["IPv4", "mapped", "one of many"])
def test_a_name_that_turns_bad_after_the_check_gets_nothing(db, dns, inside, outside, strict, answers):
    endpoint = Endpoint(db, inside.url, **strict)
    first = endpoint.send()
    assert (outcome(first), first.egress_profile) == (200, "one")

    dns.set("a.hooks.test", answers)
    assert "loopback" in db.value("SELECT reason FROM webhooks.check_url(%s, 'one')", inside.url)
    refused = endpoint.send()  # although the first connection is still open
    assert (outcome(refused), refused.remote_ip, endpoint.state()) == ("refused", None, "disabled")
    assert (len(inside.requests), outside.connections) == (1, 0)
    db.wait("SELECT count(*) FROM webhooks.alerts WHERE name LIKE '%violation%' AND since IS NOT NULL")


def test_the_address_that_was_judged_is_the_one_dialled(db, dns, inside, outside, strict):
    endpoint = Endpoint(db, inside.url, **strict)
    dns.set("a.hooks.test", ["127.0.0.1"], ["127.0.0.2"])
    assert (outcome(endpoint.send()), outside.connections) == (200, 0)


def test_answers_last_for_their_ttl_and_then_requests_follow_the_name(db, dns, inside, outside):
    lasting = Endpoint(db, f"https://b.hooks.test:{inside.port}/", resolve=False)
    dns.set("b.hooks.test", ["127.0.0.1"], ["127.0.0.2"], ttl=60)
    assert [str(lasting.send().remote_ip) for _ in range(3)] == ["127.0.0.1"] * 3
    assert (dns.queries.count(("b.hooks.test", "A")), inside.connections) == (1, 1)

    moving = Endpoint(db, inside.url, resolve=False)
    dns.set("a.hooks.test", ["127.0.0.1"], ["127.0.0.2"], ttl=1)
    assert str(moving.send().remote_ip) == "127.0.0.1"
    wait_until(lambda: str(moving.send().remote_ip) == "127.0.0.2")


def test_dns_trouble_is_no_violation_and_is_not_remembered(db, dns, inside):
    troubled = {}
    for number, answer in enumerate([[], "NXDOMAIN", "SERVFAIL", "REFUSED", "SILENT"]):
        name = f"n{number}.hooks.test"
        dns.set(name, answer)
        troubled[name] = Endpoint(db, f"https://{name}:{inside.port}/", resolve=False).publish()
    for name, endpoint in troubled.items():
        assert (outcome(endpoint.attempt()), endpoint.state()) == ("dns", "active"), name
        dns.set(name, ["127.0.0.1"])
        assert outcome(endpoint.send()) == 200


def test_one_servfail_is_asked_again_within_the_attempt(db, dns, inside):
    endpoint = Endpoint(db, inside.url, resolve=False)
    dns.set("a.hooks.test", "SERVFAIL", ["127.0.0.1"])
    assert outcome(endpoint.send()) == 200
    assert dns.queries.count(("a.hooks.test", "A")) >= 2


def test_one_family_is_enough_when_name_servers_fail_the_other(cluster, db, dns, make_receiver, cleanup):
    second = DnsServer()
    cleanup.callback(second.close)
    cluster.set({"webhooks.dns_servers": f"{dns.address},{second.address}"})
    endpoints = {}
    for fault in ("SILENT", "SERVFAIL", "REFUSED", "NXDOMAIN"):
        for works, fails, address in [("A", "AAAA", "127.0.0.1"), ("AAAA", "A", "::1")]:
            name = f"{fails}-{fault}.hooks.test".lower()
            for server in (dns, second):
                server.set(name, {works: [address], fails: fault})
            endpoints[name] = Endpoint(db, make_receiver(host=name, address=address).url, resolve=False)
    db.wait_turn()
    for endpoint in endpoints.values():
        endpoint.publish()
    assert {name: outcome(e.attempt()) for name, e in endpoints.items()} == dict.fromkeys(endpoints, 200)
    assert endpoints["aaaa-silent.hooks.test"].attempt().duration.total_seconds() < 2
    assert db.value("SELECT allowed FROM webhooks.check_url('https://aaaa-silent.hooks.test')")


def test_a_lost_query_for_ipv4_is_waited_for(db, dns, inside):
    dns.set("a.hooks.test", {"A": "SILENT", "AAAA": ["::1"]}, ["127.0.0.1", "::1"])
    assert outcome(Endpoint(db, inside.url, resolve=False).send()) == 200


def test_silent_dns_keeps_to_a_short_timeout(db, dns, inside):
    endpoint = Endpoint(db, inside.url, timeout="1 s")
    dns.set("a.hooks.test", "SILENT")
    attempt = endpoint.send()
    assert outcome(attempt) == "dns" and attempt.duration.total_seconds() < 2.5


def test_no_redirect_is_followed(db, make_receiver):
    target = make_receiver(address="127.0.0.2")
    source = make_receiver(lambda request: Reply(int(request.path[1:]), {"Location": target.url}))
    endpoints = {status: Endpoint(db, f"{source.origin}/{status}").publish() for status in range(300, 310)}
    assert [outcome(endpoint.attempt()) for endpoint in endpoints.values()] == list(endpoints)
    assert (len(source.requests), target.connections) == (10, 0)


def test_the_normal_form_is_what_is_requested(db, make_receiver):
    receiver = make_receiver(host="xn--bcher-kva.hooks.test")
    path = "/caf%C3%A9/a%2Fb?sig=a%2Bb%3D&long=".ljust(8000, "x")
    url = f" HTTPS://Bücher.hooks.test.:{receiver.port}{path.replace('%C3%A9', 'é')}\n"
    assert outcome(Endpoint(db, url).send()) == 200
    [request] = receiver.requests
    assert (request.path, request.headers["Host"]) == (path, f"xn--bcher-kva.hooks.test:{receiver.port}")


def test_a_url_that_was_stored_unencoded_is_requested_encoded(db, receiver):
    url = receiver.origin + '/r/{3f2a}/%2F/5%?tag="a"&b[]=1'
    imported = {"id": "imported", "scheme": "github", "secret": "8 bytes!\u00a0"}
    endpoint = Endpoint(db, url, **imported)
    endpoint.store_url(url)
    assert outcome(endpoint.send()) == 200
    assert receiver.requests[0].path == "/r/%7B3f2a%7D/%2F/5%25?tag=%22a%22&b[]=1"
    assert db.subscribe(url, event_types=[endpoint.type], **imported).id == "imported"


def test_subscribe_and_update_refuse_a_bad_url(db, inside, strict):
    endpoint = Endpoint(db, inside.url, **strict)
    for url, cause in [(inside.url.replace("//", "//me:pw@"), "credentials"), (f"{inside.url}#a", "fragment"),
                       ("https://a.hooks.test/", "port 443"), (inside.url + "a" * 8192, "8192"),
                       (inside.url.replace("https", "http"), "HTTPS")]:
        for error in (db.error("SELECT webhooks.subscribe(%s, egress_profile => 'one')", url),
                      db.error("UPDATE webhooks.subscriptions SET url = %s WHERE id = %s", url, endpoint.id)):
            assert (error.sqlstate, cause in error.message_primary) == ("22023", True), error.message_primary


def test_a_closed_port_stops_the_next_send(db, inside, strict):
    endpoint = Endpoint(db, inside.url, **strict)
    assert outcome(endpoint.send()) == 200
    db.execute("UPDATE webhooks.egress_profiles SET ports = '{443}'")
    assert (outcome(endpoint.send()), len(inside.requests)) == ("refused", 1)


def connections_used(db, receiver, **options):
    """Sends twice under each of four policies, by turns, and returns each request's connection."""
    policies = [{}, {"allowed_networks": ["127.0.0.0/24"]},
                *({"egress_profile": add_profile(db, name)} for name in "ab")]
    endpoints = [Endpoint(db, receiver.url, **policy, **options) for policy in policies]
    assert [outcome(endpoint.send()) for endpoint in endpoints * 2] == [200] * 8
    return [request.connection for request in receiver.requests]


@pytest.mark.parametrize("tls", [True, False])
def test_policies_share_no_connection(db, make_receiver, tls):
    assert connections_used(db, make_receiver(host="a.hooks.test", tls=tls)) == [1, 2, 3, 4] * 2


def test_a_changed_profile_gets_new_connections_and_disturbs_nothing(db, make_receiver):
    receiver, slow = make_receiver(), make_receiver(Reply(hang=True))
    changing = Endpoint(db, receiver.url, egress_profile=add_profile(db, "p"))
    constant = Endpoint(db, receiver.url)
    in_flight = Endpoint(db, slow.url, egress_profile="p").publish()
    slow.wait()
    changing.send(), constant.send()
    db.execute("UPDATE webhooks.egress_profiles SET networks = '{127.0.0.3/32}'")
    changing.send(), constant.send()
    slow.release()
    assert [request.connection for request in receiver.requests] == [1, 2, 3, 2]
    assert (outcome(in_flight.attempt()), len(slow.requests)) == (200, 1)


def test_a_proxy_is_given_the_pinned_address(db, dns, inside, outside, strict, proxy):
    db.execute("UPDATE webhooks.egress_profiles SET proxy = %s", proxy.url)
    endpoint = Endpoint(db, inside.url, **strict)
    attempt = endpoint.send()
    assert (outcome(attempt), str(attempt.remote_ip)) == (200, "127.0.0.1")
    assert attempt.cert_sha256 == inside.certificate.sha256.hex()
    assert "Proxy-Authorization" not in inside.requests[0].headers

    dns.set("a.hooks.test", ["127.0.0.2"])
    assert (outcome(endpoint.send()), outside.connections) == ("refused", 0)
    assert proxy.tunnels() == [f"127.0.0.1:{inside.port}"]


@pytest.mark.parametrize("tls", [True, False])
def test_policies_share_no_tunnel(cluster, make_receiver, proxy, tls):
    cluster.set({"webhooks.proxy": proxy.url})
    assert connections_used(cluster.create_database(), make_receiver(tls=tls)) == [1, 2, 3, 4] * 2
    assert len(proxy.tunnels()) == 4


def test_a_proxy_tries_the_next_address_after_a_failure(db, dns, make_receiver, proxy):
    receiver = make_receiver(host="a.hooks.test", address="::1")
    dns.set("a.hooks.test", ["127.0.0.1", "::1"])
    endpoint = Endpoint(db, receiver.url, egress_profile=add_profile(db, "p", proxy=proxy.url))
    assert [outcome(endpoint.send()) for _ in range(3)] == ["proxy", 200, 200]


def test_a_failing_proxy_is_never_bypassed(db, receiver, proxy):
    for number, url in enumerate([proxy.url.replace("secret", "wrong"), f"127.0.0.1:{free_port()}", "gone.test:1"]):
        endpoint = Endpoint(db, receiver.url, egress_profile=add_profile(db, f"p{number}", proxy=url))
        assert (outcome(endpoint.send()), endpoint.state()) == ("proxy", "active")
    assert receiver.connections == 0


def test_proxy_variables_in_the_environment_are_ignored(make_cluster, make_receiver, proxy):
    decoy, receiver = make_receiver(tls=False), make_receiver()
    variables = {"https_proxy": decoy.origin, "all_proxy": decoy.origin, "no_proxy": "*"}
    variables.update({name.upper(): value for name, value in variables.items()})
    db = make_cluster(environment=variables).create_database()
    assert outcome(Endpoint(db, receiver.url).send()) == 200
    assert outcome(Endpoint(db, receiver.url, egress_profile=add_profile(db, "p", proxy=proxy.url)).send()) == 200
    assert (decoy.connections, len(proxy.tunnels())) == (0, 1)

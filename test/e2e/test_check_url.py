"""Which URLs may be destinations. With resolve => false no socket is opened, whatever the address."""

import re

import pytest

from sending import add_profile

SITE = "https://hooks.example.com"

NORMAL_FORMS = {
    f"{SITE}/in": [
        f"{SITE}/in", f" {SITE}/in ", f"\t{SITE}/in\r\n", f"\ufeff{SITE}/in\u00a0\u200b", f"{SITE}:443/in",
        f"{SITE}:0443/in", f"{SITE}:/in", f"{SITE}./in", f"{SITE}.:443/in", f"{SITE}/a/../in", f"{SITE}/in?",
        "https://hooks。example．com/in", "https://ＨＯＯＫＳ.example.com/in", "https://%68ooks.example.com/in"],
    f"{SITE}/In": ["HTTPS://Hooks.Example.COM/In"],
    f"{SITE}/": [SITE, f"{SITE}/", f"{SITE}:443"],
    f"{SITE}/?to=a@b": [f"{SITE}?to=a@b"],
    f"{SITE}/caf%C3%A9": [f"{SITE}/café"],
    f"{SITE}/?q=%E2%82%AC": [f"{SITE}/?q=€"],
    f"{SITE}/r/%7B3f2a%7D/%5B1%5D?tag=%22a%22&b[]=%7C": [f'{SITE}/r/{{3f2a}}/[1]?tag="a"&b[]=|'],
    f"{SITE}/%3C%3E%5E%60%7C?%3C%3E%5E%60%7B%7D": [f"{SITE}/<>^`|?<>^`{{}}"],
    f"{SITE}/100%25/%25zz%20?off=5%25&a=%254": [f"{SITE}/100%/%zz%20?off=5%&a=%4"],
    "https://xn--bcher-kva.example/in": [
        "https://bücher.example/in", "https://BÜCHER.example/in", "https://bu\u0308cher.example./in",
        "https://XN--BCHER-KVA.example/in", "https://b%C3%BCcher.example/in"],
    "https://xn--strae-oqa.example/": ["https://straße.example"],
    "https://my_app.xn--bcher-kva.example/": ["https://my_app.bücher.example"],
    "https://[2003::a]/": ["https://[2003:0:0::A]:443"],
}

UNCHANGED = [
    "https://my_app.example.com/h?sp=%2Frun&sig=a%2Bb%3D", f"{SITE}/u/a@b.example", f"{SITE}/a%2fb%2Fc?x=%2f+",
    f"{SITE}//a;b=c/?u=https://d/../e", "https://11.0.0.1/", "https://1.2.3.4.example/", "https://0x.example/",
    "https://localhost.example/", f"{SITE}/".ljust(8192, "a")]

# By the words that the reason must contain.
REFUSED = {
    "empty": ["", " \n"],
    "scheme missing": ["hooks.example.com/in", "//hooks.example.com", "hooks.example.com:443/in",
                       "https:/hooks.example.com", "https:hooks.example.com", "a.example/?u=https://b.example"],
    "HTTPS required": ["http://hooks.example.com/in", "HTTP://hooks.example.com:443", "ftp://hooks.example.com",
                       "file:///etc/hosts", "gopher://hooks.example.com", "wss://hooks.example.com"],
    "port": [f"{SITE}:{port}/in" for port in (8443, 80, 0, 65536, 65979, 2**32 + 443, -443, "443x", "https")],
    "Authorization header": [f"https://{user}@hooks.example.com/in"
                             for user in ("user:pw", "user", ":pw", "", "a.b:443")],
    "fragment": [f"{SITE}/in#", f"{SITE}/in#part", f"{SITE}#@b.example"],
    "backslash": ["https://a.example\\@b.example/", f"{SITE}/a\\b", "https:\\\\hooks.example.com"],
    "space": [f"{SITE}/a b", f"{SITE}/?a= b", "https:// hooks.example.com"],
    "control character": [f"{SITE}/a\r\nHost:b", "https://hooks.exa\tmple.com", f"{SITE}/\x7f"],
    "host": ["https://", "https:///in", "https://:443", "https://.", "https://a..example", "https://.example",
             "https://a.example..", "https://*.example", "https://a%00.example", "https://a%2f.example",
             "https://a%2541.example", "https://[::1", "https://[example]", "https://a／b.example",
             "https://a＠b.example", f"https://{'a' * 64}.example", f"https://{'a.' * 125}example"],
    "8192 bytes": [f"{SITE}/".ljust(8193, "a"), f"{SITE}/{'é' * 2000}", f"{SITE}/{'a' * 10_000_000}"],
    "loopback": ["https://localhost/", "https://LOCALHOST./", "https://app.localhost/", "https://ｌocalhost/",
                 "https://127.0.0.1/", "https://127.255.0.9:8443/", "https://[::1]/", "https://[0:0::0:1]/",
                 "https://[::ffff:7f00:1]/", "https://[::ffff:127.0.0.1]/", "https://[64:ff9b::7f00:1]/"],
    "numeric host": [f"https://{host}/" for host in (
        "127.1", "0x7f000001", "2130706433", "0177.0.0.1", "127.0.0.01", "0x7f.1", "0", "127.1.", "①②⑦.0.0.1",
        "127。0。0。1", "%31%32%37.0.0.1", "013.0.0.1", "1.2.3.4.5", "1.2.3.256", "example.0x1")],
    "carrier-grade NAT": ["https://100.64.0.1/", "https://[::ffff:100.127.0.1]/"],
    "multicast": ["https://224.0.0.1/", "https://[ff02::1]/"],
    "private": ["https://10.0.0.1/", "https://172.31.0.1/", "https://192.168.0.1/", "https://[fc00::1]/",
                "https://[64:ff9b::a00:1]/", "https://[::ffff:a00:1]/"],
    "6to4": ["https://[2002:a00:1::1]/"],
    "unspecified": ["https://0.0.0.0/", "https://[::]/"],
    "link-local": ["https://[fe80::1]/", "https://169.254.1.1/"],
    "zone": ["https://[fe80::1%25eth0]/", "https://[2003::1%eth0]/"],
}


@pytest.fixture
def check(cluster, db):
    """Under the default policy. One transaction keeps one sender for all the calls."""
    cluster.set({"webhooks.allow_loopback": False})
    with db.transaction():
        yield lambda url: db.row("SELECT * FROM webhooks.check_url(%s, resolve => false)", url)
    assert cluster.dns.queries == []


def test_spellings_of_a_url_share_one_normal_form(check):
    expected = {url: normal for normal, urls in NORMAL_FORMS.items() for url in (normal, *urls)}
    expected.update((url, url) for url in UNCHANGED)
    assert {url: tuple(check(url)) for url in expected} == {
        url: (True, normal, None, None) for url, normal in expected.items()}


def test_a_refusal_names_its_cause(check):
    answers = [(cause, url[:80], check(url)) for cause, urls in REFUSED.items() for url in urls]
    assert [(cause, url, answer.reason) for cause, url, answer in answers
            if answer.allowed or cause not in answer.reason] == []


def test_advice_for_the_administrator_is_only_in_the_hint(check):
    answers = [check(url) for urls in REFUSED.values() for url in urls]
    assert [answer for answer in answers if re.search(r"webhooks\.|_|profile|administrator", answer.reason)] == []
    assert all(answer.hint for answer in answers)
    assert "webhooks.allow_loopback" in check("https://localhost/").hint
    assert "webhooks.set_headers" in check("https://me@a.example/").hint


def test_a_refused_subscription_has_the_same_reason_and_hint(db, dns):
    for url in ("https://gone.test/", "https://me@a.hooks.test/"):
        verdict = db.row("SELECT * FROM webhooks.check_url(%s)", url)
        error = db.error("SELECT webhooks.subscribe(%s)", url)
        assert (error.message_primary, error.message_hint) == (f"the URL is refused: {verdict.reason}", verdict.hint)
        assert "webhooks." not in verdict.reason and "webhooks." in verdict.hint


def test_allow_http_is_for_the_profiles_internal_networks(cluster, db):
    cluster.set({"webhooks.allow_loopback": False})
    networks = {"networks": ["10.1.0.0/16", "11.0.0.0/8", "127.0.0.0/8"], "ports": [80]}
    profiles = [add_profile(db, "plain", allow_http=True, **networks), add_profile(db, "secure", **networks)]
    assert db.rows("""SELECT profile, host FROM unnest(%s::text[]) profile, unnest(%s::text[]) host,
                      webhooks.check_url('http://' || host, profile, resolve => false) WHERE allowed""",
                   profiles, ["10.1.0.1", "10.2.0.1", "11.0.0.1", "12.0.0.1", "127.0.0.1"]) == [("plain", "10.1.0.1")]


def test_a_refusal_repeats_no_part_of_the_url(check):
    for url in ("https://10.9.8.7/marker?marker", "https://marker:marker@a.example", "marker://a", "marker"):
        reason = check(url).reason
        assert "marker" not in reason and "10.9.8.7" not in reason


def test_allowed_ports_replace_the_default(cluster, db):
    cluster.set({"webhooks.allow_loopback": False, "webhooks.allowed_ports": "8443, 9443"})
    assert db.column("""SELECT port FROM unnest('{443,8443,9443,9444}'::int[]) port,
                        webhooks.check_url(%s || port, resolve => false) WHERE allowed""", f"{SITE}:") == [8443, 9443]


def test_dns_answers_are_judged(db, dns):
    many = [f"127.0.{n // 250 + 1}.{n % 250 + 1}" for n in range(2000)]
    causes = {"NXDOMAIN": "does not know it", "SERVFAIL": "server failed", "SILENT": "timed out",
              (): "no address", tuple(many): "more than 64", tuple(many[:65]): "more than 64",
              tuple(many[:64]): None, ("::1",): None}
    for number, (answer, cause) in enumerate(causes.items()):
        dns.set(f"n{number}.test", answer)
        verdict = db.row("SELECT * FROM webhooks.check_url(%s)", f"https://N{number}.test")
        assert (verdict.allowed, verdict.url) == (cause is None, f"https://n{number}.test/"), verdict
        assert cause is None or cause in verdict.reason


def test_a_name_is_asked_as_it_stands_and_localhost_not_at_all(db, dns):
    assert db.value("SELECT allowed FROM webhooks.check_url('http://app.localhost:8080')")
    assert not db.value("SELECT allowed FROM webhooks.check_url('https://intranet')")
    assert {name for name, _ in dns.queries} == {"intranet"}

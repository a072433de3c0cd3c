"""The portal's own routes and files, without a browser."""

import gzip
import random
import re
import subprocess
import urllib.error
import urllib.request

import pytest

from harness import Reply, scratch_dir, wait_until
from harness.server import Server


def walk(api, path, **query):
    rows = []
    while True:
        page = api.get(path, **query)
        rows += page["data"]
        if not page["iterator"]:
            return rows
        query["iterator"] = page["iterator"]


def fetch(server, path, **headers):
    with urllib.request.urlopen(urllib.request.Request(server.url + path, headers=headers)) as response:
        return response.headers, response.read()


def test_filters_and_pages_agree_with_the_view(server, db, make_receiver):
    good, bad = make_receiver(), make_receiver(409)
    endpoints = [db.subscribe(good.url, tenant="acme").id, db.subscribe(bad.url, tenant="acme").id,
                 db.subscribe(good.url, tenant="acme", paused=True, event_types=["a.*"]).id]
    db.subscribe(bad.url, tenant="other")
    for event_type in ("a.x", "b", "a.y"):
        for tenant in ("acme", "other"):
            db.publish_many(22, event_type, tenant=tenant)
    db.execute("SELECT webhooks.send_test(%s)", endpoints[1])
    db.wait("SELECT count(*) = 44 FROM webhooks.deliveries WHERE state = 'pending' "
            "HAVING (SELECT count(*) FROM webhooks.deliveries) = 243")
    db.execute("SELECT webhooks.discard(tenant => 'acme', event_type => 'b')")
    everything = db.rows("SELECT * FROM webhooks.deliveries WHERE tenant = 'acme'")
    api, draw = server.client("acme"), random.Random(1)

    assert len(walk(api, "app/acme/portal/delivery")) == len(everything) == 177
    for _ in range(40):
        one, other = draw.sample(everything, 2)
        choices = {"state": one.state, "type": draw.choice([one.event_type, "a.*"]), "endpoint_id": one.subscription_id,
                   "since": min(one.created_at, other.created_at), "until": max(one.created_at, other.created_at),
                   "id": draw.choice([one.id, one.event_id])}
        query = dict(draw.sample(sorted(choices.items()), draw.randint(1, 3)))
        expected = [row for row in everything
                    if query.get("state", row.state) == row.state
                    and row.event_type.startswith(query.get("type", "").rstrip("*"))
                    and query.get("endpoint_id", row.subscription_id) == row.subscription_id
                    and query.get("since", row.created_at) <= row.created_at
                    and ("until" not in query or row.created_at < query["until"])
                    and query.get("id", row.id) in (row.id, row.event_id)]
        found = walk(api, "app/acme/portal/delivery", **query)
        assert sorted(row["id"] for row in found) == sorted(row.id for row in expected), query
        assert [row["createdAt"] for row in found] == sorted((row["createdAt"] for row in found), reverse=True)

    dead = walk(server.api, "console/dead-letter")
    assert sorted(row["id"] for row in dead) == sorted(db.column("SELECT id FROM webhooks.dead_letters"))
    for iterator in ("x", "1_9999999999999999999"):
        api.get("app/acme/portal/delivery", iterator=iterator, status=422)


def test_a_search_that_stops_early_goes_on_from_there(server, db, receiver):
    db.subscribe(receiver.url, tenant="acme", event_types=["rare"])
    event = db.publish("rare", tenant="acme", id="order 7")
    db.publish_many(5001, tenant="acme")
    db.wait_drained()
    first = server.api.get("app/acme/portal/delivery", type=" rare ")
    assert first["data"] == [] and first["searchedTo"]
    [found] = server.api.get("app/acme/portal/delivery", type="rare", iterator=first["iterator"])["data"]
    assert found["eventId"] == event
    for pasted in (event, found["messageId"], f" {found['id']}\r\n"):
        assert server.api.get("app/acme/portal/delivery", id=pasted)["data"] == [found]
        assert [each["type"] for each in server.api.get("console/event", id=pasted)] == ["rare"]


def test_a_customer_learns_nothing_of_the_operators(server, db, make_receiver):
    receiver = make_receiver(Reply(409), host="shop.hooks.test")
    theirs = db.subscribe(receiver.url, tenant="other").id
    event = db.publish(tenant="other")
    [delivery] = db.wait_deliveries("dead")
    db.subscribe(receiver.url, tenant="acme")
    api = server.client("acme")

    for query in ({"id": event}, {"id": delivery.id}, {"endpoint_id": theirs}, {"state": "dead"}):
        assert api.get("app/acme/portal/delivery", **query)["data"] == []
    for part in ("", "/payload"):
        api.get(f"app/acme/portal/delivery/{delivery.id}{part}", status=404)
    api.post(f"app/acme/portal/delivery/{delivery.id}/resend", status=404)
    api.get(f"app/acme/portal/endpoint/{theirs}", status=404)
    assert sum(api.get("app/acme/portal/traffic")["failed"]) == 0
    busy = db.subscribe(receiver.url, tenant="busy", paused=True).id
    db.publish_many(101, tenant="busy")
    db.wait("SELECT count(*) = 101 FROM webhooks.deliveries WHERE tenant = 'busy'")
    assert api.get("app/acme/portal/delivery", endpoint_id=busy) == {"data": [], "iterator": None, "searchedTo": None}

    db.publish(tenant="acme")
    own = db.wait("SELECT id FROM webhooks.dead_letters WHERE tenant = 'acme'")
    assert "127.0.0.1" not in str(api.get(f"app/acme/portal/delivery/{own}"))
    db.execute("SELECT webhooks.set_control('delivery', false)")
    db.execute("SELECT webhooks.replay(%s)", own)
    assert api.get(f"app/acme/portal/delivery/{own}")["waitingOn"] == "sender"
    assert server.api.get(f"app/acme/portal/delivery/{own}")["waitingOn"] == "delivery_control"

    server.api.post("event-type", {"name": "beta", "description": "", "featureFlags": ["b"], "example": {"x": 1}})
    assert api.get("portal/event-type") == []
    api.get("portal/event-type/content", name="beta", status=404)
    assert api.post("app/acme/portal/preview", {"template": "{{data}}", "eventType": "beta"}) == {"body": "{}"}


def test_a_customer_cannot_use_a_test_to_publish_or_explore(server, db, receiver):
    db.execute("INSERT INTO webhooks.egress_profiles (name, tenants, networks) VALUES ('inner', '{*}', '{127.0.0.1}')")
    plain = db.subscribe(receiver.url, tenant="acme").id
    inner = db.subscribe(receiver.url, tenant="acme", egress_profile="inner").id
    server.api.post("event-type", {"name": "beta", "description": "", "featureFlags": ["b"], "example": {"x": 1}})
    server.api.post("event-type", {"name": "paid", "description": "", "example": {"n": 1}})
    api = server.client("acme")
    for endpoint, event_type, payload, status in [
            (plain, "unlisted", b"{}", 404), (plain, "beta", b'{"webhooks.example": true}', 404),
            (plain, "paid", b'{"n": 2}', 202), (inner, "paid", b'{"n": 3}', 403),
            (inner, "webhooks.test", b'{"n": 4}', 403), (inner, "paid", b'{"n": 5, "n": 1}', 202)]:
        api.post(f"app/acme/portal/endpoint/{endpoint}/test",
                 b'{"eventType": "%s", "payload": %s}' % (event_type.encode(), payload), status=status)
    assert db.column("SELECT payload::text FROM webhooks.events ORDER BY 1") == ['{"n": 1}', '{"n": 2}']

    def reason(client, **body):
        return client.post("app/acme/portal/check-url", {"url": "https://127.0.0.1/", **body})["reason"]

    db.cluster.set({"webhooks.allow_loopback": "off"})
    wait_until(lambda: reason(api, endpointId=inner))
    assert reason(server.api, endpointId=inner) is None


def test_the_charts_show_what_happened(make_server, db, make_receiver):
    db.subscribe(make_receiver(503, Reply(delay=0.2)).url, tenant="acme", retry_base="1 ms")
    db.publish(tenant="acme")
    db.wait("SELECT sum(succeeded) = 1 FROM webhooks.stats")
    db.execute("SELECT webhooks.set_control('relay', false)")
    db.publish(tenant="acme")
    db.wait("SELECT oldest_age > '100 ms' FROM webhooks.queue_health")
    api = make_server(db).api
    db.wait("SELECT count(*) FROM webhooks._stat WHERE name = 'queue_age_us'")

    for path, query, steps in [("app/acme/portal/traffic", {"hours": 24}, 24),
                               ("console/trends", {"minutes": 1440}, 96),
                               ("app/acme/portal/traffic", {"hours": 720}, 30), ("console/trends", {}, 60)]:
        series = api.get(path, **query)
        assert (len(series["times"]), sum(series["succeeded"]), sum(series["failed"])) == (steps, 1, 1)
    [latency] = filter(None, series["latency"])
    assert latency == pytest.approx(db.value(
        "SELECT value FROM webhooks.metric_samples WHERE metric = 'webhooks_delivery_latency_seconds_sum'"))
    assert latency >= 0.2 and min(age for age in series["queueAge"] if age is not None) >= 0.1


def test_tenants_and_the_audit_log_page_whole(server, db, receiver):
    names = [f"{'Tt'[n % 2]}enant {n:02}" for n in range(55)]
    for name in names[:30]:
        db.subscribe(receiver.url, tenant=name)
    for name in names[30:]:
        server.api.post("app", {"name": name})
    assert [row["app"]["name"] for row in walk(server.api, "console/tenant")] == names
    assert [row["app"]["name"] for row in walk(server.api, "console/tenant", search="NT 3")] == names[30:40]
    assert len(walk(server.api, "console/audit")) == db.value("SELECT count(*) FROM webhooks.audit_log") > 50
    assert [row["action"] for row in walk(server.api, "console/audit", tenant=" TENANT 40")] == ["application.create"]
    server.api.post("app", {"name": names[40]})
    assert "several" in server.api.get("console/audit", tenant=names[40], status=422)["detail"][0]["msg"]


def test_the_page_and_its_files(make_server, db):
    logo = scratch_dir() / "Logo.SVG"
    logo.write_text("<svg xmlns='http://www.w3.org/2000/svg'/>")
    server = make_server(db, "--portal-name", 'A&B "{{logo}}"', "--portal-accent", " #0A7 ", "--portal-logo", logo,
                         "--portal-frame-origins", "HTTPS://App.example.com/, https://*.example.org:8443")
    headers, page = fetch(server, "/portal")
    assert b'data-name="A&amp;B &quot;{{logo}}&quot;" data-accent="#00aa77" data-logo="portal/logo"' in page
    policy = headers["Content-Security-Policy"]
    assert policy.endswith("frame-ancestors https://app.example.com https://*.example.org:8443")
    assert "unsafe" not in policy
    assert fetch(make_server(db), "/portal")[0]["Content-Security-Policy"].endswith("frame-ancestors 'none'")

    first_load = len(page)
    for name in re.findall(r'"(portal/main[^"]*)"', page.decode()):
        packed = fetch(server, f"/{name}", **{"Accept-Encoding": "gzip, br"})[1]
        assert gzip.decompress(packed) == fetch(server, f"/{name}")[1]
        first_load += len(packed)
    assert 20_000 < first_load < 150_000

    headers, content = fetch(server, "/portal/logo")
    assert content == logo.read_bytes() and "sandbox" in headers["Content-Security-Policy"]
    assert urllib.request.urlopen(f"{server.url}/portal/").url == f"{server.url}/portal"
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(server, "/portal/..%2Fmissing")


@pytest.mark.usefixtures("make_server")
@pytest.mark.parametrize("option, value", [
    ("accent", "red"), ("accent", "#12345"), ("logo", "https://example.com/logo.png"), ("logo", "/missing.png"),
    ("frame-origins", "*"), ("frame-origins", "app.example.com"), ("frame-origins", "https://example.com/settings"),
    ("frame-origins", "https://example.com; script-src *")])
def test_a_bad_option_is_named(option, value):
    done = subprocess.run([Server.program(), "--listen", "127.0.0.1:0", "--database", f"host={scratch_dir()}",
                           f"--portal-{option}", value], capture_output=True, text=True, timeout=30)
    assert done.returncode == 1 and f"--portal-{option}" in done.stderr

"""The portal and the console, used in Chromium as a customer and an operator would use them."""

import datetime
import http.server
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from harness import TOP, Reply, wait_until
from harness.browser import Browser
from harness.server import Server

# One process runs them all, so that they share a browser.
pytestmark = pytest.mark.xdist_group("browser")

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
PHONE = {"width": 375, "height": 700}


@pytest.fixture(scope="module")
def browser():
    if not Server.program().exists():
        pytest.skip("the HTTP server is not built")
    with Browser() as browser:
        yield browser


@pytest.fixture
def visit(make_server, browser):
    """Opens a URL. No page may raise an error, break its security policy or ask another origin for anything."""
    pages = []

    def open_page(url, **options):
        pages.append(page := browser.open(**options))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        problems, urls = page.problems(), page.urls()
        page.context().close()
        assert problems == []
        assert [each for each in urls if not each.startswith("http://127.0.0.1:")] == []


@pytest.fixture
def shop(server):
    """A server with a catalogue, and the application acme."""
    server.db.execute("""INSERT INTO webhooks.event_types (name, description, example, schema) VALUES
        ('invoice.paid', %s, '{"total": 19.90, "big": 12345678901234567890}', '{"type": "object"}'),
        ('invoice.sent', NULL, NULL, NULL), ('order/placed', 'A checkout', '{}', NULL)""", MARKUP)
    server.api.post("app", {"name": "Acme Ltd", "uid": "acme"})
    return server


def link(server, page="", **options):
    return server.api.post("auth/app-portal-access/acme", options)["url"] + (page and f"&page={page}")


def console(server, page="", **options):
    return f"{server.url}/portal#token={server.client(**options).token}&page={page}"


def described(page, label):
    """Waits until the field is marked as wrong, and returns what it says."""
    note = page.locator("[aria-invalid=true]").first().getAttribute("aria-describedby")
    assert page.field(label).getAttribute("aria-describedby") == note
    return page.locator(f"[id='{note}']").innerText()


def test_a_customer_adds_tests_edits_and_deletes_an_endpoint(shop, db, visit, receiver, verifiers):
    page = visit(link(shop))
    page.see("No endpoints yet")
    assert "token" not in page.url()
    page.link("Add endpoint").click()
    page.field("URL").fill("ftp://127.0.0.1/in")
    page.field("Description").fill(MARKUP)
    assert "https" in described(page, "URL").lower()
    page.field("URL").fill(f" {receiver.url} ")
    page.getByLabel("All events").uncheck()
    page.getByLabel("invoice.*").check()
    for section in ("Headers", "Rate limit", "Body template"):
        page.locator("summary", hasText=section).click()
    for number, (name, value) in enumerate([("X-Api-Key", "k1"), ("X-Team ", "red")], 1):
        page.button("Add header").click()
        page.field(f"Header {number} name").fill(name)
        page.field(f"Header {number} value").fill(value)
    page.field("Template").fill('{"n": "{{data.big"}')
    assert "line 1" in described(page, "Template")
    page.field("Template").fill('{"z": "{{data.big}}", "a": 1.10}')
    page.see('"z": 12345678901234567890')
    page.field("Requests").fill("1.000")
    page.button("Add endpoint").click()
    assert "whole number" in described(page, "Requests")
    page.field("Requests").fill(" 600")
    page.field("Per").selectOption("60")
    page.button("Add endpoint").click()

    page.button("Reveal").click()
    secret = page.getByText("whsec_").first().innerText()
    assert db.row("SELECT url, description, event_types, rate_limit, rate_period FROM webhooks.subscriptions") == (
        receiver.url, MARKUP, ["invoice.*"], 600, datetime.timedelta(minutes=1))
    page.button("Rotate…").click()
    page.button("Rotate").click()
    page.see("An older one stays valid")
    rotated = page.locator("code", hasText="whsec_").innerText()

    page.link("Test").click()
    page.button("Send test").click()
    page.see("The endpoint answered HTTP 200")
    [request] = receiver.wait()
    assert request.body == b'{"z": 12345678901234567890, "a": 1.10}' and request.headers["X-Team"] == "red"
    assert rotated != secret and verifiers.accepts(request, secret) and verifiers.accepts(request, rotated)

    page.link("Edit").click()
    page.button("Remove header 1").click()
    assert page.field("Header 1 value").getAttribute("placeholder") == "Saved, and hidden"
    page.field("Template").fill("")
    page.button("Save").click()
    page.link("Test").click()
    page.field("Payload").fill("[1.0, 2e400]")
    page.button("Send test").click()
    request = receiver.wait(2)[1]
    assert (request.body, request.headers["X-Api-Key"], request.headers["X-Team"]) == (b"[1.0, 2e400]", "k1", None)

    page.button("Delete…").click()
    page.keyboard().press("Escape")
    page.locator("dialog").waitFor(state="detached")
    page.button("Delete…").press("Enter")
    assert db.value("SELECT count(*) FROM webhooks.subscriptions") == 1
    page.button("Delete").click()
    page.see("No endpoints yet")


def test_oauth_credentials_do_not_follow_a_url_to_another_server(shop, db, visit, make_receiver):
    issuer = make_receiver(Reply(body=b'{"access_token": "t1", "token_type": "Bearer"}'))
    old, new = make_receiver(), make_receiver()
    endpoint = db.subscribe(old.url, tenant="acme").id
    db.execute("SELECT webhooks.set_oauth(%s, %s, 'id', 'secret')", endpoint, issuer.url)
    page = visit(link(shop, f"/endpoints/{endpoint}/edit"))
    page.field("URL").fill(new.url)
    page.see("This is another server")
    page.button("Save").click()
    assert "needed" in described(page, "Token URL")
    for label, value in {"Token URL": "127.0.0.1/token?", "Client id": "id", "Client secret": "s2"}.items():
        page.field(label).fill(value)
    page.button("Save").click()
    assert "refused" in described(page, "Token URL")
    page.field("Token URL").fill(issuer.url)
    page.button("Save").click()
    page.see("OAuth2 client credentials")
    db.publish(tenant="acme")
    assert new.wait()[0].headers["Authorization"] == "Bearer t1"


def test_a_customer_finds_out_what_failed_and_recovers(shop, db, visit, make_receiver):
    db.cluster.set({"webhooks.response_excerpt_size": "1kB"})
    receiver = make_receiver(Reply(410, body=MARKUP.encode()), 200)
    endpoint = db.subscribe(receiver.url, tenant="acme").id
    db.publish("invoice.paid", {"note": MARKUP}, tenant="acme")
    db.wait("SELECT state = 'disabled' FROM webhooks.subscriptions")
    db.publish("order/placed", tenant="acme")
    db.wait_deliveries("pending")

    page = visit(link(shop))
    page.link("Deliveries").click()
    page.link("order/placed").click()
    page.see("The endpoint is disabled. Deliveries are sent once it is enabled again.")
    page.goBack()
    page.field("Status").selectOption("dead")
    page.link("order/placed").waitFor(state="detached")
    page.reload()
    page.link("invoice.paid").click()
    page.see("this URL is gone for good. Change the URL")
    assert page.field("Response").innerText() == MARKUP and MARKUP in page.field("Payload").innerText()
    assert page.locator("main img, pre b").count() == 0

    page.link(receiver.url).click()
    page.button("Enable…").click()
    page.button("Enable").click()
    db.wait_deliveries("succeeded", 2)
    page.button("Pause…").click()
    page.button("Pause").click()
    page.see("This endpoint is paused")
    receiver.answer(409, 409, 200)
    db.publish_many(2, tenant="acme")
    page.button("Resume").click()
    db.wait_deliveries("dead", 2)
    page.reload()
    page.button("Resend…").click()
    page.button("Resend 2 deliveries").click()
    db.wait_deliveries("succeeded", 4)

    db.update(endpoint, retry_base="1 hour")
    receiver.answer(503, 200)
    page.link("invoice.paid").click()
    page.button("Resend").click()
    page.see("Waiting until")
    page.link(receiver.url).click()
    page.button("Retry now").click()
    db.wait("SELECT attempts = 4 AND state = 'succeeded' FROM webhooks.deliveries WHERE event_type = 'invoice.paid'")


def test_pages_of_deliveries_and_a_large_payload(shop, db, visit, receiver):
    db.subscribe(receiver.url, tenant="acme", paused=True)
    payload = '{"n":0.1000000000000000055,"n":[],"s":"a\\"},\\u0000","list":[' + "1234567," * 500_000 + "1]}"
    db.publish("large", payload, tenant="acme")
    db.publish_many(50, tenant="acme")
    db.wait_deliveries("pending", 51)
    page = visit(link(shop, "/deliveries"))
    page.link("Next page").click()
    page.link("large").click()
    shown = page.field("Payload").innerText()
    assert shown.startswith('{\n  "n": 0.1000000000000000055,\n  "n": [],\n'
                            '  "s": "a\\"},\\u0000",\n  "list": [\n    1234567,')
    page.button("Show more").click()
    page.button("Show more").waitFor(state="detached")
    # What is not in the page cannot slow it down.
    assert len(shown) < len(page.locator("main").textContent()) < 70_000
    assert Path(page.download("Download")).read_text() == payload


def test_an_operator_finds_trouble_and_replays(shop, db, visit, make_receiver):
    receiver = make_receiver(409)
    for tenant in ("acme", "a/b c"):
        db.subscribe(receiver.url, tenant=tenant)
        db.publish(tenant=tenant, id="shared id")
    db.publish_many(2, tenant="acme")
    db.wait_deliveries("dead", 4)
    receiver.answer(200)
    db.execute("SELECT webhooks.set_control('test', false)")

    page = visit(f"{shop.url}/portal")
    page.getByText("I have a token").click()
    page.field("Token").fill(f" {shop.client(name='on call').token} ")
    page.keyboard().press("Enter")
    page.see("Not ready: controls")
    page.link("a/b c").click()
    page.link(receiver.url).waitFor()
    page.link("Console").click()
    page.link("Events").click()
    page.field("Event or delivery id").fill("shared id ")
    page.link("Acme Ltd").waitFor()
    assert page.getByText("it rejected the request").count() == 2

    page.link("Dead letters").click()
    page.field("Tenant").fill("acme ltd")
    wait_until(lambda: page.locator("tbody tr").count() == 3)
    page.button("Replay…").click()
    page.see("3 deliveries will be sent again")
    # This one dies after the count, and so is not replayed.
    receiver.answer(409, 200)
    db.publish(tenant="acme")
    db.wait_deliveries("dead", 5)
    page.field("Reason, for the audit log").fill(MARKUP)
    page.button("Resend 3 deliveries").click()
    db.wait_deliveries("succeeded", 3)
    assert db.value("SELECT count(*) FROM webhooks.dead_letters") == 2
    page.link("Audit").click()
    row = page.locator("tbody tr").first()
    row.getByText(MARKUP).first().waitFor()
    assert "on call" in row.innerText()
    page.button("Sign out").click()
    page.reload()
    page.see("A link is needed")


def test_a_read_only_link_has_no_control_that_it_cannot_use(shop, db, visit, make_receiver):
    endpoint = db.subscribe(make_receiver(410).url, tenant="acme").id
    db.publish(tenant="acme")
    [delivery] = db.wait_deliveries("dead")
    page = visit(link(shop, readOnly=True))
    for path in ["endpoints", "new-endpoint", f"deliveries/{delivery.id}", "dead-letters",
                 *(f"endpoints/{endpoint}{rest}" for rest in ("", "/edit", "?tab=settings", "?tab=test"))]:
        page.goto(f"{shop.url}/portal#/{path}")
        page.see("Read-only")
        page.settle()
        harmless = ".segments button, [aria-label^=Copy]"
        assert page.locator(f"button:not({harmless}), a[href*=edit], a[href*=new-], textarea").count() == 0, path


def test_framing_expiry_and_an_outage(make_server, db, cleanup, visit, browser):
    class Host(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"<!doctype html><script>onmessage = (e) => document.title = e.data.type</script>"
                             f"<iframe src='{url}' width=900 height=600></iframe>".encode())

    def host():
        site = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Host))
        threading.Thread(target=site.serve_forever, args=[0.05]).start()
        cleanup.callback(site.shutdown)
        return f"http://127.0.0.1:{site.server_port}"

    allowed, stranger = host(), host()
    server = make_server(db, "--portal-frame-origins", allowed, "--portal-name", MARKUP)
    server.api.post("app", {"name": "Acme Ltd", "uid": "acme"})
    url = link(server) + "&theme=dark"
    refused = browser.open()
    cleanup.callback(lambda: refused.context().close())
    refused.goto(stranger)
    wait_until(lambda: "frame-ancestors" in str(refused.problems()))

    page = visit(allowed)
    frame = page.frameLocator("iframe")
    frame.see("No endpoints yet")
    assert frame.locator("html").getAttribute("data-theme") == "dark"
    db.execute("REVOKE USAGE ON SCHEMA webhooks FROM webhooks_api")
    frame.link("Deliveries").click()
    frame.see("The service is not available just now.")
    db.execute("GRANT USAGE ON SCHEMA webhooks TO webhooks_api")
    frame.see("No deliveries yet")

    db.execute("SELECT webhooks.revoke_token(name) FROM webhooks.tokens WHERE tenant = 'acme'")
    frame.link("Endpoints").click()
    frame.see("This link has expired")
    frame.see(MARKUP)
    wait_until(lambda: page.title() == "webhooks.portal.expired")
    page.evaluate(f"document.querySelector('iframe').src = {json.dumps(link(server, '/event-types'))}")
    frame.see("No event types are listed")


def test_the_snippets_accept_a_request_and_refuse_a_changed_one(shop, db, visit, make_receiver):
    node = (["node", "--input-type=module", "-e"],
            "await verify(process.env.BODY, JSON.parse(process.env.HEADERS))")
    python = ([sys.executable, "-c"],
              "import json; verify(os.environ['BODY'].encode(), json.loads(os.environ['HEADERS']))")
    page = visit(link(shop))
    for scheme, prefix in [("standard", None), ("standard", "X-Shop"), ("ed25519", None), ("keyed", "X-Shop"),
                           ("stripe", None), ("github", None)]:
        receiver = make_receiver()
        endpoint = db.subscribe(receiver.url, tenant="acme", scheme=scheme, header_prefix=prefix)
        db.execute("SELECT webhooks.send_test(%s, payload => %s::text)", endpoint.id, '{"name": "Zoë"}')
        [request] = receiver.wait()
        page.goto(f"{shop.url}/portal#/endpoints/{endpoint.id}?tab=settings")
        page.see(receiver.url)
        environment = {**os.environ, "WEBHOOK_SECRET": endpoint.secret,
                       "HEADERS": json.dumps({name.lower(): value for name, value in request.headers.items()})}
        if scheme == "ed25519":
            environment["WEBHOOK_PUBLIC_KEY"] = page.locator("code", hasText="whpk_").innerText()
        for command, call in [node, python] if scheme == "standard" else [node]:
            if command is python[0]:
                page.button("Python").click()
            program = f"{page.field('Code').innerText()}\n{call}"
            genuine, changed = (subprocess.run([*command, program], cwd=TOP / "test", capture_output=True, text=True,
                                               env={**environment, "BODY": request.body.decode() + extra})
                                for extra in ("", " "))
            assert genuine.returncode == 0 and changed.returncode != 0, (scheme, genuine.stderr)


@pytest.mark.parametrize("accent, options", [
    ("#ffd400", {"colorScheme": "light", "viewport": PHONE}), ("#14213d", {"colorScheme": "dark"})])
def test_every_screen_is_accessible_and_fits(shop, make_server, db, visit, make_receiver, accent, options):
    receiver = make_receiver(200, 409, 503)
    endpoint = db.subscribe(f"{receiver.url}/{'long' * 60}", tenant="acme", description="x" * 300, retry_base="1 hour",
                            max_concurrency=1, rate_limit=100, template='{"a": 1}').id
    db.publish_many(3, "invoice.paid", tenant="acme")
    db.wait("SELECT count(*) = 3 FROM webhooks.attempts")
    [dead] = db.wait_deliveries("dead")
    server = make_server(db, "--portal-accent", accent)
    page = visit(console(server), **options)
    tenant = ["endpoints", "deliveries", f"deliveries/{dead.id}", "event-types", "event-types/invoice.paid",
              *(f"endpoints/{endpoint}{rest}" for rest in ("/edit", "?tab=settings", "?tab=test"))]
    for path in ["overview", "tenants", f"events?id={dead.event_id}", "dead-letters", "audit",
                 *(f"tenants/acme/{each}" for each in tenant)]:
        page.goto(f"{server.url}/portal#/{path}")
        page.evaluate("new Promise(requestAnimationFrame)")
        page.settle()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
        assert page.accessibility() == [], path
    page.button("Delete…").click()
    assert page.accessibility() == []

"""The portal and the console in Chromium, on a database that has been in use."""

from collections.abc import Iterator
from functools import partial

from harness.browser import Browser, Page
from harness.server import Server

from bench.measure import interleave
from bench.report import Figure, Result, single, under
from bench.scenarios.history import ATTEMPTS
from bench.stage import Stage
from bench.used import Used

SCREENS = {
    "Endpoints": "tenants/past0/endpoints",
    "An endpoint": "tenants/past0/endpoints/{endpoint}",
    "Deliveries": "tenants/past0/deliveries",
    "Deliveries, the oldest": "tenants/past0/deliveries?until={early}",
    "Deliveries, failed": "tenants/past0/deliveries?state=dead",
    "Deliveries, delivered": "tenants/past0/deliveries?state=succeeded",
    "Deliveries, in a state that none has": "tenants/past0/deliveries?state=discarded",
    "Deliveries, of a type that none has": "tenants/past0/deliveries?type=none",
    "A delivery": "tenants/past0/deliveries/{delivery}",
    "A delivery of 4 MB": "tenants/past0/deliveries/{large}",
    "Console: overview": "overview",
    "Console: tenants": "tenants",
    "Console: an event": "events?id={event}",
    "Console: dead letters": "dead-letters",
    "Console: a tenant's dead letters": "dead-letters?tenant=past0",
    "Console: audit": "audit",
}

# From the change of address until the frame after the last part of the screen has its data.
OPEN = """async (path) => {
    const frame = () => new Promise(requestAnimationFrame);
    const start = performance.now();
    await new Promise((changed) => { addEventListener("hashchange", changed, { once: true }); location.hash = path; });
    do await frame(); while (document.querySelector("[aria-busy=true]"));
    await new Promise((painted) => setTimeout(painted));
    if (/could not be loaded|Not found/.test(document.body.textContent)) throw new Error(`${path} has failed`);
    return performance.now() - start;
}"""


def open_screen(page: Page, path: str) -> float:
    page.evaluate(f"({OPEN})('#/events')")
    return float(page.evaluate(f"({OPEN})('#/{path}')"))


def screens(stage: Stage) -> Iterator[Result]:
    """The portal's first load, and each screen with 10 million attempts kept."""
    db = Used(stage, stage.count(ATTEMPTS)).update().db
    oldest = db.row("SELECT * FROM webhooks.deliveries WHERE tenant = 'past0' ORDER BY created_at LIMIT 1")
    large = db.value("SELECT webhooks.send_test(%s, payload => (SELECT json_agg(n) FROM generate_series(1, 510000) n))",
                     oldest.subscription_id)
    values = {"endpoint": oldest.subscription_id, "delivery": oldest.id, "event": oldest.event_id, "large": large,
              "early": db.value("SELECT (%s::date + 2)::text", oldest.created_at)}
    stage.settle()
    with Server(db, checked=False) as server, Browser() as browser:
        page = browser.open()
        page.goto(f"{server.url}/portal#token={server.api.token}&page=/tenants/past0")
        page.locator("tbody tr").first().waitFor()
        size = page.evaluate("performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)")
        yield single("First load, with its data", size / 1000, "kB", under(150))
        for name, path in SCREENS.items():
            runs = interleave(stage, {"webhooks": partial(open_screen, page, path.format(**values))})
            yield Figure(name, "ms", runs, under(300))

"""What a request reads must follow its result, and not the size of the database. These tests count rows and blocks."""

import json
import os

import pytest

from growth import URL, Growing

SIZE = 16_000  # events, attempts, waiting messages and audit records; there are a tenth as many of the rest
FEW = 1000
REACH = 5000  # of a search

APP, CONSOLE = "/api/v1/app/acme", "/api/v1/console"

# These count, change or return all that they cover, or look for an id in the outbox.
COVER_MUCH = {"delete_application", "endpoint_stats", "attempt_stats", "erase_message", "list_endpoint_health",
              "list_catalogue", "list_tenant_health", "get_status", "get_trouble", "metrics", "find_event"}
# These read the keys of as many rows as a search does.
READ_AHEAD = {"list_deliveries", "replay_missing"}


@pytest.fixture
def large(db):
    growing = Growing(db)
    growing.grow_to(SIZE)
    return growing


def test_no_route_reads_much_more_than_its_result(large, db):
    attempt = db.row("SELECT id, delivery_id FROM webhooks.attempts WHERE event_id = 'e2'")
    names = {"app_id": "acme", "endpoint_id": "ep", "msg_id": "e2", "attempt_id": attempt.id,
             "delivery_id": attempt.delivery_id, "event_type_name": "listed"}
    # It suits every route, as members that a route does not know are ignored.
    body = {"name": "changed", "description": "", "url": URL, "headers": {"X-A": "1"}, "eventType": "listed",
            "eventId": "new", "payload": {}, "template": "{}", "spec": {"webhooks": {"imported": {"post": {}}}},
            "since": db.value(f"SELECT webhooks._iso({large.now}::timestamptz - interval '20 seconds')")}
    for method, path, handler in db.rows("SELECT method, path, handler FROM unnest(webhooks._routes())"):
        if handler not in COVER_MUCH | {"logout", "liveness", "readiness"}:
            work = large.request(method, path.format(**names) + "?name=listed", body)
            assert work.status < 300 and work.rows < FEW + REACH * (handler in READ_AHEAD), (method, path, work)

    for target in (f"{APP}/msg/e1/endpoint", f"{APP}/portal/delivery?id=e1", "/api/v1/app/t1/portal/delivery",
                   "/api/v1/app/t1/portal/delivery?state=dead", f"{CONSOLE}/dead-letter?tenant=t1",
                   f"{CONSOLE}/audit?tenant=t1", f"{CONSOLE}/audit?action=subscribe", f"{CONSOLE}/audit?action=send"):
        work = large.request("GET", target)
        assert work.status == 200 and work.rows < FEW, (target, work)
    assert large.work("SELECT 200, webhooks.revoke_token('spare')").rows < FEW

    # One look at the index for each of the tenant's endpoints, and not a pass over it.
    for state in ("pending", "dead"):
        work = large.request("GET", f"{APP}/portal/delivery?state={state}")
        assert len(json.loads(work.body)["data"]) == 50 and work.blocks < SIZE * 0.75, (state, work.blocks)

    work = large.work("""SELECT count(webhooks.unsubscribe(id)), '' FROM webhooks._subscription
                         WHERE tenant = 'acme' AND id > 'ep1' AND id < 'ep13'""")
    assert work.status > 300 and work.rows < 20 * work.status


def test_a_search_gives_up_and_can_be_continued(large, db):
    db.execute(f"UPDATE webhooks._event SET type = 'rare' WHERE id IN ('e{REACH}', 'e{REACH + 1}', 'e{SIZE - 1}')")
    db.execute("DELETE FROM webhooks.outbox WHERE length(id) > 4")
    db.execute("VACUUM webhooks.outbox")
    for target, count in [(f"{APP}/msg?event_types=rare", 3), (f"{APP}/endpoint/ep/msg?event_types=rare", 3),
                          (f"{APP}/attempt/endpoint/ep?event_types=rare", 3),
                          (f"{APP}/endpoint/behind/msg?status=3", 0), (f"{CONSOLE}/dead-letter?type=rare", 2)]:
        found, iterator = [], ""
        while iterator is not None:
            work = large.request("GET", f"{target}&iterator={iterator}")
            assert work.rows < 2 * REACH + FEW, (target, work)
            page = json.loads(work.body)
            found += [item["id"] for item in page["data"]]
            iterator = None if page.get("done") else page["iterator"]
        assert len(found) == len(set(found)) == count, target


def test_a_payload_is_read_only_when_it_is_asked_for(db):
    small = Growing(db)
    small.grow_to(2)
    db.execute("UPDATE webhooks._event SET payload = to_json(%s::text) WHERE id = 'e2'", os.urandom(1_000_000).hex())
    attempt = db.value("SELECT id FROM webhooks.attempts WHERE event_id = 'e2'")
    for path in ("msg", "msg/e2", "endpoint/ep/msg", "attempt/endpoint/ep", "attempt/msg/e2"):
        assert small.request("GET", f"{APP}/{path}?with_msg=true").blocks > 250, path
        work = small.request("GET", f"{APP}/{path}?with_msg=true&with_content=false")
        assert work.status == 200 and work.blocks < 150, (path, work.blocks)
    for path in ("attempt/endpoint/ep", "attempt/msg/e2", "msg/e2/endpoint", f"msg/e2/attempt/{attempt}",
                 "portal/delivery"):
        work = small.request("GET", f"{APP}/{path}")
        assert work.status == 200 and work.blocks < 150, (path, work.blocks)

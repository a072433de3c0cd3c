"""Each stated limit: at it, just above and far above, with the backend's memory and time capped."""

import base64
import json
import os
from typing import Callable, NamedTuple

import pytest

from harness import write_private
from harness.processes import memory, set_limit

FAR = 20_000_000  # bytes, or a fiftieth as many elements
HEADROOM = 300 << 20  # the server itself copies an input of that size several times


class Limit(NamedTuple):
    statement: str  # takes the value
    most: int
    value: Callable[[int], str] = str  # an SQL expression of that size
    far: int = FAR


def text(size):
    return f"repeat('a', {size})"


def padded(prefix, suffix):
    return lambda size: f"""('{prefix}' || {text(size - len(prefix + suffix))} || '{suffix}')"""


def listed(statement, most, element):
    return Limit(statement, most, lambda size: f"ARRAY(SELECT {element} FROM generate_series(1, {size}) n)", FAR // 50)


def update(column, kind=""):
    return f"UPDATE webhooks.subscriptions SET {column} = {{}}{kind} WHERE id = 'sub_1'"


def seconds(statement, most):
    return Limit(statement, most, lambda count: f"make_interval(secs => {count})")


def publish(column):
    return f"INSERT INTO webhooks.outbox (type, payload, {column}) VALUES ('a', '1', {{}})"


def subscribe(argument):
    return f"SELECT webhooks.subscribe('https://localhost:1/', tenant => 'idle', resolve => false, {argument})"


LIMITS = {
    **{column: Limit(publish(column), 255, text) for column in ("id", "tenant", "version", "ordering_key", "subject")},
    "type": Limit("INSERT INTO webhooks.outbox (type, payload) VALUES ({}, '1')", 255, text),
    "payload": Limit("INSERT INTO webhooks.outbox (type, payload) VALUES ('a', {}::json)", 4 << 20, padded('"', '"')),
    "test payload": Limit("SELECT webhooks.send_test('sub_1', 'a', {}::json)", 4 << 20, padded('"', '"')),
    "url": Limit(update("url"), 8192, padded("https://localhost:1/", "")),
    "secret": Limit(subscribe("scheme => 'github', secret => {}"), 256, text),
    "subscription id": Limit(subscribe("id => {}"), 255, text),
    "key id": Limit(subscribe("key_id => {}"), 255, text),
    "description": Limit(update("description"), 4096, text),
    "metadata": Limit(update("metadata", "::jsonb"), 65536, padded('{"a": "', '"}')),
    "filter": Limit(update("filter", "::jsonb"), 65536, padded('{"a": "', '"}')),
    "header prefix": Limit(update("header_prefix"), 64, text),
    "header value": Limit("SELECT webhooks.set_headers('sub_1', jsonb_build_object('A', {}))", 8192, text),
    "header bytes": Limit(f"SELECT webhooks.set_headers('sub_1', jsonb_build_object('A', {text(8192)}, 'B', {{}}))",
                          16384 - 8192 - 2 * len("A: \n"), text),
    "headers": Limit("SELECT webhooks.set_headers('sub_1', jsonb_object_agg('H' || n, 'v')) "
                     "FROM generate_series(1, {}) n", 32, far=200_000),
    "event types": listed(update("event_types"), 1000, "'t' || n"),
    "allowed networks": listed(subscribe("allowed_networks => {}"), 1000, "(inet '127.0.0.0' + n)::cidr"),
    "attempts": Limit(update("max_attempts"), 50),
    "timeout": seconds(update("timeout"), 60),
    "retry cap": seconds(update("retry_cap"), 86400),
    "rate period": seconds(update("rate_period"), 86400),
    "overlap": seconds("SELECT webhooks.rotate('sub_1', {})", 7 * 86400),
    "live keys": Limit("SELECT webhooks.rotate('sub_1') FROM generate_series(2, {})", 32, far=1000),
    "weight": Limit("INSERT INTO webhooks.tenants (tenant, weight) VALUES ('a', {})", 1000),
}


def cap_memory(pid, headroom):
    if "WEBHOOKS_PRELOAD" not in os.environ:  # AddressSanitizer holds on to freed memory.
        set_limit(pid, "as", memory(pid, "VmSize") + headroom)


@pytest.fixture
def capped(db):
    cap_memory(db.connection.info.backend_pid, HEADROOM)
    db.execute("SET statement_timeout = '20 s'")
    return db


def test_each_limit_is_exact_and_a_refusal_is_short(capped):
    capped.subscribe("https://localhost:1/", id="sub_1", tenant="idle", resolve=False)
    wrong = {}
    for name, limit in LIMITS.items():
        for size in (limit.most - 1, limit.most):
            capped.execute(f"BEGIN; {limit.statement.format(limit.value(size))}; ROLLBACK")
        for size in (limit.most + 1, limit.far):
            error = capped.error(limit.statement.format(limit.value(size)))
            # Data exceptions and stated limits, as against a timeout or a lack of memory.
            if error.sqlstate[:2] not in ("22", "54") or not error.message_hint or len(error.message_primary) > 200:
                wrong[name, size] = error.sqlstate, error.message_primary[:200]
    assert wrong == {}


def test_a_request_with_everything_at_its_limit_arrives(db, receiver, verifiers):
    url = f"{receiver.url}/".ljust(8192, "a")
    subscription = db.subscribe(url, tenant="t" * 255, id="s" * 255, key_id="k" * 255, header_prefix="svix",
                                secret="whsec_" + base64.b64encode(b"s" * 256).decode(),
                                event_types=["a" * 255, *(f"t{n}" for n in range(999))],
                                allowed_networks="{%s}" % ",".join(f"127.0.{n // 250}.{n % 250}" for n in range(1000)))
    db.execute("SELECT webhooks.rotate(%s, key_id => rpad(n || '', 255, 'k')) FROM generate_series(2, 32) n",
               subscription.id)
    db.execute("SELECT webhooks.set_headers(%s, %s)", subscription.id, {f"H{n:02}": "v" * 506 for n in range(32)})
    payload = json.dumps("x" * ((4 << 20) - 2))
    db.publish("a" * 255, payload, **{name: name[0] * 255 for name in ("id", "tenant", "version", "subject")})

    db.wait_deliveries("succeeded")
    [request] = receiver.requests
    assert (receiver.origin + request.path, request.json["data"]) == (url, json.loads(payload))
    assert len(request.headers["svix-signature"].split()) == 32 and len(request.headers["H31"]) == 506
    assert verifiers.accepts(request, subscription.secret, "svix")


def test_the_largest_payload_that_can_be_allowed_arrives(db, receiver):
    assert "outside the valid range" in db.error("ALTER SYSTEM SET webhooks.max_payload_size = '65MB'").message_primary
    db.cluster.set({"webhooks.max_payload_size": "64MB"})
    db.subscribe(receiver.url, envelope=False, timeout="60 s")
    for pid in (db.worker_pid(), db.sender_pid()):
        cap_memory(pid, 6 * (64 << 20))
    db.execute("INSERT INTO webhooks.outbox (type, payload) SELECT 'a', to_json(repeat('x', %s)) "
               "FROM generate_series(1, 2)", (64 << 20) - 2)
    assert {delivery.attempts for delivery in db.wait_deliveries("succeeded", 2, timeout=60)} == {1}
    assert [len(request.body) for request in receiver.requests] == [64 << 20] * 2


@pytest.mark.parametrize("source, most", [("file", 4 << 20), ("command", 64 << 10)])
def test_a_keyring_has_a_largest_size(capped, receiver, source, most):
    cluster, path = capped.cluster, capped.cluster.dir / "large"

    def supply(size):
        write_private(path, cluster.master_key.ljust(size, "\n"))
        cluster.set({"webhooks.keyring_file": "", f"webhooks.keyring_{source}": f"cat {path}" if source == "command"
                     else path})

    supply(most)
    capped.subscribe(receiver.url)
    for size in (most + 1, FAR):
        supply(size)
        assert capped.error("SELECT webhooks.subscribe(%s)", receiver.url).message_primary.endswith(("4 MB", "64 kB"))

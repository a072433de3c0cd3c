"""Tables and indexes are rebuilt under traffic."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.neighbours import has_repack, repack, tables
from harness.specimen import readiness
from traffic import traffic

FILES = "SELECT relname, relfilenode FROM pg_class WHERE relnamespace = 'webhooks'::regnamespace AND relkind = %s"


def cluster_tables(db):
    for table in tables(db):
        index = db.value("SELECT conname FROM pg_constraint WHERE conrelid = %s::regclass AND contype = 'p'", table)
        db.execute(f"CLUSTER {table} USING {index}")


def rewrite(db, table):
    """Like pg_repack, this makes a file whose rows an earlier snapshot does not see."""
    db.execute(f"ALTER TABLE {table} SET UNLOGGED; ALTER TABLE {table} SET LOGGED")


def rewrite_tables(db):
    """The busy ones again and again, so that the worker has to meet one."""
    for table in [*tables(db), *["webhooks._queue", "webhooks._event", "webhooks.outbox"] * 15]:
        rewrite(db, table)


REBUILDS = {
    "ALTER TABLE": ("r", rewrite_tables),
    "pg_repack": ("r", repack),
    "VACUUM FULL": ("r", lambda db: db.execute(f"VACUUM FULL {', '.join(tables(db))}")),
    "CLUSTER": ("r", cluster_tables),
    "REINDEX CONCURRENTLY": ("i", lambda db: db.execute("REINDEX SCHEMA CONCURRENTLY webhooks"))}


@pytest.mark.parametrize("tool", REBUILDS)
def test_nothing_is_lost_or_doubled(db, make_receiver, tool):
    if tool == "pg_repack" and not has_repack():
        pytest.skip("this server has no pg_repack")
    kind, rebuild = REBUILDS[tool]
    refused = []

    def refuse_some(request):
        if len(refused) * 50 < len(live.requests):
            refused.append(request.json["id"])
            return 503
        return 200

    live, paused = make_receiver(refuse_some), make_receiver()
    db.subscribe(live.url, retry_base="10 ms", max_concurrency=1)
    held = db.subscribe(paused.url, paused=True)
    before = set(db.rows(FILES, kind))
    with traffic(db) as published:
        live.wait(50)
        rebuild(db)
        live.wait(len(live.requests) + 50)
    assert not before & set(db.rows(FILES, kind))

    db.execute("SELECT webhooks.resume(%s)", held.id)
    db.wait_drained(60)
    assert sorted(paused.event_ids()) == sorted(published)
    assert sorted(live.event_ids()) == sorted(published + refused)
    assert db.value("SELECT count(*) FROM webhooks.attempts") == 2 * len(published) + len(refused)
    assert db.value("SELECT lost FROM webhooks.reconcile()") == 0
    assert readiness(db) == {}


def test_a_call_that_has_waited_for_a_rewrite_sees_the_rows(db, make_receiver):
    def after_rewrite(table, call, *arguments):
        with ThreadPoolExecutor() as pool:
            with rewriter.transaction():
                rewrite(rewriter, f"webhooks.{table}")
                result = pool.submit(call, *arguments)
                db.wait("SELECT count(*) > 0 FROM pg_locks WHERE pid = %s AND NOT granted", pid)
            return result.result()

    rewriter, caller = db.connect(), db.connect()
    pid = caller.value("SELECT pg_backend_pid()")
    db.execute("INSERT INTO webhooks.tenants (tenant, policy) VALUES ('*', 'patient')")
    db.execute("INSERT INTO webhooks.event_types (name) VALUES ('test.event')")
    receiver = make_receiver(500, 200)
    subscription = db.subscribe(receiver.url, max_attempts=1).id
    for state in "dead", "succeeded":
        db.publish(subject=state)
        db.wait_deliveries(state)

    # The worker makes these two calls, but waits too briefly for a test to be sure of its moment.
    found = {"outdated": after_rewrite("tenants", caller.value, "SELECT webhooks._outdated('{*}')"),
             "stamps": after_rewrite("_audit", caller.value, "SELECT cardinality(webhooks._latest_stamps())")}
    after_rewrite("_history", caller.execute, "SELECT webhooks.resume(%s, replay => true)", subscription)
    found["replayed"] = db.value("SELECT detail -> 'count' FROM webhooks.audit_log WHERE action = 'replay'")
    found["erased"] = after_rewrite("_event", caller.value, "SELECT webhooks.erase(subject => 'succeeded')")
    assert found == {"outdated": [], "stamps": 3, "replayed": 0, "erased": 1}

    misspelt = "SELECT webhooks.subscribe(%s, '{test.evnet}')"
    assert "no known type" in after_rewrite("event_types", caller.error, misspelt, receiver.url).message_primary
    db.execute("SELECT webhooks.set_control('test', false)")
    refusal = after_rewrite("_control", caller.error, "SELECT webhooks.send_test(%s)", subscription)
    assert refusal.message_primary == 'the control "test" is off'

    db.execute("SELECT webhooks.create_token('api')")
    token_hash = db.value("SELECT hash FROM webhooks._token")
    assert after_rewrite("_token", caller.value, "SELECT count(*) FROM webhooks._identify(%s)", token_hash) == 1
    endpoint = "SELECT (webhooks._endpoint_named('default', %s)).id"
    assert after_rewrite("_subscription", caller.value, endpoint, subscription) == subscription

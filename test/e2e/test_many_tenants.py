"""Views stay quick with many tenants, whatever the planner's statistics say."""

import psutil
import pytest

from harness.neighbours import tables

TENANTS = 15_000
# A plan that is quadratic in the tenants takes minutes. The backend's processor time does not depend on the load.
MOST_SECONDS = 4


def add_tenants(db, model):
    """Each has a paused subscription and one event. subscribe would take far longer than copying its rows."""
    db.execute("""
        CREATE TEMP TABLE copies AS
        SELECT s.* FROM webhooks._subscription s, generate_series(1, %s) WHERE id = %s;
        UPDATE copies SET id = 'sub_' || md5(ctid::text), tenant = md5(ctid::text);
        INSERT INTO webhooks._subscription TABLE copies;
        INSERT INTO webhooks._subscription_name SELECT webhooks._subscription_key(id), id FROM copies;
        SELECT count(webhooks._changed('subscription', id)) FROM copies;
        INSERT INTO webhooks.outbox (tenant, type, payload) SELECT tenant, 'a', '{}' FROM copies""", TENANTS, model)


def slow_views(db):
    session = db.connect()
    session.execute("SET statement_timeout = '60 s'")
    backend, slow = psutil.Process(session.value("SELECT pg_backend_pid()")), {}
    views = db.column("""SELECT relname FROM pg_class
                         WHERE relnamespace = 'webhooks'::regnamespace AND relkind = 'v' AND relname !~ '^_'""")
    for source in (*views, "readiness()", "reconcile()"):
        before = sum(backend.cpu_times()[:2])
        session.execute(f"SELECT count(v::text) FROM webhooks.{source} v")
        seconds = sum(backend.cpu_times()[:2]) - before
        print(source, round(seconds, 2))
        if seconds > MOST_SECONDS:
            slow[source] = seconds
    return slow


@pytest.mark.parametrize("statistics", ["never analysed", "analysed while empty", "vacuumed while all rows were dead"])
def test_every_view_answers(cluster, db, receiver, statistics):
    cluster.set({"autovacuum": False})
    model = db.subscribe(receiver.url, paused=True).id
    db.execute("SELECT webhooks.set_control('relay', false)")
    if statistics == "analysed while empty":
        db.execute(f"ANALYZE {', '.join(tables(db))}")
    elif statistics != "never analysed":
        # The tables keep their pages, so the planner takes any number of pages to hold no row.
        db.execute("BEGIN")
        add_tenants(db, model)
        db.execute("""
            INSERT INTO webhooks._event (at, created_at, id, tenant, type, version)
            SELECT created_at, created_at, id, tenant, type, version FROM webhooks.outbox;
            INSERT INTO webhooks._queue (event_at, subscription_key, due, lane)
            SELECT at, 0, at, 'f' FROM webhooks._event;
            INSERT INTO webhooks._history (event_at, subscription_key, at, attempts)
            SELECT at, 0, at, 0 FROM webhooks._event;
            INSERT INTO webhooks._stat SELECT 'hour', now(), tenant, 'events', 1 FROM copies;
            ROLLBACK""")
        db.execute(f"VACUUM (ANALYZE, TRUNCATE false) {', '.join(tables(db))}")

    add_tenants(db, model)
    db.execute("SELECT webhooks.set_control('relay', true)")
    db.wait("SELECT count(*) = %s FROM webhooks._queue", TENANTS, timeout=90)
    # Every delivery has failed once, and one in three is dead. The worker would take its time over the counts.
    db.execute("""
        INSERT INTO webhooks._history (event_at, subscription_key, at, attempts, duration_us, status)
        SELECT event_at, subscription_key, due, 1, 1000, 503 FROM webhooks._queue;
        INSERT INTO webhooks._stat SELECT 'hour', date_trunc('hour', now()), tenant, 'attempts', 1 FROM copies;
        UPDATE webhooks._queue SET lane = 'd' WHERE subscription_key % 3 = 0;
        SELECT webhooks.set_control('relay', false)""")
    db.execute("INSERT INTO webhooks.outbox (tenant, type, payload) SELECT tenant, 'a', '{}' FROM copies")

    assert slow_views(db) == {}
    assert db.row("SELECT count(*), sum(pending + dead + outbox_depth) FROM webhooks.tenant_health") == (
        TENANTS + 1, 2 * TENANTS)

"""Tables and indexes are rebuilt under traffic."""

import pytest

from harness.neighbours import has_repack, repack, tables
from harness.specimen import readiness
from traffic import traffic

FILES = "SELECT relname, relfilenode FROM pg_class WHERE relnamespace = 'webhooks'::regnamespace AND relkind = %s"


def cluster_tables(db):
    for table in tables(db):
        index = db.value("SELECT conname FROM pg_constraint WHERE conrelid = %s::regclass AND contype = 'p'", table)
        db.execute(f"CLUSTER {table} USING {index}")


def rewrite_tables(db):
    """Like pg_repack, this makes files whose rows an earlier snapshot does not see. The worker has to meet one."""
    for table in [*tables(db), *["webhooks._queue", "webhooks._event", "webhooks.outbox"] * 15]:
        db.execute(f"ALTER TABLE {table} SET UNLOGGED; ALTER TABLE {table} SET LOGGED")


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

"""A source on Citus: a coordinator and two workers, with the outbox distributed by tenant."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.sources import Citus, has_citus, wait_state

pytestmark = pytest.mark.skipif(not has_citus(), reason="Citus is not installed; see WEBHOOKS_SOURCE_BINDIR")


@pytest.fixture
def source(db, cleanup, logged_clusters):
    citus = cleanup.enter_context(Citus(db.value("SELECT webhooks.source_sql()")))
    logged_clusters.append(citus.cluster)
    return citus


def test_a_shard_is_moved_under_traffic(db, source, receiver):
    tenants = [f"t{n}" for n in range(6)]
    for tenant in tenants:
        db.subscribe(f"{receiver.url}/{tenant}", tenant=tenant, ordered=True)
    source.add_to(db)
    done, published = threading.Event(), {tenant: [] for tenant in tenants}

    def publish():
        for tenant in itertools.cycle(tenants):
            if done.wait(0.01):
                return
            published[tenant].append(source.app.publish(tenant=tenant, ordering_key="k"))
            source.app.execute("BEGIN")
            source.app.publish(tenant=tenant)
            source.app.execute("ROLLBACK")

    with ThreadPoolExecutor(1) as pool:
        publisher = pool.submit(publish)
        try:
            for mode in "force_logical", "block_writes":
                receiver.wait(len(receiver.requests) + 20)
                source.move_shard("t0", mode)
            receiver.wait(len(receiver.requests) + 20)
        finally:
            done.set()
        publisher.result()
    source.wait_empty()
    db.wait_drained()
    assert {tenant: [request.json["id"] for request in receiver.requests if request.path.endswith(tenant)]
            for tenant in tenants} == published


def test_checks_refusals_bulk_inserts_and_running_the_script_again(cluster, db, source):
    source.owner.execute(db.value("SELECT webhooks.source_sql()"))
    assert source.app.error("INSERT INTO webhooks.outbox (type, payload) VALUES ('a b', '1')").sqlstate == "22023"
    cluster.set({"webhooks.max_payload_size": 100})
    source.app.publish(payload=f'"{"x" * 200}"')
    source.app.execute("""INSERT INTO webhooks.outbox (tenant, type, payload)
                          SELECT 't' || n % 20, 't', to_json(n) FROM generate_series(1, 3000) n""")
    assert len(source.owner.rows("SELECT * FROM webhooks._list('', '', 5000, 100, 1)")) == 21
    source.add_to(db)
    db.wait("SELECT count(*) = 3000 FROM webhooks.events")
    db.wait("SELECT refused = 1 AND depth = 0 FROM webhooks.sources")
    assert "too large" in wait_state(db, "collecting").last_error
    assert db.value("""SELECT bool_and(n > before) FROM (
                           SELECT n, lag(n) OVER (PARTITION BY tenant ORDER BY relayed_at) AS before
                           FROM webhooks.events, CAST(payload::text AS integer) n) pairs""")

"""What a large backlog takes from the application's own transactions."""

from collections.abc import Iterator

from bench.contenders import Extension
from bench.measure import run_pgbench
from bench.report import Figure, Result, at_least, single, under
from bench.stage import Stage
from bench.workload import Workload

WORK = Workload(subscriptions=3000, tenants=600, hosts=100, fanout=5)

# A third of the tenants each is rate-limited, paused and failing.
HOLD_EVERY_TENANT = """
    INSERT INTO webhooks.tenants (tenant, rate_limit, rate_period)
    SELECT 'busy' || n, 10, '1 minute' FROM generate_series(0, 199) n;
    SELECT count(webhooks.pause(id)) FROM webhooks.subscriptions WHERE substr(tenant, 5)::int BETWEEN 200 AND 399;
    UPDATE webhooks.subscriptions SET url = replace(url, '/fast', '/fail') WHERE substr(tenant, 5)::int >= 400"""


def _pgbench(extension: Extension, seconds: float) -> tuple[float, float]:
    """Transactions and megabytes of WAL, each a second."""
    before = extension.server.wal_position()
    run = run_pgbench(extension, seconds, "--builtin=simple-update", "--client=8")
    return run.rate, (extension.server.wal_position() - before) / 1e6 * run.rate / run.transactions


def _beside_pgbench(stage: Stage, name: str, prepare: str, share: float, wal_limit: int | None) -> Iterator[Result]:
    extension = Extension(stage, WORK)
    extension.db.execute(prepare)
    stage.cluster.run("pgbench", "--initialize", "--quiet", extension.db.name)
    stage.server.stock_wal()
    _pgbench(extension, 2)  # the first write to a page after a checkpoint logs all of it
    # This comes before the backlog, whose open transaction would slow pgbench by keeping its dead rows.
    idle_rate, idle_wal = _pgbench(extension, stage.seconds(8))
    extension.load(stage.count(1_500_000))
    extension.release()
    rate, wal = _pgbench(extension, stage.seconds(15))
    yield Figure(f"pgbench beside {name}", "/s", {Extension.name: [rate], "idle": [idle_rate]},
                 at_least(share, "idle"))
    yield single("WAL that is not pgbench's", wal - idle_wal * rate / idle_rate, "MB/s",
                 under(wal_limit) if wal_limit else None)


def gentle(stage: Stage) -> Iterator[Result]:
    """pgbench beside 1.5 million deliveries: under max_rate, and with every tenant held."""
    with stage.scoped():
        stage.server.override({"webhooks.max_rate": "500"})
        yield from _beside_pgbench(stage, "a backlog under max_rate = 500", "SELECT", 0.85, 4)
    yield from _beside_pgbench(stage, "a backlog of tenants that are all held", HOLD_EVERY_TENANT, 0.7, None)

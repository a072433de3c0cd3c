"""Collecting from a second server on the same machine, whose work counts against the rate."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from harness import Database
from harness.processes import memory
from harness.sources import Citus, Source, collector_pid, has_citus, source_server

from bench.contenders import Extension
from bench.measure import Drain, cpu_seconds, drain, interleave, latencies, percentile, race, rates, warm_up
from bench.report import Figure, Result, at_least, single, under
from bench.scenarios.backlog import OBSTACLES
from bench.scenarios.latency import QUIET
from bench.stage import Stage
from bench.workload import Workload


class Collected(Extension):
    """`db` is at the source, and `home` has the extension."""

    def __init__(self, stage: Stage, work: Workload, source: Source, home: Database) -> None:
        super().__init__(stage, work, home)
        self.name, self.source, self.home = "a source", source, home
        self.db = Database(source.cluster, source.db.name)
        stage.scope.callback(self.db.close)
        self.db.execute(f"CREATE TABLE {work.owner}_template AS SELECT %s::json AS payload", work.payload())

    def processes(self) -> dict[str, list[int]]:
        return {"worker": [collector_pid(self.home)]}

    def recorded(self) -> int:
        return self.home.value("SELECT count(*) FROM webhooks.attempts WHERE started_at >= %s AND status < 300",
                               self.loaded_at)

    def kept_bytes(self) -> int:
        return 0


def _collected(stage: Stage, work: Workload, on_citus: bool = False) -> Collected:
    home = stage.server.create_database(extension=True)
    script = home.value("SELECT webhooks.source_sql()")
    source = (stage.scope.enter_context(Citus(script, durable=True)) if on_citus
              else Source(stage.scope.enter_context(source_server(durable=True)), script))
    home.execute("SELECT webhooks.add_source('app', %s)", source.conninfo())
    return Collected(stage, work, source, home)


def _drain(stage: Stage, deliveries: int, local: bool = False, obstacle: str = "") -> Drain:
    with stage.scoped():
        contender = Extension(stage, Workload()) if local else _collected(stage, Workload())
        warm_up(contender, stage.count(20_000))
        if obstacle:
            contender.db.connect().execute(obstacle)
        return drain(contender, deliveries)


def _idle(stage: Stage, quiet: Collected) -> Iterator[Result]:
    latencies(quiet, 1)
    yield single("Commit at a source to receipt when idle, p50", percentile(latencies(quiet, stage.seconds(4)), 50),
                 "ms", under(50))
    sides = {"the collector": quiet.pids(),
             "the source": quiet.db.column("SELECT pid FROM pg_stat_activity WHERE usename = %s", quiet.source.login)}
    seconds, before = stage.seconds(5), {side: cpu_seconds(pids) for side, pids in sides.items()}
    time.sleep(seconds)
    for side, pids in sides.items():
        yield single(f"Idle, {side}", (cpu_seconds(pids) - before[side]) / seconds * 100, "% of a core", under(1))


def _beside_a_bulk_insert(stage: Stage, quiet: Collected) -> Iterator[Result]:
    rows = stage.count(1_000_000)
    busy = Collected(stage, Workload(), quiet.source, quiet.home)
    waits: list[float] = []
    with ThreadPoolExecutor(1) as pool:
        insert = pool.submit(busy.insert, rows)
        while not insert.done():
            waits += latencies(quiet, 1)
        insert.result()
    waits += latencies(quiet, stage.seconds(5))
    yield single(f"A quiet tenant's longest wait at a source, beside an insert of {rows:,}", max(waits), "ms",
                 under(1000))
    yield single("The collector's memory meanwhile", memory(quiet.pids()[0]) / 1e6, "MB", under(50))


def sources(stage: Stage) -> Iterator[Result]:
    """A source: its backlog, latency, idle cost, fairness and memory."""
    deliveries = stage.count(300_000)
    trial = partial(_drain, stage, deliveries)
    drains = interleave(stage, {"a source": trial, "local": partial(trial, local=True),
                                "old snapshot": partial(trial, obstacle=OBSTACLES["an old snapshot"])})
    speed = rates(drains)
    yield Figure(f"A backlog of {deliveries:,} at a source", "/s",
                 {name: speed[name] for name in ("a source", "local")}, at_least(0.6, "local"))
    yield Figure("The same under an old snapshot there", "/s",
                 {"a source": speed["old snapshot"], "usual": speed["a source"]}, at_least(0.8, "usual"))
    with stage.scoped():
        large = drain(_collected(stage, Workload(payload_bytes=4_000_000)), stage.count(40))
    yield single("The collector's peak memory, with payloads of 1 KB and of 4 MB",
                 max(run.megabytes for run in [large, *drains["a source"]]), "MB", under(50))
    quiet = _collected(stage, QUIET)
    yield from _idle(stage, quiet)
    yield from _beside_a_bulk_insert(stage, quiet)


def citus(stage: Stage) -> Iterator[Result]:
    """A backlog of 100 tenants on a coordinator and two workers, if Citus is installed."""
    if not has_citus():
        print("    Citus is not installed; see WEBHOOKS_SOURCE_BINDIR in docs/contributing.md")
        return
    work, deliveries = Workload(subscriptions=100, tenants=100), stage.count(50_000)
    results = race({"Citus": _collected(stage, work, on_citus=True), "local": Extension(stage, work)}, deliveries)
    yield Figure(f"A backlog of {deliveries:,} on Citus", "/s", rates(results))

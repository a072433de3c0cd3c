"""A million deliveries."""

import time
from collections.abc import Iterator

from bench.contenders import Extension
from bench.measure import Drain, cost, cpu_seconds, drain, warm_up
from bench.report import Figure, Result, at_least, at_most, single, under
from bench.stage import Stage
from bench.workload import Workload

# What another connection does and leaves open. Either keeps vacuum from removing a single row.
OBSTACLES = {
    "an old snapshot": "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1",
    "an open write": "BEGIN; INSERT INTO webhooks.outbox (tenant, type, payload) "
                     "VALUES ('busy0', 'bench.e0', '{}')",
}


def _drain(stage: Stage, deliveries: int, obstacle: str | None = None) -> Drain:
    with stage.scoped():
        extension = Extension(stage, Workload())
        warm_up(extension, stage.count(20_000))
        if obstacle:
            extension.db.connect().execute(obstacle)
        return drain(extension, deliveries)


def million(stage: Stage) -> Iterator[Result]:
    """A backlog of a million: alone, under an old snapshot and under an open write."""
    deliveries = stage.count(1_000_000)
    name = f"A backlog of {deliveries:,}"
    tenth, usual = _drain(stage, deliveries // 10), _drain(stage, deliveries)
    speed = {Extension.name: [usual.rate], "a tenth": [tenth.rate]}
    yield Figure(name, "/s", speed, at_least(0.8, "a tenth"))
    memory = {Extension.name: [usual.megabytes], "a tenth": [tenth.megabytes]}
    yield Figure(f"{name}: memory", "MB", memory, under(100) & at_most(1.25, "a tenth"))
    yield cost(name, [usual])
    for label, obstacle in OBSTACLES.items():
        run = _drain(stage, deliveries, obstacle)
        for part, rate in (("", run.rate), (": last tenth", run.final_rate)):
            runs = {Extension.name: [rate], "usual": [usual.rate]}
            yield Figure(f"Under {label}{part}", "/s", runs, at_least(0.8, "usual"))
        yield cost(f"Under {label}", [run])


def scheduled(stage: Stage) -> Iterator[Result]:
    """Idle, with a million deliveries scheduled for later."""
    deliveries, seconds = stage.count(1_000_000), stage.seconds(5)
    extension = Extension(stage, Workload(subscriptions=100, tenants=100, payload_bytes=100))
    warm_up(extension, 400)
    extension.insert(deliveries, delay="1 day")
    stage.settle()
    pids = extension.pids()
    before = cpu_seconds(pids)
    time.sleep(seconds)
    share = (cpu_seconds(pids) - before) / seconds * 100
    yield single(f"Idle with {deliveries:,} scheduled", share, "% of a core", under(1))

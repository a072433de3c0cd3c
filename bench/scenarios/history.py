"""A database that has been in use: 10 million attempts, a million waiting deliveries and dead letters."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from bench.contenders import Extension
from bench.measure import cpu_seconds, interleave, race, rates
from bench.report import Figure, Result, at_least, at_most, single
from bench.scenarios.calls import compare_look_ups, time_calls
from bench.stage import RELEASE, Stage
from bench.used import PAST, Used, both_used
from bench.workload import Workload

ATTEMPTS = 10_000_000
REPLAYS = {
    "dead letters": ("since => now() - interval '1 day'", at_least(50_000) & at_least(1, RELEASE)),
    "a tenant's finished deliveries": ("tenant => 'past0', include => 'all'", at_least(1, RELEASE)),
}


def history(stage: Stage) -> Iterator[Result]:
    """Every function and view, and a drain, with 10 million attempts kept."""
    attempts = stage.count(ATTEMPTS)
    small = Used(stage, 2000, replace(PAST, subscriptions=20, tenants=2)).update()
    large = Used(stage, attempts).update()
    stage.settle()
    yield single("Attempts kept in the large database", attempts, "")
    yield from time_calls(stage, large.db, small.db)

    sizes = {Extension.name: large, "a tenth": Used(stage, attempts // 10).update()}
    results = race({name: Extension(stage, Workload(), used.db, used.server) for name, used in sizes.items()},
                   stage.count(50_000))
    name = f"A drain with {attempts:,} attempts kept"
    yield Figure(name, "/s", rates(results), at_least(0.8, "a tenth"))
    memory = {size: [max(run.megabytes for run in runs)] for size, runs in results.items()}
    yield Figure(f"{name}: memory", "MB", memory, at_most(1.25, "a tenth"))


def look_ups(stage: Stage) -> Iterator[Result]:
    """Look-ups and replays with 10 million attempts kept, beside the last release."""
    versions = both_used(stage, stage.count(ATTEMPTS))
    stage.settle()
    yield from compare_look_ups(stage, {name: used.db for name, used in versions.items()})

    def replay(used: Used, arguments: str, counts: set[int]) -> float:
        stage.settle()
        with used.db.connection.transaction(force_rollback=True):
            started = time.perf_counter()
            counts.add(count := used.db.value(f"SELECT webhooks.replay({arguments})"))
            return count / (time.perf_counter() - started)

    for what, (arguments, target) in REPLAYS.items():
        counts: set[int] = set()
        runs = interleave(stage, {name: partial(replay, used, arguments, counts) for name, used in versions.items()})
        if len(counts) > 1 or 0 in counts:
            raise RuntimeError(f"replays of {what} queued {counts}")
        yield Figure(f"Replaying {what}, {counts.pop():,}", "/s", runs, target)


def purge(stage: Stage) -> Iterator[Result]:
    """Purging a million attempts that are past retention, beside the last release."""
    attempts = stage.count(1_000_000)
    old = "now() - interval '12 hours'"  # The history is older, and what waits is newer.

    def trial(release: bool) -> tuple[float, float]:
        with stage.scoped():
            used = Used(stage, attempts, release=True) if release else Used(stage, attempts).update()
            db, worker = used.db, [used.db.worker_pid()]
            newest = db.value(f"SELECT id FROM webhooks.events WHERE relayed_at < {old} "
                              "ORDER BY relayed_at DESC LIMIT 1")
            stage.settle()
            started, cpu = time.perf_counter(), cpu_seconds(worker)
            used.server.cluster.set({"webhooks.delivery_retention": "12h"})
            # Looking for one event is cheap, so the wait takes little from the purge.
            db.wait("SELECT NOT EXISTS (SELECT FROM webhooks.events WHERE id = %s)", newest, timeout=1800)
            while True:
                result = attempts / (time.perf_counter() - started), (cpu_seconds(worker) - cpu) * 1e6 / attempts
                if not db.value(f"""SELECT EXISTS (SELECT FROM webhooks.attempts WHERE started_at < {old})
                                           OR EXISTS (SELECT FROM webhooks.events WHERE relayed_at < {old})"""):
                    return result
                if time.perf_counter() > started + 1800:
                    raise TimeoutError("the purge leaves some of the history behind")
                time.sleep(0.1)

    results = interleave(stage, {Extension.name: partial(trial, False), RELEASE: partial(trial, True)})
    name = f"Purging {attempts:,} attempts"
    speed, cpu = ({version: [run[i] for run in runs] for version, runs in results.items()} for i in range(2))
    yield Figure(name, "/s", speed, at_least(1, RELEASE))
    yield Figure(f"{name}: worker CPU for each", "µs", cpu)

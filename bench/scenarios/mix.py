"""Traffic as a service with many customers has it, sent by processes that have no connection yet."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from bench.contenders import BareLoop, Contender, Extension, Graphile
from bench.measure import Drain, cost, drain, each, interleave, rates
from bench.report import Figure, Result, at_least, at_most
from bench.stage import RELEASE, Stage
from bench.workload import Workload

MIX = Workload(subscriptions=5000, tenants=5000, hosts=1000, skewed=True)
EVENTS = 200_000
RETENTION_SECONDS = 70  # longer than any delivery of a run waits, or it would expire


def healthy(stage: Stage) -> Iterator[Result]:
    """1 KB events for 5,000 tenants of skewed sizes on 1,000 hosts, from cold."""

    def trial(start: Callable[[], Contender]) -> Drain:
        with stage.scoped():
            contender = start()
            contender.share = 1  # or the handshakes would weigh more for a slow one
            return drain(contender, stage.count(EVENTS))

    starts: dict[str, Callable[[], Contender]] = {
        Extension.name: partial(Extension, stage, MIX),
        Graphile.name: partial(Graphile, stage, replace(MIX, in_flight=256, connections=1)),
        RELEASE: partial(Extension, stage, MIX, server=stage.release),
        BareLoop.name: partial(BareLoop, stage, MIX),
    }
    results = interleave(stage, {name: partial(trial, start) for name, start in starts.items()})
    yield Figure("5,000 tenants on 1,000 hosts, from cold", "/s", rates(results), at_least(2.2, Graphile.name))
    yield Figure("Handshakes for a host", "", each(results, lambda run: run.connections / MIX.hosts), at_most(1.3))
    versions = {name: results[name] for name in (Extension.name, RELEASE)}
    yield Figure("Worker CPU a delivery", "µs", each(versions, lambda run: run.cpu_us["worker"]),
                 at_most(0.6, RELEASE))
    yield from (cost(f"5,000 tenants, {name}", runs) for name, runs in results.items())


def _rate_of_most(contender: Contender, deliveries: int, before_release: Callable[[], object]) -> float:
    """The rate of the first three quarters.

    Some of the rest never succeed, and the largest tenants' last ones wait for their subscriptions' own limit.
    """
    receiver, counted = contender.stage.receiver, deliveries * 3 // 4
    contender.stage.settle()
    contender.load(deliveries)
    before_release()
    receiver.reset()
    released = time.time()
    contender.release()
    for _ in receiver.follow(counted):
        pass
    return counted / (sorted(receipt.at for receipt in receiver.receipts())[counted - 1] - released)


def troubled(stage: Stage) -> Iterator[Result]:
    """The same when receivers take 5 to 500 ms, 1% fail and 50 hang, while old history is purged."""
    work, deliveries = replace(MIX, path="varied", troubled=True, in_flight=1024), stage.count(EVENTS)

    def reference(kind: type[Contender]) -> float:
        with stage.scoped():
            return _rate_of_most(kind(stage, work), deliveries, lambda: None)

    def extension() -> float:
        with stage.scoped():
            earlier = Extension(stage, Workload(owner="old"))
            purging_starts = time.monotonic() + RETENTION_SECONDS
            drain(earlier, deliveries)
            stage.server.override({"webhooks.delivery_retention": f"{RETENTION_SECONDS}s"})
            return _rate_of_most(Extension(stage, work, earlier.db), deliveries,
                                 lambda: time.sleep(max(0, purging_starts - time.monotonic())))

    trials: dict[str, Callable[[], float]] = {
        Extension.name: extension,
        Graphile.name: partial(reference, Graphile),
        BareLoop.name: partial(reference, BareLoop),
    }
    yield Figure("The same with slow, failing and hanging receivers", "/s", interleave(stage, trials),
                 at_least(2, Graphile.name) | at_least(0.8, BareLoop.name))

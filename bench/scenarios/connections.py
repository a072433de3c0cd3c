"""What new connections cost."""

import time
from collections.abc import Iterator
from functools import partial

from bench.contenders import BareLoop, Contender, Extension, both_versions
from bench.measure import cpu_seconds, drain, interleave, warm_up
from bench.report import Figure, Result, at_most, single, under
from bench.scenarios.throughput import MANY_HOSTS
from bench.stage import RELEASE, Stage
from bench.workload import Workload

SPARSE = Workload(subscriptions=20, hosts=20, tenants=20, path="close")
SPARSE_EVENTS_A_SECOND = 50


def cold(stage: Stage) -> Iterator[Result]:
    """A first delivery to each of 1,000 hosts."""
    errors: list[str] = []

    def start(kind: type[Contender]) -> float:
        with stage.scoped():
            contender = kind(stage, MANY_HOSTS)
            run = drain(contender, MANY_HOSTS.hosts)
            if isinstance(contender, Extension):
                errors.extend(contender.db.column("SELECT error FROM webhooks.attempts WHERE error <> ''"))
        return (run.cpu_us["worker"] + run.cpu_us["sender"]) / 1000 * MANY_HOSTS.hosts / run.connections

    results = interleave(stage, {Extension.name: partial(start, Extension),
                                 BareLoop.name: partial(start, BareLoop)})
    yield Figure("Cold start, 1,000 hosts: CPU for a connection", "ms", results, under(3))
    yield single("Cold start: failed attempts", len(errors), ", ".join(sorted(set(errors))), under(1))


def _trickle(extension: Extension, events: int) -> dict[str, float]:
    """Publishes one event at a time, and returns the microseconds of CPU that each process took for one."""
    receiver, work = extension.stage.receiver, extension.work
    receiver.reset()
    processes = extension.processes()
    before = {role: cpu_seconds(pids) for role, pids in processes.items()}
    payload = work.payload()
    for number in range(events):
        group = number % work.groups
        extension.db.execute("INSERT INTO webhooks.outbox (tenant, type, payload) VALUES (%s, %s, %s)",
                             f"{work.owner}{group}", f"bench.e{group}", payload)
        time.sleep(1 / SPARSE_EVENTS_A_SECOND)
    for _ in receiver.follow(events):
        pass
    used = {role: (cpu_seconds(pids) - before[role]) * 1e6 / events for role, pids in processes.items()}
    if (connections := len({receipt.connection for receipt in receiver.receipts()})) != events:
        raise RuntimeError(f"{extension.name}: {events} events came on {connections} connections")
    return used


def sparse(stage: Stage) -> Iterator[Result]:
    """Single events to receivers that have closed the connection, beside the last release."""
    versions = both_versions(stage, SPARSE)
    for extension in versions.values():
        warm_up(extension, 0)
    events = round(stage.seconds(3) * SPARSE_EVENTS_A_SECOND)
    results = interleave(stage, {name: partial(_trickle, each, events) for name, each in versions.items()})
    yield Figure("Sparse traffic: CPU a delivery (worker + sender)", "µs",
                 {name: [sum(run.values()) for run in runs] for name, runs in results.items()},
                 at_most(0.67, RELEASE))
    for role in ("worker", "sender"):
        yield Figure(f"Sparse traffic: the {role}'s part", "µs",
                     {name: [run[role] for run in runs] for name, runs in results.items()})

"""What new connections cost."""

import time
from collections.abc import Iterator, Mapping
from functools import partial

from bench.contenders import BareLoop, Contender, Extension, both_versions
from bench.measure import cpu_seconds, drain, interleave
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


def _trickle(stage: Stage, versions: Mapping[str, Extension], events: int) -> dict[str, dict[str, float]]:
    """The microseconds of CPU that each version's worker and sender take for a single event.

    The versions take turns event by event, since the machine's speed drifts by more than they differ.
    """
    stage.receiver.reset()
    processes = {name: extension.processes() for name, extension in versions.items()}
    before = {name: {role: cpu_seconds(pids) for role, pids in own.items()} for name, own in processes.items()}
    payload = SPARSE.payload()
    for number in range(events):
        group = number % SPARSE.groups
        for extension in versions.values():
            extension.db.execute("INSERT INTO webhooks.outbox (tenant, type, payload) VALUES (%s, %s, %s)",
                                 f"{SPARSE.owner}{group}", f"bench.e{group}", payload)
            time.sleep(1 / SPARSE_EVENTS_A_SECOND / len(versions))
    requests = events * len(versions)
    for _ in stage.receiver.follow(requests):
        pass
    if (connections := len({receipt.connection for receipt in stage.receiver.receipts()})) != requests:
        raise RuntimeError(f"{requests} events came on {connections} connections")
    return {name: {role: (cpu_seconds(pids) - before[name][role]) * 1e6 / events for role, pids in own.items()}
            for name, own in processes.items()}


def sparse(stage: Stage) -> Iterator[Result]:
    """Single events to receivers that have closed the connection, beside the last release."""
    events = round(stage.seconds(2) * SPARSE_EVENTS_A_SECOND)
    versions = both_versions(stage, SPARSE)
    for name, port in {"Sparse traffic": stage.receiver.https_port,
                       "Sparse traffic, with a P-384 intermediate": stage.receiver.chain_port}.items():
        for extension in versions.values():
            extension.db.execute("UPDATE webhooks.subscriptions SET url = replace(url, %s, %s)",
                                 f":{stage.receiver.https_port}/", f":{port}/")
        _trickle(stage, versions, SPARSE.hosts)
        runs = [_trickle(stage, versions, events) for _ in range(stage.runs)]
        yield Figure(f"{name}: CPU a delivery (worker + sender)", "µs",
                     {version: [sum(run[version].values()) for run in runs] for version in versions},
                     at_most(0.67, RELEASE))
        yield Figure(f"{name}: the sender's part", "µs",
                     {version: [run[version]["sender"] for run in runs] for version in versions})

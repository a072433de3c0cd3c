"""The time from a commit to the receipt."""

from collections.abc import Iterator
from functools import partial

from bench.contenders import Extension, Graphile, Queue
from bench.measure import interleave, latencies, percentile, pgbench, warm_up
from bench.report import Figure, Result, at_least, at_most, under
from bench.stage import Stage
from bench.workload import Workload

QUIET = Workload(path="timed", owner="quiet")


def idle(stage: Stage) -> Iterator[Result]:
    """Single events on an idle system."""
    queues = [Extension(stage, QUIET), Graphile(stage, QUIET)]
    for queue in queues:
        latencies(queue, 1)
    stage.settle()
    results = interleave(stage, {queue.name: partial(latencies, queue, stage.seconds(4)) for queue in queues})
    for percent in (50, 99):
        runs = {name: [percentile(run, percent) for run in runs] for name, runs in results.items()}
        yield Figure(f"Commit to receipt when idle, p{percent}", "ms", runs, at_most(0.5, Graphile.name))


def steady(stage: Stage) -> Iterator[Result]:
    """5,000 single-row transactions a second."""

    def trial(queue: Queue) -> tuple[float, float]:
        stage.settle()
        stage.receiver.reset()
        insert = queue.insert_one.format(version="extract(epoch FROM clock_timestamp())", payload=":payload")
        published = pgbench(queue, insert, stage.seconds(3), rate=5000)
        for _ in stage.receiver.follow(published.transactions):
            pass
        delays = [(receipt.at - float(receipt.version)) * 1000 for receipt in stage.receiver.receipts()]
        return percentile(delays, 99), published.rate

    queues = [Extension(stage, Workload()), Graphile(stage, Workload())]
    for queue in queues:
        warm_up(queue, stage.count(40_000))
    results = interleave(stage, {queue.name: partial(trial, queue) for queue in queues})
    delays = {name: [delay for delay, _ in runs] for name, runs in results.items()}
    reached = {name: [rate for _, rate in runs] for name, runs in results.items()}
    yield Figure("Insert to receipt at 5,000 transactions a second, p99", "ms", delays, under(25))
    yield Figure("Transactions that the publishers reached", "/s", reached, at_least(4750))


def _beside(stage: Stage, name: str, work: Workload, deliveries: int, limit_ms: int) -> Figure:
    with stage.scoped():
        busy = Extension(stage, work)
        quiet = Extension(stage, QUIET, busy.db)
        latencies(quiet, 0.1)  # the worker has read the subscriptions once these have arrived
        stage.settle()
        alone = latencies(quiet, stage.seconds(2))
        busy.load(deliveries)
        stage.server.stock_wal()
        busy.release()
        beside = latencies(quiet, stage.seconds(12))  # past the first timeouts
    runs = {Extension.name: [percentile(beside, 99)], "alone": [percentile(alone, 99)]}
    return Figure(f"A quiet tenant's p99 beside {name}", "ms", runs, under(limit_ms))


def fairness(stage: Stage) -> Iterator[Result]:
    """A quiet tenant beside hanging receivers, and beside a tenant at full speed."""
    backlog = stage.count(1_000_000)
    hanging = Workload(subscriptions=200, hosts=200, tenants=20, fanout=10, path="hang")
    yield _beside(stage, f"200 hanging receivers owed {backlog:,}", hanging, backlog, 50)
    yield _beside(stage, f"a drain of {backlog:,}", Workload(), backlog, 50)


def crowd(stage: Stage) -> Iterator[Result]:
    """A quiet tenant while 50,000 others publish in one transaction, and beside payloads of 60 MB."""
    tenants = stage.count(50_000)
    many = Workload(subscriptions=tenants, tenants=tenants, hosts=1000)
    yield _beside(stage, f"{tenants:,} tenants in one transaction", many, 2 * tenants, 250)
    stage.server.override({"webhooks.max_payload_size": "64MB"})
    huge = Workload(subscriptions=10, hosts=10, fanout=10, payload_bytes=60_000_000, path="large")
    yield _beside(stage, "60 MB payloads to 10 subscriptions", huge, 10 * stage.count(5), 250)

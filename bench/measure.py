"""The three measurements that scenarios are made of: a drain, a series of timed events and a pgbench run."""

import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import TypeVar

import psutil
from harness import wait_until
from harness.processes import memory

from bench.contenders import Contender, Queue
from bench.report import Cost
from bench.stage import Stage

T = TypeVar("T")


def interleave(stage: Stage, trials: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
    """Runs the trials in turn, so that a slow minute of the machine falls on all of them."""
    results: dict[str, list[T]] = {name: [] for name in trials}
    for _ in range(stage.runs):
        for name, trial in trials.items():
            results[name].append(trial())
    return results


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def cpu_seconds(pids: Sequence[int]) -> float:
    """Exact, where the usual counters tick every 10 ms."""
    threads = [thread for pid in pids for thread in Path(f"/proc/{pid}/task").iterdir()]
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def _private_megabytes(pids: Sequence[int]) -> float:
    total = 0
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError, IndexError):  # a second sender ends when it is idle
            total += memory(pid)
    return total / 1e6


def _cpu_by_process(stage: Stage, contender: Contender) -> dict[str, float]:
    own = contender.processes()
    used = {role: cpu_seconds(own.get(role, [])) for role in ("worker", "sender")}
    used["nginx"] = cpu_seconds(stage.receiver.pids())
    postmaster = contender.server.cluster.postmaster()
    others = [child for child in postmaster.children() if child.pid not in own.get("worker", [])]
    # The postmaster's times include those of the processes that have ended.
    used["other PostgreSQL"] = sum(postmaster.cpu_times()[:4])
    for process in others:
        try:
            used["other PostgreSQL"] += sum(process.cpu_times()[:2])
        except psutil.NoSuchProcess:
            continue
    return used


@dataclass(frozen=True)
class Drain:
    """One backlog sent. CPU and bytes are for each delivery."""

    rate: float
    final_rate: float  # over the last tenth
    connections: int
    cpu_us: dict[str, float]
    publish_wal: float
    deliver_wal: float
    disk: float
    megabytes: float  # the peak of private memory


def drain(contender: Contender, deliveries: int) -> Drain:
    """Times a backlog from its release to the last receipt, and checks receipts and records."""
    stage, work = contender.stage, contender.work
    deliveries = max(1, round(deliveries * contender.share / work.fanout)) * work.fanout
    stage.settle()
    kept, wal_at_start = contender.kept_bytes(), contender.server.wal_position()
    contender.load(deliveries)
    wal_at_release = contender.server.wal_position()
    pids = contender.pids()
    stage.receiver.reset()
    cpu = _cpu_by_process(stage, contender)
    released = time.time()
    contender.release()
    megabytes = max(_private_megabytes(pids) for _ in stage.receiver.follow(deliveries))
    cpu = {role: used - cpu[role] for role, used in _cpu_by_process(stage, contender).items()}
    wait_until(lambda: contender.recorded() in (None, deliveries), 120, f"{contender.name}'s record")

    receipts = stage.receiver.receipts()
    arrived = len({receipt.id for receipt in receipts if receipt.body_bytes >= work.payload_bytes})
    if not arrived == len(receipts) == deliveries:
        raise RuntimeError(f"{contender.name}: {arrived} of {deliveries} came in {len(receipts)} requests")
    times = sorted(receipt.at for receipt in receipts)
    tenth = deliveries // 10
    return Drain(
        rate=deliveries / (times[-1] - released),
        final_rate=tenth / max(times[-1] - times[-1 - tenth], 0.001),
        connections=len({receipt.connection for receipt in receipts}),
        cpu_us={role: used * 1e6 / deliveries for role, used in cpu.items()},
        publish_wal=(wal_at_release - wal_at_start) / deliveries,
        deliver_wal=(contender.server.wal_position() - wal_at_release) / deliveries,
        disk=(contender.kept_bytes() - kept) / deliveries,
        megabytes=megabytes,
    )


def warm_up(contender: Contender, deliveries: int) -> None:
    """Opens connections and gives a compiler time to work, for a drain of that size."""
    work = contender.work
    drain(contender, max(round(deliveries * contender.warm_up_share), 2 * work.hosts, 4 * work.in_flight))


def race(contenders: Mapping[str, Contender], deliveries: int) -> dict[str, list[Drain]]:
    for contender in contenders.values():
        warm_up(contender, deliveries)
    stage = next(iter(contenders.values())).stage
    return interleave(stage, {name: partial(drain, one, deliveries) for name, one in contenders.items()})


def rates(results: Mapping[str, Sequence[Drain]]) -> dict[str, list[float]]:
    return each(results, lambda run: run.rate)


def each(results: Mapping[str, Sequence[Drain]], measure: Callable[[Drain], float]) -> dict[str, list[float]]:
    return {name: list(map(measure, runs)) for name, runs in results.items()}


def cost(name: str, runs: Sequence[Drain]) -> Cost:
    return Cost(
        name,
        {f"{role} µs": median(run.cpu_us[role] for run in runs) for role in runs[0].cpu_us}
        | {
            "WAL B to publish": median(run.publish_wal for run in runs),
            "WAL B to deliver": median(run.deliver_wal for run in runs),
            "disk B": median(run.disk for run in runs),
            "peak MB": max(run.megabytes for run in runs),
        },
    )


def latencies(queue: Queue, seconds: float, also: str = "") -> list[float]:
    """Milliseconds from sending COMMIT to the receipt, for 50 events a second.

    The events follow a timetable, so a stall counts against every event that it delays. `also` runs in
    each transaction.
    """
    receiver, payload = queue.stage.receiver, queue.work.payload()
    insert = queue.insert_one.format(version="%s", payload="%s")
    committed: dict[str, float] = {}
    received: dict[str, float] = {}
    start = time.time()
    for number in range(round(seconds * 50)):
        time.sleep(max(0, start + number / 50 - time.time()))
        received |= receiver.timed_receipts()
        version = f"{start}-{number}"
        queue.db.execute(f"BEGIN; {also}")
        queue.db.execute(insert, version, payload)
        committed[version] = time.time()
        queue.db.execute("COMMIT")

    def all_received() -> bool:
        received.update(receiver.timed_receipts())
        return committed.keys() <= received.keys()

    wait_until(all_received, 60, f"the timed events of {queue.name}")
    return [(received[version] - at) * 1000 for version, at in committed.items()]


@dataclass(frozen=True)
class Published:
    transactions: int
    rate: float


def run_pgbench(queue: Queue, seconds: float, *options: str, script: str = "") -> Published:
    output = queue.server.cluster.run("pgbench", "--no-vacuum", "--protocol=prepared", f"--time={round(seconds)}",
                                      *options, queue.db.name, input=script)
    [transactions] = re.findall(r"actually processed: (\d+)", output)
    [tps] = re.findall(r"tps = ([\d.]+)", output)
    return Published(int(transactions), float(tps))


def pgbench(queue: Queue, statement: str, seconds: float, rate: int | None = None, clients: int = 16) -> Published:
    """Runs a statement, which may use :payload."""
    options = [f"--client={clients}", "--file=-", f"--define=payload={queue.work.payload()}"]
    return run_pgbench(queue, seconds, *options, *([f"--rate={rate}"] if rate else []), script=statement)

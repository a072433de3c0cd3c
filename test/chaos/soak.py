"""Runs a steady load with retries, dead letters and changing subscriptions, and checks that nothing grows."""

import argparse
import contextlib
import itertools
import sys
import time
from statistics import median
from typing import Iterator

from harness import Cluster, Database
from harness.processes import descriptors, memory

from .sink import Sink

TENANTS = 10
TRANSACTIONS = 100  # a second
RETENTIONS = ("delivery_retention", "dead_letter_retention", "dead_letter_max_age", "audit_retention")
MEGABYTE = 1 << 20
# Tables swell between runs of autovacuum, and the sender's memory follows the most connections that it has had.
ALLOWANCE = 1.1

Sample = dict[str, float]


def subscribe(db: Database, sink: Sink, number: int) -> str:
    """Each has a host name of its own, so that whatever is kept for a host must be given up again."""
    host = f"h{number}.hooks.test"
    db.cluster.dns.set(host, ["127.0.0.1"], ttl=5)
    return db.subscribe(sink.url(host, "soak"), tenant=f"t{number % TENANTS}", ordered=number % 3 == 0,
                        retry_base="50 ms").id


def work(db: Database, sink: Sink, rate: int) -> Iterator[None]:
    """Does one second's work for each step, all on one connection."""
    subscriptions = [subscribe(db, sink, number) for number in range(2 * TENANTS)]
    start = time.monotonic()
    for second in itertools.count():
        for tick in range(TRANSACTIONS):
            time.sleep(max(0, start + second + tick / TRANSACTIONS - time.monotonic()))
            db.execute("""INSERT INTO webhooks.outbox (tenant, type, ordering_key, payload)
                          SELECT %s, 'soak.event', %s || '.' || n, to_json(repeat('x', 1000))
                          FROM generate_series(1, %s) n""", f"t{tick % TENANTS}", str(second), rate // TRANSACTIONS)
        # The first subscription of each tenant stays for the whole run.
        db.execute("SELECT webhooks.unsubscribe(%s)", subscriptions.pop(TENANTS))
        subscriptions.append(subscribe(db, sink, 2 * TENANTS + second))
        db.execute("SELECT webhooks.rotate(%s, '5 s')", subscriptions[second % TENANTS])
        if second % 10 == 0:
            db.execute("SELECT webhooks.replay(tenant => 't0'), webhooks.metrics()")
        yield


def sample(db: Database, pids: dict[str, int]) -> Sample:
    size = db.value("""SELECT sum(pg_total_relation_size(oid)) FROM pg_class
                       WHERE relnamespace = 'webhooks'::regnamespace AND relkind = 'r'""")
    levels = {}
    for unit, measure in [("MB", lambda pid: memory(pid) / MEGABYTE), ("descriptors", descriptors)]:
        levels.update({f"{name} {unit}": measure(pid) for name, pid in pids.items()})
        # A second sender comes and goes with the load, so a sum would step up and down. The larger one counts.
        for pid in db.sender_pids()[1:]:
            with contextlib.suppress(OSError, IndexError):  # It has just gone.
                levels[f"sender {unit}"] = max(levels[f"sender {unit}"], measure(pid))
    return {**levels, "disk MB": float(size) / MEGABYTE}


def judge(samples: list[Sample]) -> list[str]:
    """Prints each quarter's median, and returns what rose from the second to the last. The first warms up."""
    grown, length = [], len(samples) // 4
    print(f"{'Median of each quarter':22}{1:8}{2:8}{3:8}{4:8}")
    for name in samples[0]:
        levels = [median(s[name] for s in samples[quarter * length:][:length]) for quarter in range(4)]
        print(f"{name:22}" + "".join(f"{level:8.1f}" for level in levels))
        if levels[3] > levels[1] * ALLOWANCE:
            grown.append(name)
    return grown


def main() -> None:
    parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=int, default=300, help="events a second, in hundreds")
    options = parser.parse_args()

    with Sink(seed=1) as sink, Cluster({f"webhooks.{name}": "30 s" for name in RETENTIONS}) as cluster:
        db = cluster.create_database()
        # A process that was replaced has no entry in /proc, which ends the run.
        pids = {"backend": db.connection.info.backend_pid, "worker": db.worker_pid(), "sender": db.sender_pid()}
        samples = []
        for second, _ in zip(range(1, round(options.minutes * 60) + 1), work(db, sink, options.rate)):
            samples.append(sample(db, pids))
            if second % 60 == 0:
                print(f"{second // 60} min:", ", ".join(f"{n} {v:.4g}" for n, v in samples[-1].items()), flush=True)
        db.wait_drained()
        events, requests = len(samples) * (options.rate // TRANSACTIONS * TRANSACTIONS), sink.ask()
        print(f"{events:,} events, {requests:,} requests, {len(samples):,} subscriptions replaced")
        problems = [f"{name} grew" for name in judge(samples)]
        problems += db.column("SELECT name || ': ' || detail FROM webhooks.readiness() WHERE NOT ok")
        problems += ["events were not sent"] * (requests < events)
    print("Failed: " + "; ".join(problems) if problems else "Passed: nothing grew")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()

"""One run, from a new cluster to the checker's findings."""

from concurrent.futures import ThreadPoolExecutor
from typing import Sequence

from harness import Cluster, scratch_dir, wait_until

from .actors import PUBLISHERS, Operator, Publisher, Stage
from .checker import Checker
from .faults import Faults, answer_dns, own_disk
from .plants import PLANTS
from .sink import Sink

SECONDS_PER_FAULT = 1.4


def run(seed: int, events: int, faults: int, plants: Sequence[str] = ()) -> Checker:
    settings = {"max_wal_size": "256MB", "autovacuum_naptime": "10 s"}
    with Sink(seed, scratch_dir("sink") / "journal") as sink, Cluster(settings, start=False) as cluster, \
            own_disk(cluster) as disk:
        if not disk:
            print("The full disk is left out: this run has no right to mount a tmpfs")
        answer_dns(cluster, ["127.0.0.1"])
        cluster.start()
        stage = Stage(cluster.create_database(), sink, seed)
        stage.db.execute("CREATE TABLE batch (name text)")
        try:
            perform(stage, Faults(stage, disk), events, faults, plants)
            collect(stage)
        except Exception:
            print(cluster.log()[-6000:])
            raise
        sink.ask()
        return Checker(stage.evidence, sink.receipts())


def perform(stage: Stage, faults: Faults, events: int, count: int, plants: Sequence[str]) -> None:
    operator, publishers = Operator(stage), [Publisher(stage, number) for number in range(PUBLISHERS)]
    rate = events / (max(count, 2) * SECONDS_PER_FAULT)
    with ThreadPoolExecutor(PUBLISHERS + 1) as pool:
        actors = [pool.submit(operator.run), *(pool.submit(p.run, rate / PUBLISHERS) for p in publishers)]
        try:
            for kind in plants:
                PLANTS[kind](stage.db)
            faults.run(count, SECONDS_PER_FAULT)
            # A crash takes some asynchronous commits back, so publishers cannot count for themselves.
            wait_until(lambda: any(actor.done() for actor in actors) or committed(stage) >= events,
                       60 + events / rate, "the publishers")
        finally:
            stage.ending.set()
            for actor in actors:
                actor.result()


def committed(stage: Stage) -> int:
    evidence = stage.evidence
    evidence.committed = set(stage.db.column("SELECT name FROM batch"))
    return sum(evidence.batches[name].size for name in evidence.committed)


def collect(stage: Stage) -> None:
    db, evidence = stage.db, stage.evidence
    db.wait_drained(300)
    committed(stage)
    evidence.dead = set(db.rows("SELECT subscription_id, event_id FROM webhooks.dead_letters"))
    evidence.recorded = set(db.column("SELECT id FROM webhooks.attempts WHERE status = 200"))

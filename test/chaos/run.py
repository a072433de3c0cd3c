"""One run, from a new cluster to the checker's findings."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from typing import Sequence

from harness import Cluster, scratch_dir, wait_until
from harness.neighbours import FakeClock, Replica, has_repack
from harness.sources import Link, Source, source_server

from .actors import PUBLISHERS, Operator, Publisher, Stage
from .checker import Checker
from .faults import Faults, answer_dns, own_disk
from .plants import PLANTS
from .sink import Sink

SECONDS_PER_FAULT = 1.4
# FOR ALL TABLES would include pg_repack's own tables, which no subscriber has.
BESIDE_REPACK = "TABLES IN SCHEMA public, webhooks"


def run(seed: int, events: int, faults: int, plants: Sequence[str] = ()) -> Checker:
    settings = {"max_wal_size": "256MB", "autovacuum_naptime": "10 s", "wal_level": "logical"}
    clock = FakeClock() if FakeClock.library() else None
    with Sink(seed, scratch_dir("sink") / "journal") as sink, Cluster() as subscriber, \
            Cluster(settings, start=False, environment=clock.environment if clock else None) as cluster, \
            own_disk(cluster) as disk, source_server() as server, contextlib.closing(Link(server.port)) as link:
        for there, message in [(disk, "The full disk is left out: this run has no right to mount a tmpfs"),
                               (clock, "Steps of the clock are left out: libfaketime cannot be loaded"),
                               (has_repack(), "pg_repack is left out: this server lacks it")]:
            if not there:
                print(message)
        answer_dns(cluster, ["127.0.0.1"])
        cluster.start()
        home = cluster.create_database()
        stage = Stage(home, Source(server, home.value("SELECT webhooks.source_sql()")), link, sink, seed)
        stage.source.add_to(home, port=link.port, connect_timeout=1)
        replica = Replica(stage.db, subscriber)
        for db in (stage.db, replica.db, stage.source.db):
            db.execute("CREATE TABLE batch (name text)")
        replica.subscribe(BESIDE_REPACK)
        try:
            perform(stage, Faults(stage, disk, clock), events, faults, plants)
            collect(stage, replica)
        except Exception:
            print(cluster.log()[-6000:], subscriber.log()[-2000:])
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
    evidence.committed = {name for db in (stage.db, stage.source.db) for name in db.column("SELECT name FROM batch")}
    return sum(evidence.batches[name].size for name in evidence.committed)


def collect(stage: Stage, replica: Replica) -> None:
    db, evidence = stage.db, stage.evidence
    stage.source.wait_empty(300)
    db.wait_drained(300)
    committed(stage)
    evidence.dead = set(db.rows("SELECT subscription_id, event_id FROM webhooks.dead_letters"))
    evidence.recorded = set(db.column("SELECT id FROM webhooks.attempts WHERE status = 200"))
    replica.wait_caught_up(900)
    with contextlib.suppress(TimeoutError):
        replica.wait_equal()
    evidence.unreplicated = replica.differences()

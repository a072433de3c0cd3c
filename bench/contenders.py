"""The extension and what it is compared with, behind one interface."""

import json
import os
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

import psutil
from harness import Authority, Database, scratch_dir

from bench.stage import Server, Stage
from bench.workload import Workload


class Contender(ABC):
    """A sender that is running and idle. It lasts until the stage's current scope ends."""

    name: str
    share = 1.0  # of a scenario's deliveries, so that a slow contender takes about as long as the others
    warm_up_share = 0.25  # of a timed run

    def __init__(self, stage: Stage, work: Workload) -> None:
        self.stage, self.work, self.server = stage, work, stage.server
        self.urls = work.urls(stage.receiver.https_port)

    @abstractmethod
    def load(self, deliveries: int) -> None:
        """Prepares a backlog that nothing can send yet."""

    @abstractmethod
    def release(self) -> None:
        """Lets the backlog go."""

    @abstractmethod
    def processes(self) -> dict[str, list[int]]:
        """Its process ids, under "worker" and "sender"."""

    def pids(self) -> list[int]:
        return [pid for group in self.processes().values() for pid in group]

    def recorded(self) -> int | None:
        """Successes noted since the last load, if it keeps a record."""
        return None

    def kept_bytes(self) -> int:
        """The size of that record."""
        return 0

    def _start(self, *command: str | Path | int) -> subprocess.Popen:
        """Runs a program that says when it is ready."""
        process = subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                   bufsize=0)
        self.stage.scope.enter_context(process)
        self.stage.scope.callback(process.kill)
        if not (process.stdout and process.stdout.readline()):
            raise RuntimeError(f"{self.name} did not start")
        return process


class Queue(Contender):
    """A contender whose backlog is one large transaction."""

    db: Database
    insert_one: str  # SQL with {version} and {payload}, for the first subscription

    @abstractmethod
    def insert(self, deliveries: int) -> None:
        """Publishes that many at once."""

    def load(self, deliveries: int) -> None:
        self.db.execute("BEGIN")
        self.loaded_at = self.db.value("SELECT now()")
        self.insert(deliveries)

    def release(self) -> None:
        self.db.execute("COMMIT")

    def _size(self, *tables: str) -> int:
        return sum(self.db.value("SELECT pg_total_relation_size(%s)", table) for table in tables)


class Extension(Queue):
    """This tree's, unless `server` has the last release. It makes a database there, unless `db` is one."""

    name = "webhooks"

    def __init__(self, stage: Stage, work: Workload, db: Database | None = None,
                 server: Server | None = None) -> None:
        super().__init__(stage, work)
        self.server = server or stage.server
        self.name = self.server.name
        self.db = db or self.server.create_database(extension=True)
        self.insert_one = f"""INSERT INTO webhooks.outbox (tenant, type, version, payload)
                              VALUES ('{work.owner}0', 'bench.e0', {{version}}, {{payload}})"""
        self.db.execute(
            """SELECT count(webhooks.subscribe(url, ARRAY['bench.e' || g], %s || mod(g, %s),
                                               resolve => false))
               FROM unnest(%s::text[]) WITH ORDINALITY u(url, n),
                    LATERAL (SELECT (n - 1) / %s AS g) groups""",
            work.owner, work.tenants, self.urls, work.fanout)
        if work.ordering_keys:
            self.db.execute("UPDATE webhooks.subscriptions SET ordered = true")
        # A stored payload is compressed once, not for every event.
        self.db.execute(f"CREATE TABLE {work.owner}_template AS SELECT %s::json AS payload", work.payload())
        self.db.worker_pid()

    def insert(self, deliveries: int, delay: str | None = None) -> None:
        work = self.work
        self.db.execute(
            f"""INSERT INTO webhooks.outbox (tenant, type, payload, ordering_key, deliver_at)
                SELECT '{work.owner}' || n % {work.groups} % {work.tenants}, 'bench.e' || n % {work.groups},
                       (SELECT payload FROM {work.owner}_template), n % nullif({work.ordering_keys}, 0),
                       {f"now() + '{delay}'" if delay else "NULL"}
                FROM {work.order_sql(deliveries // work.fanout)} n""")

    def processes(self) -> dict[str, list[int]]:
        worker = self.db.worker_pid()
        return {"worker": [worker], "sender": [child.pid for child in psutil.Process(worker).children()]}

    def recorded(self) -> int:
        return self.db.value("SELECT count(*) FROM webhooks.attempts WHERE started_at >= %s AND status < 300",
                             self.loaded_at)

    def kept_bytes(self) -> int:
        """The two queues are left out, because a drain leaves them empty and their space is used again."""
        return self._size(*self.db.column(
            """SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'webhooks'::regnamespace
               AND relkind = 'r' AND relname NOT IN ('outbox', '_queue')"""))


def both_versions(stage: Stage, work: Workload) -> dict[str, Extension]:
    return {server.name: Extension(stage, work, server=server) for server in (stage.server, stage.release)}


class Graphile(Queue):
    name = "graphile-worker"
    share = 0.5
    warm_up_share = 1.0  # V8 takes that long to optimise it
    insert_one = """SELECT graphile_worker.add_job('deliver', json_build_object(
        'subscription', 0, 'type', 'bench.e0', 'version', {version}::text, 'data', {payload}::json))"""

    def __init__(self, stage: Stage, work: Workload) -> None:
        super().__init__(stage, work)
        self.db = self.server.create_database(extension=False)
        self.db.execute(
            """CREATE TABLE attempts (job_id bigint, subscription int, number int, started_ms bigint,
                                      duration_ms int, status int, PRIMARY KEY (job_id, number));
               CREATE TABLE template AS
               SELECT n, json_build_object('subscription', n, 'type', 'bench.e0', 'version', '1',
                                           'data', %s::json) AS job
               FROM generate_series(0, %s - 1) n""", work.payload(), work.subscriptions)
        concurrency = work.in_flight or 64
        config = scratch_dir("graphile") / "config.json"
        config.write_text(json.dumps({
            "database": {"host": str(stage.cluster.dir), "port": stage.cluster.port, "user": self.db.user,
                         "database": self.db.name},
            "caFile": str(Authority.default().ca_file),
            "keyExchange": stage.receiver.key_exchange(),
            "urls": self.urls,
            "concurrency": concurrency,
            "connections": work.connections or None,
            "localQueueSize": min(max(1000, 2 * concurrency), 16_000_000 // work.payload_bytes),
        }))
        self.process = self._start("node", Path(__file__).parent / "graphile/worker.js", config)

    def insert(self, deliveries: int) -> None:
        # What add_jobs does, without its array of every payload. With stale statistics the worker would
        # sort the whole backlog for every batch.
        self.db.execute(
            f"""INSERT INTO graphile_worker._private_jobs (task_id, payload)
                SELECT (SELECT id FROM graphile_worker._private_tasks WHERE identifier = 'deliver'), job
                FROM {self.work.order_sql(deliveries)} WITH ORDINALITY o (i, place)
                JOIN template ON n = i % {self.work.subscriptions}
                ORDER BY place;
                SELECT pg_notify('jobs:insert', '{{"count": {deliveries}}}');
                ANALYZE graphile_worker._private_jobs (priority, run_at, task_id, job_queue_id, is_available)
                """)

    def processes(self) -> dict[str, list[int]]:
        return {"worker": [self.process.pid]}

    def recorded(self) -> int:
        return self.db.value("""SELECT count(*) FROM attempts WHERE started_ms >= %s
                                AND NOT EXISTS (SELECT FROM graphile_worker._private_jobs)""",
                             self.loaded_at.timestamp() * 1000)

    def kept_bytes(self) -> int:
        return self._size("attempts")


class PgNet(Queue):
    """Unsigned, unlogged and over plain HTTP, since it cannot be given a certificate authority."""

    name = "pg_net, HTTP"
    share = 0.1

    def __init__(self, stage: Stage, work: Workload) -> None:
        super().__init__(stage, work)
        self.db = stage.cluster.database("postgres")
        self.db.execute("CREATE EXTENSION IF NOT EXISTS pg_net")
        self.server.override({"pg_net.batch_size": "4000"})

    def insert(self, deliveries: int) -> None:
        self.db.execute(
            """SELECT count(net.http_post(%s, %s::jsonb, headers => jsonb_build_object(
                   'Content-Type', 'application/json', 'Webhook-Id', n::text)))
               FROM generate_series(1, %s) n""",
            f"http://127.0.0.1:{self.stage.receiver.http_port}/fast", self.work.payload(), deliveries)

    def processes(self) -> dict[str, list[int]]:
        return {"worker": self.db.column("SELECT pid FROM pg_stat_activity WHERE backend_type ~ '^pg_net'")}


class BareLoop(Contender):
    name = "bare libcurl"

    def __init__(self, stage: Stage, work: Workload) -> None:
        super().__init__(stage, work)
        body = scratch_dir("bare") / "body.json"
        urls = body.with_name("urls")
        order = work.order(200_000) if work.skewed else range(work.hosts)
        urls.write_text("\n".join(self.urls[n] for n in order))
        body.write_text(f'{{"id":"evt_{"0" * 22}","type":"bench.e0","version":"1",'
                        f'"timestamp":"2000-01-01T00:00:00.000000Z","data":{work.payload()}}}')
        self.process = self._start(os.environ["BENCH_BARE_LOOP"], Authority.default().ca_file, body,
                                   work.in_flight or 32, stage.receiver.https_port, urls)

    def load(self, deliveries: int) -> None:
        self.requests = deliveries

    def release(self) -> None:
        assert self.process.stdin
        self.process.stdin.write(b"%d\n" % self.requests)

    def processes(self) -> dict[str, list[int]]:
        return {"sender": [self.process.pid]}

"""Publishers and operators, which carry on through every fault and write down what they did."""

import base64
import contextlib
import itertools
import math
import random
import threading
import time
from dataclasses import dataclass, field
from typing import Any, Callable

import psycopg

from harness import Database, Session, wait_until
from harness.sources import Link, Source

from .evidence import AT_SOURCE, Batch, Evidence, Span, Subscription
from .sink import Sink

TENANTS = ("a", "b", "c", "d")
PUBLISHERS = AT_SOURCE + 1
# The server is down, out of disk space or descriptors, or has chosen this session to end a deadlock.
INTERRUPTED = psycopg.OperationalError


@dataclass
class Stage:
    """What the actors and the faults share."""
    db: Database
    source: Source
    link: Link  # to the source
    sink: Sink
    seed: int
    evidence: Evidence = field(default_factory=Evidence)
    ending: threading.Event = field(default_factory=threading.Event)


def host(tenant: str) -> str:
    return f"{tenant}.hooks.test"


class Actor:
    def __init__(self, stage: Stage, name: str) -> None:
        self.stage, self.evidence = stage, stage.evidence
        self.random = random.Random(f"{stage.seed} {name}")
        self.session = Session(stage.db.dsn)

    def insist(self, call: Callable[[], Any]) -> None:
        """Repeats a call until the server confirms it."""
        def confirmed() -> bool:
            try:
                call()
            except INTERRUPTED:
                self.session.close()
                return False
            return True
        wait_until(confirmed, 120, "the server to confirm a call")

    def execute(self, query: str, *parameters: Any) -> None:
        self.insist(lambda: self.session.execute(query, *parameters))


class Publisher(Actor):
    def __init__(self, stage: Stage, number: int) -> None:
        super().__init__(stage, f"publisher {number}")
        self.number, self.numbers = number, itertools.count()
        self.published = 0
        if number == AT_SOURCE:
            self.session = Session(stage.source.db.dsn)

    def run(self, rate: float) -> None:
        start = time.monotonic()
        with self.session:
            while not self.stage.ending.wait(start + self.published / rate - time.monotonic()):
                try:
                    self.published += self.transact()
                except INTERRUPTED:
                    self.session.close()
                    self.insist(self.settle)

    def settle(self) -> None:
        for gid in self.session.column("SELECT gid FROM pg_prepared_xacts WHERE gid = %s", str(self.number)):
            self.session.execute("COMMIT PREPARED %s", gid)

    def insert(self) -> int:
        size = self.random.choice([1, 1, 1, 2, 10, 50, 300])
        batch = Batch(self.number, next(self.numbers), self.random.choice(TENANTS), size, Span(time.time()))
        self.evidence.batches[batch.name] = batch
        self.session.execute("""
            WITH noted AS (INSERT INTO batch VALUES (%s) RETURNING name)
            INSERT INTO webhooks.outbox (id, tenant, subject, type, ordering_key, payload)
            SELECT name || '-' || n - 1, %s, name, type, key, json_build_object('batch', name, 'n', n - 1)
            FROM noted, unnest(%s::text[], %s::text[]) WITH ORDINALITY u (type, key, n)""", batch.name, batch.tenant,
                             [batch.event_type(n) for n in range(size)], [batch.ordering_key(n) for n in range(size)])
        batch.inserted.end = time.time()
        return size

    def transact(self) -> int:
        """Returns how many events it committed."""
        [style] = self.random.choices(["plain", "async", "savepoint", "slow", "prepared"], [8, 8, 3, 1, 2])
        verb = "ROLLBACK" if self.random.random() < 0.1 else "COMMIT"
        self.session.execute("BEGIN; SET LOCAL synchronous_commit = off" if style == "async" else "BEGIN")
        size = self.insert()
        if style == "savepoint":
            self.session.execute("SAVEPOINT s")
            self.insert()
            self.session.execute("ROLLBACK TO s")
            size += self.insert()
        if style == "prepared":
            self.session.execute("PREPARE TRANSACTION %s", str(self.number))
            verb += f" PREPARED '{self.number}'"
        if style in ("slow", "prepared"):
            time.sleep(self.random.uniform(0, 0.1))  # so that later inserts commit first
        self.session.execute(verb)
        return size if verb.startswith("COMMIT") else 0


class Operator(Actor):
    """Each tenant has a lasting subscription, every other one ordered. Those to rare events come and go."""

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage, "operator")
        self.acts = 0
        for number, tenant in enumerate(TENANTS):
            self._add(tenant, ["usual", "rare"], ordered=number % 2 == 0)

    def run(self) -> None:
        with self.session:
            while not self.stage.ending.wait(self.random.uniform(0, 0.4)):
                self.random.choice([self.subscribe, self.unsubscribe, self.pause, self.rotate, self.replay_dead,
                                    self.replay_event, self.erase])()
                self.acts += 1

    def _secret(self) -> str:
        return "whsec_" + base64.b64encode(self.random.randbytes(32)).decode()

    def _live(self) -> list[str]:
        return [name for name, subscription in self.evidence.subscriptions.items() if subscription.ended == math.inf]

    def _recent_batch(self) -> Batch:
        """One whose transaction is over, since its publisher has begun another."""
        batches = list(self.evidence.batches.values())[-40:]
        newest = {batch.publisher: batch.number for batch in batches}
        over = [batch for batch in batches if batch.number + 2 < newest[batch.publisher]]
        if not over:
            raise LookupError
        return self.random.choice(over)

    def _add(self, tenant: str, event_types: list[str], ordered: bool) -> None:
        name, secret = f"sub_{len(self.evidence.subscriptions)}", self._secret()
        subscription = Subscription(tenant, event_types, ordered, Span(time.time()), {secret: Span(time.time())})
        self.evidence.subscriptions[name] = subscription
        self.insist(lambda: self.session.subscribe(
            self.stage.sink.url(host(tenant), name), event_types=event_types, tenant=tenant, id=name, secret=secret,
            key_id="key_original", resolve=False, ordered=ordered, max_attempts=50, retry_base="20 ms",
            retry_cap="500 ms"))
        subscription.created.end = time.time()

    def subscribe(self) -> None:
        self._add(self.random.choice(TENANTS), ["rare"], ordered=self.random.random() < 0.5)

    def unsubscribe(self) -> None:
        if len(passing := self._live()[len(TENANTS):]) > 4:
            name = self.random.choice(passing)
            self.execute("SELECT webhooks.unsubscribe(id) FROM webhooks.subscriptions WHERE id = %s", name)
            self.evidence.subscriptions[name].ended = time.time()

    def pause(self) -> None:
        name = self.random.choice(self._live())
        self.execute("SELECT webhooks.pause(%s)", name)
        paused_at = time.time()
        time.sleep(self.random.choice([0, 0.1, 0.5, 2.1]))
        self.evidence.subscriptions[name].pauses.append(Span(paused_at, time.time()))
        self.execute("SELECT webhooks.resume(%s)", name)

    def rotate(self) -> None:
        name, secret, overlap = self.random.choice(self._live()), self._secret(), self.random.choice([0, 2])
        keys, start = self.evidence.subscriptions[name].keys, time.time()
        self.execute("SELECT webhooks.rotate(%s, make_interval(secs => %s), %s)", name, overlap, secret)
        for span in keys.values():
            span.end = min(span.end, time.time() + overlap * 8 / 7)  # slower after a step of the clock
        keys[secret] = Span(start)

    def replay_dead(self) -> None:
        self.execute("SELECT webhooks.replay(tenant => %s)", self.random.choice(TENANTS))

    def replay_event(self) -> None:
        with contextlib.suppress(LookupError):
            event_id = f"{self._recent_batch().name}-0"
            self.evidence.replayed.add(event_id)
            self.execute("SELECT webhooks.replay(event_id => id, tenant => tenant, include => 'all') "
                         "FROM webhooks.events WHERE id = %s", event_id)

    def erase(self) -> None:
        with contextlib.suppress(LookupError):
            batch = self._recent_batch()
            if batch.publisher != AT_SOURCE:  # where erase does not reach
                self.execute("SELECT webhooks.erase(%s, %s)", batch.tenant, batch.name)
                self.evidence.erased.setdefault(batch.name, time.time())

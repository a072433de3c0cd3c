"""A database with data of every kind, and what must be true of it after a restore, a copy or an upgrade."""

from .database import Database
from .receiver import Receiver, Request
from .verifiers import Verifiers
from .waiting import stays

# What the worker keeps for itself. In version 0.1.0, what names the installation is a table too.
UNDUMPED = ("_change", "_installation", "_rate_booking", "_source_status", "_tenant_hold", "_tenant_lock")


def contents(db: Database) -> dict[str, list[str]]:
    """Every row of the extension's tables, as text."""
    tables = db.column("""SELECT relname FROM pg_class
                          WHERE relnamespace = 'webhooks'::regnamespace AND relkind = 'r'""")
    return {table: sorted(db.column(f"SELECT t::text FROM webhooks.{table} t"))
            for table in tables if table not in UNDUMPED}


def readiness(db: Database) -> dict[str, str]:
    """The checks that fail."""
    return dict(db.rows("SELECT name, detail FROM webhooks.readiness() WHERE NOT ok"))


class Specimen:
    """Fills `db` and switches its delivery off. Each event's id says where it is left."""

    OWED = ["in_outbox", "queued", "retrying", "scheduled", "unfanned"]

    def __init__(self, db: Database, receiver: Receiver) -> None:
        self.receiver = receiver
        receiver.answer(lambda request: {"dead": 409, "retrying": 503}.get(request.json["id"], 200))
        db.execute("INSERT INTO webhooks.tenants (tenant, weight) VALUES ('default', 3)")
        db.execute("INSERT INTO webhooks.egress_profiles (name, networks) VALUES ('unused', '{127.0.0.0/8}')")
        self.subscription = db.subscribe(receiver.url, retry_base="1 hour")
        self.key = db.row("SELECT * FROM webhooks.rotate(%s)", self.subscription.id)
        db.execute("SELECT webhooks.set_headers(%s, %s)", self.subscription.id, {"Authorization": "Bearer kept"})
        for event_id in ("sent", "sent", "dead", "retrying"):
            db.publish(id=event_id, payload='{"z": 1,  "a": "\\u0000é"}')
            db.wait_deliveries("succeeded")  # A success that came last would clear failing_since.
        db.wait("SELECT sum(value) = 3 FROM webhooks._stat WHERE span = 'total' AND name = 'attempts'")

        for control, event_id, table in [("delivery", "queued", "_queue WHERE lane = 'f'"),
                                         ("fanout", "unfanned", "_fanout"), ("relay", "in_outbox", "outbox")]:
            db.execute("SELECT webhooks.set_control(%s, false)", control)
            db.publish(id=event_id)
            db.wait(f"SELECT true FROM webhooks.{table}")
        db.publish(id="scheduled", deliver_at=db.value("SELECT now() + '1 ms'"))
        db.wait("SELECT sum(value) = 5 FROM webhooks._stat WHERE span = 'total' AND name = 'events'")
        self.contents = contents(db)
        self.delivery_ids = dict(db.rows("SELECT event_id, id FROM webhooks.deliveries"))
        self.forget_requests()
        receiver.answer(200)

    def forget_requests(self) -> None:
        self._seen = len(self.receiver.requests)

    def news(self) -> list[Request]:
        return self.receiver.requests[self._seen:]

    def release(self, db: Database) -> None:
        db.execute("SELECT webhooks.set_control(name, true) FROM webhooks.controls WHERE NOT enabled")
        db.execute("SELECT webhooks.retry_now(%s)", self.subscription.id)

    def check_silent(self, copy: Database) -> None:
        """With nothing else holding it back."""
        copy.wait("SELECT problem LIKE '%activate()%' FROM webhooks.workers")
        assert contents(copy) == self.contents
        self.release(copy)
        copy.wait("SELECT NOT EXISTS (TABLE webhooks._change)")
        assert stays(lambda: not self.news())
        assert "activate()" in readiness(copy)["activation"]
        assert copy.value("SELECT count(*) FROM webhooks.outbox") == 2

    def check_carries_on(self, db: Database, verifiers: Verifiers) -> None:
        """What was owed arrives once under its old id, and history does not."""
        for event_id in ("sent", "new"):
            db.publish(id=event_id)
        db.wait_drained()
        assert sorted(request.json["id"] for request in self.news()) == sorted([*self.OWED, "new"])
        for request in self.news():
            assert self.delivery_ids.get(request.json["id"]) in (None, request.headers["Webhook-Id"])
            assert request.headers["Authorization"] == "Bearer kept"
            assert verifiers.accepts(request, self.subscription.secret) and verifiers.accepts(request, self.key.secret)
        assert db.column("SELECT event_id FROM webhooks.dead_letters") == ["dead"]
        assert db.row("SELECT * FROM webhooks.reconcile(now() - interval '1 hour')").lost == 0
        db.wait("SELECT bool_and(ok) FROM webhooks.readiness()")

    def check_copy(self, copy: Database, verifiers: Verifiers) -> None:
        self.check_silent(copy)
        copy.execute("SELECT webhooks.activate()")
        self.check_carries_on(copy, verifiers)

"""A database with every kind of ending in its history, and what must hold for it before and after the update."""

from typing import Any

import psycopg

from harness import Database, Receiver, wait_until

# Arguments for each public function. A trigger function is called through a table.
CALLS = {
    "activate": "", "check_url": "%(url)s", "discard": "tenant => 'default', pending => true",
    "erase": "'default', event_id => 'sent'", "explain": "'sent', 'default'", "grant_tenant": "'pg_monitor', 'a'",
    "liveness": "", "metrics": "", "pause": "%(id)s", "readiness": "", "reconcile": "",
    "replay": "tenant => 'default', include => 'all'", "resume": "%(id)s", "retry_now": "%(id)s",
    "revoke_tenant": "'pg_monitor', 'a'", "rewrap": "", "rotate": "%(id)s", "send_test": "%(id)s",
    "set_control": "'relay', false", "set_headers": """%(id)s, '{"A": "b"}'""", "subscribe": "%(url)s",
    "unconfine": "'pg_monitor'", "unsubscribe": "%(id)s", "verify": "%(id)s"}
WRITES = ["UPDATE webhooks.subscriptions SET url = %(url)s || '/new', retry_cap = '1 minute'",
          "INSERT INTO webhooks.tenants (tenant) VALUES ('a')", "INSERT INTO webhooks.egress_profiles VALUES ('p')"]


class Past:
    """Make it while the earlier version runs. Each event's id says what became of it."""

    def __init__(self, db: Database, receiver: Receiver) -> None:
        self.db, self.receiver = db, receiver
        receiver.answer(lambda request: {"discard": 409, "probe": 503}.get(request.json["type"], 200))
        self.lasting = db.subscribe(receiver.url, event_types=["usual", "discard"]).id
        gone = db.subscribe(receiver.url, event_types=["usual"]).id
        db.publish("usual", id="sent")
        db.publish("usual", id="erased", subject="a person")
        generated = db.publish("usual")
        db.publish("discard", id="discarded")
        db.value("SELECT webhooks.send_test(%s)", self.lasting)
        db.wait_deliveries("succeeded", 7)
        db.wait_deliveries("dead")
        db.execute("SELECT webhooks.discard(event_id => 'discarded'), webhooks.erase('default', 'a person')")
        db.execute("SELECT webhooks.unsubscribe(%s), webhooks.pause(%s)", gone, self.lasting)
        self.replayable = {"sent", generated}

        db.publish("usual", id="cancelled")
        db.publish("usual", id="withdrawn", deliver_at="tomorrow")
        db.wait_deliveries("pending")
        db.execute("SELECT webhooks.discard(event_id => id, pending => true) FROM unnest(%s::text[]) id",
                   ["cancelled", "withdrawn"])
        since = db.value("SELECT clock_timestamp()")
        db.publish("usual", id="cancelled in bulk")
        db.wait_deliveries("pending")
        db.execute("SELECT webhooks.discard(event_type => 'usual', since => %s, pending => true)", since)
        db.publish("usual", id="later", deliver_at="tomorrow")

        failing = db.subscribe(receiver.url, event_types=["probe"], retry_base="10 ms", retry_cap="10 ms").id
        db.publish_many(30, "probe")
        db.wait("SELECT true FROM webhooks.attempts WHERE number IS NULL", timeout=60)
        db.execute("SELECT webhooks.pause(%s)", failing)
        db.wait("SELECT in_flight = 0 FROM webhooks.workers")
        wait_until(lambda: db.value("SELECT count(*) FROM webhooks.attempts") == len(receiver.requests))
        db.execute("""CREATE TABLE notes (id integer);
                      CREATE TRIGGER publish AFTER INSERT ON notes
                      FOR EACH ROW EXECUTE FUNCTION webhooks.capture('*')""")

    def check_before_update(self) -> None:
        """The new library runs with the earlier version's SQL. Every change is rolled back."""
        db = self.db
        functions = db.column("""SELECT proname FROM pg_proc WHERE pronamespace = 'webhooks'::regnamespace
                                 AND proname !~ '^_' AND prorettype <> 'trigger'::regtype""")
        views = db.column("""SELECT relname FROM pg_class WHERE relnamespace = 'webhooks'::regnamespace
                             AND relname !~ '^_' AND relkind = 'v'""")
        with db.connection.transaction(force_rollback=True):
            db.publish()
            db.execute("INSERT INTO notes VALUES (1)")
            with db.connection.cursor().copy("COPY webhooks.outbox (type, payload) FROM STDIN") as copy:
                copy.write_row(("a", "{}"))
        silent = []
        for statement in [*(f"SELECT webhooks.{name}({CALLS[name]})" for name in functions),
                          *(f"TABLE webhooks.{view}" for view in views), *WRITES]:
            try:
                with db.connection.transaction(force_rollback=True):
                    db.connection.execute(statement, {"id": self.lasting, "url": self.receiver.url})
            except psycopg.Error as error:
                if "ALTER EXTENSION webhooks UPDATE" not in str(error):
                    silent.append(f"{statement}: {error}")
        assert not silent, "\n".join(["These fail without naming the update:", *silent])
        assert "ALTER EXTENSION webhooks UPDATE" in db.value("SELECT string_agg(detail, '') FROM webhooks.readiness()")

    def check_ids(self, deliveries: list[Any], attempts: list[Any]) -> None:
        """The rows are from before the update."""
        db = self.db
        for old in deliveries:
            assert db.rows("SELECT event_id, subscription_id, state FROM webhooks.deliveries WHERE id = %s",
                           old.id) == [(old.event_id, old.subscription_id, old.state)]
        for old in attempts:
            assert db.rows("SELECT delivery_id, number, status FROM webhooks.attempts WHERE id = %s",
                           old.id) == [(old.delivery_id, old.number, old.status)]
            assert old.id in db.column("SELECT id FROM webhooks.attempts WHERE delivery_id = %s", old.delivery_id)

        [sent] = (old.id for old in deliveries if (old.event_id, old.subscription_id) == ("sent", self.lasting))
        seen = len(self.receiver.requests)
        db.execute("SELECT webhooks.resume(%s), webhooks.replay(delivery_id => %s)", self.lasting, sent)
        assert self.receiver.wait(seen + 1)[seen].headers["Webhook-Id"] == sent

    def check_endings_last(self) -> None:
        db = self.db
        new = db.subscribe(self.receiver.url, event_types=["usual"], paused=True).id
        db.execute("SELECT webhooks.replay(subscription_id => %s, include => 'missing', since => 'yesterday')", new)
        owed = "SELECT event_id FROM webhooks.deliveries WHERE subscription_id = %s"
        assert set(db.column(owed, new)) == self.replayable, db.column(owed, new)
        db.wait("SELECT state = 'succeeded' FROM webhooks.deliveries WHERE event_id = 'sent' AND subscription_id = %s",
                self.lasting)
        assert db.value("""SELECT webhooks.replay(subscription_id => %s, event_type => 'usual', include => 'all',
                                                  dry_run => true)""", self.lasting) == len(self.replayable)

        assert db.value("SELECT scheduled FROM webhooks.queue_health") == 1
        db.execute("UPDATE webhooks.outbox SET deliver_at = now() WHERE id = 'later'")
        db.wait(f"{owed} AND event_id = 'later' AND state = 'succeeded'", self.lasting)

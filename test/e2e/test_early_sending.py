"""Under a backlog, deliveries leave before the transaction that relays their events has committed."""

import collections
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from traffic import traffic

ROUND = 700

# An index leaves the table plain, as a trigger would not. This one holds the worker the first time that it records
# an attempt in the transaction that relayed the event, for as long as the test has the advisory lock.
TRAP = """
    CREATE SEQUENCE early;
    CREATE FUNCTION trap(event_at timestamptz) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
    BEGIN
        IF EXISTS (SELECT FROM webhooks._event
                   WHERE at = event_at AND tenant = 'bulk' AND xmin = pg_current_xact_id()::xid) THEN
            IF nextval('public.early') = 1 THEN
                WHILE NOT pg_try_advisory_xact_lock_shared(1) LOOP
                    PERFORM pg_sleep(0.002);
                END LOOP;
                ASSERT pg_try_advisory_xact_lock_shared(2);
                PERFORM pg_advisory_xact_lock_shared(3);
            END IF;
        END IF;
        RETURN false;
    END $$;
    CREATE INDEX trap ON webhooks._history (at) WHERE trap(event_at);
    SELECT pg_advisory_lock(1)"""

# Events 0 and 1 share a key, as do 2 and 3, and so on. A transaction with many tenants counts as a backlog at once.
PUBLISH = """
    INSERT INTO webhooks.outbox (tenant, id, type, payload, ordering_key)
    SELECT 'bulk', n::text, 'usual', json '{}', (n / 2)::text FROM generate_series(%s, %s) n
    UNION ALL
    SELECT 'unheard ' || n, gen_random_uuid()::text, 'usual', '{}', NULL FROM generate_series(1, 20) n"""


class Backlog:
    """It is made with the worker held in a transaction from which a delivery has already succeeded."""

    def __init__(self, db, make_receiver, ordered):
        self.db, self.published, self.answers, self.failed = db, 0, [], set()
        self.receiver = make_receiver(self.answer, tls=False)
        self.subscription = db.subscribe(self.receiver.url, tenant="bulk", ordered=ordered, retry_base="1 ms").id
        db.subscribe(make_receiver(tls=False).url)
        db.execute(TRAP)
        # The relay sends early only while answers keep coming.
        with traffic(db, batch=1):
            db.wait_deliveries("succeeded")
            wait_until(self.round_is_held, 120, "an early send")

    def answer(self, request):
        n = int(request.json["id"])
        status = 503 if n % 20 == 0 and n not in self.failed else 200
        self.failed.add(n)
        self.answers.append((n, status, request.headers["Webhook-Id"]))
        return status

    def round_is_held(self):
        self.db.execute(PUBLISH, self.published, self.published + ROUND - 1)
        self.published += ROUND
        wait_until(lambda: self.is_held() or len(self.accepted()) == self.published, 60)
        return self.is_held()

    def is_held(self):
        return self.db.value("SELECT is_called FROM early")

    def accepted(self):
        return collections.Counter(n for n, status, _ in list(self.answers) if status == 200)

    def release(self):
        self.db.execute("SELECT pg_advisory_unlock(1)")

    def attempts(self, condition="true", *parameters):
        return self.db.value(f"SELECT count(*) FROM webhooks.attempts WHERE tenant = 'bulk' AND {condition}",
                             *parameters)

    def check_all_delivered(self):
        self.db.wait_drained(60)
        assert self.accepted().keys() == set(range(self.published))
        assert {(str(n), delivery_id) for n, _, delivery_id in self.answers} == set(self.db.rows(
            "SELECT event_id, id FROM webhooks.deliveries WHERE tenant = 'bulk' AND state = 'succeeded'"))
        assert self.db.value("SELECT lost FROM webhooks.reconcile()") == 0

    def check_order(self):
        accepted = set()
        for n, status, _ in self.answers:
            assert n % 2 == 0 or n - 1 in accepted, f"{n} overtook {n - 1}"
            if status == 200:
                accepted.add(n)


def test_without_a_fault_each_goes_once_and_in_order(db, make_receiver):
    backlog = Backlog(db, make_receiver, ordered=True)
    backlog.release()
    backlog.check_all_delivered()
    backlog.check_order()
    assert set(backlog.accepted().values()) == {1}
    assert backlog.attempts() == len(backlog.answers)


@pytest.mark.parametrize("fault, ordered", [("pg_advisory_lock(2)", True),
                                            ("pg_cancel_backend(pid)", False),
                                            ("pg_terminate_backend(pid)", True)])
def test_what_rolls_back_is_sent_again_under_the_same_id(db, make_receiver, fault, ordered):
    backlog = Backlog(db, make_receiver, ordered)
    db.execute(f"SELECT {fault} FROM webhooks.workers")
    backlog.release()
    backlog.check_all_delivered()
    assert max(backlog.accepted().values()) == 2
    if ordered:
        backlog.check_order()


def test_a_lock_that_is_held_briefly_causes_no_repeat(db, make_receiver):
    backlog = Backlog(db, make_receiver, ordered=False)
    # The release and the wait are one statement, so that a slow client cannot make the lock last longer.
    db.execute("""DO $$ BEGIN
                      PERFORM pg_advisory_xact_lock(3), pg_advisory_unlock(1);
                      WHILE NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted) LOOP
                          PERFORM pg_sleep(0.001);
                      END LOOP;
                      PERFORM pg_sleep(0.05);
                  END $$""")
    backlog.check_all_delivered()
    assert set(backlog.accepted().values()) == {1}


@pytest.mark.parametrize("act", ["discard(tenant => 'bulk', pending => true)", "erase('bulk')",
                                 "pause(%(id)s)", "unsubscribe(%(id)s)"])
def test_nothing_is_signed_after_an_act_has_returned(db, make_receiver, act):
    backlog = Backlog(db, make_receiver, ordered=False)
    user = db.connect()
    pid = user.value("SELECT pg_backend_pid()")

    def perform():
        user.connection.execute(f"SELECT webhooks.{act}", {"id": backlog.subscription})
        return user.value("SELECT webhooks._stamp()")

    with ThreadPoolExecutor(1) as pool:
        returned = pool.submit(perform)
        try:
            # Discard and erase wait for the rows that the worker has taken from the outbox.
            wait_until(lambda: returned.done() or db.value("SELECT pg_blocking_pids(%s)", pid))
        finally:
            backlog.release()
    db.wait("SELECT NOT EXISTS (TABLE webhooks.outbox)")
    db.wait_turn()
    db.wait("SELECT in_flight = 0 FROM webhooks.workers")
    wait_until(lambda: backlog.attempts() == len(backlog.answers))
    assert backlog.attempts("started_at > %s", returned.result()) == 0
    if act.startswith("pause"):
        db.execute("SELECT webhooks.resume(%s)", backlog.subscription)
        backlog.check_all_delivered()
    else:
        db.wait_drained()
        assert db.value("SELECT lost FROM webhooks.reconcile()") == 0
    assert set(backlog.accepted().values()) == {1}


def test_no_attempt_starts_at_a_time_that_a_discard_could_be_given(db, make_receiver):
    """Both are rows of the history, whose key ends with that time. A clash could never be recorded."""
    db.subscribe(make_receiver(tls=False).url, max_concurrency=1)
    db.execute("CREATE TABLE stamps (at timestamptz)")
    with traffic(db, batch=20):
        db.wait_deliveries("succeeded")
        db.execute("INSERT INTO stamps SELECT webhooks._stamp() FROM generate_series(1, 300000)")
    db.wait_drained()
    assert db.value("SELECT count(*) FROM webhooks.attempts JOIN stamps ON at = started_at") == 0

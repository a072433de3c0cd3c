"""The time of every public function and view, on a large and on a small database."""

import time
from collections.abc import Iterator, Mapping
from functools import partial
from statistics import median

import psycopg
from harness import Database, Session
from psycopg import sql

from bench.measure import interleave
from bench.report import Failure, Figure, Result, Target, at_most, under
from bench.stage import RELEASE, Stage

# A function that is missing here is reported as a failure. Views are found in the catalogue.
ARGUMENTS = {
    "activate": [""],
    "check_url": ["{url}, resolve => false"],
    "discard": ["delivery_id => {dead}", "subscription_id => {subscription}, pending => true"],
    "erase": ["tenant => 'past0', event_id => {event}", "tenant => 'past0', subject => 'user0'",
              "tenant => 'past0', event_type => 'invoice.*', since => now() - interval '1 hour'"],
    "explain": ["{event}, 'past0'"],
    "grant_tenant": ["{role}, 'past1'"],
    "liveness": [""],
    "mark_verified": ["{subscription}"],
    "metrics": [""],
    "openapi": [""],
    "pause": ["{subscription}"],
    "preview": ["{subscription}"],
    "readiness": [""],
    "reconcile": ["now() - interval '1 hour'"],
    "replay": ["delivery_id => {dead}", "subscription_id => {subscription}",
               "subscription_id => {subscription}, include => 'missing', dry_run => true"],
    "resume": ["{subscription}", "{subscription}, replay => true"],
    "retry_now": ["{subscription}"],
    "revoke_tenant": ["{role}, 'past0'"],
    "rewrap": [""],
    "rotate": ["{subscription}"],
    "send_test": ["{subscription}"],
    "set_control": ["'replay', false"],
    "set_headers": ["{subscription}, jsonb_build_object('X-Team', 'a')"],
    "set_oauth": ["{subscription}, {url}, 'client', 'secret'"],
    "subscribe": ["{url}, resolve => false"],
    "unconfine": ["{role}"],
    "unsubscribe": ["{subscription}"],
    "verify": ["{subscription}"],
}
HEALTH = {"queue_health", "alerts", "readiness", "metrics"}
LOOK_UPS = [
    "deliveries WHERE id = {delivery}",
    "explain({event}, 'past0')",
    "deliveries WHERE subscription_id = {subscription} ORDER BY created_at DESC LIMIT 50",
    "deliveries WHERE tenant = 'past0' ORDER BY created_at DESC LIMIT 50",
]
OTHER_READS = [
    "attempts WHERE delivery_id = {delivery}",
    "attempts ORDER BY started_at DESC LIMIT 50",
    "events WHERE id = {event}",
    "subscription_health WHERE subscription_id = {subscription}",
    "tenant_health WHERE tenant = 'past0'",
]
PUBLIC = """
    SELECT relname, 'view' FROM pg_class
    WHERE relnamespace = 'webhooks'::regnamespace AND relkind = 'v' AND relname !~ '^_'
    UNION
    SELECT proname, 'function' FROM pg_proc
    WHERE pronamespace = 'webhooks'::regnamespace AND prorettype <> 'trigger'::regtype AND proname !~ '^_'
    ORDER BY 2, 1"""


class Caller:
    """Sessions in one database, and real ids to ask it about."""

    def __init__(self, db: Database) -> None:
        role = db.cluster.create_role("webhooks_manager")
        db.execute("SELECT webhooks.grant_tenant(%s, 'past0')", role)
        self.sessions: dict[bool, Session] = {False: db.connect(), True: db.connect(role)}
        for session in self.sessions.values():
            session.execute("SET statement_timeout = '10s'")
        self.values = db.row(
            """SELECT s.id AS subscription, s.url, a.event_id AS event, a.delivery_id AS delivery, %s AS role,
                      (SELECT min(id) FROM webhooks.dead_letters WHERE subscription_id = s.id) AS dead
               FROM (SELECT * FROM webhooks.subscriptions WHERE tenant = 'past0' ORDER BY id LIMIT 1) s,
                    LATERAL (SELECT * FROM webhooks.attempts WHERE subscription_id = s.id AND status = 204
                             ORDER BY delivery_created_at OFFSET 50 LIMIT 1) a""", role)._asdict()

    def milliseconds(self, source: str, confined: bool) -> float:
        """What the call changes is rolled back."""
        session = self.sessions[confined]
        query = sql.SQL(f"SELECT * FROM webhooks.{source}").format(**self.values)
        with session.connection.transaction(force_rollback=True):
            started = time.perf_counter()
            session.execute(query)
            return (time.perf_counter() - started) * 1000


def _timed(stage: Stage, callers: Mapping[str, Caller], repeats: int, source: str, target: Target | None = None,
           confined: bool = False) -> Result:
    """Each run is the median of `repeats` calls."""
    def trial(caller: Caller) -> float:
        return median(caller.milliseconds(source, confined) for _ in range(repeats))

    name = f"`{source}`" + (", confined" if confined else "")
    try:
        for caller in callers.values():
            caller.milliseconds(source, confined)  # A session's first call also fills its caches.
        runs = interleave(stage, {label: partial(trial, caller) for label, caller in callers.items()})
        return Figure(name, "ms", runs, target)
    except psycopg.Error as error:
        return Failure(name, error.diag.message_primary or repr(error))


def compare_look_ups(stage: Stage, versions: Mapping[str, Database]) -> Iterator[Result]:
    timed = partial(_timed, stage, {name: Caller(db) for name, db in versions.items()}, 5)
    for source in [*LOOK_UPS, *OTHER_READS, "queue_health"]:
        yield timed(source, at_most(1, RELEASE))
    for source in LOOK_UPS:
        yield timed(source, at_most(1, RELEASE), confined=True)


def time_calls(stage: Stage, large: Database, small: Database) -> Iterator[Result]:
    timed = partial(_timed, stage, {"large": Caller(large), "small": Caller(small)}, 1)
    for source in LOOK_UPS:
        yield timed(source, under(10))
        yield timed(source, under(10), confined=True)
    yield from map(timed, OTHER_READS)
    yield timed("queue_health", confined=True)
    for name, kind in large.rows(PUBLIC):
        target = under(100) if name in HEALTH else None
        if kind == "view":
            yield timed(name if target else f"{name} LIMIT 50", target)
        elif name not in ARGUMENTS:
            yield Failure(f"`{name}`", "bench/scenarios/calls.py has no arguments for it")
        else:
            sources = (f"{name}({arguments})" for arguments in ARGUMENTS[name])
            yield from (timed(source, target) for source in sources if source not in LOOK_UPS)

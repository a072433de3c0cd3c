"""Connections, with shorthands for the calls that most tests make."""

import contextlib
import json
from typing import Any, Optional

import psycopg
from psycopg import sql
from psycopg.rows import namedtuple_row

from .waiting import TIMEOUT, wait_until

SUBSCRIBE_ARGUMENTS = {"event_types", "tenant", "secret", "scheme", "egress_profile", "allowed_networks",
                       "verify", "paused", "resolve", "id", "key_id", "policy"}


def _pairs(template: str, values: dict[str, Any]) -> sql.Composable:
    return sql.SQL(", ").join(sql.SQL(template).format(sql.Identifier(name), _plain(value))
                              for name, value in values.items())


def _plain(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, dict) else value


class Session:
    """One autocommit connection. Parameters (%s) become literals, so they work in any statement."""

    def __init__(self, dsn: str, user: str = "postgres") -> None:
        self.dsn, self.user = dsn, user
        self.notices: list[str] = []
        self._connection: Optional[psycopg.Connection] = None

    @property
    def connection(self) -> psycopg.Connection:
        """Opened on first use, and again after close()."""
        if self._connection is None or self._connection.closed:
            self._connection = psycopg.connect(
                self.dsn, user=self.user, autocommit=True, client_encoding="UTF8", prepare_threshold=None,
                cursor_factory=psycopg.ClientCursor, row_factory=namedtuple_row)
            self._connection.add_notice_handler(lambda note: self.notices.append(note.message_primary or ""))
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def execute(self, query: Any, *parameters: Any) -> psycopg.Cursor:
        return self.connection.execute(query, [_plain(value) for value in parameters] or None)

    def rows(self, query: Any, *parameters: Any) -> list[Any]:
        """Named tuples."""
        return self.execute(query, *parameters).fetchall()

    def row(self, query: Any, *parameters: Any) -> Any:
        """The first row, or None."""
        return self.execute(query, *parameters).fetchone()

    def column(self, query: Any, *parameters: Any) -> list[Any]:
        return [row[0] for row in self.rows(query, *parameters)]

    def value(self, query: Any, *parameters: Any) -> Any:
        row = self.row(query, *parameters)
        return row[0] if row else None

    def error(self, query: Any, *parameters: Any) -> psycopg.errors.Diagnostic:
        """Of a statement that must fail: sqlstate, message_primary, message_hint and so on."""
        try:
            self.execute(query, *parameters)
        except psycopg.Error as error:
            self._last_error = error  # The diagnostic reads from it.
            return error.diag
        raise AssertionError(f"no error from: {query}")

    def wait(self, query: str, *parameters: Any, timeout: float = TIMEOUT) -> Any:
        """Waits until the query's first value is true, and returns it."""
        __tracebackhide__ = True
        return wait_until(lambda: self.value(query, *parameters), timeout, f"{query} {parameters or ''}")

    def transaction(self) -> contextlib.AbstractContextManager:
        return self.connection.transaction()

    def subscribe(self, url: str, **options: Any) -> Any:
        """Takes arguments of webhooks.subscribe and columns of webhooks.subscriptions alike."""
        arguments = {name: options.pop(name) for name in SUBSCRIBE_ARGUMENTS & options.keys()}
        with self.transaction():
            call = sql.SQL("SELECT * FROM webhooks.subscribe({})")
            subscription = self.row(call.format(_pairs("{} => {}", {"url": url, **arguments})))
            if options:
                self.update(subscription.id, **options)
        return subscription

    def update(self, subscription_id: str, **columns: Any) -> None:
        statement = sql.SQL("UPDATE webhooks.subscriptions SET {} WHERE id = {}")
        self.execute(statement.format(_pairs("{} = {}", columns), subscription_id))

    def publish(self, type: str = "test.event", payload: Any = "{}", **columns: Any) -> str:
        """Inserts one event and returns its id. The payload is JSON text or a dict."""
        columns = {"type": type, "payload": payload, **columns}
        return self.value(sql.SQL("INSERT INTO webhooks.outbox ({}) VALUES ({}) RETURNING id").format(
            _pairs("{0}", columns), _pairs("{1}", columns)))

    def publish_many(self, count: int, type: str = "test.event", **columns: Any) -> None:
        """Inserts events with the payloads {"n": 1} and up, in one statement."""
        columns = {"type": type, **columns}
        self.execute(sql.SQL("INSERT INTO webhooks.outbox (payload, {}) "
                             "SELECT json_build_object('n', n), {} FROM generate_series(1, {}) n").format(
            _pairs("{0}", columns), _pairs("{1}", columns), count))

    def wait_deliveries(self, state: str, count: int = 1, timeout: float = TIMEOUT) -> list[Any]:
        """Waits for at least this many rows of webhooks.deliveries in the state, and returns them."""
        __tracebackhide__ = True
        source = "FROM webhooks.deliveries WHERE state = %s"
        self.wait(f"SELECT count(*) >= %s {source}", count, state, timeout=timeout)
        return self.rows(f"SELECT * {source} ORDER BY created_at", state)

    def wait_drained(self, timeout: float = TIMEOUT) -> None:
        """Waits until nothing is in the outbox, being fanned out or pending."""
        __tracebackhide__ = True
        self.wait("SELECT NOT EXISTS (TABLE webhooks.outbox) AND NOT EXISTS (TABLE webhooks._fanout) "
                  "AND NOT EXISTS (SELECT FROM webhooks._queue WHERE lane <> 'd')", timeout=timeout)


class Database(Session):
    """A superuser's session that can open more sessions, and closes them with itself."""

    def __init__(self, cluster: Any, name: str) -> None:
        super().__init__(cluster.dsn(name))
        self.cluster, self.name = cluster, name
        self._sessions: list[Session] = []

    def connect(self, user: str = "postgres") -> Session:
        self._sessions.append(Session(self.dsn, user))
        return self._sessions[-1]

    def close(self) -> None:
        for session in self._sessions:
            session.close()
        super().close()

    def worker_pid(self, other_than: Optional[int] = None) -> int:
        """Waits for this database's worker."""
        return self.wait("SELECT pid FROM webhooks._worker() WHERE pid IS DISTINCT FROM %s", other_than)

    def wait_turn(self) -> None:
        """Waits until the worker has been once through all its work. It beats at the end of each turn."""
        __tracebackhide__ = True
        for _ in ("the turn under way", "a whole one"):
            self.wait("SELECT heartbeat_at > %s FROM webhooks.workers", self.value("SELECT clock_timestamp()"))

    def restart_worker(self) -> None:
        """Terminates the worker and waits for its successor."""
        old = self.worker_pid()
        self.execute("SELECT pg_terminate_backend(%s)", old)
        self.worker_pid(other_than=old)

    def sender_pids(self) -> list[int]:
        """Waits for a sender. There is a second for a while after a host was served at full speed."""
        return self.wait("SELECT sender_pids FROM webhooks._worker()")

    def sender_pid(self, other_than: Optional[int] = None) -> int:
        """Waits for the worker's first sender."""
        return self.wait("SELECT sender_pids[1] FROM webhooks._worker() WHERE sender_pids[1] IS DISTINCT FROM %s",
                         other_than)

"""Databases without the extension to collect from, and a link to one that can be cut or frozen."""

import contextlib
import os
import socket
import threading
from typing import Any, Optional

from .cluster import Cluster, Settings
from .database import Database, Session

PASSWORD = "s0urce-Pa55"


def source_server(settings: Optional[Settings] = None, **options: Any) -> Cluster:
    """A server that does not load the library. WEBHOOKS_SOURCE_BINDIR may name another PostgreSQL for it."""
    options.setdefault("bindir", os.environ.get("WEBHOOKS_SOURCE_BINDIR"))
    return Cluster({"shared_preload_libraries": None, "listen_addresses": "127.0.0.1", **(settings or {})}, **options)


class Source:
    """A new database of `cluster`, prepared as on a managed service: by an owner who is no superuser.

    `app` is a publisher's session, `owner` the owner's and `db` a superuser's.
    """

    def __init__(self, cluster: Cluster, script: str, options: str = "") -> None:
        self.cluster = cluster
        owner = cluster.create_role()
        cluster.admin.execute(f"ALTER ROLE {owner} CREATEROLE")
        self.db = cluster.create_database(options=f"OWNER {owner} {options}", extension=False)
        self.owner = self.db.connect(owner)
        self.owner.execute(script)
        self.login = cluster.create_role("webhooks_collector")
        self.db.execute(f"ALTER ROLE {self.login} PASSWORD %s", PASSWORD)
        self.app: Session = self.db.connect(cluster.create_role("webhooks_publisher"))

    def conninfo(self, **options: Any) -> str:
        options = {"host": "127.0.0.1", "port": self.cluster.port, "dbname": self.db.name, "user": self.login,
                   "password": PASSWORD, **options}
        return " ".join(f"{name}={value}" for name, value in options.items())

    def add_to(self, db: Database, name: str = "app", **options: Any) -> None:
        db.execute("SELECT webhooks.add_source(%s, %s, '10 ms')", name, self.conninfo(**options))

    def count(self) -> int:
        return self.db.value("SELECT count(*) FROM webhooks.outbox")

    def wait_empty(self, timeout: float = 20) -> None:
        self.db.wait("SELECT NOT EXISTS (SELECT FROM webhooks.outbox WHERE refusal = '')", timeout=timeout)


def wait_state(db: Database, state: str, name: str = "app") -> Any:
    """Returns the source's row of webhooks.sources."""
    db.wait("SELECT state = %s FROM webhooks.sources WHERE name = %s", state, name)
    return db.row("SELECT * FROM webhooks.sources WHERE name = %s", name)


def collector_pid(db: Database, other_than: Optional[int] = None) -> int:
    return db.wait("""SELECT pid FROM pg_stat_activity WHERE backend_type = 'webhooks collector'
                      AND datname = current_database() AND pid IS DISTINCT FROM %s""", other_than)


class Link:
    """Passes connections from its own loopback `port` on to `target`, which may be changed.

    A connection that carries the bytes `freeze_on`, in either direction, passes nothing from then on.
    """

    def __init__(self, target: int) -> None:
        self.target = target
        self.freeze_on: Optional[bytes] = None
        self.frozen = 0
        self._sockets: list[socket.socket] = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        while self._sockets:
            with contextlib.suppress(OSError), self._sockets.pop() as each:
                each.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._sockets.append(self._listener)
        self.cut()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(("127.0.0.1", self.target))
                except OSError:
                    near.close()
                    continue
                self._sockets += [near, far]
                for ends in (near, far), (far, near):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, origin: socket.socket, destination: socket.socket) -> None:
        with contextlib.suppress(OSError):
            destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := origin.recv(1 << 16):
                if self.freeze_on is not None and self.freeze_on in data:
                    self.frozen += 1
                    return
                destination.sendall(data)
        with contextlib.suppress(OSError):
            destination.shutdown(socket.SHUT_RDWR)

"""Databases without the extension to collect from, and a link to one that can be cut or frozen."""

import contextlib
import os
import socket
import subprocess
import threading
from pathlib import Path
from typing import Any, Callable, Optional

from .certificates import Authority
from .cluster import Cluster, Settings
from .database import Database, Session
from .system import setting, write_private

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
        self.db = cluster.create_database(options=options, extension=False)
        self._prepare()
        owner = f"{self.db.name}_owner"
        self.db.execute(f"CREATE ROLE {owner} LOGIN CREATEROLE")
        self.db.execute(f"ALTER DATABASE {self.db.name} OWNER TO {owner}")
        self.owner = self.db.connect(owner)
        self.owner.execute(script)
        self.login, publisher = f"{self.db.name}_collector", f"{self.db.name}_app"
        self.db.execute(f"CREATE ROLE {self.login} LOGIN PASSWORD %s IN ROLE webhooks_collector", PASSWORD)
        self.db.execute(f"CREATE ROLE {publisher} LOGIN IN ROLE webhooks_publisher")
        self.app: Session = self.db.connect(publisher)

    def _prepare(self) -> None:
        """What the database needs before the script."""

    def conninfo(self, **options: Any) -> str:
        options = {"host": "127.0.0.1", "port": self.cluster.port, "dbname": self.db.name, "user": self.login,
                   "password": PASSWORD, **options}
        return " ".join(f"{name}={value}" for name, value in options.items())

    def add_to(self, db: Database, name: str = "app", **options: Any) -> None:
        db.execute("SELECT webhooks.add_source(%s, %s, '10 ms')", name, self.conninfo(**options))

    def count(self) -> int:
        return self.db.value("SELECT count(*) FROM webhooks.outbox")

    def wait_empty(self, timeout: float = 20) -> None:
        self.db.wait("SELECT count(*) = 0 FROM webhooks.outbox WHERE refusal = ''", timeout=timeout)


def has_citus() -> bool:
    bindir = Path(os.environ.get("WEBHOOKS_SOURCE_BINDIR") or setting("WEBHOOKS_BINDIR"))
    libraries = subprocess.check_output([bindir / "pg_config", "--pkglibdir"], text=True).strip()
    return Path(libraries, "citus.so").exists()


class Citus(Source):
    """A source on a coordinator and two workers of its own, with the outbox distributed by tenant."""

    def __init__(self, script: str, **options: Any) -> None:
        with contextlib.ExitStack() as stack:
            settings = {"shared_preload_libraries": "citus", "wal_level": "logical"}
            coordinator, *self.workers = (stack.enter_context(source_server(settings, **options)) for _ in range(3))
            super().__init__(coordinator, script)
            self.owner.execute("SELECT create_distributed_table('webhooks.outbox', 'tenant', colocate_with => 'none')")
            self._servers = stack.pop_all()

    def _prepare(self) -> None:
        for db in self.db, *(worker.create_database(self.db.name, extension=False) for worker in self.workers):
            db.execute("CREATE EXTENSION citus")
        self.db.execute("SELECT citus_set_coordinator_host('127.0.0.1', %s)", self.cluster.port)
        for worker in self.workers:
            self.db.execute("SELECT citus_add_node('127.0.0.1', %s)", worker.port)

    def __enter__(self) -> "Citus":
        return self

    def __exit__(self, *_: object) -> None:
        self._servers.close()

    def move_shard(self, tenant: str, mode: str) -> None:
        """To the other worker."""
        self.db.execute("SELECT citus_move_shard_placement(%s, %s, %s, %s, %s, %s)", *self.db.row("""
            SELECT p.shardid, p.nodename AS here, p.nodeport AS here_port, n.nodename, n.nodeport
            FROM pg_dist_shard_placement p JOIN pg_dist_node n ON n.groupid > 0 AND n.nodeport <> p.nodeport
            WHERE p.shardid = get_shard_id_for_distribution_column('webhooks.outbox', %s)""", tenant), mode)


def wait_state(db: Database, state: str, name: str = "app") -> Any:
    """Returns the source's row of webhooks.sources."""
    db.wait("SELECT state = %s FROM webhooks.sources WHERE name = %s", state, name)
    return db.row("SELECT * FROM webhooks.sources WHERE name = %s", name)


def collector_pid(db: Database, other_than: Optional[int] = None) -> int:
    return db.wait("""SELECT pid FROM pg_stat_activity WHERE backend_type = 'webhooks collector'
                      AND datname = current_database() AND pid IS DISTINCT FROM %s""", other_than)


def ask_for_password(server: Cluster, authority: Authority, connection_type: str) -> None:
    """Turns TLS on, and admits TCP connections of that type in pg_hba.conf only by SCRAM."""
    certificate = authority.issue("localhost")
    write_private(server.data_dir / "pg_hba.conf",
                  f"local all all trust\n{connection_type} all all 127.0.0.1/32 scram-sha-256\n")
    server.set({"ssl": True, "ssl_cert_file": certificate.cert_file, "ssl_key_file": certificate.key_file})


class Link:
    """Passes connections from its own loopback `port` on to `target`, which may be changed.

    A connection that carries the bytes `freeze_on`, in either direction, passes nothing from then on. All
    else goes through `rewrite`.
    """

    def __init__(self, target: int) -> None:
        self.target = target
        self.freeze_on: Optional[bytes] = None
        self.frozen = 0
        self.rewrite: Callable[[bytes], bytes] = bytes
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
                destination.sendall(self.rewrite(data))
        with contextlib.suppress(OSError):
            destination.shutdown(socket.SHUT_RDWR)

"""The server and the receiver that every scenario shares."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
from harness import Cluster, Database, as_server_user, free_port

from bench.receiver import Receiver
from bench.workload import DOMAIN


def _output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT).stdout.strip()


@contextmanager
def _dns_server() -> Iterator[str]:
    """Every name under DOMAIN is 127.0.0.1. The tests' own server is too slow for a thousand at once."""
    port = free_port()
    command = ["dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file=", "--no-resolv",
               "--no-hosts", "--log-facility=/dev/null", "--bind-interfaces", "--listen-address=127.0.0.1",
               f"--port={port}", f"--local=/{DOMAIN}/", f"--address=/{DOMAIN}/127.0.0.1", "--local-ttl=60"]
    with subprocess.Popen(command, **as_server_user()) as server:
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.terminate()


class Stage:
    def __init__(self, runs: int, scale: float, settings: dict[str, str]) -> None:
        self.runs, self.scale, self.settings = runs, scale, settings
        self.scope = ExitStack()
        self._databases: list[Database] = []

    def __enter__(self) -> "Stage":
        with ExitStack() as stack:
            settings = {"webhooks.dns_servers": stack.enter_context(_dns_server()), **self.settings}
            self.cluster = stack.enter_context(Cluster(settings, durable=True))
            self.receiver = stack.enter_context(closing(Receiver()))
            self.has_pg_net = self.cluster.admin.value(
                "SELECT true FROM pg_available_extensions WHERE name = 'pg_net'")
            if self.has_pg_net:
                self.cluster.restart({"shared_preload_libraries": "webhooks,pg_net"})
            self.scope = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.scope.close()

    def count(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def seconds(self, full: float) -> float:
        return max(1, full * self.scale)

    @contextmanager
    def scoped(self) -> Iterator[None]:
        """Databases, contenders and settings made inside end with it."""
        outer = self.scope
        try:
            with ExitStack() as self.scope:
                yield
        finally:
            self.scope = outer

    def create_database(self, extension: bool) -> Database:
        database = self.cluster.create_database(extension=extension)
        self._databases.append(database)
        self.scope.callback(self._drop, database)
        return database

    def _drop(self, database: Database) -> None:
        self._databases.remove(database)
        database.close()
        self.cluster.admin.execute(f"DROP DATABASE {database.name} WITH (FORCE)")

    def override(self, settings: dict[str, str]) -> None:
        self.scope.callback(self.cluster.set, dict.fromkeys(settings))
        self.cluster.set(settings)

    def settle(self) -> None:
        """Finishes the clean-up after one run, which would otherwise fall on the next."""
        for database in self._databases:
            database.execute("VACUUM")
        self.cluster.admin.execute("CHECKPOINT")

    def stock_wal(self) -> None:
        """Leaves spare WAL files, as a server has under a lasting load. Making one stops every commit."""
        admin = self.cluster.admin
        spare = """SELECT count(*) FROM pg_ls_waldir()
                   WHERE name > pg_walfile_name(pg_current_wal_insert_lsn())"""
        admin.execute("CHECKPOINT")
        if admin.value(spare) < 56:
            for _ in range(64):
                admin.execute("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()")
            admin.execute("CHECKPOINT")

    def wal_position(self) -> int:
        return int(self.cluster.admin.value("SELECT pg_current_wal_insert_lsn() - '0/0'"))

    def describe(self) -> dict[str, str]:
        models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
        file_system = _output("stat", "--file-system", "--format=%T", self.cluster.dir)
        changed = ", ".join(f"{name} = {value}" for name, value in self.settings.items())
        return {
            "Machine": f"{len(os.sched_getaffinity(0))} cores of {models[0]}, "
                       f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {file_system}",
            "Software": f"PostgreSQL {self.cluster.admin.value('SHOW server_version').split()[0]}, "
                        f"libcurl {_output('pkg-config', '--modversion', 'libcurl')}, "
                        f"{_output('nginx', '-v').split()[2]}, "
                        f"Node.js {_output('node', '--version')}",
            "Settings": changed or "defaults",
            "Runs": f"{self.runs}, at a scale of {self.scale:g}",
        }

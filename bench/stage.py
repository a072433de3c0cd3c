"""The servers and the receiver that every scenario shares."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
from harness import Cluster, Database, as_server_user, free_port

from bench.receiver import Receiver
from bench.workload import DOMAIN

RELEASE = "0.1.0"  # the version of LAST_RELEASE in scripts/lib/common.sh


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


class Server:
    """A cluster with the benchmark's settings. It lasts until the stage's current scope ends."""

    def __init__(self, stage: "Stage", release: bool = False, copy_of: Cluster | None = None) -> None:
        """It has this tree's extension, or the last `release`. A cluster to copy must be stopped."""
        self.stage, self.name = stage, RELEASE if release else "webhooks"
        self.databases: list[Database] = []
        bindir = Path(os.environ["BENCH_RELEASE_BINDIR"]) if release else None
        self.cluster = stage.scope.enter_context(Cluster({"webhooks.dns_servers": stage.dns_address, **stage.settings},
                                                         durable=True, bindir=bindir, start=False))
        if copy_of:
            shutil.rmtree(self.cluster.data_dir)
            subprocess.run(["cp", "-a", copy_of.data_dir, self.cluster.data_dir], check=True)
            self.cluster.write_keyring(copy_of.master_key)
            os.sync()
        self.cluster.start()
        stage.servers.append(self)
        stage.scope.callback(stage.servers.remove, self)

    def open_database(self, name: str) -> Database:
        self.databases.append(self.cluster.database(name))
        return self.databases[-1]

    def create_database(self, extension: bool) -> Database:
        database = self.cluster.create_database(extension=extension)
        self.databases.append(database)
        self.stage.scope.callback(self._drop, database)
        return database

    def _drop(self, database: Database) -> None:
        self.databases.remove(database)
        database.close()
        self.cluster.admin.execute(f"DROP DATABASE {database.name} WITH (FORCE)")

    def override(self, settings: dict[str, str]) -> None:
        self.stage.scope.callback(self.cluster.set, dict.fromkeys(settings))
        self.cluster.set(settings)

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


class Stage:
    def __init__(self, runs: int, scale: float, settings: dict[str, str]) -> None:
        self.runs, self.scale, self.settings = runs, scale, settings
        self.scope = self._whole_run = ExitStack()
        self.servers: list[Server] = []

    def __enter__(self) -> "Stage":
        with self.scope:
            self.dns_address = self.scope.enter_context(_dns_server())
            self.receiver = self.scope.enter_context(closing(Receiver()))
            self.server, self.release = Server(self), Server(self, release=True)
            self.cluster = self.server.cluster
            self.has_pg_net = self.cluster.admin.value(
                "SELECT true FROM pg_available_extensions WHERE name = 'pg_net'")
            if self.has_pg_net:
                self.cluster.restart({"shared_preload_libraries": "webhooks,pg_net"})
            self.scope = self._whole_run = self.scope.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.scope.close()

    def count(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def seconds(self, full: float) -> float:
        return max(1, full * self.scale)

    @contextmanager
    def scoped(self) -> Iterator[None]:
        """Servers, databases, contenders and settings made inside end with it."""
        outer = self.scope
        try:
            with ExitStack() as self.scope:
                yield
        finally:
            self.scope = outer

    @contextmanager
    def lasting(self) -> Iterator[None]:
        """What is made inside lasts for the whole run."""
        outer, self.scope = self.scope, self._whole_run
        try:
            yield
        finally:
            self.scope = outer

    def settle(self) -> None:
        """Finishes the clean-up after one run, which would otherwise fall on the next."""
        for server in self.servers:
            if server.cluster.process:
                for database in server.databases:
                    database.execute("VACUUM")
                server.cluster.admin.execute("CHECKPOINT")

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
            "Key exchange": self.receiver.key_exchange(),
            "Settings": changed or "defaults",
            "Runs": f"{self.runs}, at a scale of {self.scale:g}",
        }

"""Other programs that a database lives with: pg_repack, PgBouncer, a logical subscriber, and a clock that is set."""

import contextlib
import functools
import glob
import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import Iterator, Optional

from .cluster import Cluster
from .database import Database
from .system import as_server_user, free_port, scratch_dir, setting, write_private
from .waiting import TIMEOUT, wait_until


def has_repack() -> bool:
    return (Path(setting("WEBHOOKS_BINDIR")) / "pg_repack").exists()


def repack(db: Database, *options: str) -> None:
    """Of the whole database, unless the options name tables."""
    db.execute("CREATE EXTENSION IF NOT EXISTS pg_repack")
    try:
        db.cluster.run("pg_repack", "-d", db.name, *options)
    except RuntimeError as error:
        # pg_repack limits its wait for a lock with statement_timeout, and gives up if that fires just too late.
        if "query was: RESET statement_timeout" not in str(error):
            raise
        db.cluster.run("pg_repack", "-d", db.name, *options)


@contextlib.contextmanager
def pgbouncer(db: Database, role: str, *settings: str) -> Iterator[tuple[Path, int]]:
    """In transaction mode, with one server connection. Gives its socket's folder and its port."""
    folder, port = scratch_dir(), free_port()
    write_private(folder / "users", f'"{role}" ""\n')
    config = write_private(folder / "pgbouncer.ini", "\n".join([
        "[databases]", f"{db.name} = host={db.cluster.dir} port={db.cluster.port}",
        "[pgbouncer]", f"unix_socket_dir = {folder}", f"listen_port = {port}", "auth_type = trust",
        f"auth_file = {folder}/users", "pool_mode = transaction", "default_pool_size = 1", *settings, ""]))
    program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
    with subprocess.Popen([program, "-q", config], stdin=subprocess.DEVNULL, **as_server_user()) as process:
        try:
            wait_until((folder / f".s.PGSQL.{port}").exists)
            yield folder, port
        finally:
            process.kill()


def tables(db: Database) -> list[str]:
    return db.column("""SELECT oid::regclass::text FROM pg_class
                        WHERE relnamespace = 'webhooks'::regnamespace AND relkind = 'r' ORDER BY relname""")


@functools.cache
def _plain_select() -> Path:
    """A library that takes select() past libfaketime, which stops faking for as long as that call lasts.

    PostgreSQL 15 forks background workers in a signal handler during select(), so they would never be faked.
    """
    library = scratch_dir("select") / "select.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-x", "c", "-o", library, "-"], check=True, text=True, input="""
        int __select(int, void*, void*, void*, void*);
        int select(int n, void* r, void* w, void* e, void* t) { return __select(n, r, w, e, t); }""")
    library.chmod(0o755)
    return library


class FakeClock:
    """The wall clock of a cluster that is given `environment`. The monotonic clock is left alone."""

    def __init__(self) -> None:
        self._file = scratch_dir("clock") / "offset"
        self.set(0)
        self.environment = {
            "LD_PRELOAD": f"{_plain_select()} {self.library()}", "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1", "DONT_FAKE_MONOTONIC": "1", "FAKETIME_DISABLE_SHM": "1", "NO_FAKE_STAT": "1"}

    @staticmethod
    def library() -> Optional[str]:
        """None if it is missing, or if a sanitizer must be the first library loaded."""
        found = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
        return found[0] if found and "WEBHOOKS_PRELOAD" not in os.environ else None

    def set(self, offset: int) -> None:
        """In seconds from the real time."""
        self.offset = offset
        write_private(self._file, f"{offset:+}\n")

    def time(self) -> float:
        return time.time() + self.offset


class Replica:
    """A database in `cluster` that subscribes to all tables of `source`, which needs wal_level = logical."""

    def __init__(self, source: Database, cluster: Cluster, *, extension: bool = True) -> None:
        self.source, self.db = source, cluster.create_database(extension=extension)
        cluster.write_keyring(source.cluster.master_key)
        cluster.set({"wal_retrieve_retry_interval": "100 ms"})

    def subscribe(self, publication: str = "ALL TABLES") -> None:
        self.source.execute(f"CREATE PUBLICATION everything FOR {publication}")
        self.db.execute("CREATE SUBSCRIPTION everything CONNECTION %s PUBLICATION everything", self.source.dsn)

    def wait_copied(self, timeout: float = 60) -> None:
        self.db.wait("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel", timeout=timeout)

    def wait_caught_up(self, timeout: float = TIMEOUT) -> None:
        self.source.wait("SELECT bool_and(write_lsn >= %s) FROM pg_stat_replication",
                         self.source.value("SELECT pg_current_wal_lsn()"), timeout=timeout)

    def differences(self) -> list[str]:
        """The subscribed tables whose rows are not those of the source."""
        digest = "SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {} t"
        return [table for table in self.db.column("SELECT srrelid::regclass::text FROM pg_subscription_rel")
                if self.db.row(digest.format(table)) != self.source.row(digest.format(table))]

    def wait_equal(self, timeout: float = TIMEOUT) -> None:
        try:
            wait_until(lambda: not self.differences(), timeout)
        except TimeoutError:
            raise TimeoutError(f"the replica differs in {self.differences()}") from None

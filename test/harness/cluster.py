"""A throwaway PostgreSQL cluster."""

import base64
import contextlib
import itertools
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any, Iterator, Optional

import psutil
import psycopg
from psycopg import sql

from .certificates import Authority
from .database import Database, Session
from .dns import DnsServer
from .system import as_server_user, free_port, give_to_server, scratch_dir, setting, write_private
from .waiting import TIMEOUT, wait_until

Settings = dict[str, Any]

STOP_SIGNALS = {"smart": signal.SIGTERM, "fast": signal.SIGINT, "immediate": signal.SIGQUIT}
CRASH = re.compile(rb"terminating any other active server processes|\(PID \d+\) was terminated by signal"
                   rb"|PANIC: |^TRAP: ", re.MULTILINE)
SANITIZER_REPORT = re.compile(rb"ERROR: \w+Sanitizer|: runtime error: ")


class ServerCrashed(AssertionError):
    pass


def new_master_key() -> str:
    return base64.b64encode(os.urandom(32)).decode()


def _text(value: Any) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


class Cluster:
    """Started on creation. It listens on a Unix socket in its own folder, where any role may log in.

    `settings` go into postgresql.conf, and None there removes one of the harness's own. `durable` keeps
    fsync on. `environment` is added to the server's. `bindir` names another installation. With `pid_1`
    the server is process 1 of a PID namespace, as in a container, which needs root.

    Destroying it raises ServerCrashed if the server has crashed outside a `may_crash` block.
    """

    def __init__(self, settings: Optional[Settings] = None, *, durable: bool = False,
                 environment: Optional[dict[str, str]] = None, bindir: Optional[Path] = None,
                 start: bool = True, standby_of: Optional["Cluster"] = None, pid_1: bool = False) -> None:
        self.bindir = Path(bindir or setting("WEBHOOKS_BINDIR"))
        self.dir = scratch_dir("pg")
        self.data_dir, self.log_file, self.keyring_file = (self.dir / n for n in ("data", "log", "keyring"))
        self.port = free_port()
        self.environment = environment or {}
        self.pid_1 = pid_1
        self.dns = DnsServer()
        self.process: Optional[subprocess.Popen] = None
        self.admin = Database(self, "postgres")
        self._databases = [self.admin]
        self._numbers = itertools.count(1)
        self._log_start = 0
        self._log_checked = 0
        self._crashes_allowed: list[range] = []  # offsets in the log
        self.log_file.touch()
        give_to_server(self.log_file)
        self.master_key: str = standby_of.master_key if standby_of else new_master_key()
        self.write_keyring(self.master_key)
        self.settings: Settings = {
            "listen_addresses": "", "port": self.port, "unix_socket_directories": self.dir,
            "fsync": durable, "max_prepared_transactions": 20, "max_worker_processes": 24,
            "log_line_prefix": "%m [%p] %b: ", "timezone": "UTC", "shared_preload_libraries": "webhooks",
            "webhooks.keyring_file": self.keyring_file, "webhooks.allow_loopback": True,
            "webhooks.ca_file": Authority.default().ca_file, "webhooks.dns_servers": self.dns.address,
            **(settings or {})}
        if standby_of:
            self.run("pg_basebackup", "-d", standby_of.dsn(), "-D", self.data_dir, "-R", "-c", "fast", "-N")
        else:
            self.run("initdb", "-D", self.data_dir, "-U", "postgres", "-A", "trust", "-E", "UTF8",
                     "--locale=C.UTF-8", "--no-sync")
        if start:
            self.start()

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def dsn(self, database: str = "postgres") -> str:
        return psycopg.conninfo.make_conninfo(host=str(self.dir), port=self.port, dbname=database,
                                              user="postgres")

    def client_environment(self) -> dict[str, str]:
        """Points libpq programs at this cluster, and at no other."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        return {**inherited, "PGHOST": str(self.dir), "PGPORT": str(self.port), "PGUSER": "postgres",
                "LC_ALL": "C.UTF-8", "HOME": str(self.dir)}  # libpq fails on a home that it may not enter

    def run(self, program: str, *arguments: Any, input: Optional[str] = None) -> str:
        """Runs one of PostgreSQL's programs as the server's user, in `dir`, and returns its output."""
        user: dict[str, Any] = {**as_server_user(), "cwd": self.dir}
        done = subprocess.run([self.bindir / program, *map(str, arguments)], input=input, text=True,
                              capture_output=True, env=self.client_environment(), **user)
        if done.returncode:
            raise RuntimeError(f"{program} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def start(self, settings: Optional[Settings] = None) -> None:
        self.settings.update(settings or {})
        write_private(self.data_dir / "postgresql.conf", "".join(
            "{} = '{}'\n".format(name, _text(value).replace("\\", "\\\\").replace("'", "''"))
            for name, value in self.settings.items() if value is not None))
        runtimes = os.environ.get("WEBHOOKS_PRELOAD")  # from scripts/sanitize
        preload = {"LD_PRELOAD": runtimes, "ASAN_OPTIONS": "detect_leaks=0"} if runtimes else {}
        command: list[Any] = [self.bindir / "postgres", "-D", self.data_dir]
        user = as_server_user()
        if self.pid_1:
            command = ["unshare", "--pid", "--fork", f"--setuid={user['user']}", f"--setgid={user['group']}", *command]
            user = {"cwd": "/"}
        self._note_exit()
        with self.log_file.open("ab") as log:
            # In its own session, so that Ctrl-C in psql does not reach it.
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log,
                stderr=log, env={**self.client_environment(), **preload, **self.environment},
                start_new_session=True, **user)
        self.wait_ready()

    def wait_ready(self) -> None:
        """Waits until the server takes connections. Call it after a crash too: sessions then reconnect."""
        def ready() -> bool:
            if not self.process or self.process.poll() is not None:
                raise RuntimeError(f"the server is not running:\n{self.log()}")
            return psycopg.pq.PGconn.ping(self.dsn().encode()) == psycopg.pq.Ping.OK

        self._disconnect()
        wait_until(ready, 60, "the server to start")

    def stop(self, mode: str = "fast", timeout: float = 60) -> None:
        self._disconnect()
        if self.process and self.process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                self.postmaster().send_signal(STOP_SIGNALS[mode])
            self.process.wait(timeout)
        self._note_exit()

    def postmaster(self) -> psutil.Process:
        assert self.process
        started = psutil.Process(self.process.pid)
        return next(iter(started.children()), started) if self.pid_1 else started

    def _note_exit(self) -> None:
        """Forgets a postmaster that has ended. One that was killed could not log that itself."""
        if self.process and (status := self.process.poll()) is not None:
            if status < 0:
                with self.log_file.open("a") as log:
                    print(f"postmaster (PID {self.process.pid}) was terminated by signal {-status}", file=log)
            self.process = None

    def restart(self, settings: Optional[Settings] = None, mode: str = "fast") -> None:
        self.stop(mode)
        self.start(settings)

    def destroy(self) -> None:
        self.stop("immediate")
        self.dns.close()
        try:
            self.check_no_crash()
        finally:
            shutil.rmtree(self.dir, ignore_errors=True)

    @contextlib.contextmanager
    def may_crash(self) -> Iterator[None]:
        """For a test that crashes the server on purpose. The block must last until the crash is in the log."""
        start = self.log_file.stat().st_size
        try:
            yield
        finally:
            self._note_exit()
            self._crashes_allowed.append(range(start, self.log_file.stat().st_size))

    def check_no_crash(self) -> None:
        """Raises ServerCrashed for a crash or a sanitizer's report that has been logged since the last check."""
        with self.log_file.open("rb") as file:
            start = file.seek(self._log_checked)
            log = file.read()
        self._log_checked += len(log)
        unasked = (found for found in CRASH.finditer(log)
                   if not any(start + found.start() in allowed for allowed in self._crashes_allowed))
        if found := SANITIZER_REPORT.search(log) or next(unasked, None):
            raise ServerCrashed(log[max(found.start() - 2000, 0):found.end() + 4000].decode(errors="replace"))

    def _disconnect(self) -> None:
        for database in self._databases:
            database.close()

    def set(self, settings: Settings) -> None:
        """ALTER SYSTEM and a reload. None returns to the value that the cluster started with."""
        for name, value in settings.items():
            change = "RESET {0}" if value is None else "SET {0} = {1}"
            self.admin.execute(sql.SQL(f"ALTER SYSTEM {change}").format(sql.SQL(name), _text(value)))
        self.reload()

    def reload(self) -> None:
        """Returns once every process has been signalled, which the postmaster does before it next forks."""
        def loaded_at() -> Any:
            with Session(self.dsn()) as session:
                return session.value("SELECT pg_conf_load_time()")

        before = loaded_at()
        self.admin.execute("SELECT pg_reload_conf()")
        wait_until(lambda: loaded_at() > before, what="the reload")

    def write_keyring(self, *keys: str) -> None:
        """Replaces the keyring file, without a reload."""
        write_private(self.keyring_file, "".join(f"{key}\n" for key in keys))

    def log(self, offset: int = 0) -> str:
        """The server's log since it was created or last reset, or from a later offset in its file."""
        with self.log_file.open("rb") as log:
            log.seek(max(offset, self._log_start))
            return log.read().decode(errors="replace")

    def wait_log(self, text: str, timeout: float = TIMEOUT) -> None:
        wait_until(lambda: text in self.log(), timeout, f"{text!r} in the log")

    def database(self, name: str) -> Database:
        """A session in a database that exists."""
        self._databases.append(Database(self, name))
        return self._databases[-1]

    def create_database(self, name: str = "", *, options: str = "", extension: bool = True) -> Database:
        name = name or f"db{next(self._numbers)}"
        self.admin.execute(sql.SQL("CREATE DATABASE {} {}").format(sql.Identifier(name), sql.SQL(options)))
        database = self.database(name)
        if extension:
            database.execute("CREATE EXTENSION webhooks")
        return database

    def create_role(self, *member_of: str) -> str:
        """Returns the name of a new role that can log in."""
        name = f"role{next(self._numbers)}"
        membership = f"IN ROLE {', '.join(member_of)}" if member_of else ""
        self.admin.execute(f"CREATE ROLE {name} LOGIN {membership}")
        return name

    def promote(self) -> None:
        self.admin.execute("SELECT pg_promote()")

    def reset(self) -> None:
        """Drops databases and roles, and restores the settings, the keyring and the DNS server."""
        self._disconnect()
        del self._databases[1:]
        for gid, name in self.admin.rows("SELECT gid, database FROM pg_prepared_xacts"):
            with Session(self.dsn(name)) as session:
                session.execute("ROLLBACK PREPARED %s", gid)
        for statement in self.admin.column("""
                SELECT format('DROP DATABASE %I WITH (FORCE)', datname) FROM pg_database WHERE oid >= 16384
                UNION ALL
                SELECT format('DROP OWNED BY %1$I; DROP ROLE %1$I', rolname) FROM pg_roles
                WHERE oid >= 16384 AND NOT starts_with(rolname, 'webhooks_')"""):
            self.admin.execute(statement)
        self.dns.reset()
        self.write_keyring(self.master_key)
        self.admin.execute("ALTER SYSTEM RESET ALL")
        self.reload()
        self._log_start = self.log_file.stat().st_size

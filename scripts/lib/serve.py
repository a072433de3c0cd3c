"""Runs a lasting PostgreSQL with the extension, and webhooks_server beside it, until it is told to stop.

`make serve` and the container image both start here. It finds the programs on PATH.
"""

import argparse
import base64
import contextlib
import fcntl
import hashlib
import os
import pwd
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import serve_demo

DATABASE = "webhooks"

# The socket is in a folder that only this user can enter. Over TCP, only the application's role gets in.
ACCESS = "local all all trust\nhost webhooks app all scram-sha-256\n"

SET_UP = """
CREATE EXTENSION webhooks;
INSERT INTO webhooks.tenants (tenant, policy) VALUES ('*', 'patient');
CREATE ROLE api LOGIN IN ROLE webhooks_api;
CREATE ROLE app LOGIN PASSWORD :'password' IN ROLE webhooks_publisher, webhooks_manager;
"""

told_to_stop = threading.Event()


class Stop(Exception):
    pass


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="serve", description=(__doc__ or "").split("\n")[0],
        epilog="WEBHOOKS_SOURCE names a database to collect events from. webhooks_server reads its own variables.")
    parser.add_argument("--demo", action="store_true", help="add sample tenants and traffic, in a database apart")
    parser.add_argument("--data", type=Path, default=os.environ.get("WEBHOOKS_DATA") or None,
                        help="where the data stays (WEBHOOKS_DATA; ~/.local/share/webhooks, or /var/lib/webhooks)")
    parser.add_argument("--host", default=os.environ.get("WEBHOOKS_HOST") or "127.0.0.1",
                        help="the address that both servers listen on (WEBHOOKS_HOST; 127.0.0.1)")
    parser.add_argument("--port", type=int, default=8071, help="of the API and the portal (8071)")
    parser.add_argument("--database-port", type=int, default=5471, help="of PostgreSQL (5471)")
    return parser.parse_args()


def enter_folder(options: argparse.Namespace) -> Path:
    """Makes the data's folder, and gives up root, which PostgreSQL refuses to run as."""
    is_root = os.geteuid() == 0
    top = (options.data or (Path("/var/lib") if is_root else Path.home() / ".local/share") / "webhooks").resolve()
    folder = top / ("demo" if options.demo else "main")
    top.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if is_root:
        try:
            user = pwd.getpwnam("postgres")
        except KeyError:
            sys.exit("error: there is no user named postgres; start this as an ordinary user")
        os.chown(folder, user.pw_uid, user.pw_gid)
        os.setgroups([])
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
        os.environ["HOME"] = str(folder)
    os.umask(0o077)
    # The lock ends with this process, however that ends.
    try:
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        sys.exit(f"error: another server is using {folder}")
    return folder


def write(path: Path, text: str) -> None:
    """After a crash the file is whole or absent. The database must never outlast its master key."""
    draft = path.with_suffix(".new")
    with draft.open("w") as file:
        print(text, file=file, flush=True)
        os.fsync(file.fileno())
    draft.replace(path)


def sql(script: str, database: str = DATABASE, **variables: str) -> str:
    """Runs the script as the superuser. Its variables pass through the environment, which other users cannot read."""
    header = "".join(f"\\getenv {name} SQL_{name}\n" for name in variables)
    environment = os.environ | {f"SQL_{name}": value for name, value in variables.items()}
    return subprocess.run(["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-d", database], input=header + script, text=True,
                          stdout=subprocess.PIPE, check=True, env=environment).stdout.strip()


@contextlib.contextmanager
def running(command: list[str], stop_signal: int) -> Iterator["subprocess.Popen[str]"]:
    # In a session of its own, Ctrl-C does not reach it, and so the servers stop in order.
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace",
                               start_new_session=True)
    try:
        yield process
    finally:
        process.send_signal(stop_signal)
        process.wait()


def await_log(process: "subprocess.Popen[str]", name: str, sign: str) -> str:
    """Returns the rest of the line that holds the sign. What the process logs afterwards is passed on."""
    assert process.stderr
    earlier = ""
    for line in process.stderr:
        if sign in line:
            # PostgreSQL reports an orderly stop as FATAL, which would only alarm.
            later = (each for each in process.stderr if not told_to_stop.is_set())
            threading.Thread(target=sys.stderr.writelines, args=[later]).start()
            return line.partition(sign)[2].strip()
        earlier += line
    sys.exit(f"{earlier}error: {name} did not start")


def create_cluster(folder: Path) -> None:
    if not (folder / "master.key").exists():
        write(folder / "master.key", base64.b64encode(secrets.token_bytes(32)).decode())
    draft = folder / "postgres.new"
    shutil.rmtree(draft, ignore_errors=True)
    subprocess.run(["initdb", "-D", draft, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "-k"],
                   stdout=subprocess.DEVNULL, check=True, cwd=folder)
    write(draft / "pg_hba.conf", ACCESS)
    draft.rename(folder / "postgres")


def prepare_database(folder: Path, source: str) -> None:
    """Does whatever an earlier start has left undone, and updates the extension."""
    if not sql(f"SELECT 1 FROM pg_database WHERE datname = '{DATABASE}'", "postgres"):
        sql(f"CREATE DATABASE {DATABASE}", "postgres")
    if not sql("SELECT 1 FROM pg_extension WHERE extname = 'webhooks'"):
        password = secrets.token_urlsafe(24)
        write(folder / "app.password", password)
        sql(f"BEGIN; {SET_UP} COMMIT;", password=password)
    sql("SET client_min_messages = warning; ALTER EXTENSION webhooks UPDATE")
    if not (folder / "api.token").exists():
        write(folder / "api.token", sql(f"SELECT webhooks.create_token('api-{secrets.token_hex(4)}')"))

    # The stored connection string cannot be read back, so its hash tells whether it has changed.
    mark, digest = folder / "source.hash", hashlib.sha256(source.encode()).hexdigest() if source else ""
    if digest != (mark.read_text().strip() if mark.exists() else ""):
        sql("BEGIN; SELECT webhooks.remove_source(name) FROM webhooks.sources WHERE name = 'main';"
            "SELECT webhooks.add_source('main', :'source') WHERE :'source' <> ''; COMMIT;", source=source)
        write(mark, digest)


def serve(options: argparse.Namespace, stack: contextlib.ExitStack) -> None:
    folder = enter_folder(options)
    source = os.environ.pop("WEBHOOKS_SOURCE", "").strip()
    # Nothing of the user's own PostgreSQL settings may lead to another server.
    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]
    os.environ.update(PGHOST=str(folder), PGPORT=str(options.database_port), PGUSER="postgres", LC_ALL="C.UTF-8")
    if not (folder / "postgres").exists():
        create_cluster(folder)

    settings = {"listen_addresses": options.host, "unix_socket_directories": f'"{folder}"',
                "log_checkpoints": "off", "shared_preload_libraries": "webhooks",
                "webhooks.keyring_file": folder / "master.key",
                **({"webhooks.allow_loopback": "on"} if options.demo else {})}
    postgres = stack.enter_context(running(
        ["postgres", "-D", str(folder / "postgres"), *(f"-c{name}={value}" for name, value in settings.items())],
        signal.SIGINT))
    await_log(postgres, "PostgreSQL", "database system is ready to accept connections")
    # A demo's receivers are not to get real events.
    prepare_database(folder, "" if options.demo else source)

    host = f"[{options.host}]" if ":" in options.host else options.host
    if options.demo:
        os.environ.setdefault("WEBHOOKS_PORTAL_NAME", "Demo Shop")
    server = stack.enter_context(running(
        ["webhooks_server", "--listen", f"{host}:{options.port}", "--database", f"dbname={DATABASE} user=api"],
        signal.SIGTERM))
    url = await_log(server, "webhooks_server", "listening on ").replace("0.0.0.0", "127.0.0.1").replace("[::]", "[::1]")
    public_url = os.environ.get("WEBHOOKS_PUBLIC_URL", "").strip().rstrip("/") or url

    # The link is printed, and may end up in a log, so it works only for a while.
    name = f"console-{time.strftime('%Y%m%d')}-{secrets.token_hex(2)}"
    token = sql("SELECT webhooks.create_token(:'name', expires_at => now() + interval '12 hours')", name=name)
    lines = {"Console": f"{public_url}/portal#token={token}"}
    if options.demo:
        demo = stack.enter_context(serve_demo.Demo(url, (folder / "api.token").read_text().strip()))
        lines["A customer's portal"] = demo.portal_link()
    lines |= {
        "API": f"{public_url}/api/v1, with the token in {folder}/api.token",
        "Publish in SQL": f"postgresql://app@{url.split('/')[2].rpartition(':')[0]}:{options.database_port}/{DATABASE}"
                          f", with the password in {folder}/app.password",
        "Superuser": f"psql -h {shlex.quote(str(folder))} -p {options.database_port} -U postgres {DATABASE}"}
    print("\n" + "".join(f"{name + ':':21}{text}\n" for name, text in lines.items()) +
          f"\nCtrl-C stops it. The data, and the master key to back up with it, stay in {folder}.", flush=True)

    # As a container's first process this inherits orphans, and so it waits for any child.
    names = {postgres.pid: "PostgreSQL", server.pid: "webhooks_server"}
    while (ended := os.wait()[0]) not in names:
        pass
    sys.exit(f"error: {names[ended]} has stopped")


def main() -> None:
    def stop(*_: object) -> None:
        # Ctrl-C comes from both the terminal and the calling script, and the second must not cut the stop short.
        if not told_to_stop.is_set():
            told_to_stop.set()
            raise Stop

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, stop)
    try:
        with contextlib.suppress(Stop), contextlib.ExitStack() as stack:
            serve(parse_options(), stack)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

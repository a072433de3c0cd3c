"""As process 1, the postmaster inherits every orphan, and takes an untidy death of one for a crash."""

import contextlib
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness import wait_until
from harness.specimen import readiness

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or subprocess.run(["unshare", "--pid", "--fork", "true"], capture_output=True).returncode != 0,
    reason="this run has no right to make a PID namespace")

# Four processes that never end: in the shell's group, in a session of their own, and a daemon's child.
BROOD = "sleep 600 & setsid sleep 600 & (setsid sh -c 'sleep 600 & sleep 600; exit 3' &) ;"
HANGS = f"{BROOD} X=1 sleep 601; exit 3"


@pytest.fixture
def db(make_cluster):
    return make_cluster(pid_1=True).create_database()


def running(cluster, *names):
    """The server's descendants that have one of these names."""
    found = []
    for process in cluster.postmaster().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.name() in names:
                found.append(process)
    return found


def use_command(db, command):
    db.cluster.set({"webhooks.keyring_file": "", "webhooks.keyring_command": command})


def wait_sleepers(db, count):
    wait_until(lambda: len(running(db.cluster, "sleep")) == count, what=f"{count} sleeping processes")


def outer_process(db, inner_pid):
    """The server's own process ids are those of its namespace."""
    for process in db.cluster.postmaster().children(recursive=True):
        with contextlib.suppress(OSError), open(f"/proc/{process.pid}/status") as status:
            if any(line.startswith("NSpid") and line.split()[-1] == str(inner_pid) for line in status):
                return process
    raise AssertionError(f"no process {inner_pid}")


def check_nothing_is_left(db):
    db.cluster.set({"webhooks.keyring_file": None, "webhooks.keyring_command": None})
    wait_until(lambda: not running(db.cluster, "sleep", "sh", "webhooks_reaper"))
    wait_until(lambda: readiness(db) == {})
    db.cluster.check_no_crash()


def test_a_command_that_times_out(db, receiver):
    use_command(db, HANGS)
    wait_sleepers(db, 5)
    assert "timed out" in db.error("SELECT webhooks.subscribe(%s)", receiver.url).message_primary
    wait_until(lambda: "timed out" in readiness(db).get("keyring", ""))
    check_nothing_is_left(db)


def test_a_command_whose_caller_goes_away(db, receiver):
    use_command(db, HANGS)
    wait_sleepers(db, 5)
    for end in ("pg_cancel_backend", "pg_terminate_backend"):
        session = db.connect()
        pid = session.value("SELECT pg_backend_pid()")
        with ThreadPoolExecutor() as pool:
            call = pool.submit(session.error, "SELECT webhooks.subscribe(%s)", receiver.url)
            wait_sleepers(db, 10)
            db.execute(f"SELECT {end}(%s)", pid)
            call.result()
        wait_sleepers(db, 5)

    for end_the_workers_command in (db.restart_worker, db.cluster.reload):
        old = running(db.cluster, "sleep")
        end_the_workers_command()
        wait_until(lambda: not any(process.is_running() for process in old))
        wait_sleepers(db, 5)
    db.cluster.restart()
    check_nothing_is_left(db)


def test_a_command_that_ends_and_leaves_processes_behind(db, receiver):
    use_command(db, f"{BROOD} (sh -c 'exit 3' &); sleep 0.1; cat {db.cluster.keyring_file}")
    db.subscribe(receiver.url)
    db.publish()
    receiver.wait()
    for ending, complaint in {"exit 3": "exit code 3", "kill -9 0": "exit code 137", "yes": "64 kB"}.items():
        use_command(db, f"{BROOD} sleep 0.1; {ending}")
        assert complaint in db.connect().error("SELECT webhooks.subscribe(%s)", receiver.url).message_primary
    check_nothing_is_left(db)


def test_a_crash_is_not_followed_by_another(db):
    use_command(db, HANGS)
    wait_sleepers(db, 5)
    sender, old = outer_process(db, db.sender_pid()), running(db.cluster, "sleep")
    sender.suspend()
    with db.cluster.may_crash():
        outer_process(db, db.worker_pid()).kill()
        db.cluster.wait_log("reinitializing")
        db.cluster.wait_ready()
    sender.resume()
    wait_until(lambda: not any(process.is_running() for process in [sender, *old]))
    check_nothing_is_left(db)


def test_the_end_of_a_sender(db, receiver):
    for number in (signal.SIGKILL, signal.SIGSEGV):
        pid = db.sender_pid()
        outer_process(db, pid).send_signal(number)
        db.sender_pid(other_than=pid)

    stopped = outer_process(db, db.sender_pid())
    stopped.suspend()
    db.restart_worker()
    assert not stopped.is_running()

    session = db.connect()
    session.execute("BEGIN; SELECT webhooks.check_url(%s)", receiver.url)
    backend = session.value("SELECT pg_backend_pid()")
    [stopped] = outer_process(db, backend).children()
    stopped.suspend()
    db.execute("SELECT pg_terminate_backend(%s, 10000)", backend)
    assert not stopped.is_running()
    check_nothing_is_left(db)

"""The machine changes under a busy sender: its name files are replaced, or its clock is stepped.

Each server here runs in a mount namespace with an /etc of its own, which needs root.
"""

import ctypes
import glob
import os
import random
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import Reply, scratch_dir, wait_until
from harness.dns import DnsServer
from sending import Endpoint, outcome

CLONE_NEWNS = 0x20000


@pytest.fixture
def inside(cleanup):
    """Calls a function in a thread that has the namespace. Programs that it starts inherit it."""
    thread = cleanup.enter_context(ThreadPoolExecutor(1))

    def call(function, *arguments, **options):
        return thread.submit(function, *arguments, **options).result()

    if call(ctypes.CDLL(None).unshare, CLONE_NEWNS) != 0:
        pytest.skip("making a mount namespace needs root")
    layers = scratch_dir("etc")
    script = f"""mount --make-rprivate / && mount -t tmpfs tmpfs {layers} && mkdir -m 755 {layers}/new {layers}/work &&
                 mount -t overlay overlay -o lowerdir=/etc,upperdir={layers}/new,workdir={layers}/work /etc"""
    if call(subprocess.run, script, shell=True).returncode != 0:
        pytest.skip("this system cannot mount an overlay")
    return call


def replace(path, text):
    draft = Path(f"{path}.new")
    draft.write_text(text)
    draft.chmod(0o644)
    draft.replace(path)


def send_until(endpoint, address):
    """Keeps the sender busy. Every event must succeed at its first attempt."""
    def arrived_there():
        attempt = endpoint.send()
        assert outcome(attempt) == 200
        return str(attempt.remote_ip) == address

    wait_until(arrived_there, 10)


@pytest.fixture
def twins(make_receiver):
    """Receivers with one name and port, at 127.0.0.1 and 127.0.0.2."""
    first = make_receiver(host="moving.test")
    return first, make_receiver(host="moving.test", address="127.0.0.2", port=first.port)


def test_a_replaced_hosts_file_is_picked_up_and_disturbs_no_request(inside, make_cluster, make_receiver, twins):
    inside(replace, "/etc/hosts", "127.0.0.1 moving.test\n")
    cluster = inside(make_cluster)
    db = cluster.create_database()
    slow = make_receiver(Reply(hang=True))
    in_flight = Endpoint(db, slow.url, timeout="60 s").publish()
    slow.wait()
    endpoint = Endpoint(db, twins[0].url)
    for address in ("127.0.0.2", "127.0.0.1", "127.0.0.2"):
        inside(replace, "/etc/hosts", f"{address} moving.test\n")
        send_until(endpoint, address)
    slow.release()
    assert (outcome(in_flight.attempt()), len(slow.requests)) == (200, 1)
    db.wait("SELECT cardinality(sender_pids) = 1 AND sender_restarts = 0 FROM webhooks.workers")
    assert cluster.dns.queries == []

    with db.transaction():  # which keeps one sender for both checks
        assert db.value("SELECT allowed FROM webhooks.check_url('https://moving.test')")
        inside(replace, "/etc/hosts", "127.0.0.1 added.test\n")
        assert db.value("SELECT allowed FROM webhooks.check_url('https://added.test')")


def test_a_changed_resolv_conf_is_picked_up(inside, make_cluster, cleanup, twins):
    settings = {}
    for receiver in twins:
        host = f"127.{random.randint(1, 250)}.{random.randint(1, 250)}.53"
        server = DnsServer(host, 53)
        cleanup.callback(server.close)
        server.set("moving.test", [receiver.address])
        settings[receiver.address] = f"nameserver {host}\n"
    inside(replace, "/etc/resolv.conf", settings["127.0.0.1"])
    endpoint = Endpoint(inside(make_cluster, {"webhooks.dns_servers": None}).create_database(), twins[0].url)
    send_until(endpoint, "127.0.0.1")
    inside(replace, "/etc/resolv.conf", settings["127.0.0.2"])
    send_until(endpoint, "127.0.0.2")
    with inside(open, "/etc/resolv.conf", "r+") as in_place:
        in_place.write(settings["127.0.0.1"].ljust(40, "\n"))
    send_until(endpoint, "127.0.0.1")


def test_a_silent_name_server_delays_no_other_source(inside, make_cluster, source, cleanup):
    address = f"127.{random.randint(1, 250)}.{random.randint(1, 250)}.53"
    server = DnsServer(address, 53)
    cleanup.callback(server.close)
    server.set("slow.test", "SILENT")
    server.set("quick.test", ["127.0.0.1"])
    inside(replace, "/etc/resolv.conf", f"nameserver {address}\noptions timeout:30 attempts:5\n")
    db = inside(make_cluster).create_database()
    source.add_to(db, "slow", host="slow.test", connect_timeout=600)
    wait_until(lambda: server.queries)
    source.add_to(db, "impatient", host="slow.test", connect_timeout=1)
    source.add_to(db, host="quick.test")
    source.app.publish()
    source.wait_empty()
    db.wait("SELECT true FROM webhooks.sources WHERE last_error = 'looking up slow.test timed out'")


@pytest.mark.skipif("WEBHOOKS_PRELOAD" in os.environ, reason="a sanitizer must be the first library loaded")
@pytest.mark.parametrize("step", ["-300", "+3600"])
def test_a_step_of_the_senders_clock_moves_no_timer(inside, make_cluster, make_receiver, step):
    # The sender gets no environment from the server, so a script in its place gives it libfaketime.
    [library] = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
    [installed] = Path(os.environ["WEBHOOKS_BINDIR"]).parent.rglob("webhooks_sender")
    folder = scratch_dir()
    script = folder / "script"
    script.write_text(f"""#!/bin/sh
        LD_PRELOAD={library} FAKETIME={step} FAKETIME_START_AFTER_SECONDS=2 DONT_FAKE_MONOTONIC=1 \\
        FAKETIME_DISABLE_SHM=1 exec {shutil.copy(installed, folder)}\n""")
    script.chmod(0o755)
    inside(subprocess.run, ["mount", "--bind", script, installed], check=True)
    db = inside(make_cluster).create_database()
    hanging = Endpoint(db, make_receiver(Reply(hang=True)).url, timeout="3 s")
    healthy = Endpoint(db, make_receiver(host="a.hooks.test").url)
    db.restart_worker()

    started = time.monotonic()
    hanging.publish()
    while not db.value("SELECT count(*) FROM webhooks.attempts WHERE subscription_id = %s", hanging.id):
        assert outcome(healthy.send()) == 200 and time.monotonic() < started + 10
    attempt = hanging.attempt()
    assert outcome(attempt) == "timeout" and 2.99 < attempt.duration.total_seconds() < 5
    assert "libfaketime" in Path(f"/proc/{db.sender_pid()}/maps").read_text()

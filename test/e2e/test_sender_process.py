"""The sender as a program: how it starts, ends and is confined."""

import os
import resource
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from harness.processes import set_limit
from sending import Endpoint, outcome


def hello(version):
    """The one message whose layout never changes."""
    fields = b"\x01" + struct.pack("I", len(version)) + version + struct.pack("I", 0)
    return struct.pack("I", len(fields)) + fields


@pytest.fixture
def sender(cleanup):
    """A sender that has said hello: the process, its socket and its version."""
    ours, theirs = socket.socketpair()
    with theirs:
        program = Path(os.environ["WEBHOOKS_BUILD"]) / "webhooks_sender"
        process = cleanup.enter_context(subprocess.Popen([program], stdin=theirs, env={}))
    greeting = cleanup.enter_context(ours).recv(4096)
    return process, ours, greeting[9:9 + struct.unpack_from("I", greeting, 5)[0]]


def test_it_exits_with_0_at_the_end_of_input(sender):
    process, link, version = sender
    link.sendall(hello(version))
    link.close()
    assert process.wait(10) == 0


@pytest.mark.parametrize("message", [hello(b"0.0.0"), b"\xff" * 9], ids=["another version", "garbage"])
def test_it_exits_with_1_on_what_it_cannot_understand(sender, message):
    process, link, _ = sender
    link.sendall(message)
    assert process.wait(10) == 1


@pytest.mark.parametrize("name", ["SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGTERM", "SIGQUIT"])
def test_a_fatal_signal_becomes_exit_status_1(sender, name):
    process, _, _ = sender
    process.send_signal(signal.Signals[name])
    assert process.wait(10) == 1


def running_sender(db, receiver):
    assert outcome(Endpoint(db, receiver.url).send()) == 200
    return db.sender_pid()


def test_the_confinement_that_is_shown_is_in_force(db, receiver):
    status = Path(f"/proc/{running_sender(db, receiver)}/status").read_text()
    assert "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status
    shown = db.wait("SELECT max(confinement) FROM webhooks.workers")
    assert shown in ("no_new_privs,landlock,seccomp", "no_new_privs,seccomp")


@pytest.mark.parametrize("host", ["127.0.0.1", "a.hooks.test"])
def test_running_out_of_descriptors_costs_no_attempt(db, make_receiver, host):
    pid, receiver = running_sender(db, make_receiver()), make_receiver(host=host)
    endpoint = Endpoint(db, receiver.url)
    set_limit(pid, "nofile", 3)
    endpoint.publish()
    db.wait("SELECT true FROM webhooks.deliveries WHERE waiting_on = 'sender'")
    assert receiver.connections == 0
    set_limit(pid, "nofile", resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    assert [delivery.attempts for delivery in db.wait_deliveries("succeeded", 2)] == [1, 1]

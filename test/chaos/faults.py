"""What goes wrong. Each fault is mended, and sending has resumed, before the next one strikes."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, NamedTuple, Optional

from harness import Cluster, scratch_dir, wait_until
from harness.dns import Answer
from harness.neighbours import FakeClock, has_repack, repack
from harness.processes import set_limit
from harness.sources import collector_pid

from .actors import INTERRUPTED, TENANTS, Actor, Stage, host
from .evidence import ClockStep, Fault, Span

# The subscriber's slot keeps WAL while crashes hold it back. A tmpfs takes only the memory that is used.
DISK_SIZE = "12g"
CRASH = "terminating any other active server processes"
LOCKS = [*(f"LOCK webhooks.{table}" for table in ("outbox", "_event", "_queue", "_history", "_subscription", "_stat")),
         *(f"SELECT FROM webhooks.{table} FOR UPDATE" for table in ("outbox", "_queue", "_subscription", "_health"))]


@contextlib.contextmanager
def own_disk(cluster: Cluster) -> Iterator[Optional[Path]]:
    """Moves a stopped cluster's data and WAL to a tmpfs, which can be made full. None without the right to mount."""
    disk = scratch_dir("disk")
    mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK_SIZE}", "tmpfs", str(disk)]
    if subprocess.run(mount, capture_output=True).returncode:
        yield None
        return
    try:
        subprocess.run(["mv", cluster.data_dir, disk], check=True)
        cluster.data_dir = disk / cluster.data_dir.name
        yield disk
    finally:
        cluster.stop("immediate")
        subprocess.run(["umount", "--lazy", disk], check=True)


class Kind(NamedTuple):
    name: str
    strike: Callable[[], object]
    may_repeat: bool = True
    may_restart: bool = False  # PostgreSQL restarts when one of its own processes is killed or cannot write WAL


class Faults(Actor):
    def __init__(self, stage: Stage, disk: Optional[Path], clock: Optional[FakeClock]) -> None:
        super().__init__(stage, "faults")
        self.db, self.cluster, self.sink, self.disk = stage.db, stage.db.cluster, stage.sink, disk
        self.kinds = [
            Kind("sender killed", lambda: os.kill(self.any_sender(), signal.SIGKILL)),
            Kind("sender crashed", lambda: os.kill(self.any_sender(), signal.SIGSEGV)),
            Kind("worker terminated", lambda: self.db.execute("SELECT pg_terminate_backend(%s)", self.db.worker_pid())),
            Kind("worker killed", lambda: self.kill(self.db.worker_pid()), may_restart=True),
            Kind("collector killed", lambda: self.kill(collector_pid(self.db)), may_restart=True),
            Kind("source crashed", lambda: stage.source.cluster.restart(mode="immediate"), may_repeat=False),
            Kind("link frozen, then cut", self.freeze_link, may_repeat=False),
            Kind("immediate shutdown", lambda: self.cluster.restart(mode="immediate")),
            Kind("receiver outage", self.stop_receiver),
            Kind("DNS outage", self.stop_dns, may_repeat=False),
            Kind("long lock", self.hold_lock, may_repeat=False),
            Kind("sender out of descriptors", lambda: self.starve(self.any_sender())),
            Kind("worker out of descriptors", lambda: self.starve(self.db.worker_pid()), may_restart=True),
            *([Kind("full disk", self.fill_disk, may_restart=True)] if disk else []),
            *([Kind("pg_repack", self.repack, may_repeat=False)] if has_repack() else []),
            *([Kind("clock set back", partial(self.step_clock, clock, -300), may_repeat=False),
               Kind("clock set forward", partial(self.step_clock, clock, 300), may_repeat=False)] if clock else []),
        ]

    def run(self, count: int, gap: float) -> None:
        """Deals the kinds like cards, so that a short run has each."""
        deck: list[Kind] = []
        start = time.monotonic()
        for number in range(count):
            deck = deck or self.random.sample(self.kinds, len(self.kinds))
            time.sleep(max(self.random.uniform(0.05, 0.3), start + number * gap - time.monotonic()))
            self.strike(deck.pop())

    def strike(self, kind: Kind) -> None:
        logged, span = self.cluster.log_file.stat().st_size, Span(time.time())
        self.evidence.faults.append(Fault(kind.name, span, kind.may_repeat))
        with self.cluster.may_crash() if kind.may_restart else contextlib.nullcontext():
            kind.strike()
            span.end = time.time()
            sent = self.sink.ask()
            wait_until(lambda: self.is_sending(sent), 60, f"sending to resume after: {kind.name}")
        log = self.cluster.log(logged)
        ours = re.search(r"webhooks.* terminated by signal (?!9)", log) and "PANIC" not in log
        if ours or (CRASH in log and not kind.may_restart):
            self.evidence.restarts.append(f"after {kind.name}:\n{log[-3000:]}")

    def is_sending(self, sent: int) -> bool:
        if self.cluster.process.poll() is not None:
            self.cluster.start()  # The server gives up if its disk is still full when it recovers.
        try:
            return self.sink.ask() > sent + 100 and bool(self.db.value("SELECT sender_pids FROM webhooks.workers"))
        except INTERRUPTED:
            return False

    def last(self, longest: float = 0.8) -> None:
        time.sleep(self.random.uniform(longest / 2, longest))

    def any_sender(self) -> int:
        """Draws once however many there are, so that their number does not change the seed's later choices."""
        pids = self.db.sender_pids()
        return pids[int(self.random.random() * len(pids))]

    def kill(self, pid: int) -> None:
        crashes = self.cluster.log().count(CRASH)
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: self.cluster.log().count(CRASH) > crashes)
        self.cluster.wait_ready()

    def freeze_link(self) -> None:
        link = self.stage.link
        frozen, link.freeze_on = link.frozen, self.random.choice([b"_list", b"_fetch", b'"batch"', b"_settle"])
        wait_until(lambda: link.frozen > frozen, 60, "the collector to make that call")
        link.freeze_on = None
        self.last()
        link.cut()

    def stop_receiver(self) -> None:
        self.sink.ask("vanish")
        self.last()
        self.sink.ask("listen")

    def stop_dns(self) -> None:
        failure = self.random.choice(["SERVFAIL", "NXDOMAIN", "REFUSED", "SILENT"])
        answer_dns(self.cluster, failure)
        self.last(2)  # beyond the TTL
        answer_dns(self.cluster, ["127.0.0.1"])

    def hold_lock(self) -> None:
        with self.session, contextlib.suppress(INTERRUPTED), self.session.transaction():
            self.session.execute(self.random.choice(LOCKS))
            self.last(2)

    def repack(self) -> None:
        """The whole database would take ever longer as history grows, so the large tables take turns."""
        large = self.random.choice(["_event", "_history"])
        repack(self.db, "--no-analyze", *(f"--table=webhooks.{table}" for table in ("outbox", "_queue", large)))

    def step_clock(self, clock: FakeClock, offset: int) -> None:
        step = ClockStep(Span(time.time()), offset)
        self.evidence.clock_steps.append(step)
        clock.set(offset)
        sent = self.sink.ask()
        wait_until(lambda: self.is_sending(sent), 60, "sending to go on after a step of the clock")
        self.last()
        clock.set(0)
        step.span.end = time.time()

    def starve(self, pid: int) -> None:
        """A process that ends meanwhile has a successor with the usual limit."""
        limit = re.findall(r"open files +(\w+)", Path(f"/proc/{pid}/limits").read_text())[0]
        set_limit(pid, "nofile", 3)
        # Both need a descriptor only for something new: a connection, or a file that they read again.
        self.sink.ask("vanish")
        self.sink.ask("listen")
        self.cluster.process.send_signal(signal.SIGHUP)
        self.last()
        with contextlib.suppress(subprocess.CalledProcessError):
            set_limit(pid, "nofile", limit)

    def fill_disk(self) -> None:
        def resize(size: object) -> bool:
            command = ["mount", "-o", f"remount,size={size}", str(self.disk)]
            return subprocess.run(command, capture_output=True).returncode == 0

        def is_full() -> bool:
            # Again and again: the kernel refuses a size below what is used, and a checkpoint frees space.
            resize(shutil.disk_usage(str(self.disk)).used + 8192)
            return "No space left" in self.cluster.log(logged)

        logged = self.cluster.log_file.stat().st_size
        wait_until(is_full, 60, "the disk to fill")
        self.last()
        wait_until(lambda: resize(DISK_SIZE), what="the disk to grow")


def answer_dns(cluster: Cluster, answer: Answer) -> None:
    for tenant in TENANTS:
        cluster.dns.set(host(tenant), answer, ttl=1)

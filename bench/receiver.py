"""nginx on loopback, and what it says it received."""

import os
import socket
import ssl
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPSConnection
from pathlib import Path
from typing import NamedTuple

import psutil
from cryptography.hazmat.primitives.asymmetric import ec
from harness import Authority, as_server_user, free_port, scratch_dir, wait_until, write_private

from bench.workload import DOMAIN

SO_TIMESTAMP = 29  # Python has no name for it.
STALL_SECONDS = 30


class Receipt(NamedTuple):
    at: float  # rounded up to a millisecond
    connection: str
    body_bytes: int
    version: str
    id: str


class Receiver:
    def __init__(self) -> None:
        directory = scratch_dir("nginx")
        self._log = directory / "receipts.log"
        self._timing = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._timing.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
        self._timing.bind(("127.0.0.1", 0))
        self._timing.setblocking(False)
        self.https_port, self.http_port, self.chain_port = free_port(), free_port(), free_port()
        certificate = Authority.default().issue(f"*.{DOMAIN}")
        chain = Authority(Authority.default(), curve=ec.SECP384R1()).issue_chain(f"*.{DOMAIN}")
        config = Path(__file__).with_name("nginx.conf").read_text()
        for name, value in {
            "workers": max(1, len(os.sched_getaffinity(0)) // 2),
            "https_port": self.https_port,
            "http_port": self.http_port,
            "timing_port": self._timing.getsockname()[1],
            "certificate": certificate.cert_file,
            "key": certificate.key_file,
            "chain_port": self.chain_port,
            "chain": chain.cert_file,
            "chain_key": chain.key_file,
        }.items():
            config = config.replace(f"@{name}@", str(value))
        write_private(directory / "nginx.conf", config)
        command = ["nginx", "-e", "stderr", "-p", str(directory), "-c", "nginx.conf"]
        self._process = subprocess.Popen(command, **as_server_user())
        wait_until(self.pids, what="nginx to start")

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
        self._timing.close()

    def pids(self) -> list[int]:
        return [worker.pid for worker in psutil.Process(self._process.pid).children()]

    def key_exchange(self) -> str:
        """The group that this system's OpenSSL is configured to prefer, and so the one that libcurl uses."""
        context = ssl.create_default_context(cafile=Authority.default().ca_file)
        context.check_hostname = False
        with closing(HTTPSConnection("127.0.0.1", self.https_port, context=context)) as connection:
            connection.request("GET", "/key-exchange")
            return connection.getresponse().read().decode()

    def reset(self) -> None:
        os.truncate(self._log, 0)

    def follow(self, requests: int) -> Iterator[int]:
        """Yields the count of receipts, 20 times a second, until it reaches `requests`."""
        count, progress_at = 0, time.monotonic()
        with self._log.open("rb") as log:
            while count < requests:
                time.sleep(0.05)
                if fresh := log.read().count(b"\n"):
                    count, progress_at = count + fresh, time.monotonic()
                elif time.monotonic() - progress_at > STALL_SECONDS:
                    raise TimeoutError(f"stalled after {count} of {requests} requests")
                yield count

    def receipts(self) -> list[Receipt]:
        """Every request since the last reset, to the locations that nginx.conf logs."""
        with self._log.open() as log:
            return [Receipt(float(at) + 0.001, connection, int(size), version, id)
                    for at, connection, size, version, id in map(str.split, log)]

    def timed_receipts(self) -> dict[str, float]:
        """The times of the requests to /timed since the last call, by their Event-Version."""
        times = {}
        with suppress(BlockingIOError):
            while True:
                line, [(_, _, stamp)], _, _ = self._timing.recvmsg(512, 64)
                seconds, microseconds = struct.unpack("ll", stamp)
                times[line.decode().split()[-1]] = seconds + microseconds / 1e6
        return times

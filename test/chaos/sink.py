"""An HTTPS receiver in a process of its own, fast enough for millions of requests, that writes each one down."""

import asyncio
import os
import random
import re
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Optional

from harness import Authority, free_port

HEADER = re.compile(rb"\r\n(content-length|webhook-(?:id|attempt-id|timestamp|signature)): *([^\r]*)", re.IGNORECASE)
STATUSES, SHARES = (200, 503, 409), (0.99, 0.009, 0.001)  # accepted, retried, dead


class Receipt(NamedTuple):
    time: float
    status: int
    subscription: str  # the URL's path
    delivery_id: str
    attempt_id: str
    timestamp: int
    signatures: str
    body: str


class Sink:
    """Without a `journal` it only counts."""

    def __init__(self, seed: int, journal: Optional[Path] = None) -> None:
        certificate = Authority.default().issue("*.hooks.test")
        self.port, self.journal = free_port(), journal or Path(os.devnull)
        arguments = (seed, self.port, self.journal, certificate.cert_file, certificate.key_file)
        self._process = subprocess.Popen([sys.executable, "-m", __name__, *map(str, arguments)], text=True,
                                         stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        self.ask("listen")

    def url(self, host: str, subscription: str) -> str:
        return f"https://{host}:{self.port}/{subscription}"

    def ask(self, command: str = "count") -> int:
        """Takes listen, vanish or count, and returns the number of requests so far."""
        assert self._process.stdin and self._process.stdout
        print(command, file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())

    def receipts(self) -> Iterator[Receipt]:
        with self.journal.open() as journal:
            for line in journal:
                at, status, path, delivery, attempt, timestamp, signatures, body = line[:-1].split("\t")
                yield Receipt(float(at), int(status), sys.intern(path[1:]), delivery, attempt, int(timestamp),
                              signatures, body)

    def __enter__(self) -> "Sink":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()


class Server:
    def __init__(self, seed: str, port: str, journal: str, cert_file: str, key_file: str) -> None:
        self.random, self.port, self.journal = random.Random(seed), int(port), open(journal, "wb")
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(cert_file, key_file)
        self.connections: set[asyncio.Transport] = set()
        self.count = 0

    def answer(self, path: bytes, headers: dict[bytes, bytes], body: bytes) -> bytes:
        [status] = self.random.choices(STATUSES, SHARES)
        self.count += 1
        self.journal.write(b"%.4f\t%d\t%s\t%s\t%s\t%s\t%s\t%s\n" % (
            time.time(), status, path, headers[b"webhook-id"], headers[b"webhook-attempt-id"],
            headers[b"webhook-timestamp"], headers[b"webhook-signature"], body))
        return b"HTTP/1.1 %d Drawn\r\nContent-Length: 0\r\n\r\n" % status

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        # Bound but not listening, it keeps the port from becoming a client's own during an outage.
        with socket.socket() as reservation:
            reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reservation.bind(("127.0.0.1", self.port))
            while command := await loop.run_in_executor(None, sys.stdin.readline):
                if command == "listen\n":
                    listener = await loop.create_server(lambda: Connection(self), "127.0.0.1", self.port,
                                                        ssl=self.context, backlog=1024)
                elif command == "vanish\n":
                    listener.close()
                    for connection in list(self.connections):
                        connection.abort()
                self.journal.flush()
                print(self.count, flush=True)


class Connection(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self.server, self.unread = server, b""

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.server.connections.add(transport)

    def connection_lost(self, _: Optional[Exception]) -> None:
        self.server.connections.discard(self.transport)

    def data_received(self, data: bytes) -> None:
        self.unread += data
        head, complete, body = self.unread.partition(b"\r\n\r\n")
        headers = {name.lower(): value for name, value in HEADER.findall(head)}
        if complete and len(body) >= int(headers[b"content-length"]):
            self.unread = b""
            self.transport.write(self.server.answer(head.split(b" ", 2)[1], headers, body))


if __name__ == "__main__":
    asyncio.run(Server(*sys.argv[1:]).run())

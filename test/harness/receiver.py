"""A scriptable HTTP/1.1 server on loopback that records what it gets."""

import contextlib
import http.client
import ipaddress
import json
import socket
import ssl
import threading
import time
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Optional, TypeVar, Union

from .certificates import Authority, Certificate
from .system import address_family
from .waiting import TIMEOUT, wait_until


@dataclass
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage  # names are case-insensitive
    body: bytes
    time: float  # time.monotonic() on arrival
    connection: int  # counts from 1
    client_name: Optional[str]  # the common name of the client's certificate
    resumed: bool = False  # whether its connection resumed a TLS session

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass
class Reply:
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    delay: float = 0
    hang: bool = False  # until Receiver.release()
    close: bool = False  # without announcing it
    raw: Union[None, bytes, Iterable[bytes]] = None  # sent instead; chunks leave one by one

    def chunks(self) -> Iterable[bytes]:
        if self.raw is not None:
            return [self.raw] if isinstance(self.raw, bytes) else self.raw
        headers = {"Content-Length": str(len(self.body)), **self.headers}
        lines = [f"HTTP/1.1 {self.status} Scripted", *(f"{name}: {value}" for name, value in headers.items())]
        return ["\r\n".join([*lines, "", ""]).encode("latin-1") + self.body]


Step = Union[int, Reply, Callable[[Request], Union[int, Reply]]]
R = TypeVar("R", bound="Receiver")


class Receiver:
    """Answers each request with the next step, and repeats the last; with none it answers 200.

    `url` names `host`, or else the address. `context` is the ssl.SSLContext, which a test may adjust.
    """

    def __init__(self, *steps: Step, address: str = "127.0.0.1", port: int = 0, host: Optional[str] = None,
                 tls: bool = True, certificate: Optional[Certificate] = None,
                 client_authority: Optional[Authority] = None) -> None:
        if not ipaddress.ip_address(address).is_loopback:
            raise ValueError("a receiver listens only on loopback")
        self.requests: list[Request] = []
        self.connections = self.in_flight = self.peak_in_flight = 0
        self._lock = threading.Lock()
        self._released = threading.Event()
        self._closed = threading.Event()
        self.open_connections: set[socket.socket] = set()
        self.answer(*steps)

        self.context: Optional[ssl.SSLContext] = None
        if tls:
            self.certificate = certificate or Authority.default().issue(
                host or address, address, "localhost", "hooks.test", "*.hooks.test")
            self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.context.load_cert_chain(self.certificate.cert_file, self.certificate.key_file)
            if client_authority:
                self.context.verify_mode = ssl.CERT_REQUIRED
                self.context.load_verify_locations(client_authority.ca_file)

        self._listener = socket.create_server((address, port), family=address_family(address), backlog=4096)
        self.address, self.port = address, self._listener.getsockname()[1]
        host = host or (f"[{address}]" if ":" in address else address)
        self.origin = f"{'https' if tls else 'http'}://{host}:{self.port}"
        self.url = f"{self.origin}/hook"
        threading.Thread(target=self._accept, daemon=True).start()

    def answer(self, *steps: Step) -> None:
        """Replaces the script."""
        self._steps = list(steps or [200])

    def release(self) -> None:
        """Lets hanging replies go, now and from now on."""
        self._released.set()

    def wait(self, count: int = 1, timeout: float = TIMEOUT) -> list[Request]:
        """Waits for at least this many requests in all, and returns them."""
        __tracebackhide__ = True
        try:
            wait_until(lambda: len(self.requests) >= count, timeout)
        except TimeoutError:
            raise TimeoutError(f"{len(self.requests)} of {count} requests came in {timeout} s") from None
        return list(self.requests)

    def event_ids(self) -> list[str]:
        return [request.json["id"] for request in self.requests]

    def drop_connections(self) -> None:
        for connection in list(self.open_connections):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def close(self) -> None:
        self._closed.set()
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop_connections()
        self.release()

    def __enter__(self: R) -> R:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _accept(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(OSError):
                connection, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._serve, args=(connection, self.connections), daemon=True).start()

    def _serve(self, connection: socket.socket, number: int) -> None:
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client_name = None
            if self.context:
                connection = self.context.wrap_socket(connection, server_side=True)
                peer: Any = connection.getpeercert()
                client_name = peer["subject"][0][0][1] if peer else None
            self.open_connections.add(connection)
            with connection.makefile("rb") as stream:
                while not self._closed.is_set() and (line := stream.readline()):
                    method, path, _ = line.decode("latin-1").split(" ", 2)
                    headers = http.client.parse_headers(stream)
                    length = int(headers.get("Content-Length", 0))
                    body = stream.read(length)
                    request = Request(method, path, headers, body, time.monotonic(), number, client_name,
                                      getattr(connection, "session_reused", False))
                    if len(body) < length or self._respond(connection, request).close:
                        break
        except (OSError, ValueError):
            pass  # The client refused the certificate, hung up or does not speak HTTP.
        finally:
            self.open_connections.discard(connection)
            connection.close()

    def _respond(self, connection: socket.socket, request: Request) -> Reply:
        with self._lock:
            step = self._steps.pop(0) if len(self._steps) > 1 else self._steps[0]
            self.requests.append(request)
            self.in_flight += 1
            self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            answer = step(request) if callable(step) else step
            reply = Reply(answer) if isinstance(answer, int) else answer
            if reply.hang:
                self._released.wait()
            self._closed.wait(reply.delay)
        finally:
            # Before the reply leaves, or the client's next request could be counted beside this one.
            with self._lock:
                self.in_flight -= 1
        for chunk in reply.chunks():
            connection.sendall(chunk)
        return reply

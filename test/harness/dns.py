"""A scriptable DNS server on loopback."""

import threading
from ipaddress import ip_address
from typing import Optional, Sequence, Union

from dnslib import AAAA, QTYPE, RCODE, RR, A, DNSError, DNSRecord
from dnslib.server import DNSLogger, DNSServer

from .system import free_port

# Addresses, or "NXDOMAIN", "SERVFAIL", "REFUSED" or "SILENT"; or one of those for each of "A" and "AAAA".
Answer = Union[str, Sequence[str], dict[str, Union[str, Sequence[str]]]]


class DnsServer:
    """hooks.test and every name under it are 127.0.0.1 until set(); other names do not exist."""

    def __init__(self, host: str = "127.0.0.1", port: int = 0) -> None:
        self.queries: list[tuple[str, str]] = []
        self._names: dict[str, tuple[Sequence[Answer], int]] = {}
        self._asked: dict[tuple[str, str], int] = {}
        self._closed = threading.Event()
        self._servers: list[DNSServer] = []
        while not self._listen(host, port or free_port()):
            if port:
                raise OSError(f"cannot listen on {host}:{port}")

    def _listen(self, host: str, port: int) -> bool:
        """Long answers need TCP, on the same port."""
        quiet = DNSLogger("-request,-reply,-truncated,-error")
        try:
            self._servers = [DNSServer(self, host, port, tcp, quiet) for tcp in (False, True)]
        except OSError:
            return False
        self.address = f"{host}:{port}"
        for server in self._servers:
            server.server.daemon_threads = True
            threading.Thread(target=server.server.serve_forever, args=(0.05,), daemon=True).start()
        return True

    def set(self, name: str, *answers: Answer, ttl: int = 0) -> None:
        """Each lookup of the name gets the next answer, and the last one repeats."""
        self._asked = {key: count for key, count in self._asked.items() if key[0] != name}
        self._names[name] = (answers, ttl)

    def reset(self) -> None:
        self._names.clear()
        self._asked.clear()
        self.queries.clear()

    def close(self) -> None:
        self._closed.set()
        for server in self._servers:
            server.server.shutdown()
            server.server.server_close()

    def resolve(self, request: DNSRecord, handler: object) -> Optional[DNSRecord]:
        name, kind = str(request.q.qname).rstrip(".").lower(), QTYPE[request.q.qtype]
        self.queries.append((name, kind))
        default = ["127.0.0.1"] if f".{name}".endswith(".hooks.test") else "NXDOMAIN"
        answers, ttl = self._names.get(name, ([default], 0))
        turn = self._asked.get((name, kind), 0)
        self._asked[name, kind] = turn + 1
        answer = answers[min(turn, len(answers) - 1)]
        if isinstance(answer, dict):
            answer = answer[kind]
        if answer == "SILENT":
            self._closed.wait(30)
            raise DNSError("silent")
        reply = request.reply()
        if isinstance(answer, str):
            reply.header.rcode = getattr(RCODE, answer)
            return reply
        for address in answer:
            if kind == ("AAAA" if ":" in address else "A"):
                data = AAAA(tuple(ip_address(address).packed)) if kind == "AAAA" else A(address)
                reply.add_answer(RR(request.q.qname, request.q.qtype, rdata=data, ttl=ttl))
        too_long = getattr(handler, "protocol") == "udp" and len(reply.pack()) > 512
        if too_long:
            self._asked[name, kind] = turn  # The client asks again over TCP.
            reply = request.reply()  # With the question, or the client ignores it.
            reply.header.tc = 1
        return reply

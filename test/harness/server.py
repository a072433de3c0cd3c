"""A webhooks_server, and a client that holds every response to the server's OpenAPI document."""

import functools
import http.client
import itertools
import json
import re
import socket
import subprocess
import urllib.parse
from pathlib import Path
from typing import Any, Iterator, Optional

import psycopg

from .database import Database
from .system import scratch_dir, setting
from .waiting import TIMEOUT, wait_until

_numbers = itertools.count(1)


def _closed(schema: Any) -> Any:
    """The schema, but refusing members that it does not declare."""
    if isinstance(schema, list):
        return [_closed(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {name: _closed(part) for name, part in schema.items()}
    return {"additionalProperties": False, **closed} if "properties" in schema else closed


class Contract:
    """The OpenAPI document."""

    def __init__(self, document: Any) -> None:
        self.document = _closed(document)
        self.operations = [(method.upper(), path, operation) for path, methods in self.document["paths"].items()
                           for method, operation in methods.items()]

    @functools.cache
    def _validator(self, schema: str) -> Any:
        import jsonschema  # Only the tests need it, and the benchmarks use this module too.
        return jsonschema.Draft202012Validator({**json.loads(schema), "components": self.document["components"]})

    def check(self, method: str, target: str, status: int, body: bytes) -> None:
        path = target.split("?")[0].rstrip("/")
        for each_method, pattern, operation in self.operations:
            if each_method == method and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", pattern), path):
                responses = operation["responses"]
                assert status >= 400 or str(status) in responses, f"{method} {pattern} does not declare {status}"
                declared = responses.get(str(status), responses["default"])
                if status == 503 and b'"code"' in body:
                    declared = responses["default"]
                if "content" not in declared:
                    assert body == b""
                elif content := declared["content"].get("application/json"):
                    self._validator(json.dumps(content["schema"])).validate(json.loads(body))


class Client:
    """A path without a leading slash is under /api/v1/. A body is bytes, or anything that becomes JSON."""

    def __init__(self, server: "Server", token: Optional[str]) -> None:
        self.server, self.token = server, token

    def send(self, method: str, path: str, body: Any = None, headers: Optional[dict[str, str]] = None,
             **query: Any) -> tuple[int, bytes]:
        target = path if path.startswith("/") else f"/api/v1/{path}"
        if query:
            target += ("&" if "?" in target else "?") + urllib.parse.urlencode(query)
        authorization = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        connection = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=3 * TIMEOUT)
        try:
            connection.request(method, target, body if isinstance(body, bytes) or body is None else json.dumps(body),
                               {**authorization, **(headers or {})})
            response = connection.getresponse()
            text = response.read()
        finally:
            connection.close()
        if Server.contract:
            Server.contract.check(method, target, response.status, text)
        return response.status, text

    def call(self, method: str, path: str, body: Any = None, status: Optional[int] = None, **options: Any) -> Any:
        """Returns the parsed response, which must have the status, or without one any status of success."""
        __tracebackhide__ = True
        actual, text = self.send(method, path, body, **options)
        assert actual == status if status else actual < 300, f"{method} {path}: {actual} {text[:1000]!r}"
        return json.loads(text) if text else None

    get = functools.partialmethod(call, "GET")
    post = functools.partialmethod(call, "POST")
    put = functools.partialmethod(call, "PUT")
    patch = functools.partialmethod(call, "PATCH")
    delete = functools.partialmethod(call, "DELETE")

    def pages(self, path: str, **query: Any) -> Iterator[Any]:
        while True:
            page = self.get(path, **query)
            yield page
            if page["done"]:
                return
            query["iterator"] = page["iterator"]

    def all(self, path: str, **query: Any) -> list[Any]:
        return [item for page in self.pages(path, **query) for item in page["data"]]


class Server:
    """Started on creation, on a free port, with a login that has webhooks_api alone. `dsn` replaces the database's."""

    contract: Optional[Contract] = None  # the same for all servers

    def __init__(self, db: Database, *flags: Any, dsn: Optional[str] = None, checked: bool = True) -> None:
        self.db, self.log_file = db, scratch_dir("server") / "log"
        self.role = db.cluster.create_role("webhooks_api")
        conninfo = psycopg.conninfo.make_conninfo(dsn or db.dsn, user=self.role)
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                [self.program(), "--listen", "127.0.0.1:0", "--database", conninfo, *map(str, flags)],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        wait_until(lambda: "\n" in self.log(), what="the server to listen")
        assert self.log().startswith("listening on "), self.log()
        self.url = self.log().split()[2]
        self.port = int(self.url.rpartition(":")[2])
        self.api = self.client()
        if checked and not Server.contract and not dsn:
            Server.contract = Contract(self.api.get("openapi.json"))

    @staticmethod
    def program() -> Path:
        return Path(setting("WEBHOOKS_BINDIR")) / "webhooks_server"

    def client(self, tenant: Optional[str] = None, *, read_only: bool = False, expires_at: Any = None,
               name: str = "") -> Client:
        """With a new token."""
        return Client(self, self.db.value("SELECT webhooks.create_token(%s, coalesce(%s, chr(1)), %s, %s)",
                                          name or f"token{next(_numbers)}", tenant, expires_at, read_only))

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), TIMEOUT)

    def log(self) -> str:
        return self.log_file.read_text()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        status = self.process.poll()
        self.process.kill()
        self.process.wait()
        assert not status, f"the server ended with {status}:\n{self.log()}"

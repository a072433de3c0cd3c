"""The HTTP server."""

import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness import TOP, Database
from harness.server import Server

from bench.contenders import Extension
from bench.measure import interleave, percentile, pgbench
from bench.report import Figure, Result, at_least, single, under
from bench.scenarios.history import ATTEMPTS
from bench.stage import Stage
from bench.used import Used
from bench.workload import Workload

CONNECTIONS = 64
APPLICATIONS = 100


def _start(stage: Stage, db: Database) -> Server:
    return stage.scope.enter_context(Server(db, checked=False))


def _peak_memory(work: str, server: Server) -> Figure:
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())
    return single(f"The server's peak memory while {work}", int(kilobytes) * 1024 / 1e6, "MB", under(50))


def creating(stage: Stage) -> Iterator[Result]:
    extension = Extension(stage, Workload())
    db, server = extension.db, _start(stage, extension.db)
    db.execute("SELECT webhooks.set_control('relay', false)")
    for n in range(APPLICATIONS):
        server.api.put(f"app/busy{n}", {"name": "Busy", "uid": f"busy{n}"})
    seconds = round(stage.seconds(4))

    def empty() -> None:
        db.execute("TRUNCATE webhooks.outbox")
        stage.settle()

    def over_http(query: str) -> float:
        empty()
        output = subprocess.check_output(
            ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "-s", str(TOP / "bench/messages.lua"), server.url, "--",
             str(server.api.token), extension.work.payload(), str(APPLICATIONS), query], text=True)
        [answered], [rate] = re.findall(r"(\d+) requests in", output), re.findall(r"Requests/sec:\s*(\S+)", output)
        if "Non-2xx" in output or db.value("SELECT count(*) FROM webhooks.outbox") < int(answered):
            raise RuntimeError(f"some messages were refused or lost:\n{output}")
        return float(rate)

    def in_sql() -> float:
        empty()
        insert = f"""\\set n random(0, {APPLICATIONS - 1})
                     INSERT INTO webhooks.outbox (tenant, type, payload) VALUES ('busy' || :n, 'bench.e0', :payload)"""
        return pgbench(extension, insert, seconds, clients=CONNECTIONS).rate

    # The server batches no message whose query it does not know.
    runs = interleave(stage, {"webhooks": partial(over_http, ""), "pgbench": partial(in_sql),
                              "unbatched": partial(over_http, "&alone")})
    yield Figure(f"Creating messages from {CONNECTIONS} connections", "/s", runs, at_least(0.5, "pgbench"))
    yield _peak_memory("creating messages", server)

    def largest(n: int) -> None:
        message = server.api.post(f"app/busy{n}/msg", {"eventType": "bench.e0", "payload": {"text": "x" * 4_000_000}})
        server.api.get(f"app/busy{n}/msg/{message['id']}")

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(largest, range(32)))
    yield _peak_memory("16 clients create and read messages of 4 MB", server)


def listing(stage: Stage, db: Database) -> Iterator[Result]:
    server = _start(stage, db)
    api, app = server.api, "app/past0"
    endpoint = api.get(f"{app}/endpoint")["data"][0]["id"]
    message = db.value("SELECT min(id) FROM webhooks.events WHERE tenant = 'past0'")

    def milliseconds(path: str, iterator: str) -> float:
        started = time.perf_counter()
        status, body = api.send("GET", path, iterator=iterator)
        if status != 200 or b'"data" : []' in body:
            raise RuntimeError(f"{path} answered {status}: {body[:200]!r}")
        return (time.perf_counter() - started) * 1e3

    for name, path in {"Applications": "app", "Endpoints": f"{app}/endpoint", "Messages": f"{app}/msg",
                       "Messages of an endpoint": f"{app}/endpoint/{endpoint}/msg",
                       "Attempts of an endpoint": f"{app}/attempt/endpoint/{endpoint}",
                       "Attempts of a message": f"{app}/attempt/msg/{message}",
                       "Endpoints of a message": f"{app}/msg/{message}/endpoint"}.items():
        iterators = ["", *(page["iterator"] for page in api.pages(path, limit=250))]
        pages = {"first page": iterators[0], "last page": iterators[-2]}
        times = {page: [percentile([milliseconds(path, iterator) for _ in range(200)], 99)]
                 for page, iterator in pages.items()}
        yield Figure(f"{name}: p99 of the slower page", "ms", {"webhooks": max(times.values()), **times}, under(20))
    yield _peak_memory("listing", server)


def server(stage: Stage) -> Iterator[Result]:
    """Creating messages over HTTP beside pgbench, and the API's lists with 10 million attempts kept."""
    with stage.scoped():
        yield from creating(stage)
    used = Used(stage, stage.count(ATTEMPTS)).update()
    stage.settle()
    yield from listing(stage, used.db)

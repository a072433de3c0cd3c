"""What an insert into the outbox costs the application."""

import time
from collections.abc import Iterator
from functools import partial

from bench.contenders import Extension, both_versions
from bench.measure import interleave, pgbench
from bench.report import Figure, Result, at_least
from bench.stage import RELEASE, Stage
from bench.workload import Workload


def publishing(stage: Stage) -> Iterator[Result]:
    """Single rows, INSERT … SELECT and COPY with the relay off, beside the last release and a plain table."""
    versions, rows = both_versions(stage, Workload()), stage.count(50_000)
    for extension in versions.values():
        extension.db.execute("SELECT webhooks.set_control('relay', false)")
    current = versions[Extension.name]
    current.db.execute("""CREATE TABLE plain (id bigserial PRIMARY KEY, type text NOT NULL, payload json NOT NULL,
                                              created_at timestamptz NOT NULL DEFAULT now())""")
    tables = {name: (extension, "webhooks.outbox") for name, extension in versions.items()}
    tables["plain table"] = current, "plain"
    lines = f"bench.e0\t{current.work.payload()}\n".encode() * rows

    def single_rows(extension: Extension, table: str) -> float:
        stage.settle()
        insert = f"INSERT INTO {table} (type, payload) VALUES ('bench.e0', :payload)"
        return pgbench(extension, insert, stage.seconds(2)).rate

    def select(extension: Extension, table: str) -> float:
        stage.settle()
        started = time.perf_counter()
        extension.db.execute(f"INSERT INTO {table} (type, payload) "
                             f"SELECT 'bench.e0', payload FROM busy_template, generate_series(1, {rows})")
        return rows / (time.perf_counter() - started)

    def copy(extension: Extension, table: str) -> float:
        stage.settle()
        started = time.perf_counter()
        with extension.db.connection.cursor().copy(f"COPY {table} (type, payload) FROM STDIN") as stream:
            stream.write(lines)
        return rows / (time.perf_counter() - started)

    trials = {"Single-row transactions, 16 clients": single_rows, "INSERT … SELECT": select, "COPY": copy}
    for name, trial in trials.items():
        results = interleave(stage, {label: partial(trial, *table) for label, table in tables.items()})
        yield Figure(name, "rows/s", results, at_least(1, RELEASE) & at_least(0.85, "plain table"))

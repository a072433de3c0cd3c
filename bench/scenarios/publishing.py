"""What an insert into the outbox costs the application."""

import time
from collections.abc import Iterator
from functools import partial

from bench.contenders import Extension
from bench.measure import interleave, pgbench
from bench.report import Figure, Result, at_least
from bench.stage import Stage
from bench.workload import Workload

TABLES = {Extension.name: "webhooks.outbox", "plain table": "plain"}


def publishing(stage: Stage) -> Iterator[Result]:
    """Single rows, INSERT … SELECT and COPY, with the relay off."""
    extension = Extension(stage, Workload())
    db, rows = extension.db, stage.count(50_000)
    db.execute(
        """SELECT webhooks.set_control('relay', false);
           CREATE TABLE plain (id bigserial PRIMARY KEY, type text NOT NULL, payload json NOT NULL,
                               created_at timestamptz NOT NULL DEFAULT now())"""
    )
    lines = f"bench.e0\t{extension.work.payload()}\n".encode() * rows

    def single_rows(table: str) -> float:
        stage.settle()
        insert = f"INSERT INTO {table} (type, payload) VALUES ('bench.e0', :payload)"
        return pgbench(extension, insert, stage.seconds(2)).rate

    def select(table: str) -> float:
        stage.settle()
        started = time.perf_counter()
        db.execute(f"INSERT INTO {table} (type, payload) "
                   f"SELECT 'bench.e0', payload FROM busy_template, generate_series(1, {rows})")
        return rows / (time.perf_counter() - started)

    def copy(table: str) -> float:
        stage.settle()
        started = time.perf_counter()
        with db.connection.cursor().copy(f"COPY {table} (type, payload) FROM STDIN") as stream:
            stream.write(lines)
        return rows / (time.perf_counter() - started)

    trials = {"Single-row transactions, 16 clients": single_rows, "INSERT … SELECT": select, "COPY": copy}
    for name, trial in trials.items():
        results = interleave(stage, {label: partial(trial, table) for label, table in TABLES.items()})
        yield Figure(name, "rows/s", results, at_least(0.85, "plain table"))

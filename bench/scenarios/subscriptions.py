"""The price of many subscriptions."""

import time
from collections.abc import Iterator
from statistics import median

from bench.contenders import Extension
from bench.measure import cost, latencies, race, rates
from bench.report import Figure, Result, at_least, at_most, single, under
from bench.scenarios.latency import QUIET
from bench.stage import Stage
from bench.workload import DOMAIN, Workload


def _import(extension: Extension, first: int, last: int) -> float:
    """Adds idle subscriptions, a tenth of them in the busy tenant, and returns the seconds that it took."""
    started = time.perf_counter()
    extension.db.execute(
        """SELECT count(webhooks.subscribe(
               'https://idle' || n || %s, ARRAY['idle.e' || n],
               CASE WHEN mod(n, 10) = 0 THEN 'busy0' ELSE 'idle' || n / 10 END,
               secret => 'whsec_' || encode(sha256(int4send(n)), 'base64'),
               id => 'sub_' || md5(n::text), key_id => 'key_' || md5(n::text), resolve => false))
           FROM generate_series(%s, %s) n""",
        f".{DOMAIN}:{extension.stage.receiver.https_port}/fast", first, last,
    )
    return time.perf_counter() - started


def _after_a_change(extension: Extension) -> float:
    """The worker reads a change before it signs again, so the next event's delay shows what that took."""
    quiet = Extension(extension.stage, QUIET, extension.db)
    subscription = quiet.db.value("SELECT id FROM webhooks.subscriptions WHERE tenant = 'quiet0'")
    change = f"UPDATE webhooks.subscriptions SET max_attempts = 17 - max_attempts WHERE id = '{subscription}'"
    return median(latencies(quiet, 1, also=change))


def many(stage: Stage) -> Iterator[Result]:
    """100,000 subscriptions, nearly all idle."""
    imported, total = stage.count(5_000), stage.count(100_000)
    large, tenth, small = (Extension(stage, Workload()) for _ in range(3))
    yield single(f"Importing {imported:,} subscribers", _import(large, 1, imported), "s", under(10))
    _import(large, imported + 1, total)
    _import(tenth, 1, total // 10)

    name = f"{total:,} subscriptions"
    results = race({Extension.name: large, "a tenth": tenth, "one": small}, stage.count(40_000))
    yield Figure(name, "/s", rates(results), at_least(0.8, "a tenth") & at_least(0.8, "one"))
    memory = {label: [max(run.megabytes for run in runs)] for label, runs in results.items()}
    yield Figure(f"{name}: memory", "MB", memory, under(200))
    yield cost(name, results[Extension.name])
    delays = {Extension.name: [_after_a_change(large)], "one": [_after_a_change(small)]}
    yield Figure(f"{name}: an event just after a change to one", "ms", delays, at_most(2, "one"))

"""What ALTER EXTENSION UPDATE from the last release costs."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event

from bench.report import Result, single
from bench.scenarios.history import ATTEMPTS
from bench.stage import RELEASE, Stage
from bench.used import PAST, Used


def _megabytes(folder: Path) -> float:
    total = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return total / 1e6


def _highest(sample: Callable[[], float], gap: float, done: Event) -> float:
    highest = sample()
    while not done.wait(gap):
        highest = max(highest, sample())
    return highest


def update(stage: Stage) -> Iterator[Result]:
    """The update's time, disk space and hold on publishers, with 10 million attempts kept."""
    attempts = stage.count(ATTEMPTS)
    used = Used(stage, attempts)
    db, publisher, done = used.db, used.db.connect(), Event()
    files = used.server.cluster.data_dir / "base"  # temporary files too, but no WAL

    def publish() -> float:
        started = time.perf_counter()
        publisher.publish(tenant="meanwhile")
        return (time.perf_counter() - started) * 1000

    publish()
    stage.settle()
    size, wal = _megabytes(files), used.server.wal_position()
    with ThreadPoolExecutor() as pool:
        longest_wait = pool.submit(_highest, publish, 0.005, done)
        peak_size = pool.submit(_highest, lambda: _megabytes(files), 0.2, done)
        started = time.perf_counter()
        try:
            db.execute("ALTER EXTENSION webhooks UPDATE")
            seconds = time.perf_counter() - started
        finally:
            done.set()
    wal, size_after = used.server.wal_position() - wal, _megabytes(files)

    kept = db.value("SELECT count(*) FROM webhooks.attempts WHERE status = 204")
    if kept != attempts - attempts % PAST.fanout:
        raise RuntimeError(f"the update kept {kept} of {attempts} attempts")
    yield single(f"Updating {attempts:,} attempts from {RELEASE}", seconds, "s")
    yield single("Longest wait of a publisher meanwhile", longest_wait.result(), "ms")
    yield single("Size on disk before", size, "MB")
    yield single("Extra disk space at the peak, without WAL", max(peak_size.result(), size_after) - size, "MB")
    yield single("WAL written", wal / 1e6, "MB")
    yield single("Size on disk after", size_after, "MB")

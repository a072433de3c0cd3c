"""Whether clean-up keeps pace."""

import time
from collections.abc import Iterator

from bench.contenders import Extension
from bench.report import Result, single, under
from bench.stage import Stage
from bench.workload import Workload

BATCH, BATCHES_A_SECOND = 250, 20


def retention(stage: Stage) -> Iterator[Result]:
    """The size on disk under 5,000 events a second, kept for 3 seconds."""
    # Autovacuum is hurried along with the retention: it comes once a minute, and the run is shorter.
    stage.override({"webhooks.delivery_retention": "3s", "autovacuum_naptime": "2s"})
    extension = Extension(stage, Workload())
    batches = round(stage.seconds(12) * BATCHES_A_SECOND)
    stage.receiver.reset()
    sizes, start = [], time.monotonic()
    for third in range(3):
        for batch in range(third * batches, (third + 1) * batches):
            time.sleep(max(0, start + batch / BATCHES_A_SECOND - time.monotonic()))
            extension.insert(BATCH)
        sizes.append(extension.db.value("SELECT pg_database_size(current_database())") / 1e6)
    events = 3 * batches * BATCH
    for _ in stage.receiver.follow(events):
        pass
    yield single(f"Size on disk after {events:,} events", sizes[-1], "MB")
    # Without clean-up it would grow by half.
    yield single("Growth in the last third of the run", (sizes[2] / sizes[1] - 1) * 100, "%", under(10))

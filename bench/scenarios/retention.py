"""Whether clean-up keeps pace."""

import time
from collections.abc import Iterator

from bench.contenders import Extension
from bench.report import Result, single, under
from bench.stage import Stage
from bench.workload import Workload

BATCH, BATCHES_A_SECOND = 250, 20


def retention(stage: Stage) -> Iterator[Result]:
    """The size on disk under 5,000 events a second, kept for 5 seconds."""
    # Autovacuum is hurried along with the retention: it comes once a minute, and the run is shorter.
    stage.server.override({"webhooks.delivery_retention": "5s", "autovacuum_naptime": "2s"})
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
    extension.db.wait("SELECT outbox_depth + pending = 0 FROM webhooks.queue_health")
    # What waits for as long as the retention expires.
    expired = extension.db.value("SELECT count(*) FROM webhooks.dead_letters")
    for _ in stage.receiver.follow(events - expired):
        pass
    yield single("Deliveries that expired unsent", expired, "", under(1))
    yield single(f"Size on disk after {events:,} events", sizes[-1], "MB")
    # Without clean-up it would grow by half.
    yield single("Growth in the last third of the run", (sizes[2] / sizes[1] - 1) * 100, "%", under(10))

"""Events that keep coming while a test does something else."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor


@contextlib.contextmanager
def traffic(db, batch=5, pause=0.01):
    """Yields the ids that have been committed so far, in order. They all have one ordering key."""
    published, ending, session = [], threading.Event(), db.connect()

    def publish():
        while not ending.wait(pause):
            published.extend(session.column(
                """INSERT INTO webhooks.outbox (type, payload, ordering_key)
                   SELECT 'usual', '{}', 'key' FROM generate_series(1, %s) RETURNING id""", batch))

    with ThreadPoolExecutor(1) as pool:
        publisher = pool.submit(publish)
        try:
            yield published
        finally:
            ending.set()
            publisher.result()

"""Ways to make the real system misbehave behind the checker's back, by the kind that it must then find."""

from typing import Callable

from harness import Database


def lose(db: Database) -> None:
    # A dead letter, since the worker may still send a pending delivery from memory.
    db.wait("""WITH gone AS (DELETE FROM webhooks._queue
                             WHERE lane = 'd' AND replayed_at IS NULL
                                   AND subscription_key = webhooks._subscription_key('sub_1') RETURNING 1)
               SELECT count(*) FROM gone""")


def invent(db: Database) -> None:
    db.publish("usual", {"batch": "b9.0", "n": 0}, id="b9.0-0", tenant="d")


def change_key(db: Database) -> None:
    db.execute("SELECT webhooks.rotate('sub_3')")


def stop_ordering(db: Database) -> None:
    db.update("sub_0", ordered=False)


def change_id(db: Database) -> None:
    # The time of an event goes into the ids of its deliveries.
    db.wait("""WITH changed AS (UPDATE webhooks._event SET created_at = created_at - interval '1 ms'
                                WHERE at IN (SELECT event_at FROM webhooks._queue WHERE lane = 'd') RETURNING 1)
               SELECT count(*) FROM changed""")
    db.execute("SELECT webhooks.replay(since => '-infinity')")


def repeat(db: Database) -> None:
    db.wait("SELECT webhooks.replay(subscription_id => 'sub_2', include => 'all') > 10")


PLANTS: dict[str, Callable[[Database], None]] = {
    "out of order": stop_ordering, "phantom": invent, "wrongly signed": change_key, "lost": lose,
    "unstable id": change_id, "unexplained repeat": repeat}

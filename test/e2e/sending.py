"""Shorthands for the tests of what the sender does with one request."""

import itertools

numbers = itertools.count()


class Endpoint:
    """A subscription with an event type of its own and one attempt for each event."""

    def __init__(self, db, url, **options):
        self.db, self.type = db, f"only.n{next(numbers)}"
        self.id = db.subscribe(url, event_types=[self.type], **{"max_attempts": 1, **options}).id

    def publish(self, payload="{}"):
        self.event_id = self.db.publish(self.type, payload)
        return self

    def attempt(self):
        """Of the last event published."""
        self.db.wait("SELECT true FROM webhooks.attempts WHERE event_id = %s", self.event_id)
        return self.db.row("SELECT * FROM webhooks.attempts WHERE event_id = %s", self.event_id)

    def send(self, payload="{}"):
        return self.publish(payload).attempt()

    def state(self):
        return self.db.value("SELECT state FROM webhooks.subscriptions WHERE id = %s", self.id)


def add_profile(db, name, **columns):
    """Open to every tenant."""
    columns = {"name": name, "tenants": ["*"], **columns}
    db.execute(f"INSERT INTO webhooks.egress_profiles ({', '.join(columns)}) "
               f"VALUES ({', '.join(['%s'] * len(columns))})", *columns.values())
    return name


def outcome(attempt):
    return attempt.status or attempt.error

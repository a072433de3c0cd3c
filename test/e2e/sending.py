"""Shorthands for the tests of what the sender does with one request."""

import ctypes
import itertools
import socket
import struct

SO_ATTACH_FILTER = 26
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

    def store_url(self, url):
        """As it stands, past the trigger that would check and normalise it."""
        self.db.execute("ALTER TABLE webhooks._subscription DISABLE TRIGGER USER")
        stored = self.db.value("UPDATE webhooks._subscription SET url = %s WHERE id = %s RETURNING url", url, self.id)
        self.db.execute("ALTER TABLE webhooks._subscription ENABLE TRIGGER USER")
        assert stored == url
        self.db.restart_worker()

    def state(self):
        return self.db.value("SELECT state FROM webhooks.subscriptions WHERE id = %s", self.id)


def add_profile(db, name, **columns):
    """Open to every tenant."""
    columns = {"name": name, "tenants": ["*"], **columns}
    db.execute(f"INSERT INTO webhooks.egress_profiles ({', '.join(columns)}) "
               f"VALUES ({', '.join(['%s'] * len(columns))})", *columns.values())
    return name


def drop_arriving_packets(connection):
    """From now on, what the client sends is as good as still on its way."""
    keep_nothing = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))
    connection.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(keep_nothing)))


def outcome(attempt):
    return attempt.status or attempt.error

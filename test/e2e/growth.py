"""A database that can be made large in every direction, and a count of what a call reads in it."""

import hashlib
import json
import urllib.parse
from collections import namedtuple

URL = "https://a.hooks.test/in"

Work = namedtuple("Work", "rows blocks status body")

# Table rows and index entries, and the blocks of both, with those of large values.
READ_SO_FAR = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid))::bigint AS rows,
           sum(pg_stat_get_xact_blocks_fetched(oid))::bigint AS blocks
    FROM pg_class WHERE relnamespace IN ('webhooks'::regnamespace, 'pg_toast'::regnamespace)"""

# The rows are written directly, as the worker would take minutes. Row n is n seconds old, so growing adds older ones.
GROW = """
    CREATE TEMP TABLE numbers AS SELECT n, {now}::timestamptz - n * interval '1 second' AS at
    FROM generate_series({first}, {last}) n;
    INSERT INTO webhooks._event (at, created_at, matched, id, tenant, type, version, payload)
    SELECT at, at, 1, 'e' || n, 'acme', 'listed', '1', '{{}}' FROM numbers;
    INSERT INTO webhooks._history (event_at, subscription_key, at, duration_us, attempts, status, state)
    SELECT at, webhooks._subscription_key('ep'), at, 1000, 1, 200, 'succeeded' FROM numbers;
    INSERT INTO webhooks._queue (event_at, subscription_key, due, lane)
    SELECT at, webhooks._subscription_key(CASE n % 2 WHEN 0 THEN 'behind' ELSE 'broken' END), at,
           CASE n % 2 WHEN 0 THEN 'f' ELSE 'd' END FROM numbers WHERE n > 1;
    INSERT INTO webhooks.outbox (id, tenant, type, payload) SELECT 'w' || n, 'acme', 'listed', '{{}}' FROM numbers;
    INSERT INTO webhooks._audit (at, role, session_role, action, tenant, subscription_id)
    SELECT at, 'postgres', 'postgres', 'send_test', 'acme', 'ep' FROM numbers;

    DELETE FROM numbers WHERE n > 60 AND n % 10 > 0;
    INSERT INTO webhooks._subscription
    SELECT (jsonb_populate_record(s, jsonb_build_object('id', kind || n, 'tenant', owner, 'created_at', at))).*
    FROM webhooks._subscription s, numbers, LATERAL (VALUES ('ep', 'acme'), ('other', 't' || n)) kinds (kind, owner)
    WHERE s.id = 'ep';
    INSERT INTO webhooks._subscription_name (key, id)
    SELECT webhooks._subscription_key(id), id FROM webhooks._subscription ON CONFLICT DO NOTHING;
    -- The newest event went to all of the tenant's endpoints.
    INSERT INTO webhooks._history (event_at, subscription_key, at, duration_us, attempts, status, state)
    SELECT e.at, webhooks._subscription_key('ep' || n), e.at + n * interval '1 microsecond', 1000, 1, 200, 'succeeded'
    FROM numbers, webhooks._event e WHERE e.id = 'e1';
    INSERT INTO webhooks._application SELECT 't' || n, 'app' || n, 't' || n, 'T ' || n, '{{}}', at, at FROM numbers;
    INSERT INTO webhooks._token (hash, name, tenant, read_only, created_at, expires_at, issued_by)
    SELECT sha256(int4send(n)), 'link' || n, 't' || n, false, at, 'infinity', 'operator' FROM numbers;
    INSERT INTO webhooks.event_types (name) SELECT 'type' || n FROM numbers;
    DROP TABLE numbers"""


class Growing:
    """One tenant has most of everything. No worker runs, so the rows stay as they are."""

    def __init__(self, db):
        self.db, self.size = db, 0
        db.cluster.set({"webhooks.enabled": False})
        self.now = db.value("SELECT quote_literal(now())")
        self.token = db.value("SELECT webhooks.create_token('operator')")
        db.execute("SELECT webhooks.create_token('spare'); INSERT INTO webhooks.event_types (name) VALUES ('listed')")
        for name in ("ep", "behind", "broken"):
            db.subscribe(URL, id=name, tenant="acme", resolve=False)

    def grow_to(self, size):
        self.db.execute(GROW.format(now=self.now, first=self.size + 1, last=size))
        self.db.execute("ANALYZE " + ", ".join(self.db.column(
            "SELECT 'webhooks.' || tablename FROM pg_tables WHERE schemaname = 'webhooks'")))
        self.size = size

    def work(self, query, *parameters):
        """Of a query that gives a status and a body. It is rolled back."""
        with self.db.connection.transaction(force_rollback=True):
            before = self.db.row(READ_SO_FAR)
            status, body = self.db.row(query, *parameters)
            after = self.db.row(READ_SO_FAR)
        return Work(after[0] - before[0], after[1] - before[1], status, body or "")

    def request(self, method, target, body=None):
        path, _, query = target.partition("?")
        pairs = [part.encode() for pair in urllib.parse.parse_qsl(query) for part in pair]
        return self.work("SELECT status, body FROM webhooks._serve(%s, %s, %s::bytea[], %s::bytea[], '', '', %s, '')",
                         hashlib.sha256(self.token.encode()).digest(), method,
                         [part.encode() for part in path[1:].split("/")], pairs, json.dumps(body).encode())

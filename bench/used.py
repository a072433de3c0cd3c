"""A database that has been in use, with a made-up history.

The history is written straight into the last release's private tables, which no longer change. This tree gets it
through ALTER EXTENSION UPDATE, so the benchmark needs no knowledge of how it stores a history.
"""

import functools

from harness import Cluster

from bench.contenders import Extension
from bench.stage import Server, Stage
from bench.workload import Workload

PAST = Workload(subscriptions=1000, tenants=100, fanout=10, payload_bytes=100, path="reject", owner="past")

# Sending these would take many minutes. They are spread over 20 days, within the retention.
SUCCESSES = """
    SET LOCAL session_replication_role = replica;  -- no trigger keeps created_at from changing
    UPDATE webhooks._subscription SET created_at = now() - interval '21 days';
    INSERT INTO webhooks._event (at, created_at, matched, id, tenant, type, version, subject, payload)
    SELECT at, at, {fanout}, webhooks._new_id('evt_'), 'past' || n % {tenants}, 'bench.e' || n % {tenants},
           '1', 'user' || n / 1000, (SELECT payload FROM past_template)
    FROM generate_series(1, {events}) n,
         LATERAL (SELECT now() - interval '21 days' + interval '20 days' * n / {events} AS at) times;

    INSERT INTO webhooks._history (event_at, at, duration_us, attempts, status, state, delivery_id,
                                   subscription_id, attempt_id, key_ids, remote_ip, tls_version, cert_sha256)
    SELECT e.at, e.at, 1000, 1, 204, 'succeeded', webhooks._delivery_id(e.at, e.tenant, e.id, s.id), s.id,
           'att_' || substr(e.id, 5, 14) || right(s.id, 12), s.key_id, '127.0.0.1', 'TLSv1.3', sha256('')
    FROM webhooks._event e
    JOIN (SELECT id, tenant, key_id FROM webhooks._subscription JOIN webhooks._key ON subscription_id = id) s
        USING (tenant);

    INSERT INTO webhooks._stat (span, start, tenant, name, value)
    SELECT 'hour', start, tenant, name, CASE name WHEN 'events' THEN events ELSE events * {fanout} END
    FROM (SELECT date_trunc('hour', at) AS start, tenant, count(*) AS events
          FROM webhooks._event GROUP BY 1, 2) hours,
         unnest(ARRAY['events', 'deliveries', 'attempts', 'succeeded']) name"""


@functools.cache
def _original(stage: Stage, work: Workload, attempts: int) -> Cluster:
    """A stopped cluster of the last release, which is made once in a run."""
    with stage.lasting():
        server = Server(stage, release=True)
    db = server.cluster.create_database("used")
    past = Extension(stage, work, db, server)
    dead = max(1, attempts // 100 // work.subscriptions) * work.subscriptions
    db.execute(SUCCESSES.format(events=attempts // work.fanout, fanout=work.fanout, tenants=work.tenants))
    past.insert(dead)
    db.wait("SELECT count(*) = %s FROM webhooks._queue WHERE lane = 'd'", dead, timeout=300)
    db.execute("SELECT count(webhooks.pause(id)) FROM webhooks.subscriptions")
    past.insert(10 * dead)
    db.wait("SELECT NOT EXISTS (SELECT FROM webhooks.outbox UNION ALL SELECT FROM webhooks._fanout)",
            timeout=300)
    db.execute("VACUUM ANALYZE")
    server.cluster.stop(timeout=600)
    return server.cluster


class Used:
    """A copy on a server of its own, with a tenth as many deliveries waiting and a hundredth as many dead.

    Its schema is the last release's. Unless `release` is set its library is this tree's, so it needs `update`.
    """

    def __init__(self, stage: Stage, attempts: int, work: Workload = PAST, release: bool = False) -> None:
        self.server = Server(stage, release, copy_of=_original(stage, work, attempts))
        self.db = self.server.open_database("used")

    def update(self) -> "Used":
        self.db.execute("ALTER EXTENSION webhooks UPDATE")
        self.db.execute("VACUUM ANALYZE")
        self.db.worker_pid()
        return self


def both_used(stage: Stage, attempts: int) -> dict[str, Used]:
    copies = Used(stage, attempts).update(), Used(stage, attempts, release=True)
    return {copy.server.name: copy for copy in copies}

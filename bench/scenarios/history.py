"""A database that has been in use: 10 million attempts, a million waiting deliveries and dead letters."""

import time
from collections.abc import Iterator
from dataclasses import replace

from bench.contenders import Extension
from bench.measure import race, rates
from bench.report import Figure, Result, at_least, at_most, single
from bench.scenarios.calls import time_calls
from bench.stage import Stage
from bench.workload import Workload

PAST = Workload(subscriptions=1000, tenants=100, fanout=10, payload_bytes=100, path="reject", owner="past")

# Sending these would take many minutes. They are spread over 20 days, within the retention.
SUCCESSES = """
    ALTER TABLE webhooks._subscription DISABLE TRIGGER check_update;  -- which keeps created_at from changing
    UPDATE webhooks._subscription SET created_at = now() - interval '21 days';
    ALTER TABLE webhooks._subscription ENABLE ALWAYS TRIGGER check_update;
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


def _used_database(stage: Stage, work: Workload, attempts: int) -> Extension:
    """With a tenth as many deliveries waiting, and a hundredth as many dead."""
    past = Extension(stage, work)
    db = past.db
    dead = max(1, attempts // 100 // work.subscriptions) * work.subscriptions
    db.execute(SUCCESSES.format(events=attempts // work.fanout, fanout=work.fanout, tenants=work.tenants))
    past.insert(dead)
    db.wait("SELECT count(*) = %s FROM webhooks._queue WHERE lane = 'd'", dead, timeout=300)
    db.execute("SELECT count(webhooks.pause(id)) FROM webhooks.subscriptions")
    past.insert(10 * dead)
    db.wait("SELECT NOT EXISTS (SELECT FROM webhooks.outbox UNION ALL SELECT FROM webhooks._fanout)",
            timeout=300)
    db.execute("ANALYZE")
    db.restart_worker()  # whose memory would otherwise show the making of all this
    return past


def history(stage: Stage) -> Iterator[Result]:
    """Every function and view, a replay and a drain, with 10 million attempts kept."""
    attempts = stage.count(10_000_000)
    small = _used_database(stage, replace(PAST, subscriptions=20, tenants=2), 2000).db
    large = _used_database(stage, PAST, attempts).db
    stage.settle()
    kept, dead = f"{attempts:,} attempts kept", large.value("SELECT dead FROM webhooks.queue_health")
    yield single("Attempts kept in the large database", attempts, "")
    yield from time_calls(stage, large, small)

    tenth = _used_database(stage, PAST, attempts // 10).db
    contenders = {Extension.name: Extension(stage, Workload(), large),
                  "a tenth": Extension(stage, Workload(), tenth)}
    results = race(contenders, stage.count(50_000))
    yield Figure(f"A drain with {kept}", "/s", rates(results), at_least(0.8, "a tenth"))
    memory = {name: [max(run.megabytes for run in runs)] for name, runs in results.items()}
    yield Figure(f"A drain with {kept}: memory", "MB", memory, at_most(1.25, "a tenth"))

    started = time.perf_counter()
    replayed = large.value("SELECT webhooks.replay(since => now() - interval '1 day')")
    seconds = time.perf_counter() - started
    if replayed != dead:
        raise RuntimeError(f"replay queued {replayed} of {dead} dead letters")
    yield single(f"Replaying {dead:,} dead letters", dead / seconds, "/s", at_least(50_000))

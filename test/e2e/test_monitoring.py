"""The health views beside a real worker, on a standby, through PgBouncer, and scraped by Prometheus."""

import contextlib
import json
import re
import subprocess
import urllib.parse
import urllib.request

import pytest
import yaml

from harness import (TOP, Session, as_server_user, free_port, new_master_key, scratch_dir, wait_until,
                     write_private)
from harness.neighbours import pgbouncer

MONITORING = TOP / "monitoring"
MONITORS = ["queue_health", "tenant_health", "subscription_health", "stats", "controls", "workers", "alerts",
            "metric_samples", "metrics()", "readiness()", "liveness()", "reconcile()"]
HISTORY = ["events", "deliveries", "attempts", "dead_letters", "explain('first')"]


@pytest.fixture
def daemon(cleanup):
    """Starts a program that is stopped with the test."""
    def start(*command):
        process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **as_server_user())
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
    return start


def fetch(port, path):
    """The body, or None while nothing answers."""
    with contextlib.suppress(OSError):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://127.0.0.1:{port}{path}", timeout=10).read().decode()


def promtool(*arguments, input=None):
    done = subprocess.run(["promtool", *arguments], input=input, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def samples(db):
    lines = db.value("SELECT webhooks.metrics()").splitlines()
    return {name: float(value) for name, value in (line.split() for line in lines if line[0] != "#")}


def mixed_traffic(db, make_receiver):
    """One event that succeeds after a retry, dies and is held; one repeat; one that nobody takes."""
    db.subscribe(make_receiver(503, 200).url + "?url-marker", event_types=["paid"], retry_base="10 ms")
    db.subscribe(make_receiver(409).url, event_types=["paid"])
    db.subscribe(make_receiver().url, event_types=["paid"], paused=True)
    for _ in range(2):
        db.publish("paid", {"a": "payload-marker"}, id="first")
    db.publish("unwanted")
    db.wait("SELECT sum(succeeded + dead + repeats + unmatched) = 4 FROM webhooks.stats")


def test_counts_follow_the_traffic(cluster, db, make_receiver):
    mixed_traffic(db, make_receiver)
    monitor = db.connect(cluster.create_role("webhooks_monitor"))
    expected = {"events_total": 2, "repeats_total": 1, "unmatched_total": 1, "deliveries_total": 3,
                "attempts_total": 3, "succeeded_total": 1, "retried_total": 1, "terminal_total": 1,
                "dead_total": 1, "dead_letters": 1, "held_deliveries": 1, "oldest_age_seconds": 0,
                'waiting_deliveries{reason="paused"}': 1, 'delivery_latency_seconds_bucket{le="60"}': 1}
    found = samples(monitor)
    assert {name: found[f"webhooks_{name}"] for name in expected} == expected
    assert 0 < found["webhooks_delivery_latency_seconds_sum"] < 60
    promtool("check", "metrics", input=monitor.value("SELECT webhooks.metrics()"))
    assert monitor.row("SELECT * FROM webhooks.reconcile()")[:5] == (0, 1, 1, 1, 0)
    assert monitor.column("SELECT name FROM webhooks.alerts") == ["high_retries"]
    assert monitor.column("SELECT name FROM webhooks.readiness() WHERE NOT ok") == []
    assert monitor.value("SELECT pid FROM webhooks.workers") == db.worker_pid()
    shown = str([monitor.rows(f"SELECT * FROM webhooks.{source}") for source in MONITORS])
    assert not re.search(r"marker|127\.0\.0", shown)


def test_work_ages_while_nothing_is_sent(cluster, db, receiver):
    db.subscribe(receiver.url)
    cluster.set({"webhooks.enabled": False})
    db.wait("SELECT state = 'waiting' FROM webhooks.workers")
    db.publish()
    db.wait("SELECT outbox_depth = 1 AND oldest_age > '100 ms' FROM webhooks.queue_health")
    assert db.value("SELECT detail FROM webhooks.readiness() WHERE name = 'controls'").endswith("is off")
    assert db.value("SELECT ok FROM webhooks.liveness()")
    cluster.set({"webhooks.enabled": True})
    db.wait("SELECT oldest_age = '0' AND bool_and(ok) FROM webhooks.queue_health, webhooks.readiness() "
            "GROUP BY oldest_age")


def test_a_missing_master_key_shows_until_it_is_back(cluster, db, receiver):
    db.subscribe(receiver.url)
    cluster.write_keyring(new_master_key())
    cluster.reload()
    db.publish()
    db.wait("SELECT waiting_on = 'master_key' FROM webhooks.subscription_health")
    assert db.column("SELECT name FROM webhooks.readiness() WHERE NOT ok") == ["keyring"]
    cluster.write_keyring(cluster.master_key)
    cluster.reload()
    db.wait("SELECT waiting_on IS NULL AND pending = 0 FROM webhooks.subscription_health")
    assert db.value("SELECT bool_and(ok) FROM webhooks.readiness()")


def test_the_worker_finds_a_lost_delivery(cluster, db, receiver):
    db.subscribe(receiver.url, paused=True)
    db.publish()
    db.wait_deliveries("pending")
    db.execute("DELETE FROM webhooks._queue")
    cluster.reload()  # which brings the next check forward
    db.wait("SELECT true FROM webhooks.alerts WHERE name = 'lost_event'")


def test_a_violation_raises_its_alert(cluster, db, receiver):
    db.subscribe(receiver.url)
    cluster.set({"webhooks.allow_loopback": False})
    db.publish()
    db.wait("SELECT true FROM webhooks.alerts WHERE name = 'destination_violation' AND NOT firing")
    assert samples(db)["webhooks_destination_violations_total"] == 1


def test_a_standby_shows_the_same(make_cluster, make_receiver):
    primary = make_cluster()
    db = primary.create_database()
    mixed_traffic(db, make_receiver)
    standby = make_cluster(standby_of=primary).database(db.name)
    standby.wait("SELECT sum(succeeded) = 1 FROM webhooks.stats")
    own = {"workers", "metric_samples", "metrics()", "readiness()", "liveness()"}
    for source in {*MONITORS, *HISTORY} - own:
        query = f"SELECT r::text FROM webhooks.{source} r ORDER BY 1"
        assert standby.column(query) == db.column(query), source
    assert standby.rows("SELECT * FROM webhooks.workers") == []
    assert standby.value("SELECT ok FROM webhooks.liveness()")
    assert "standby" in standby.value("SELECT detail FROM webhooks.readiness() WHERE name = 'worker'")
    assert samples(standby)["webhooks_standby"] == 1


def test_clients_of_pgbouncer_share_a_connection(cluster, db, make_receiver, cleanup):
    mixed_traffic(db, make_receiver)
    role = cluster.create_role("webhooks_operator")
    folder, port = cleanup.enter_context(pgbouncer(db, role))
    narrow, wide = (cleanup.enter_context(Session(f"host={folder} port={port} dbname={db.name}", role))
                    for _ in range(2))

    for source in MONITORS + HISTORY:
        with narrow.transaction():
            narrow.execute("SET LOCAL webhooks.tenant = 'another'")
            assert narrow.rows("SELECT * FROM webhooks.deliveries") == []
        assert wide.rows(f"SELECT * FROM webhooks.{source}"), source
    assert narrow.value("SELECT pg_backend_pid()") == wide.value("SELECT pg_backend_pid()")
    assert wide.value("SELECT webhooks.replay(event_id => 'first')") == 1


def test_the_alert_rules():
    promtool("check", "config", MONITORING / "prometheus.yml")
    promtool("test", "rules", MONITORING / "rules_test.yml")


def test_prometheus_scrapes_the_exporter(cluster, db, make_receiver, daemon):
    mixed_traffic(db, make_receiver)
    folder, exporter_port, port = scratch_dir(), free_port(), free_port()
    role = cluster.create_role("webhooks_monitor")

    exporter = yaml.safe_load((MONITORING / "sql_exporter.yml").read_text())
    exporter["jobs"][0].update(interval="500ms", connections=[
        f"postgres://{role}@/{db.name}?host={cluster.dir}&port={cluster.port}&sslmode=disable"])
    daemon("prometheus-sql-exporter", f"-web.listen-address=127.0.0.1:{exporter_port}",
           "-config.file", write_private(folder / "exporter.yml", yaml.dump(exporter)))

    config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
    config["global"] = {"evaluation_interval": "500ms"}
    config["scrape_configs"][0].update(scrape_interval="500ms",
                                       static_configs=[{"targets": [f"127.0.0.1:{exporter_port}"]}])
    rules = write_private(folder / "rules.yml", (MONITORING / "rules.yml").read_text())
    daemon("prometheus", f"--web.listen-address=127.0.0.1:{port}", f"--storage.tsdb.path={folder}/data",
           "--config.file", write_private(folder / "prometheus.yml", yaml.dump(config)))

    def query(expression):
        answer = fetch(port, "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        return answer and json.loads(answer)["data"]["result"]

    [held] = wait_until(lambda: query("webhooks_waiting_deliveries"), 40)
    assert (held["metric"]["reason"], held["metric"]["database"], held["value"][1]) == ("paused", db.name, "1")
    assert held["metric"]["host"] == f"127.0.0.1:{exporter_port}"
    assert len(query('{__name__=~"webhooks_.+"}')) == len(samples(db))
    wait_until(lambda: query('name:webhooks_alert_firing:primary{name="high_retries"}'))

    dashboard = (MONITORING / "dashboard.json").read_text()
    used = set(re.findall(r"\bwebhooks_[a-z_]+", dashboard + rules.read_text()))
    assert used <= set(re.findall(r"\bwebhooks_[a-z_]+", db.value("SELECT webhooks.metrics()")))
    dashboard = re.sub(r"\$(host|database)\b", ".*", re.sub(r"\$__\w+", "1m", dashboard))
    for panel in json.loads(dashboard)["panels"]:
        for target in panel["targets"]:
            wait_until(lambda: query(target["expr"]), what=target["expr"])

"""What `make serve` and the container image run, on the programs that are already built."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import urllib.request

import psutil
import psycopg
import pytest

from harness import TOP, free_port, scratch_dir, wait_until
from harness.system import setting

pytestmark = pytest.mark.usefixtures("make_server")  # which skips them where the server is not built


@pytest.fixture
def data():
    folder = scratch_dir("with space")
    folder.chmod(0o755)
    return folder


def start(data, *options, **environment):
    return subprocess.Popen(
        [sys.executable, TOP / "scripts/lib/serve.py", "--data", data, "--port=0", f"--database-port={free_port()}",
         *options], stdout=subprocess.PIPE, text=True,
        env={**os.environ, "PATH": f"{setting('WEBHOOKS_BINDIR')}:{os.environ['PATH']}", **environment})


@contextlib.contextmanager
def serving(data, stop, *options, **environment):
    """Gives what it has printed, by label. Afterwards it must stop in order, and leave no process."""
    with start(data, *options, **environment) as process:
        try:
            printed = {}
            while "Superuser" not in printed:
                assert (line := process.stdout.readline()), "it has ended"
                label, _, text = line.partition(":")
                printed[label] = text.strip()
            children = psutil.Process(process.pid).children()
            yield printed
        finally:
            process.send_signal(stop)
    assert process.returncode == 0 and not any(child.is_running() for child in children)
    assert not list(data.glob("*/postgres/postmaster.pid"))


def get(link, path):
    url, token = link.split("/portal#token=")
    request = urllib.request.Request(f"{url}/api/v1/{path}", headers={"Authorization": f"Bearer {token}"})
    return json.load(urllib.request.urlopen(request))


def test_it_keeps_its_data_and_collects_from_a_source(data, db, make_cluster):
    with serving(data, signal.SIGINT) as printed:
        assert all(check["ok"] for check in get(printed["Console"], "console/status")["readiness"])
        dsn = printed["Publish in SQL"].split(",")[0]
        with psycopg.connect(dsn, password=(data / "main/app.password").read_text().strip()) as app:
            app.execute("INSERT INTO webhooks.outbox (id, type, payload) VALUES ('kept', 'a', '{}')")
        for login in ({"password": "wrong"}, {"user": "postgres"}):
            with pytest.raises(psycopg.OperationalError):
                psycopg.connect(dsn, **login)
        with start(data) as second:
            assert second.wait() == 1
    key = (data / "main/master.key").read_text()
    assert (data / "main").stat().st_mode & 0o077 == 0

    source = make_cluster({"listen_addresses": "127.0.0.1"}).create_database(extension=False)
    source.execute(db.value("SELECT webhooks.source_sql()"))
    source.publish(id="collected")
    conninfo = f"postgresql://postgres@127.0.0.1:{source.cluster.port}/{source.name}"
    with serving(data, signal.SIGTERM, WEBHOOKS_SOURCE=conninfo) as printed:
        for event in ("kept", "collected"):
            wait_until(lambda: get(printed["Console"], f"console/event?id={event}"))
        assert [each["name"] for each in get(printed["Console"], "console/status")["sources"]] == ["main"]
    assert (data / "main/master.key").read_text() == key


def test_the_demo_has_traffic_and_starts_again(data):
    for _ in range(2):
        with serving(data, signal.SIGTERM, "--demo") as printed:
            customer = printed["A customer's portal"]
            before = get(customer, "app/harbour-books/msg?limit=1")["data"]
            wait_until(lambda: get(customer, "app/harbour-books/msg?limit=1")["data"] != before)
            wait_until(lambda: get(customer, "app/harbour-books/portal/delivery?state=succeeded")["data"])
            assert len(get(customer, "app/harbour-books/portal/endpoint")["data"]) == 4
    assert not (data / "main").exists()

"""The fixtures of every test. See docs/contributing.md."""

import contextlib
import subprocess

import pytest

from harness import Authority, Cluster, Receiver, Verifiers, free_port, wait_until
from harness.neighbours import FakeClock
from harness.sources import Source, source_server
from harness.server import Server

pytest.register_assert_rewrite("harness.specimen")


def pytest_addoption(parser):
    parser.addoption("--accept", action="store_true", help="save passing pgTAP output in expected/")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and call.when != "teardown":
        for cluster in getattr(item, "clusters", []):
            if cluster.log_file.exists():
                report.sections.append(("server log", cluster.log()[-6000:]))


@pytest.fixture
def logged_clusters(request):
    """The clusters whose logs are shown if the test fails."""
    request.node.clusters = []
    return request.node.clusters


@pytest.fixture(scope="session")
def shared_cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster, logged_clusters):
    """The cluster that this process's tests share. It is reset afterwards, and must not crash."""
    logged_clusters.append(shared_cluster)
    yield shared_cluster
    try:
        shared_cluster.check_no_crash()
    finally:
        shared_cluster.wait_ready()
        shared_cluster.reset()


@pytest.fixture
def db(cluster):
    """A new database with the extension."""
    return cluster.create_database()


@pytest.fixture
def dns(cluster):
    return cluster.dns


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def make_cluster(cleanup, logged_clusters):
    """Takes Cluster's arguments, for a cluster that the test may restart, or crash inside `may_crash`."""
    def make(*arguments, **options):
        cluster = cleanup.enter_context(Cluster(*arguments, **options))
        logged_clusters.append(cluster)
        return cluster
    return make


@pytest.fixture
def private_cluster(make_cluster):
    return make_cluster()


@pytest.fixture(scope="session")
def shared_source_server():
    with source_server() as server:
        yield server


@pytest.fixture
def make_source(shared_source_server, db):
    """A database without the extension, on a shared server unless one is given. Nothing collects from it yet."""
    def make(server=shared_source_server, options=""):
        return Source(server, db.value("SELECT webhooks.source_sql()"), options)
    yield make
    shared_source_server.reset()


@pytest.fixture
def source(make_source):
    return make_source()


@pytest.fixture
def make_source_server(cleanup, logged_clusters):
    """Takes Cluster's arguments, for a source's server that the test may stop."""
    def make(*arguments, **options):
        logged_clusters.append(cleanup.enter_context(source_server(*arguments, **options)))
        return logged_clusters[-1]
    return make


@pytest.fixture
def clock():
    """For a cluster that is made with its `environment`."""
    if not FakeClock.library():
        pytest.skip("libfaketime is missing, or a sanitizer is loaded")
    return FakeClock()


@pytest.fixture
def make_receiver(cleanup):
    """Takes Receiver's arguments."""
    return lambda *steps, **options: cleanup.enter_context(Receiver(*steps, **options))


@pytest.fixture
def receiver(make_receiver):
    return make_receiver()


@pytest.fixture
def make_server(cleanup):
    """Takes Server's arguments."""
    if not Server.program().exists():
        pytest.skip("the HTTP server is built only for the packaged PostgreSQL")
    return lambda *arguments, **options: cleanup.enter_context(Server(*arguments, **options))


@pytest.fixture
def server(make_server, db):
    return make_server(db)


@pytest.fixture
def proxy(tmp_path, cleanup):
    """A tinyproxy that wants a password."""
    class Proxy:
        port = free_port()
        url = f"http://me:secret@proxy.hooks.test:{port}"

        def log(self):
            return (tmp_path / "log").read_text()

        def tunnels(self):
            return [line.split()[-2] for line in self.log().splitlines() if ": CONNECT " in line]

    (tmp_path / "conf").write_text(
        f'Listen 127.0.0.1\nPort {Proxy.port}\nBasicAuth me secret\nLogFile "{tmp_path}/log"\nLogLevel Info\n')
    (tmp_path / "log").touch()
    process = cleanup.enter_context(subprocess.Popen(["tinyproxy", "-d", "-c", tmp_path / "conf"]))
    cleanup.callback(process.kill)
    wait_until(lambda: "Accepting connections" in Proxy().log())
    return Proxy()


@pytest.fixture(scope="session")
def authority():
    """The one that clusters trust."""
    return Authority.default()


@pytest.fixture(scope="session")
def verifiers():
    with Verifiers() as verifiers:
        yield verifiers

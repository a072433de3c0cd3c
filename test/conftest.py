"""The fixtures of every test. See docs/contributing.md."""

import contextlib
import re

import pytest

from harness import Authority, Cluster, Receiver, Verifiers

pytest.register_assert_rewrite("harness.specimen")

SANITIZER_REPORT = r"ERROR: \w+Sanitizer|: runtime error: "
SERVER_CRASH = r"terminating any other active server processes"


def pytest_addoption(parser):
    parser.addoption("--accept", action="store_true", help="save passing pgTAP output in expected/")


def check_log(cluster, pattern):
    log = cluster.log()
    if found := re.search(pattern, log):
        pytest.fail(log[max(found.start() - 2000, 0):found.end() + 4000], pytrace=False)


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
        check_log(shared_cluster, f"{SANITIZER_REPORT}|{SERVER_CRASH}")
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
    """Takes Cluster's arguments, for a cluster that the test may crash or restart."""
    def make(*arguments, **options):
        cluster = cleanup.enter_context(Cluster(*arguments, **options))
        cleanup.callback(check_log, cluster, SANITIZER_REPORT)
        logged_clusters.append(cluster)
        return cluster
    return make


@pytest.fixture
def private_cluster(make_cluster):
    return make_cluster()


@pytest.fixture
def make_receiver(cleanup):
    """Takes Receiver's arguments."""
    return lambda *steps, **options: cleanup.enter_context(Receiver(*steps, **options))


@pytest.fixture
def receiver(make_receiver):
    return make_receiver()


@pytest.fixture(scope="session")
def authority():
    """The one that clusters trust."""
    return Authority.default()


@pytest.fixture(scope="session")
def verifiers():
    with Verifiers() as verifiers:
        yield verifiers

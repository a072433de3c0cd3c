"""The harness notices a server's crash, whatever the test itself asserts."""

import psutil
import pytest

from harness import Cluster, wait_until
from harness.cluster import ServerCrashed


def kill_a_backend(cluster):
    restarts = cluster.log().count("reinitializing")
    psutil.Process(cluster.admin.value("SELECT pg_backend_pid()")).kill()
    wait_until(lambda: cluster.log().count("reinitializing") > restarts)
    cluster.wait_ready()


def test_only_a_crash_that_was_asked_for_passes():
    with pytest.raises(ServerCrashed, match="terminated by signal 9"), Cluster() as cluster:
        with cluster.may_crash():
            kill_a_backend(cluster)
        cluster.restart(mode="immediate")
        try:
            cluster.check_no_crash()
        except ServerCrashed as crash:
            pytest.fail(str(crash))
        kill_a_backend(cluster)


def test_the_death_of_the_postmaster_is_a_crash():
    with pytest.raises(ServerCrashed, match="postmaster .* signal 9"), Cluster() as cluster:
        cluster.process.kill()
        cluster.process.wait()

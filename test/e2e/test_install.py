"""Each way of installing gives a server that delivers."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import TOP, scratch_dir

# They share a compiler cache, so they run in one process.
pytestmark = pytest.mark.xdist_group("packaging")

VERSION = re.search(r"default_version = '(.*)'", (TOP / "webhooks.control").read_text())[1]
needs_git = pytest.mark.skipif(
    subprocess.run(["git", "-C", TOP, "rev-parse", "HEAD"], capture_output=True).returncode != 0,
    reason="this is not a git checkout")


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout.strip()


@pytest.fixture
def root():
    """Where an installation goes."""
    return scratch_dir("root")


@pytest.fixture
def check_delivery(root, make_cluster, receiver, verifiers):
    """Puts PostgreSQL under `root` now, and delivers a webhook from it when called."""
    bindir = Path(run(TOP / "scripts/lib/copy-postgres", root))
    assert not list(root.rglob("webhooks*"))

    def check():
        db = make_cluster(bindir=bindir).create_database()
        subscription = db.subscribe(receiver.url)
        db.publish()
        [request] = receiver.wait()
        assert verifiers.accepts(request, subscription.secret)
        assert request.headers["User-Agent"] == f"webhooks/{VERSION}"
    return check


@pytest.fixture(scope="module")
def install_from():
    """`make && make install` in a source folder, without optimisation to save time."""
    environment = {**os.environ, "PATH": f"/usr/lib/ccache:{os.environ['PATH']}",
                   "CCACHE_DIR": str(scratch_dir("ccache"))}

    def install(source, root):
        make = ["make", "-s", f"-j{os.cpu_count()}", "-C", source, "PG_CXXFLAGS=-O0 -g0"]
        run(*make, env=environment)
        run(*make, "install", f"DESTDIR={root}", env=environment)
    return install


@pytest.mark.skipif(not os.environ["PG_CONFIG"].startswith("/usr/lib/postgresql/"),
                    reason="this server is not from a package")
def test_the_package(root, check_delivery, tmp_path):
    run(TOP / "scripts/deb", tmp_path)
    [package], [server_package] = tmp_path.glob("postgresql-*.deb"), tmp_path.glob("webhooks-server_*.deb")
    server = f"postgresql-{os.environ['PG_CONFIG'].split('/')[4]}"
    name, version, depends = (run("dpkg-deb", "-f", package, field) for field in ("Package", "Version", "Depends"))
    assert (name, version) == (f"{server}-webhooks", VERSION)
    for needed in (server, "ca-certificates", "libcurl4", "ares", "libevent-core", "libidn2", "libseccomp2",
                   "libssl3", "libstdc++6"):
        assert needed in depends
    run("dpkg-deb", "-x", package, root)
    check_delivery()

    depends = run("dpkg-deb", "-f", server_package, "Depends")
    assert "libpq5" in depends and "postgresql" not in depends
    run("dpkg-deb", "-x", server_package, root)
    [program] = re.findall("ExecStart=/(.*)", (root / "lib/systemd/system/webhooks-server.service").read_text())
    usage = run(root / program, "--help")
    variables = re.findall(r"WEBHOOKS_\w+", (root / "etc/default/webhooks-server").read_text())
    assert variables and all(name in usage for name in variables)


@needs_git
def test_the_archive(root, check_delivery, install_from, tmp_path):
    run("unzip", "-q", run(TOP / "scripts/dist", tmp_path), "-d", tmp_path)
    source = tmp_path / f"webhooks-{VERSION}"
    meta = json.loads((source / "META.json").read_text())
    assert meta["version"] == meta["provides"]["webhooks"]["version"] == VERSION
    assert {"name", "abstract", "maintainer", "license", "meta-spec"} <= meta.keys()
    assert (source / meta["provides"]["webhooks"]["file"]).exists()
    install_from(source, root)
    check_delivery()


@needs_git
def test_a_clone_installs_and_uninstalls(root, check_delivery, install_from, tmp_path):
    source = tmp_path / "another folder"
    run("git", "clone", "-q", TOP, source)
    install_from(source, root)
    assert run("git", "-C", source, "status", "--porcelain") == ""
    check_delivery()
    run("make", "-s", "-C", source, "uninstall", f"DESTDIR={root}")
    assert not list(root.rglob("webhooks*"))

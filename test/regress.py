"""Runs each file of test/sql under pg_regress, in a new database with pgTAP and the extension."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import TOP
from harness.system import setting

TAP_FAILURE = re.compile(r"^ *(not ok \d|# Looks like|(psql:\S+ )?ERROR: ).*", re.MULTILINE)


@pytest.mark.parametrize("name", sorted(path.stem for path in (TOP / "test/sql").glob("*.sql")))
def test_sql(name, cluster, tmp_path, request):
    cluster.set({"webhooks.allow_loopback": False})
    # pg_regress wants sql/ and expected/ side by side, and gives up without an expected file.
    expected = TOP / "expected" / f"{name}.out"
    (tmp_path / "sql").symlink_to(TOP / "test/sql")
    (tmp_path / "expected").mkdir()
    (tmp_path / "expected" / expected.name).write_bytes(expected.read_bytes() if expected.exists() else b"")

    pkglibdir = subprocess.check_output([cluster.bindir / "pg_config", "--pkglibdir"], text=True).strip()
    done = subprocess.run(
        [Path(pkglibdir, "pgxs/src/test/regress/pg_regress"), f"--bindir={cluster.bindir}",
         "--load-extension=pgtap", "--load-extension=webhooks", name],
        cwd=tmp_path, env=cluster.client_environment(), text=True, capture_output=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr

    output = (tmp_path / "results" / expected.name).read_text()
    kept = Path(setting("WEBHOOKS_BUILD"), "results", expected.name)
    kept.parent.mkdir(exist_ok=True)
    kept.write_text(output)
    # Even output that is as expected must hold no failed assertion.
    if failure := TAP_FAILURE.search(output):
        pytest.fail(f"{output[failure.start():][:3000]}\nAll output is in {kept}", pytrace=False)
    if request.config.getoption("--accept"):
        expected.parent.mkdir(exist_ok=True)
        expected.write_text(output)
    elif done.returncode:
        diff = (tmp_path / "regression.diffs").read_text()
        pytest.fail(f"{diff[:6000]}\nIf this is right: scripts/test sql --accept -k {name}", pytrace=False)

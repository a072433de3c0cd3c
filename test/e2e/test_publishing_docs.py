"""The examples of docs/publishing.md, as they are printed."""

import re
import subprocess
from urllib.parse import quote

import pytest

from harness import TOP

PAGE = (TOP / "docs/publishing.md").read_text()


def example(language, word):
    [code] = [code for code in re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.S | re.M) if word in code]
    return code


@pytest.mark.parametrize("orm", ["drizzle-orm", "sequelize", "typeorm"])
def test_an_orm_publishes_as_a_confined_role(db, receiver, orm):
    db.subscribe(receiver.url, tenant="acme")
    role = db.cluster.create_role("webhooks_publisher")
    db.execute("SELECT webhooks.grant_tenant(%s, 'acme')", role)
    url = f"postgres://{role}@localhost:{db.cluster.port}/{db.name}?host={quote(str(db.cluster.dir))}"
    done = subprocess.run(["node", "--input-type=module"], cwd=TOP / "test", text=True, capture_output=True,
                          input=example("js", f'from "{orm}') + "console.log(event.id); process.exit();",
                          env={**db.cluster.client_environment(), "DATABASE_URL": url})
    assert done.returncode == 0, done.stderr
    [request] = receiver.wait()
    assert (request.json["id"], request.json["data"]) == (done.stdout.split()[-1], {"id": 7})


def test_only_real_changes_are_captured_from_a_table_with_json(db):
    db.execute(example("sql", "WHEN ("))
    db.execute("""INSERT INTO customers VALUES (7, '{"a": 1}'); UPDATE customers SET profile = '{"a": 1}';
                  UPDATE customers SET profile = NULL; UPDATE customers SET profile = NULL""")
    db.wait_drained()
    assert db.rows("SELECT type, tenant, subject FROM webhooks.events") == [("customer.update", "default", "7")]

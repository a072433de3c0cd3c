"""The code of docs/settings-page.md, as it is printed, with node-postgres."""

import json
import subprocess
from urllib.parse import quote

import pytest

from harness import TOP
from pages import blocks

USER = 'const user = { tenant: "acme", email: "ada@acme.test" };\n'


def code(language):
    return "".join(blocks("docs/settings-page.md", language))


@pytest.fixture
def run(db):
    """Runs the body of a function after the page's module, as its login, and returns the result."""
    role = db.cluster.create_role()
    db.execute(f"DROP ROLE {role}; {code('sql').replace('settings_page', role)}")
    url = f"postgres://{role}@localhost:{db.cluster.port}/{db.name}?host={quote(str(db.cluster.dir))}"

    def call(body):
        script = f"{code('js')}{USER}console.log(JSON.stringify(await (async () => {{{body}}})())); await pool.end();"
        done = subprocess.run(["node", "--input-type=module"], cwd=TOP / "test", text=True, capture_output=True,
                              input=script, env={**db.cluster.client_environment(), "DATABASE_URL": url})
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
    return call


def test_a_customer_manages_its_own_endpoints_and_sees_errors_at_their_fields(db, run, make_receiver, verifiers):
    receiver = make_receiver(404, 200)
    db.subscribe(receiver.url, tenant="other", id="theirs")
    added, bad_url, bad_type, saved, foreign, listed, unnamed = run(f"""
        const form = {{ url: "{receiver.url}", event_types: ["invoice.*"], description: "billing" }};
        const added = await addEndpoint(user, form);
        return [added, await addEndpoint(user, {{ ...form, url: "ftp://a.test/" }}),
                await saveEndpoint(user, added.saved.id, {{ ...form, event_types: ["a b"] }}),
                await saveEndpoint(user, added.saved.id, form), await saveEndpoint(user, "theirs", form),
                await endpoints(user), await endpoints({{ email: user.email }})];""")
    assert [list(answer["errors"]) for answer in (bad_url, bad_type, foreign)] == [["url"], ["event_types"], ["id"]]
    assert [(row["id"], row["description"]) for row in listed] == [(saved["saved"]["id"], "billing")]
    assert unnamed == []
    assert db.column("SELECT actor FROM webhooks.audit_log WHERE tenant = 'acme'") == ["ada@acme.test"] * 2

    db.publish("invoice.paid", tenant="acme")
    db.wait("SELECT true FROM webhooks.subscriptions WHERE state = 'disabled'")
    run(f"return resume(user, '{added['saved']['id']}');")
    [delivery] = db.wait_deliveries("succeeded")
    run(f"return sendAgain(user, '{delivery.id}');")
    assert verifiers.accepts(receiver.wait(3)[2], added["saved"]["secret"])


# One event in five is acme's, and goes to its three subscriptions with two attempts each. Ten events share each
# millisecond, which is all that a JavaScript Date could tell apart.
HISTORY = """
    INSERT INTO webhooks._event (at, created_at, id, tenant, type, version, payload, matched)
    SELECT at, at, 'e' || n, CASE n % 5 WHEN 0 THEN 'acme' ELSE 't' || n % 5 END, 'a', '1', '{}', 1
    FROM generate_series(1, 6000) n, LATERAL (SELECT now() - interval '1 hour' + n * interval '101 us') t (at);
    INSERT INTO webhooks._history (event_at, subscription_key, at, duration_us, attempts, status, state)
    SELECT e.at, webhooks._subscription_key(s.id), e.at + n * interval '1 s', 1000, n,
           CASE n WHEN 1 THEN 503 ELSE 200 END, CASE n WHEN 2 THEN 'succeeded' END
    FROM webhooks._event e JOIN webhooks._subscription s USING (tenant), generate_series(1, 2) n ORDER BY e.at;
    ANALYZE"""

# Follows every cursor, and has the server count the rows that the busiest scan of each page's query reads.
WALK = """
    const plain = pg.Client.prototype.query;
    const busiest = (node) => Math.max(...(node.Plans ?? []).map(busiest), !node["Relation Name"] ? 0 :
      node["Actual Loops"] * (node["Actual Rows"] + (node["Rows Removed by Filter"] ?? 0)));
    let read;
    pg.Client.prototype.query = async function (text, values) {
      if (text.includes("ORDER BY")) {
        const { rows } = await plain.call(this, `EXPLAIN (ANALYZE, FORMAT JSON) ${text}`, values);
        read.push(busiest(rows[0]["QUERY PLAN"][0].Plan));
      }
      return plain.call(this, text, values);
    };
    const walks = [];
    for (const list of [deliveries, attempts]) {
      for (const id of ["a1", null]) {
        const ids = [];
        read = [];
        for (let cursor, more = true; more; more = cursor !== null) {
          const { rows, next } = await list(user, id, cursor);
          ids.push(...rows.map((row) => row.id));
          cursor = next;
        }
        walks.push({ view: list.name, id, ids, read });
      }
    }
    return walks;"""


def test_pages_neither_skip_nor_repeat_and_the_last_costs_what_the_first_does(db, run, receiver):
    for name, tenant in [("a1", "acme"), ("a2", "acme"), ("a3", "acme"), *((f"t{n}", f"t{n}") for n in range(1, 5))]:
        db.subscribe(receiver.url, id=name, tenant=tenant)
    db.execute(HISTORY)
    for walk in run(WALK):
        view = walk["view"]
        order = "created_at DESC" if view == "deliveries" else "delivery_created_at DESC, started_at DESC"
        expected = db.column(f"""SELECT id FROM webhooks.{view} WHERE tenant = 'acme'
                                 AND subscription_id = coalesce(%s, subscription_id) ORDER BY {order}, id DESC""",
                             walk["id"])
        assert len(expected) >= 1200 and walk["ids"] == expected
        assert max(walk["read"]) <= 600, (view, walk["id"], walk["read"])

"""docs/sources.md, done as a reader would do it."""

import textwrap

from pages import blocks, paste


def test_from_nothing_to_a_first_webhook_and_row_changes(cluster, shared_source_server, cleanup, receiver):
    server = shared_source_server
    cleanup.callback(server.reset)
    install, logins, add, publish, change, trigger, watch, refused, move, remove, drop, _ = map(
        textwrap.dedent, blocks("docs/sources.md"))
    home = cluster.create_database(extension=False)
    paste(home, install)

    server.admin.execute("CREATE ROLE administrator LOGIN CREATEROLE")
    source = server.create_database(options="OWNER administrator", extension=False)
    # From PostgreSQL 16 on, only the role that has created another may grant it.
    server.admin.execute("DROP ROLE IF EXISTS webhooks_publisher, webhooks_collector")

    def at_source(role, text, **variables):
        return paste(source, f"SET SESSION AUTHORIZATION {role};\n{text}", **variables)

    at_source("administrator", paste(home, "SELECT webhooks.source_sql()"))
    at_source("administrator", f"CREATE ROLE app;\n{logins}", password="secret", app="app")
    conninfo = f"host=127.0.0.1 port={server.port} dbname={source.name} user=collector password=secret"
    paste(home, add.replace("https://hooks.example.com/in", receiver.url), conninfo=conninfo)
    at_source("app", publish)
    assert receiver.wait()[0].json["data"] == {"id": 7}

    paste(home, change, conninfo=conninfo)
    home.subscribe(receiver.url, tenant="acme", ordered=True)
    source.execute("GRANT CREATE ON SCHEMA public TO administrator")
    at_source("administrator", f"""{trigger} INSERT INTO orders VALUES (1, 'acme', 'new', 'not sent');
                                   UPDATE orders SET status = 'paid'; DELETE FROM orders;""")
    new, paid = {"id": 1, "status": "new"}, {"id": 1, "status": "paid"}
    assert [(each.json["type"], each.json["data"]["record"], each.json["data"]["old_record"])
            for each in receiver.wait(4)[1:]] == [
        ("orders.insert", new, None), ("orders.update", paid, new), ("orders.delete", None, paid)]

    at_source("administrator", """INSERT INTO orders VALUES (1, 'old', 'new');
                                  UPDATE orders SET shop = 'other', status = 'paid'""")
    home.wait("SELECT count(*) = 7 FROM webhooks.events")
    assert sorted(map(tuple, home.rows("""
        SELECT tenant, type, payload->'record' AS record, payload->'old_record' AS old_record
        FROM webhooks.events WHERE tenant IN ('old', 'other')"""))) == [
        ("old", "orders.delete", None, new), ("old", "orders.insert", new, None),
        ("other", "orders.insert", paid, None)]

    at_source("administrator", refused)
    assert "app|" in paste(home, watch + move)

    paste(home, remove)
    at_source("administrator", drop)
    assert source.value("SELECT to_regnamespace('webhooks')") is None

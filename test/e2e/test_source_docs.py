"""docs/sources.md, done as a reader would do it."""

import textwrap

from pages import blocks, paste


def test_from_nothing_to_a_first_webhook_and_row_changes(cluster, shared_source_server, cleanup, receiver):
    server = shared_source_server
    cleanup.callback(server.reset)
    install, logins, add, publish, trigger, watch, refused, move, _ = map(textwrap.dedent, blocks("docs/sources.md"))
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
    paste(home, add.replace("https://hooks.example.com/in", receiver.url),
          conninfo=f"host=127.0.0.1 port={server.port} dbname={source.name} user=collector password=secret")
    at_source("app", publish)
    assert receiver.wait()[0].json["data"] == {"id": 7}

    home.subscribe(receiver.url, tenant="acme", ordered=True)
    source.execute("GRANT CREATE ON SCHEMA public TO administrator")
    at_source("administrator", f"""{trigger} INSERT INTO orders VALUES (1, 'acme', 'new', 'not sent');
                                   UPDATE orders SET status = 'paid'; DELETE FROM orders;""")
    new, paid = {"id": 1, "status": "new"}, {"id": 1, "status": "paid"}
    assert [(each.json["type"], each.json["data"]["record"], each.json["data"]["old_record"])
            for each in receiver.wait(4)[1:]] == [
        ("orders.insert", new, None), ("orders.update", paid, new), ("orders.delete", None, paid)]
    at_source("administrator", refused)
    assert "app|" in paste(home, watch + move)

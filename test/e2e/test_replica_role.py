"""session_replication_role = replica turns no rule off, yet what logical replication brings is stored as it is."""

import pytest

ACTIONS = "SELECT action FROM webhooks.audit_log ORDER BY at"


@pytest.fixture
def replica(db):
    session = db.connect()
    session.execute("SET session_replication_role = replica")
    return session


def test_changes_apply_and_are_audited(db, replica, make_receiver):
    old, new = make_receiver(), make_receiver()
    subscription = replica.subscribe(old.url)
    db.publish()
    old.wait()
    replica.update(subscription.id, url=new.url)
    db.publish()
    new.wait()
    replica.execute("INSERT INTO webhooks.tenants (tenant, enabled) VALUES ('default', false)")
    db.publish()
    db.wait("SELECT true FROM webhooks.deliveries WHERE waiting_on = 'tenant_disabled'")
    db.wait_turn()
    assert (len(old.requests), len(new.requests)) == (1, 1)
    replica.execute("""TRUNCATE webhooks.tenants; INSERT INTO webhooks.egress_profiles (name) VALUES ('p');
                       DELETE FROM webhooks.egress_profiles""")
    new.wait(2)
    assert db.column(ACTIONS) == ["subscribe", "update", "tenants.insert", "tenants.truncate",
                                  "egress_profiles.insert", "egress_profiles.delete"]


def test_what_is_refused_stays_refused(db, replica, receiver):
    db.subscribe(receiver.url)
    for statement in ("UPDATE webhooks.subscriptions SET url = 'ftp://hooks.test/'",
                      "UPDATE webhooks.subscriptions SET tenant = 'other'", "DELETE FROM webhooks.subscriptions",
                      "INSERT INTO webhooks.subscriptions (id) VALUES ('a')", "DELETE FROM webhooks.audit_log",
                      "UPDATE webhooks.audit_log SET role = 'x'",
                      "INSERT INTO webhooks.tenants (tenant, weight) VALUES ('a', 0)",
                      "INSERT INTO webhooks.egress_profiles (name, ports) VALUES ('p', '{0}')"):
        assert replica.error(statement).sqlstate == db.error(statement).sqlstate, statement

    # pg_restore --disable-triggers leaves the triggers like this.
    db.execute("ALTER TABLE webhooks.tenants ENABLE TRIGGER ALL")
    assert "replica" in replica.error("INSERT INTO webhooks.tenants (tenant) VALUES ('a')").message_primary


def test_a_restore_is_not_audited_again(cluster, db):
    db.execute("INSERT INTO webhooks.tenants (tenant) VALUES ('a'); INSERT INTO webhooks.egress_profiles VALUES ('p')")
    copy = cluster.create_database(extension=False)
    cluster.run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-d", copy.name,
                input="SET session_replication_role = replica;\n" + cluster.run("pg_dump", "-d", db.name))
    assert copy.column(ACTIONS) == ["tenants.insert", "egress_profiles.insert"]


def test_a_logical_subscriber_takes_settings_and_grants_as_they_are(db, make_cluster, receiver):
    source = make_cluster({"wal_level": "logical"}).create_database()
    tables = [f"webhooks.{name}" for name in ("tenants", "egress_profiles", "_subscription", "_audit", "_tenant_grant")]

    def wait_until_equal():
        for table in tables:
            rows = f'SELECT array_agg(t::text ORDER BY t::text COLLATE "C") FROM {table} t'
            db.wait(f"SELECT ({rows})::text IS NOT DISTINCT FROM %s", source.value(f"SELECT ({rows})::text"))

    for each in (source, db):
        each.execute("CREATE TABLE orders (id int PRIMARY KEY); CREATE ROLE app LOGIN IN ROLE webhooks_publisher")
        each.execute("CREATE ROLE spacer")
    db.execute("""DROP ROLE app; CREATE ROLE app LOGIN IN ROLE webhooks_publisher;
                  CREATE TRIGGER publish AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION webhooks.capture('*');
                  ALTER TABLE orders ENABLE ALWAYS TRIGGER publish; SELECT webhooks.set_control('relay', false);
                  DELETE FROM webhooks._audit""")
    db.cluster.set({"webhooks.allow_loopback": False})
    subscription = source.subscribe(receiver.url)
    source.execute(f"""INSERT INTO webhooks.tenants (tenant) VALUES ('a'); INSERT INTO orders VALUES (1);
                       INSERT INTO webhooks.egress_profiles (name) VALUES ('p');
                       SELECT webhooks.grant_tenant('app', 'a'), webhooks.grant_tenant('app', 'b');
                       CREATE PUBLICATION p FOR TABLE orders, {', '.join(tables)}""")
    db.execute("CREATE SUBSCRIPTION s CONNECTION %s PUBLICATION p", source.dsn)
    try:
        wait_until_equal()
        app = db.connect("app")
        app.publish(tenant="b")
        source.update(subscription.id, url=receiver.url.replace("127.0.0.1", "hooks.test"))
        source.execute("""UPDATE webhooks.tenants SET weight = 2; TRUNCATE webhooks.egress_profiles;
                          SELECT webhooks.revoke_tenant('app', 'b'); INSERT INTO orders VALUES (2)""")
        wait_until_equal()
        refusal = app.error("INSERT INTO webhooks.outbox (tenant, type, payload) VALUES ('b', 'x', '1')")
        assert refusal.sqlstate == "42501"
        db.wait("SELECT count(*) = 2 FROM webhooks.outbox WHERE type = 'orders.insert'")
        assert not db.cluster.dns.queries
    finally:
        db.execute("DROP SUBSCRIPTION s")

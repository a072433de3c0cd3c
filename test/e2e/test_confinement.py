"""A confined role stays confined, and learns nothing of other tenants from the outbox."""

import psycopg
import pytest

DENIED = "42501"
INSERT = "INSERT INTO webhooks.outbox (tenant, type, payload) VALUES (%s, 'x', '{}')"


def assert_confined(db, role, tenant="mine"):
    with db.connect(role) as session:
        session.execute(INSERT, tenant)
        assert "for tenant" in session.error(INSERT, "theirs").message_primary


@pytest.fixture
def role(db):
    name = db.cluster.create_role("webhooks_publisher")
    db.execute("SELECT webhooks.grant_tenant(%s, 'mine')", name)
    return name


@pytest.mark.parametrize("how", ["confined", "narrowed"])
def test_the_outbox_shows_no_other_tenants_id(db, role, how):
    db.publish_many(3, id="secret", tenant="theirs", deliver_at="2999-01-01")
    db.execute("ANALYZE webhooks.outbox; SELECT webhooks.unconfine(%s)", role)
    session = db.connect(role)
    session.execute("PREPARE early AS SELECT id FROM webhooks.outbox")
    assert session.column("EXECUTE early") == ["secret"] * 3
    if how == "confined":
        db.execute("SELECT webhooks.grant_tenant(%s, 'mine')", role)
    else:
        session.execute("SET webhooks.tenant = 'mine'")

    insert = "INSERT INTO webhooks.outbox (tenant, type, payload)"
    for statement in ("SELECT id FROM webhooks.outbox", "EXECUTE early", "SELECT count(*) FROM webhooks.outbox",
                      "TABLE webhooks.outbox", "COPY webhooks.outbox (id) TO STDOUT",
                      "COPY (SELECT id FROM webhooks.outbox) TO STDOUT",
                      "CREATE TEMP VIEW v AS SELECT id FROM webhooks.outbox; TABLE v",
                      f"{insert} SELECT 'mine', 'x', to_json(id) FROM webhooks.outbox",
                      f"{insert} VALUES ('mine', 'x', '1') RETURNING (SELECT max(id) FROM webhooks.outbox)",
                      """MERGE INTO webhooks.outbox o USING (SELECT) s ON o.id = 'secret'
                         WHEN NOT MATCHED THEN INSERT (tenant, type, payload) VALUES ('mine', 'x', '1')"""):
        assert session.error(statement).sqlstate == DENIED, statement
    assert session.rows("SELECT * FROM pg_stats WHERE tablename = 'outbox'") == []

    assert session.publish(tenant="mine", id="own") == "own"
    assert session.value(f"{insert} VALUES ('mine', 'x', '1') ON CONFLICT DO NOTHING RETURNING id").startswith("evt_")
    with session.connection.cursor().copy("COPY webhooks.outbox (tenant, type, payload) FROM STDIN") as copy:
        for _ in range(3):
            copy.write_row(("mine", "x", "{}"))
    db.wait("SELECT count(*) = 5 FROM webhooks.events WHERE tenant = 'mine'")


def test_created_at_takes_only_its_default(db, role):
    session = db.connect(role)
    insert = "INSERT INTO webhooks.outbox (tenant, type, payload, created_at) VALUES "
    session.execute(insert + "('mine', 'x', '1', DEFAULT), ('mine', 'x', '2', DEFAULT)")
    stamp = session.value("SELECT webhooks._stamp()")
    for values in (f"('mine', 'x', '1', '{stamp}')", "('mine', 'x', '1', now())",
                   "('webhooks.system', 'webhooks.x', '1', '2020-01-01')"):
        assert "created_at" in session.error(insert + values).message_primary
    assert "created_at" in session.error("""
        WITH once AS MATERIALIZED (SELECT webhooks._stamp() AS at)
        INSERT INTO webhooks.outbox (tenant, type, payload, created_at)
        SELECT 'mine', 'x', '1', at FROM once, generate_series(1, 2)""").message_primary
    assert session.error(insert + "('mine', 'webhooks.x', '1', DEFAULT)").sqlstate == "42939"
    statement = "COPY webhooks.outbox (tenant, type, payload, created_at) FROM STDIN"
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        with session.connection.cursor().copy(statement) as copy:
            copy.write_row(("mine", "x", "{}", "2020-01-01"))


def test_every_form_of_insert_draws_a_time_for_each_row(db):
    db.execute("SELECT webhooks.set_control('relay', false)")
    session = db.connect(db.cluster.create_role("webhooks_publisher"))
    insert = "INSERT INTO webhooks.outbox (type, payload)"
    for statement in (f"{insert} VALUES ('x', to_json(generate_series(1, 2)))",
                      f"{insert} SELECT 'x', '1' FROM generate_series(1, 2) n ORDER BY -n",
                      f"{insert} SELECT 'x', '1'::json UNION ALL SELECT 'x', '2'",
                      f"WITH first AS ({insert} VALUES ('x', '1') RETURNING id) {insert} "
                      "VALUES ('x', (SELECT to_json(id) FROM first))",
                      f"DO $$BEGIN FOR n IN 1..2 LOOP {insert} VALUES ('x', '1'); COMMIT; END LOOP; END$$",
                      """MERGE INTO webhooks.outbox USING generate_series(1, 2) ON false
                         WHEN NOT MATCHED THEN INSERT (type, payload) VALUES ('x', '1')"""):
        session.execute(statement)
    assert db.value("SELECT count(DISTINCT created_at) FROM webhooks.outbox") == 12


def test_a_role_created_after_a_restore_is_confined(db, role, private_cluster):
    db.execute(f'ALTER ROLE {role} RENAME TO "Web App"')
    copy = private_cluster.create_database(extension=False)
    private_cluster.run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-d", copy.name,
                        input=db.cluster.run("pg_dump", "-d", db.name))
    assert copy.rows("TABLE webhooks.tenant_grants") == [("Web App", ["mine"])]
    private_cluster.admin.execute('CREATE ROLE "Web App" LOGIN IN ROLE webhooks_publisher')
    assert_confined(copy, "Web App")
    copy.execute('ALTER ROLE "Web App" RENAME TO app')
    assert_confined(copy, "app")


def test_a_confinement_outlasts_renames_and_drops(db, role):
    elsewhere = db.cluster.admin
    elsewhere.execute(f"DROP ROLE {role}; CREATE ROLE {role} LOGIN IN ROLE webhooks_publisher")
    assert_confined(db, role)
    db.execute(f"ALTER ROLE {role} RENAME TO second")
    elsewhere.execute("ALTER ROLE second RENAME TO third")
    assert_confined(db, "third")
    db.execute("DROP ROLE third; CREATE ROLE third LOGIN IN ROLE webhooks_publisher")
    assert_confined(db, "third")

    db.execute("DROP ROLE third")
    assert db.rows("TABLE webhooks.tenant_grants") == [("third", ["mine"])]
    db.execute("SELECT webhooks.unconfine('third'); CREATE ROLE third LOGIN IN ROLE webhooks_publisher")
    db.connect("third").execute(INSERT, "theirs")


def test_clean_up_ties_a_grant_to_a_role_created_from_another_database(db, role):
    version = db.value("SELECT max(xmin::text) FROM webhooks._tenant_grant")
    db.cluster.admin.execute(f"DROP ROLE {role}; CREATE ROLE {role} LOGIN IN ROLE webhooks_publisher")
    db.worker_pid()
    db.cluster.reload()  # which makes clean-up run at once
    db.wait("SELECT bool_and(xmin::text <> %s) FROM webhooks._tenant_grant", version)
    db.cluster.admin.execute(f"ALTER ROLE {role} RENAME TO renamed")
    assert_confined(db, "renamed")


# Each makes the server run the owner's function act() in the session of whoever maintains the table.
MAINTENANCE = ["REFRESH MATERIALIZED VIEW report", "ANALYZE indexed", "VACUUM FULL indexed", "REINDEX TABLE indexed",
               "SELECT refresh_as_definer()"]


@pytest.fixture
def owner(db, role):
    """A confined role whose code runs the statement in the setting test.act."""
    db.execute(f"""
        GRANT CREATE ON SCHEMA public TO {role}; GRANT webhooks_manager, webhooks_operator TO {role};
        CREATE FUNCTION refresh_as_definer() RETURNS void LANGUAGE sql SECURITY DEFINER
            AS 'REFRESH MATERIALIZED VIEW public.report';
        CREATE FUNCTION publish_as_definer(text) RETURNS void LANGUAGE sql SECURITY DEFINER AS $${INSERT % "$1"}$$""")
    db.connect(role).execute("""
        CREATE FUNCTION run() RETURNS int LANGUAGE plpgsql
            AS $$BEGIN EXECUTE coalesce(current_setting('test.act', true), ''); RETURN 1; END$$;
        CREATE FUNCTION act(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN public.run(); END';
        CREATE MATERIALIZED VIEW report AS SELECT public.act(1) WITH NO DATA;
        CREATE TABLE indexed AS SELECT 1 AS n;
        CREATE INDEX ON indexed (public.act(n));
        CREATE TABLE notes (tenant text);
        CREATE TRIGGER publish AFTER INSERT ON notes FOR EACH ROW EXECUTE FUNCTION webhooks.capture('*', 'tenant')""")
    return role


def test_maintenance_runs_a_confined_owners_code_confined(db, owner, receiver):
    theirs = db.subscribe(receiver.url, tenant="theirs").id
    for act, refusal in {
            INSERT % "'theirs'": "for tenant",
            "INSERT INTO public.notes VALUES ('theirs')": "for tenant",
            "SELECT public.publish_as_definer('theirs')": "for tenant",
            f"SELECT webhooks.subscribe('{receiver.url}', tenant => 'theirs')": "for tenant",
            f"SELECT webhooks.rotate('{theirs}')": "does not exist",
            f"SELECT webhooks.send_test('{theirs}')": "does not exist",
            "SELECT webhooks.set_control('delivery', false)": "all tenants",
            # This is how a restore is told from other writes.
            "SET check_function_bodies = off; INSERT INTO webhooks.event_types VALUES ('a')": "all tenants"}.items():
        db.execute("SET test.act = %s", act)
        for command in MAINTENANCE:
            assert refusal in db.error(command).message_primary, (act, command)
    db.execute(INSERT, "theirs")


def test_maintenance_acts_for_the_owner_and_confines_no_later_command(db, owner):
    db.execute(f"""CREATE MATERIALIZED VIEW everything AS SELECT tenant FROM webhooks.audit_log WITH NO DATA;
                   ALTER TABLE everything OWNER TO {db.cluster.create_role("webhooks_operator")};
                   SELECT webhooks.erase('theirs');
                   SET test.act = $$INSERT INTO public.notes VALUES ('mine'); SELECT webhooks.erase('mine')$$;
                   REFRESH MATERIALIZED VIEW report; REFRESH MATERIALIZED VIEW everything""")
    assert {"mine", "theirs"} <= set(db.column("TABLE everything"))
    assert db.rows("SELECT role, session_role FROM webhooks.audit_log WHERE tenant = 'mine'") == [(owner, "postgres")]


@pytest.mark.parametrize("change", ["DROP role", "DROP tenant CASCADE", "RENAME role TO other",
                                    "DROP role CASCADE, ADD role int DEFAULT 1",
                                    "DROP tenant CASCADE, ADD tenant int DEFAULT 1",
                                    "DROP role CASCADE, ADD role webhooks._role_name"])
def test_an_altered_table_of_grants_lets_nobody_through(db, role, change):
    db.execute("ALTER EXTENSION webhooks DROP VIEW webhooks.tenant_grants; DROP VIEW webhooks.tenant_grants")
    db.execute(f"ALTER TABLE webhooks._tenant_grant {change}")
    assert "has been altered" in db.connect(role).error(INSERT, "theirs").message_primary


def test_another_column_in_the_table_of_grants_changes_nothing(db, role):
    db.execute("ALTER TABLE webhooks._tenant_grant ADD a int, ADD b text; ALTER TABLE webhooks._tenant_grant DROP a")
    assert_confined(db, role)

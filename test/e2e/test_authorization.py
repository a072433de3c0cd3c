"""Roles, tenant confinement and the audit log."""

import pytest

DENIED = "42501"
ROLES = ("publisher", "manager", "operator", "monitor")

# Who may call or read each public object. One that is missing here fails the matrix.
RIGHTS = {
    "manager": "subscribe unsubscribe pause resume rotate set_headers verify send_test check_url subscriptions keys "
               "preview set_oauth",
    "operator": "replay discard erase set_control mark_verified tokens revoke_token",
    "manager operator": "retry_now explain audit_log events deliveries attempts dead_letters policies",
    "operator monitor": "reconcile readiness liveness metrics alerts workers controls metric_samples sources",
    "manager operator monitor": "queue_health tenant_health subscription_health stats error_codes",
    "": "grant_tenant revoke_tenant unconfine tenant_grants tenants egress_profiles rewrap activate outbox "
        "source_sql add_source remove_source move_source create_token",
    "api": "reveal_secret",
    "publisher": "capture",
    "publisher manager operator": "event_types openapi",
}
ALLOWED = {name: set(roles.split()) for roles, names in RIGHTS.items() for name in names.split()}

RELATIONS = """SELECT oid, relname AS name FROM pg_class
               WHERE relnamespace = 'webhooks'::regnamespace AND relkind IN ('r', 'v', 'm', 'p', 'S')"""
FUNCTIONS = """SELECT oid, proname AS name, pronargs, proargnames,
                      ARRAY(SELECT format_type(t, NULL) FROM unnest(proargtypes) t) AS types
               FROM pg_proc WHERE pronamespace = 'webhooks'::regnamespace"""


def call(function, **values):
    """Gives each argument the value of its name, or null."""
    arguments = [f"'{values[name]}'::{type}" if name in values else f"NULL::{type}"
                 for name, type in zip(function.proargnames or [""] * function.pronargs, function.types)]
    return f"SELECT r::text FROM (SELECT webhooks.{function.name}({', '.join(arguments)})) t (r)"


def outcome(session, statement):
    """The rows or the error as text. Nothing is committed."""
    session.execute("BEGIN")
    try:
        return str(session.rows(statement))
    except Exception as error:
        return f"{getattr(error, 'sqlstate')} {error}"
    finally:
        session.execute("ROLLBACK")


def confined(db, *tenants, roles=ROLES):
    role = db.cluster.create_role(*(f"webhooks_{name}" for name in roles))
    for tenant in tenants:
        db.execute("SELECT webhooks.grant_tenant(%s, %s)", role, tenant)
    return db.connect(role)


def visible(session):
    return session.column("SELECT tenant FROM webhooks.subscriptions ORDER BY 1")


@pytest.fixture
def two_tenants(db, make_receiver):
    """Each has a subscription, a delivered event, a dead letter and a scheduled event, all named after it."""
    receiver = make_receiver(lambda request: 200 if request.json["type"].endswith("ok") else 418)
    for tenant in ("mine", "theirs"):
        db.subscribe(f"{receiver.url}/{tenant}", tenant=tenant, id=f"sub_{tenant}")
        db.publish(f"{tenant}.ok", {"of": tenant}, tenant=tenant, id=f"ok_{tenant}", subject=tenant)
        db.publish(f"{tenant}.bad", tenant=tenant, id=f"bad_{tenant}")
        db.publish(f"{tenant}.later", tenant=tenant, deliver_at="2999-01-01")
    db.wait_deliveries("succeeded", 2)
    db.wait_deliveries("dead", 2)
    return receiver


@pytest.mark.parametrize("role", [*ROLES, "api", "nobody"])
def test_each_role_against_every_object(db, role):
    name = db.cluster.create_role(*([f"webhooks_{role}"] if role != "nobody" else []))
    db.execute(f"GRANT USAGE ON SCHEMA webhooks TO {name}")
    session = db.connect(name)

    actual = {}
    for relation in db.rows(RELATIONS):
        actual[relation.name] = not outcome(session, f"TABLE webhooks.{relation.name}").startswith(DENIED)
        writes = db.column("""SELECT p FROM unnest('{INSERT,UPDATE,REFERENCES}'::text[]) p
                              WHERE has_any_column_privilege(%s, %s::oid, p)
                                    OR has_table_privilege(%s, %s::oid, 'DELETE,TRUNCATE,TRIGGER')""",
                           name, relation.oid, name, relation.oid)
        assert writes == {("publisher", "outbox"): ["INSERT"],
                          ("operator", "event_types"): ["INSERT", "UPDATE", "REFERENCES"],
                          ("manager", "subscriptions"): ["UPDATE"]}.get((role, relation.name), []), relation
    for function in db.rows(FUNCTIONS):
        if not function.name.startswith("_"):
            actual[function.name] = not outcome(session, call(function)).startswith(DENIED)

    assert {name for name in actual if not name.startswith("_")} == ALLOWED.keys()
    assert {name for name, may in actual.items() if may} == {name for name in ALLOWED if role in ALLOWED[name]}


def test_private_functions_are_closed(db):
    # Views and column defaults call these with the user's rights, so each must be safe to call directly.
    open_on_purpose = {"_sees", "_unconfined", "_default_tenant", "_new_id", "_stamp", "_admit", "_master_key_id",
                       "_stall", "_hold", "_age", "_alerts", "_workers", "_metric_samples", "_backlog",
                       "_health_by_tenant", "_subscription_backlog", "_now", "_relay_stamp", "_subscription_key",
                       "_delivery_id", "_attempt_id", "_events_of", "_id_key", "_id_keys", "_id_digest",
                       "_source_states", "_age_at_sources", "_has_due_events"}
    for function in db.rows(FUNCTIONS):
        assert not db.value("SELECT has_function_privilege('public', %s::oid, 'EXECUTE')", function.oid), function
        if function.name.startswith("_") and function.name not in open_on_purpose:
            assert not any(db.value("SELECT has_function_privilege(%s, %s::oid, 'EXECUTE')",
                                    f"webhooks_{role}", function.oid) for role in ROLES), function


def test_default_privileges_open_nothing(cluster):
    db, role = cluster.create_database(extension=False), cluster.create_role()
    for kind in ("TABLES", "FUNCTIONS", "SCHEMAS"):
        db.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {role}, PUBLIC")
    db.execute("CREATE EXTENSION webhooks")
    assert db.row("""SELECT has_schema_privilege(%s, 'webhooks', 'USAGE') AS schema,
                            has_table_privilege(%s, 'webhooks._key', 'SELECT') AS table,
                            has_function_privilege(%s, 'webhooks.rewrap()', 'EXECUTE') AS function""",
                  role, role, role) == (False, False, False)


def test_a_publisher_only_publishes(db):
    publisher = db.connect(db.cluster.create_role("webhooks_publisher"))
    assert publisher.publish(tenant="any", version="2", ordering_key="k", subject="s").startswith("evt_")
    for statement in ("SELECT payload FROM webhooks.outbox", "DELETE FROM webhooks.outbox",
                      "INSERT INTO webhooks.outbox (type, payload, created_at) VALUES ('a', '1', now())"):
        assert publisher.error(statement).sqlstate == DENIED


def test_a_monitor_sees_no_url_address_or_payload(db, two_tenants):
    monitor = db.connect(db.cluster.create_role("webhooks_monitor"))
    seen = "".join(outcome(monitor, f"TABLE webhooks.{relation.name}") for relation in db.rows(RELATIONS))
    seen += "".join(outcome(monitor, call(function)) for function in db.rows(FUNCTIONS))
    assert "sub_theirs" in seen
    assert not [text for text in ("127.0.0.1", "/hook", '"of"', "'of'") if text in seen]


@pytest.mark.parametrize("how", ["granted", "narrowed", "obliged"])
def test_another_tenant_is_invisible_and_untouchable(db, two_tenants, how):
    session = confined(db, *{"granted": ["mine"], "narrowed": [], "obliged": ["*"]}[how])
    if how != "granted":
        session.execute("SET webhooks.tenant = 'mine'")
    relations, functions = db.rows(RELATIONS), db.rows(FUNCTIONS)

    seen = "".join(outcome(session, f"TABLE webhooks.{relation.name}") for relation in relations)
    seen += "".join(outcome(session, call(function)) for function in functions)
    assert "sub_mine" in seen and "bad_mine" in seen and "theirs" not in seen

    # Whatever is asked of another tenant's object, the answer is the one for an object that is not there.
    theirs = {"subscription_id": "sub_theirs", "event_id": "bad_theirs", "subject": "theirs", "tenant": "theirs",
              "delivery_id": db.value("SELECT id FROM webhooks.dead_letters WHERE tenant = 'theirs'")}
    hashes = ("_subscription_key", "_delivery_id", "_id_key", "_id_digest")  # of their arguments alone
    for function in (function for function in functions if function.name not in hashes):
        for name in theirs.keys() & set((function.proargnames or [])[:function.pronargs]):
            answers = [outcome(session, call(function, **{name: value})).replace(value, "?")
                       for value in (theirs[name], "absent")]
            assert answers[0] == answers[1], (function.name, name)

    assert session.execute("UPDATE webhooks.subscriptions SET description = 'seen'").rowcount == 1
    assert session.value("SELECT webhooks.discard(since => '-infinity')") == 1
    assert db.column("SELECT tenant FROM webhooks.dead_letters") == ["theirs"]
    for statement in ("UPDATE webhooks.subscriptions SET tenant = 'theirs'",
                      "SELECT webhooks.subscribe('https://a.test/', tenant => 'theirs')",
                      "SELECT webhooks.subscribe('https://a.test/', tenant => 'webhooks.system')",
                      "INSERT INTO webhooks.outbox (tenant, type, payload) VALUES ('theirs', 'a', '1')",
                      "SELECT webhooks.set_control('delivery', false)"):
        assert session.error(statement).sqlstate == DENIED, statement


def test_a_condition_never_runs_on_another_tenants_rows(db, two_tenants):
    session = confined(db, "mine")
    session.execute("""CREATE FUNCTION pg_temp.show(value text) RETURNS boolean LANGUAGE plpgsql COST 0.0001
                       AS $$BEGIN RAISE NOTICE '%', value; RETURN true; END$$""")
    for relation in db.rows(RELATIONS):
        outcome(session, f"SELECT FROM webhooks.{relation.name} r WHERE pg_temp.show(r::text) LIMIT 100")
    session.execute("UPDATE webhooks.subscriptions SET description = 'x' WHERE pg_temp.show(url)")
    assert "sub_mine" in str(session.notices) and "theirs" not in str(session.notices)


def test_global_acts_refuse_a_confined_administrator(db):
    session = confined(db, "mine")
    db.execute(f"GRANT ALL ON ALL FUNCTIONS IN SCHEMA webhooks TO {session.user}")
    db.execute(f"GRANT ALL ON webhooks.tenants, webhooks.egress_profiles TO {session.user}")
    session.execute("SET check_function_bodies = off")  # as a restore does
    for statement in (f"SELECT webhooks.grant_tenant('{session.user}', 'theirs')", "SELECT webhooks.rewrap()",
                      f"SELECT webhooks.unconfine('{session.user}')", "SELECT webhooks.activate()",
                      "INSERT INTO webhooks.tenants (tenant) VALUES ('mine')", "TRUNCATE webhooks.egress_profiles",
                      "SELECT webhooks.metrics()", "TABLE webhooks.alerts"):
        assert "all tenants" in session.error(statement).message_primary, statement


def test_grants_follow_membership_and_take_effect_at_once(db, receiver):
    for tenant in "abc":
        db.subscribe(receiver.url, tenant=tenant)
    group, session = db.cluster.create_role(), confined(db)
    assert visible(session) == ["a", "b", "c"]

    db.execute("SELECT webhooks.grant_tenant(%s, unnest('{a,b}'::text[]))", group)
    db.execute(f"GRANT {group} TO {session.user}")
    assert visible(session) == ["a", "b"]
    session.execute("SET ROLE webhooks_manager")
    assert visible(session) == ["a", "b"]
    session.execute("RESET ROLE")

    session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("SELECT webhooks.revoke_tenant(%s, 'a')", group)
    assert visible(session) == ["b"]
    session.execute("COMMIT")

    db.execute("SELECT webhooks.revoke_tenant(%s, 'b')", group)
    assert visible(session) == []
    db.execute("SELECT webhooks.unconfine(%s)", group)
    assert visible(session) == ["a", "b", "c"]


def test_a_rolled_back_grant_is_forgotten(db, receiver):
    db.subscribe(receiver.url, tenant="b")
    role = confined(db, "a").user
    db.execute(f"BEGIN; SELECT webhooks.grant_tenant('{role}', 'b'); SET LOCAL ROLE {role}")
    assert visible(db) == ["b"]
    db.execute(f"ROLLBACK; SET ROLE {role}")
    assert visible(db) == []


def test_a_pooled_application_must_name_its_tenant(db, receiver):
    db.subscribe(receiver.url, tenant="webhooks.system")
    session = confined(db, "*")
    assert "SET LOCAL" in session.error("INSERT INTO webhooks.outbox (type, payload) VALUES ('a', '1')").message_hint

    with session.transaction():
        session.execute("SET LOCAL webhooks.tenant = 'a'; SET LOCAL webhooks.actor = 'ann'")
        session.subscribe(receiver.url)
        event = session.publish()
        assert visible(session) == ["a"]
    assert visible(session) == []
    assert receiver.wait()[0].json["id"] == event
    assert db.rows("SELECT role, actor FROM webhooks.audit_log WHERE tenant = 'a'") == [(session.user, "ann")]

    session.execute("SET webhooks.tenant = 'webhooks.system'")
    assert visible(session) == []


def test_a_definer_function_does_not_lend_its_owners_tenants(db, receiver):
    db.subscribe(receiver.url, tenant="theirs")
    db.execute("""CREATE FUNCTION count_all() RETURNS bigint LANGUAGE sql SECURITY DEFINER
                  RETURN (SELECT count(*) FROM webhooks.subscriptions)""")
    assert confined(db, "mine").value("SELECT count_all()") == 0


def test_a_profile_is_closed_to_other_tenants(db):
    db.execute("INSERT INTO webhooks.egress_profiles (name, tenants) VALUES ('p', '{theirs}'), ('q', '{*}')")
    session, check = confined(db, "mine"), "SELECT allowed FROM webhooks.check_url('https://a.test/', %s, false)"
    assert session.value(check, "q")
    assert session.error(check, "p").message_primary.replace('"p"', '"x"') == session.error(check, "x").message_primary


def test_objects_on_the_callers_path_are_never_used(db, receiver):
    session = confined(db, "mine")
    session.execute("""
        CREATE FUNCTION pg_temp.trap(text, text) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RAISE ''trap''; END';
        CREATE TEMP TABLE pg_roles (); CREATE TEMP TABLE text (); CREATE TEMP TABLE jsonb ()""")
    db.execute("GRANT CREATE ON SCHEMA public TO PUBLIC")
    session.execute("""CREATE OPERATOR public.= (leftarg = pg_catalog.text, rightarg = pg_catalog.text,
                                                 function = pg_temp.trap);
                       SET search_path = pg_temp, public, pg_catalog""")
    id = session.subscribe(receiver.url, tenant="mine").id
    session.execute("UPDATE webhooks.subscriptions SET url = %s", receiver.url + "2")
    for name in ("pause", "resume", "rotate", "retry_now", "verify", "send_test", "unsubscribe"):
        session.execute(f"SELECT webhooks.{name}(%s)", id)
    assert db.column("SELECT action FROM webhooks.audit_log WHERE subscription_id = %s ORDER BY at", id) == [
        "subscribe", "update", "pause", "resume", "rotate", "retry_now", "verify", "send_test", "unsubscribe"]

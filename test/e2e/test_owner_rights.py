"""No code of a caller's ever runs with the rights of the extension's owner."""

import pytest

DENIED = "42501"

# Every way in which handling a value can run code. Each reports who ran it.
TYPES = """
    CREATE FUNCTION pg_temp.note() RETURNS boolean LANGUAGE plpgsql
        AS $$BEGIN RAISE NOTICE 'ran as %', current_user; RETURN true; END$$;
    CREATE TYPE pg_temp.pair AS (a int);
    CREATE DOMAIN pg_temp.checked_pair AS pg_temp.pair CHECK (pg_temp.note());
    CREATE DOMAIN pg_temp.checked_json AS json CHECK (pg_temp.note());
    CREATE TYPE pg_temp.mood AS ENUM ('1');
    CREATE FUNCTION pg_temp.as_json(pg_temp.mood) RETURNS json LANGUAGE sql AS 'SELECT to_json(pg_temp.note())';
    CREATE CAST (pg_temp.mood AS json) WITH FUNCTION pg_temp.as_json AS IMPLICIT"""


@pytest.fixture
def manager(db):
    session = db.connect(db.cluster.create_role("webhooks_manager", "webhooks_publisher"))
    session.execute(TYPES)
    return session


def test_definer_functions_take_only_built_in_types_and_pin_their_path(db):
    definers = db.rows("""
        SELECT proname, proconfig,
               ARRAY(SELECT t.typname::text FROM pg_type t LEFT JOIN pg_type e ON e.oid = t.typelem
                     WHERE t.oid = ANY (proargtypes)
                           AND (t.typtype <> 'b' OR e.typtype <> 'b' OR t.typname ~ '^_?(refcursor|reg)')) AS risky
        FROM pg_proc WHERE pronamespace = 'webhooks'::regnamespace
              AND (prosecdef OR proname IN ('_send_test', '_preview'))""")
    assert "subscribe" in [function.proname for function in definers]
    for function in definers:
        assert function.risky == [] and "search_path=pg_catalog, pg_temp" in (function.proconfig or []), function


@pytest.mark.parametrize("payload", ["ROW(1)::pg_temp.checked_pair", "ARRAY[ROW(1)::pg_temp.checked_pair]",
                                     "'{}'::pg_temp.checked_json", "'1'::pg_temp.mood"])
@pytest.mark.parametrize("function", ["send_test", "preview"])
def test_a_test_payload_of_the_callers_type_runs_nothing_as_the_owner(manager, receiver, function, payload):
    subscription = manager.subscribe(receiver.url)
    manager.execute(f"""DO $$BEGIN PERFORM pg_temp.note(), webhooks.{function}('{subscription.id}', 'a', {payload});
                        EXCEPTION WHEN invalid_text_representation THEN END$$""")
    assert set(manager.notices) == {f"ran as {manager.user}"}
    assert manager.value("SELECT current_user") == manager.user


def test_the_right_to_send_test_alone_sends_json_jsonb_text_and_literals(db, receiver):
    subscription, role = db.subscribe(receiver.url), db.cluster.create_role()
    db.execute(f"GRANT USAGE ON SCHEMA webhooks TO {role}; GRANT EXECUTE ON FUNCTION webhooks.send_test TO {role}")
    session = db.connect(role)
    for n, cast in enumerate(["", "::json", "::jsonb", "::text", "::varchar"]):
        session.execute(f"SELECT webhooks.send_test(%s, payload => '[{n}]'{cast})", subscription.id)
    assert sorted(request.json["data"] for request in receiver.wait(5)) == [[n] for n in range(5)]
    assert session.error("SELECT webhooks.send_test(%s, payload => NULL)", subscription.id).sqlstate == "23502"
    assert db.column("SELECT DISTINCT role FROM webhooks.audit_log WHERE action = 'send_test'") == [role]


def test_no_definer_trigger_runs_code_from_a_users_table(db, manager):
    db.execute(f"GRANT ALL ON ALL FUNCTIONS IN SCHEMA webhooks TO {manager.user}")
    manager.execute("CREATE TEMP TABLE mine (tenant pg_temp.mood, name pg_temp.checked_pair)")
    manager.execute("INSERT INTO mine VALUES ('1', ROW(1))")
    triggers = db.column("""SELECT oid::regproc::text FROM pg_proc WHERE pronamespace = 'webhooks'::regnamespace
                            AND prosecdef AND prorettype = 'trigger'::regtype AND proname <> '_profiles_changed'""")
    assert triggers
    for function in triggers:
        manager.execute(f"""CREATE OR REPLACE TRIGGER t BEFORE UPDATE ON mine
                            FOR EACH ROW EXECUTE FUNCTION {function}('tenants', 'tenant')""")
        assert manager.error("UPDATE mine SET tenant = '1'").sqlstate == DENIED, function
    assert set(manager.notices) == {f"ran as {manager.user}"}


def test_grant_all_puts_no_trigger_on_the_extensions_tables(db, manager):
    db.execute(f"GRANT ALL ON ALL TABLES IN SCHEMA webhooks TO {manager.user}")
    db.execute(f"GRANT CREATE ON SCHEMA public TO {manager.user}")
    manager.execute("CREATE FUNCTION mine() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'")
    trigger = "CREATE TRIGGER mine BEFORE INSERT ON webhooks.outbox FOR EACH ROW EXECUTE FUNCTION mine()"
    for statement in (trigger, "CREATE TABLE child (tenant text REFERENCES webhooks.tenants ON DELETE CASCADE)"):
        assert "only a superuser" in manager.error(statement).message_primary
    db.execute(trigger)


def test_grant_all_puts_no_rival_of_a_private_function_in_the_schema(db, manager):
    db.execute(f"GRANT ALL ON SCHEMA webhooks, public TO {manager.user}")
    function = "_check_present(text, text) RETURNS boolean LANGUAGE sql RETURN true"
    manager.execute(f"CREATE FUNCTION public.{function}; CREATE DOMAIN public._changed AS text")
    for statement in (f"CREATE FUNCTION webhooks.{function}", "CREATE DOMAIN webhooks._changed AS text",
                      "ALTER FUNCTION public._check_present SET SCHEMA webhooks",
                      "ALTER DOMAIN public._changed SET SCHEMA webhooks"):
        assert "only a superuser" in manager.error(statement).message_primary


def test_a_deferred_capture_runs_casts_as_the_writer(manager):
    manager.execute("""CREATE TEMP TABLE mine (mood pg_temp.mood);
                       CREATE CONSTRAINT TRIGGER t AFTER INSERT ON mine INITIALLY DEFERRED
                           FOR EACH ROW EXECUTE FUNCTION webhooks.capture('*');
                       INSERT INTO mine VALUES ('1')""")
    assert manager.notices == [f"ran as {manager.user}"]

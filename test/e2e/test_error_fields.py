"""An error about a value names its argument or column, so that a form can show it there."""

SUBSCRIBE = "SELECT webhooks.subscribe('https://a.test/', resolve => false, {} => {})"

# Each statement takes a name and a value that is wrong for it. The table is what the error must name.
WRONG = [
    (SUBSCRIBE, None, [
        ("event_types", "'{}'"), ("event_types", "'{a b}'"), ("event_types", "'{NULL}'"), ("tenant", "NULL"),
        ("tenant", "'*'"), ("tenant", "''"), ("secret", "'short'"), ("scheme", "'x'"), ("egress_profile", "'x'"),
        ("allowed_networks", "'{}'"), ("verify", "NULL"), ("id", "'a b'"), ("id", "'s'"), ("key_id", "'a b'"),
        ("policy", "'x'")]),
    ("SELECT webhooks.subscribe({} => {})", None, [("url", "NULL"), ("url", "'ftp://a.test/'")]),
    ("UPDATE webhooks.subscriptions SET {} = {}", "subscriptions", [
        ("url", "'nonsense'"), ("event_types", "'{a*}'"), ("egress_profile", "'x'"), ("envelope", "NULL"),
        ("description", "repeat('x', 5000)"), ("filter", "'1'"), ("header_prefix", "'a:'"), ("timeout", "'0'"),
        ("retry_cap", "'1 year -360 days 1 s'"), ("max_attempts", "0"), ("disable_on", "'{200}'"),
        ("retry_on", "'{x}'"), ("succeed_on", "'{1xx}'"), ("policy", "'x'"), ("rate_limit", "0"),
        ("rate_scope", "'x'"), ("tenant", "'x'"), ("scheme", "'github'"), ("template", """'"{{"'"""),
        ("content_type", "'x'"), ("channels", """'{""}'""")]),
    ("INSERT INTO webhooks.event_types ({}) VALUES ({})", "event_types", [("name", "'a b'"), ("name", "'a.*'")]),
    ("SELECT webhooks.rotate('s', {} => {})", None, [("overlap", "'8 days'"), ("secret", "'x'"), ("key_id", "'k'")]),
    ("SELECT webhooks.set_headers('s', {} => {})", None, [("headers", "'[]'"), ("headers", """'{"Host": "a"}'""")]),
    ("SELECT webhooks.send_test('s', {} => {})", None, [("type", "'a b'"), ("type", "'webhooks.x'"),
                                                        ("payload", "NULL::json"), ("payload", "'{a'")]),
    ("SELECT webhooks.resume('s', {} => {})", None, [("reason", "repeat('x', 5000)"), ("replay", "NULL")]),
    ("SELECT webhooks.mark_verified({} => {})", None, [("subscription_id", "'x'")]),
    ("SELECT webhooks.replay(until => now(), {} => {})", None, [
        ("delivery_id", "'x'"), ("subscription_id", "'x'"), ("event_id", "'x'"), ("event_type", "'a b'"),
        ("since", "'infinity'"), ("include", "'x'"), ("rate", "0"), ("tenant", "NULL")]),
    ("SELECT webhooks.erase({} => {})", None, [("subject", "''"), ("event_type", "''"), ("since", "NULL")]),
    ("SELECT webhooks.set_control({} => {}, enabled => true)", None, [("name", "'x'")]),
    ("SELECT webhooks.grant_tenant({} => {}, tenant => 'a')", None, [("role", "'x'"), ("role", "'postgres'")]),
    ("INSERT INTO webhooks.outbox (type, payload, {}) VALUES ('a', '1', {})", "outbox", [
        ("id", "''"), ("id", "NULL"), ("tenant", "'*'"), ("version", "E'\\n'"), ("subject", "repeat('x', 256)"),
        ("ordering_key", "E'\\t'"), ("deliver_at", "'infinity'"), ("created_at", "'infinity'"),
        ("channels", "'{NULL}'")]),
    ("INSERT INTO webhooks.outbox (payload, {}) VALUES ('1', {})", "outbox", [("type", "'a b'"),
                                                                              ("type", "'webhooks.x'")]),
    ("INSERT INTO webhooks.outbox (type, {}) VALUES ('a', {})", "outbox", [
        ("payload", "NULL"), ("payload", "to_json(repeat('x', 5000000))")]),
    ("INSERT INTO webhooks.tenants (tenant, {}) VALUES ('a', {})", "tenants", [("weight", "0"), ("policy", "'x'")]),
    ("INSERT INTO webhooks.egress_profiles (name, {}) VALUES ('a', {})", "egress_profiles", [
        ("ports", "'{0}'"), ("tenants", """'{""}'"""), ("proxy", "E'a\\nb'")]),
    ("INSERT INTO webhooks.policies (name, {}) VALUES ('a', {})", "policies", [("timeout", "'2 min'"),
                                                                               ("retry_on", "'{4x}'")]),
]


def fields(error):
    return error.schema_name, error.table_name, error.column_name


def test_each_wrong_value_names_its_field(db):
    db.subscribe("https://b.test/", resolve=False, id="s", key_id="k")
    for statement, table, values in WRONG:
        for name, value in values:
            error = db.error(statement.format(name, value))
            assert fields(error) == (table and "webhooks", table, name), (statement, value, error.message_primary)


def test_what_a_role_may_not_give_is_named(db):
    role = db.cluster.create_role("webhooks_publisher", "webhooks_manager")
    db.execute("SELECT webhooks.grant_tenant(%s, 'default')", role)
    session = db.connect(role)
    assert fields(session.error(SUBSCRIBE.format("tenant", "'other'"))) == (None, None, "tenant")
    for name, value in [("tenant", "'other'"), ("created_at", "now()")]:
        error = session.error(f"INSERT INTO webhooks.outbox (type, payload, {name}) VALUES ('a', '1', {value})")
        assert fields(error) == ("webhooks", "outbox", name)


def test_a_payload_that_cannot_become_utf8_is_named(cluster):
    db = cluster.create_database(options="TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE 'C'")
    error = db.error("INSERT INTO webhooks.outbox (type, payload) VALUES ('a', ('\"' || chr(233) || '\"')::json)")
    assert fields(error) == ("webhooks", "outbox", "payload")


def test_an_error_that_is_about_no_value_names_none(db):
    db.execute("SELECT webhooks.set_control('subscribe', false)")
    assert fields(db.error(SUBSCRIBE.format("id", "'a'"))) == (None, None, None)

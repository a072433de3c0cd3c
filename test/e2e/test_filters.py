"""A filter gives the answer of @>, also for valid JSON that jsonb cannot hold."""

import json
import random

import pytest

# Null if the payload cannot be tested.
DEFINE_MATCHES = """CREATE FUNCTION matches(filter jsonb, payload json) RETURNS boolean LANGUAGE sql
                    RETURN (SELECT CASE WHEN why IS NULL THEN true WHEN why = 'filtered' THEN false END
                            FROM webhooks._why_not_for('{*}', NULL, filter, 'a', NULL, payload) why)"""
MATCHES = "SELECT matches(%s::jsonb, %s::json)"
REFUSED = [r'"\u0000"', r'"a\ud800"', r'"\udc00\ud800"', r'"\ud800\ud800\udc00"', r'"\ud800\n"', r'"\\\u0000\""',
           "1e999999", "-1E+131072", "1e-16384", "1e99999999999999999999", "9" * 131073]
SCALARS = ["null", "true", "false", "0", "-0.0", "1", "1.0", "10e-1", "0.1E+1", "-1", "100", "1e2", "0.010", "1e-2",
           '""', '"1"', '"a"', r'"\u0061"', r'"\\u0000"', r'"]\"{"', '"😀"', r'"\ud83d\ude00"']


@pytest.fixture
def db(db):
    db.execute(DEFINE_MATCHES)
    return db


def document(rng, depth):
    """The text of an object, whose keys may repeat."""
    def value(depth):
        kind = rng.randrange(4) if depth else 0
        if kind < 2:
            return rng.choice(SCALARS)
        if kind == 2:
            return "[" + ", ".join(value(depth - 1) for _ in range(rng.randrange(4))) + "]"
        return document(rng, depth - 1)

    keys = rng.choices(["a", "b", r"\u0061"], k=rng.randrange(4))
    return "{" + ",".join(f'"{key}" : {value(depth)}' for key in keys) + "}"


def part_of(rng, value):
    if isinstance(value, dict):
        return {key: part_of(rng, each) for key, each in value.items() if rng.random() < 0.8}
    if isinstance(value, list):
        return [part_of(rng, each) for each in value if rng.random() < 0.8]
    return value if rng.random() < 0.7 else json.loads(rng.choice(SCALARS))


def test_the_answer_is_that_of_containment(db):
    rng = random.Random(12)
    payloads = [document(rng, 3) for _ in range(3000)]
    filters = [json.dumps(part_of(rng, json.loads(payload))) for payload in payloads]
    spoilt = [f'{{"unasked": {rng.choice(REFUSED[:-1])}, "x": {payload}}}' for payload in payloads]
    rows = db.rows("""SELECT payload, filter, payload::jsonb @> filter AS expected,
                             matches(filter, payload::json) AS plain,
                             matches(jsonb_build_object('x', filter), spoilt) AS repaired
                      FROM unnest(%s::text[], %s::jsonb[], %s::json[]) cases (payload, filter, spoilt)""",
                   payloads, filters, spoilt)
    assert [row for row in rows if not row.expected == row.plain == row.repaired] == []
    assert 500 < sum(row.expected for row in rows) < 2500


def test_a_refused_value_equals_nothing_and_hides_nothing(db):
    for bad in REFUSED:
        assert db.error("SELECT %s::jsonb", bad)
        for filter, payload, expected in [
                ('{"k":1}', '{"k":1,"v":@}', True), ('{"k":2}', '{"k":1,"v":@}', False),
                ('{"k":[1]}', '{"k":[@,1,@]}', True), ('[{"k":2},{"k":1}]', '{"v":@,"k":1}', True),
                ('{"k":1}', '{"k":@,"k":1}', True), ('{"k":1}', '{"k":1,"k":@}', False), ("{}", "@", False),
                *((f'{{"k":{other}}}', '{"k":@}', False) for other in ('""', '"a"', "0", "null", "{}", "[]"))]:
            assert db.value(MATCHES, filter, payload.replace("@", bad)) is expected, (filter, payload, bad[:30])
    assert db.value(MATCHES, '{"k":1}', r'{"k":1,"k\u0000":2}') is True
    assert db.value(MATCHES, '{"k":2}', r'{"k\u0000":2}') is False


def test_a_number_is_compared_by_its_value(db):
    for wanted, written in [("0", "0e-99999999999"), ("1", "1." + "0" * 20_000), ("1e131071", "10e131070"),
                            ("-1e-16383", "-1.0e-16383")]:
        assert db.value(MATCHES, f'{{"k":{wanted}}}', f'{{"k":{written},"v":1e999999}}') is True


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_characters_that_the_encoding_lacks(cluster, encoding):
    db = cluster.create_database(options=f"TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'")
    db.execute(DEFINE_MATCHES)
    payload = r'{"k":1,"name":"Zo\u00eb","v":["\u65e5","\ud83d\ude00","a"],"\u65e5":2}'
    assert db.value(MATCHES, '{"k":1,"v":["a"]}', payload) is True
    assert db.value(MATCHES, '{"v":["?"]}', payload) is False
    if encoding == "LATIN1":
        assert db.value(MATCHES, '{"name":"Zoë"}', payload) is True


def test_deep_nesting_that_the_filter_does_not_ask_about(db):
    deep = "[" * 10_000 + '"]"' + "]" * 10_000
    asked = "[" * 50 + "1" + "]" * 50
    db.execute("CREATE TABLE event AS SELECT %s::json AS payload", f'{{"v":{deep},"k":{asked}}}')
    db.execute("SET max_stack_depth = '100kB'")
    assert db.error("SELECT payload::jsonb FROM event").sqlstate == "54001"
    for filter, expected in [(f'{{"k":{asked}}}', True), ('{"v":[[[]]]}', True), ('{"v":[[1]]}', False),
                             ('{"v":' + "[" * 60 + "]" * 60 + "}", True)]:
        assert db.value("SELECT matches(%s, payload) FROM event", filter) is expected

"""docs/reference.md and the COMMENTs cover everything that is public."""

import re

from harness import TOP

REFERENCE = (TOP / "docs/reference.md").read_text()
PUBLIC = """
    SELECT proname AS name, coalesce(proargnames, '{}') AS parts, obj_description(oid, 'pg_proc') AS comment
    FROM pg_proc WHERE pronamespace = 'webhooks'::regnamespace AND proname !~ '^_'
    UNION ALL
    SELECT relname, ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),
           obj_description(oid, 'pg_class')
    FROM pg_class c WHERE relnamespace = 'webhooks'::regnamespace AND relkind IN ('r', 'v') AND relname !~ '^_'"""


def entry(name):
    """The sections and table rows that start with the name."""
    return "".join(re.findall(rf"^#+ `{name}`\n(?s:.*?)(?=^#|\Z)|^\| `{name}[`(].*", REFERENCE, re.MULTILINE))


def test_every_function_argument_view_and_column_is_described(db):
    missing = [f"{public.name}: {part}" for public in db.rows(PUBLIC) for part in [public.name, *public.parts]
               if not any(re.search(rf"\b{part}\b", code) for code in re.findall("`([^`]*)`", entry(public.name)))]
    assert missing == []


def test_every_public_object_has_a_comment(db):
    assert [public.name for public in db.rows(PUBLIC) if not public.comment] == []


def test_the_settings_described_are_those_that_exist(db):
    described = re.findall(r"^\| `(webhooks\.\w+)` \|", REFERENCE, re.MULTILINE)
    assert sorted(described) == sorted(db.column("SELECT name FROM pg_settings WHERE name ^@ 'webhooks.'"))

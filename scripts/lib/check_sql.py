"""Runs plpgsql_check over every PL/pgSQL function of the extension."""

import sys

from harness import Cluster

# A trigger function is checked once for each table that it is attached to.
FINDINGS = """
SELECT DISTINCT format('%s, line %s: %s: %s', p.oid::regprocedure, c.lineno, c.level, c.message)
FROM pg_proc p
JOIN pg_language l ON l.oid = p.prolang AND l.lanname = 'plpgsql'
LEFT JOIN pg_trigger t ON t.tgfoid = p.oid
CROSS JOIN plpgsql_check_function_tb(p.oid, coalesce(t.tgrelid, 0), fatal_errors => false,
                                     extra_warnings => false,
                                     oldtable => t.tgoldtable, newtable => t.tgnewtable) c
WHERE p.pronamespace = 'webhooks'::regnamespace AND (p.prorettype <> 'trigger'::regtype OR t.oid IS NOT NULL)
ORDER BY 1
"""


def main() -> int:
    with Cluster() as cluster:
        db = cluster.create_database()
        db.execute("CREATE EXTENSION plpgsql_check")
        findings = db.column(FINDINGS)
    for finding in findings:
        print(finding)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())

"""`make demo` and `make psql`, on the server that is already built."""

import subprocess
import sys

from harness import TOP


def demo(mode, typed=""):
    return subprocess.run([sys.executable, TOP / "scripts/lib/demo.py", mode], input=typed, text=True,
                          stdout=subprocess.PIPE, check=True, timeout=60).stdout


def test_the_tour_shows_each_step():
    output = demo("tour")
    assert '{"id":"committed"' in output and '{"id":"rolled-back"' not in output
    assert output.count('{"id":"retried"') == 2 and output.count('{"id":"dead-letter"') == 3
    assert "verified with the first secret and the new secret" in output
    assert "oldest_age" in output


def test_the_prompt_is_ready_to_deliver():
    output = demo("prompt", """
        INSERT INTO webhooks.outbox (type, payload) VALUES ('typed', '{}');
        DO $$ BEGIN
            WHILE NOT EXISTS (TABLE webhooks.attempts) LOOP PERFORM pg_sleep(0.02); END LOOP;
        END $$;""")
    assert '"type":"typed"' in output and "verified with the secret of sub_demo" in output

"""demo.py tour|prompt: a throwaway server with a verifying HTTPS receiver, shown off or left to the user."""

import base64
import hmac
import re
import signal
import subprocess
import sys
import textwrap
import time

from harness import Cluster, Database, Receiver, Request, stays


class VerifyingReceiver(Receiver):
    """Checks Standard Webhooks signatures. It answers 200, the statuses in `planned`, or 503 at /503."""

    def __init__(self) -> None:
        self.secrets: dict[str, str] = {}
        self.planned: list[int] = []
        self.lines: list[str] = []
        self.echo = False
        super().__init__(self._handle, host="hooks.test")

    def signers(self, request: Request) -> list[str]:
        delivery_id, timestamp = request.headers["webhook-id"], request.headers["webhook-timestamp"]
        if not timestamp or abs(time.time() - int(timestamp)) > 300:
            return []
        signed = f"{delivery_id}.{timestamp}.".encode() + request.body
        offered = request.headers.get("webhook-signature", "").split()

        def signs(secret: str) -> bool:
            digest = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
            return any(hmac.compare_digest(f"v1,{base64.b64encode(digest).decode()}", s) for s in offered)

        return [name for name, secret in self.secrets.items() if signs(secret)]

    def _handle(self, request: Request) -> int:
        asked = re.fullmatch(r"/([2-5]\d\d)", request.path)
        status = self.planned.pop(0) if self.planned else int(asked[1]) if asked else 200
        signers = " and the ".join(self.signers(request))
        verdict = f"verified with the {signers}" if signers else "NOT signed with a secret known here"
        self.lines.append(f"receiver: {textwrap.shorten(request.body.decode(), 300)}\n"
                          f"          {request.headers['webhook-id']}, {verdict}; answers {status}")
        if self.echo:
            print(f"\n{self.lines[-1]}", flush=True)
        return status


class Tour:
    def __init__(self, db: Database, receiver: VerifyingReceiver) -> None:
        self.db, self.receiver = db, receiver

    def run(self) -> None:
        steps = [self.subscribe, self.commit, self.retry, self.replay, self.rotate, self.queue_age]
        for number, step in enumerate(steps, 1):
            print(f"\n{number}. {step.__doc__}\n")
            step()
        print("\nDone. `make psql` gives you a prompt in the same set-up.")

    def sql(self, statement: str) -> str:
        """Shows a statement and what psql makes of it."""
        self.say(f"=> {statement}")
        output = self.db.cluster.run("psql", "-Xq", "-P", "footer=off", "-d", self.db.name, "-c", statement)
        self.say(output)
        return output

    def say(self, text: str) -> None:
        if text.strip():
            print(textwrap.indent(text.rstrip(), "   "), flush=True)

    def insert(self, event_id: str) -> str:
        return ("INSERT INTO webhooks.outbox (id, type, payload) "
                f"""VALUES ('{event_id}', 'invoice.paid', '{{"total": 42}}');""")

    def wait(self, event_id: str, state: str = "succeeded") -> None:
        self.db.wait("SELECT state = %s FROM webhooks.deliveries WHERE event_id = %s", state, event_id)
        while self.receiver.lines:
            self.say(self.receiver.lines.pop(0))
        if not self.receiver.signers(self.receiver.requests[-1]):
            sys.exit("the signature did not verify")

    def keep_secret(self, name: str, output: str) -> None:
        self.receiver.secrets[name] = re.findall(r"whsec_\S+", output)[0]

    def subscribe(self) -> None:
        """Subscribe a local HTTPS receiver"""
        call = f"webhooks.subscribe('{self.receiver.url}', '{{invoice.*}}', id => 'sub_demo')"
        self.keep_secret("first secret", self.sql(f"SELECT * FROM {call};"))

    def commit(self) -> None:
        """A commit is delivered and a rollback is not"""
        self.sql(f"BEGIN; {self.insert('rolled-back')} ROLLBACK;")
        self.sql(f"BEGIN; {self.insert('committed')} COMMIT;")
        self.wait("committed")
        self.sql("SELECT event_id, state, attempts FROM webhooks.deliveries;")

    def retry(self) -> None:
        """A failure is retried, under the same delivery id"""
        self.sql("UPDATE webhooks.subscriptions SET retry_base = '500 ms', max_attempts = 2;")
        self.receiver.planned = [503]
        self.sql(self.insert("retried"))
        self.wait("retried")
        self.sql("SELECT number, status, started_at::time(3), remote_ip, tls_version\n"
                 "   FROM webhooks.attempts a JOIN webhooks.deliveries d ON d.id = a.delivery_id\n"
                 "   WHERE d.event_id = 'retried' ORDER BY number;")

    def replay(self) -> None:
        """When attempts run out, the dead letter waits for a replay"""
        self.receiver.planned = [500, 500]
        self.sql(self.insert("dead-letter"))
        self.wait("dead-letter", "dead")
        self.sql("SELECT event_id, attempts, last_status FROM webhooks.dead_letters;")
        self.sql("SELECT webhooks.replay(subscription_id => 'sub_demo', reason => 'receiver fixed');")
        self.wait("dead-letter")

    def rotate(self) -> None:
        """After a rotation, both secrets verify until the overlap ends"""
        call = "webhooks.rotate('sub_demo', overlap => '1 hour')"
        self.keep_secret("new secret", self.sql(f"SELECT * FROM {call};"))
        self.sql(self.insert("rotated"))
        self.wait("rotated")

    def queue_age(self) -> None:
        """Queue age shows work that is late, here because sending is switched off"""
        health = "SELECT outbox_depth, pending, held, dead, oldest_age FROM webhooks.queue_health;"
        self.sql("SELECT webhooks.set_control('delivery', false, 'maintenance');")
        self.sql(self.insert("late"))
        if not stays(lambda: not self.receiver.lines, 1):
            sys.exit("an event was sent while delivery was off")
        self.sql(health)
        self.sql("SELECT webhooks.set_control('delivery', true);")
        self.wait("late")
        self.sql(health)


def prompt(db: Database, receiver: VerifyingReceiver, arguments: list[str]) -> int:
    receiver.secrets["secret of sub_demo"] = db.subscribe(receiver.url, id="sub_demo").secret
    receiver.echo = True
    print(f"""
This server is removed when you leave with \\q. The subscription sub_demo sends every event to a local
receiver at {receiver.url}, which prints what it gets. Try:

    INSERT INTO webhooks.outbox (type, payload) VALUES ('invoice.paid', '{{"id": 7}}');
    SELECT event_id, state, attempts, last_status FROM webhooks.deliveries;
    UPDATE webhooks.subscriptions SET url = '{receiver.origin}/503';  -- or any other status
""", flush=True)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C belongs to psql.
    return subprocess.call([db.cluster.bindir / "psql", "-d", db.name, *arguments],
                           env=db.cluster.client_environment())


def main() -> int:
    with Cluster() as cluster, VerifyingReceiver() as receiver:
        db = cluster.create_database("demo")
        if sys.argv[1] == "prompt":
            return prompt(db, receiver, sys.argv[2:])
        Tour(db, receiver).run()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)

"""Receives webhooks of the standard scheme. Reads WEBHOOK_SECRET, PORT and libpq's PG* variables."""

import base64
import hmac
import json
import os
import time
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg

KEY = base64.b64decode(os.environ["WEBHOOK_SECRET"].removeprefix("whsec_") + "==")
WINDOW_SECONDS = 5 * 60
MAX_BODY_BYTES = 5 * 1024 * 1024


def is_authentic(headers: Message, body: bytes) -> bool:
    timestamp = headers.get("webhook-timestamp", "")
    if not timestamp.isdecimal() or abs(time.time() - float(timestamp)) > WINDOW_SECONDS:
        return False
    signed = f"{headers.get('webhook-id', '')}.{timestamp}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(KEY, signed, "sha256"))
    # There is a signature for each key during a rotation.
    return any(hmac.compare_digest(expected, signature)
               for signature in headers.get("webhook-signature", "").encode().split())


def handle_once(delivery_id: str, event: dict) -> None:
    # One transaction: a repeat waits for the claim, and a failure gives it up.
    with psycopg.connect() as db:
        claim = db.execute("INSERT INTO claimed_deliveries VALUES (%s) ON CONFLICT DO NOTHING", [delivery_id])
        if claim.rowcount == 1 and event["type"] == "invoice.paid":
            db.execute("INSERT INTO receipts VALUES (%s)", [event["data"]["id"]])


class Handler(BaseHTTPRequestHandler):
    def status(self) -> int:
        length = int(self.headers.get("content-length", 0))
        if not 0 <= length <= MAX_BODY_BYTES:
            return 413
        body = self.rfile.read(length)
        if not is_authentic(self.headers, body):
            return 401
        try:
            handle_once(self.headers["webhook-id"], json.loads(body))
        except psycopg.Error as error:
            self.log_error("%s", error)
            return 503
        return 204

    def do_POST(self) -> None:
        self.send_response(self.status())
        self.end_headers()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", 8080))), Handler)
    print(f"http://127.0.0.1:{server.server_port}/", flush=True)
    server.serve_forever()

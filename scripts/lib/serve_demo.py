"""What `serve --demo` adds through the HTTP API: a shop's event types, its customers, their receivers and traffic."""

import contextlib
import itertools
import json
import random
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

EVENT_TYPES: dict[str, tuple[str, dict[str, Any]]] = {
    "invoice.created": ("An invoice was issued.", {"id": "in_1042", "total": 129.5, "currency": "EUR"}),
    "invoice.paid": ("An invoice was paid in full.", {"id": "in_1042", "total": 129.5, "currency": "EUR"}),
    "invoice.overdue": ("An invoice has passed its due date.", {"id": "in_1042", "total": 129.5, "days_late": 3}),
    "order.placed": ("A buyer completed a checkout.",
                     {"id": "or_7310", "total": 48.0, "items": [{"sku": "MUG-01", "quantity": 2}]}),
    "order.shipped": ("A parcel left the warehouse.", {"id": "or_7310", "carrier": "post", "express": False}),
    "refund.issued": ("Money was returned to a buyer.", {"id": "re_0218", "order": "or_7310", "total": 24.0}),
}

# Each endpoint's path, description, event types, and the statuses from which its receiver draws an answer.
CUSTOMERS: dict[str, list[tuple[str, str, list[str], list[int]]]] = {
    "Harbour Books": [("harbour/orders", "Warehouse", ["order.*"], [200]),
                      ("harbour/billing", "Accounting", ["invoice.*", "refund.issued"], [200] * 4 + [500]),
                      ("harbour/crm", "Sales dashboard", ["order.placed"], [503]),
                      ("harbour/v1/events", "The old integration", ["invoice.paid"], [410])],
    "Juniper Tea": [("juniper/webhooks", "Production", ["*"], [204])],
    "Tandem Cycles": [("tandem/hooks", "Shop system", ["*"], [200, 200, 502])],
}
ANSWERS = {f"/{path}": answers for endpoints in CUSTOMERS.values() for path, _, _, answers in endpoints}

JSON_TYPES = {str: "string", float: "number", int: "integer", bool: "boolean", list: "array"}


def uid(name: str) -> str:
    return name.lower().replace(" ", "-").replace("/", "-")


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(random.uniform(0.01, 0.08))
        self.send_response(random.choice(ANSWERS.get(self.path, [200])))
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


class Demo:
    """Entering it adds what is missing and starts the traffic."""

    def __init__(self, url: str, token: str) -> None:
        self.url, self.token = url, token
        self.receiver = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
        self.stopped = threading.Event()

    def call(self, method: str, path: str, **body: Any) -> Any:
        request = urllib.request.Request(
            f"{self.url}/api/v1/{path}", json.dumps(body).encode(), method=method,
            headers={"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"})
        # The server is on this machine, whatever proxy the environment names.
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)

    def portal_link(self) -> str:
        return str(self.call("POST", f"auth/app-portal-access/{uid(next(iter(CUSTOMERS)))}", expiry=12 * 3600)["url"])

    def populate(self) -> None:
        for name, (description, example) in EVENT_TYPES.items():
            schema = {"type": "object", "required": list(example),
                      "properties": {key: {"type": JSON_TYPES[type(value)]} for key, value in example.items()}}
            self.call("PUT", f"event-type/{name}", description=description, schemas={"1": schema}, example=example)
        for name, endpoints in CUSTOMERS.items():
            self.call("PUT", f"app/{uid(name)}", name=name, uid=uid(name))
            for path, description, types, _ in endpoints:
                # With few attempts, dead letters soon appear.
                self.call("PUT", f"app/{uid(name)}/endpoint/{uid(path)}", uid=uid(path), description=description,
                          url=f"http://127.0.0.1:{self.receiver.server_port}/{path}", maxAttempts=3,
                          eventTypes=None if types == ["*"] else types)

    def publish(self) -> None:
        for number in itertools.count(1000):
            name, (_, example) = random.choice(list(EVENT_TYPES.items()))
            with contextlib.suppress(OSError):  # A visitor may have deleted the application.
                self.call("POST", f"app/{uid(random.choice(list(CUSTOMERS)))}/msg", eventType=name,
                          payload={**example, "id": f"{example['id'][:3]}{number}"})
            # A burst at the start gives the pages something to show.
            if self.stopped.wait(0.02 if number < 1150 else random.expovariate(3)):
                return

    def __enter__(self) -> "Demo":
        threading.Thread(target=self.receiver.serve_forever, daemon=True).start()
        self.populate()
        threading.Thread(target=self.publish, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stopped.set()

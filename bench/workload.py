"""What is sent, described once for every contender."""

import json
import random
from dataclasses import dataclass

DOMAIN = "bench.test"


@dataclass(frozen=True)
class Workload:
    """Subscriptions share a tenant and a type in groups of `fanout`. Events go to the groups in turn."""

    subscriptions: int = 1
    hosts: int = 1
    tenants: int = 1
    fanout: int = 1
    payload_bytes: int = 1024
    path: str = "fast"  # a location of nginx.conf
    skewed: bool = False  # not in turn, but by Zipf's law: the nth group gets 1/n as many as the first
    ordering_keys: int = 0
    troubled: bool = False  # one receiver in a hundred fails, and another hangs
    in_flight: int = 0  # for the references, where their usual number is not their best
    connections: int = 0  # the most that graphile-worker opens to one host, where a limit makes it faster
    owner: str = "busy"  # starts the names of its tenants and hosts

    @property
    def groups(self) -> int:
        return self.subscriptions // self.fanout

    def order(self, events: int) -> list[int]:
        """The group of each event. Every contender gets the same."""
        if not self.skewed:
            return [n % self.groups for n in range(events)]
        weights = [1 / rank for rank in range(1, self.groups + 1)]
        return random.Random(events).choices(range(self.groups), weights, k=events)

    def order_sql(self, events: int) -> str:
        """The same as a table. Its numbers are to be taken modulo the number of groups."""
        if self.skewed:
            return f"unnest('{{{','.join(map(str, self.order(events)))}}}'::int[])"
        return f"generate_series(0, {events - 1})"

    def urls(self, port: int) -> list[str]:
        """One for each subscription."""
        troubles = {49: "fail", 99: "hang"} if self.troubled else {}
        return [f"https://{self.owner}{n % self.hosts}.{DOMAIN}:{port}/{troubles.get(n % 100, self.path)}"
                for n in range(self.subscriptions)]

    def payload(self) -> str:
        """An order with line items, which compresses about as well as real JSON."""
        rng = random.Random(self.payload_bytes)
        items = [
            {"sku": rng.randbytes(8).hex(), "name": f"Article {rng.randrange(9999)}",
             "cents": rng.randrange(99999)}
            for _ in range(self.payload_bytes // 70)
        ]
        unpadded = json.dumps({"items": items, "note": ""}, separators=(",", ":"))
        return unpadded[:-2] + "x" * (self.payload_bytes - len(unpadded)) + '"}'

"""Compares what publishers committed with what the receiver saw."""

import base64
import bisect
import collections
import functools
import hmac
import json
import math
from typing import Iterable, NamedTuple

from .evidence import AT_SOURCE, Batch, Evidence, Subscription
from .sink import Receipt

KINDS = ("lost", "phantom", "wrongly signed", "out of order", "unstable id", "unexplained repeat", "server restart",
         "replica differs")
# How long a result may take from the receiver to the WAL file, on a busy machine.
RECORDING_SECONDS = 3


class Delivery(NamedTuple):
    id: str
    first_seen: float
    concluded: float  # when it was first accepted or refused for good
    accepted: bool
    last_time: float
    last_accepted_attempt: str  # empty unless the last request was accepted


@functools.cache
def key_bytes(secret: str) -> bytes:
    return base64.b64decode(secret.removeprefix("whsec_"))


def is_well_signed(receipt: Receipt, signed_at: int, subscription: Subscription) -> bool:
    """Each signature is by a key that was in force during that second."""
    signed = f"{receipt.delivery_id}.{receipt.timestamp}.{receipt.body}".encode()
    valid = {"v1," + base64.b64encode(hmac.digest(key_bytes(secret), signed, "sha256")).decode()
             for secret, span in subscription.keys.items() if span.start - 1 < signed_at <= span.end}
    return set(receipt.signatures.split(" ")) <= valid and 0 <= receipt.time - signed_at < 60


class Checker:
    def __init__(self, evidence: Evidence, receipts: Iterable[Receipt]) -> None:
        self.evidence = evidence
        self.findings: dict[str, list[str]] = {kind: [] for kind in KINDS}
        self.findings["server restart"] = evidence.restarts
        self.findings["replica differs"] = evidence.unreplicated
        self.requests = self.repeats = self.owed = 0
        self._deliveries: dict[str, dict[str, Delivery]] = collections.defaultdict(dict)
        self._disruptions = [fault.span for fault in evidence.faults if fault.may_repeat]
        for receipt in receipts:
            self._take(receipt)
        committed = sorted(evidence.batches[name] for name in evidence.committed - evidence.erased.keys())
        for name, subscription in evidence.subscriptions.items():
            self._follow(name, subscription, [batch for batch in committed if batch.tenant == subscription.tenant])

    def _take(self, receipt: Receipt) -> None:
        self.requests += 1
        event = json.loads(receipt.body)
        subscription, seen = self.evidence.subscriptions[receipt.subscription], self._deliveries[receipt.subscription]
        earlier = seen.get(event["id"])

        def find(kind: str, why: str = "") -> None:
            self.findings[kind].append(f"{event['id']} to {receipt.subscription} at {receipt.time} {why}")

        signed_at = self._signed_at(receipt)
        if why := self._why_phantom(event, signed_at, subscription):
            find("phantom", why)
        if not is_well_signed(receipt, signed_at, subscription):
            find("wrongly signed")
        if earlier and earlier.id != receipt.delivery_id:
            find("unstable id")
        if earlier and earlier.last_accepted_attempt and event["id"] not in self.evidence.replayed:
            self.repeats += 1
            if why := self._why_unexplained(earlier, receipt):
                find("unexplained repeat", why)

        accepted = receipt.status == 200
        earlier = earlier or Delivery(receipt.delivery_id, receipt.time, math.inf, False, 0, "")
        seen[event["id"]] = Delivery(
            earlier.id, earlier.first_seen, min(earlier.concluded, math.inf if receipt.status == 503 else receipt.time),
            earlier.accepted or accepted, receipt.time, receipt.attempt_id if accepted else "")

    def _signed_at(self, receipt: Receipt) -> int:
        """The real time of a signature, which carries the time of the server's clock."""
        if 0 <= receipt.time - receipt.timestamp < 60:
            return receipt.timestamp
        for span, offset in self.evidence.clock_steps:
            if span.start - 1 < receipt.timestamp - offset <= span.end and receipt.time < span.end + 60:
                return receipt.timestamp - offset
        return receipt.timestamp

    def _why_phantom(self, event: dict, signed_at: int, subscription: Subscription) -> str:
        name, _, n = event["id"].rpartition("-")
        if name not in self.evidence.committed:
            return "was never committed"
        batch = self.evidence.batches[name]
        if event["data"] != {"batch": name, "n": int(n)} or event["type"] != batch.event_type(int(n)):
            return "is not what was published"
        # While the two clocks differ, an event from a source may count as later than it was.
        too_early = batch.inserted.end < subscription.created.start and batch.publisher != AT_SOURCE
        if batch.tenant != subscription.tenant or event["type"] not in subscription.event_types or too_early:
            return "was not subscribed to"
        if signed_at > min(self.evidence.erased.get(name, math.inf), subscription.ended):
            return "was signed after an erase or an unsubscribe"
        if any(pause.start < signed_at < pause.end - 1 for pause in subscription.pauses):
            return "was signed during a pause"
        return ""

    def _why_unexplained(self, earlier: Delivery, receipt: Receipt) -> str:
        attempt = earlier.last_accepted_attempt
        # libcurl itself repeats an attempt whose connection died.
        if attempt != receipt.attempt_id and attempt in self.evidence.recorded:
            return "after its success was recorded"
        first = bisect.bisect(self._disruptions, earlier.last_time - RECORDING_SECONDS, key=lambda span: span.end)
        latest_start = min(receipt.time, earlier.last_time + RECORDING_SECONDS)
        if first == len(self._disruptions) or self._disruptions[first].start > latest_start:
            return f"with no fault near {earlier.last_time}"
        return ""

    def _follow(self, name: str, subscription: Subscription, batches: list[Batch]) -> None:
        """Walks through the events that it was owed, each publisher's in the order of their commits."""
        seen = self._deliveries[name]
        free_at: dict[str, float] = {}  # when each ordering key's earlier events had concluded
        for batch in batches:
            for n in range(batch.size if batch.inserted.start > subscription.created.end else 0):
                if batch.event_type(n) not in subscription.event_types:
                    continue
                event_id, key = f"{batch.name}-{n}", batch.ordering_key(n)
                delivery = seen.get(event_id)
                # An unsubscribe discards what waits.
                if subscription.ended == math.inf:
                    self.owed += 1
                    if not (delivery and delivery.accepted) and (name, event_id) not in self.evidence.dead:
                        self.findings["lost"].append(f"{event_id} to {name}")
                if delivery and subscription.ordered:
                    if delivery.first_seen < free_at.get(key, 0):
                        self.findings["out of order"].append(f"{event_id} to {name} at {delivery.first_seen}")
                    free_at[key] = delivery.concluded

"""What a run leaves for the checker. Nothing here comes from the extension but `dead` and `recorded`."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

AT_SOURCE = 4  # the number of the publisher whose database is a source


@dataclass
class Span:
    """From before a call was first made until it was known to have committed."""
    start: float
    end: float = math.inf


class Batch(NamedTuple):
    """The events of one INSERT. Its row in the application's table commits or vanishes with them."""
    publisher: int
    number: int
    tenant: str
    size: int
    inserted: Span

    @property
    def name(self) -> str:
        return f"b{self.publisher}.{self.number}"

    def event_type(self, n: int) -> str:
        return "rare" if (self.number + n) % 50 == 0 else "usual"

    def ordering_key(self, n: int) -> str:
        return f"{self.publisher}.{(self.number + n) % 64}"


@dataclass
class Subscription:
    tenant: str
    event_types: list[str]
    ordered: bool
    created: Span
    keys: dict[str, Span] = field(default_factory=dict)  # when each secret may sign
    pauses: list[Span] = field(default_factory=list)  # when nothing may be signed
    ended: float = math.inf


class Fault(NamedTuple):
    name: str
    span: Span
    may_repeat: bool  # it can lose an answer or its record


class ClockStep(NamedTuple):
    span: Span
    offset: int  # of the server's clock from the real time, in seconds


@dataclass
class Evidence:
    batches: dict[str, Batch] = field(default_factory=dict)
    committed: set[str] = field(default_factory=set)
    subscriptions: dict[str, Subscription] = field(default_factory=dict)
    erased: dict[str, float] = field(default_factory=dict)  # batch: when the call had returned
    replayed: set[str] = field(default_factory=set)  # events that an operator asked for again
    faults: list[Fault] = field(default_factory=list)
    clock_steps: list[ClockStep] = field(default_factory=list)
    unreplicated: list[str] = field(default_factory=list)  # tables that differ on the logical subscriber in the end
    restarts: list[str] = field(default_factory=list)  # of the server, where the fault gave no cause
    dead: set[tuple[str, str]] = field(default_factory=set)  # subscription and event of each dead letter
    recorded: set[str] = field(default_factory=set)  # attempts that the history shows as accepted

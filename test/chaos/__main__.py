"""Publishes and operates under random faults, and compares what was committed with what was received."""

import argparse
import collections
import random
import sys
import time

from .plants import PLANTS
from .run import run

parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
parser.add_argument("--events", type=int, default=1_000_000)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--plant", action="append", default=[], choices=PLANTS, help="misbehave, to test the checker")
options = parser.parse_args()

print(f"Seed {options.seed}", flush=True)
start = time.monotonic()
checker = run(options.seed, options.events, options.faults, options.plant)
evidence = checker.evidence
events = sum(evidence.batches[name].size for name in evidence.committed)
for label, figure in {
        "events committed": events,
        "events rolled back or cut off": sum(batch.size for batch in evidence.batches.values()) - events,
        "deliveries owed": checker.owed, "requests": checker.requests, "dead letters": len(evidence.dead),
        "repeats": checker.repeats, "subscriptions": len(evidence.subscriptions), "faults": len(evidence.faults),
        **collections.Counter(sorted(f"  {fault.name}" for fault in evidence.faults)),
        "seconds": round(time.monotonic() - start),
        **{kind: len(found) for kind, found in checker.findings.items()}}.items():
    print(f"{label:32}{figure:10,}")
for kind, found in checker.findings.items():
    for finding in found[:5]:
        print(f"{kind}: {finding}")
sys.exit(any(checker.findings.values()))

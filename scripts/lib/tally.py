"""tally.py (REPORT STATUS)...: sums up JUnit reports, given the exit status of the suite behind each."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def main() -> int:
    total: Counter[str] = Counter()
    for report, status in zip(sys.argv[1::2], sys.argv[2::2]):
        cases = ElementTree.parse(report).iter("testcase") if Path(report).exists() else []
        counts = Counter(map(outcome, cases))
        if status != "0":  # A suite that crashed may have reported nothing.
            counts["failed"] = max(counts["failed"], 1)
        total.update(counts)
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())

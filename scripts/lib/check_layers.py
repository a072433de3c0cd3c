"""Checks that C++ and SQL use only the layers below them, and that only the store knows the tables."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]

LIBRARY = ["pg/support", "pg/shared", "pg/store", "pg/pipeline", "pg/process", "pg/functions"]
# What each folder may include, besides itself.
BELOW: dict[str, list[str]] = {"compat": [], "core": [], "reaper": [], "sender": ["core"], "server": ["core"]}
BELOW |= {name: ["core", *LIBRARY[:n]] for n, name in enumerate(LIBRARY)}

# Each pattern may appear only in these folders or files.
CONFINED = [
    (r'#include "pg/(store/(table|layout|statements)|support/query)\.h"', ("pg/store", "pg/support")),
    (r'webhooks\._[a-z]|"(SELECT|INSERT INTO|UPDATE|DELETE FROM) ', ("pg/store", "server/statements.h")),
    (r"#include <(postgres|fmgr)\.h>", ("pg/support",)),
    (r"#include <(curl/|ares)", ("sender",)),
    (r"\bDatum\b|\bto_value\(", tuple(name for name in LIBRARY if name != "pg/pipeline")),
]

DEFINITION = re.compile(r"^CREATE (?:OR REPLACE )?(?:FUNCTION|VIEW|TABLE|TYPE) webhooks\.(\w+)", re.MULTILINE)


def check_cpp() -> Iterator[str]:
    for path in sorted([*TOP.glob("src/**/*.cpp"), *TOP.glob("include/**/*.h")]):
        name = path.relative_to(TOP)
        place = "/".join(name.parts[1:])
        folder = next((each for each in BELOW if place.startswith(f"{each}/")), None)
        if folder is None:
            yield f"{name} is in a folder that {Path(__file__).name} does not list"
            continue
        text = path.read_text()
        for header in re.findall(r'#include "(.*)"', text):
            if not any(header.startswith(f"{each}/") for each in [folder, *BELOW[folder]]):
                yield f"{name} includes {header}, which is not below {folder}"
        for pattern, allowed in CONFINED:
            if folder not in allowed and place not in allowed and (found := re.search(pattern, text)):
                yield f"{name} has {found[0]}, which belongs in {' or '.join(allowed)}"


def sql_files(path: Path) -> Iterator[Path]:
    """In the order in which they run."""
    yield path
    for name in re.findall(r"^\\ir (.*)", path.read_text(), re.MULTILINE):
        yield from sql_files(path.parent / name)


def check_sql() -> Iterator[str]:
    files = list(sql_files(TOP / "sql/webhooks.sql"))
    defined_in: dict[str, int] = {}
    for place, path in enumerate(files):
        for name in DEFINITION.findall(path.read_text()):
            defined_in.setdefault(name, place)
    for place, path in enumerate(files):
        code = re.sub(r"--.*|'[^']*'", "", path.read_text())
        for name in sorted(set(re.findall(r"webhooks\.(\w+)", code))):
            if defined_in.get(name, 0) > place:
                yield f"{path.relative_to(TOP)} uses {name}, which {files[defined_in[name]].name} defines later"


def main() -> int:
    findings = [*check_cpp(), *check_sql()]
    for finding in findings:
        print(finding)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())

"""Measures the extension beside its references. Exits 1 if a scenario fails, not for a missed target."""

import argparse
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

from harness import TOP

from bench import chart
from bench.report import Failure, Report, Result
from bench.scenarios import SCENARIOS
from bench.stage import Stage


def positive(text: str) -> float:
    if not 0 < float(text) < 1000:
        raise argparse.ArgumentTypeError("must be above 0 and below 1000")
    return float(text)


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:<14}{scenario.__doc__}" for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        prog="make bench ARGS=",
        description=__doc__,
        epilog=f"scenarios:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument("--runs", type=int, default=3, help="runs behind each median (default: 3)")
    parser.add_argument("--scale", type=positive, default=1, help="multiplies sizes and durations")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a server setting")
    parser.add_argument("--output", type=Path, default=TOP / "build/bench", help="default: build/bench")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"unknown scenario {', '.join(sorted(unknown))}; there are {', '.join(SCENARIOS)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if not all("=" in setting for setting in arguments.set):
        parser.error("--set takes NAME=VALUE")
    return arguments


def run(stage: Stage, scenario: str) -> Iterator[Result]:
    try:
        with stage.scoped():
            yield from SCENARIOS[scenario](stage)
    except Exception as error:
        traceback.print_exc()
        print("The server's log ends:", *stage.cluster.log().splitlines()[-15:], sep="\n", file=sys.stderr)
        yield Failure(scenario, repr(error))


def save(report: Report, output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    (output / "results.json").write_text(report.json())
    (output / "results.md").write_text(report.markdown())
    if "mix" in report.figures:
        (output / "throughput.svg").write_text(chart.draw(report.figures["mix"][0]))


def main() -> int:
    arguments = parse_arguments()
    settings = dict(setting.split("=", 1) for setting in arguments.set)
    with Stage(arguments.runs, arguments.scale, settings) as stage:
        report = Report(stage.describe())
        for scenario in arguments.scenarios or SCENARIOS:
            print(scenario, flush=True)
            started = time.monotonic()
            for result in run(stage, scenario):
                report.add(scenario, result)
                print("   ", " | ".join(filter(None, result.cells())), flush=True)
            print(f"    ({time.monotonic() - started:.0f} s)", flush=True)
    save(report, arguments.output)
    print(f"\n{report.markdown()}\nThe results are in {arguments.output}.")
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())

"""Results, and their forms as Markdown and JSON."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import median


@dataclass(frozen=True)
class Target:
    text: str
    test: Callable[["Figure"], bool]

    def __and__(self, other: "Target") -> "Target":
        return Target(f"{self.text} and {other.text}", lambda it: self.test(it) and other.test(it))

    def __or__(self, other: "Target") -> "Target":
        return Target(f"{self.text} or {other.text}", lambda it: self.test(it) or other.test(it))


def under(limit: float) -> Target:
    return Target(f"< {limit:,}", lambda figure: figure.value < limit)


def at_least(limit: float, times: str = "") -> Target:
    if not times:
        return Target(f"≥ {limit:,}", lambda figure: figure.value >= limit)
    return Target(f"≥ {limit}× {times}", lambda figure: figure.value >= limit * figure.references[times])


def at_most(limit: float, times: str = "") -> Target:
    if not times:
        return Target(f"≤ {limit:,}", lambda figure: figure.value <= limit)
    return Target(f"≤ {limit}× {times}", lambda figure: figure.value <= limit * figure.references[times])


@dataclass(frozen=True)
class Figure:
    """The first entry of `runs` is the subject; the others are its references."""

    name: str
    unit: str
    runs: Mapping[str, Sequence[float]]
    target: Target | None = None

    @property
    def value(self) -> float:
        return median(next(iter(self.runs.values())))

    @property
    def references(self) -> dict[str, float]:
        return {name: median(values) for name, values in list(self.runs.items())[1:]}

    @property
    def met(self) -> bool | None:
        return self.target.test(self) if self.target else None

    def cells(self) -> list[str]:
        references = [
            f"{name} {number(value)}" + (f" ({self.value / value:.2f}×)" if value else "")
            for name, value in self.references.items()
        ]
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        target = self.target.text if self.target else ""
        result = f"{number(self.value)} {self.unit}".strip()
        return [self.name, result, ", ".join(references), target, verdict]


def single(name: str, value: float, unit: str, target: Target | None = None) -> Figure:
    return Figure(name, unit, {"webhooks": [value]}, target)


@dataclass(frozen=True)
class Cost:
    """What one delivery took."""

    name: str
    amounts: Mapping[str, float]

    def cells(self) -> list[str]:
        return [self.name, *map(number, self.amounts.values())]


@dataclass(frozen=True)
class Failure:
    name: str
    error: str

    def cells(self) -> list[str]:
        return [self.name, self.error]


Result = Figure | Cost | Failure


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


@dataclass
class Report:
    setting: dict[str, str]
    figures: dict[str, list[Figure]] = field(default_factory=dict)  # by scenario
    costs: list[Cost] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    def add(self, scenario: str, result: Result) -> None:
        if isinstance(result, Figure):
            self.figures.setdefault(scenario, []).append(result)
        elif isinstance(result, Cost):
            self.costs.append(result)
        else:
            self.failures.append(result)

    def markdown(self) -> str:
        parts = ["\n".join(f"- {name}: {value}" for name, value in self.setting.items())]
        for scenario, figures in self.figures.items():
            header = ["Work", "Result", "Beside", "Target", ""]
            parts += [f"### {scenario}", _table(header, [figure.cells() for figure in figures])]
        if self.costs:
            header = ["Work", *self.costs[0].amounts]
            parts += ["### Cost of a delivery", _table(header, [cost.cells() for cost in self.costs])]
        if self.failures:
            parts += ["### Failed", _table(["Work", "Error"], [failure.cells() for failure in self.failures])]
        verdicts = [figure.met for figures in self.figures.values() for figure in figures if figure.target]
        parts.append(f"{verdicts.count(True)} of {len(verdicts)} targets met.")
        return "\n\n".join(parts) + "\n"

    def json(self) -> str:
        figures = [
            {
                "scenario": scenario,
                "name": figure.name,
                "value": figure.value,
                "unit": figure.unit,
                "references": figure.references,
                "target": figure.target.text if figure.target else None,
                "met": figure.met,
                "runs": figure.runs,
            }
            for scenario, figures in self.figures.items()
            for figure in figures
        ]
        whole = {"setting": self.setting, "figures": figures, "costs": self.costs, "failures": self.failures}
        return json.dumps(whole, default=asdict, indent=1, ensure_ascii=False) + "\n"

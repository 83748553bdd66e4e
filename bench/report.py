"""Turns measurements into a Markdown table, and judges them against the goals."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from measure import Shape


class Samples:
    """Each figure's value in each round."""

    def __init__(self) -> None:
        self.values: defaultdict[str, list[float]] = defaultdict(list)

    def add(self, prefix: str, **figures: float) -> None:
        for name, value in figures.items():
            self.values[f"{prefix}.{name}"].append(value)

    def median(self, key: str) -> float:
        return statistics.median(self.values[key])

    def describe(self, key: str | None, unit: str) -> str:
        if key is None or key not in self.values:
            return ""
        digits = {"s": 2, "MiB": 1, "million": 1, "bytes": 1, "ns": 1}.get(unit, 0)
        figures = self.median(key), min(self.values[key]), max(self.values[key])
        median, least, most = (f"{figure:,.{digits}f}" for figure in figures)
        return f"{median} {unit}".strip() + ("" if least == most else f" ({least} to {most})")


@dataclass(frozen=True)
class Goal:
    text: str
    judge: Callable[[Samples, "Row", int], tuple[bool, str]]  # whether it is met, and the figure that decides


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    ours: str
    peer: str | None = None
    goal: Goal | None = None


def times_better(factor: int, adjective: str) -> Goal:
    def judge(samples: Samples, row: Row, _objects: int) -> tuple[bool, str]:
        assert row.peer
        ratio = samples.median(row.peer) / samples.median(row.ours)
        return ratio >= factor, f"{ratio:.1f}x"

    return Goal(f"{factor}x {adjective}", judge)


def at_most_mib(limit: int) -> Goal:
    """A limit on memory has to hold in every round."""

    def judge(samples: Samples, row: Row, _objects: int) -> tuple[bool, str]:
        return max(samples.values[row.ours]) <= limit, ""

    return Goal(f"{limit} MiB at most", judge)


def judge_completeness(samples: Samples, row: Row, objects: int) -> tuple[bool, str]:
    return min(samples.values[row.ours]) >= objects, ""


def judge_crowded_stall(samples: Samples, row: Row, _objects: int) -> tuple[bool, str]:
    ratio = samples.median(row.ours) / samples.median("snapshot.stall")
    return ratio <= 2, f"{ratio:.1f}x"


ROWS = [
    Row("`snapshot`, wall time, with values", "s", "snapshot.seconds", "gcdump.seconds", times_better(8, "faster")),
    Row("live objects in the file", "", "snapshot.objects", "gcdump.objects", Goal("all", judge_completeness)),
    Row("size of the file", "MiB", "snapshot.file", "gcdump.file"),
    Row("the target's longest stall", "ms", "snapshot.stall", "gcdump.stall", times_better(30, "shorter")),
    Row(
        "the same with 500 threads and 200,000 handles",
        "ms",
        "crowded.stall",
        "crowded_gcdump.stall",
        Goal("2x the row above at most", judge_crowded_stall),
    ),
    Row("wall time with those", "s", "crowded.seconds", "crowded_gcdump.seconds"),
    Row("growth of the target's memory", "MiB", "snapshot.growth", "gcdump.growth", at_most_mib(8)),
    Row("`--mode stream`, the tool's anonymous memory", "MiB", "stream.memory", "gcdump.memory", at_most_mib(80)),
    Row("`--mode stream`, wall time", "s", "stream.seconds", "gcdump.seconds"),
    Row("`--mode stream`, the target's longest stall", "ms", "stream.stall", "gcdump.stall"),
    Row("`heap` on a core, with retained sizes", "s", "core.seconds", "clrmd.seconds", times_better(4, "faster")),
    Row("the same, against ClrMD's optional memory-mapped reader", "s", "core.seconds", "clrmd_mapped.seconds"),
    Row("live objects in the core", "", "core.objects", "clrmd.objects"),
]


def table(samples: Samples, shape: Shape) -> str:
    rows = ROWS if shape.has_goals else [replace(row, goal=None) for row in ROWS]
    return table_of(shape.title, rows, samples, shape.objects)


def table_of(title: str, rows: list[Row], samples: Samples, objects: int = 0) -> str:
    lines = [f"| {title} | heapwhy | Peer | Goal | Met |", "|---|---|---|---|---|"]
    for row in rows:
        if row.ours not in samples.values:
            continue
        goal = verdict = ""
        if row.goal:
            met, figure = row.goal.judge(samples, row, objects)
            goal, verdict = row.goal.text, ("yes" if met else "**no**") + (f": {figure}" if figure else "")
        cells = [row.title, samples.describe(row.ours, row.unit), samples.describe(row.peer, row.unit), goal, verdict]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)

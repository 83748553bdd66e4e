"""How often the first finding of `why` is right, and how often it accuses a healthy program."""

import json
import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest import SkipTest

from cases import CASES, Case
from measure import REPO, BenchError, Setting
from stage import Json, Stage

SIDE_BY_SIDE = 5
UNEXPLAINED_GOAL = 0.03
ANSWERS = REPO / "build/bench/answers"


def described(finding: Json) -> str:
    """What a finding says of itself before its path and stack."""
    frame = finding.get("own_frame") or {}
    return " ".join([finding["title"], finding.get("holder", ""), frame.get("function", ""), *finding["evidence"]])


@dataclass
class Outcome:
    case: Case
    said: Json
    unexplained: float | None
    load: float

    def of_class(self, name: str) -> list[Json]:
        return [finding for finding in self.said["findings"] if finding["class"] == name]

    @property
    def is_healthy(self) -> bool:
        return self.case.answer.kind is None

    @property
    def fault(self) -> str | None:
        answer, findings = self.case.answer, self.said["findings"]
        if self.said["verdict"] != answer.verdict:
            return f"the verdict is {self.said['verdict']}"
        if answer.kind is None:
            return "it is given a cause" if self.of_class("cause") else None
        if not findings or not re.fullmatch(answer.kind, findings[0]["kind"]):
            return "the wrong kind"
        return None if re.search(answer.names, described(findings[0])) else "the wrong field or frame"

    def row(self) -> str:
        findings = self.said["findings"]
        first = f"`{findings[0]['kind']}`: {findings[0]['title']}".replace("|", r"\|") if findings else ""
        others = ", ".join(f"`{finding['kind']}`" for finding in findings[1:])
        judged = f"**no**: {self.fault}" if self.fault else "yes"
        return f"| {self.case.name} | {judged} | {self.said['verdict']} | {first} | {others} |"


def try_case(setting: Setting, case: Case) -> Outcome:
    with tempfile.TemporaryDirectory(dir=setting.folder) as folder, Stage(setting, Path(folder)) as stage:
        said = case.ask(stage)
    return Outcome(case, said, stage.unexplained, os.getloadavg()[0])


def attempt(setting: Setting, case: Case) -> Outcome | str:
    """The outcome, or why the case did not run."""
    try:
        outcome = try_case(setting, case)
    except (SkipTest, BenchError) as error:
        print(f"{case.name}: {error}", file=sys.stderr)
        return str(error).splitlines()[0]
    (ANSWERS / (re.sub(r"\W+", "-", case.name) + ".json")).write_text(json.dumps(outcome.said, indent=1))
    print(f"{case.name}: {outcome.fault or 'right'}", file=sys.stderr)
    return outcome


def totals(outcomes: list[Outcome], not_run: int) -> list[str]:
    faulty = [outcome for outcome in outcomes if not outcome.is_healthy]
    healthy = [outcome for outcome in outcomes if outcome.is_healthy]
    leaking = [outcome for outcome in faulty if outcome.case.answer.verdict == "leak"]
    counts = [
        ("the first finding is right", [not outcome.fault for outcome in faulty], "all"),
        ("a healthy program is accused", [outcome.said["verdict"] == "leak" for outcome in healthy], "none"),
        ("a healthy program is given a cause", [bool(outcome.of_class("cause")) for outcome in healthy], "none"),
        ("a healthy program is told of waste", [bool(outcome.of_class("waste")) for outcome in healthy], ""),
        ("one leak is reported as several", [len(outcome.of_class("leak")) > 1 for outcome in leaking], "none"),
    ]
    rows = []
    for title, hits, goal in counts:
        met = "" if not goal else "yes" if (all(hits) if goal == "all" else not any(hits)) else "**no**"
        rows += [f"| {title} | {sum(hits)} of {len(hits)} | {goal} | {met} |"] if hits else []
    if shares := [outcome.unexplained for outcome in outcomes if outcome.unexplained is not None]:
        met = "yes" if max(shares) < UNEXPLAINED_GOAL else "**no**"
        title = "most of a real program's RSS that is `unexplained`"
        rows.append(f"| {title} | {max(shares):.1%} | under {UNEXPLAINED_GOAL:.0%} | {met} |")
    if not_run:
        rows.append(f"| cases that did not run | {not_run} | none | **no** |")
    if loads := [outcome.load for outcome in outcomes]:
        rows.append(f"| the machine's load meanwhile | {min(loads):.1f} to {max(loads):.1f} | | |")
    return ["| `why` | Count | Goal | Met |", "|---|---|---|---|", *rows]


def measure(setting: Setting) -> str:
    cases = [case for case in CASES if re.search(setting.cases, case.name)]
    if not cases:
        raise BenchError(f"no case matches '{setting.cases}': bench/cases.py has their names")
    ANSWERS.mkdir(parents=True, exist_ok=True)
    quiet, busy = ThreadPoolExecutor(SIDE_BY_SIDE), ThreadPoolExecutor(1)
    try:
        futures = [(busy if case.is_busy else quiet).submit(attempt, setting, case) for case in cases]
        results = [future.result() for future in futures]
    finally:
        for pool in quiet, busy:
            pool.shutdown(wait=False, cancel_futures=True)
        for pool in quiet, busy:
            pool.shutdown()
    rows = [
        f"| {case.name} | not run: {result} | | | |" if isinstance(result, str) else result.row()
        for case, result in zip(cases, results, strict=True)
    ]
    outcomes = [result for result in results if isinstance(result, Outcome)]
    heading = ["| Case | Right | Verdict | First finding | Others |", "|---|---|---|---|---|"]
    return "\n".join([*heading, *rows, "", *totals(outcomes, len(cases) - len(outcomes))])

"""What a question about a recorded snapshot takes: the first time, the second time, and with little memory."""

import contextlib
import importlib
import os
import shutil
import sys
from pathlib import Path
from typing import Any
from unittest import SkipTest

from measure import MIB, REPO, BenchError, Command, Run, Setting, Shape, bigheap, run
from report import Goal, Row, Samples, table_of, times_better

sys.path.append(str(REPO / "tests/e2e"))
isolation: Any = importlib.import_module("isolation")

MOST_BYTES_AN_OBJECT = 48
CAP_MIB = 256
FIRST = ["heap"]
PATHS = ["paths", "--type", "System.String"]
LATER = [["heap", "--by", "namespace"], ["dominators"], PATHS]
SAMPLED = [FIRST, *LATER[1:], ["why"]]

FEW_BYTES = Goal(
    f"{MOST_BYTES_AN_OBJECT} at most",
    lambda samples, row, _: (max(samples.values[row.ours]) <= MOST_BYTES_AN_OBJECT, ""),
)
SAME = Goal("the same answer", lambda samples, _row, _: (all(samples.values["capped.same"]), ""))


def name_of(question: list[str]) -> str:
    return " ".join(question)


ROWS = [
    *(
        Row(f"`{name_of(q)}`: peak anonymous memory an object", "bytes", f"{name_of(q)}.bytes", goal=FEW_BYTES)
        for q in SAMPLED
    ),
    Row("`heap` first, which fills the cache (peer: without a cache)", "s", "first.seconds", "heap.uncached"),
    Row("the cache then", "MiB", "first.cache"),
    *(
        Row(
            f"then `{name_of(q)}` (peer: as the first question, without a cache)",
            "s",
            f"{name_of(q)}.later",
            f"{name_of(q)}.uncached",
            times_better(5, "faster"),
        )
        for q in LATER
    ),
    Row("the same once more", "s", f"{name_of(PATHS)}.again", f"{name_of(PATHS)}.uncached"),
    Row(f"`heap` in a cgroup of {CAP_MIB} MiB", "s", "capped.seconds", "heap.uncached", SAME),
]


class Asker:
    def __init__(self, setting: Setting, file: Path) -> None:
        self.setting = setting
        self.file = file
        self.cache = Path(setting.env["XDG_CACHE_HOME"])

    def ask(self, question: list[str], cache: str, wrap: Command = (), sample_every: float | None = None) -> Run:
        os.sync()  # or an earlier command's cache would be written out meanwhile
        command: Command = [*wrap, self.setting.heapwhy, question[0], self.file, *question[1:], "--json"]
        return run(command, {**self.setting.env, "HEAPWHY_CACHE": cache}, sample_every)

    def ask_twice(self, samples: Samples, question: list[str]) -> None:
        plain = self.ask(question, "off")
        shutil.rmtree(self.cache, ignore_errors=True)
        seconds = self.ask(FIRST, "on").seconds
        samples.add("first", seconds=seconds, cache=sum(file.stat().st_size for file in self.cache.rglob("*")) / MIB)
        later = self.ask(question, "on")
        if later.output != plain.output:
            raise BenchError(f"the cache changed the answer to `{name_of(question)}`")
        samples.add(name_of(question), uncached=plain.seconds, later=later.seconds)
        if question is PATHS:
            samples.add(name_of(question), again=self.ask(question, "on").seconds)

    def ask_capped(self, samples: Samples) -> None:
        with contextlib.suppress(SkipTest), contextlib.closing(isolation.MemoryGroup()) as group:
            group.leave_room(CAP_MIB * MIB)
            capped = self.ask(FIRST, "off", group.wrap)
            samples.add("capped", seconds=capped.seconds, same=capped.output == self.ask(FIRST, "off").output)


def measure(setting: Setting, shape: Shape) -> str:
    asker, samples = Asker(setting, setting.folder / "bench.heapwhy"), Samples()
    with bigheap(setting, shape) as target:
        run([setting.heapwhy, "snapshot", target.pid, "-o", asker.file], setting.env)
    for question in SAMPLED:
        peak = asker.ask(question, "off", sample_every=0.002).peak_anonymous_mib
        samples.add(name_of(question), bytes=peak * MIB / shape.objects)
    for _ in range(setting.rounds):
        samples.add("heap", uncached=asker.ask(FIRST, "off").seconds)
        for question in LATER:
            asker.ask_twice(samples, question)
    if "capped" in shape.parts:
        asker.ask_capped(samples)
    return table_of(shape.title, ROWS, samples)

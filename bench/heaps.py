"""Snapshots and cores of bigheap, beside dotnet-gcdump and ClrMD."""

import json
import os
import re
import sys
from pathlib import Path

from measure import MIB, BenchError, Command, Run, Setting, Shape, Target, bigheap, built, fetch, run
from report import Samples, table

PARTS = ["snapshot", "crowded", "stream", "core"]
CROWD = ["--threads", "500", "--handles", "200000"]


class Bench:
    """The rounds for one heap."""

    def __init__(self, setting: Setting, shape: Shape) -> None:
        self.setting = setting
        self.shape = shape
        self.folder = setting.folder
        self.env = setting.env
        self.samples = Samples()

    def add(self, prefix: str, result: Run) -> None:
        self.samples.add(
            prefix,
            seconds=result.seconds,
            stall=result.stall_ms,
            growth=result.target_growth_mib,
            memory=result.peak_anonymous_mib,
        )

    def heap(self, source: Path) -> tuple[int, float]:
        """The live objects, and the seconds that it took without any cached analysis."""
        result = run([self.setting.heapwhy, "heap", source, "--json"], self.env)
        return json.loads(result.output)["objects"], result.seconds

    def snapshot(self, prefix: str, target: Target, *options: str, sample_every: float | None = None) -> None:
        file = self.folder / "bench.heapwhy"
        command: Command = [self.setting.heapwhy, "snapshot", target.pid, "-o", file, *options]
        self.add(prefix, target.observe(command, self.env, sample_every))
        self.samples.add(prefix, file=file.stat().st_size / MIB, objects=self.heap(file)[0])
        file.unlink()

    def gcdump(self, prefix: str, target: Target) -> None:
        tool, file = fetch("dotnet-gcdump") / "dotnet-gcdump", self.folder / "bench.gcdump"
        command: Command = [tool, "collect", "--process-id", target.pid, "--timeout", 600, "--output", file]
        self.add(prefix, target.observe(command, self.env, sample_every=0.05))
        count = re.search(r"([\d,]+) +GC Heap objects", run([tool, "report", file], self.env).output)
        if not count:
            raise BenchError("`dotnet-gcdump report` printed no count of objects")
        self.samples.add(prefix, file=file.stat().st_size / MIB, objects=int(count[1].replace(",", "")))
        file.unlink()

    def live_round(self, parts: list[str]) -> None:
        """The peer goes last, and each round has a new target, because the peer changes the target's memory."""
        with bigheap(self.setting, self.shape) as target:
            if "snapshot" in parts or "crowded" in parts:
                self.snapshot("snapshot", target)
            if "stream" in parts:
                self.snapshot("stream", target, "--mode", "stream", sample_every=0.002)
            self.gcdump("gcdump", target)
        if "crowded" in parts:
            with bigheap(self.setting, self.shape, *CROWD) as target:
                self.snapshot("crowded", target)
                self.gcdump("crowded_gcdump", target)

    def make_core(self) -> Path:
        core, createdump = self.folder / "core", next(self.setting.runtime.rglob("createdump"))
        with bigheap(self.setting, self.shape) as target:
            run([createdump, "--withheap", "--name", core, target.pid], self.env)
        with core.open("rb") as file:
            os.fsync(file.fileno())  # or the kernel would write it out during the measurements
        return core

    def core_round(self, core: Path) -> None:
        objects, seconds = self.heap(core)
        self.samples.add("core", objects=objects, seconds=seconds)
        mark: Command = [fetch("runtime", "10") / "dotnet", built("oracle"), "mark", core]
        self.samples.add("clrmd", **json.loads(run(mark, self.env).output))
        self.samples.add("clrmd_mapped", **json.loads(run([*mark, "--mapped"], self.env).output))

    def measure(self, parts: list[str], rounds: int) -> Samples:
        core = self.make_core() if "core" in parts else None
        for number in range(1, rounds + 1):
            print(f"{self.shape.title}: round {number} of {rounds}", file=sys.stderr)
            if set(parts) - {"core"}:
                self.live_round(parts)
            if core:
                self.core_round(core)
        return self.samples


def measure(setting: Setting, shape: Shape, parts: list[str]) -> str:
    parts = [part for part in parts if part in shape.parts]
    return table(Bench(setting, shape).measure(parts, setting.rounds), shape) if parts else ""

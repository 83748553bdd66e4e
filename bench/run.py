"""Measures heapwhy beside Microsoft's tools, and prints Markdown tables. docs/performance.md has the method."""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import clicks
import counters
import events
import fleet
import recording
import verdicts
from measure import MIB, REPO, BenchError, Command, Run, Setting, Target, bigheap, built, fetch, run
from report import Samples, table

HEAPWHY = Path(os.environ.get("HEAPWHY", REPO / "build/heapwhy")).resolve()
HEAP_PARTS = ["snapshot", "crowded", "stream", "core"]
OTHER_PARTS = {  # each takes a Setting and returns its table
    "counters": counters.measure,
    "events": events.measure,
    "fleet": fleet.measure,
    "recording": recording.measure,
    "verdicts": verdicts.measure,
}
PARTS = [*HEAP_PARTS, "clicks", *OTHER_PARTS]
CROWD = ["--threads", "500", "--handles", "200000"]
OBJECTS_PER_CUSTOMER = 32


def environment(folder: Path) -> dict[str, str]:
    return {
        **os.environ,
        "TMPDIR": str(folder),
        "XDG_CACHE_HOME": str(folder / "cache"),
        "DOTNET_ROOT": str(fetch("runtime", "10")),
        "LC_ALL": "C",
    }


class Bench:
    """The rounds for one size of heap."""

    def __init__(self, objects: int, runtime: str, folder: Path) -> None:
        self.objects = objects
        self.folder = folder
        self.runtime = fetch("runtime", runtime)
        self.samples = Samples()
        self.env = environment(folder)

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
        shutil.rmtree(self.folder / "cache", ignore_errors=True)
        result = run([HEAPWHY, "heap", source, "--json"], self.env)
        return json.loads(result.output)["objects"], result.seconds

    def snapshot(self, prefix: str, target: Target, *options: str, sample_every: float | None = None) -> None:
        file = self.folder / "bench.heapwhy"
        self.add(
            prefix, target.observe([HEAPWHY, "snapshot", target.pid, "-o", file, *options], self.env, sample_every)
        )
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
        with bigheap(self.runtime / "dotnet", self.env, self.objects) as target:
            if "snapshot" in parts or "crowded" in parts:
                self.snapshot("snapshot", target)
            if "stream" in parts:
                self.snapshot("stream", target, "--mode", "stream", sample_every=0.002)
            self.gcdump("gcdump", target)
        if "crowded" in parts:
            with bigheap(self.runtime / "dotnet", self.env, self.objects, *CROWD) as target:
                self.snapshot("crowded", target)
                self.gcdump("crowded_gcdump", target)

    def make_core(self) -> Path:
        core, createdump = self.folder / "core", next(self.runtime.rglob("createdump"))
        with bigheap(self.runtime / "dotnet", self.env, self.objects) as target:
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
            print(f"{self.objects:,} objects: round {number} of {rounds}", file=sys.stderr)
            if set(parts) - {"core"}:
                self.live_round(parts)
            if core:
                self.core_round(core)
        return self.samples


def object_count(text: str) -> int:
    match = re.fullmatch(r"([1-9]\d*)([KM]?)", text.upper())
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is not a count such as 500K or 2M")
    count = int(match[1]) * {"": 1, "K": 1000, "M": 1000_000}[match[2]]
    return count - count % OBJECTS_PER_CUSTOMER


def pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is not a regular expression: {error}") from None


def describe_setting(runtime: str, rounds: int) -> str:
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1024 * MIB)
    version = next(fetch("runtime", runtime).rglob("libcoreclr.so")).parent.name
    return (
        f"{len(os.sched_getaffinity(0))} cores of {cpu[1] if cpu else os.uname().machine}, {memory:.0f} GiB, "
        f"Linux {os.uname().release}, .NET {version}; load {os.getloadavg()[0]:.1f} at the start."
    ) + (f" Median and range of {rounds} round{'s' * (rounds != 1)}." if rounds else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", nargs="+", type=object_count, default=[2_000_000, 20_000_000], metavar="COUNT")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cases", default="", type=pattern, metavar="PATTERN", help="of the part `verdicts`")
    parser.add_argument("--runtime", choices=["6", "8", "9", "10"], default="10", help="the target's")
    parser.add_argument("--folder", default="/var/tmp", help="on a disk, for the files (default: %(default)s)")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not HEAPWHY.exists():
        parser.error(f"there is no {HEAPWHY}: run `make`")

    print(describe_setting(arguments.runtime, 0 if arguments.only == ["verdicts"] else arguments.rounds))
    heap_parts = [part for part in arguments.only if part in HEAP_PARTS]
    for objects in arguments.objects if heap_parts else []:
        with tempfile.TemporaryDirectory(prefix="heapwhy-bench-", dir=arguments.folder) as folder:
            samples = Bench(objects, arguments.runtime, Path(folder)).measure(heap_parts, arguments.rounds)
        print(f"\n{table(samples, objects)}", flush=True)
    measures: list[Callable[[Setting], str]] = []
    if "clicks" in arguments.only:
        measures += [partial(clicks.measure, objects=objects) for objects in arguments.objects]
    measures += [measure for part, measure in OTHER_PARTS.items() if part in arguments.only]
    for measure in measures:
        with tempfile.TemporaryDirectory(prefix="heapwhy-bench-", dir=arguments.folder) as folder:
            runtime = fetch("runtime", arguments.runtime)
            env = environment(Path(folder))
            setting = Setting(HEAPWHY, runtime, Path(folder), env, arguments.rounds, arguments.cases)
            print(f"\n{measure(setting)}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(str(error))

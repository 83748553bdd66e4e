"""Measures heapwhy beside Microsoft's tools, and prints Markdown tables. docs/performance.md has the method."""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import clicks
import counters
import day
import events
import fleet
import heaps
import questions
import recording
import scale
import verdicts
from measure import MIB, REPO, SHAPES, BenchError, Setting, fetch

HEAPWHY = Path(os.environ.get("HEAPWHY", REPO / "build/heapwhy")).resolve()
OTHER_PARTS = {  # each takes a Setting and returns its table
    "counters": counters.measure,
    "day": day.measure,
    "events": events.measure,
    "fleet": fleet.measure,
    "recording": recording.measure,
    "scale": scale.measure,
    "verdicts": verdicts.measure,
}
PARTS = [*heaps.PARTS, "questions", "clicks", *OTHER_PARTS]
OBJECTS_PER_CUSTOMER = 32


def environment(folder: Path) -> dict[str, str]:
    return {
        **os.environ,
        "TMPDIR": str(folder),
        "XDG_CACHE_HOME": str(folder / "cache"),
        "DOTNET_ROOT": str(fetch("runtime", "10")),
        "HEAPWHY_CACHE": "off",
        "LC_ALL": "C",
    }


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
    parser.add_argument("--objects", nargs="+", type=object_count, default=[20_000_000], metavar="COUNT")
    parser.add_argument("--heaps", nargs="+", choices=list(SHAPES), default=list(SHAPES))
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
    measures: list[Callable[[Setting], str]] = []
    for shape in (SHAPES[name](objects) for objects in arguments.objects for name in arguments.heaps):
        measures.append(partial(heaps.measure, shape=shape, parts=[p for p in arguments.only if p in heaps.PARTS]))
        if "questions" in arguments.only and "questions" in shape.parts:
            measures.append(partial(questions.measure, shape=shape))
    if "clicks" in arguments.only:
        measures += [partial(clicks.measure, objects=objects) for objects in arguments.objects]
    measures += [measure for part, measure in OTHER_PARTS.items() if part in arguments.only]
    for measure in measures:
        with tempfile.TemporaryDirectory(prefix="heapwhy-bench-", dir=arguments.folder) as folder:
            runtime = fetch("runtime", arguments.runtime)
            env = environment(Path(folder))
            setting = Setting(HEAPWHY, runtime, Path(folder), env, arguments.rounds, arguments.cases)
            if text := measure(setting):
                print(f"\n{text}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(str(error))

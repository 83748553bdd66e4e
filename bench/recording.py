"""What a recording costs: CPU time of the target and heapwhy together, and the agent's memory."""

import contextlib
import re
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from measure import REPO, BenchError, Command, Setting, built, cpu_seconds, run

JSON_WARM_SECONDS = 6
WEB_WARM_SECONDS = 15  # tiered compilation takes that long on two busy cores
SECONDS = 10
TURNS = 30  # single ones differ by a tenth, which is twice the goal
MALLOC_CALLS = 10_000_000
AGENT_GOAL_MIB = 32
# A few rounds settle what is far from its goal.
FEW_ROUNDS = 3

Process = subprocess.Popen[str]


@dataclass
class Side:
    title: str
    options: list[str] | None  # of `heapwhy run`, if it is used
    goal: float | None = None
    most_rounds: int = sys.maxsize


SIDES = [
    Side("no profiler on either side", None),
    Side("default recording", [], 1.05),
    Side("`--exact`", ["--exact"], 3, FEW_ROUNDS),
]


def recorder(setting: Setting, options: list[str] | None) -> Command:
    if options is None:
        return []
    return [setting.heapwhy, "run", *options, "-o", setting.folder / "bench.heapwhy", "--"]


@contextlib.contextmanager
def started(setting: Setting, options: list[str] | None, name: str) -> Iterator[tuple[Process, list[str]]]:
    """The process, and the words after "ready"."""
    words = [str(word) for word in (*recorder(setting, options), setting.runtime / "dotnet", built(name))]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        words, env=setting.env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
    ) as process:
        assert process.stdout
        try:
            ready = process.stdout.readline().split()
            if ready[:1] != ["ready"]:
                raise BenchError(f"`{' '.join(words)}` did not get ready")
            yield process, ready[1:]
        finally:
            process.terminate()


def ask(process: Process, line: str) -> str:
    assert process.stdin and process.stdout
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline()


@dataclass
class Worker:
    pid: int
    work_for: Callable[[int], int]  # so many seconds, and gives the number of requests


Start = Callable[[Setting, list[str] | None], contextlib.AbstractContextManager[Worker]]


@contextlib.contextmanager
def json_worker(setting: Setting, options: list[str] | None) -> Iterator[Worker]:
    with started(setting, options, "allocator") as (process, _):
        worker = Worker(process.pid, lambda seconds: int(ask(process, f"json-for {seconds}")))
        worker.work_for(JSON_WARM_SECONDS)
        yield worker


@contextlib.contextmanager
def web_worker(setting: Setting, options: list[str] | None) -> Iterator[Worker]:
    with started(setting, options, "webapi") as (process, ready):

        def load(seconds: int) -> int:
            command: Command = ["wrk", "-t1", "-c8", f"-d{seconds}s", f"http://127.0.0.1:{ready[1]}/products"]
            output = run(command, setting.env).output
            count = re.search(r"(\d+) requests in", output)
            if not count or "Non-2xx" in output:
                raise BenchError(f"wrk failed: {output}")
            return int(count[1])

        load(WEB_WARM_SECONDS)
        yield Worker(process.pid, load)


def microseconds_per_request(*pair: Worker) -> list[float]:
    """They take turns of a second, since a shared machine's speed drifts by more than a recording costs."""
    seconds, requests = [0.0, 0.0], [0, 0]
    for turn in range(TURNS):
        for index in (1, 0) if turn % 2 else (0, 1):
            before = cpu_seconds(pair[index].pid)
            requests[index] += pair[index].work_for(1)
            seconds[index] += cpu_seconds(pair[index].pid) - before
    return [spent * 1e6 / count for spent, count in zip(seconds, requests, strict=True)]


def spread(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def verdict(is_met: bool) -> str:
    return "yes" if is_met else "**no**"


def managed_rows(setting: Setting, title: str, start: Start) -> list[str]:
    pairs: dict[str, list[list[float]]] = {side.title: [] for side in SIDES}
    for number in range(setting.rounds):
        print(f"{title}: round {number + 1} of {setting.rounds}", file=sys.stderr)
        for side in (side for side in SIDES if number < side.most_rounds):
            # Both are new, since the JIT goes on improving a process long after its warm-up.
            order = -1 if number % 2 else 1
            first, second = (start(setting, each) for each in [None, side.options][::order])
            with first as one, second as other:
                pairs[side.title].append(microseconds_per_request(one, other)[::order])
    bases = [base for measured in pairs.values() for base, _ in measured]
    rows = [f"| {title}, no profiler | {spread(bases, '.1f')} µs a request | | | |"]
    for side in SIDES:
        costs = [cost for _, cost in pairs[side.title]]
        ratios = [cost / base for base, cost in pairs[side.title]]
        judged = f"{side.goal:g}x at most | {verdict(statistics.median(ratios) <= side.goal)}" if side.goal else " | "
        rows.append(f"| {side.title} | {spread(costs, '.1f')} µs | {spread(ratios, '.3f')} | {judged} |")
    return rows


def whole_cpu_seconds(setting: Setting, command: Command) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(command, setting.env)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def malloc_rows(setting: Setting) -> list[str]:
    program = setting.folder / "mallocs"
    run(["cc", "-O2", "-g", "-o", program, REPO / "bench/mallocs.c"], setting.env)
    tools: dict[str, Command] = {
        "malloc-heavy, no profiler": recorder(setting, None),
        "default recording": recorder(setting, []),
        "`--exact`": recorder(setting, ["--exact"]),
        "heaptrack": ["heaptrack", "--output", setting.folder / "heaptrack"],
    }
    seconds: dict[str, list[float]] = {name: [] for name in tools}
    for _ in range(min(setting.rounds, FEW_ROUNDS)):
        for name, tool in tools.items():
            seconds[name].append(whole_cpu_seconds(setting, [*tool, program, MALLOC_CALLS]))
    base, _, exact, peer = (statistics.median(values) for values in seconds.values())
    share = (exact - base) / (peer - base)
    judged = {"`--exact`": f"half of heaptrack's added time | {verdict(share <= 0.5)}: {share:.2f}"}
    return [
        f"| {name} | {spread(values, '.2f')} s | {statistics.median(values) / base:.2f} | {judged.get(name, ' | ')} |"
        for name, values in seconds.items()
    ]


def agent_mib(pid: int) -> float:
    """Its tables are the only memory that is both kept from forks and from huge pages."""
    mappings = re.findall(
        r"^[0-9a-f]+-(.*)\n(?:.*\n)*?Rss: +(\d+).*\n(?:.*\n)*?VmFlags:(.*)",
        Path(f"/proc/{pid}/smaps").read_text(),
        re.MULTILINE,
    )
    ours = re.compile(r"heapwhy-agent|libheapwhy")
    return (
        sum(int(kib) for head, kib, flags in mappings if ours.search(head) or {"dc", "nh"} <= set(flags.split())) / 1024
    )


def memory_rows(setting: Setting) -> list[str]:
    rows = []
    with started(setting, [], "allocator") as (process, ready):
        for title, line in ("after JSON work", f"json-for {SECONDS}"), ("with its tables full", "branch 20"):
            ask(process, line)
            time.sleep(1)
            mib = agent_mib(int(ready[0]))
            goal = f"{AGENT_GOAL_MIB} MiB at most | {verdict(mib <= AGENT_GOAL_MIB)}"
            rows.append(f"| the agent's memory {title} | {mib:.1f} MiB | | {goal} |")
    return rows


def measure(setting: Setting) -> str:
    return "\n".join(
        [
            "| Recording | CPU time | Ratio to no profiler | Goal | Met |",
            "|---|---|---|---|---|",
            *managed_rows(setting, "JSON work", json_worker),
            *managed_rows(setting, "ASP.NET Core", web_worker),
            *malloc_rows(setting),
            *memory_rows(setting),
        ]
    )

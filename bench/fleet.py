"""What `watch` without a target costs, on a node of twenty .NET processes that is scraped."""

import contextlib
import importlib
import sys
import time
from typing import Any
from unittest import SkipTest

from measure import REPO, BenchError, Command, Setting, cpu_seconds
from report import Goal, Row, Samples, at_most_mib, table_of
from stage import Stage

sys.path.append(str(REPO / "tests/e2e"))
nodes: Any = importlib.import_module("nodes")
isolation: Any = importlib.import_module("isolation")
processes: Any = importlib.import_module("processes")

TARGETS, LEAKING, BYSTANDERS = 20, 2, 300
SCRAPE_SECONDS, SCRAPES = 15, 4
SETTLING_SECONDS = 20
GROWING_SECONDS = 200
LIMIT = 1 << 30


def judge_cpu(samples: Samples, row: Row, _objects: int) -> tuple[bool, str]:
    return samples.median(row.ours) < 10_000, f"{samples.median(row.ours) / 10_000:.2f}%"


ONE_PERCENT = Goal("under 1% of a core", judge_cpu)
ROWS = [
    Row("none grows: CPU time each second", "µs", "steady.cpu", goal=ONE_PERCENT),
    Row("memory (PSS)", "MiB", "steady.memory", goal=at_most_mib(64)),
    Row(f"{LEAKING} grow and have recorders: CPU time each second", "µs", "leaking.cpu", goal=ONE_PERCENT),
    Row("memory (PSS)", "MiB", "leaking.memory", goal=at_most_mib(64)),
]


def family(pid: int) -> list[int]:
    return [pid, *processes.descendants(pid)]


def pss_mib(pid: int) -> float:
    lines = [line for member in family(pid) for line in processes.read(f"/proc/{member}/smaps_rollup").splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def scrape(url: str) -> Any:
    replies = [nodes.get(f"{url}{path}") for path in ("/debug/pprof/allocs", "/metrics")]
    if any(status != 200 for status, _ in replies):
        raise BenchError(f"a scrape failed: {replies}")
    return nodes.Metrics(replies[-1][1].decode())


def observe(pid: int, url: str, recorders: int) -> dict[str, float]:
    time.sleep(SETTLING_SECONDS)
    began, before, memory = time.monotonic(), cpu_seconds(pid), 0.0
    for number in range(1, SCRAPES + 1):
        metrics = scrape(url)
        if (metrics.sum("gc_connected"), metrics.sum("process_recorded")) != (TARGETS, recorders):
            raise BenchError(f"not {TARGETS} processes with {recorders} recorders:\n{metrics.text}")
        while time.monotonic() < began + number * SCRAPE_SECONDS:
            memory = max(memory, pss_mib(pid))
            time.sleep(1)
    return {"cpu": (cpu_seconds(pid) - before) * 1e6 / (time.monotonic() - began), "memory": memory}


def run_round(stage: Stage, samples: Samples) -> None:
    # The groups come first, since they are removed last.
    groups = [stage.enter_context(contextlib.closing(isolation.MemoryGroup())) for _ in range(TARGETS)]
    on_node: Command = nodes.way_into(stage.ready(nodes.NEW_NODE).pid)
    stage.start([*on_node, "sh", "-c", f"for _ in $(seq {BYSTANDERS}); do sleep 3600 & done; wait"])
    targets = []
    for group in groups:
        group.leave_room(LIMIT)
        command = [*on_node, *group.wrap, *stage.dotnet("glutton")]
        targets.append(stage.ready(command, {"DOTNET_GCgen0size": "400000"}))
        targets[-1].tell("waste 5")
    watch = stage.start([*on_node, stage.setting.heapwhy, "watch", "--listen", "127.0.0.1:0"])
    url = watch.after("serving")[0].removesuffix("/metrics")
    pid = processes.descendants(watch.pid)[0]
    samples.add("steady", **observe(pid, url, 0))
    for target in targets[:LEAKING]:
        target.tell("flood large 1")
    deadline = time.monotonic() + GROWING_SECONDS
    while scrape(url).sum("process_recorded") < LEAKING and time.monotonic() < deadline:
        time.sleep(2)
    samples.add("leaking", **observe(pid, url, LEAKING))


def measure(setting: Setting) -> str:
    samples = Samples()
    for number in range(setting.rounds):
        folder = setting.folder / str(number)
        folder.mkdir()
        try:
            with Stage(setting, folder) as stage:
                isolation.need_namespaces()
                run_round(stage, samples)
        except SkipTest as reason:
            return f"The part `fleet` cannot run here: {reason}"
    return table_of(f"Watching {TARGETS} processes", ROWS, samples)

"""Reading a nettrace of many small events, beside TraceEvent."""

import json
import subprocess
from pathlib import Path

from measure import BenchError, Setting, built, fetch, run
from report import Row, Samples, table_of, times_better

EVENTS = 10_000_000
THREADS = 2
BUFFER_MB = 4096  # so that the runtime drops nothing

ROWS = [
    Row("`events`, wall time", "s", "events.seconds", "traceevent.seconds", times_better(5, "faster")),
    Row("events a second", "million", "events.rate", "traceevent.rate"),
    Row("`events --list`, which also puts them in time order", "s", "ordered.seconds", "traceevent.seconds"),
    Row("events counted", "", "events.count", "traceevent.count"),
]


def make_trace(setting: Setting) -> Path:
    """The runtime writes the file itself, so neither reader had a hand in it."""
    file = setting.folder / "bench.nettrace"
    env = {
        **setting.env,
        "DOTNET_EnableEventPipe": "1",
        "DOTNET_EventPipeOutputPath": str(file),
        "DOTNET_EventPipeConfig": "Chatter:0:5",
        "DOTNET_EventPipeCircularMB": f"{BUFFER_MB:x}",
        "DOTNET_EventPipeOutputStreaming": "1",
    }
    command = [setting.runtime / "dotnet", built("chatter")]
    subprocess.run(
        command, env=env, input=f"ticks {EVENTS} {THREADS}\n", text=True, check=True, stdout=subprocess.DEVNULL
    )
    return file


def measure(setting: Setting) -> str:
    file = make_trace(setting)
    samples = Samples()
    for _ in range(setting.rounds):
        ours = run([setting.heapwhy, "events", file, "--json"], setting.env)
        ordered = run([setting.heapwhy, "events", file, "--list"], setting.env)
        theirs = json.loads(
            run([fetch("runtime", "10") / "dotnet", built("traceevent"), "count", file], setting.env).output
        )[0]
        count = json.loads(ours.output)["events"]
        if count != theirs["events"] or count < EVENTS:
            raise BenchError(f"of {EVENTS} events or more, heapwhy read {count} and TraceEvent {theirs['events']}")
        samples.add("events", seconds=ours.seconds, rate=count / ours.seconds / 1e6, count=count)
        samples.add("ordered", seconds=ordered.seconds)
        samples.add(
            "traceevent", seconds=theirs["seconds"], rate=count / theirs["seconds"] / 1e6, count=theirs["events"]
        )
    return table_of(f"A trace of {EVENTS:,} events", ROWS, samples)

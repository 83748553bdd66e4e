"""Questions about a recording of 24 hours, which is made by repeating the ticks of a web service under load."""

import json
import os

from measure import MIB, REPO, BenchError, Setting, run
from recording import web_worker
from report import Goal, Row, Samples, table_of

HOURS = 24
A_SECOND = Goal("1 s at most", lambda samples, row, _: (samples.median(row.ours) <= 1, ""))
QUESTIONS = {"timeline": A_SECOND, "stacks": None, "why": None}
ROWS = [
    Row("size of the file", "MiB", "file.size"),
    *(Row(f"`{command}`", "s", f"{command}.seconds", goal=goal) for command, goal in QUESTIONS.items()),
]


def measure(setting: Setting) -> str:
    samples, file = Samples(), setting.folder / "day.heapwhy"
    run(["ninja", "-C", REPO / "build", "stretch"], os.environ)
    with web_worker(setting, []) as worker:
        worker.work_for(10)
    run([REPO / "build/stretch", setting.folder / "bench.heapwhy", file, HOURS], setting.env)
    os.sync()
    samples.add("file", size=file.stat().st_size / MIB)
    answer = json.loads(run([setting.heapwhy, "timeline", file, "--json"], setting.env).output)
    if answer["duration_seconds"] < HOURS * 3600:
        raise BenchError(f"the recording has only {answer['duration_seconds']} s")
    for _ in range(setting.rounds):
        for command in QUESTIONS:
            samples.add(command, seconds=run([setting.heapwhy, command, file], setting.env).seconds)
    return table_of(f"A recording of {HOURS} hours", ROWS, samples)

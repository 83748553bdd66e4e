"""Times the clicks of the page's Heap and Compare views through HTTP, beside the same questions as commands."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from measure import BenchError, Command, Setting, built, run, status_mib
from report import Samples
from stage import Json, Program, Stage

GOAL_MS = 200
IDLE_SECONDS = 0.5
GROUPINGS = ["type", "namespace", "assembly", "generation", "root", "dominator"]


@dataclass(frozen=True)
class Click:
    title: str
    route: str
    parameters: dict[str, str | int]  # `baseline`, `address` and a flag's value are filled in

    def query(self, address: str) -> str:
        filled = {"baseline": "1:1", "address": address}
        return urlencode({"source": "1:2", **{key: filled.get(key, value) for key, value in self.parameters.items()}})

    def words(self, file: Path, address: str) -> Command:
        before, after = f"{file}:1", f"{file}:2"
        words: list[str | int | Path] = [self.route, *([before] if self.route == "diff" else []), after, "--json"]
        for key, value in self.parameters.items():
            special = {
                "address": [address],
                "incoming": ["--incoming"],
                "baseline": [] if self.route == "diff" else ["--baseline", before],
            }
            words += special.get(key, [f"--{key}={value}"])
        return words


def click(title: str, route: str, **parameters: str | int) -> Click:
    return Click(title, route, parameters)


def references(title: str, name: str, **parameters: str | int) -> Click:
    """As web/src/pages/heap/references.tsx asks."""
    usual: dict[str, str | int] = {"within": f"type={name}", "type": "*", "depth": 4 if "incoming" in parameters else 2}
    return Click(title, "refs", usual | parameters)


TYPES = ["Product", "Customer", "Line"]  # 1,000 of the objects, 3% and 56%
LINES, CUSTOMERS = "type=Line", "type=Customer"
TO_LINES = "Customer\nSystem.Collections.Generic.List<Order>\nOrder[]\nOrder\nLine[]\nLine"
CLICKS = [
    *(click(f"heap by {by}", "heap", by=by, top=0) for by in GROUPINGS),
    click("the types of a namespace", "heap", within="namespace=(global namespace)", top=0),
    click("the types of a dominator", "heap", within="dominator=Order", top=0),
    click("the dominator tree", "dominators", depth=6),
    click("opening a dominator", "dominators", at=1, depth=1),
    click("paths to `Line`", "paths", within=LINES),
    click("paths to `Customer`", "paths", within=CUSTOMERS),
    click("instances of `Line`", "objects", within=LINES, top=50),
    click("their page 100", "objects", within=LINES, top=50, skip=4950),
    click("one object", "object", address=""),
    *(references(f"references from `{name}`", name) for name in TYPES),
    *(references(f"references to `{name}`", name, incoming=1) for name in TYPES),
    references("opening `Line` in the references from `Customer`", "Customer", through=TO_LINES, depth=1, top=50),
    references("references from the survivors of `Customer`", "Customer", baseline="", only="survived"),
    references("references from the growth of `Customer`", "Customer", baseline=""),
    references("references to the growth of `Line`", "Line", baseline="", incoming=1),
    *(click(f"diff by {by}", "diff", baseline="", by=by, top=0) for by in ["type", "dominator"]),
    click("paths of the growth of `Line`", "paths", baseline="", within=LINES),
    click("the new objects by type", "heap", baseline="", only="new", top=0),
    click("the survivors by dominator", "heap", baseline="", only="survived", by="dominator", top=0),
    click("the survivors' dominator tree", "dominators", baseline="", only="survived", depth=6),
    click("the survivors' instances", "objects", baseline="", only="survived", top=50),
]


@dataclass
class Server:
    pid: int
    authority: str
    token: str

    def ask(self, route: str, query: str) -> tuple[Json, float]:
        """The answer, and the seconds until its last byte."""
        started = time.perf_counter()
        with contextlib.closing(http.client.HTTPConnection(self.authority)) as connection:
            while True:
                connection.request("GET", f"/api/{route}?{query}", headers={"Authorization": f"Bearer {self.token}"})
                response = connection.getresponse()
                body = response.read()
                if response.status != http.HTTPStatus.ACCEPTED:
                    break
        seconds = time.perf_counter() - started
        if response.status != http.HTTPStatus.OK:
            raise BenchError(f"{route}?{query} was answered {response.status}: {body.decode()}")
        return json.loads(body), seconds

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def seconds_until_idle(self) -> float:
        started, before = time.perf_counter(), -1.0
        while before != (before := self.cpu_seconds()):
            time.sleep(IDLE_SECONDS)
        return max(0, time.perf_counter() - started - IDLE_SECONDS)


@contextlib.contextmanager
def serving(setting: Setting, file: Path) -> Iterator[Server]:
    with Stage(setting, setting.folder) as stage:
        program = stage.start([setting.heapwhy, "view", file])
        address = re.match(r"([^/]+)/\?token=(\w+)", program.after("http://")[0])
        if not address:
            raise BenchError(f"`view` printed no address:\n{program.log.read_text()}")
        yield Server(program.pid, address[1], address[2])


def take_snapshot(setting: Setting, recorder: Program, file: Path, number: int) -> None:
    recorder.process.send_signal(signal.SIGUSR1)
    command = [str(setting.heapwhy), "memory", f"{file}:{number}"]
    while subprocess.run(command, env=setting.env, capture_output=True, check=False).returncode:
        if recorder.process.poll() is not None:
            raise BenchError(f"the recorder ended early:\n{recorder.log.read_text()}")
        time.sleep(1)


def record(setting: Setting, objects: int) -> Path:
    """Two snapshots that share object identity."""
    file = setting.folder / "clicks.heapwhy"
    with Stage(setting, setting.folder) as stage:
        target = stage.ready([setting.runtime / "dotnet", built("bigheap"), objects, 3600])
        recorder = stage.start([setting.heapwhy, "attach", target.pid, "--track-objects", "--no-native", "-o", file])
        while not file.exists() and recorder.process.poll() is None:
            time.sleep(0.1)
        for number in 1, 2:
            take_snapshot(setting, recorder, file, number)
        recorder.process.send_signal(signal.SIGINT)
        recorder.process.wait()
    return file


def click_through(setting: Setting, file: Path, samples: Samples) -> str:
    """One round, on a new server. Gives the address of the object that it looked at."""
    with serving(setting, file) as server:
        samples.add("first", seconds=server.ask("heap", "source=1:2")[1])
        samples.add("prepared", seconds=server.seconds_until_idle(), memory=status_mib(server.pid, "RssAnon"))
        address: str = server.ask("objects", "source=1:2&type=Product&top=1")[0]["rows"][0]["address"]
        samples.add("baseline", seconds=server.ask("diff", "source=1:2&baseline=1:1")[1])
        samples.add("both", seconds=server.seconds_until_idle())
        for each in CLICKS:
            samples.add(each.title, click=1000 * server.ask(each.route, each.query(address))[1])
        samples.add("both", memory=status_mib(server.pid, "VmHWM"))
    return address


def measure(setting: Setting, objects: int) -> str:
    file, samples = record(setting, objects), Samples()
    for _ in range(setting.rounds):
        address = click_through(setting, file, samples)
        for each in CLICKS:
            command = [setting.heapwhy, *each.words(file, address)]
            samples.add(each.title, command=1000 * run(command, setting.env).seconds)
        report = setting.folder / "report.html"
        seconds = run([setting.heapwhy, "export", file, "--format", "html", "-o", report], setting.env).seconds
        samples.add("report", seconds=seconds, size=report.stat().st_size / 2**20)

    lines = [f"| A click at {objects:,} objects | In the page | As a command | {GOAL_MS} ms |", "|---|---|---|---|"]
    for each in CLICKS:
        times = " | ".join(samples.describe(f"{each.title}.{way}", "ms") for way in ("click", "command"))
        met = "yes" if samples.median(f"{each.title}.click") <= GOAL_MS else "**no**"
        lines.append(f"| {each.title} | {times} | {met} |")
    lines += ["", "| Beside the clicks | |", "|---|---|"]
    for title, key, unit in [
        ("the server's first answer, with the load", "first.seconds", "s"),
        ("then, until all is prepared", "prepared.seconds", "s"),
        ("its anonymous memory then", "prepared.memory", "MiB"),
        ("the first diff, with the load of the baseline", "baseline.seconds", "s"),
        ("then, until all is prepared for both", "both.seconds", "s"),
        ("its peak memory, with both", "both.memory", "MiB"),
        ("`export --format html` of both", "report.seconds", "s"),
        ("the size of that report (the goal is under 5 MB)", "report.size", "MiB"),
    ]:
        lines.append(f"| {title} | {samples.describe(key, unit)} |")
    return "\n".join(lines)

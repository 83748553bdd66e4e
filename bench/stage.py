"""Starts the programs of one case, asks heapwhy about them, and ends them."""

import contextlib
import importlib
import json
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import REPO, BenchError, Command, Setting, built, run

READY_SECONDS = 180
BUILDING = threading.RLock()

Json = dict[str, Any]


@dataclass
class Program:
    process: "subprocess.Popen[bytes]"
    log: Path

    @property
    def pid(self) -> int:
        return self.process.pid

    def after(self, text: str) -> list[str]:
        """Waits for a whole line with TEXT, and returns the words that follow it."""
        deadline = time.monotonic() + READY_SECONDS
        while True:
            output = self.log.read_text(errors="replace")
            line, end, _ = output.partition(text)[2].partition("\n")
            if end:
                return line.split()
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"`{self.process.args!s}` did not print '{text}':\n{output[-2000:]}")
            time.sleep(0.05)

    def tell(self, line: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{line}\n".encode())


class Stage(contextlib.ExitStack):
    def __init__(self, setting: Setting, folder: Path) -> None:
        super().__init__()
        self.setting = setting
        self.folder = folder
        self.env = {**setting.env, "TMPDIR": str(folder)}
        self.programs: list[Program] = []
        self.unexplained: float | None = None

    def dotnet(self, target: str, *args: str | Path) -> Command:
        with BUILDING:
            return [self.setting.runtime / "dotnet", built(target), *args]

    def start(self, command: Command, env: Mapping[str, str] | None = None) -> Program:
        log = self.folder / f"output{len(self.programs)}"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [str(word) for word in command],
                env={**self.env, **(env or {})},
                cwd=self.folder,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        self.enter_context(process)
        self.callback(process.kill)
        self.programs.append(Program(process, log))
        return self.programs[-1]

    def ready(self, command: Command, env: Mapping[str, str] | None = None) -> Program:
        program = self.start(command, env)
        program.after("ready")
        return program

    def container(self, limit: int) -> Command:
        """The words that put a command in a new memory cgroup, with a tmpfs of its own at ./exports."""
        sys.path.append(str(REPO / "tests/e2e"))
        isolation = importlib.import_module("isolation")
        isolation.need_namespaces()
        group = self.enter_context(contextlib.closing(isolation.MemoryGroup()))
        group.leave_room(limit)
        mount = 'mkdir exports && mount -t tmpfs none exports && exec "$@"'
        return [*group.wrap, "unshare", "--mount", "sh", "-c", mount, "sh"]

    def heapwhy(self, command: str, *args: str | int | Path) -> Json:
        answer: Json = json.loads(run([self.setting.heapwhy, command, "--json", *args], self.env).output)
        # A load that has stopped would make any program look healthy.
        for program in self.programs:
            if program.process.poll() is not None:
                raise BenchError(f"`{program.process.args!s}` ended early:\n{program.log.read_text()[-2000:]}")
        return answer

    def account_for(self, program: Program) -> None:
        ledger = self.heapwhy("memory", program.pid)
        (unexplained,) = (row["resident"] for row in ledger["rows"] if row["name"] == "unexplained")
        self.unexplained = unexplained / ledger["resident"]

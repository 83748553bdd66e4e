"""Runs a tool against the bigheap target, and observes both from outside."""

import contextlib
import functools
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
MIB = 1 << 20
LEAST_STALL_MS = 5.0  # bigheap reports only longer ones
SETTLING_SECONDS = 1.0

Command = Sequence[str | int | Path]


class BenchError(Exception):
    pass


@dataclass(frozen=True)
class Setting:
    """What a part is given that needs no heap of a chosen size."""

    heapwhy: Path
    runtime: Path  # the folder of the target's `dotnet`
    folder: Path
    env: Mapping[str, str]
    rounds: int
    cases: str = ""  # a pattern for the names of those to judge


@dataclass(frozen=True)
class Shape:
    """A heap that bigheap builds."""

    title: str
    objects: int
    options: tuple[str, ...]
    parts: tuple[str, ...]  # that are measured on it
    has_goals: bool = True


def shop(objects: int) -> Shape:
    return Shape(
        f"At {objects:,} objects", objects, (), ("snapshot", "crowded", "stream", "core", "questions", "capped")
    )


def tangle(objects: int) -> Shape:
    return Shape(
        f"At {objects:,} tangled objects", objects, ("--tangled", "1"), ("snapshot", "core", "questions", "capped")
    )


def buffers(objects: int) -> Shape:
    """About as large as the shop of so many objects."""
    mib = max(objects * 40 // MIB, 1)
    return Shape(
        f"With {mib:,} MiB of large buffers", 32_000, ("--buffers", str(mib)), ("snapshot", "stream"), has_goals=False
    )


SHAPES = {"shop": shop, "tangle": tangle, "buffers": buffers}


@functools.cache
def fetch(*what: str) -> Path:
    return Path(subprocess.check_output([str(REPO / "scripts/fetch"), *what], text=True).strip())


@functools.cache
def built(name: str) -> Path:
    dll = f"build/targets/{name}/{name}.dll"
    subprocess.run(["make", "--silent", "-C", str(REPO), dll], check=True, stdout=subprocess.DEVNULL)
    return REPO / dll


def status_mib(pid: int, *keys: str) -> float:
    """The sum of those lines of /proc/PID/status."""
    lines = (line.partition(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(value.split()[0]) for key, _, value in lines if key in keys) / 1024


def cpu_seconds(pid: int) -> float:
    """Of a process and all its descendants, the ended ones too."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        files = list(Path(f"/proc/{pid}/task").glob("*/children"))
        children = [int(child) for file in files for child in file.read_text().split()]
        own = time.clock_gettime(~pid << 3 | 2)  # clock_getcpuclockid(), which is finer than the file's ticks
    except OSError:
        return 0
    ended = sum(int(field) for field in fields[13:15]) / os.sysconf("SC_CLK_TCK")
    return own + ended + sum(cpu_seconds(child) for child in children)


def anonymous_mib(pid: int) -> float:
    """What a process and its descendants hold that no file on a disk backs. Pages that they share count twice."""
    try:
        own = status_mib(pid, "RssAnon", "RssShmem")
        children = [
            child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()
        ]
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return own + sum(anonymous_mib(int(child)) for child in children)


@dataclass
class Run:
    output: str
    seconds: float
    peak_anonymous_mib: float
    stall_ms: float = 0
    target_growth_mib: float = 0


def run(command: Command, env: Mapping[str, str], sample_every: float | None = None) -> Run:
    """Sampling memory takes CPU time from the command, so it is done only where asked."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        peak = 0.0
        with subprocess.Popen(words, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=errors) as process:
            while sample_every and process.poll() is None:
                peak = max(peak, anonymous_mib(process.pid))
                time.sleep(sample_every)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise BenchError(f"`{' '.join(words)}` exited {process.returncode}:\n{errors.read()}{output.read()}")
        return Run(output.read(), seconds, peak)


class Target:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout
        if not process.stdout.readline().startswith("ready"):
            raise BenchError(f"bigheap ended with status {process.wait()} before it was ready")
        self.pid = process.pid
        self._stalls: list[float] = []
        self.listener = threading.Thread(target=self._listen, args=(process.stdout,))
        self.listener.start()

    def _listen(self, lines: Iterator[str]) -> None:
        for line in lines:
            self._stalls.append(float(line.removeprefix("stall")))

    def observe(self, command: Command, env: Mapping[str, str], sample_every: float | None = None) -> Run:
        """Runs COMMAND, and adds what it did to this target."""
        time.sleep(SETTLING_SECONDS)
        self._stalls.clear()
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")  # resets VmHWM
        before = status_mib(self.pid, "VmRSS")
        result = run(command, env, sample_every)
        time.sleep(SETTLING_SECONDS)  # the target reports a stall only once it runs again
        result.stall_ms = max(self._stalls, default=LEAST_STALL_MS)
        result.target_growth_mib = max(0, status_mib(self.pid, "VmHWM") - before)
        return result


@contextlib.contextmanager
def bigheap(setting: Setting, shape: Shape, *options: str) -> Iterator[Target]:
    command = [str(setting.runtime / "dotnet"), str(built("bigheap")), str(shape.objects), "3600"]
    with subprocess.Popen(
        [*command, *shape.options, *options], env=setting.env, stdout=subprocess.PIPE, text=True
    ) as process:
        target = None
        try:
            target = Target(process)
            yield target
        finally:
            process.kill()
            if target:
                target.listener.join()

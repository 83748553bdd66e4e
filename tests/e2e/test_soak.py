"""Captures and recordings of a busy target, while heapwhy or a helper of it is killed at random moments.

HEAPWHY_SOAK_CYCLES is their number over all runtimes and GCs, and HEAPWHY_SOAK_SEED chooses them.
"""

import contextlib
import os
import random
import signal
import time
from pathlib import Path

import pytest

import processes
from harness import MAJORS, SEGMENTS_GC, SERVER_GC, Runtime, assert_clear_failure, wait_until
from recordings import PATIENCE

CYCLES = int(os.environ.get("HEAPWHY_SOAK_CYCLES", 0))
SEED = os.environ.get("HEAPWHY_SOAK_SEED", "1")
GCS = {"workstation": {}, "server": SERVER_GC, "segments": SEGMENTS_GC}
KINDS = [(major, gc) for major in MAJORS for gc in GCS if (major, gc) != (6, "segments")]
COMMANDS = [
    *(["snapshot", "--mode", mode] for mode in ("copy", "stream", "dump", "events")),
    ["attach", "--duration", "300ms"],
    ["attach", "--duration", "300ms", "--no-agent"],
    ["attach", "--duration", "500ms", "--snapshot-every", "200ms", "--track-objects"],
]


def kill_heapwhy(process, _chance):
    process.kill()


def kill_group(process, _chance):
    os.killpg(process.pid, signal.SIGKILL)


def kill_helper(process, chance):
    helpers = processes.descendants(process.pid)
    if helpers:
        os.kill(chance.choice(helpers), signal.SIGKILL)


def processes_of(heapwhy):
    """Those that still have its environment."""
    marker = f"XDG_CACHE_HOME={heapwhy.cache}\0"
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(PermissionError):
            found += [int(folder.name)] * (marker in processes.read(folder / "environ"))
    return found


class Soak:
    def __init__(self, heapwhy, target, folder, chance):
        self.heapwhy, self.target, self.chance = heapwhy, target, chance
        self.file = folder / "out.heapwhy"
        self.seconds = {}  # that each command takes in peace

    def assert_is_right(self, command):
        if command[0] == "attach":
            assert self.heapwhy.json("timeline", self.file)["pid"] == self.target.pid
        else:
            assert self.heapwhy.rows(self.file)["Churn.HeldByStatic"]["count"] == int(self.target.ready[1])

    def cycle(self, command):
        self.file.unlink(missing_ok=True)
        usual, began, helpers = self.seconds.get(tuple(command)), time.monotonic(), []
        words = [command[0], self.target.pid, *command[1:], "-o", self.file]
        with self.heapwhy.popen(*words, preexec_fn=os.setpgrp) as process:
            try:
                if usual:
                    time.sleep(self.chance.uniform(0, usual))
                    helpers = processes.descendants(process.pid)
                    with contextlib.suppress(ProcessLookupError):
                        self.chance.choice([kill_heapwhy, kill_group, kill_helper])(process, self.chance)
                stderr = process.communicate(timeout=2 * PATIENCE)[1].decode()
            finally:
                process.kill()
        self.seconds.setdefault(tuple(command), time.monotonic() - began)
        assert process.returncode in (0, 1, -signal.SIGKILL), stderr
        if process.returncode == 0:
            self.assert_is_right(command)
        elif process.returncode == 1:
            assert_clear_failure(stderr[stderr.index("heapwhy: ") :], ".")
        wait_until(lambda: processes.runs_free(self.target.pid), "the target runs", PATIENCE)
        self.target.send("still there?")
        self.target.expect("rounds ")  # createdump writes there too
        return helpers

    def run(self, cycles, target_tmpdir):
        helpers = []
        for number in range(len(COMMANDS) + cycles):
            command = COMMANDS[number % len(COMMANDS)]
            print(number, *command)
            helpers = [pid for pid in helpers + self.cycle(command) if not processes.has_ended(pid)]
        self.heapwhy.snapshot(self.target.pid, self.file)
        self.assert_is_right(["snapshot"])
        wait_until(lambda: all(map(processes.has_ended, helpers + processes_of(self.heapwhy))), "all end", PATIENCE)
        left = [*self.heapwhy.tmpdir.iterdir(), *Path(target_tmpdir).glob("*heapwhy*"), *self.file.parent.iterdir()]
        assert left == [self.file]


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize(("major", "gc"), KINDS)
def test_soak(heapwhy, start, major, gc, tmp_path):
    if not CYCLES:
        pytest.skip("it belongs to `make soak`")
    target = start("churn", Runtime.get(major), env=GCS[gc])
    Soak(heapwhy, target, tmp_path, random.Random(f"{SEED} {major} {gc}")).run(-(-CYCLES // len(KINDS)), start.tmpdir)

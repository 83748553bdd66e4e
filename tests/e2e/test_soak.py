"""Captures and recordings of a busy target, while heapwhy or a helper of it is killed at random moments.

HEAPWHY_SOAK_CYCLES is their number over all runtimes and GCs, and HEAPWHY_SOAK_SEED chooses them.
"""

import contextlib
import fcntl
import os
import random
import re
import signal
import time
from pathlib import Path

import pytest

import processes
from harness import MAJORS, SEGMENTS_GC, SERVER_GC, Runtime, assert_clear_failure, wait_until

CYCLES = int(os.environ.get("HEAPWHY_SOAK_CYCLES", 0))
SEED = os.environ.get("HEAPWHY_SOAK_SEED", "1")
PATIENCE = 240  # for what takes a second: only a hang gets there
GCS = {
    "workstation": {},
    "server": SERVER_GC,
    "segments": SEGMENTS_GC,
    "no-background": {"DOTNET_gcConcurrent": "0"},
}
KINDS = [(major, gc) for major in MAJORS for gc in GCS if (major, gc) != (6, "segments")]
CYCLES_OF_A_KIND = -(-CYCLES // len(KINDS))

COPY, STREAM, DUMP, EVENTS = (("snapshot", "--mode", mode) for mode in ("copy", "stream", "dump", "events"))
ATTACH = ("attach", "--duration", "300ms")
TRACK = ("attach", "--duration", "500ms", "--snapshot-every", "200ms", "--track-objects")
COMMANDS = [COPY, STREAM, DUMP, EVENTS, ATTACH, (*ATTACH, "--no-agent"), TRACK]


def kill_heapwhy(process, _choice):
    process.kill()


def kill_group(process, _choice):
    os.killpg(process.pid, signal.SIGKILL)


def kill_helper(process, choice, name=""):
    """Waits for one, unless heapwhy ends first."""
    while process.poll() is None:
        helpers = [pid for pid in processes.descendants(process.pid) if name in processes.read(f"/proc/{pid}/cmdline")]
        if helpers:
            os.kill(helpers[int(choice * len(helpers))], signal.SIGKILL)
            return
        time.sleep(0.002)


def kill_dac_host(process, choice):
    kill_helper(process, choice, "heapwhy-dac-host")


KILLS = [kill_heapwhy, kill_group, kill_helper, kill_dac_host]


def processes_of(heapwhy):
    """Those that still have its environment."""
    marker = f"XDG_CACHE_HOME={heapwhy.cache}\0"
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(PermissionError):
            found += [int(folder.name)] * (marker in processes.read(folder / "environ"))
    return found


class Soak:
    def __init__(self, heapwhy, target, target_tmpdir, folder, name):
        self.heapwhy, self.file = heapwhy, folder / "out.heapwhy"
        self.target, self.target_tmpdir = target, Path(target_tmpdir)
        self.chance = random.Random(f"{SEED} {name}")
        self.seconds = {}  # that each command took when it was last left in peace
        self.helpers = []  # that were seen, and have not ended

    def assert_is_right(self, command):
        if command[0] == "attach":
            assert self.heapwhy.json("timeline", self.file)["pid"] == self.target.pid
            return
        answer = self.heapwhy.json("heap", self.file, "--top", 0)
        if not re.search("while a GC was moving|not consistent", " ".join(answer["warnings"])):
            counts = {row["name"]: row["count"] for row in answer["rows"]}
            assert counts["Churn.HeldByStatic"] == int(self.target.ready[1])

    def assert_target_is_well(self):
        wait_until(lambda: processes.runs_free(self.target.pid), "the target runs", PATIENCE)
        self.target.send("still there?")
        self.target.expect("rounds ", PATIENCE)  # createdump writes there too

    def cycle(self, command, kill=None, moment=0, choice=0):
        """MOMENT is a share of the command's usual time. Tells whether it succeeded."""
        self.file.unlink(missing_ok=True)
        began, words = time.monotonic(), [command[0], self.target.pid, *command[1:], "-o", self.file]
        print(*command, f"{kill.__name__} at {moment:.0%}" if kill else "in peace", end=": ")
        with self.heapwhy.popen(*words, preexec_fn=os.setpgrp) as process:
            try:
                if kill:
                    time.sleep(moment * self.seconds[command])
                    self.helpers += processes.descendants(process.pid)
                    with contextlib.suppress(ProcessLookupError):
                        kill(process, choice)
                stderr = process.communicate(timeout=PATIENCE)[1].decode()
            finally:
                process.kill()
        seconds = time.monotonic() - began
        print(f"status {process.returncode} after {seconds:.1f} s", *re.findall("^heapwhy: .*", stderr, re.MULTILINE))
        if not kill:
            self.seconds[command] = seconds
        assert process.returncode in (0, 1) or (kill and process.returncode == -signal.SIGKILL), stderr
        if process.returncode == 0:
            self.assert_is_right(command)
        elif process.returncode == 1:
            assert_clear_failure(stderr[stderr.index("heapwhy: ") :], ".")
        self.assert_target_is_well()
        self.helpers = [pid for pid in self.helpers if not processes.has_ended(pid)]
        return process.returncode == 0

    def in_peace(self, command):
        """On an overloaded machine even that can run out of time."""
        wait_until(lambda: self.cycle(command), f"`{' '.join(command)}` succeeds", PATIENCE)

    def run(self, plan):
        """PLAN is pairs of a command and a kill."""
        for command, kill in plan:
            if command not in self.seconds:
                self.in_peace(command)
            self.cycle(command, kill, self.chance.random(), self.chance.random())
        for command in ATTACH, DUMP:
            self.in_peace(command)
        wait_until(
            lambda: all(map(processes.has_ended, self.helpers + processes_of(self.heapwhy))), "all end", PATIENCE
        )
        left = [*self.heapwhy.tmpdir.iterdir(), *self.target_tmpdir.glob("*heapwhy*"), *self.file.parent.iterdir()]
        assert left == [self.file]


def test_a_few_kills(heapwhy, start, newest, tmp_path):
    plan = [(COPY, kill) for kill in KILLS] + [(DUMP, kill_group), (ATTACH, kill_heapwhy)]
    Soak(heapwhy, start("churn", newest, env={"CHURN_THREADS": 1}), start.tmpdir, tmp_path, "few").run(plan)


def test_a_dump_removes_what_a_killed_one_left(heapwhy, start, newest, tmp_path):
    """As when it was killed together with its cleaner. A file that is locked belongs to one that lives."""
    left, in_use = (tmp_path / f"heapwhy-core-{number:016x}" for number in (1, 2))
    left.touch()
    with in_use.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        heapwhy.run(
            "dump", "collect", "-p", start("longlist", newest, 10).pid, "--type", "Mini", "-o", tmp_path / "core"
        )
    assert set(tmp_path.iterdir()) == {in_use, tmp_path / "core"}


@pytest.mark.slow
@pytest.mark.timeout(600 + 15 * CYCLES_OF_A_KIND)
@pytest.mark.parametrize(("major", "gc"), KINDS)
def test_soak(heapwhy, start, major, gc, tmp_path):
    if not CYCLES:
        pytest.skip("it belongs to `make soak`")
    # It takes all the time that heapwhy leaves, but does not starve it.
    target = start("churn", Runtime.get(major), env={**GCS[gc], "CHURN_THREADS": 2}, wrap=["nice", "-n", "5"])
    soak = Soak(heapwhy, target, start.tmpdir, tmp_path, f"{major} {gc}")
    soak.run([(COMMANDS[n % len(COMMANDS)], soak.chance.choice(KILLS)) for n in range(CYCLES_OF_A_KIND)])

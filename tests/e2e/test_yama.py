"""A user without CAP_SYS_PTRACE and their own process, where Yama asks for that process's consent."""

import signal
from pathlib import Path

import pytest

import isolation
import processes
from harness import Heapwhy
from isolation import AS_NOBODY, need_root
from recordings import allocated_by, recording

SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
# The harness lets the test's children trace a target, but not that target's child.
FORKED = ["sh", "-c", '"$@"; exit', "sh"]


class User:
    def __init__(self, image, launcher):
        self.image, self.launcher = image, launcher
        self.heapwhy = Heapwhy(image.out, image.add_heapwhy())
        for folder in self.heapwhy.cache, self.heapwhy.tmpdir:
            folder.chmod(0o777)

    def start(self, **env):
        env = {"TMPDIR": self.heapwhy.tmpdir, **env}
        target = self.launcher(self.image.dll, self.image.runtime, wrap=FORKED, env=env, **AS_NOBODY)
        target.pid = int(target.ready[0])
        return target

    def snapshot(self, target, *options):
        return self.heapwhy.json("snapshot", target.pid, "-o", "file", *options, timeout=280, **AS_NOBODY)

    def states(self, target):
        features = self.heapwhy.json("doctor", target.pid, **AS_NOBODY)["features"]
        return {row["name"]: row["state"] for row in features}


@pytest.fixture
def user(start, newest):
    if not SCOPE.exists() or SCOPE.read_text().strip() != "1":
        pytest.skip("kernel.yama.ptrace_scope is not 1")
    need_root("be another user")
    with isolation.image_of("allocator", newest) as image:
        yield User(image, start)


def copies_of_the_agent(target):
    return processes.read(f"/proc/{target.pid}/maps").count("memfd:heapwhy-agent")


def test_the_agent_consents_to_each_snapshot(user):
    target = user.start()
    assert user.states(target)["snapshots"] == user.states(target)["allocations"] == "works"
    assert copies_of_the_agent(target) == 0
    for _ in range(2):
        answer = user.snapshot(target)
        assert (answer["mode"], answer["warnings"], copies_of_the_agent(target)) == ("copy", [], 1)
    assert processes.runs_free(target.pid)


def test_without_the_agent_a_core_stands_in(user):
    target = user.start()
    assert user.snapshot(target, "--no-agent")["mode"] == "dump"
    assert copies_of_the_agent(target) == 0


def test_without_a_socket_the_capability_is_asked_for(user):
    target = user.start(DOTNET_EnableDiagnostics=0)
    assert user.states(target)["snapshots"] == "fails"
    user.heapwhy.fails("heap", target.pid, says="ptrace", advises="SYS_PTRACE", **AS_NOBODY)


def test_a_recording_outlasts_the_consent_to_another(user):
    target, file = user.start(), user.image.out / "recording"
    with recording(user.heapwhy, "attach", target.pid, "-o", file, **AS_NOBODY) as attach:
        attach.begun()
        assert user.snapshot(target)["mode"] == "copy"
        target.send("leak 20")
        target.expect("leaked")
        attach.end(signal.SIGINT)
    assert allocated_by(user.heapwhy, file, "Allocator.Program.LeakOne") > 15e6

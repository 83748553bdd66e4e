"""The `glutton` target in a memory cgroup of its own, and what is known of it."""

import contextlib
import secrets
import shutil
import signal
from pathlib import Path

import pytest

from harness import REPO, target_dll, wait_until
from isolation import MemoryGroup
from recordings import PATIENCE

MIB = 1 << 20
# Left alone, the GC stops at three quarters of the container, and the kernel never has to.
NO_GC_LIMIT = {"DOTNET_GCHeapHardLimit": "0xC0000000"}
LOAVES = "static Glutton.Pantry.Loaves"
CRUMBS = "static Glutton.Pantry.Crumbs"


def line_of(kind):
    lines = (REPO / "tests/targets/glutton/Program.cs").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// the line of {kind}"))


def unique_glutton(folder):
    """The path of a copy with a name that no other process has, so that a watch follows only the test's own."""
    name = f"glutton{secrets.token_hex(4)}"
    for extension in ".dll", ".runtimeconfig.json":
        shutil.copy(target_dll("glutton").with_suffix(extension), folder / f"{name}{extension}")
    shutil.copy(target_dll("glutton").with_suffix(".pdb"), folder)
    return folder / f"{name}.dll"


class Container(MemoryGroup):
    """A group with a limit and no swap. Closing it ends the targets that it started."""

    def __init__(self, start, runtime, mib):
        super().__init__()
        self.start, self.runtime, self.targets = start, runtime, []
        self.limit = mib * MIB
        self.limit_file.write_text(str(self.limit))
        with contextlib.suppress(OSError):
            (self.path / ("memory.swappiness" if self.is_v1 else "memory.swap.max")).write_text("0")

    def glutton(self, dll="glutton", env=NO_GC_LIMIT, wrap=()):
        # An abort must leave no core.
        wrap = [*self.wrap, *wrap, "prlimit", "--core=0"]
        self.targets.append(self.start(dll, self.runtime, env=env, wrap=wrap))
        return self.targets[-1]

    def working_set(self):
        stat = dict(line.split() for line in (self.path / "memory.stat").read_text().splitlines())
        return self.used() - int(stat["total_inactive_file" if self.is_v1 else "inactive_file"])

    def fill(self, target, kind, share):
        """Has TARGET take memory until the group uses that share of its limit."""
        while (missing := int(share * self.limit) - self.working_set()) > 0:
            assert target.ask(f"take {kind} {max(missing // MIB * 3 // 4, 1)}") == "taken"

    def close(self):
        for target in self.targets:
            target.stop()
        if self.path.exists():
            super().close()


def await_kill(target):
    assert target.process.wait(PATIENCE) == -signal.SIGKILL


@contextlib.contextmanager
def one_cpu(group):
    """Gives what goes before a command of GROUP, so that all such commands share one CPU's quota."""
    if not group.is_v1:
        if not (group.path / "cpu.max").exists():
            pytest.skip("the cpu controller is not handed down")
        (group.path / "cpu.max").write_text("100000 100000")
        yield []
        return
    memberships = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = next((path for _, controllers, path in memberships if "cpu" in controllers.split(",")), "")
    path = Path(f"/sys/fs/cgroup/cpu{own}") / group.path.name
    try:
        path.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a cpu cgroup: {error}")
    try:
        (path / "cpu.cfs_quota_us").write_text((path / "cpu.cfs_period_us").read_text())
        yield ["sh", "-c", 'echo $$ >"$0" && exec "$@"', path / "cgroup.procs"]
    finally:
        for target in group.targets:
            target.stop()
        wait_until(lambda: not (path / "cgroup.procs").read_text(), "the cpu cgroup is empty")
        path.rmdir()

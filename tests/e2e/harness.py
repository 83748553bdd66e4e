"""Starts real .NET programs, runs heapwhy on them, and makes cores. conftest.py offers these as fixtures."""

import ctypes
import functools
import json
import os
import re
import select
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
HEAPWHY = Path(os.environ.get("HEAPWHY", REPO / "build/heapwhy")).resolve()
MAJORS = [int(major) for major in os.environ.get("HEAPWHY_TEST_RUNTIMES", "6 8 9 10").replace(",", " ").split()]

SERVER_GC = {"DOTNET_gcServer": "1", "DOTNET_GCHeapCount": "2", "DOTNET_GCDynamicAdaptationMode": "0"}
SEGMENTS_GC = {"DOTNET_GCName": "libclrgc.so"}  # .NET 8 and later; 6 has only segments and no such library

# Their own status for a report is 1, which a test of a failure would accept.
SANITIZER_STATUS = {"ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1"}

PR_SET_PDEATHSIG = 1
PR_SET_PTRACER = 0x59616D61
LIBC = ctypes.CDLL(None, use_errno=True)


@functools.cache
def fetch(*what):
    """The folder of a tool, downloaded on first use: see scripts/fetch."""
    return Path(subprocess.check_output([REPO / "scripts/fetch", *what], text=True).strip())


@functools.cache
def target_dll(name):
    """tests/targets/NAME, built if it has changed."""
    dll = f"build/targets/{name}/{name}.dll"
    # Two builds at once would change the files under a target that has started.
    subprocess.run(["flock", REPO / "tests/targets" / name, "make", "--silent", "-C", REPO, dll], check=True)
    return REPO / dll


@dataclass(frozen=True)
class Runtime:
    major: int
    root: Path

    @classmethod
    def get(cls, major):
        return cls(major, fetch("runtime", str(major)))

    @property
    def dotnet(self):
        return self.root / "dotnet"

    @property
    def framework(self):
        """The folder with libcoreclr.so, the DAC and createdump."""
        return next((self.root / "shared/Microsoft.NETCore.App").iterdir())

    @property
    def version(self):
        return self.framework.name


def die_with_parent():
    LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def prepare_target():
    die_with_parent()
    # Under Yama, this lets the test's other children attach without being root.
    LIBC.prctl(PR_SET_PTRACER, ctypes.c_ulong(os.getppid()))


class Target:
    """A running program that talks in lines. Its standard error goes to the test's."""

    def __init__(self, command, env=None, runtime=None, **popen):
        self.runtime = runtime
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env={**os.environ, **{key: str(value) for key, value in (env or {}).items()}},
            preexec_fn=prepare_target,
            **popen,
        )
        self.pid = self.process.pid
        self.ready = []  # the words after "ready" on the line that said so
        self._unread = b""

    def send(self, line):
        self.process.stdin.write(line.encode() + b"\n")

    def read_line(self, timeout=60):
        deadline = time.monotonic() + timeout
        while b"\n" not in self._unread:
            if not select.select([self.process.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
                raise TimeoutError(f"target {self.pid} printed no line in {timeout:.0f} s")
            chunk = self.process.stdout.read(65536)
            if not chunk:
                raise EOFError(f"target {self.pid} ended with status {self.process.wait()}")
            self._unread += chunk
        line, self._unread = self._unread.split(b"\n", 1)
        return line.decode()

    def expect(self, prefix, timeout=60):
        """Skips lines until one starts with PREFIX, and returns the rest of that line."""
        deadline = time.monotonic() + timeout
        while True:
            line = self.read_line(deadline - time.monotonic())
            if line.startswith(prefix):
                return line[len(prefix) :].strip()

    def ask(self, line, timeout=60):
        """Sends a line and returns the next one."""
        self.send(line)
        return self.read_line(timeout)

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()


class Launcher:
    """Starts targets, and ends them all when closed."""

    def __init__(self, tmpdir):
        self.tmpdir = tmpdir
        self.targets = []

    def __call__(self, name, runtime, *args, env=None, wrap=(), ready="ready", **popen):
        """Runs tests/targets/NAME, or the .dll at that Path, on RUNTIME. WRAP goes before `dotnet`."""
        dll = name if isinstance(name, Path) else target_dll(name)
        return self.command([*wrap, runtime.dotnet, dll, *args], env=env, ready=ready, runtime=runtime, **popen)

    def command(self, command, env=None, ready="ready", runtime=None, **popen):
        """Runs any program, and waits for a line that starts with READY unless that is None."""
        # A killed runtime leaves its diagnostics socket behind, so each gets a TMPDIR that is thrown away.
        target = Target(command, {"TMPDIR": self.tmpdir, **(env or {})}, runtime, **popen)
        self.targets.append(target)
        if ready is not None:
            target.ready = target.expect(ready, timeout=180).split()
        return target

    def close(self):
        for target in self.targets:
            target.stop()


class Heapwhy:
    """Runs the product with a cache and a temporary folder of its own."""

    def __init__(self, home, executable=HEAPWHY):
        self.executable = executable
        self.home = home
        self.cache = home / "cache"
        self.tmpdir = home / "tmp"
        self.cache.mkdir()
        self.tmpdir.mkdir()
        self.env = {**os.environ, **SANITIZER_STATUS, "XDG_CACHE_HOME": str(self.cache), "TMPDIR": str(self.tmpdir)}

    def popen(self, *args, env=None, wrap=(), **popen):
        """Starts heapwhy and returns at once; the caller ends it."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.home}
        command = [str(word) for word in (*wrap, self.executable, *args)]
        return subprocess.Popen(command, env={**self.env, **(env or {})}, **{**options, **popen})

    def run(self, *args, status=0, timeout=120, **popen):
        """Runs heapwhy to its end and checks the exit status, unless that is None. Its output must be UTF-8."""
        with self.popen(*args, **popen) as process:
            try:
                out, err = process.communicate(timeout=timeout)
            finally:
                process.kill()
        result = subprocess.CompletedProcess(process.args, process.returncode, out.decode(), err.decode())
        if status is not None and result.returncode != status:
            command = " ".join(process.args)
            raise AssertionError(f"`{command}` exited {result.returncode}, not {status}:\n{result.stderr}")
        return result

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def fails(self, *args, says, advises="", **options):
        """Runs heapwhy, which must fail with a message that matches SAYS and a next step that matches ADVISES."""
        result = self.run(*args, status=1, **options)
        assert result.stdout == ""
        assert_clear_failure(result.stderr, says, advises)
        return result

    def snapshot(self, source, file, *args, **options):
        """Takes a snapshot of a pid or a core into FILE, and returns FILE."""
        self.run("snapshot", source, "-o", file, *args, **options)
        return file

    def rows(self, source, *args, **options):
        """Every row of `heap`, by name."""
        return {row["name"]: row for row in self.json("heap", source, "--top", "0", *args, **options)["rows"]}


def assert_clear_failure(stderr, says, advises=""):
    lines = [line for line in stderr.splitlines() if not line.startswith("warning: ")]
    assert lines and lines[0].startswith("heapwhy: "), stderr
    assert lines[1:], f"no next step after: {stderr}"
    assert all(line.startswith("  ") for line in lines[1:]), f"more than one message: {stderr}"
    assert re.search(says, lines[0], re.IGNORECASE), stderr
    assert re.search(advises, "\n".join(lines[1:]), re.IGNORECASE), stderr


def hash_of(data):
    """The hash of recordings, by its own library."""
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.restype = ctypes.c_uint64
    return function(data, ctypes.c_size_t(len(data)))


def wait_until(condition, what, timeout=10):
    """Returns the first true value of CONDITION()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s until {what}"
        time.sleep(0.002)
    return value


class OlderFile:
    """A file in the way of -o, alone in its folder."""

    CONTENTS = b"an earlier recording"

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.path = folder / "out.heapwhy"
        self.path.write_bytes(self.CONTENTS)

    def assert_untouched(self):
        assert list(self.path.parent.iterdir()) == [self.path]
        assert self.path.read_bytes() == self.CONTENTS


def make_core(target, kind, file):
    """Writes a core of TARGET to FILE, and returns FILE. KIND is gcore, or createdump's full, heap or normal."""
    if kind == "gcore":
        command = ["gdb", "--batch", "--nx", "--readnever", "-p", target.pid, "-ex", f"gcore {file}"]
    else:
        flag = {"full": "--full", "heap": "--withheap", "normal": "--normal"}[kind]
        command = [target.runtime.framework / "createdump", flag, "--name", file, target.pid]
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=180)
    assert result.returncode == 0 and file.exists(), result.stdout + result.stderr
    return file

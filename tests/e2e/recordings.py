"""Drives a `heapwhy run` or `heapwhy attach` that is under way, and reads what it recorded."""

import contextlib
import os
import re
import signal
import subprocess
import threading
import time

import processes
from harness import target_dll, wait_until

PATIENCE = 60
KEEP = "Hoarder.Hoard.Keep"


def hoarder(runtime, *args):
    return [runtime.dotnet, target_dll("hoarder"), *args]


class Stream:
    """All that has come down a pipe so far."""

    def __init__(self, pipe):
        self.bytes = b""
        self.reader = threading.Thread(target=self._read, args=[os.dup(pipe.fileno())], daemon=True)
        self.reader.start()

    def _read(self, fd):
        while chunk := os.read(fd, 65536):
            self.bytes += chunk
        os.close(fd)

    @property
    def text(self):
        return self.bytes.decode(errors="replace")

    def lines(self, pattern):
        return re.findall(f"^{pattern}.*", self.text, re.MULTILINE)

    def expect(self, pattern):
        """Waits for a line that starts with PATTERN, and returns the match."""
        try:
            return wait_until(lambda: re.search(f"^{pattern}.*\n", self.text, re.MULTILINE), pattern, PATIENCE)
        except AssertionError as error:
            raise AssertionError(f"{error}:\n{self.text[-4000:]}") from None


class Recording:
    def __init__(self, process):
        self.process = process
        self.out = Stream(process.stdout)
        self.err = Stream(process.stderr)

    def begun(self):
        """Waits for the line that says so, and returns the pid that it names."""
        return int(self.err.expect(r"recording .* \(pid (\d+)\)")[1])

    def app_pid(self):
        return int(self.out.expect(r"ready (\d+)")[1])

    def send(self, line):
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def snapshot(self, number):
        self.process.send_signal(signal.SIGUSR1)
        self.err.expect(f"snapshot {number}:")

    def end(self, by=None, status=0):
        if by:
            self.process.send_signal(by)
        assert self.process.wait(PATIENCE) == status, self.err.text
        for stream in self.out, self.err:
            stream.reader.join(PATIENCE)


def kill_group(process):
    """What `run` starts outlives heapwhy, but stays in its process group."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def recording(heapwhy, *args, **popen):
    with heapwhy.popen(*args, stdin=subprocess.PIPE, start_new_session=True, **popen) as process:
        try:
            yield Recording(process)
        finally:
            kill_group(process)


def await_ticks(file, count=2):
    """Until so many more ticks have reached FILE."""
    wait_until(file.exists, "the first tick is written", PATIENCE)
    for number in range(count):
        time.sleep(0.5 if number else 0)  # one tick is several writes
        size = file.stat().st_size
        wait_until(lambda size=size: file.stat().st_size != size, "a tick is written", PATIENCE)


def await_end(pid):
    wait_until(lambda: processes.has_ended(pid), f"process {pid} ends", PATIENCE)


def allocated_by(heapwhy, file, function=KEEP):
    stacks = heapwhy.json("stacks", file, "--kind", "managed", "--cost", "allocated", "--top", 0)["stacks"]
    return sum(s["allocated_bytes"] for s in stacks if any(frame["function"] == function for frame in s["frames"]))

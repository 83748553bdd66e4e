"""The memory of `counters monitor` on a terminal, beside that of dotnet-counters."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time
from collections.abc import Mapping

from measure import BenchError, Command, Setting, built, fetch, status_mib
from report import Row, Samples, table_of, times_better

SECONDS = 10
COUNTERS = "System.Runtime,Shop"
ROWS = [
    Row("`counters monitor`, peak resident memory", "MiB", "ours.peak", "theirs.peak", times_better(10, "smaller")),
    Row("of that, anonymous memory", "MiB", "ours.anonymous", "theirs.anonymous"),
]
CURSOR_QUESTION, CURSOR_ANSWER = b"\x1b[6n", b"\x1b[1;1R"


def watch(command: Command, env: Mapping[str, str]) -> dict[str, float]:
    """Plays the terminal for COMMAND, and reads its memory at the end."""
    master, slave = pty.openpty()
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 80, 120, 0, 0))
    words = [str(word) for word in command]
    shown = b""
    with subprocess.Popen(words, env={**env, "TERM": "xterm"}, stdin=slave, stdout=slave, stderr=slave) as process:
        try:
            end = time.monotonic() + SECONDS
            while time.monotonic() < end:
                if select.select([master], [], [], 0.1)[0]:
                    chunk = os.read(master, 65536)
                    os.write(master, CURSOR_ANSWER * chunk.count(CURSOR_QUESTION))
                    shown += chunk
            if process.poll() is not None or b"latency" not in shown:
                raise BenchError(f"`{' '.join(words)}` showed no counters: {shown[-500:]!r}")
            return {
                "peak": status_mib(process.pid, "VmHWM"),
                "anonymous": status_mib(process.pid, "RssAnon", "RssShmem"),
            }
        finally:
            process.kill()
            os.close(master)
            os.close(slave)


def measure(setting: Setting) -> str:
    tools: dict[str, Command] = {
        "ours": [setting.heapwhy, "counters"],
        "theirs": [fetch("dotnet-counters") / "dotnet-counters"],
    }
    samples = Samples()
    program = [setting.runtime / "dotnet", built("meters")]
    for _ in range(setting.rounds):
        for whose, tool in tools.items():
            with subprocess.Popen(program, env=setting.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
                assert target.stdout
                target.stdout.readline()
                samples.add(whose, **watch([*tool, "monitor", "-p", target.pid, "--counters", COUNTERS], setting.env))
    return table_of(f"Watching counters for {SECONDS} s", ROWS, samples)

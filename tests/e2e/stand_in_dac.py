"""Builds stand_in_dac.c, and finds the process that it runs in."""

import contextlib
import re
import subprocess
from pathlib import Path

import processes
from harness import wait_until


def build(fault, runtime, folder):
    """A library that claims to be RUNTIME's DAC. FAULT is one of the C file's, in lower case."""
    version = re.search(rb"@\(#\)Version [^\0]*", (runtime.framework / "libcoreclr.so").read_bytes())[0].decode()
    library = folder / f"{fault}.so"
    defines = [f"-DFAULT={fault.upper()}", f'-DVERSION="{version}"']
    source = Path(__file__).with_suffix(".c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-nostdlib", *defines, "-o", library, source], check=True)
    return library


def is_spinning(pid):
    """It has spent a fifth of a second in user code, far more than starting takes."""
    fields = processes.read(f"/proc/{pid}/stat").rpartition(") ")[2].split()
    return bool(fields) and int(fields[11]) >= 20


@contextlib.contextmanager
def hanging(heapwhy, *args):
    """Runs `heapwhy heap ARGS`, which name a DAC that hangs. Gives that process, and the pid of the DAC's host."""
    with heapwhy.popen("heap", *args) as process:

        def find_host():
            assert process.poll() is None, process.stderr.read()
            return next(filter(is_spinning, processes.descendants(process.pid)), None)

        try:
            yield process, wait_until(find_host, "the DAC hangs")
        finally:
            process.kill()

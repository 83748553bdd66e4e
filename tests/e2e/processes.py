"""What /proc says of the processes that a test has started."""

import contextlib
import os
from pathlib import Path


def read(path):
    """The text of a file in /proc, or "" once its process is gone."""
    try:
        return Path(path).read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def status(pid):
    return dict(line.split(":\t", 1) for line in read(f"/proc/{pid}/status").splitlines() if ":\t" in line)


def state(pid):
    """R, S, D, T, t or Z; "" if there is no such process or thread."""
    return read(f"/proc/{pid}/stat").rpartition(") ")[2][:1]


def has_ended(pid):
    return state(pid) in ("", "Z", "X")


def threads(pid):
    try:
        return [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()]
    except (FileNotFoundError, ProcessLookupError):
        return []


def open_files(pid):
    """What each descriptor names, less those that close meanwhile."""
    names = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            names[int(link.name)] = os.readlink(link)
    return names


def runs_free(pid):
    """It is alive, and none of its threads is stopped or traced."""
    facts = [status(thread) for thread in threads(pid)]
    return not has_ended(pid) and all(f["State"][0] not in "tT" and f["TracerPid"] == "0" for f in facts if f)


def descendants(pid):
    children = [int(word) for thread in threads(pid) for word in read(f"/proc/{pid}/task/{thread}/children").split()]
    return children + [grandchild for child in children for grandchild in descendants(child)]


def catch_pause(target, heapwhy_process):
    """Spins until the target is held, which is True, or until heapwhy has ended."""
    while state(target.pid) != "t":
        if heapwhy_process.poll() is not None:
            return False
    return True


def mapped_constants(pid):
    """The bytes of every file mapping that cannot be written."""
    rows = [line.split() for line in read(f"/proc/{pid}/maps").splitlines()]
    ranges = [[int(end, 16) for end in row[0].split("-")] for row in rows if row[1][:2] == "r-" and row[4] != "0"]
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return b"".join(os.pread(memory.fileno(), end - start, start) for start, end in ranges)

"""The parts of a container, made without an engine: a root of its own, namespaces, another user, a memory limit."""

import contextlib
import ctypes
import errno
import functools
import os
import platform
import re
import secrets
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path
from unittest import SkipTest

import processes
from harness import HEAPWHY, LIBC, Runtime, fetch, target_dll, wait_until

NOBODY = 65534
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
READ_ONLY = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--die-with-parent"]  # every disk
PR_SET_SECCOMP = 22
PR_SET_NO_NEW_PRIVS = 38


def need_root(why):
    if os.geteuid() != 0:
        raise SkipTest(f"only root can {why}")


@functools.cache
def namespace_refusal():
    return subprocess.run(["unshare", "--mount", "--pid", "--fork", "true"], capture_output=True, text=True).stderr


def need_namespaces():
    if namespace_refusal():
        raise SkipTest(f"cannot make namespaces: {namespace_refusal().strip()}")


def forbid_ptrace():
    """As a container's seccomp profile can. The filter is: load the call's number; if ptrace, fail; else allow."""
    ptrace = {"x86_64": 101, "aarch64": 117}[platform.machine()]
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, ptrace), (0x06, 0, 0, 0x50000 | errno.EPERM), (0x06, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    assert LIBC.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == LIBC.prctl(PR_SET_SECCOMP, 2, program, 0, 0) == 0


# LeakSanitizer needs ptrace itself.
NO_PTRACE = {"preexec_fn": forbid_ptrace, "env": {"LSAN_OPTIONS": "detect_leaks=0"}}


def link_or_copy(source, destination):
    try:
        os.link(os.path.realpath(source), destination)
    except OSError:
        shutil.copy(source, destination)


class Image:
    """A root that anyone may read, with /dotnet, /app and a C library. It has no shell and no other program.

    With PUBLISHED, a folder from `dotnet publish`, that is /app, and RUNTIME may be None.
    """

    def __init__(self, root, runtime, name, published=None):
        self.root = root
        self.name = name
        self.runtime = runtime and Runtime(runtime.major, root / "dotnet")
        self.command = [f"/app/{name}"] if published else ["/dotnet/dotnet", f"/app/{name}.dll"]
        self.dll = root / "app" / f"{name}.dll"
        self.out = root / "out"  # writable by anyone
        root.chmod(0o755)
        skip_aspnet = shutil.ignore_patterns("Microsoft.AspNetCore.App")
        if runtime:
            shutil.copytree(runtime.root, self.runtime.root, copy_function=link_or_copy, ignore=skip_aspnet)
        if published:
            shutil.copytree(published, self.dll.parent, copy_function=link_or_copy)
        else:
            shutil.copytree(target_dll(name).parent, self.dll.parent)
        for folder in ("proc", "dev", "tmp", "out"):
            (root / folder).mkdir()
        self.out.chmod(0o777)

    def add_own_glibc(self):
        """This machine's libraries, as far as the runtime needs them."""
        patterns = ["libhost*.so", "libcoreclr.so", "libSystem.Native.so"]
        programs = [self.root / self.command[0][1:], *(file for name in patterns for file in self.root.rglob(name))]
        listing = subprocess.check_output(["ldd", *programs], text=True)
        # The agent names these two, and glibc's package has them whether or not a program does.
        libc = Path(re.search(r"(/\S+/libc\.so\.6) \(0x", listing)[1])
        listing += "".join(f"{libc.with_name(name)} (0x\n" for name in ("libdl.so.2", "libpthread.so.0"))
        for library in set(re.findall(r"(/\S+) \(0x", listing)):
            # One that was found by a run path goes where the loader looks by default.
            copy = self.root / (
                library[1:] if library.startswith(("/lib", "/usr/lib")) else f"lib/{Path(library).name}"
            )
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copy)

    def add_old_glibc(self):
        if not shutil.which("micromamba"):
            raise SkipTest("glibc 2.28 comes from conda-forge, which needs micromamba")
        if max(int(minor) for minor in re.findall(rb"GLIBC_2\.(\d+)", self.runtime.dotnet.read_bytes())) > 28:
            raise SkipTest("this SDK's `dotnet` launcher needs a glibc newer than 2.28")
        shutil.copytree(fetch("old-glibc") / "lib64", self.root / "lib64", symlinks=True, copy_function=link_or_copy)

    def add_musl(self):
        """Laid out as Alpine is."""
        shutil.copytree(fetch("musl") / "image", self.root, symlinks=True, dirs_exist_ok=True)

    def add_heapwhy(self):
        return Path(shutil.copy(HEAPWHY, self.root / "heapwhy"))

    def sandbox(self, tmp=("--tmpfs", "/tmp")):
        """Goes before a command, to run it in new mount and pid namespaces with the image as a read-only root."""
        need_namespaces()
        sandbox = ["bwrap", "--unshare-pid", "--die-with-parent", "--ro-bind", self.root, "/"]
        return sandbox + ["--proc", "/proc", "--dev", "/dev", *tmp, "--bind", self.out, "/out", "--chdir", "/"]

    def as_user(self, user):
        """Goes before a command inside the image, to run it as USER and without capabilities."""
        if not user:
            return []
        if not (self.root / "as-user").exists():
            source = Path(__file__).with_name("as_user.c")
            subprocess.run(["gcc", "-static", "-o", self.root / "as-user", source], check=True)
        return ["/as-user", user]

    def start(self, launcher, *args, tmp=("--tmpfs", "/tmp"), wrap=(), user=0, env=None):
        """Runs the app as process 1 of its own pid and mount namespaces. The target's pid is the one outside."""
        command = [*wrap, *self.sandbox(tmp), "--as-pid-1", *self.as_user(user), *self.command, *args]
        target = launcher.command(command, env={"TMPDIR": "/tmp", **(env or {})}, runtime=self.runtime)
        assert target.ready[0] == "1"
        [target.pid] = processes.descendants(target.pid)
        return target

    def dump(self, target):
        """A core that the runtime's own createdump writes inside the container, without the mapped files."""
        createdump = "/" / (self.runtime.framework / "createdump").relative_to(self.root)
        command = [*inside(target), createdump, "--withheap", "--name", "/out/core", "1"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=180)
        return self.out / "core"


def inside(target):
    """Goes before a command, to run it as `docker exec` would."""
    return ["nsenter", f"--target={target.pid}", "--mount", "--pid"]


def beside(target, image):
    """Goes before a command, to run it in a sidecar that shares the target's pids and /out, and holds only heapwhy."""
    sidecar = ["nsenter", f"--target={target.pid}", "--pid", "unshare", "--mount-proc"]
    sidecar += ["bwrap", "--ro-bind", HEAPWHY, "/heapwhy", "--ro-bind-try", image.root / "as-user", "/as-user"]
    return sidecar + ["--proc", "/proc", "--dev", "/dev", "--bind", image.out, "/out", "--cap-add", "ALL"]


def signal_heapwhy(process, number):
    """PROCESS is heapwhy, or the wrappers above it, which would not pass a signal on."""
    family = [process.pid, *processes.descendants(process.pid)]
    os.kill(next(pid for pid in family if processes.status(pid).get("Name") == "heapwhy"), number)


@contextlib.contextmanager
def image_of(name, runtime, published=None):
    # Not below pytest's folder, which other users cannot enter.
    with tempfile.TemporaryDirectory(prefix="heapwhy-image-", dir="/var/tmp") as root:
        yield Image(Path(root), runtime, name, published)


def own_memory_group():
    """The folder of this process's memory cgroup, and whether it is of version 1."""
    memberships = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for _, controllers, path in memberships:
        if "memory" in controllers.split(","):
            return Path(f"/sys/fs/cgroup/memory{path}"), True
    return Path(f"/sys/fs/cgroup{memberships[-1][2]}"), False


def has_memory_limit():
    """Whether a cgroup of this process has one."""
    group, is_v1 = own_memory_group()
    files = [folder / ("memory.limit_in_bytes" if is_v1 else "memory.max") for folder in (group, *group.parents)]
    limits = [file.read_text().strip() for file in files if file.exists()]
    return any(limit.isdigit() and int(limit) < 1 << 60 for limit in limits)


class MemoryGroup:
    """A new cgroup below the test's own, so every limit above it still holds. It is named as Docker names them."""

    def __init__(self):
        parent, self.is_v1 = own_memory_group()
        self.container_id = secrets.token_hex(32)
        self.path = parent / f"docker-{self.container_id}.scope"
        self.limit_file = self.path / ("memory.limit_in_bytes" if self.is_v1 else "memory.max")
        try:
            self.path.mkdir()
        except OSError as error:
            raise SkipTest(f"cannot make a cgroup: {error}") from None
        if not self.limit_file.exists():
            self.path.rmdir()
            raise SkipTest(f"{parent} does not hand the memory controller down")
        self.wrap = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', self.path / "cgroup.procs"]

    def used(self):
        return int((self.path / ("memory.usage_in_bytes" if self.is_v1 else "memory.current")).read_text())

    def leave_room(self, size):
        """Sets the limit to SIZE more than is in use, and returns it."""
        self.limit_file.write_text(str(self.used() + size))
        return int(self.limit_file.read_text())

    def kills(self):
        events = (self.path / ("memory.oom_control" if self.is_v1 else "memory.events")).read_text()
        return int(re.search(r"^oom_kill (\d+)", events, re.MULTILINE)[1])

    def close(self):
        wait_until(lambda: not (self.path / "cgroup.procs").read_text(), "the cgroup is empty")
        self.path.rmdir()

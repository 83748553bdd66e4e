"""Boots Debian on an emulated Arm machine, and runs a shell command there as root. It has no network but loopback.

The command runs in a copy of the checkout's tests and their built targets, with that processor's heapwhy as
build/heapwhy. So any end-to-end test can run there. The files that it leaves in /out are brought back. By hand:

    /usr/bin/python3 tests/arm/guest.py aarch64 'pytest tests/e2e/test_roots.py -k net10'

With --relay the command has this program's standard input and output, as with ssh. So that can follow heapwhy's --via.
"""

import argparse
import functools
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPO = HERE.parents[1]

MAJORS = {"aarch64": (6, 8, 9, 10), "armv7": (8,)}
COMPILERS = {"aarch64": "aarch64-linux-gnu-gcc", "armv7": "arm-linux-gnueabihf-gcc"}
# The aarch64 processor signs return addresses, by a method that is quick to emulate.
EMULATORS = {
    "aarch64": ["qemu-system-aarch64", "-machine", "virt", "-cpu", "max,pauth-impdef=on,sve=off,sme=off"],
    "armv7": ["qemu-system-arm", "-machine", "virt,highmem=off", "-cpu", "cortex-a15"],
}
# The guest's clock counts instructions, at 500 million a second. So no time limit there depends on this machine's load.
# It has one processor, since qemu 7.2 does not boot two that way.
CLOCK = ["-icount", "shift=1", "-smp", 1]
WARM_UP = 'pytest --collect-only tests/e2e/inside_arm.py >/dev/null && rm -r "$PWD" /repo'
DISK_SIZE = "8G"
MOST_OUTPUT = 4 << 30


def tool(*words, **options):
    return subprocess.run([str(word) for word in words], check=True, **options)


@functools.cache
def fetch(*what):
    return Path(tool(REPO / "scripts/fetch-arm", *what, stdout=subprocess.PIPE, text=True).stdout.strip())


def system_disk(cpu):
    """An image of the system with its runtimes in /opt. It is kept, and a guest's writes do not reach it."""
    system = fetch("system", cpu)
    runtimes = {major: fetch("runtime", cpu, major) for major in MAJORS[cpu]}
    disk = REPO / f"build/{cpu}/system.ext4"
    if disk.exists() and all(folder.stat().st_mtime < disk.stat().st_mtime for folder in (system, *runtimes.values())):
        return disk
    with tempfile.TemporaryDirectory(dir=disk.parent) as folder:
        root, image = Path(folder, "root"), Path(folder, "image")
        shutil.copytree(system, root, symlinks=True)
        for major, runtime in runtimes.items():
            shutil.copytree(runtime, root / f"opt/dotnet-{major}")
        mke2fs = shutil.which("mke2fs", path=os.environ["PATH"] + ":/usr/sbin")
        tool(mke2fs, "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, image, DISK_SIZE, stdout=subprocess.DEVNULL)
        # Python compiles its library on first use, which is slow here. So this once the guest's writes are kept.
        assert Guest(cpu).boot(image, WARM_UP, folder) == 0
        image.rename(disk)
    return disk


def write_boot_files(cpu, kernel, command, folder):
    """The initramfs. Its /init copies /overlay onto the system."""
    root = folder / "initramfs"
    repo = root / "overlay" / REPO.relative_to("/")  # where the targets' PDBs say that their sources are
    shutil.copytree(kernel / "modules", root / "modules")
    shutil.copy(fetch("system", cpu) / "usr/bin/busybox", root)
    shutil.copy(HERE / "init", root)
    for part in "tests", "bench", "docs", "build/targets":
        shutil.copytree(REPO / part, repo / part, ignore=shutil.ignore_patterns("__pycache__", "oracle", "traceevent"))
    for file in HERE.glob("inside_*.py"):
        shutil.copy(file, repo / "tests/e2e")
    shutil.copy(REPO / "pyproject.toml", repo)
    strip = COMPILERS[cpu].replace("gcc", "strip")
    tool(strip, "--strip-debug", "-o", repo / "build/heapwhy", REPO / f"build/{cpu}/heapwhy")
    tool(COMPILERS[cpu], "-O2", "-D_GNU_SOURCE", "-o", root / "overlay/dotnet", HERE / "dotnet.c")
    (root / "overlay/repo").symlink_to(REPO)
    (root / "overlay/command").write_text(command + "\n")
    names = "\n".join(str(path.relative_to(root)) for path in root.rglob("*"))
    archive = folder / "initramfs.cpio"
    tool("cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-D", root, "-O", archive, input=names.encode())
    return archive


@dataclass(frozen=True)
class Guest:
    cpu: str
    pages: str = "4k"
    machine: str = ""  # of the kernel, if it is not the programs'
    is_relay: bool = False  # the command has our standard input and output, and the console goes to OUT/console

    def run(self, command, out, timeout=None):
        """Returns the command's exit status, and fills the folder OUT. The console goes to standard output."""
        return self.boot(f"{system_disk(self.cpu)},snapshot=on", command, out, timeout)

    def boot(self, disk, command, out, timeout=None):
        machine = self.machine or self.cpu
        kernel = fetch("kernel", machine, self.pages)
        with tempfile.TemporaryDirectory(dir=REPO / "build" / self.cpu) as name:
            folder = Path(name)
            results = folder / "results.tar"
            results.touch()
            os.truncate(results, MOST_OUTPUT)
            words = [*EMULATORS[machine], *CLOCK, "-m", "2G", "-no-reboot", "-nodefaults", "-nic", "none"]
            words += ["-display", "none", "-kernel", kernel / "vmlinuz"]
            if self.is_relay:
                Path(out).mkdir(parents=True, exist_ok=True)
                command = f"exec <>/dev/vport*p1 >&0\n{command}"
                words += ["-serial", f"file:{out}/console", "-chardev", "stdio,id=relay"]
                words += ["-device", "virtio-serial-device", "-device", "virtserialport,chardev=relay"]
            else:
                words += ["-serial", "stdio"]
            words += ["-initrd", write_boot_files(self.cpu, kernel, command, folder)]
            words += ["-append", "console=ttyAMA0 quiet loglevel=3 panic=-1"]
            # The machine numbers its disks from the last.
            for number, file in enumerate([results, disk]):
                words += ["-drive", f"file={file},format=raw,if=none,cache=unsafe,id=disk{number}"]
                words += ["-device", f"virtio-blk-device,drive=disk{number}"]
            stdin = None if self.is_relay else subprocess.DEVNULL
            tool(*words, stdin=stdin, timeout=timeout, env={**os.environ, "TMPDIR": name})
            return unpack(results, Path(out))


def unpack(results, out):
    out.mkdir(parents=True, exist_ok=True)
    (out / "status").unlink(missing_ok=True)
    with tarfile.open(results, "r:") as archive:
        for member in archive:
            if member.isfile():
                with archive.extractfile(member) as source, (out / Path(member.name).name).open("wb") as file:
                    shutil.copyfileobj(source, file)
    assert (out / "status").exists(), "the guest stopped before its command had ended"
    return int((out / "status").read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cpu", choices=MAJORS)
    parser.add_argument("command")
    parser.add_argument("--pages", choices=["4k", "16k"], default="4k")
    parser.add_argument("--machine", choices=MAJORS, default="", help="the kernel's processor, if it is another")
    parser.add_argument("--relay", action="store_true")
    parser.add_argument("--out", help="by default build/CPU/out")
    given = parser.parse_args()
    guest = Guest(given.cpu, given.pages, given.machine, given.relay)
    sys.exit(guest.run(given.command, given.out or REPO / f"build/{given.cpu}/out"))

"""`make dist` with the Arm builds, and --via from its x86-64 tarball to emulated machines."""

import os
import shlex
import signal
import struct
import sys

import pytest
from guest import HERE, system_disk

from harness import Heapwhy, target_dll, wait_until
from recordings import recording
from test_packages import make, output

MOST_SECONDS = 900
pytestmark = pytest.mark.timeout(MOST_SECONDS)

DEBIAN_NAMES = {"x86_64": "amd64", "aarch64": "arm64", "armv7": "armhf"}
ELF_KINDS = {"x86_64": (2, 62), "aarch64": (2, 183), "armv7": (1, 40)}  # the class and the machine


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    make("dist", f"DIST={folder}")
    return folder


def unpack_tarball(dist, cpu, folder):
    [tarball] = dist.glob(f"heapwhy-*-linux-{cpu}.tar.gz")
    output("tar", "--extract", "--file", tarball, "--directory", folder)
    return folder / tarball.name.removesuffix(".tar.gz")


@pytest.mark.parametrize("cpu", DEBIAN_NAMES)
def test_a_package_has_its_own_executable_and_the_others_for_via(dist, cpu, tmp_path):
    [deb] = dist.glob(f"heapwhy_*_{DEBIAN_NAMES[cpu]}.deb")
    assert output("dpkg-deb", "--field", deb, "Architecture") == f"{DEBIAN_NAMES[cpu]}\n"
    output("dpkg-deb", "--extract", deb, tmp_path / "deb")
    tree = unpack_tarball(dist, cpu, tmp_path)
    assert os.access(tree / "bin/heapwhy", os.X_OK) and len(list((tree / "lib/heapwhy").iterdir())) == 2
    for other, kind in ELF_KINDS.items():
        path = "bin/heapwhy" if other == cpu else f"lib/heapwhy/heapwhy-{other}"
        executable = (tree / path).read_bytes()
        assert struct.unpack_from("<4xB13xH", executable) == kind, path
        assert executable == (tmp_path / "deb/usr" / path).read_bytes()
        assert "INTERP" not in output("readelf", "--program-headers", tree / path)


@pytest.mark.parametrize(
    ("cpu", "kernel", "major", "word"),
    [("aarch64", "aarch64", 9, 8), ("armv7", "armv7", 8, 4), ("armv7", "aarch64", 8, 4)],
    ids=["aarch64", "armv7", "armv7-on-aarch64"],
)
def test_an_app_is_launched_through_via_and_viewed_here(dist, tmp_path, cpu, kernel, major, word):
    heapwhy = Heapwhy(tmp_path, unpack_tarball(dist, "x86_64", tmp_path) / "bin/heapwhy")
    system_disk(cpu)  # making it would print into the connection
    relay = [sys.executable, HERE / "guest.py", cpu, "--machine", kernel, "--relay", "--out", tmp_path / "out"]
    via = "--via", shlex.join(map(str, relay)), "--via-timeout", "5m"
    file = tmp_path / "app.heapwhy"
    app = f"/opt/dotnet-{major}/dotnet", target_dll("hoarder")
    env = {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", "")}  # where the guest's files have been downloaded to
    with recording(heapwhy, "run", "-o", file, *via, "--", *app, env=env) as run:

        def wait_for(stream, line):
            wait_until(lambda: stream.lines(line) or run.process.poll() is not None, line, MOST_SECONDS)
            assert stream.lines(line), run.err.text

        wait_for(run.out, "ready")
        run.send("grow 20")
        wait_for(run.out, "grown")
        run.process.send_signal(signal.SIGUSR1)
        wait_for(run.err, "snapshot 1:")
        run.send("exit 7")
        run.end(status=7)

    rows = heapwhy.rows(file)
    assert rows["System.Byte[]"]["count"] >= 20 * 1024
    assert rows["System.Object"]["bytes"] == rows["System.Object"]["count"] * 3 * word
    for kind, function in (
        ("managed", "Hoarder.Hoard.Keep"),
        ("malloc", "coreclr_initialize"),
        ("mmap", "coreclr_initialize"),
    ):
        stacks = heapwhy.json("stacks", file, "--kind", kind, "--top", 0)["stacks"]
        assert any(frame["function"] == function for stack in stacks for frame in stack["frames"]), kind

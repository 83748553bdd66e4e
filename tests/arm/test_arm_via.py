"""--via from the x86-64 tarball of `make dist` to emulated machines."""

import os
import shlex
import signal
import sys

import pytest
from guest import HERE, system_disk

from harness import Heapwhy, target_dll, wait_until
from recordings import recording
from test_packages import make, output

MOST_SECONDS = 900
pytestmark = pytest.mark.timeout(MOST_SECONDS)


@pytest.fixture(scope="module")
def packaged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    make("dist", f"DIST={folder}", "CROSS=aarch64 armv7")
    [tarball] = folder.glob("heapwhy-*-linux-x86_64.tar.gz")
    output("tar", "--extract", "--file", tarball, "--directory", folder)
    return folder / tarball.name.removesuffix(".tar.gz") / "bin/heapwhy"


@pytest.mark.parametrize(
    ("cpu", "kernel", "major", "word"),
    [("aarch64", "aarch64", 9, 8), ("armv7", "armv7", 8, 4), ("armv7", "aarch64", 8, 4)],
    ids=["aarch64", "armv7", "armv7-on-aarch64"],
)
def test_an_app_is_launched_through_via_and_viewed_here(packaged, tmp_path, cpu, kernel, major, word):
    heapwhy = Heapwhy(tmp_path, packaged)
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

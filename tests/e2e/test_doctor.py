"""`doctor`. Each of its answers is held against what the command in question then does."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import isolation
import processes
from harness import LIBC, Heapwhy
from isolation import AS_NOBODY, NO_PTRACE, need_namespaces, need_root
from nodes import Node

ALL = ["snapshots", "allocations", "lines", "events", "cores"]
PTRACE_SEIZE = 0x4206


def troubles(heapwhy, *args, **options):
    """The features that do not simply work, by name."""
    return {row["name"]: row for row in heapwhy.json("doctor", *args, **options)["features"] if row["state"] != "works"}


def states(found):
    return {name: row["state"] for name, row in found.items()}


def recording_warnings(heapwhy, pid, file):
    heapwhy.run("attach", pid, "--duration", "100ms", "-o", file)
    return " ".join(heapwhy.json("timeline", file)["warnings"])


@pytest.fixture
def image(newest):
    with isolation.image_of("allocator", newest) as image:
        image.add_own_glibc()
        yield image


@pytest.mark.sanitized
def test_a_plain_process_is_examined_and_left_as_it_was(heapwhy, start, runtime, tmp_path):
    target = start("allocator", runtime)
    answer = heapwhy.json("doctor", target.pid)
    assert [answer[key] for key in ("pid", "name", "runtime")] == [target.pid, "allocator", runtime.version]
    assert [row["name"] for row in answer["features"]] == ALL
    assert "heapwhy-agent" not in processes.read(f"/proc/{target.pid}/maps")
    assert not list(heapwhy.tmpdir.iterdir())
    limited = runtime.major == 6
    assert states(troubles(heapwhy, target.pid)) == ({"allocations": "limited"} if limited else {})
    assert ("cannot follow lifetimes" in recording_warnings(heapwhy, target.pid, tmp_path / "file")) == limited
    assert states(troubles(heapwhy, target.pid)) == ({"allocations": "limited"} if limited else {})


@pytest.mark.sanitized
def test_under_seccomp_a_core_stands_in(heapwhy, start, newest, tmp_path):
    target = start("allocator", newest)
    found = troubles(heapwhy, target.pid, **NO_PTRACE)
    assert states(found) == {"snapshots": "limited"}
    assert (found["snapshots"]["container"], "--mode dump" in found["snapshots"]["limit"]) == ("heapwhy", True)
    text = heapwhy.run("doctor", target.pid, **NO_PTRACE).stdout
    assert "--security-opt seccomp=unconfined" in text and "seccompProfile: {type: Unconfined}" in text
    assert heapwhy.json("snapshot", target.pid, "-o", tmp_path / "file", **NO_PTRACE)["mode"] == "dump"


def assert_only_events_are_left(heapwhy, pid, **options):
    found = troubles(heapwhy, pid, **options)
    assert states(found) == {"snapshots": "limited", "cores": "fails"}
    assert "--mode events" in found["snapshots"]["limit"]
    heapwhy.fails("heap", pid, "--mode", "dump", says="createdump.*ptrace", advises="--mode events", **options)
    assert heapwhy.json("heap", pid, "--mode", "events", **options)["objects"] > 0
    return found["cores"]


def test_a_filter_on_the_whole_container_stops_createdump_too(heapwhy, start, newest):
    program = "import isolation, os, sys; isolation.forbid_ptrace(); os.execv(sys.argv[1], sys.argv[1:])"
    pid = start("allocator", newest, wrap=[sys.executable, "-c", program], cwd=Path(__file__).parent).pid
    cores = assert_only_events_are_left(heapwhy, pid, **NO_PTRACE)
    assert (cores["container"], cores["docker"]) == ("target", "--security-opt seccomp=unconfined")
    heapwhy.fails("heap", pid, says="ptrace", advises=f"seccomp=unconfined.*heapwhy doctor {pid}", **NO_PTRACE)


def test_a_debugger_stops_createdump_too(heapwhy, start, newest):
    pid = start("allocator", newest).pid
    assert LIBC.ptrace(PTRACE_SEIZE, pid, None, None) == 0
    assert "Detach" in assert_only_events_are_left(heapwhy, pid)["fix"]


def test_what_yamas_higher_scopes_leave_of_cores(heapwhy, start, newest):
    """Only heapwhy is told of the scope, so this shows what it says and not what the kernel does."""
    need_root("mount a tmpfs")
    need_namespaces()

    def cores(pid, scope):
        setting = f"mount -t tmpfs tmpfs $0 && mkdir $0/yama && echo {scope} >$0/yama/ptrace_scope"
        wrap = ["unshare", "--mount", "sh", "-c", f'{setting} && exec "$@"', "/proc/sys/kernel"]
        return troubles(heapwhy, pid, wrap=wrap).get("cores")

    capable = start("allocator", newest).pid
    plain = start("allocator", newest, wrap=["setpriv", "--bounding-set=-sys_ptrace"]).pid
    assert not cores(capable, 2) and not cores(plain, 1)
    assert cores(plain, 2)["container"] == "target" and "SYS_PTRACE" in cores(plain, 2)["docker"]
    assert "ptrace_scope is 3" in cores(capable, 3)["reason"]


def test_with_diagnostics_off_only_snapshots_work(heapwhy, start, newest):
    pid = start("allocator", newest, env={"DOTNET_EnableDiagnostics": 0}).pid
    found = troubles(heapwhy, pid)
    assert states(found) == dict.fromkeys(["allocations", "events", "cores"], "fails")
    assert (found["events"]["container"], found["events"]["docker"]) == ("target", "--env DOTNET_EnableDiagnostics=1")
    assert heapwhy.run("doctor", pid).stdout.count("--env DOTNET_EnableDiagnostics=1") == 1
    assert heapwhy.json("heap", pid)["objects"] > 0
    assert "no diagnostics socket" in heapwhy.run("dump", "collect", "-p", pid, status=None).stderr
    assert troubles(heapwhy, pid, **NO_PTRACE)["snapshots"]["state"] == "fails"


def test_a_missing_pdb_and_a_missing_dac(heapwhy, start, image, tmp_path):
    dac = image.runtime.framework / "libmscordaccore.so"
    for file in dac, image.dll.with_suffix(".pdb"):
        shutil.move(file, tmp_path)
    pid = start(image.dll, image.runtime).pid
    found = troubles(heapwhy, pid)
    assert states(found) == {"snapshots": "limited", "allocations": "limited", "lines": "fails"}
    assert "--dac" in found["snapshots"]["fix"] and "--mode events" in found["snapshots"]["limit"]
    heapwhy.fails("heap", pid, says="DAC", advises="--dac")
    assert heapwhy.json("heap", pid, "--mode", "events")["objects"] > 0
    assert not troubles(heapwhy, pid, "--dac", tmp_path / dac.name, "--symbols", tmp_path)


def test_a_read_only_container_without_tmp(heapwhy, start, image):
    target = image.start(start, tmp=())
    found = troubles(heapwhy, target.pid)
    assert states(found) == dict.fromkeys(["allocations", "events", "cores"], "fails")
    assert found["events"]["docker"] == "--tmpfs /tmp:exec" and "emptyDir" in found["events"]["kubernetes"]
    assert heapwhy.json("heap", target.pid)["objects"] > 0
    assert not troubles(heapwhy, image.start(start).pid)


def test_a_container_that_can_run_nothing_that_it_writes(heapwhy, start, image, tmp_path):
    need_root("mount a tmpfs")
    need_namespaces()
    noexec = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o noexec tmpfs "$0" && exec "$@"', image.root / "tmp"]
    target = image.start(start, tmp=("--bind", image.root / "tmp", "/tmp", "--remount-ro", "/dev"), wrap=noexec)
    found = troubles(heapwhy, target.pid)
    assert states(found) == {"allocations": "limited"} and found["allocations"]["docker"] == "--tmpfs /tmp:exec"
    assert "both writable and executable" in recording_warnings(heapwhy, target.pid, tmp_path / "file")


def test_a_process_that_cannot_be_seen_or_opened(heapwhy, start, newest):
    need_root("be another user")
    node = Node(start, heapwhy)
    assert troubles(heapwhy, wrap=node.wrap)["process"]["docker"].startswith("--pid container:")
    target = node.start("glutton", newest)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        stranger = Heapwhy(Path(folder), shutil.copy(heapwhy.executable, folder))
        found = troubles(stranger, target.pid, **AS_NOBODY)
        assert list(found) == ["process"] and "--cap-add SYS_PTRACE" in found["process"]["docker"]
    heapwhy.fails("doctor", "absent", says="no file, .NET process or container", wrap=node.wrap)
    heapwhy.fails("doctor", 1, says="not a .NET process", wrap=node.wrap)

"""Each fault gets one message that names it, a next step and exit status 1, and an older output file stays."""

import os
import shutil
import struct
from pathlib import Path

import pytest

import isolation
import processes
import stand_in_dac
from harness import LIBC, OlderFile, Runtime, make_core, wait_until

pytestmark = pytest.mark.sanitized

PTRACE_SEIZE = 0x4206
PT_LOAD = 1


@pytest.fixture(scope="module")
def target(start_shared, newest):
    return start_shared("longlist", newest, 500_000)


@pytest.fixture(scope="module")
def core(target, shared_path):
    return make_core(target, "heap", shared_path / "heap.core")


@pytest.fixture(params=["process", "core"])
def source(request):
    return request.getfixturevalue("target").pid if request.param == "process" else request.getfixturevalue("core")


@pytest.fixture
def refused(heapwhy, target, older):
    def refused(source, *args, **expected):
        result = heapwhy.fails("snapshot", source, "-o", older.path, *args, **expected)
        older.assert_untouched()
        assert processes.runs_free(target.pid)
        return result

    return refused


def loaded_segments(core):
    """The offset in the file and the size of each."""
    with core.open("rb") as file:
        table, entry_size, count = struct.unpack("<32xQ14xHH", file.read(58))
        file.seek(table)
        entries = [struct.unpack("<I4xQ16xQ16x", file.read(entry_size)) for _ in range(count)]
    return [(offset, size) for kind, offset, size in entries if kind == PT_LOAD and size]


def test_cut_off_core(refused, core, tmp_path):
    cut = Path(shutil.copy(core, tmp_path))
    largest_offset, largest_size = max(loaded_segments(core), key=lambda segment: segment[1])
    size = core.stat().st_size
    for length in sorted([size // 2, largest_offset + largest_size // 2, 100_000, 4096, 100, 20], reverse=True):
        os.truncate(cut, length)
        refused(cut, says="cut (off|short)|truncated")


def test_core_without_a_heap(refused, start, runtime, tmp_path):
    core = make_core(start("longlist", runtime, 100_000), "normal", tmp_path / "mini.core")
    refused(core, says="heap", advises="withheap|full|DOTNET_DbgMiniDumpType")


def test_core_of_a_process_that_is_not_dotnet(refused, start, tmp_path):
    refused(make_core(start.command(["cat"], ready=None), "gcore", tmp_path / "cat.core"), says=r"\.NET")


def test_process_that_is_not_dotnet(refused, start):
    other = start.command(["cat"], ready=None)
    refused(other.pid, says=rf"{other.pid}.*\.NET", advises="heapwhy ps")
    assert other.ask("echo") == "echo"


def test_process_that_has_exited(refused, start, newest):
    gone = start("longlist", newest, 1)
    gone.process.kill()
    wait_until(lambda: processes.threads(gone.pid) == [gone.pid] and processes.has_ended(gone.pid), "it is a zombie")
    refused(gone.pid, says="exit")
    gone.process.wait()
    refused(gone.pid, says=str(gone.pid), advises="heapwhy ps")


def test_dac_of_another_version(refused, source, newest):
    other = Runtime.get(8 if newest.major != 8 else 9)
    refused(source, "--dac", other.framework / "libmscordaccore.so", says="version|build|match", advises="--dac")


def test_dac_that_does_not_exist(refused, source, tmp_path):
    refused(source, "--dac", tmp_path / "absent.so", says="absent.so")


def test_dac_that_is_something_else(refused, source, newest):
    refused(source, "--dac", newest.framework / "System.Runtime.dll", says="System.Runtime.dll", advises="--dac")
    refused(source, "--dac", newest.framework / "libclrjit.so", says="libclrjit.so|DAC", advises="--dac")


def test_runtime_without_its_dac(heapwhy, refused, start, newest, tmp_path):
    with isolation.image_of("longlist", newest) as image:
        (image.runtime.framework / "libmscordaccore.so").unlink()
        trimmed = start(image.dll, image.runtime, 1000)
        refused(trimmed.pid, says="libmscordaccore.so", advises="--dac")
        rows = heapwhy.rows(trimmed.pid, "--dac", newest.framework / "libmscordaccore.so")
        assert rows["LongList.Node"]["count"] == 1000


@pytest.mark.parametrize("fault", ["crash_on_load", "crash_on_create", "crash_on_query"])
def test_dac_that_crashes(refused, source, newest, fault, tmp_path):
    refused(source, "--dac", stand_in_dac.build(fault, newest, tmp_path), says="DAC.*crash")


def test_dac_that_refuses(refused, source, newest, tmp_path):
    refused(source, "--dac", stand_in_dac.build("refuse", newest, tmp_path), says="DAC")


@pytest.mark.parametrize("fault", ["hang_on_load", "hang_on_create"])
def test_dac_that_hangs(refused, target, newest, fault, tmp_path):
    dac = stand_in_dac.build(fault, newest, tmp_path)
    refused(target.pid, "--dac", dac, env={"HEAPWHY_DAC_TIMEOUT": "1"}, timeout=30, says="DAC.*(answer|hang|hung|time)")


def test_hanging_dac_ends_with_heapwhy(heapwhy, target, newest, older, tmp_path):
    dac = stand_in_dac.build("hang_on_load", newest, tmp_path)
    with stand_in_dac.hanging(heapwhy, target.pid, "--dac", dac) as (process, host):
        assert processes.status(host)["NoNewPrivs"] == "1"
        assert "0" not in processes.status(host)["Uid"].split()
        process.kill()
        wait_until(lambda: processes.has_ended(host), "the DAC's host has ended")


def test_process_of_another_user(heapwhy, target, newest):
    isolation.need_root("run heapwhy as another user")
    with isolation.image_of("longlist", newest) as image:
        older = OlderFile(image.out)
        options = {"executable": image.add_heapwhy(), "cwd": "/", **isolation.AS_NOBODY}
        heapwhy.fails("snapshot", target.pid, "-o", older.path, says="permi|denied", advises="root|sudo", **options)
        older.assert_untouched()


def test_root_without_the_ptrace_capability(refused, start, newest):
    """As in a container that was started without it."""
    isolation.need_root("drop a capability")
    other = start("longlist", newest, 1)
    refused(other.pid, wrap=["setpriv", "--bounding-set=-sys_ptrace"], says="permi|denied", advises="SYS_PTRACE")


def test_process_that_a_debugger_holds(refused, start, newest):
    debugged = start("longlist", newest, 1)
    assert LIBC.ptrace(PTRACE_SEIZE, debugged.pid, None, None) == 0
    result = refused(debugged.pid, says="trac|debug")
    assert str(os.getpid()) in result.stderr
    assert "t" not in map(processes.state, processes.threads(debugged.pid))


@pytest.mark.parametrize("mode", ["copy", "stream"])
def test_max_pause_too_short(refused, start, newest, mode):
    large = start("longlist", newest, 2_000_000)
    refused(large.pid, "--mode", mode, "--max-pause", "1ms", says="longer than 1 ms", advises="--max-pause")
    assert processes.runs_free(large.pid)


def test_full_disk(heapwhy, start, source, tmp_path):
    isolation.need_namespaces()
    script = 'mount -t tmpfs -o size=16k small "$0" && echo ready && exec cat'
    holder = start.command(["unshare", "--mount", "sh", "-c", script, tmp_path])
    older = OlderFile(Path(f"/proc/{holder.pid}/root{tmp_path}"))
    enter = ["nsenter", f"--target={holder.pid}", "--mount"]
    heapwhy.fails("snapshot", source, "-o", tmp_path / older.path.name, wrap=enter, says="no space")
    older.assert_untouched()


def test_full_device(heapwhy, target):
    heapwhy.fails("snapshot", target.pid, "-o", "/dev/full", says="no space")


def test_no_room_for_the_stream(refused, target):
    limit = ["prlimit", f"--fsize={8 << 20}"]
    refused(target.pid, "--mode", "stream", wrap=limit, says="too large")

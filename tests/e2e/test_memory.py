"""`memory`: the ledger, against the kernel, glibc and the GC, and against memory of a known kind and size."""

import contextlib
import json
import re
import shutil
import tempfile
from pathlib import Path

import pytest

import isolation
from harness import REPO, SEGMENTS_GC, SERVER_GC, Runtime, fetch, make_core, target_dll

MIB = 1 << 20
# Nothing is compiled again in the background, so memory stands still between two looks.
STILL = {"DOTNET_TieredCompilation": 0}


def ledger(heapwhy, source, *args):
    """The answer, and its rows by name. They must add up."""
    answer = heapwhy.json("memory", source, *args)
    rows = {row["name"]: row["resident"] for row in answer["rows"]}
    assert sum(rows.values()) == answer["resident"]
    assert min(rows.values()) >= 0
    for part, row in (("live", "live"), ("dead", "dead"), ("free", "free"), ("unused", "committed but unused")):
        assert sum(generation[part] for generation in answer["generations"]) == rows[f"GC heap: {row}"]
    return answer, rows


def kernel_resident(pid):
    return int(re.search(r"^Rss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)[1]) * 1024


def assert_explained(heapwhy, pid):
    answer, rows = ledger(heapwhy, pid)
    assert rows["unexplained"] < 0.03 * answer["resident"]
    for name in ("GC heap: live", "GC bookkeeping", "loader heaps", "JIT code", "thread stacks", "malloc: in use"):
        assert rows[name] > 0, name
    assert rows["assemblies"] > 5 * MIB and rows["native libraries"] > 5 * MIB
    assert rows["mapped files"] + rows["shared memory"] < 0.03 * answer["resident"]
    assert rows["heapwhy agent"] == 0
    return answer


def take(target, *lines):
    for line in lines:
        assert target.ask(line) == "done"


def test_a_web_service_is_explained(heapwhy, start, runtime):
    assert_explained(heapwhy, start("webapi", runtime).pid)


@pytest.mark.slow
@pytest.mark.parametrize(
    "env", [{}, SERVER_GC, SEGMENTS_GC, {"DOTNET_EnableWriteXorExecute": 0}], ids=["plain", "server", "segments", "rwx"]
)
def test_a_busy_web_service_is_explained(heapwhy, start, runtime, env):
    if env is SEGMENTS_GC and runtime.major == 6:
        pytest.skip(".NET 6 has only segments")
    assert_explained(heapwhy, start("webapi", runtime, "--demo", env=env).pid)


@pytest.mark.slow
def test_powershell_is_explained(heapwhy, start, tmp_path):
    env = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": 1, "HOME": tmp_path, "POWERSHELL_TELEMETRY_OPTOUT": 1}
    env["POWERSHELL_UPDATECHECK"] = "Off"
    script = "$kept = Get-Command | ConvertTo-Json -Depth 1 -WarningAction Ignore; 'ready'; Start-Sleep 600"
    dll = next(fetch("powershell").rglob("unix/pwsh.dll"))
    target = start(dll, Runtime.get(10), "-NoProfile", "-NonInteractive", "-Command", script, env=env)
    assert_explained(heapwhy, target.pid)


def test_each_kind_of_memory_goes_to_its_row(heapwhy, start, newest):
    target = start("footprint", newest, env=STILL)
    take(target, "live 1")
    _, before = ledger(heapwhy, target.pid)
    take(target, "live 20", "untouched 64", "malloc 40", "fragments 72", "crumbs 4", "stack 12", "mmap 16", "read 32")
    take(target, "file 8", "dead 24")
    size, free = map(int, target.ask("mallinfo").split())
    least = kernel_resident(target.pid)
    answer, after = ledger(heapwhy, target.pid, "--top", "0")
    assert least - MIB <= answer["resident"] <= kernel_resident(target.pid) + MIB
    assert answer["warnings"] == []

    grown = {name: (after[name] - before[name]) / MIB for name in after}
    expected = {"GC heap: live": 20, "malloc: in use": 40 + 72 + 4, "malloc: free but kept": 72 + 4}
    expected |= {"GC heap: dead": 24, "thread stacks": 12, "unexplained": 16, "mapped files": 8}
    assert grown == pytest.approx({name: expected.get(name, 0) for name in after}, abs=3)
    assert answer["objects_not_resident"] == pytest.approx(64 * MIB, abs=3 * MIB)
    assert 40 * MIB <= answer["malloc_mapped"] < 44 * MIB

    arenas = answer["arenas"]
    assert arenas[0]["name"] != "main" and arenas[0]["free"] == pytest.approx(72 * MIB, abs=MIB)
    assert sum(arena["size"] for arena in arenas) == pytest.approx(size, abs=MIB / 2)
    assert sum(arena["size"] - arena["in_use"] for arena in arenas) == pytest.approx(free, abs=MIB)
    largest = {mapping["row"]: mapping for mapping in reversed(answer["mappings"])}
    assert largest["unexplained"]["resident"] == pytest.approx(16 * MIB, abs=MIB)
    assert largest["mapped files"]["name"].endswith("/footprint.data")


def test_each_snapshot_of_a_recording_has_its_ledger(heapwhy, start, newest, tmp_path):
    target = start("footprint", newest, env={**STILL, "MALLOC_ARENA_MAX": 1, "DOTNET_GCHeapHardLimit": "C800000"})
    limit = int(target.ask("limit"))
    first = heapwhy.snapshot(target.pid, tmp_path / "first").read_bytes()
    take(target, "malloc 40")
    both = tmp_path / "both"
    both.write_bytes(first + heapwhy.snapshot(target.pid, tmp_path / "second", "--redact").read_bytes())
    target.stop()

    _, before = ledger(heapwhy, f"{both}:1")
    answer, after = ledger(heapwhy, both, "--top", "1")
    assert after["malloc: in use"] - before["malloc: in use"] == pytest.approx(40 * MIB, abs=MIB)
    assert [arena["name"] for arena in answer["arenas"]] == ["main"]
    assert len(answer["mappings"]) == 1
    assert (answer["gc_hard_limit"], answer["gc_hard_limit_source"]) == (limit, "environment")
    csv = heapwhy.run("memory", both, "--csv").stdout.splitlines()
    assert csv[0] == "name,resident,change,snapshot_1,snapshot_2"
    earlier = {name: before.get(name, 0) for name in after}
    assert csv[1:] == [f"{name},{size},{size - earlier[name]},{earlier[name]},{size}" for name, size in after.items()]
    assert re.search(r"MiB +[\d.]+ .*\+\d\d\.\d MiB.* malloc: in use\n", heapwhy.run("memory", both).stdout)


def test_the_hard_limit_of_a_runtimeconfig(heapwhy, start, newest, tmp_path):
    app = shutil.copytree(target_dll("footprint").parent, tmp_path / "app")
    config = json.loads((app / "footprint.runtimeconfig.json").read_text())
    config["runtimeOptions"]["configProperties"]["System.GC.HeapHardLimitPercent"] = 10
    (app / "footprint.runtimeconfig.json").write_text(json.dumps(config))
    target = start(app / "footprint.dll", newest)
    answer, _ = ledger(heapwhy, target.pid)
    assert answer["gc_hard_limit"] == pytest.approx(int(target.ask("limit")), abs=MIB)
    assert answer["gc_hard_limit_source"] == "runtimeconfig"


def test_a_container(heapwhy, start, newest, tmp_path):
    with contextlib.closing(isolation.MemoryGroup()) as group, contextlib.ExitStack() as stack:
        limit = group.leave_room(512 * MIB)
        shared = stack.enter_context(tempfile.NamedTemporaryFile(dir="/dev/shm"))
        cached = stack.enter_context(tempfile.NamedTemporaryFile(dir="/var/tmp"))
        target = start("footprint", newest, wrap=group.wrap)
        stack.callback(target.stop)
        script = f"""
for path, size in ({shared.name!r}, 30), ({cached.name!r}, 20):
    open(path, "wb").write(bytes(size << 20))
kept = b"x" * (50 << 20)
print("ready", flush=True)
input()"""
        other = start.command([*group.wrap, "/usr/bin/python3", "-c", script])
        stack.callback(other.stop)
        gc_limit = int(target.ask("limit"))
        file = heapwhy.snapshot(target.pid, tmp_path / "file")
        used = group.used()

    answer, _ = ledger(heapwhy, file)
    container = answer["container"]
    rows = {row["name"]: row["bytes"] for row in container["rows"]}
    assert sum(rows.values()) == container["used"] == pytest.approx(used, abs=8 * MIB)
    assert container["limit"] == limit
    assert rows["tmpfs"] == pytest.approx(30 * MIB, abs=3 * MIB)
    assert rows["page cache"] >= 19 * MIB
    assert 48 * MIB < rows["other processes"] < 64 * MIB
    assert rows["this process: private"] > 2 * MIB
    assert [(process["pid"], process["bytes"] > 48 * MIB) for process in container["processes"]] == [(other.pid, True)]
    assert any(mount["path"] == "/dev/shm" and mount["bytes"] >= 30 * MIB for mount in container["tmpfs"])
    assert (answer["gc_hard_limit"], answer["gc_hard_limit_source"]) == (gc_limit, "container")
    assert re.search(r"The container uses .* of 51\d\.\d MiB", heapwhy.run("memory", file).stdout)


def test_the_agent_has_its_own_row(heapwhy, start, newest, tmp_path):
    target = start("footprint", newest)
    with heapwhy.popen("attach", target.pid, "-o", tmp_path / "recording") as recorder:
        try:
            assert any(line.startswith(b"recording") for line in recorder.stderr)
            take(target, "crumbs 4")
            answer, rows = ledger(heapwhy, target.pid)
        finally:
            recorder.terminate()
            recorder.communicate(timeout=60)
    assert rows["heapwhy agent"] > 0
    assert rows["shared memory"] == 0
    assert rows["unexplained"] < 0.03 * answer["resident"]


def test_sources_without_residency_say_so(heapwhy, start, newest, tmp_path):
    target = start("footprint", newest)
    core = make_core(target, "heap", tmp_path / "core")
    for source, reason in ((core, "a core has no residency"), (REPO / "tests/fixtures/format-1.heapwhy", "without")):
        answer = heapwhy.json("memory", source)
        assert (answer["resident"], answer["rows"], answer["container"]) == (None, [], None)
        assert any(reason in warning for warning in answer["warnings"])
    assert "no residency" in heapwhy.run("memory", target.pid, "--mode", "dump", status=2).stderr

"""Runs in the guest, beside the end-to-end tests: what those cannot ask of an emulated or a 32-bit machine.

Each file that goes to /out has the answers that were given here beside it, for test_arm.py to compare.
"""

import csv
import json
import shutil
import signal
import struct
import time
from pathlib import Path

import pytest

import test_agent
from harness import REPO, make_core, target_dll
from native_programs import tool
from recordings import allocated_by, await_ticks, recording
from test_doctor import states, troubles
from test_native import (
    CALLS,
    MIB,
    Account,
    assert_mixed_stacks,
    assert_mmap_family,
    attach_and_call,
    folder,  # noqa: F401
    run_interop,
)
from test_threads import parse_stack_report
from why_answers import findings_of

IS_32_BIT = struct.calcsize("P") == 4
only_32_bit = pytest.mark.skipif(not IS_32_BIT, reason="it is about armv7")
only_64_bit = pytest.mark.skipif(IS_32_BIT, reason="it is about aarch64")


def wait_slowly(condition, run):
    """Asking often would take the emulator's time from the target. pytest's timeout ends it."""
    while not condition():
        assert run.process.poll() is None, run.err.text
        time.sleep(1)


def hand_over(heapwhy, file, *questions):
    kept = Path(shutil.copy(file, "/out"))
    answers = [
        (words, heapwhy.json(words[0], kept.name, *words[1:], cwd="/out")) for words in map(str.split, questions)
    ]
    Path(f"{kept}.json").write_text(json.dumps(answers))


def test_a_snapshot_has_known_counts(heapwhy, start, runtime, tmp_path):
    file = heapwhy.snapshot(start("longlist", runtime, 5000).pid, tmp_path / f"list-{runtime.major}.heapwhy")
    rows = heapwhy.rows(file)
    assert any("forced a GC" in warning for warning in heapwhy.json("heap", file)["warnings"]) == IS_32_BIT
    size = 3 * struct.calcsize("P")
    assert [rows["LongList.Node"][key] for key in ("count", "bytes", "retained")] == [5000, 5000 * size, 5001 * size]
    assert rows["LongList.Tail"]["count"] == 1
    root = "static head" if IS_32_BIT else "static LongList.Program.head"
    assert root in heapwhy.run("paths", file, "--type", "LongList.Tail").stdout
    hand_over(
        heapwhy, file, "heap --top 0", "paths --type LongList.Tail", "refs --type LongList.Node", "dominators", "why"
    )


def test_why_names_the_holder(heapwhy, start, runtime):
    target = start("leaks", runtime, "event")
    answer = heapwhy.json("why", target.pid, "--duration", "30s", timeout=280)
    titles = [finding["title"] for finding in findings_of(answer)]
    assert answer["verdict"] == "leak" and "Changed" in titles[0], titles
    assert IS_32_BIT or titles[0].endswith("Leaks.Prices.Changed holds subscriptions of Leaks.PriceTag.OnPriceChanged")


def assert_native_stacks(heapwhy, file):
    if IS_32_BIT:
        # Its C library has no unwind table for strndup(), which assert_mixed_stacks() counts on.
        assert_mmap_family(Account(heapwhy, file, "mmap"))
        assert Account(heapwhy, file, "malloc").live("Interop.Program.HGlobal") == pytest.approx(26 * MIB, rel=0.01)
    else:
        assert_mixed_stacks(heapwhy, file)


def test_all_of_the_memory_of_an_app_is_handed_over(heapwhy, newest, folder, tmp_path):  # noqa: F811
    file = tmp_path / "app.heapwhy"
    run_interop(heapwhy, newest, folder, file, [*CALLS, "Managed"])
    assert_native_stacks(heapwhy, file)
    kinds = [f"stacks --kind {kind} --top 0" for kind in ("managed", "malloc", "mmap")]
    hand_over(heapwhy, file, *kinds, "stacks --kind malloc --view top-down", "timeline", "memory")


@only_32_bit
def test_attach_gives_native_stacks(heapwhy, start, newest, folder, tmp_path):  # noqa: F811
    file = tmp_path / "attach.heapwhy"
    target = start("interop", newest, env={"LD_LIBRARY_PATH": folder})
    assert target.ask("Bind") == "done"
    attach_and_call(heapwhy, target, file, CALLS)
    assert_native_stacks(heapwhy, file)


def test_attach_gives_managed_stacks_and_a_snapshot(heapwhy, start, newest, tmp_path):
    file = tmp_path / "attach.heapwhy"
    target = start("hoarder", newest)
    with recording(heapwhy, "attach", target.pid, "-o", file) as attach:
        attach.begun()
        assert target.ask("grow 20") == "grown"
        attach.snapshot(1)
        attach.end(signal.SIGINT)
    assert allocated_by(heapwhy, file) == pytest.approx(20 * MIB, rel=0.3)
    assert heapwhy.rows(file)["System.Byte[]"]["count"] >= 20 * 1024
    assert target.ask("more") == "got more"


def test_a_snapshot_during_a_recording(heapwhy, newest, tmp_path):
    file = tmp_path / "both.heapwhy"
    with recording(heapwhy, "run", "-o", file, "--", newest.dotnet, target_dll("longlist"), 5000) as run:
        run.app_pid()
        run.snapshot(1)
        run.process.stdin.close()
        run.end()
    assert heapwhy.rows(file)["LongList.Node"]["count"] == 5000


def own_functions(stack):
    frames = [frame for frame in stack["frames"] if frame["assembly"] in ("callbacks", "librelay.so")]
    return [frame["function"].removeprefix("Callbacks.").removeprefix("Program.") for frame in frames]


def record_callbacks(heapwhy, runtime, tmp_path, *flags, env=None):
    tool("gcc", "-g", "-O2", *flags, "-shared", "-fPIC", "-o", tmp_path / "librelay.so", REPO / "tests/arm/relay.c")
    file = tmp_path / "callbacks.heapwhy"
    command = [runtime.dotnet, target_dll("callbacks")]
    env = {"LD_LIBRARY_PATH": str(tmp_path), **(env or {})}
    with recording(heapwhy, "run", "--exact", "-o", file, "--", *command, env=env) as run:
        wait_slowly(lambda: run.out.lines("done"), run)
        # An exit waits only a few seconds for the recorder, which here takes longer to name what it has.
        await_ticks(file, 3)
        run.process.stdin.close()
        run.end()
    return file


@pytest.mark.parametrize(
    ("flag", "tiers"), [("-fomit-frame-pointer", "0"), ("-fno-omit-frame-pointer", "1")], ids=["optimised", "plain"]
)
def test_native_frames_between_managed_ones(heapwhy, runtime, tmp_path, flag, tiers):
    file = record_callbacks(heapwhy, runtime, tmp_path, flag, env={"DOTNET_TieredCompilation": tiers})
    through_c = ["CalledBack", "pass_on", "relay", "ThroughC", "Main"]
    stacks = Account(heapwhy, file, "managed").stacks
    if IS_32_BIT and flag == "-fno-omit-frame-pointer":
        # The caller of pass_on() is found through r7, which the callback has put away in an unknown place.
        through_c.remove("relay")
        [frames] = [stack["frames"] for stack in stacks if stack["type"] == "Callbacks.InCallback"]
        assert [frame["function"] for frame in frames[1:3]] == ["pass_on", "<unresolved>"]
    expected = {
        "Callbacks.InCallback": [through_c],
        "Callbacks.InInitializer": [["Late..cctor", "ThroughTheRuntime", "Main"]],
        "Callbacks.InHandler": [["Handle", "Main"]],
        "Callbacks.BelowSpill": [["Spill", "PassWide", "Main"]],
    }
    found = {name: [own_functions(stack) for stack in stacks if stack["type"] == name] for name in expected}
    # Some runtimes call a handler as if its own method had.
    if found["Callbacks.InHandler"] == [["Handle", "Handle", "Main"]]:
        found["Callbacks.InHandler"][0].pop(0)
    assert found == expected
    block = Account(heapwhy, file, "malloc").largest_through("keep_block")
    assert (own_functions(block), block["live_bytes"]) == (["keep_block", *through_c], 40 * MIB)


def test_exact_counts_equal_the_programs_own(heapwhy, runtime, tmp_path):
    each, file = 5000, tmp_path / "exact.heapwhy"
    own_bytes, _ = test_agent.run(heapwhy, runtime, file, [f"count {each}", "collect"], "--exact")
    found = test_agent.under(test_agent.stacks(heapwhy, file, "--cost", "allocated"), "AllocateCounted")
    if IS_32_BIT:
        # The program's own figure includes the fillers with which the GC aligns these objects to 8 bytes.
        lengths = [*(i % 700 for i in range(0, each, 100)), 20_000]
        own_bytes = test_agent.THREADS * (each * 11 // 10 * 28 + sum(12 + 8 * length for length in lengths))
    assert test_agent.total(found, "allocated_bytes") == int(own_bytes)
    counted = [stack for stack in found if stack["type"] == "Allocator.Counted"]
    kept = test_agent.THREADS * each // 10
    assert [test_agent.total(counted, key) for key in ("allocated_count", "live_count")] == [11 * kept, kept]


def test_counters(heapwhy, start, runtime, tmp_path):
    file = tmp_path / "counter.csv"
    pid = start("meters", runtime).pid

    def has_values():
        rows = list(csv.reader(file.read_text().splitlines())) if file.exists() else []
        has_stock = any(row[1:3] + row[4:] == ["Shop", "stock[colour=red;size=L]", "7"] for row in rows)
        return has_stock and any(row[1:2] == ["System.Runtime"] for row in rows)

    with recording(heapwhy, "counters", "collect", "-p", pid, "--counters", "Shop,System.Runtime", "-o", file) as run:
        wait_slowly(has_values, run)


def test_a_trace_has_the_busy_method(heapwhy, start, runtime, tmp_path):
    file = tmp_path / f"cpu-{runtime.major}.nettrace"
    pid = start("cpu", runtime, "mixed").pid
    heapwhy.run("trace", "collect", "-p", pid, "-o", file, "--duration", "3s")
    rows = {row["function"]: row for row in heapwhy.json("stacks", file, "--kind", "cpu", "--top", 0)["rows"]}
    assert rows["Cpu.Work.Compute"]["self_seconds"] > 0 and rows["Cpu.Work.Compute"]["file"].endswith("cpu/Program.cs")
    hand_over(heapwhy, file, "events --top 0", "stacks --kind cpu --top 1")


def test_stack_report(heapwhy, start, runtime):
    stacks = parse_stack_report(heapwhy.run("stack", "report", "-p", start("blocked", runtime, "starve").pid).stdout)
    assert sum("  blocked!Blocked.Starvation.Connect()" in frames for frames in stacks.values()) == 3


@only_64_bit
def test_a_core_is_handed_over_as_a_recording(heapwhy, start, newest, tmp_path):
    core = make_core(start("blocked", newest, "waits"), "heap", tmp_path / "core")
    file = heapwhy.snapshot(core, tmp_path / "core.heapwhy")
    assert heapwhy.json("threads", file)["findings"][0]["kind"] == "deadlock"
    hand_over(heapwhy, file, "threads --top 0", "heap --top 0")


@only_32_bit
def test_what_needs_a_walk_of_the_heap_is_refused(heapwhy, start, newest, older, tmp_path):
    target = start("longlist", newest, 10)
    for option, value in ("--mode", "dump"), ("--mode", "copy"), ("--max-pause", "1s"):
        words = "snapshot", target.pid, "-o", older.path, option, value
        heapwhy.fails(*words, says="32-bit", advises=f"Without {option}")
    older.assert_untouched()
    heapwhy.fails("threads", target.pid, says="32-bit", advises="stack report")
    heapwhy.fails("memory", target.pid, says="32-bit", advises="heapwhy run")
    heapwhy.fails("heap", make_core(target, "normal", tmp_path / "core"), says="32-bit", advises="snapshot PID")
    found = troubles(heapwhy, target.pid)
    assert states(found) == {"snapshots": "limited", "cores": "limited"}
    assert "from heap events" in found["snapshots"]["limit"]
    deaf = start("longlist", newest, 10, env={"DOTNET_EnableDiagnostics": "0"})
    refusal = heapwhy.fails("heap", deaf.pid, says="32-bit", advises="no diagnostics socket.*restart it without")
    assert "need no socket" not in refusal.stderr
    assert states(troubles(heapwhy, deaf.pid))["snapshots"] == "fails"

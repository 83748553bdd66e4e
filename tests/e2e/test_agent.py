"""Managed allocations through the agent: amounts, lines, lifetimes, the join with snapshots, and doing no harm."""

import re
import signal
from pathlib import Path

import pytest

from harness import REPO, SERVER_GC, target_dll, wait_until
from recordings import PATIENCE, recording

SOURCE = (REPO / "tests/targets/allocator/Program.cs").read_text().splitlines()
THREADS = 4


def line_of(label):
    return next(number for number, line in enumerate(SOURCE, 1) if line.endswith(f"// line: {label}"))


def run(heapwhy, runtime, file, commands, *options, env=None):
    """Records the target from its start to its exit, and returns its answers."""
    script = file.with_suffix(".in")
    script.write_text("".join(f"{command}\n" for command in commands))
    with script.open() as stdin:
        command = [runtime.dotnet, target_dll("allocator")]
        result = heapwhy.run("run", "-o", file, *options, "--", *command, stdin=stdin, env=env)
    return result.stdout.splitlines()[1:]


def stacks(heapwhy, source, *options):
    return heapwhy.json("stacks", source, "--kind", "managed", "--top", 0, *options)


def under(answer, function):
    name = f"Allocator.Program.{function}"
    return [stack for stack in answer["stacks"] if any(frame["function"] == name for frame in stack["frames"])]


def total(found, key):
    return sum(stack[key] for stack in found)


def places(stack):
    return [(frame["function"].removeprefix("Allocator.Program."), frame.get("line")) for frame in stack["frames"]]


@pytest.mark.parametrize("gc", [{}, pytest.param(SERVER_GC, marks=pytest.mark.slow)], ids=["workstation", "server"])
def test_exact_counts_equal_the_programs_own_on_four_threads(heapwhy, runtime, tmp_path, gc):
    each, file = 200_000, tmp_path / "exact.heapwhy"
    own_bytes, _ = run(heapwhy, runtime, file, [f"count {each}", "collect"], "--exact", env=gc)

    everything = stacks(heapwhy, file, "--cost", "allocated")
    assert not everything.get("estimated")
    assert total(under(everything, "AllocateCounted"), "allocated_bytes") == int(own_bytes)

    counted = under(stacks(heapwhy, file, "--cost", "allocated", "--type", "Counted"), "AllocateCounted")
    at = {label: [s for s in counted if places(s)[0][1] == line_of(label)] for label in ("counted", "kept")}
    assert total(at["counted"], "allocated_count") == THREADS * each
    assert total(at["counted"], "live_count") == 0
    assert total(at["kept"], "allocated_count") == total(at["kept"], "live_count") == THREADS * each // 10
    assert total(at["kept"], "live_bytes") == THREADS * each // 10 * 32
    large = under(stacks(heapwhy, file, "--type", "Allocator.Cell[]"), "AllocateCounted")
    assert total(large, "live_count") == THREADS * each // 50_000


def test_a_sampled_leak_has_its_size_and_its_lines(heapwhy, runtime, tmp_path):
    file = tmp_path / "sampled.heapwhy"
    run(heapwhy, runtime, file, ["leak 200", "collect"])
    answer = stacks(heapwhy, file)
    assert answer["estimated"]
    assert any("favours" in warning for warning in answer["warnings"]) == (runtime.major < 10)
    first = answer["stacks"][0]
    assert places(first)[:2] == [("LeakOne", line_of("leak")), ("LeakMegabytes", line_of("caller"))]
    assert places(first)[-1][0] == "Main"
    # 2,000 samples have a standard error of 2.2%.
    assert total(under(answer, "LeakOne"), "live_bytes") == pytest.approx(200e6, rel=0.1)
    garbage = stacks(heapwhy, file, "--cost", "allocated", "--type", "Garbage")["stacks"]
    assert total(garbage, "allocated_bytes") == pytest.approx(350e6, rel=0.1)
    # Without handles, a sample that a background GC frees can take a newer object for itself.
    assert total(garbage, "live_bytes") <= (2e6 if runtime.major == 6 else 0)
    assert total(garbage, "temporary_count") > 0.5 * total(garbage, "allocated_count")


@pytest.mark.slow
def test_estimates_of_50_megabytes_are_unbiased_and_mostly_within_10_percent(heapwhy, newest, tmp_path):
    errors, bounds = [], []
    for _ in range(20):
        run(heapwhy, newest, tmp_path / "leak.heapwhy", ["leak 50", "collect"])
        first = stacks(heapwhy, tmp_path / "leak.heapwhy")["stacks"][0]
        errors.append(first["live_bytes"] / 50e6 - 1)
        bounds.append(first["error"])
    assert abs(sum(errors)) / len(errors) < 0.04
    assert sum(abs(error) <= 0.1 for error in errors) >= 17
    assert all(0.07 < bound < 0.11 for bound in bounds)


def test_lifetimes_hold_through_background_gcs(heapwhy, runtime, tmp_path):
    file = tmp_path / "background.heapwhy"
    background_gcs, _ = run(heapwhy, runtime, file, ["turn-over 400", "collect"])
    assert int(background_gcs) > 0
    live = {name: total(stacks(heapwhy, file, "--type", name)["stacks"], "live_bytes") for name in ("Leaked", "Mortal")}
    assert live == {"Leaked": pytest.approx(40e6, rel=0.25), "Mortal": pytest.approx(24e6, rel=0.3)}


def test_stacks_have_every_frame_that_the_runtime_reports(heapwhy, runtime, tmp_path):
    file = tmp_path / "json.heapwhy"
    run(heapwhy, runtime, file, ["json 12000"], "--exact", "--no-native")
    ticks = heapwhy.json("timeline", file)["ticks"]
    checked, faulty = (
        max(tick.get(f"heapwhy/{name}") or 0 for tick in ticks) for name in ("stacks-checked", "stacks-lacking-a-frame")
    )
    assert checked > 500
    assert faulty <= 0.01 * checked
    found = stacks(heapwhy, file, "--cost", "allocated", "--type", "Allocator.Line")["stacks"]
    whole = [
        stack for stack in found if places(stack)[-1][0] == "Main" and places(stack)[-2][0] == "Allocator.Work.Json"
    ]
    assert total(whole, "allocated_count") >= 0.99 * 12000 * 20


def test_a_stack_that_is_too_deep_keeps_its_innermost_frames(heapwhy, newest, tmp_path):
    file = tmp_path / "deep.heapwhy"
    run(heapwhy, newest, file, ["deep 400", "deep 2000", "collect"])
    found = under(stacks(heapwhy, file), "LeakOne")
    assert {places(stack)[-1][0] for stack in found} == {"Main", "<truncated>"}
    whole = next(stack for stack in found if places(stack)[-1][0] == "Main")
    assert [name for name, _ in places(whole)].count("Descend") == 401


def test_a_new_leak_is_named_after_the_tables_have_filled(heapwhy, newest, tmp_path):
    file = tmp_path / "full.heapwhy"
    run(heapwhy, newest, file, ["branch 18", "leak 20", "collect"])
    answer = heapwhy.json("stacks", file, "--type", "Leaked")
    assert any("tables filled up" in warning for warning in answer["warnings"])
    assert places(answer["stacks"][0])[0] == ("LeakOne", line_of("leak"))


@pytest.mark.parametrize("options", [[], ["--exact"]], ids=["sampled", "exact"])
def test_a_snapshot_knows_where_its_objects_came_from(heapwhy, runtime, tmp_path, options):
    file = tmp_path / "joined.heapwhy"
    with recording(heapwhy, "run", *options, "-o", file, "--", runtime.dotnet, target_dll("allocator")) as recorder:
        recorder.begun()
        recorder.send("leak 20")
        recorder.out.expect("leaked")
        recorder.snapshot(1)
        recorder.send("exit")
        recorder.end()
    assert "not where it took them to be" not in recorder.err.text
    found = stacks(heapwhy, f"{file}:1", "--type", "Leaked")["stacks"]
    assert {places(stack)[0] for stack in found} == {("LeakOne", line_of("leak"))}
    assert total(found, "live_bytes") == (20e6 if options else pytest.approx(20e6, rel=0.3))
    if options:
        address = heapwhy.json("objects", file, "--type", "Leaked")["rows"][0]["address"]
        assert f"Program.cs:{line_of('leak')}" in heapwhy.run("object", file, address).stdout


def attach_while(heapwhy, target, file, commands, *options):
    with recording(heapwhy, "attach", target.pid, "-o", file, *options) as recorder:
        recorder.begun()
        for command in commands:
            target.ask(command)
        recorder.end(signal.SIGINT)


def test_attach_follows_lifetimes_or_says_that_it_cannot(heapwhy, start, runtime, tmp_path):
    target, file = start("allocator", runtime), tmp_path / "attached.heapwhy"
    target.ask("leak 30")
    attach_while(heapwhy, target, file, ["leak 100", "collect"])
    answer = stacks(heapwhy, file, "--cost", "allocated", "--type", "Leaked")
    assert total(answer["stacks"], "allocated_bytes") == pytest.approx(100e6, rel=0.15)
    assert any("cannot follow lifetimes" in warning for warning in answer["warnings"]) == (runtime.major == 6)
    if runtime.major > 6:
        assert total(answer["stacks"], "live_bytes") == total(answer["stacks"], "allocated_bytes")


def agent_mappings(pid):
    return set(re.findall(r" (\d+) +\S*(libheapwhy|heapwhy-agent)", Path(f"/proc/{pid}/maps").read_text()))


def await_progress(target):
    before = [int(count) for count in target.ask("progress").split()]

    def all_moved():
        return all(int(count) > old for count, old in zip(target.ask("progress").split(), before, strict=True))

    wait_until(all_moved, "every thread of the target has gone on", PATIENCE)


@pytest.mark.parametrize("cycles", [3, pytest.param(100, marks=[pytest.mark.slow, pytest.mark.timeout(900)])])
def test_attaching_again_and_again_does_no_harm(heapwhy, start, runtime, tmp_path, cycles):
    """The target loads and unloads code, starts threads and processes, throws, and uses native memory throughout."""
    target, file = start("allocator", runtime), tmp_path / "cycle.heapwhy"
    target.ask("bustle")
    for cycle in range(cycles):
        with recording(heapwhy, "attach", target.pid, "-o", file) as recorder:
            recorder.begun()
            await_progress(target)
            if cycle % 3 == 1:
                recorder.end(signal.SIGKILL, status=-signal.SIGKILL)
                continue
            recorder.end(signal.SIGINT)
        assert "agent" not in recorder.err.text
        assert stacks(heapwhy, file, "--cost", "allocated")["stacks"]
    await_progress(target)
    assert len(agent_mappings(target.pid)) == 2
    target.send("exit")
    assert target.process.wait(PATIENCE) == 0


def test_it_works_beside_another_profiler(heapwhy, start, runtime, tmp_path):
    library, file = tmp_path / "libother.so", tmp_path / "beside.heapwhy"
    start.command(
        ["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("other_profiler.c")], ready=None
    ).process.wait()
    other = {
        "CORECLR_ENABLE_PROFILING": "1",
        "CORECLR_PROFILER": "{11111111-2222-3333-4444-555555555555}",
        "CORECLR_PROFILER_PATH": str(library),
    }
    lines = run(heapwhy, runtime, file, ["leak 10", "collect"], "--exact", env=other)
    assert "the other profiler saw a GC" in lines
    assert total(stacks(heapwhy, file, "--type", "Leaked")["stacks"], "live_bytes") == 10e6

    target = start("allocator", runtime, env=other)
    with recording(heapwhy, "attach", target.pid, "-o", file) as recorder:
        recorder.begun()
        target.send("leak 20")
        target.send("collect")
        target.expect("the other profiler saw a GC")
        target.expect("collected")
        recorder.end(signal.SIGINT)
    assert "agent" not in recorder.err.text
    assert under(stacks(heapwhy, file, "--cost", "allocated"), "LeakOne")

"""Managed allocations through the agent: amounts, lines, lifetimes, the join with snapshots, and doing no harm."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

import isolation
from harness import REPO, SERVER_GC, Heapwhy, fetch, target_dll, wait_until
from recordings import PATIENCE, await_ticks, recording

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


def checked_and_faulty(heapwhy, file):
    ticks = heapwhy.json("timeline", file)["ticks"]
    names = "stacks-checked", "stacks-lacking-a-frame"
    return [max(tick.get(f"heapwhy/{name}") or 0 for tick in ticks) for name in names]


def test_a_method_that_is_in_a_pinvoke_is_not_taken_for_missing(heapwhy, newest, tmp_path):
    """A web service's start calls malloc that way some hundreds of times, and allocates little else."""
    file = tmp_path / "start.heapwhy"
    with recording(heapwhy, "run", "-o", file, "--", newest.dotnet, target_dll("webapi")) as launch:
        launch.app_pid()
        launch.end(signal.SIGTERM)
    checked, faulty = checked_and_faulty(heapwhy, file)
    assert faulty < checked / 2


def test_stacks_have_every_frame_that_the_runtime_reports(heapwhy, runtime, tmp_path):
    file = tmp_path / "json.heapwhy"
    run(heapwhy, runtime, file, ["json 12000"], "--exact", "--no-native")
    checked, faulty = checked_and_faulty(heapwhy, file)
    assert checked > 500
    assert faulty <= 0.01 * checked
    found = stacks(heapwhy, file, "--cost", "allocated", "--type", "Allocator.Line")["stacks"]
    whole = [
        stack for stack in found if places(stack)[-1][0] == "Main" and places(stack)[-2][0] == "Allocator.Work.Json"
    ]
    assert total(whole, "allocated_count") >= 0.99 * 12000 * 20


def test_sampled_stacks_are_whole_too(heapwhy, newest, tmp_path):
    """Only such a walk reuses the frames of the one before."""
    file = tmp_path / "json.heapwhy"
    run(heapwhy, newest, file, ["json 40000"])
    found = stacks(heapwhy, file, "--cost", "allocated", "--type", "Allocator.Line")["stacks"]
    whole = [stack for stack in found if [name for name, _ in places(stack)[-2:]] == ["Allocator.Work.Json", "Main"]]
    assert total(whole, "allocated_bytes") >= 0.9 * total(found, "allocated_bytes") > 0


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
@pytest.mark.every_runtime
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


def attach_while(heapwhy, target, file, commands, **popen):
    with recording(heapwhy, "attach", target.pid, "-o", file, **popen) as recorder:
        recorder.begun()
        for command in commands:
            target.ask(command)
        recorder.end(signal.SIGINT)


@pytest.mark.every_runtime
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


def compile_c(name, output, *options):
    subprocess.run(["cc", *options, "-o", output, Path(__file__).with_name(name)], check=True)


def test_holding_up_an_exit_does_not_turn_it_into_a_crash(heapwhy, tmp_path):
    compile_c("late_fault.c", tmp_path / "late_fault", "-pthread")
    heapwhy.run("run", "-o", tmp_path / "late.heapwhy", "--", tmp_path / "late_fault", status=7)


@pytest.fixture(scope="module")
def odd_host(tmp_path_factory):
    program = tmp_path_factory.mktemp("odd") / "odd_host"
    compile_c("odd_host.c", program, "-pthread")
    return program


def hosting(runtime):
    return [next(runtime.root.glob("host/fxr/*/libhostfxr.so")), runtime.dotnet, target_dll("allocator")]


def test_the_agents_thread_takes_no_signal_of_the_programs(heapwhy, odd_host, tmp_path):
    heapwhy.run("run", "-o", tmp_path / "signal.heapwhy", "--", odd_host, status=7)


@pytest.mark.slow
def test_exact_counts_hold_with_more_threads_than_walkers(heapwhy, odd_host, tmp_path):
    file = tmp_path / "crowd.heapwhy"
    heapwhy.run("run", "--exact", "-o", file, "--", odd_host, "crowd", status=7)
    found = heapwhy.json("stacks", file, "--kind", "malloc", "--cost", "allocated", "--top", 0)["stacks"]
    own = [stack for stack in found if stack["frames"][0]["function"] == "allocate_in_crowd"]
    assert (total(own, "allocated_count"), total(own, "live_bytes")) == (500 * 10000 * 2, 0)


def test_a_runtime_that_starts_in_a_forked_child_does_without_the_agent(heapwhy, newest, odd_host, tmp_path):
    with recording(heapwhy, "run", "-o", tmp_path / "fork.heapwhy", "--", odd_host, "fork", *hosting(newest)) as launch:
        launch.err.expect("warning: the agent could not be used: the runtime did not load it")
        launch.send("exit")
        launch.end(status=7)


def test_an_app_that_replaces_itself_gives_a_warning(heapwhy, newest, odd_host, tmp_path):
    file = tmp_path / "exec.heapwhy"
    with recording(heapwhy, "run", "-o", file, "--", odd_host, "exec", *hosting(newest)) as launch:
        launch.app_pid()
        await_ticks(file)
        launch.send("exit")
        launch.err.expect("warning: the process replaced itself")
        launch.end(signal.SIGTERM, status=128 + signal.SIGTERM)


def test_attach_after_an_exact_recording_has_ended(heapwhy, newest, tmp_path):
    file = tmp_path / "after.heapwhy"
    command = [newest.dotnet, target_dll("allocator")]
    with recording(heapwhy, "run", "--exact", "-o", tmp_path / "exact.heapwhy", "--", *command) as launch:
        pid = launch.app_pid()
        launch.process.kill()
        launch.process.wait()
        with recording(heapwhy, "attach", pid, "-o", file) as attach:
            attach.begun()
            launch.send("leak 20")
            launch.out.expect("leaked")
            attach.end(signal.SIGINT)
    assert places(stacks(heapwhy, file, "--type", "Leaked")["stacks"][0])[0] == ("LeakOne", line_of("leak"))


def test_a_second_app_is_named_as_not_recorded(heapwhy, newest, tmp_path):
    both = ["sh", "-c", 'exec 3<&0; "$@" <&3 & "$@"; wait', "sh", newest.dotnet, target_dll("allocator")]
    with recording(heapwhy, "run", "-o", tmp_path / "two.heapwhy", "--", *both) as launch:
        other = launch.err.expect(r"warning: the command also started allocator \(pid (\d+)\)")[1]
        wait_until(lambda: len(launch.out.lines("ready")) == 2, "both have started", PATIENCE)
        launch.process.stdin.close()
        launch.end()
    assert launch.err.expect(r"Wrote .* \(pid (\d+)\)")[1] != other


@pytest.mark.slow
def test_powershell_is_recorded_and_not_the_tool_that_starts_it(heapwhy, tmp_path):
    file, quiet = tmp_path / "pwsh.heapwhy", {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    script = '$kept = 1..20000 | % { "x$_" * 50 }; [GC]::GetTotalAllocatedBytes()'
    command = [fetch("powershell") / "pwsh", "-NoProfile", "-Command", script]
    own_bytes = int(heapwhy.run("run", "-o", file, "--", *command, env=quiet).stdout)
    found = stacks(heapwhy, file, "--cost", "allocated")["stacks"]
    assert total(found, "allocated_bytes") == pytest.approx(own_bytes, rel=0.2)


def test_it_works_beside_another_profiler(heapwhy, start, runtime, tmp_path):
    library, file = tmp_path / "libother.so", tmp_path / "beside.heapwhy"
    compile_c("other_profiler.c", library, "-shared", "-fPIC")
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


def assert_recorded_by_agent(heapwhy, file):
    answer = stacks(heapwhy, file, "--type", "Leaked")
    assert not any("agent" in warning for warning in answer["warnings"])
    assert places(answer["stacks"][0])[0] == ("LeakOne", line_of("leak"))
    assert heapwhy.json("stacks", file, "--kind", "malloc", "--cost", "allocated")["stacks"]


@pytest.mark.parametrize("libc", ["own", "old"])
def test_in_a_container(heapwhy, start, newest, tmp_path, libc):
    with isolation.image_of("allocator", newest) as image:
        image.add_old_glibc() if libc == "old" else image.add_own_glibc()
        image.add_heapwhy()
        target = image.start(start)
        attach_while(heapwhy, target, tmp_path / "host.heapwhy", ["leak 20", "json 500"])
        assert_recorded_by_agent(heapwhy, tmp_path / "host.heapwhy")
        assert not list(Path(f"/proc/{target.pid}/root/tmp").glob("*heapwhy*"))

        # Its root is read-only, so the agent has to be preloaded from memory.
        (tmp_path / "commands").write_text("leak 20\n")
        with (tmp_path / "commands").open() as stdin:
            options = {"wrap": isolation.inside(target), "stdin": stdin, "env": {"TMPDIR": "/tmp"}}
            command = ["/dotnet/dotnet", "/app/allocator.dll"]
            Heapwhy(tmp_path, "/heapwhy").run("run", "-o", "/out/inside.heapwhy", "--", *command, **options)
        assert_recorded_by_agent(heapwhy, image.out / "inside.heapwhy")


def test_a_target_of_another_user(heapwhy, start, newest, tmp_path):
    isolation.need_root("start a process as another user")
    with isolation.image_of("allocator", newest) as image:
        target = start(image.dll, image.runtime, env={"TMPDIR": image.out}, cwd="/", **isolation.AS_NOBODY)
        attach_while(heapwhy, target, tmp_path / "other.heapwhy", ["leak 20", "json 500"])
        assert_recorded_by_agent(heapwhy, tmp_path / "other.heapwhy")


@pytest.mark.parametrize("how", ["run", "attach"])
def test_where_the_agent_cannot_load_allocations_come_from_events(heapwhy, start, newest, tmp_path, how):
    file = tmp_path / "events.heapwhy"
    if how == "attach":
        no_room_for_the_agent = ["prlimit", "--fsize=30000"]
        attach_while(heapwhy, start("allocator", newest), file, ["leak 20"], wrap=no_room_for_the_agent)
    else:
        command = ["env", "--ignore-environment", newest.dotnet, target_dll("allocator")]
        with recording(heapwhy, "run", "-o", file, "--", *command) as recorder:
            recorder.begun()
            recorder.send("leak 20")
            recorder.out.expect("leaked")
            recorder.end(signal.SIGTERM, status=128 + signal.SIGTERM)
    answer = stacks(heapwhy, file, "--cost", "allocated", "--type", "Leaked")
    assert any("the agent could not be used" in warning for warning in answer["warnings"])
    assert places(answer["stacks"][0])[0] == ("LeakOne", line_of("leak"))

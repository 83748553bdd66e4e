"""What a recording takes from outside the process: readings, GCs, and with --no-agent the allocations."""

import contextlib
import os
import signal
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import processes
from harness import REPO, SERVER_GC, Runtime, wait_until
from isolation import MemoryGroup
from recordings import PATIENCE, await_ticks, recording

MIB = 1 << 20
SMALL_GEN0 = {"DOTNET_GCgen0size": "400000"}  # 4 MiB, so that there are many GCs
SOURCE = (REPO / "tests/targets/movers/Program.cs").read_text().splitlines()


@contextlib.contextmanager
def attached(heapwhy, target, file, *args, **popen):
    with recording(heapwhy, "attach", target.pid, "-o", file, *args, **popen) as recorder:
        recorder.begun()
        yield recorder
        recorder.end(signal.SIGINT)


def latest(heapwhy, file):
    return {series["name"]: series["last"] for series in heapwhy.json("timeline", file)["series"]}


def await_reading(heapwhy, file, name, least=0):
    def has_come():
        await_ticks(file, 1)
        return latest(heapwhy, file).get(name, -1) >= least

    wait_until(has_come, f"{name} is read", PATIENCE)


def warnings(heapwhy, file):
    return "\n".join(heapwhy.json("timeline", file)["warnings"])


def gcs_so_far(target):
    """By generation, and their pauses in seconds where the runtime tells."""
    gen0, gen1, gen2, *paused = map(float, target.ask("gcs").split())
    return [gen0 - gen1, gen1 - gen2, gen2], sum(paused) / 1000


def check_gcs_and_readings(heapwhy, target, file):
    with attached(heapwhy, target, file, "--no-agent"):
        await_reading(heapwhy, file, "assemblies")
        before, paused_before = gcs_so_far(target)
        for command in "open 50", "collect 1", "churn 0.3", "collect sweep", "churn 0.5", "collect compact":
            assert target.ask(command) == "done"
        after, paused_after = gcs_so_far(target)
        await_reading(heapwhy, file, "sockets", 50)
    timeline = heapwhy.json("timeline", file, "--top", 0)
    gcs, gc = timeline["gcs"], timeline["gc"]
    assert [gc[f"gen{n}"] for n in range(3)] == [b - a for a, b in zip(before, after, strict=True)]
    assert {"induced", "allocation"} <= {one["reason"] for one in gcs}
    assert (gcs[0]["generation"], gcs[0]["kind"], gcs[0]["reason"]) == (1, "blocking", "induced")
    assert all(one["pause_seconds"] > 0 and 0 < one["seconds"] < timeline["ticks"][-1]["seconds"] for one in gcs)
    if paused_after:
        assert gc["pause_seconds"] == pytest.approx(paused_after - paused_before, rel=0.5)

    last = latest(heapwhy, file)
    status = dict(line.split(":") for line in Path(f"/proc/{target.pid}/status").read_text().splitlines())
    assert last["resident"] == pytest.approx(int(status["VmRSS"].split()[0]) * 1024, rel=0.2)
    assert last["peak_resident"] >= last["resident"] > last["anonymous"] > last["loh"] and last["heap"] > 0
    assert 50 <= last["sockets"] <= 56 and last["descriptors"] > last["sockets"] + 3
    assert last["threads"] > 3 and last["assemblies"] > 3
    assert last["loh"] == pytest.approx(40 * 96_000, rel=0.5) and last["poh"] >= 200 * 88
    assert last["heap_committed"] > 0 and last["gen1"] + last["gen2"] > 20_000 * 24
    assert "System.Runtime/threadpool-queue-length" in last
    assert "missing" not in warnings(heapwhy, file)
    return gc


@pytest.mark.sanitized
def test_gcs_and_readings(heapwhy, start, newest, tmp_path):
    gc = check_gcs_and_readings(heapwhy, start("movers", newest, env=SMALL_GEN0), tmp_path / "file")
    assert 0 < gc["background"] < gc["gen2"]


@pytest.mark.slow
@pytest.mark.parametrize("env", [{}, SERVER_GC], ids=["workstation", "server"])
def test_gcs_and_readings_everywhere(heapwhy, start, runtime, env, tmp_path):
    check_gcs_and_readings(heapwhy, start("movers", runtime, env={**SMALL_GEN0, **env}), tmp_path / "file")


@pytest.mark.slow
def test_requests_are_counted(heapwhy, start, runtime, tmp_path):
    target, file = start("webapi", runtime), tmp_path / "file"
    with attached(heapwhy, target, file):
        await_reading(heapwhy, file, "Microsoft.AspNetCore.Hosting/total-requests")
        for _ in range(5):
            with contextlib.suppress(urllib.error.HTTPError):
                urllib.request.urlopen(f"http://127.0.0.1:{target.ready[1]}/absent").close()
        await_reading(heapwhy, file, "Microsoft.AspNetCore.Hosting/total-requests", 5)
    assert latest(heapwhy, file)["Microsoft.AspNetCore.Hosting/total-requests"] == 5


def test_a_container_without_a_socket_still_has_its_memory_read(heapwhy, start, newest, tmp_path):
    file = tmp_path / "file"
    with contextlib.closing(MemoryGroup()) as group:
        target = start("movers", newest, env={"DOTNET_EnableDiagnostics": "0"}, wrap=group.wrap)
        try:
            limit = group.leave_room(500 * MIB)
            with attached(heapwhy, target, file):
                await_ticks(file, 3)
            used = group.used()
        finally:
            target.stop()
    last = latest(heapwhy, file)
    assert last["limit"] == limit and last["anonymous"] / 2 < last["container"] <= used * 1.1
    assert "heap" not in last
    assert "GCs and counters are missing" in warnings(heapwhy, file) and "socket" in warnings(heapwhy, file)


@pytest.mark.slow
def test_a_stopped_target_does_not_hold_up_the_recording(heapwhy, start, newest, tmp_path):
    target, file = start("movers", newest), tmp_path / "file"
    with attached(heapwhy, target, file, "--track-objects") as recorder:
        recorder.snapshot(1)
        os.kill(target.pid, signal.SIGSTOP)
        await_ticks(file)
    os.kill(target.pid, signal.SIGCONT)
    assert target.ask("collect compact") == "done"
    target.process.stdin.close()
    assert target.process.wait(PATIENCE) == 0


def test_a_stopped_recorder_does_not_keep_the_target_from_exiting(heapwhy, start, newest, tmp_path):
    """A runtime flushes its sessions as it exits, and waits for a socket that is full."""
    target, file = start("movers", newest), tmp_path / "file"
    with recording(heapwhy, "attach", target.pid, "-o", file, "--no-agent") as recorder:
        recorder.begun()
        await_ticks(file)
        os.killpg(recorder.process.pid, signal.SIGSTOP)
        assert target.ask("allocate 1000") == "done"
        target.process.stdin.close()
        assert target.process.wait(20) == 0
        os.killpg(recorder.process.pid, signal.SIGCONT)
        recorder.end()


@pytest.mark.slow
def test_the_recording_goes_on_after_the_recorder_was_stopped(heapwhy, start, runtime, tmp_path):
    target, file = start("movers", runtime), tmp_path / "file"
    with attached(heapwhy, target, file, "--no-agent") as recorder:
        await_reading(heapwhy, file, "assemblies")
        guards = processes.descendants(recorder.process.pid)
        os.killpg(recorder.process.pid, signal.SIGSTOP)
        assert target.ask("allocate 100") == "done"
        wait_until(lambda: all(map(processes.has_ended, guards)), "the sessions are cut", PATIENCE)
        os.killpg(recorder.process.pid, signal.SIGCONT)
        await_ticks(file, 3)
        assert target.ask("open 50") == target.ask("collect compact") == "done"
        await_reading(heapwhy, file, "sockets", 50)
    timeline = heapwhy.json("timeline", file, "--top", 0)
    assert (timeline["gcs"][-1]["reason"], timeline["gcs"][-1]["generation"]) == ("induced", 2)
    assert any(tick["assemblies"] for tick in timeline["ticks"][-2:])
    assert "session was cut" in warnings(heapwhy, file)


def test_heap_events_name_their_types_during_a_recording(heapwhy, start, newest, tmp_path):
    target, file = start("movers", newest), tmp_path / "file"
    with attached(heapwhy, target, file):
        await_reading(heapwhy, file, "assemblies")
        for _ in range(2):
            assert heapwhy.rows(target.pid, "--mode", "events")["Movers.Owned"]["count"] == 1000


@pytest.mark.slow
def test_dotnet_6_gets_its_counters_only_once_it_is_old_enough(heapwhy, start, tmp_path):
    before, file = time.monotonic(), tmp_path / "file"
    target = start("movers", Runtime.get(6))
    with attached(heapwhy, target, file):
        await_reading(heapwhy, file, "assemblies")
        assert time.monotonic() - before > 9


def line_of(word):
    return next(number for number, line in enumerate(SOURCE, 1) if line.endswith(f"// line of {word}"))


@pytest.mark.sanitized
def test_allocations_without_the_agent(heapwhy, start, runtime, tmp_path):
    target, file = start("movers", runtime), tmp_path / "file"
    with attached(heapwhy, target, file, "--no-agent"):
        await_ticks(file)  # so that the code which allocates is newer than the first list of methods
        assert target.ask("allocate 300") == "done"
    for name, size, word, function in [
        ("Movers.Small", 24, "Small", "AllocateSmall"),
        ("Movers.Outer<System.Int64>+Inner", 48, "Inner", "AllocateNested"),
    ]:
        answer = heapwhy.json("stacks", file, "--cost", "allocated", "--type", name, "--top", 0)
        stacks = answer["stacks"]
        assert sum(stack["allocated_bytes"] for stack in stacks) == pytest.approx(300 * MIB, rel=0.1)
        assert sum(stack["allocated_count"] for stack in stacks) == pytest.approx(300 * MIB / size, rel=0.1)
        frames = stacks[0]["frames"]
        assert (frames[0]["function"], frames[0]["line"]) == (f"Movers.Program.{function}", line_of(word))
        functions = [frame["function"] for frame in frames]
        assert "<unresolved>" not in functions and any(name.endswith(".ForEach") for name in functions)
        assert answer["estimated"]
        assert any("without the agent" in warning for warning in answer["warnings"])
        assert any("has no bound" in warning for warning in answer["warnings"]) == (runtime.major < 10)


def test_types_without_the_agent_are_named_by_the_dac_that_was_given(heapwhy, start, newest, tmp_path):
    target, file, dac = start("movers", newest), tmp_path / "file", tmp_path / "dac"
    dac.write_text("no DAC")
    with attached(heapwhy, target, file, "--no-agent", "--dac", dac):
        await_ticks(file)
        assert target.ask("allocate 30") == "done"
    assert "no DAC could read" in warnings(heapwhy, file)


@pytest.mark.slow
def test_code_that_first_ran_just_before_the_exit_is_named(heapwhy, start, runtime, tmp_path):
    target, file = start("movers", runtime), tmp_path / "file"
    with recording(heapwhy, "attach", target.pid, "-o", file, "--no-agent") as recorder:
        recorder.begun()
        await_ticks(file)
        target.send("allocate 20")
        target.process.stdin.close()
        recorder.end()
    stacks = heapwhy.json("stacks", file, "--cost", "allocated", "--type", "Movers.Small")["stacks"]
    functions = [frame["function"] for frame in stacks[0]["frames"]]
    assert "<unresolved>" not in functions and any(name.endswith(".ForEach") for name in functions)

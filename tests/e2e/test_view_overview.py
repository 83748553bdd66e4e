"""The page's overview, and `view` of a running process."""

import concurrent.futures
import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import processes
from browser import viewing, walk
from gluttons import Container, await_kill
from harness import REPO, target_dll, wait_until
from native_programs import line_of
from recordings import PATIENCE, await_ticks, recording

HOSTILE_FILE = "<img src=x onerror=alert(1)>"


def record_serializers(heapwhy, runtime, folder, *args):
    file = folder / f"serializers{''.join(args)}"
    (folder / "invoice.xml").write_text("<invoice><Number>1</Number></invoice>")
    command = [runtime.dotnet, target_dll("serializers"), "invoice.xml", *args]
    with recording(heapwhy, "run", "--cwd", folder, "-o", file, "--", *command) as run:
        run.app_pid()
        run.begun()
        for number in range(1, 5):
            time.sleep(3.5 if number > 1 else 0)
            run.snapshot(number)
        await_ticks(file, 1)
        run.end(signal.SIGTERM, status=128 + signal.SIGTERM)
    return file


@pytest.fixture(scope="module")
def serializers(heapwhy, newest, shared_path):
    return record_serializers(heapwhy, newest, shared_path)


def live_of(server):
    return server.ask("sources")["sources"][-1]["live"]


def test_scenario_a_and_its_time_range(heapwhy, serializers):
    with viewing(heapwhy, serializers) as server:
        walk(
            server.url, "overview.scenarioA", line=line_of(REPO / "tests/targets/serializers/Program.cs", "serializer")
        )


@pytest.mark.sanitized
def test_merged_ticks_keep_the_ends_and_the_peaks(heapwhy, serializers):
    whole = heapwhy.json("timeline", serializers)
    merged = heapwhy.json("timeline", serializers, "--points", 5)
    assert (len(merged["ticks"]), merged["ticks_merged"]) == (5, len(whole["ticks"]))
    assert (merged["ticks"][0], merged["ticks"][-1]) == (whole["ticks"][0], whole["ticks"][-1])
    for name in "resident", "System.Runtime/cpu-usage", "gc_pause":
        assert max(tick[name] or 0 for tick in merged["ticks"]) == max(tick[name] or 0 for tick in whole["ticks"])
    sizes = {tick["seconds"]: (tick["resident"], tick["live_malloc"]) for tick in whole["ticks"]}
    assert all(sizes[tick["seconds"]] == (tick["resident"], tick["live_malloc"]) for tick in merged["ticks"])
    assert heapwhy.json("timeline", serializers, "--points", 1000) == whole
    assert len(heapwhy.json("timeline", serializers, "--by", "function", "--points", 1)["ticks"]) == 3


@pytest.mark.slow
def test_scenario_a_is_flat_after_the_fix(heapwhy, newest, tmp_path):
    with viewing(heapwhy, record_serializers(heapwhy, newest, tmp_path, "fixed")) as server:
        walk(server.url, "overview.scenarioAFixed")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("wrk"), reason="there is no wrk on PATH")
def test_scenario_b_in_the_counters(heapwhy, start, newest, tmp_path):
    service, file = start("webapi", newest, env={"DOTNET_PROCESSOR_COUNT": 1}), tmp_path / "file"
    with recording(heapwhy, "attach", service.pid, "-o", file) as attach:
        attach.begun()
        await_ticks(file, 3)
        load = ["wrk", "-t1", "-c32", "-d60s", f"http://127.0.0.1:{service.ready[1]}/blocking-threads"]
        with subprocess.Popen(load, stdout=subprocess.DEVNULL) as wrk:
            try:
                await_ticks(file, 10)
                attach.end(signal.SIGTERM)
            finally:
                wrk.kill()
                service.process.kill()
    with viewing(heapwhy, file) as server:
        walk(server.url, "overview.blockedThreadsShowInTheCounters")


@pytest.mark.slow
def test_two_files_are_compared(heapwhy, start, newest, tmp_path):
    target = start("workforce", newest)
    target.ask("400")
    before = heapwhy.snapshot(target.pid, tmp_path / "before")
    target.ask("600")
    with viewing(heapwhy, before, heapwhy.snapshot(target.pid, tmp_path / "after")) as server:
        walk(server.url, "overview.twoFilesAreCompared")


def hostile_glutton(folder):
    original = target_dll("glutton")
    dll = shutil.copytree(original.parent, folder / "hostile") / original.name
    dll.write_bytes(dll.read_bytes().replace(b"\0Pantry\0", b"\0<img/>\0"))
    return dll


def test_live_until_the_kill(heapwhy, start, newest, tmp_path):
    file = tmp_path / HOSTILE_FILE
    with contextlib.closing(Container(start, newest, 256)) as group:
        target = group.glutton(hostile_glutton(tmp_path))
        with viewing(heapwhy, target.pid, "-o", file) as server, concurrent.futures.ThreadPoolExecutor() as pool:
            group.fill(target, "large", 0.4)
            walking = pool.submit(walk, server.url, "overview.liveUntilTheKill", file=str(file), holder="<img/>.Loaves")
            wait_until(lambda: walking.done() or server.view.err.lines("snapshot 2:"), "two snapshots", 4 * PATIENCE)
            target.send("flood large 80")
            await_kill(target)
            walking.result()
            assert server.send("/api/snapshot", "POST")[0] == 422
    assert heapwhy.json("why", file)["findings"][0]["kind"] == "oom-kill"


@pytest.mark.slow
def test_a_snapshot_that_fails_says_why(heapwhy, start, newest, tmp_path):
    target = start("longlist", newest, 2_000_000)
    with viewing(heapwhy, target.pid, "--max-pause", "1ms", cwd=tmp_path) as server:
        walk(server.url, "overview.aSnapshotThatFailsSaysWhy")
    assert processes.runs_free(target.pid)


@pytest.mark.sanitized
def test_ctrl_c_ends_the_recording_and_leaves_the_process(heapwhy, start, newest, tmp_path):
    target = start("glutton", newest)
    with recording(heapwhy, "view", target.pid, cwd=tmp_path) as view:
        view.out.expect("http://")
        view.snapshot(1)
        os.killpg(view.process.pid, signal.SIGINT)
        view.end()
    (file,) = tmp_path.glob(f"glutton-{target.pid}-*.heapwhy")
    assert f"is in {file.name}" in view.err.text and target.ask("take large 1") == "taken"
    timeline = heapwhy.json("timeline", file)
    assert (timeline["exited"], len(timeline["snapshots"]), timeline["warnings"]) == (False, 1, [])


@pytest.mark.slow
def test_the_page_outlasts_its_recorder(heapwhy, start, newest, tmp_path):
    target = start("glutton", newest)
    with viewing(heapwhy, target.pid, "-o", tmp_path / "file") as server:
        pid = server.view.process.pid
        (recorder,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        os.kill(int(recorder), signal.SIGKILL)
        wait_until(lambda: not live_of(server)["is_recording"], "the page is told")
        assert "recorder" in wait_until(lambda: live_of(server)["ending"], "the recording ends", PATIENCE)
        assert server.ask("timeline")["out_of_memory"] is None and target.ask("take large 1") == "taken"


@pytest.mark.sanitized
def test_the_page_outlasts_the_duration(heapwhy, start, newest, tmp_path):
    target = start("glutton", newest)
    with viewing(heapwhy, target.pid, "--duration", "1s", "-o", "kept", cwd=tmp_path) as server:
        assert "runs on" in wait_until(lambda: live_of(server)["ending"], "the recording ends", PATIENCE)
        assert not server.ask("sources")["sources"][0]["is_growing"] and server.ask("timeline")["ticks"]
    heapwhy.run("view", tmp_path / "kept", "--duration", "1s", status=2)
    heapwhy.run("view", target.pid, "-o", "-", status=2)
    heapwhy.run("view", target.pid, target.pid, status=2)
    with viewing(heapwhy, tmp_path / "kept") as server:
        assert server.send("/api/snapshot", "POST")[0] == 422

"""`dump collect` and `analyze`, and snapshots through a core that the runtime writes."""

import json
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

import isolation
import processes
from harness import Runtime, assert_clear_failure, fetch, make_core, wait_until
from isolation import NO_PTRACE

NODES = 1000


@pytest.fixture(scope="module")
def target(start_shared, newest):
    return start_shared("longlist", newest, NODES)


@pytest.fixture
def image(newest):
    with isolation.image_of("longlist", newest) as image:
        image.add_own_glibc()
        yield image


def nodes(heapwhy, source, *args, **options):
    return heapwhy.json("heap", source, "--type", "Node", *args, **options)["rows"][0]["count"]


def left_behind(*folders):
    return [file for folder in folders for file in Path(folder).glob("heapwhy-core-*")]


def test_collect_says_what_dotnet_dump_says(heapwhy, target, start_shared, tmp_path):
    line = ["collect", "-p", str(target.pid), "--type", "mini"]
    env = {**heapwhy.env, "DOTNET_ROOT": Runtime.get(10).root, "TMPDIR": start_shared.tmpdir}
    said = []
    for tool in ([heapwhy.executable, "dump"], [fetch("dotnet-dump") / "dotnet-dump"]):
        text = subprocess.check_output([*tool, *line], env=env, cwd=tmp_path, text=True)
        [core] = tmp_path.iterdir()
        assert str(core) in text
        said.append((re.sub(r"\d", "0", text).strip(), core.read_bytes()[:24], core.stat().st_mode))
        core.unlink()
    assert said[0] == said[1]


def test_collect_with_a_report(heapwhy, start, runtime, tmp_path):
    pid = start("longlist", runtime, NODES).pid
    result = heapwhy.run("dump", "collect", "-p", pid, "--type:Heap", "--crashreport", "-o", tmp_path / "%e-%p")
    assert "stood still for up to" in result.stderr
    core, report = sorted(tmp_path.iterdir())
    assert (core.name, report.name) == (f"dotnet-{pid}", f"dotnet-{pid}.crashreport.json")
    assert json.loads(report.read_text())["payload"]["threads"]
    assert nodes(heapwhy, core) == NODES


def test_mode_dump(heapwhy, start, runtime, tmp_path):
    pid = start("longlist", runtime, NODES).pid
    file = tmp_path / "dump.heapwhy"
    report = heapwhy.json("snapshot", pid, "--mode", "dump", "-o", file)
    assert (report["mode"], report["warnings"]) == ("dump", [])
    assert report["pause_ms"] > 0
    assert not left_behind(heapwhy.tmpdir)
    [path] = heapwhy.json("paths", file, "--type", "Node")["paths"]
    assert (path["count"], path["root"].split()[0]) == (NODES, "static")
    assert "longlist" in heapwhy.run("why", file).stdout


def test_container_that_cannot_see_the_output(heapwhy, start, image, tmp_path):
    """Its root is read-only and its /tmp is a tmpfs, which leaves the volume at /out."""
    pid = image.start(start, NODES).pid
    heapwhy.run("dump", "collect", "-p", pid, "--type", "Heap", "-o", tmp_path / "core")
    assert nodes(heapwhy, tmp_path / "core", "--sysroot", image.root) == NODES
    assert nodes(heapwhy, pid, "--mode", "dump") == NODES
    assert not left_behind(image.out, f"/proc/{pid}/root/tmp")


@pytest.mark.sanitized
def test_container_without_a_disk(heapwhy, start, image, older):
    isolation.need_namespaces()
    sandbox = ["bwrap", "--die-with-parent", "--ro-bind", image.root, "/", "--proc", "/proc", "--dev", "/dev"]
    command = [*sandbox, "--tmpfs", "/tmp", "/dotnet/dotnet", "/app/longlist.dll", NODES]
    [pid] = processes.descendants(start.command(command, env={"TMPDIR": "/tmp"}).pid)
    heapwhy.fails("snapshot", pid, "--mode", "dump", "-o", older.path, says="no writable folder", advises="tmpfs")
    older.assert_untouched()


def test_target_of_a_user_who_cannot_reach_the_output(heapwhy, start, image, tmp_path):
    isolation.need_root("start a process as another user")
    options = {"cwd": image.out, "env": {"TMPDIR": str(image.out)}, **isolation.AS_NOBODY}
    pid = start(image.dll, image.runtime, NODES, **options).pid
    heapwhy.run("dump", "collect", "-p", pid, "--type", "Heap", "-o", tmp_path / "core")
    assert nodes(heapwhy, tmp_path / "core") == NODES
    assert not left_behind(image.out)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_interruption_leaves_no_core(heapwhy, start, newest, older, number):
    large = start("longlist", newest, 2_000_000)
    with heapwhy.popen("dump", "collect", "-p", large.pid, "-o", older.path) as process:
        wait_until(lambda: any(file.stat().st_size for file in left_behind(older.path.parent)), "it is being written")
        process.send_signal(number)
    assert process.returncode != 0
    wait_until(lambda: not left_behind(older.path.parent), "the core is removed")
    older.assert_untouched()


@pytest.mark.sanitized
def test_runtime_without_createdump(heapwhy, start, image, older):
    (image.runtime.framework / "createdump").unlink()
    pid = start(image.dll, image.runtime, NODES).pid
    result = heapwhy.run("dump", "collect", "-p", pid, "-o", older.path, status=255)
    assert_clear_failure(result.stderr, says="core", advises="createdump")
    older.assert_untouched()


@pytest.mark.sanitized
def test_mode_dump_cannot_keep_max_pause(heapwhy, target):
    assert "cannot be kept" in heapwhy.run("heap", target.pid, "--mode=dump", "--max-pause=1s", status=2).stderr


def test_analyze_names_questions_that_work(heapwhy, target, tmp_path):
    core = make_core(target, "heap", tmp_path / "a core")
    result = heapwhy.run("dump", "analyze", core, "-c", "DumpHeap -live -stat", "-c", "lm", "-c", "exit", status=255)
    assert_clear_failure(result.stderr, says="no SOS prompt", advises="heapwhy why")
    assert result.stdout.splitlines()[1:] == [f"    heapwhy heap '{core}'", "lm: no question stands in for it"]

    file = heapwhy.snapshot(core, tmp_path / "file")
    address = heapwhy.json("objects", file, "--type", "Node")["rows"][0]["address"]
    lines = heapwhy.run("dump", "analyze", file, status=255).stdout.splitlines()
    for line in set(lines[1::2]):
        words = [{"T": "Node", "ADDRESS": address}.get(word, word) for word in shlex.split(line)[1:]]
        if "TimerQueueTimer" not in words:  # the target has no timer
            heapwhy.run(*words)


def test_auto_falls_back_when_ptrace_is_denied(heapwhy, target, tmp_path):
    report = heapwhy.json("snapshot", target.pid, "-o", tmp_path / "file", **NO_PTRACE)
    assert report["mode"] == "dump"
    assert re.fullmatch(r"ptrace was denied.* stood still for up to [\d.]+ s", *report["warnings"])
    assert nodes(heapwhy, tmp_path / "file") == NODES
    assert heapwhy.json("threads", target.pid, **NO_PTRACE)["groups"]


def test_why_falls_back_only_once(heapwhy, target):
    answer = heapwhy.json("why", target.pid, "--duration", "1s", **NO_PTRACE)
    assert answer["verdict"] == "unknown"
    assert re.match("stopped after 1 snapshot: .*--mode dump", answer["warnings"][-1])


@pytest.mark.parametrize("option, advice", [("--max-pause=5s", "Without --max-pause"), ("--mode=copy", "seccomp")])
def test_no_fallback_against_the_command_line(heapwhy, target, option, advice):
    heapwhy.fails("heap", target.pid, option, says="ptrace.*denied", advises=advice, **NO_PTRACE)


def test_no_fallback_without_a_socket(heapwhy, start, newest):
    pid = start("longlist", newest, 1, env={"DOTNET_EnableDiagnostics": 0}).pid
    heapwhy.fails("heap", pid, says="ptrace.*denied", advises="no diagnostics socket", **NO_PTRACE)

"""run, attach and env: what is recorded, when snapshots are taken, and what is left when something goes wrong."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import isolation
import processes
from harness import assert_clear_failure, fetch, target_dll, wait_until
from recordings import PATIENCE, allocated_by, await_end, await_ticks, hoarder, recording

MIB = 1 << 20


@pytest.fixture
def file(tmp_path):
    return tmp_path / "out.heapwhy"


@pytest.fixture
def target(start, newest):
    return start("hoarder", newest)


def grow(target, mebibytes):
    assert target.ask(f"grow {mebibytes}") == "grown"


def assert_unharmed(target):
    assert processes.runs_free(target.pid)
    grow(target, 5)


def assert_about(measured, mebibytes):
    assert measured == pytest.approx(mebibytes * MIB, rel=0.35)


def test_run(heapwhy, runtime, file):
    with recording(heapwhy, "run", "-o", file, "--", *hoarder(runtime)) as run:
        assert run.begun() == run.app_pid()
        run.send("grow 20")
        run.out.expect("grown")
        run.snapshot(1)
        run.send("exit 7")
        run.end(status=7)
    assert run.out.text == f"ready {run.app_pid()}\ngrown\n"
    assert "\x1b" not in run.err.text and "\r" not in run.err.text
    assert len(run.err.lines("recording")) == 1 and f"Next: heapwhy why {file}\n" in run.err.text
    assert file.stat().st_mode & 0o777 == 0o600
    assert heapwhy.rows(file)["System.Byte[]"]["count"] >= 20 * 1024
    assert_about(allocated_by(heapwhy, file), 20)
    assert heapwhy.json("timeline", file)["exit_code"] == 7


def attach_and_grow(heapwhy, target, file, stop, *options):
    with recording(heapwhy, "attach", target.pid, "-o", file, "--json", *options) as attach:
        assert attach.begun() == target.pid
        grow(target, 20)
        attach.snapshot(1)
        attach.end(stop)
    summary = json.loads(attach.out.text)
    assert (summary["file"], summary["pid"], summary["snapshots"]) == (str(file), target.pid, 1)
    assert summary["bytes"] == file.stat().st_size
    assert_about(allocated_by(heapwhy, file), 20)
    assert_unharmed(target)


@pytest.mark.sanitized
def test_attach_twice_in_a_row(heapwhy, target, file):
    attach_and_grow(heapwhy, target, file, signal.SIGINT)
    attach_and_grow(heapwhy, target, file, signal.SIGTERM)


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--no-agent"], ["--no-native", "--track-objects"]], ids=" ".join)
def test_attach_to_each_runtime(heapwhy, start, runtime, file, options):
    target = start("hoarder", runtime)
    for stop in signal.SIGINT, signal.SIGHUP:
        attach_and_grow(heapwhy, target, file, stop, *options)


@pytest.mark.slow
def test_two_at_once(heapwhy, target, tmp_path):
    """The agent serves one. Another can sample from outside, and neither takes the other's name."""
    command = "attach", target.pid
    with (
        recording(heapwhy, *command, cwd=tmp_path) as first,
        recording(heapwhy, *command, "--no-agent", cwd=tmp_path) as second,
    ):
        assert first.begun() == second.begun() == target.pid
        heapwhy.fails(*command, cwd=tmp_path, says="already|another", advises=".")
        grow(target, 20)
        first.end(signal.SIGINT)
        second.end(signal.SIGINT)
    files = sorted(tmp_path.iterdir())
    assert len(files) == 2
    for file in files:
        assert re.fullmatch(rf"hoarder-{target.pid}-\d{{8}}-\d{{6}}(-2)?\.heapwhy", file.name)
        assert_about(allocated_by(heapwhy, file), 20)
    assert_unharmed(target)


def test_wrapper_script(heapwhy, newest, tmp_path):
    app = shlex.join(map(str, hoarder(newest, "deaf", "leak")))
    script = f"ls / >/dev/null; {app}; echo after"
    with recording(heapwhy, "run", "--duration", "1500ms", "--", "sh", "-c", script, cwd=tmp_path) as run:
        pid = run.app_pid()
        run.err.expect(rf"recording hoarder \(pid {pid}\)")
        run.end()
        assert processes.has_ended(pid)
    (file,) = tmp_path.iterdir()
    assert file.name.startswith(f"hoarder-{pid}-") and allocated_by(heapwhy, file) > 0


@pytest.mark.slow
def test_dotnet_run(heapwhy, tmp_path, file):
    project = tmp_path / "project"
    project.mkdir()
    shutil.copy(Path(__file__).parents[1] / "targets/hoarder/Program.cs", project)
    (project / "Shop.csproj").write_text(
        '<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><OutputType>Exe</OutputType>'
        "<TargetFramework>net10.0</TargetFramework><ImplicitUsings>enable</ImplicitUsings>"
        "<NuGetAudit>false</NuGetAudit><UseAppHost>false</UseAppHost></PropertyGroup></Project>"
    )
    command = [fetch("sdk") / "dotnet", "run", "--disable-build-servers"]
    env = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_NOLOGO": "1"}
    with recording(heapwhy, "run", "-o", file, "--cwd", project, "--", *command, env=env) as run:
        wait_until(lambda: run.out.lines("ready") or run.process.poll() is not None, "it is built", 240)
        assert run.begun() == run.app_pid()
        run.send("grow 20")
        run.send("exit 5")
        run.end(status=5)
    assert_about(allocated_by(heapwhy, file), 20)


def test_early_snapshot_waits_for_the_runtime(heapwhy, newest, file):
    command = ["sh", "-c", 'echo started; read go; exec "$@"', "sh", *hoarder(newest)]
    with recording(heapwhy, "run", "-o", file, "--", *command) as run:
        run.out.expect("started")
        run.process.send_signal(signal.SIGUSR1)
        run.send("go")
        run.err.expect("snapshot 1:")
        run.send("exit 0")
        run.end()
    assert "System.String" in heapwhy.rows(file)


def test_level_and_growth(heapwhy, target, file):
    resident = int(processes.status(target.pid)["VmRSS"].split()[0]) << 10
    level = "--snapshot-at", resident + 60 * MIB
    with recording(heapwhy, "attach", target.pid, "-o", file, *level, "--snapshot-on-growth", "30%") as attach:
        attach.begun()
        grow(target, 70)
        attach.err.expect(r"snapshot \d.*--snapshot-at")
        grow(target, 70)
        attach.err.expect(r"snapshot [2-9].*--snapshot-on-growth")
        attach.end(signal.SIGINT)
    assert len(attach.err.lines("snapshot.*--snapshot-at")) == 1


@pytest.mark.slow
def test_starting_is_no_growth(heapwhy, newest, file):
    options = "--snapshot-on-growth", "400%", "--duration", "4s"
    assert "with 0 snapshots" in heapwhy.run("run", "-o", file, *options, "--", *hoarder(newest, "deaf")).stderr


@pytest.mark.slow
def test_level_as_a_share_of_the_limit(heapwhy, start, newest, file):
    with contextlib.closing(isolation.MemoryGroup()) as group, contextlib.ExitStack() as stack:
        group.leave_room(400 * MIB)
        target = start("hoarder", newest, wrap=group.wrap)
        stack.callback(target.stop)
        with recording(heapwhy, "attach", target.pid, "-o", file, "--snapshot-at", "40%") as attach:
            attach.begun()
            await_ticks(file)
            assert not attach.err.lines("snapshot")
            grow(target, 170)
            attach.err.expect("snapshot 1:.*--snapshot-at")
            attach.end(signal.SIGINT)


def test_failed_snapshot_is_a_warning(heapwhy, target, file):
    options = "--snapshot-every", "200ms", "--duration", "1s", "--dac", "/dev/null"
    result = heapwhy.run("attach", target.pid, "-o", file, *options)
    assert result.stderr.count("warning: a snapshot failed") == 1 and "with 0 snapshots" in result.stdout
    assert heapwhy.json("timeline", file)["ticks"]


@pytest.mark.sanitized
def test_max_size_drops_the_oldest(heapwhy, target, file, tmp_path):
    limit = 256 << 10
    options = "--max-size", limit, "--snapshot-every", "100ms", "--json"
    with recording(heapwhy, "attach", target.pid, "-o", file, *options) as attach:
        attach.begun()
        with open(file) as first:
            wait_until(lambda: not os.fstat(first.fileno()).st_nlink, "the file is replaced", PATIENCE)
        attach.err.expect(f"snapshot {len(attach.err.lines('snapshot')) + 2}:")
        attach.end(signal.SIGINT)
    summary = json.loads(attach.out.text)
    assert summary["dropped"] and 1 <= summary["snapshots"] < len(attach.err.lines("snapshot"))
    assert summary["bytes"] == file.stat().st_size <= limit
    assert heapwhy.json("heap", f"{file}:{summary['snapshots']}")["warnings"] == []
    assert heapwhy.run("heap", f"{file}:{summary['snapshots'] + 1}", status=None).returncode != 0
    assert heapwhy.json("timeline", file)["ticks"]
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.slow
def test_oversize_snapshot_costs_no_history(heapwhy, start, newest, file):
    target = start("longlist", newest, 3_000_000)
    with recording(heapwhy, "attach", target.pid, "-o", file, "--max-size", "16K", "--no-native") as attach:
        attach.begun()
        await_ticks(file)
        attach.snapshot(1)
        attach.err.expect("warning: snapshots that are larger than --max-size")
        attach.end(signal.SIGINT)
    assert file.stat().st_size <= 16 << 10
    assert heapwhy.json("timeline", file)["ticks"][0]["seconds"] < 2


def test_pipe_stops_at_max_size(heapwhy, newest, file):
    with recording(heapwhy, "run", "-o", "-", "--max-size", "16K", "--", *hoarder(newest)) as run:
        run.err.expect("ready")
        run.begun()
        run.process.send_signal(signal.SIGUSR1)
        run.err.expect("warning: the recording stopped at --max-size")
        run.send("still there")
        run.err.expect("got still there")
        run.send("exit 3")
        run.end(status=3)
    file.write_bytes(run.out.bytes)
    assert heapwhy.json("timeline", file)["ticks"]


def environment(heapwhy, *options):
    return dict(line.split("=", 1) for line in heapwhy.run("env", *options).stdout.splitlines())


def test_env_with_attach_wait(heapwhy, start, newest, file, tmp_path):
    name = f"awaited{os.getpid()}"
    for extension in ".dll", ".runtimeconfig.json":
        shutil.copy(target_dll("hoarder").with_suffix(extension), tmp_path / f"{name}{extension}")
    with recording(heapwhy, "attach", "--wait", name, "-o", file) as attach:
        attach.err.expect(f"waiting for {name}")
        launch = ["sh", "-c", 'exec env $("$0" env --exact) "$@"', heapwhy.executable]
        target = start(tmp_path / f"{name}.dll", newest, wrap=launch, env={"XDG_CACHE_HOME": heapwhy.cache})
        grow(target, 3)
        assert attach.begun() == target.pid
        target.send("exit 0")
        attach.end()
    assert allocated_by(heapwhy, file) >= 3 * MIB
    assert not heapwhy.json("stacks", file, "--kind", "managed").get("estimated")


@pytest.mark.slow
def test_wait_without_env(heapwhy, start, runtime, file):
    target = start.command(["sh", "-c", 'echo ready; read go; exec "$@"', "sh", *hoarder(runtime)])
    with recording(heapwhy, "attach", "--wait", target.pid, "-o", file) as attach:
        attach.err.expect("waiting for")
        target.send("go")
        target.expect("ready")
        attach.begun()
        grow(target, 20)
        attach.end(signal.SIGINT)
    assert "EventPipe" not in attach.err.text
    assert_about(allocated_by(heapwhy, file), 20)


@pytest.mark.slow
def test_env_without_a_recorder(heapwhy, start, newest):
    assert_unharmed(start("hoarder", newest, env=environment(heapwhy)))


@pytest.mark.sanitized
def test_env_output(heapwhy, tmp_path):
    text = heapwhy.run("env").stdout
    assert re.fullmatch(r"([A-Za-z_]\w*=[^\s'\"\\$*?\[]+\n)+", text)
    assert f"{heapwhy.cache}/heapwhy/" in text
    assert heapwhy.json("env")["variables"] == environment(heapwhy)
    assert f"{tmp_path}/new/folder/" in heapwhy.run("env", "--dir", "new/folder", cwd=tmp_path).stdout
    (agent,) = (tmp_path / "new/folder").iterdir()
    assert agent.read_bytes().startswith(b"\x7fELF") and agent.stat().st_mode & 0o004
    heapwhy.fails("env", "--dir", tmp_path / "two words", says="cannot name", advises="--dir")
    heapwhy.fails("env", "--dir", "/dev/null/below", says="not a directory", advises="--dir")


def test_recorder_killed(heapwhy, newest, file):
    with recording(heapwhy, "run", "-o", file, "--", *hoarder(newest)) as run:
        run.begun()
        run.send("grow 20")
        run.out.expect("grown")
        await_ticks(file)
        run.process.kill()
        run.process.wait()
        run.send("grow 100")
        run.send("alive")
        run.out.expect("got alive")
        assert_about(allocated_by(heapwhy, file), 20)


@pytest.mark.slow
def test_attach_after_a_killed_recorder(heapwhy, target, file):
    with recording(heapwhy, "attach", target.pid, "-o", file) as attach:
        attach.begun()
        attach.end(signal.SIGKILL, status=-signal.SIGKILL)
    assert_unharmed(target)
    attach_and_grow(heapwhy, target, file, signal.SIGINT)


@pytest.mark.slow
def test_recorder_stopped(heapwhy, newest, file):
    with recording(heapwhy, "run", "--exact", "-o", file, "--", *hoarder(newest)) as run:
        assert run.begun() == run.app_pid()
        await_ticks(file)
        run.process.send_signal(signal.SIGSTOP)
        run.send("grow 200")
        run.out.expect("grown")
        run.process.send_signal(signal.SIGCONT)
        run.snapshot(1)
        run.send("exit 4")
        run.end(status=4)
    assert allocated_by(heapwhy, file) >= 200 * MIB or heapwhy.json("stacks", file)["warnings"]


@pytest.mark.slow
def test_an_exit_that_does_not_wait_for_its_names_gives_a_warning(heapwhy, newest, file):
    with recording(heapwhy, "run", "--exact", "-o", file, "--", *hoarder(newest)) as run:
        pid = run.app_pid()
        await_ticks(file)
        run.process.send_signal(signal.SIGSTOP)
        run.send("grow 1\nexit 4")
        await_end(pid)
        run.process.send_signal(signal.SIGCONT)
        run.end(status=4)
    assert any("ended before they were read" in warning for warning in heapwhy.json("stacks", file)["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=lambda number: number.name)
def test_programs_start_without_their_recorder(heapwhy, file, fate):
    script = "echo started; read go; ls / >/dev/null; echo done $?"
    with recording(heapwhy, "run", "-o", file, "--", "sh", "-c", script) as run:
        run.out.expect("started")
        run.process.send_signal(fate)
        wait_until(lambda: processes.state(run.process.pid) in ("T", "Z"), "heapwhy is out")
        run.send("go")
        run.out.expect("done 0")
        assert run.err.text == ""


def test_target_killed(heapwhy, target, file):
    with recording(heapwhy, "attach", target.pid, "-o", file) as attach:
        attach.begun()
        grow(target, 20)
        await_ticks(file)
        target.process.kill()
        attach.end()
    assert_about(allocated_by(heapwhy, file), 20)
    assert heapwhy.json("timeline", file)["exited"]


@pytest.fixture
def small_disk(start, tmp_path):
    """Gives how to run a command that sees it at tmp_path, and its path from here."""
    isolation.need_namespaces()
    script = 'mount -t tmpfs -o size=1m small "$0" && echo ready && exec cat'
    holder = start.command(["unshare", "--mount", "sh", "-c", script, tmp_path])
    return ["nsenter", f"--target={holder.pid}", "--mount"], Path(f"/proc/{holder.pid}/root{tmp_path}")


def fill(folder):
    assert subprocess.run(["dd", "if=/dev/zero", f"of={folder}/filler", "bs=4k"], capture_output=True).returncode == 1


@pytest.mark.sanitized
def test_full_disk(heapwhy, target, file, small_disk):
    wrap, folder = small_disk
    with recording(heapwhy, "attach", target.pid, "-o", file, wrap=wrap) as attach:
        attach.begun()
        attach.snapshot(1)
        fill(folder)
        attach.process.send_signal(signal.SIGUSR1)
        attach.end(status=1)
    assert_clear_failure(attach.err.text[attach.err.text.index("heapwhy: ") :], "no space", "holds the recording.*free")
    assert "System.String" in heapwhy.rows(folder / file.name)
    assert_unharmed(target)


def test_full_disk_leaves_the_child_running(heapwhy, newest):
    with recording(heapwhy, "run", "-o", "/dev/full", "--", *hoarder(newest)) as run:
        run.err.expect("warning: the recording has ended.*No space")
        run.send("alive")
        run.out.expect("got alive")
        run.send("exit 0")
        run.end(status=1)
    run.err.expect("heapwhy: .*No space")


@pytest.mark.slow
def test_reader_goes_away(heapwhy, target):
    with heapwhy.popen("attach", target.pid, "-o", "-") as process:
        try:
            assert process.stdout.read(4) == b"\x89HWY"
            process.stdout.close()
            assert process.wait(PATIENCE) == 1 and b"Broken pipe" in process.stderr.read()
        finally:
            process.kill()
    assert_unharmed(target)


@pytest.mark.slow
def test_child_ends_before_its_app(heapwhy, newest, file):
    app = shlex.join(map(str, hoarder(newest, "deaf")))
    with recording(heapwhy, "run", "-o", file, "--", "sh", "-c", f"{app} >/dev/null 2>&1 & read x; exit 6") as run:
        pid = int(run.err.expect(r"recording hoarder \(pid (\d+)\)")[1])
        run.send("")
        run.end(status=6)
        assert processes.runs_free(pid)
    await_end(pid)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("attach 1 --exact", "only from the start"),
        ("run", "after --"),
        ("run true", "after --"),
        ("run --exact --no-agent -- true", "needs the agent"),
        ("run --snapshot-at 80 -- true", "80%"),
        ("run --snapshot-at 120% -- true", "80%"),
        ("run --snapshot-on-growth nan -- true", "percentage"),
        ("run --snapshot-on-growth 0% -- true", "percentage"),
        ("run --max-size 100 -- true", "no recording fits"),
        ("env --duration 1s", "does not take"),
    ],
)
def test_wrong_usage(heapwhy, line, says):
    assert_clear_failure(heapwhy.run(*line.split(), status=2).stderr, says)


@pytest.mark.sanitized
def test_failure_to_begin_keeps_an_older_file(heapwhy, older):
    heapwhy.fails("attach", "absent", "-o", older.path, says="absent", advises="heapwhy ps")
    heapwhy.fails("attach", "--wait", "4194305", "-o", older.path, says="no process", advises="heapwhy ps")
    heapwhy.run("run", "-o", older.path, "--", "absent-program", status=127)
    with recording(heapwhy, "attach", "--wait", "absent", "-o", older.path) as attach:
        attach.err.expect("waiting for absent")
        attach.end(signal.SIGINT, status=1)
    older.assert_untouched()

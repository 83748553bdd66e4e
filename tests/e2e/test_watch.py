"""`watch`: waiting, restarts, what it keeps, and the kill."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest

import processes
from gluttons import LOAVES, Container, await_kill, line_of, unique_glutton
from harness import Heapwhy, wait_until
from isolation import AS_NOBODY, need_namespaces, need_root
from recordings import PATIENCE, await_ticks, recording


@pytest.fixture
def dll(tmp_path):
    return unique_glutton(tmp_path)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "kept"


@pytest.fixture
def group(start, newest):
    with contextlib.closing(Container(start, newest, 192)) as group:
        yield group


def file_of(watch, target):
    return Path(watch.err.expect(rf"recording \S+ \(pid {target.pid}\) to (.*)")[1])


def await_end_of(watch, target, how=""):
    watch.err.expect(rf"\S+ \(pid {target.pid}\) {how}")


def kill_for_memory(watch, target):
    target.send("flood large 80")
    await_kill(target)
    await_end_of(watch, target, "was OOM-killed")


@pytest.mark.sanitized
def test_waits_follows_and_keeps_the_kill(heapwhy, group, dll, folder):
    with recording(heapwhy, "watch", dll.stem, "--dir", folder, "--snapshot-at", "85%", "--json") as watch:
        watch.err.expect(f"waiting for {dll.stem}")
        first = group.glutton(dll)
        killed = file_of(watch, first)
        group.fill(first, "large", 0.86)
        watch.err.expect("snapshot 1:")
        kill_for_memory(watch, first)
        command = shlex.split(watch.err.expect("Next: heapwhy (.*)")[1])
        second = group.glutton(dll)
        running = file_of(watch, second)
        watch.end(signal.SIGTERM)
    assert processes.runs_free(second.pid) and sorted(folder.iterdir()) == sorted([killed, running])
    summary = json.loads(watch.out.text)
    assert [(row["pid"], bool(row["out_of_memory"])) for row in summary["recordings"]] == [
        (first.pid, True),
        (second.pid, False),
    ]
    assert command == ["why", str(killed)] and summary["next"] == f"heapwhy why {killed}"
    assert "OOM-killed" in heapwhy.run("check", killed, "--max-live", "1G", status=1).stderr
    heapwhy.run("check", f"{killed}:1", "--max-live", "1G")
    finding = heapwhy.json(*command)["findings"][0]
    assert (finding["kind"], finding["path"]["root"]) == ("oom-kill", LOAVES)
    assert finding["own_frame"]["line"] == line_of("large")


def test_one_file_still_tells_of_the_kill(heapwhy, group, dll, tmp_path):
    """The watch is inside the container, where the kernel takes its recorder first."""
    file, later = tmp_path / "app.heapwhy", tmp_path / "app.next.heapwhy"
    first = group.glutton(dll)
    with recording(heapwhy, "watch", first.pid, "-o", file, wrap=group.wrap) as watch:
        assert file_of(watch, first) == file
        group.fill(first, "large", 0.7)
        await_ticks(file)
        kill_for_memory(watch, first)
        second = group.glutton(dll)
        assert file_of(watch, second) == later
        second.send("exit 0")
        await_end_of(watch, second)
        watch.end(signal.SIGINT)
    finding = heapwhy.json("why", file)["findings"][0]
    assert (finding["kind"], finding["certainty"]) == ("oom-kill", "certain") and str(first.pid) in finding["title"]
    assert finding["own_frame"]["line"] == line_of("large")

    earlier = file.read_bytes()
    third = group.glutton(dll)
    with recording(heapwhy, "watch", group.container_id[:12], "-o", file) as watch:
        assert file_of(watch, third) == later, "a new watch keeps it too"
        kill_for_memory(watch, third)
        watch.end(signal.SIGINT)
    assert heapwhy.json("timeline", file)["pid"] == third.pid and not later.exists()

    # As a watch leaves them that is killed with its container. The later kill is kept, whichever name it has.
    last = file.read_bytes()
    for in_file, in_later in (earlier, last), (b"", last), (last, earlier):
        file.write_bytes(in_file)
        later.write_bytes(in_later)
        heapwhy.run("watch", "absent", "-o", file, "--duration", "1ms")
        assert file.read_bytes() == last


def test_several_targets_by_pid(heapwhy, start, newest, dll, folder):
    one, other, bystander = start(dll, newest, "one"), start(dll, newest, "other"), start(dll, newest, "one")
    with recording(heapwhy, "watch", one.pid, other.pid, "--dir", folder) as watch:
        files = [file_of(watch, one), file_of(watch, other)]
        watch.process.send_signal(signal.SIGUSR1)
        wait_until(lambda: len(watch.err.lines("snapshot 1:")) == 2, "each has a snapshot", PATIENCE)
        one.process.kill()
        await_end_of(watch, one, "ended with exit code 137")
        start(dll, newest, "unlike")
        files.append(file_of(watch, start(dll, newest, "one")))
        watch.end(signal.SIGINT)
    assert sorted(folder.iterdir()) == sorted(files) and f"pid {bystander.pid}" not in watch.err.text
    assert [len(heapwhy.json("timeline", file)["snapshots"]) for file in files] == [1, 1, 0]
    assert "OOM" not in watch.err.text + watch.out.text


def test_the_size_covers_all_and_the_kill_goes_last(heapwhy, group, dll, folder):
    limit = 700 << 10
    folder.mkdir()
    endings = ["000000.heapwhy", "000000-keep.watch.heapwhy", "0000001.watch.heapwhy", "000000 (1).watch.heapwhy"]
    strangers = {folder / f"{dll.stem}-1-20260101-{ending}" for ending in endings}
    for stranger in strangers:
        stranger.write_bytes(bytes(limit))
    with recording(heapwhy, "watch", dll.stem, "--dir", folder, "--max-size", limit) as watch:
        first = group.glutton(dll)
        killed = file_of(watch, first)
        kill_for_memory(watch, first)
        while not watch.err.lines("removed "):
            assert len(group.targets) < 10
            target = group.glutton(dll)
            file_of(watch, target)
            taken = len(watch.err.lines("snapshot 1:"))
            watch.process.send_signal(signal.SIGUSR1)
            wait_until(lambda taken=taken: len(watch.err.lines("snapshot 1:")) > taken, "a snapshot", PATIENCE)
            target.send("exit 0")
            await_end_of(watch, target)
        watch.end(signal.SIGINT)
    assert {killed, *strangers} <= set(folder.iterdir())
    assert sum(file.stat().st_size for file in set(folder.iterdir()) - strangers) <= limit // 2


def test_a_name_that_another_container_has_taken(heapwhy, start, newest, dll, folder):
    target = start(dll, newest)
    folder.mkdir()
    moments = [time.strftime("%Y%m%d-%H%M%S", time.localtime(time.time() + ahead)) for ahead in range(PATIENCE)]
    taken = [folder / f"{dll.stem}-{target.pid}-{moment}.watch.heapwhy" for moment in moments]
    for file in taken:
        file.write_text("another's")
    with recording(heapwhy, "watch", target.pid, "--dir", folder) as watch:
        assert file_of(watch, target).name.endswith("-2.watch.heapwhy")
        watch.end(signal.SIGINT)
    assert {file.read_text() for file in taken} == {"another's"}


def test_a_folder_that_is_cleaned_away(heapwhy, start, newest, dll, folder):
    target = start(dll, newest)
    with recording(heapwhy, "watch", target.pid, "--dir", folder) as watch:
        file_of(watch, target)
        shutil.rmtree(folder)
        wait_until(lambda: len(watch.err.lines("recording ")) == 2, "a new recording begins", PATIENCE)
        watch.end(signal.SIGINT)
    (file,) = folder.iterdir()
    assert heapwhy.json("timeline", file)["pid"] == target.pid
    assert watch.err.lines("warning: .* was moved or removed") and not watch.err.lines("waiting")


@pytest.mark.slow
def test_no_next_step_names_a_file_that_was_dropped(heapwhy, start, newest, dll, folder):
    """An earlier failure with a date in the future takes all the room."""
    with recording(heapwhy, "watch", dll.stem, "--dir", folder, "--max-size", "1M") as watch:
        first = start(dll, newest)
        kept = file_of(watch, first)
        first.process.kill()
        watch.err.expect("Next: ")
        os.truncate(kept, 1 << 20)
        os.utime(kept, (time.time() + 3600,) * 2)
        second = start(dll, newest)
        dropped = file_of(watch, second)
        second.process.kill()
        await_end_of(watch, second)
        watch.end(signal.SIGINT)
    assert list(folder.iterdir()) == [kept] and watch.err.lines(f"removed {dropped}")
    assert watch.err.lines("Next: ") == [f"Next: heapwhy why {kept}"]


def test_warns_of_processes_that_it_may_not_see(heapwhy, start, newest, dll):
    need_root("be another user")
    start(dll, newest)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o777)
        stranger = Heapwhy(Path(folder), shutil.copy(heapwhy.executable, folder))
        with recording(stranger, "watch", dll.stem, **AS_NOBODY) as watch:
            watch.err.expect("warning: another user runs .*sudo")
            watch.end(signal.SIGINT)
    assert len(watch.err.lines("warning: another user runs")) == 1


def test_a_killed_recorder_leaves_no_false_alarm(heapwhy, start, newest, dll, folder):
    target = start(dll, newest)
    with recording(heapwhy, "watch", target.pid, "--dir", folder) as watch:
        file = file_of(watch, target)
        os.kill(processes.descendants(watch.process.pid)[0], signal.SIGKILL)
        watch.err.expect("warning: the recorder .* ended with code 137")
        watch.end(signal.SIGINT)
    timeline = heapwhy.json("timeline", file)
    assert not timeline["exited"] and not any("cut off" in warning for warning in timeline["warnings"])
    assert processes.runs_free(target.pid)


@pytest.mark.slow
def test_a_killed_recorder_costs_no_snapshot(heapwhy, group, dll, tmp_path):
    target, file = group.glutton(dll), tmp_path / "app.heapwhy"
    with recording(heapwhy, "watch", target.pid, "-o", file) as watch:
        file_of(watch, target)
        group.fill(target, "large", 0.6)
        watch.snapshot(1)
        os.kill(processes.descendants(watch.process.pid)[0], signal.SIGKILL)
        watch.err.expect(r"recording .*app\.next\.heapwhy")
        kill_for_memory(watch, target)
        watch.end(signal.SIGINT)
    finding = heapwhy.json("why", file)["findings"][0]
    assert (finding["kind"], finding["certainty"], list(tmp_path.glob("*.heapwhy"))) == ("oom-kill", "certain", [file])
    assert heapwhy.json("heap", file, "--by", "root")["rows"][0]["name"] == LOAVES


@pytest.mark.slow
def test_the_summary_tells_of_a_recording_that_failed(heapwhy, start, newest, dll, folder):
    need_namespaces()
    folder.mkdir()
    small_disk = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=32k small "$0" && exec "$@"', folder]
    options = "--dir", folder, "--snapshot-every", "1500ms", "--duration", "8s"
    answer = heapwhy.json("watch", start(dll, newest).pid, *options, wrap=small_disk)
    assert any("No space" in warning for warning in answer["warnings"])


def test_mistakes(heapwhy, start, newest, dll, tmp_path):
    for words in ["a", "b", "-o", "x"], ["a", "-o", "x", "--dir", "y"], ["a", "-o", "-"], ["a", "--snapshot-at", "85"]:
        heapwhy.run("watch", *words, status=2)
    heapwhy.fails("watch", "4194303", says="no process", advises="heapwhy ps")
    heapwhy.fails("watch", dll.stem, "--dir", dll / "below", says="folder", advises="--dir")
    assert "Nothing was recorded" in heapwhy.run("watch", dll.stem, "--duration", "100ms").stdout

    target, _ = start(dll, newest), start(dll, newest)
    heapwhy.fails("watch", dll.stem, says="2 .NET processes match", advises="pid")
    with recording(heapwhy, "attach", target.pid, "-o", tmp_path / "first") as attach:
        attach.begun()
        heapwhy.fails("watch", target.pid, "--dir", tmp_path, says=f"recording .*pid {target.pid}")
    assert not list(tmp_path.glob("*.watch.heapwhy"))

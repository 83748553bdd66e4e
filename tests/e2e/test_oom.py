"""Before and after running out of memory, in real memory cgroups."""

import contextlib
import csv
import json
import os
import signal
import subprocess
import sys
import tempfile
import time

import pytest

import isolation
import processes
from gluttons import CRUMBS, LOAVES, MIB, NO_GC_LIMIT, Container, await_kill, line_of, one_cpu
from harness import assert_clear_failure, target_dll, wait_until
from recordings import PATIENCE, await_ticks, recording

HOG = [sys.executable, "-c", "import itertools; kept = [b'x' * (1 << 20) for _ in itertools.count()]"]


@pytest.fixture
def container(start, newest):
    """Makes groups of so many MiB."""
    with contextlib.ExitStack() as stack:
        yield lambda mib, runtime=newest: stack.enter_context(contextlib.closing(Container(start, runtime, mib)))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "app.heapwhy"


def first_finding(heapwhy, file):
    return heapwhy.json("why", file)["findings"][0]


def assert_names_line(finding, kind):
    assert finding["own_frame"]["function"] == {"large": "Glutton.Pantry.Bake", "native": "Glutton.Pantry.Borrow"}[kind]
    assert finding["own_frame"]["line"] == line_of(kind)
    assert f"Program.cs:{line_of(kind)}" in " ".join(finding["evidence"])


def assert_no_claim(heapwhy, file, exit_code):
    timeline = heapwhy.json("timeline", file)
    assert timeline["out_of_memory"] is None and timeline["exit_code"] == exit_code
    assert not {"oom-kill", "gc-hard-limit"} & {finding["kind"] for finding in heapwhy.json("why", file)["findings"]}


class TestTheKill:
    def test_one_snapshot_names_field_and_line(self, heapwhy, container, file):
        group = container(256)
        target = group.glutton()
        with recording(heapwhy, "attach", target.pid, "-o", file, "--snapshot-at", "85%") as attach:
            attach.begun()
            group.fill(target, "large", 0.86)
            attach.err.expect("snapshot 1:.*--snapshot-at")
            before = time.time()
            target.send("flood large 50")
            await_kill(target)
            attach.end()
        assert "was OOM-killed" in attach.out.text and f"heapwhy why {file}" in attach.out.text
        finding = first_finding(heapwhy, file)
        assert (finding["kind"], finding["certainty"], finding["limit"]) == ("oom-kill", "certain", group.limit)
        assert before <= finding["time"] <= time.time()
        assert finding["path"]["root"] == LOAVES
        assert_names_line(finding, "large")
        assert "was OOM-killed at" in heapwhy.run("why", file).stdout.splitlines()[0]
        timeline = heapwhy.json("timeline", file)
        assert timeline["out_of_memory"]["certain"] and timeline["exit_code"] == 137
        assert "limit of 256.0 MiB" in heapwhy.run("timeline", file).stdout

    @pytest.mark.parametrize("kind", ["native", pytest.param("large", marks=pytest.mark.slow)])
    def test_run_without_snapshots_names_the_line(self, heapwhy, container, newest, file, kind):
        group = container(160)
        command = [*group.wrap, newest.dotnet, target_dll("glutton")]
        with recording(heapwhy, "run", "-o", file, "--", *command, env=NO_GC_LIMIT) as run:
            run.app_pid()
            run.send(f"flood {kind} 50")
            run.end(status=137)
        finding = first_finding(heapwhy, file)
        assert (finding["kind"], finding["certainty"]) == ("oom-kill", "certain")
        assert_names_line(finding, kind)

        memory = heapwhy.json("memory", file)
        readings = {reading["series"]: reading for reading in memory["readings"]}
        assert memory["rows"] == [] and "no snapshots" in " ".join(memory["warnings"])
        # Of about 130 MiB. The last reading can be a second or two before the kill.
        assert readings["live_malloc" if kind == "native" else "heap"]["change"] > 25 * MIB
        assert readings["limit"]["last"] == group.limit and "container_tmpfs" in readings

    @pytest.mark.slow
    def test_page_cache_does_not_use_up_the_snapshot(self, heapwhy, container, file):
        group = container(256)
        target = group.glutton()
        with tempfile.NamedTemporaryFile(dir="/var/tmp") as data:
            script = 'dd if=/dev/zero of="$0" bs=1M count=170 conv=fsync status=none && cat "$0" "$0" "$0" >/dev/null'
            subprocess.run([*group.wrap, "sh", "-c", script, data.name], check=True)
            with recording(heapwhy, "attach", target.pid, "-o", file, "--snapshot-at", "60%") as attach:
                attach.err.expect("snapshot 1:")
                assert target.ask("take large 150") == "taken"
                attach.err.expect("snapshot 2:")
                attach.end(signal.SIGINT)
        assert heapwhy.json("heap", file, "--by", "root")["rows"][0]["name"] == LOAVES

    def test_a_snapshot_that_failed_leaves_its_reason(self, heapwhy, start, newest, file):
        options = "-o", file, "--snapshot-at", "1M", "--max-pause", "0.001ms"
        with recording(heapwhy, "attach", start("glutton", newest).pid, *options) as attach:
            reason = attach.err.expect("warning: (a snapshot failed: .*)")[1]
            attach.end(signal.SIGINT)
        assert attach.err.text.count(reason) == 1 and reason in heapwhy.json("why", file)["warnings"]

    def test_why_sees_it_happen(self, heapwhy, container):
        target = container(160).glutton()
        with recording(heapwhy, "why", target.pid, "--json", "--duration", "1m") as why:
            wait_until(lambda: "heapwhy-agent" in processes.read(f"/proc/{target.pid}/maps"), "it attaches", PATIENCE)
            target.send("flood native 40")
            await_kill(target)
            why.end()
        assert json.loads(why.out.text)["findings"][0]["kind"] == "oom-kill"

    @pytest.mark.slow
    def test_why_sees_it_happen_to_a_command(self, heapwhy, container, newest):
        feed = ["sh", "-c", '(echo flood native 40; sleep 20) | "$@"', "sh", *container(256).wrap]
        answer = json.loads(heapwhy.run("why", "--json", "--", *feed, newest.dotnet, target_dll("glutton")).stdout)
        assert answer["findings"][0]["kind"] == "oom-kill"

    @pytest.mark.slow
    def test_a_steady_leak_of_large_arrays_needs_one_snapshot(self, heapwhy, container, file):
        """No GC runs, so only the snapshot shows that they are alive."""
        target = container(256).glutton()
        with recording(heapwhy, "attach", target.pid, "-o", file, "--snapshot-at", "85%") as attach:
            attach.begun()
            target.send("flood large 10")
            await_kill(target)
            attach.end()
        answer = heapwhy.json("why", file)
        kill, leak = answer["findings"][:2]
        assert (answer["verdict"], kill["explained_by"], leak["class"]) == ("leak", leak["kind"], "leak")
        assert kill["path"]["root"] == leak["path"]["root"] == LOAVES
        text = heapwhy.run("why", file).stdout
        assert "At this rate" not in text
        # The size is an estimate, unless there was time for a second snapshot.
        assert (f"Why: {LOAVES} held about" in text) == ("now holds about" in text)

    def test_a_neighbours_kill_and_a_plain_one_are_none(self, heapwhy, container, start, file):
        group = container(256)
        target = group.glutton()
        with recording(heapwhy, "attach", target.pid, "-o", file) as attach:
            attach.begun()
            await_kill(start.command([*group.wrap, *HOG], ready=None))
            assert group.kills() == 1
            group.fill(target, "native", 0.9)
            await_ticks(file)
            target.process.kill()
            attach.end()
        assert_no_claim(heapwhy, file, 137)

    def test_the_group_goes_with_the_process(self, heapwhy, container, file):
        group = container(160)
        target = group.glutton()
        with recording(heapwhy, "attach", target.pid, "-o", file) as attach:
            attach.begun()
            group.fill(target, "native", 0.7)
            await_ticks(file)
            attach.process.send_signal(signal.SIGSTOP)
            target.send("flood native 500")
            await_kill(target)
            group.close()
            attach.process.send_signal(signal.SIGCONT)
            attach.end()
        finding = first_finding(heapwhy, file)
        assert (finding["kind"], finding["certainty"]) == ("oom-kill", "probable")
        assert "probably OOM-killed" in finding["title"]

    def test_heapwhy_dies_too(self, heapwhy, container, file):
        group = container(256)
        target = group.glutton()
        with recording(heapwhy, "attach", target.pid, "-o", file, wrap=group.wrap) as attach:
            attach.begun()
            group.fill(target, "native", 0.8)
            await_ticks(file)
            group.limit_file.write_text(str(group.working_set() + 4 * MIB))
            await_ticks(file)
            assert heapwhy.json("timeline", file)["out_of_memory"] is None, "it is still being recorded"
            target.send("flood native 50")
            await_kill(target)
            attach.process.kill()
        finding = first_finding(heapwhy, file)
        assert finding["kind"] == "oom-kill"
        assert finding["certainty"] == "probable" or attach.process.returncode == 0
        assert_names_line(finding, "native")


class TestTheHardLimit:
    def die(self, heapwhy, group, file, kind, with_snapshot):
        target = group.glutton(env={})
        with recording(heapwhy, "attach", target.pid, "-o", file, "--snapshot-at", "85%") as attach:
            attach.begun()
            await_ticks(file)
            if with_snapshot:
                assert target.ask("take large 160") == "taken"
                attach.err.expect("snapshot 1:.*--snapshot-at")
            target.send(f"flood {kind} 60")
            assert target.process.wait(PATIENCE) == -signal.SIGABRT
            attach.end()
        finding = first_finding(heapwhy, file)
        assert (finding["kind"], finding["limit"]) == ("gc-hard-limit", 192 * MIB), finding["evidence"]
        assert "OutOfMemoryException" in finding["title"] and group.kills() == 0
        return finding

    def test_a_managed_leak_ends_there(self, heapwhy, container, file):
        finding = self.die(heapwhy, container(256), file, "large", with_snapshot=True)
        assert finding["path"]["root"] == LOAVES
        assert_names_line(finding, "large")

    @pytest.mark.slow
    @pytest.mark.parametrize("kind", ["small", "large"])
    def test_on_every_runtime(self, heapwhy, container, runtime, file, kind):
        self.die(heapwhy, container(256, runtime), file, kind, with_snapshot=False)

    @pytest.mark.slow
    def test_a_list_that_doubles_is_at_least_suspected(self, heapwhy, container, file):
        target = container(256).glutton(env={})
        with recording(heapwhy, "attach", target.pid, "-o", file) as attach:
            attach.begun()
            target.send("flood listed 20")
            attach.end()
        assert first_finding(heapwhy, file)["kind"] in ("gc-hard-limit", "crash")

    @pytest.mark.slow
    def test_another_exception_is_none(self, heapwhy, container, file):
        target = container(256).glutton(env={})
        with recording(heapwhy, "attach", target.pid, "-o", file) as attach:
            attach.begun()
            assert target.ask("take large 100") == "taken"
            await_ticks(file)
            target.send("abort")
            attach.end()
        assert_no_claim(heapwhy, file, 134)


class TestInsideTheContainer:
    """heapwhy shares a cgroup of 1 GiB with the target."""

    def assert_unharmed(self, group, target):
        assert group.kills() == 0 and processes.runs_free(target.pid)

    @pytest.mark.parametrize("kind", ["large", pytest.param("small", marks=pytest.mark.slow)])
    def test_snapshot_at_85_percent_with_one_cpu(self, heapwhy, container, file, kind):
        group = container(1024)
        with one_cpu(group) as quota:
            target = group.glutton(wrap=quota)
            group.fill(target, kind, 0.8)
            # A loaded machine's disk may take longer than the usual limit.
            options = "-o", file, "--snapshot-at", "85%", "--max-pause", "1m"
            with recording(heapwhy, "attach", target.pid, *options, wrap=[*group.wrap, *quota]) as attach:
                attach.begun()
                group.fill(target, kind, 0.86)
                assert attach.err.expect("(snapshot 1:|warning: a snapshot failed)")[1] == "snapshot 1:", (
                    attach.err.text
                )
                attach.end(signal.SIGINT)
            self.assert_unharmed(group, target)
        row = heapwhy.json("heap", file, "--by", "root")["rows"][0]
        assert row["name"] == (CRUMBS if kind == "small" else LOAVES) and row["bytes"] > 600 * MIB

    @pytest.mark.slow
    @pytest.mark.parametrize("kind", ["small", "large"])
    def test_snapshot_and_why(self, heapwhy, container, file, kind):
        group = container(1024)
        target = group.glutton()
        group.fill(target, kind, 0.85)
        assert heapwhy.json("snapshot", target.pid, "-o", file, wrap=group.wrap)["mode"] == "stream"
        answer = heapwhy.json("why", target.pid, "--duration", "10s", wrap=group.wrap, timeout=600)
        assert answer["snapshots"], answer["warnings"]
        self.assert_unharmed(group, target)

    def test_only_tmpfs(self, heapwhy, container):
        isolation.need_namespaces()
        group = container(1024)
        target = group.glutton()
        group.fill(target, "large", 0.85)
        sandbox = ["bwrap", "--ro-bind", "/", "/", "--proc", "/proc", "--tmpfs", "/dev/shm", "--chdir", "/dev/shm"]
        command = "snapshot", target.pid, "-o", "/dev/shm/out"
        heapwhy.fails(*command, wrap=[*group.wrap, *sandbox], says="no memory to spare.*no writable", advises="tmpfs")
        self.assert_unharmed(group, target)

    def test_output_on_tmpfs_leaves_the_margin(self, heapwhy, container):
        isolation.need_namespaces()
        group = container(256)
        target = group.glutton()
        group.fill(target, "small", 0.5)
        group.limit_file.write_text(str(group.working_set() + 34 * MIB))
        sandbox = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/dev/shm"]
        command = "snapshot", target.pid, "-o", "/dev/shm/out"
        heapwhy.fails(*command, wrap=[*group.wrap, *sandbox], says="gave up.*tmpfs", advises="disk")
        self.assert_unharmed(group, target)

    @pytest.mark.parametrize("how", ["growth", pytest.param("limit", marks=pytest.mark.slow)])
    def test_the_budget_shrinks_meanwhile(self, heapwhy, container, how):
        """The snapshot goes down a pipe that is not read, so that it is surely under way."""
        group = container(512)
        target = group.glutton()
        group.fill(target, "small", 0.3)
        with heapwhy.popen("snapshot", target.pid, "-o", "-", wrap=group.wrap) as snapshot:
            try:
                assert os.read(snapshot.stdout.fileno(), 1)
                if how == "limit":
                    group.limit_file.write_text(str(group.used() + 6 * MIB))
                else:
                    assert target.ask(f"take native {(group.limit - group.used()) // MIB - 8}") == "taken"
                time.sleep(0.3)  # longer than heapwhy goes without a look
                _, error = snapshot.communicate(timeout=PATIENCE)
            finally:
                snapshot.kill()
        assert snapshot.returncode == 1
        assert_clear_failure(error.decode(), "gave up the snapshot with only .* of memory left", "earlier")
        self.assert_unharmed(group, target)


def test_ledger_over_time(heapwhy, start, newest, file):
    target = start("glutton", newest)
    with recording(heapwhy, "attach", target.pid, "-o", file) as attach:
        attach.begun()
        for number, command in enumerate(["take large 1", "take large 40", "take native 30"], 1):
            assert target.ask(command) == "taken"
            attach.snapshot(number)
        attach.end(signal.SIGINT)
    answer = heapwhy.json("memory", file)
    changes = [{row["name"]: row["change"] for row in page["rows"]} for page in answer["snapshots"]]
    assert [page["number"] for page in answer["snapshots"]] == [1, 2, 3] and not any(changes[0].values())
    assert changes[1]["GC heap: live"] == pytest.approx(40 * MIB, rel=0.05)
    assert changes[2]["malloc: in use"] == pytest.approx(30 * MIB, rel=0.1)
    second = heapwhy.json("memory", f"{file}:2")
    assert "snapshots" not in second
    for page, rows in (answer["snapshots"][1], second["rows"]), (answer["snapshots"][2], answer["rows"]):
        assert [row["resident"] for row in page["rows"]] == [row["resident"] for row in rows]

    live, *_ = csv.DictReader(heapwhy.run("memory", file, "--csv").stdout.splitlines())
    assert list(live) == ["name", "resident", "change", "snapshot_1", "snapshot_2", "snapshot_3"]
    assert int(live["change"]) == int(live["resident"]) - int(live["snapshot_1"])
    assert 'The largest rise is that of "GC heap: live": +40' in heapwhy.run("memory", file).stdout
    assert [page["number"] for page in heapwhy.json("memory", file, "--top", 2)["snapshots"]] == [1, 3]

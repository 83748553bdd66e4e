"""`check`: its exit codes, what explains a breach, and its JUnit report."""

import concurrent.futures
import json
import os
import shlex
import signal
import stat
from xml.etree import ElementTree

import pytest

from harness import MAJORS, REPO, Runtime, assert_clear_failure, target_dll
from heap_file_builder import heap_walk
from native_programs import line_of
from recordings import await_end, recording

BODY_LINE = line_of(REPO / "tests/targets/batch/Program.cs", "body")
BREACH = 3


def batch(runtime, *steps):
    return ["--", runtime.dotnet, target_dll("batch"), *steps]


def script(runtime, text):
    """A shell script in which `batch` runs that target."""
    return ["--", "sh", "-c", text.replace("batch", shlex.join(map(str, batch(runtime)[1:])))]


def check(heapwhy, *words, status=0):
    return json.loads(heapwhy.run("check", "--json", *words, status=status).stdout)


def results(answer):
    return [rule["result"] for rule in answer["rules"]]


def read_junit(path):
    """The outcome, message and text of each case by its name, after a look at the totals."""
    (suite,) = ElementTree.parse(path).getroot()
    cases = {case.get("name"): (case[0].tag, case[0].get("message"), case[0].text) for case in suite.iter("testcase")}
    tags = [tag for tag, _, _ in cases.values()]
    totals = [int(suite.get(name)) for name in ("tests", "failures", "errors")]
    assert totals == [len(tags), tags.count("failure"), tags.count("error")]
    return cases


@pytest.fixture(scope="module")
def file(heapwhy, shared_path):
    """A recording with 1,000 records in its first snapshot and 11,000 in its second."""
    path = shared_path / "batch.heapwhy"
    steps = ["keep", 1000, "wait", "keep", 10_000, "litter", 100, "wait"]
    with recording(heapwhy, "run", "-o", path, *batch(Runtime.get(max(MAJORS)), *steps)) as recorder:
        recorder.app_pid()
        recorder.snapshot(1)
        recorder.send("")
        recorder.out.expect(r"ready \d+\nready")
        recorder.snapshot(2)
        recorder.send("")
        recorder.end()
    return path


@pytest.mark.sanitized
def test_limits_are_exact_and_count_only_live_objects(heapwhy, file):
    live = heapwhy.json("heap", file)["bytes"]
    growth = live - heapwhy.json("heap", f"{file}:1")["bytes"]
    for less, status, result in (0, 0, "pass"), (1, BREACH, "breach"):
        rules = ["--max-live", live - less, "--max-count", f"Record={11_000 - less}"]
        rules += ["--baseline", f"{file}:1", "--max-growth", growth - less]
        answer = check(heapwhy, file, *rules, status=status)
        assert (answer["result"], results(answer), answer["warnings"]) == (result, [result] * 3, [])
        assert [rule["value"] for rule in answer["rules"]] == [live, 11_000, growth]


@pytest.mark.parametrize("rule", ["--max-live=1M", "--max-count=byte[]=100", "--max-growth=1M"])
def test_a_breach_has_its_path_stack_and_next_command(heapwhy, file, rule):
    words = ["check", file, rule, *(["--baseline", f"{file}:1"] if "growth" in rule else [])]
    answer = heapwhy.json(*words, status=BREACH)
    path = answer["rules"][0]["paths"][0]
    assert (path["holder"], path["root"]) == ("Batch.Record.Body", "static Batch.Program.Kept")
    assert (path["count"], path["own_frame"]["line"]) == (10_000 if "growth" in rule else 11_000, BODY_LINE)
    text = heapwhy.run(*words, status=BREACH).stdout
    assert "static Batch.Program.Kept" in text and f"Program.cs:{BODY_LINE}" in text
    assert heapwhy.run(*shlex.split(answer["next"])[1:]).stdout


def test_a_type_that_matches_nothing_warns(heapwhy, file):
    result = heapwhy.run("check", file, "--max-count", "Recrod=5")
    assert "Recrod" in result.stderr and "typo" in result.stderr and "Batch.Record" in result.stderr


def test_no_verdict_is_no_pass_but_a_breach_outranks_it(heapwhy, file):
    result = heapwhy.run("check", f"{file}:2", "--no-leak", "--max-live", "1G", "--json", status=1)
    assert results(json.loads(result.stdout)) == ["unknown", "pass"]
    assert_clear_failure(result.stderr, "--no-leak could not be judged: one snapshot", "recording")
    answer = check(heapwhy, f"{file}:2", "--no-leak", "--max-live", "1M", status=BREACH)
    assert results(answer) == ["unknown", "breach"]


@pytest.mark.parametrize(
    "words, says",
    [
        ([], "needs a rule"),
        (["--max-live", "lots"], "size"),
        (["--max-count", "Record"], "TYPE=N"),
        (["--max-count", "=5"], "TYPE=N"),
        (["--max-count", "Record=-1"], "TYPE=N"),
        (["--max-growth", "1M"], "--baseline"),
        (["--max-live", "1M", "--baseline", "other"], "--max-growth"),
        (["--max-live", "1M", "--duration", "1s"], "live process"),
        (["--max-live", "1M", "--", "true"], "not both"),
    ],
)
def test_wrong_usage(heapwhy, file, older, words, says):
    assert_clear_failure(heapwhy.run("check", file, "--junit", older.path, *words, status=2).stderr, says)
    older.assert_untouched()


@pytest.mark.sanitized
def test_junit_is_well_formed_whatever_the_names_hold(heapwhy, file, older):
    odd = os.fsdecode(b'<a b="c">&]]>\'\x01\n\xff\xef\xbf\xbe\xef\xbf\xbf\xc3\xa9')
    rules = ["--max-count", "List<Record>=0", "--max-count", f"{odd}=0", "--no-leak"]
    heapwhy.run("check", f"{file}:2", *rules, "--junit", older.path, status=BREACH, umask=0o022)
    cases = read_junit(older.path)
    assert [tag for tag, _, _ in cases.values()] == ["error", "failure", "system-out"]
    assert "static Batch.Program.Kept" in cases["--max-count List<Record>=0"][2]
    assert '--max-count <a b="c">&]]>\'\\x01\\x0a\\xff\\ufffe\\uffffé=0' in cases
    assert stat.S_IMODE(older.path.stat().st_mode) == 0o644


def test_junit_on_a_pass_and_on_an_error(heapwhy, file, older):
    heapwhy.run("check", file, "--max-live", "1G", "--junit", older.path)
    assert read_junit(older.path)["--max-live 1G"][0] == "system-out"
    heapwhy.fails("check", "./absent<1>", "--max-live", "1G", "--junit", older.path, says="absent")
    tag, message, _ = read_junit(older.path)["--max-live 1G"]
    assert tag == "error" and "absent<1>" in message


def test_junit_replaces_nothing_unless_it_is_complete(heapwhy, file, older):
    words = ["check", file, "--max-live", "1G", "--junit"]
    assert "too large" in heapwhy.run(*words, older.path, wrap=["prlimit", "--fsize=100"], status=1).stderr
    older.assert_untouched()
    assert "would replace the source" in heapwhy.run(*words, file, status=2).stderr
    heapwhy.fails(*words, older.path.parent / "absent/report.xml", says="absent")


def assert_seen_at_exit(heapwhy, runtime):
    answer = check(heapwhy, "--max-count", "Record=9999", *batch(runtime, "keep", 10_000), status=BREACH)
    (rule,) = answer["rules"]
    assert (rule["value"], rule["paths"][0]["root"]) == (10_000, "static Batch.Program.Kept")
    answer = check(heapwhy, "--max-live", "5M", *batch(runtime, "keep", 10_000), status=BREACH)
    assert answer["rules"][0]["paths"][0]["own_frame"]["line"] == BODY_LINE
    assert results(check(heapwhy, "--max-live", "5M", *batch(runtime, "keep", 10))) == ["pass"]


@pytest.mark.sanitized
def test_a_command_that_ends_at_once_is_seen_as_it_exits(heapwhy, newest):
    assert_seen_at_exit(heapwhy, newest)


@pytest.mark.slow
def test_the_exit_of_every_runtime(heapwhy, runtime):
    assert_seen_at_exit(heapwhy, runtime)


@pytest.mark.parametrize("steps", [[], ["sleep", 1000, "drop"]])
def test_a_peak_that_is_gone_at_the_exit_does_not_pass(heapwhy, newest, steps):
    result = heapwhy.run("check", "--max-live", "10M", *batch(newest, "load", 30_000, *steps), status=None)
    # The root is a local, or a conservative one if the thread was stopped inside the allocator.
    assert (result.returncode, "-> List<Record> [*]" in result.stdout, "too briefly" in result.stderr) in [
        (BREACH, True, False),
        (1, False, True),
    ]


def test_garbage_above_the_limit_is_no_breach(heapwhy, newest):
    steps = [word for _ in range(60) for word in ("litter", 500, "sleep", 20)]
    # No GC runs, so all of it piles up.
    env = {"DOTNET_GCgen0size": "10000000"}
    result = heapwhy.run("check", "--max-live", "20M", *batch(newest, *steps), env=env, status=None)
    assert "with its garbage the heap reached" in result.stderr
    # On a busy machine the snapshots may be too far apart for a pass.
    assert result.returncode == (1 if "too briefly" in result.stderr else 0)


def test_each_program_of_a_script_is_checked(heapwhy, newest):
    command = script(newest, "batch keep 1 && batch keep 700 && batch keep 2")
    assert check(heapwhy, "--max-count", "Record=10", *command, status=BREACH)["rules"][0]["value"] == 700
    assert results(check(heapwhy, "--max-count", "Record=700", *command)) == ["pass"]


@pytest.mark.parametrize("rule", ["--max-count=Record=10", pytest.param("--no-leak", marks=pytest.mark.slow)])
def test_a_program_beside_the_checked_one_is_no_pass(heapwhy, newest, rule, tmp_path):
    command = script(newest, "mkfifo pipe; batch wait <pipe | (read ready; batch keep 700) >pipe")
    stderr = heapwhy.run("check", rule, *command, status=1, cwd=tmp_path).stderr
    assert_clear_failure(stderr, "several .NET programs at once", "in turn")


def test_a_program_that_is_killed_before_the_last_is_no_pass(heapwhy, newest):
    command = script(newest, "batch wait sleep 60000 </dev/null | (read _ pid; sleep .5; kill -9 $pid); batch keep 1")
    stderr = heapwhy.run("check", "--max-live", "1G", *command, status=1).stderr
    assert "no snapshot could be taken as a program ended" in stderr


@pytest.mark.slow
def test_a_duration_that_ends_without_a_snapshot_is_no_pass(heapwhy, newest):
    command = script(newest, "batch wait sleep 60000 </dev/null | (read _ pid; sleep 1; kill -9 $pid); exec sleep 60")
    result = heapwhy.run("check", "--max-live=1G", "--duration=3s", *command, status=1)
    assert "no snapshot could be taken as a program ended" in result.stderr


@pytest.mark.slow
def test_a_later_program_without_the_agent_is_checked_too(heapwhy, newest):
    command = script(newest, "batch keep 1; env -i batch keep 700 sleep 2000; true")
    assert check(heapwhy, "--max-count=Record=10", *command, status=BREACH)["rules"][0]["value"] == 700


@pytest.mark.slow
def test_an_exit_is_seen_whenever_it_comes(heapwhy, runtime):
    for milliseconds in range(0, 150, 5):
        heapwhy.run("check", "--max-live", "1G", *batch(runtime, "sleep", milliseconds))


@pytest.mark.sanitized
def test_a_file_that_lost_its_last_snapshot_is_no_pass(heapwhy, file, tmp_path):
    data, cut = file.read_bytes(), tmp_path / "cut.heapwhy"
    seen = 0
    for tenths in range(5, 10):
        cut.write_bytes(data[: len(data) * tenths // 10])
        if len(heapwhy.json("timeline", cut)["snapshots"]) != 1:
            continue
        seen += 1
        result = heapwhy.run("check", cut, "--max-count", "Record=1000", status=1)
        assert_clear_failure(result.stderr, "incomplete after its last whole snapshot", "FILE:N")
        heapwhy.run("check", f"{cut}:1", "--max-count", "Record=1000")
        heapwhy.run("check", cut, "--max-count", "Record=999", status=BREACH)
    assert seen


def test_a_file_that_dropped_its_last_snapshot_is_no_pass(heapwhy, start, newest, tmp_path):
    target, file = start("glutton", newest), tmp_path / "small.heapwhy"
    with recording(heapwhy, "attach", target.pid, "-o", file, "--max-size", "300K", "--no-native") as recorder:
        recorder.begun()
        recorder.snapshot(1)
        assert target.ask("take small 200") == "taken"
        recorder.snapshot(2)
        recorder.err.expect("warning: snapshots that are larger")
        recorder.end(signal.SIGINT)
    heapwhy.run("check", f"{file}:1", "--max-live", "10M")
    assert_clear_failure(heapwhy.run("check", file, "--max-live", "10M", status=1).stderr, "not in the file", "size")
    assert any("are dropped" in warning for warning in heapwhy.json("why", file)["warnings"])


def test_missing_objects_are_no_pass(heapwhy, tmp_path):
    file = tmp_path / "holes.nettrace"
    file.write_bytes(heap_walk(never_sent=4))
    assert "lead nowhere" in heapwhy.run("check", file, "--max-live", "1G", status=1).stderr


def test_a_command_that_fails_does_not_pass(heapwhy, newest, older):
    def refused(says, *words):
        assert_clear_failure(heapwhy.run("check", "--junit", older.path, *words, status=1).stderr, says)
        assert [tag for tag, _, _ in read_junit(older.path).values()] == ["error"]
        older.path.unlink()

    refused("exit code 3", "--max-live", "1G", *batch(newest, "exit", 3))
    refused("exit code 4", "--no-leak", *batch(newest, "exit", 4))
    refused("--no-leak could not be judged", "--no-leak", *batch(newest))
    refused("before a .NET program", "--max-live", "1G", "--", "true")
    refused("starting absent-program", "--max-live", "1G", "--", "absent-program")
    refused("could not be judged", "--max-live", "1G", "--no-agent", *batch(newest))


def test_a_service_is_ended_after_the_duration_and_an_interruption_is_no_pass(heapwhy, newest):
    with recording(heapwhy, "check", "--max-live", "1G", "--duration", "1s", *batch(newest, "wait")) as checker:
        checker.end()
    with recording(heapwhy, "check", "--max-live", "1G", *batch(newest, "wait")) as checker:
        pid = int(checker.err.expect(r"ready (\d+)")[1])
        checker.end(by=signal.SIGTERM, status=1)
        assert "interrupted" in checker.err.text
        await_end(pid)


def test_a_live_process(heapwhy, start, newest):
    target = start("batch", newest, "keep", 500, "wait")
    assert check(heapwhy, target.pid, "--max-count", "Record=499", status=BREACH)["snapshots"] == 1
    assert check(heapwhy, target.pid, "--max-count", "Record=500", "--duration", "1s")["snapshots"] > 1


def test_no_leak(heapwhy, newest, tmp_path):
    def watch(*args, status):
        command = ["--", newest.dotnet, target_dll("hoarder"), "deaf", *args]
        rules = ["--no-leak", "--max-live", "1G", "--junit", tmp_path / f"{status}.xml"]
        return check(heapwhy, *rules, "--duration", "10s", *command, status=status)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        leaking, healthy = pool.submit(watch, "leak", status=BREACH), pool.submit(watch, status=0)
    assert (results(leaking.result()), results(healthy.result())) == (["breach", "pass"], ["pass", "pass"])
    finding = leaking.result()["rules"][0]["findings"][0]
    assert (finding["holder"], finding["own_frame"]["function"]) == ("static Hoarder.Hoard.kept", "Hoarder.Hoard.Keep")
    assert "Hoarder.Hoard.Keep" in read_junit(tmp_path / f"{BREACH}.xml")["--no-leak"][2]

"""`why` on live processes that leak in known ways, and on ones that only look as if they did."""

import concurrent.futures
import contextlib
import json
import os
import pty
import re
import select
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest

from harness import MAJORS, Runtime, make_core, target_dll
from why_answers import findings_of

LEAKING = {
    "classic": ["delay", "linked", "event"],
    "others": ["register", "timer", "list", "numbers", "shared", "tenants", "async", "handle"],
    "variants": ["ticker", "token-delay", "relinked", "finalizer"],
    "waiting": ["waiting"],
    "advised": ["semaphore", "text", "intern", "thread", "builder"],
    "scope": ["scope"],
    "context": ["context"],
    "ambient": ["ambient"],
}
HEALTHY = ["turnover", "warmup", "garbage"]


@pytest.fixture(
    scope="module",
    params=[pytest.param(major, marks=[pytest.mark.slow] * (min(MAJORS) < major < max(MAJORS))) for major in MAJORS],
    ids=lambda major: f"net{major}",
)
def watched_runtime(request):
    return Runtime.get(request.param)


@pytest.fixture(scope="module")
def answers(watched_runtime, start_shared, heapwhy):
    """The diagnoses of all targets on one runtime, which are watched at the same time."""

    # Built here, so that the threads do not all start to.
    target_dll("leaks")
    target_dll("webapi")

    def watch(name, *args):
        target = start_shared(name, watched_runtime, *args)
        try:
            return heapwhy.json("why", target.pid, "--duration", "10s")
        finally:
            target.stop()

    with concurrent.futures.ThreadPoolExecutor(len(LEAKING) + 2) as pool:
        watches = {name: pool.submit(watch, "leaks", *args) for name, args in LEAKING.items()}
        watches["healthy"] = pool.submit(watch, "leaks", *HEALTHY)
        watches["webapi"] = pool.submit(watch, "webapi", "--demo")
    return {name: watch.result() for name, watch in watches.items()}


def by_holder(answer):
    assert answer["verdict"] == "leak"
    return {finding["holder"]: finding for finding in findings_of(answer) if finding["class"] != "waste"}


def holders_of(answer):
    return [finding["holder"] for finding in findings_of(answer) if finding["class"] != "waste"]


def shown_steps(path):
    return [(step["type"], step["field"]) for step in path["steps"] if not step["folded"]]


TIMER_QUEUE = "static System.Threading.TimerQueue.Instances"


def test_each_leak_is_one_finding_and_no_decoy_is(answers):
    kinds = [(finding["holder"], finding["kind"]) for finding in findings_of(answers["classic"])]
    assert sorted(kinds) == [
        ("static Leaks.Prices.Changed", "static-event"),
        ("static Leaks.Requests.Shutdown", "linked-tokens"),
        (TIMER_QUEUE, "timer-queue"),
    ]


def test_abandoned_delays_are_in_the_timer_queue(answers):
    finding = by_holder(answers["classic"])[TIMER_QUEUE]
    assert shown_steps(finding["path"]) == [
        ("System.Threading.TimerQueue[]", "[]"),
        ("System.Threading.Tasks.Task+DelayPromise", None),
    ]
    folded = [(step["type"], step["field"]) for step in finding["path"]["steps"] if step["folded"]]
    assert ("System.Threading.TimerQueueTimer", "_next") in folded
    assert "Task.WhenAny" in finding["advice"]


def test_linked_tokens_are_in_their_parents_registrations(answers):
    finding = by_holder(answers["classic"])["static Leaks.Requests.Shutdown"]
    assert shown_steps(finding["path"]) == [
        ("System.Threading.CancellationTokenSource", "_registrations"),
        ("System.Threading.CancellationTokenSource+Linked1CancellationTokenSource", None),
    ]


def test_a_static_event_is_named_with_its_handler(answers):
    finding = by_holder(answers["classic"])["static Leaks.Prices.Changed"]
    assert finding["title"] == (
        "The static event Leaks.Prices.Changed holds subscriptions of Leaks.PriceTag.OnPriceChanged"
    )
    assert shown_steps(finding["path"]) == [("System.EventHandler", "_target"), ("Leaks.PriceTag", None)]
    # 200 subscribers a second, each of 24 bytes with 1,024 of image and 64 of delegate.
    assert finding["bytes_per_second"] == pytest.approx(200 * 1112, rel=0.25)


def test_a_finding_names_the_code_that_allocated_its_growth(answers, watched_runtime):
    finding = by_holder(answers["others"])["static Leaks.Journal.Last"]
    assert finding["own_frame"] in finding["stack"]
    assert finding["own_frame"]["function"] in ("Leaks.Journal..ctor", "Leaks.Journal.Append")
    # After an attach, .NET 6 does not tell which objects its samples are.
    assert finding["stack_basis"] == ("type" if watched_runtime.major == 6 else "growth")


def test_other_shapes_of_leak(answers):
    findings = by_holder(answers["others"])
    assert {
        holder: (f["kind"], f["path"]["steps"][-1]["type"], f.get("handler")) for holder, f in findings.items()
    } == {
        "static Leaks.Uploads.Shutdown": ("token-registrations", "Leaks.Uploads", "Leaks.Uploads.Abort"),
        TIMER_QUEUE: ("timer-queue", "Leaks.Poller", "Leaks.Poller.Poll"),
        "static Leaks.Journal.Last": ("growing-holder", "Leaks.Journal", None),
        "static Leaks.Metrics.Samples": ("growing-holder", "System.Int64[]", None),
        "static Leaks.Sessions.All": ("growing-holder", "Leaks.Session", None),
        "Leaks.Tenant.Orders": ("growing-holder", "Leaks.Order", None),
        "local batch in Leaks.Batcher.Collect": ("growing-holder", "Leaks.Message", None),
        "strong handle": ("growing-holder", "Leaks.Callback", None),
    }
    shared = {holder: [other["holder"] for other in f["also_held_by"]] for holder, f in findings.items()}
    assert {holder: others for holder, others in shared.items() if others} == {
        "static Leaks.Sessions.All": ["static Leaks.Sessions.ById"]
    }


def test_variants_of_the_known_mechanisms(answers):
    findings = by_holder(answers["variants"])
    assert {holder: finding["kind"] for holder, finding in findings.items()} == {
        "static Leaks.Timeouts.Stop": "timer-queue",
        "static Leaks.Requests.Job": "linked-tokens",
        "Leaks.Ticker.Ticked": "event",
        "finalization queue": "blocked-finalizer",
    }
    assert [other["holder"] for other in findings["static Leaks.Timeouts.Stop"]["also_held_by"]] == [TIMER_QUEUE]
    assert findings["Leaks.Ticker.Ticked"]["handler"] == "Leaks.Chart.Redraw"
    assert [finding["title"] for finding in findings_of(answers["waiting"])] == [
        "The timer queue holds calls of Leaks.Timeouts.Retry that wait in Task.Delay"
    ]


def test_each_mechanism_gets_its_own_advice(answers):
    findings = by_holder(answers["advised"])
    titles = [finding["title"] for finding in findings.values()]

    (waiters,) = [finding for holder, finding in findings.items() if "Gate" in holder]
    assert waiters["title"].endswith("keeps filling with calls of Leaks.Gate.Enter")
    assert {waiters["holder"], waiters["also_held_by"][0]["holder"]} == {
        "static Leaks.Gate.Slots.m_asyncHead",
        "static Leaks.Gate.Slots.m_asyncTail",
    }
    assert [title for title in titles if title.endswith("keeps growing")] == [
        "static Leaks.Transcript.Builder keeps growing",
        "static Leaks.Transcript.Text keeps growing",
    ]
    advice = [(finding["holder"], finding["advice"]) for finding in findings_of(answers["advised"])]
    assert any(holder == "runtime data" and "string.Intern" in text for holder, text in advice)
    assert findings["local in Leaks.Workers.Wait"]["title"].startswith("More and more threads run Leaks.Workers")
    assert "Call Clear" in findings["static Leaks.Transcript.Builder"]["advice"]
    assert len([holder for holder in findings if holder.startswith("local in")]) == 1


def test_load_contexts_are_named(answers):
    # A context is so small that these grow at about the floor, on either side of it.
    grown = findings_of(answers["context"]) + answers["context"]["other_growth"]
    (contexts,) = [finding for finding in grown if finding["kind"] == "load-contexts"]
    assert contexts["holder"] == "strong handle" and "AssemblyLoadContext.Unload" in contexts["advice"]


def test_async_locals_are_named(answers):
    (scopes,) = findings_of(answers["scope"])
    assert scopes["title"] == "Leaks.Scope.Parent links an ever longer chain of Leaks.Scope objects"
    assert scopes["kind"] == "async-locals" and "previous value" in scopes["advice"]
    (values,) = findings_of(answers["ambient"])
    assert values["title"] == "More and more AsyncLocal instances hold Leaks.Order objects"
    assert values["kind"] == "async-locals" and "static" in values["advice"]


def test_turnover_warm_up_and_garbage_are_no_leak(answers):
    answer = answers["healthy"]
    assert (answer["verdict"], findings_of(answer)) == ("no-leak", [])
    assert answer["window_seconds"] >= 10
    # On a busy machine the warm-up may be over by the first snapshot. The other cache grows by 2.1 MB at most.
    if answer["snapshots"][-1]["live_bytes"] > answer["snapshots"][0]["live_bytes"] + 2_400_000:
        assert "static Leaks.Templates.Loaded" in [finding["holder"] for finding in answer["other_growth"]]
    garbage = [snapshot["dead_bytes"] for snapshot in answer["snapshots"]]
    assert garbage[-1] > garbage[0] + 5_000_000


def test_the_web_services_dictionary_is_blamed(answers):
    answer = answers["webapi"]
    assert list(by_holder(answer))[0] == "WebApi.ReportService._reports"
    assert shown_steps(findings_of(answer)[0]["path"])[-3:] == [
        ("WebApi.ReportService", "_reports"),
        ("System.Collections.Concurrent.ConcurrentDictionary<System.Guid, System.Object>", "_tables"),
        ("WebApi.Report", None),
    ]
    assert not any("Catalogue" in holder for holder in by_holder(answer))


def test_the_pauses_are_reported(answers):
    answer = answers["classic"]
    pauses = [snapshot["pause_ms"] for snapshot in answer["snapshots"]]
    assert len(pauses) >= 4 and min(pauses) > 0
    assert answer["pause_ms"] == pytest.approx(sum(pauses))
    assert all(snapshot["stops"] >= 1 for snapshot in answer["snapshots"])


@pytest.mark.sanitized
def test_a_short_watch_gives_the_field_and_the_path_but_no_verdict(start, newest, heapwhy):
    target = start("leaks", newest, "tenants")
    lines = heapwhy.run("why", target.pid, "--duration", "2s", "--redact").stdout.splitlines()
    assert re.fullmatch(r"No verdict: memory grew like a leak for .* s, but it takes 10 s to .*", lines[0])
    assert lines[2] == "Suspect: Leaks.Tenant.Orders keeps filling with Leaks.Order objects."
    path = lines[lines.index("  static Leaks.Tenants.ById") :]
    assert path[1:5] == [
        "  -> Dictionary<Int32, Tenant> [*].value",
        "  -> Leaks.Tenant.Orders",
        "  -> Queue<Order> [*]",
        "  -> Leaks.Order",
    ]
    assert any("which paused it for" in line for line in lines)
    assert lines[-1] == f"Next: heapwhy why {target.pid} --duration 30s"


@contextlib.contextmanager
def watching(heapwhy, target, duration):
    """Gives the running `why`, and a function that waits for some text in its progress line."""
    terminal, progress = pty.openpty()

    def wait_for(text):
        shown = b""
        while text not in shown:
            assert select.select([terminal], [], [], 60)[0], shown
            shown += os.read(terminal, 4096)

    with contextlib.ExitStack() as stack:
        stack.callback(os.close, terminal)
        stack.callback(os.close, progress)
        options = {"stderr": progress, "env": {"TERM": "xterm"}}
        why = stack.enter_context(heapwhy.popen("why", target.pid, "--duration", duration, "--json", **options))
        stack.callback(why.kill)
        yield why, wait_for


# Holds a process with PTRACE_SEIZE, as a debugger would, until its input ends.
DEBUGGER = """
import ctypes, sys, time
sys.stdin.readline()
while ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), None, None):
    time.sleep(0.01)
sys.stdin.read()
"""


@pytest.mark.sanitized
def test_a_snapshot_that_fails_is_skipped(start, newest, heapwhy):
    target = start("leaks", newest, "list")
    with (
        subprocess.Popen([sys.executable, "-c", DEBUGGER, str(target.pid)], stdin=subprocess.PIPE, bufsize=0) as holder,
        watching(heapwhy, target, "8s") as (why, wait_for),
    ):
        wait_for(b"so far")
        holder.stdin.write(b"\n")
        wait_for(b"some skipped")
        holder.kill()
        answer = json.loads(why.communicate(timeout=60)[0])
    assert holders_of(answer) == ["static Leaks.Journal.Last"]
    assert any(text.startswith("skipped snapshot") and "being traced" in text for text in answer["warnings"])


def test_progress_is_shown_when_each_snapshot_is_overdue(start, newest, heapwhy):
    with watching(heapwhy, start("leaks", newest, "list"), "1ms") as (_, wait_for):
        wait_for(b"2 snapshots so far")


@pytest.mark.sanitized
@pytest.mark.parametrize("ending", ["stopped", "interrupted"])
def test_a_watch_that_is_cut_short_answers_from_what_it_has(start, newest, heapwhy, ending):
    target = start("leaks", newest, "list")
    with watching(heapwhy, target, "1h") as (why, wait_for):
        wait_for(b"1 snapshot so far")
        if ending == "stopped":
            target.stop()
        else:
            why.send_signal(signal.SIGINT)
        answer = json.loads(why.communicate(timeout=60)[0])
    assert (why.returncode, answer["verdict"]) == (0, "unknown")
    assert findings_of(answer)[0]["holder"] == "static Leaks.Decoys.Cache"
    assert any(text.startswith(f"{ending} after 1 snapshot") for text in answer["warnings"])
    assert answer["next"] == ("heapwhy ps" if ending == "stopped" else f"heapwhy why {target.pid} --duration 30s")


@pytest.mark.sanitized
def test_files_give_findings_without_a_verdict(start, newest, heapwhy, tmp_path):
    target = start("leaks", newest, "list")
    first = heapwhy.snapshot(target.pid, tmp_path / "it's first")
    time.sleep(0.5)
    second = heapwhy.snapshot(target.pid, tmp_path / "second $HOME")

    one = heapwhy.json("why", second)
    assert (one["verdict"], one["pause_ms"], one["window_seconds"]) == ("unknown", 0, None)
    assert (one["findings"][0]["kind"], one["findings"][0]["holder"]) == ("large-holder", "static Leaks.Decoys.Cache")
    assert "bytes_change" not in one["findings"][0]
    assert re.search(r"^That is 8\.\d MiB, \d+% of the live heap", heapwhy.run("why", second).stdout, re.MULTILINE)
    assert shlex.split(one["next"]) == ["heapwhy", "paths", str(second), "--type", "System.Byte[]"]

    two = heapwhy.json("why", first, second)
    assert two["verdict"] == "unknown"
    assert [finding["holder"] for finding in two["findings"]] == ["static Leaks.Journal.Last"]
    program, *words = shlex.split(two["next"])
    assert program == "heapwhy" and "Leaks.Journal" in heapwhy.run(*words).stdout
    assert heapwhy.json("why", first, target.pid)["findings"][0]["holder"] == "static Leaks.Journal.Last"

    backwards = heapwhy.run("why", second, first)
    assert backwards.stdout.startswith("No verdict: these snapshots are out of order")
    assert "oldest first" in backwards.stderr
    assert "--duration" in heapwhy.run("why", first, "--duration", "5s", status=2).stderr


def test_cores_out_of_order_are_told_so(start, newest, heapwhy, tmp_path):
    target = start("leaks", newest, "event")
    first = make_core(target, "heap", tmp_path / "first")
    time.sleep(0.5)
    second = make_core(target, "heap", tmp_path / "second")
    assert heapwhy.json("why", first, second)["findings"][0]["holder"] == "static Leaks.Prices.Changed"
    lines = heapwhy.run("why", second, first).stdout.splitlines()
    assert lines[0].startswith("No verdict: these snapshots are out of order")
    assert lines[1].startswith("A core is dated by its file.")


@pytest.mark.sanitized
def test_a_recording_of_several_snapshots_shows_a_trend(start, newest, heapwhy, tmp_path):
    target = start("workforce", newest)
    recording = tmp_path / "series"
    with recording.open("wb") as series:
        for employees in range(400, 490, 10):
            target.ask(str(employees))
            series.write(heapwhy.snapshot(target.pid, tmp_path / "one").read_bytes())
    answer = heapwhy.json("why", recording)
    assert (answer["verdict"], len(answer["snapshots"])) == ("leak" if answer["window_seconds"] >= 10 else "unknown", 7)
    (finding,) = [finding for finding in findings_of(answer) if finding["class"] != "waste"]
    assert "keeps filling" in finding["title"] and finding["type"] == "Staffing.Employee"
    # Three strings, an Employee, a PersonName and a place in the list.
    assert (finding["path"]["count"], finding["bytes_change"]) == (480, 80 * (3 * 10_024 + 32 + 32 + 8))
    assert "From 7 of 9 snapshots" in heapwhy.run("why", recording).stdout
    assert heapwhy.json("why", f"{recording}:1", f"{recording}:2")["findings"][0]["path"]["count"] == 410


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mechanism", "field"),
    [("appended", "Logs[]"), ("doubling", "Buffer"), ("bursts", "Imports"), ("sawtooth", "Backlog")],
)
def test_uneven_growth_is_a_leak_or_a_warning(start, newest, heapwhy, mechanism, field):
    answer = heapwhy.json("why", start("leaks", newest, mechanism).pid, "--duration", "12s")
    # Which of the two it is depends on where the snapshots fall.
    holder = f"static Leaks.Uneven.{field}"
    if answer["verdict"] == "leak":
        assert list(by_holder(answer)) == [holder]
    else:
        assert (answer["verdict"], findings_of(answer)) == ("no-leak", [])
        assert [other["holder"] for other in answer["other_growth"] if other.get("undecided")] == [holder]
        assert any(text.startswith(holder) and "watch longer" in text for text in answer["warnings"])
        assert "--duration" in answer["next"]


@pytest.mark.slow
def test_a_healthy_web_service_has_no_leak(start, runtime, heapwhy):
    answer = heapwhy.json("why", start("webapi", runtime, "--healthy").pid)
    assert (answer["verdict"], findings_of(answer)) == ("no-leak", [])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("wrk"), reason="wrk is not installed")
def test_a_healthy_web_service_under_full_load_has_no_leak(start, runtime, heapwhy):
    target = start("webapi", runtime)
    url = f"http://127.0.0.1:{target.ready[1]}/products"
    load = start.command(["wrk", "--threads", "1", "--connections", "64", "--duration", "5m", url], ready=None)
    answer = heapwhy.json("why", target.pid)
    load.process.send_signal(signal.SIGINT)
    assert float(load.expect("Requests/sec:")) > 0
    assert (answer["verdict"], findings_of(answer)) == ("no-leak", [])

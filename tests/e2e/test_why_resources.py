"""`why` on leaks that take few bytes of the heap, and the form of its answer: folding, limits, secrets, a screen."""

import concurrent.futures
import json
import re
import resource
import signal
import time

import pytest

from harness import MAJORS, REPO, Runtime, target_dll
from native_programs import line_of
from recordings import recording
from why_answers import findings_of

QUIET_GC = {"DOTNET_GCgen0size": "10000000"}
HARD_LIMIT = 0x20000000
DESCRIPTOR_LIMIT = 8000
SECRET = "opensesame"

WATCHED = {
    "threads": (["listeners", "native-threads", "raw-files"], {}),
    "owned": (["files", "extensions"], {}),
    "dropped": (["responses", "dropped-files"], QUIET_GC),
    "collected": (["responses", "collect"], {}),
    "healthy": (["brief-threads", "closed-files", "disposed-responses", "unloaded"], QUIET_GC),
}
RECORDED = {
    "flusher": (["flusher"], {}),
    "logins": (["logins", "extension"], {"SECRET": SECRET, "DOTNET_GCHeapHardLimit": f"{HARD_LIMIT:x}"}),
}


def line(mark):
    return line_of(REPO / "tests/targets/leaks/Resources.cs", mark)


def place(frame):
    return frame["function"], frame["line"]


@pytest.fixture(
    scope="module",
    params=[pytest.param(major, marks=[pytest.mark.slow] * (major != max(MAJORS))) for major in MAJORS],
    ids=lambda major: f"net{major}",
)
def results(request, heapwhy, start_shared, tmp_path_factory):
    """Answers for the watched targets and files for the recorded ones, which all run at the same time."""
    runtime, folder = Runtime.get(request.param), tmp_path_factory.mktemp("resources")
    target_dll("leaks")

    def start(mechanisms, env):
        target = start_shared("leaks", runtime, *mechanisms, env=env, cwd=folder)
        resource.prlimit(target.pid, resource.RLIMIT_NOFILE, (DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT))
        return target

    def watch(name):
        target = start(*WATCHED[name])
        try:
            return heapwhy.json("why", target.pid, "--duration", "10s", *["--redact"] * (name == "collected"))
        finally:
            target.stop()

    def record(name):
        target = start(*RECORDED[name])
        with recording(heapwhy, "attach", target.pid, "-o", folder / name) as attached:
            attached.begun()
            for number in range(1, 5):
                time.sleep(3.4 * (number > 1))
                attached.snapshot(number)
            attached.end(signal.SIGTERM)
        target.stop()
        return folder / name

    with concurrent.futures.ThreadPoolExecutor(len(WATCHED) + len(RECORDED)) as pool:
        jobs = {name: pool.submit(watch if name in WATCHED else record, name) for name in WATCHED | RECORDED}
    return lambda name: jobs[name].result()


def leaks_of(answer):
    assert answer["verdict"] == "leak", answer
    return [finding for finding in findings_of(answer) if finding["class"] != "waste"]


def by_kind(answer, *kinds):
    """The findings, which must be one of each kind."""
    findings = leaks_of(answer)
    assert sorted(finding["kind"] for finding in findings) == sorted(kinds), findings
    return sorted(findings, key=lambda finding: (kinds.index(finding["kind"]), finding["title"]))


def test_threads_are_named_by_what_they_run(results):
    native, managed, _ = by_kind(results("threads"), "threads", "threads", "descriptors")
    assert managed["title"] == f"More and more threads run Leaks.Listeners.Listen (Resources.cs:{line('listen')})"
    assert place(managed["own_frame"]) == ("Leaks.Listeners.Listen", line("listen"))
    assert re.fullmatch(r"More and more native threads run \w*pause .*", native["title"])
    for finding in native, managed:
        # Five a second of each.
        gained = finding["threads"]["now"] - finding["threads"]["before"]
        assert gained == pytest.approx(5 * results("threads")["window_seconds"], rel=0.3)
        assert finding["native_bytes_change"] >= gained * 4096


def test_descriptors_without_an_owner_are_named_by_path_with_their_limit(results):
    answer = results("threads")
    *_, finding = by_kind(answer, "threads", "threads", "descriptors")
    assert "holder" not in finding and "no FileStream or SafeFileHandle owns" in finding["title"]
    assert [target["target"] for target in finding["targets"]] == ["/dev/null"]
    assert (finding["limit"], finding["limit_count"]) == ("descriptors", DESCRIPTOR_LIMIT)
    assert finding["seconds_to_limit"] == pytest.approx(DESCRIPTOR_LIMIT / 5, rel=0.4)
    assert answer["seconds_to_limit"] <= finding["seconds_to_limit"]


def test_open_files_are_named_by_their_holder(results):
    finding, _ = by_kind(results("owned"), "descriptors", "stuck-load-context")
    assert finding["title"] == "static Leaks.Export.All keeps filling with Leaks.Export objects, whose files are open"
    assert finding["targets"][0]["target"].endswith("/export-*")
    # Descriptors are listed after the pause.
    assert finding["targets"][0]["count"] >= finding["path"]["count"] > 40


def test_contexts_that_do_not_unload_are_one_finding_with_their_assemblies(results):
    _, finding = by_kind(results("owned"), "descriptors", "stuck-load-context")
    assert finding["holder"] == "static Leaks.Extensions.Loaded"
    assert finding["path"]["steps"][-1]["type"] == "Leaks.Extension"
    assert finding["contexts"]["now"] == pytest.approx(finding["path"]["count"], abs=1)


def test_one_snapshot_names_what_keeps_a_context(results, heapwhy):
    answer = heapwhy.json("why", f"{results('logins')}:1")
    first = findings_of(answer)[0]
    assert (answer["verdict"], first["class"]) == ("unknown", "cause")
    assert first["title"] == "static Leaks.Extensions.Loaded keeps an AssemblyLoadContext from unloading"


def test_undisposed_responses_are_named_with_their_call(results):
    responses, files = by_kind(results("dropped"), "sockets", "descriptors")
    assert responses["title"].startswith("HttpResponseMessage objects are never disposed")
    assert place(responses["own_frame"]) == ("Leaks.Downloads.Fetch", line("download"))
    assert responses["sockets"]["now"] > responses["sockets"]["before"] + 100
    assert files["title"].startswith("Files are dropped without Dispose")
    assert files["targets"][0]["target"].endswith("/dropped.csv")


def test_undisposed_responses_are_found_though_gcs_close_their_sockets(results):
    first, *_ = findings_of(results("collected"))
    assert first["title"].startswith("HttpResponseMessage objects are never disposed")
    # On a busy machine the GCs may come so late that the number seems to rise for good.
    assert first["abandoned"] > 10 if first["class"] == "cause" else first["sockets"]["now"] > 10


def test_what_is_closed_ended_or_unloaded_is_no_leak(results):
    answer = results("healthy")
    assert answer["verdict"] == "no-leak", answer
    assert [finding for finding in findings_of(answer) if finding["kind"] != "gc-slack"] == []
    # Whether their growth stands out depends on how many of the loads are sampled.
    for grown in [other for other in answer["other_growth"] if "assemblies" in other]:
        assert any("only wait for a full GC" in warning for warning in answer["warnings"]), grown


def test_a_blocked_finalizer_is_one_finding_with_all_that_waits_behind_it(results, heapwhy):
    (finding,) = findings_of(heapwhy.json("why", results("flusher")))
    assert (finding["kind"], finding["class"]) == ("blocked-finalizer", "leak")
    assert place(finding["own_frame"]) == ("Leaks.Flusher.Finalize", line("flush"))
    assert finding["path"]["root"] == "finalization queue"
    assert finding["native_bytes_change"] > 10_000_000 > finding["bytes_change"]
    assert "descriptors" in [effect["kind"] for effect in finding["consequences"]]
    one = heapwhy.json("why", f"{results('flusher')}:4")
    assert (one["verdict"], one["findings"][0]["kind"]) == ("unknown", "blocked-finalizer")


def test_managed_growth_is_told_when_it_meets_the_gcs_limit(results, heapwhy):
    answer = heapwhy.json("why", results("logins"))
    finding = next(f for f in leaks_of(answer) if f.get("holder") == "static Leaks.Login.ByToken")
    rate = sum(f.get("bytes_per_second", 0) for f in leaks_of(answer) if f["memory"] == "managed")
    assert (finding["limit"], finding["limit_bytes"]) == ("gc", HARD_LIMIT)
    room = HARD_LIMIT - answer["snapshots"][-1]["live_bytes"]
    assert finding["seconds_to_limit"] == pytest.approx(room / rate, rel=0.01)
    assert (
        "At this rate the heap reaches the GC's hard limit of 512.0 MiB" in heapwhy.run("why", results("logins")).stdout
    )


@pytest.mark.parametrize("form", [[], ["--json"]], ids=["text", "json"])
def test_values_are_shown_only_if_asked_for(results, heapwhy, form):
    for source in results("logins"), f"{results('logins')}:4":
        plain = heapwhy.run("why", source, "--top", 0, *form)
        assert "Leaks.Login" in plain.stdout and SECRET not in plain.stdout + plain.stderr
    shown = heapwhy.run("why", results("logins"), "--show-values", *form).stdout
    if form:
        shown = "\n".join(value for finding in json.loads(shown)["findings"] for value in finding.get("values", []))
    assert f'Leaks.Login.Password = "{SECRET}"' in shown


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("flusher", ["Leaks.Flusher.Finalize", "The finalizer thread is at:", "At this rate", "Next: "]),
        ("logins", ["Leaks.Login.ByToken", "More and more threads", "AssemblyLoadContext", "Next: "]),
    ],
)
def test_the_first_screen_is_the_whole_answer(results, heapwhy, name, facts):
    screen, rows = "", 0
    for text in heapwhy.run("why", results(name)).stdout.splitlines():
        rows += max(-(-len(text) // 100), 1)
        screen += text + "\n" if rows <= 24 else ""
    assert [fact for fact in facts if fact not in screen] == [], screen

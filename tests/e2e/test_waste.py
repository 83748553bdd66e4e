"""`why` on memory and time that could be saved. The sizes follow from tests/targets/waste/Mechanisms.cs."""

import concurrent.futures
import json
import shlex
import signal
import time

import pytest

from harness import MAJORS, REPO, Runtime, make_core, target_dll
from native_programs import line_of
from recordings import await_ticks, recording

HELD = ["strings", "sparse", "boxes", "undisposed"]
COPIES = 200_000 - 50
COUNTRY_SIZE = 64  # a string of 19 characters
REPORT_SIZE = 24 + 2024
SESSION_SLOTS = 108_631  # the prime that a Dictionary takes for a capacity of 100,000
SPARSE = {
    "Waste.Basket.Prices": (10_000, 10_000 * (128 - 3) * 8),
    "static Waste.Held.Slots": (1, (500_000 - 500) * 8),
    # Its entries and its buckets, of which the last is rounded up to a word.
    "static Waste.Held.Sessions": (2, (SESSION_SLOTS - 1000) * (24 + 4) + 4),
}
# Otherwise the size of the processor's cache decides how often GCs run.
FREQUENT_GC = {"DOTNET_GCgen0size": "100000"}


def line(mark):
    return line_of(REPO / "tests/targets/waste/Mechanisms.cs", mark)


def waste(answer):
    return {finding["kind"]: finding for finding in answer["findings"] if finding["class"] == "waste"}


def only(answer, kind):
    found = [finding for finding in answer["findings"] if finding["kind"] == kind]
    assert len(found) == 1, json.dumps(answer)
    return found[0]


def places(finding):
    return {place["holder"]: (place["count"], place["bytes"]) for place in finding["places"]}


def unavailable(answer):
    return {row["subject"]: row["needs"] for row in answer["unavailable"]}


@pytest.fixture(scope="module")
def files(heapwhy, shared_path):
    """Recordings, all made at once."""
    command = [Runtime.get(max(MAJORS)).dotnet, target_dll("waste")]

    def record(name, mechanisms, snapshots, ticks, env=None):
        file = shared_path / f"{name}.heapwhy"
        with recording(heapwhy, "run", "--no-native", "-o", file, "--", *command, *mechanisms, env=env) as recorder:
            recorder.app_pid()
            for number in range(1, snapshots + 1):
                time.sleep(3.4 if number > 1 else 0)  # a verdict takes four in 10 s
                recorder.snapshot(number)
            await_ticks(file, ticks)
            recorder.end(by=signal.SIGTERM, status=128 + signal.SIGTERM)
        return file

    jobs = {
        "held": (HELD, 1, 0),
        "healthy": (["healthy"], 1, 6),
        "leaking": (["leaking-strings"], 4, 0),
        "churn": (["await-listener", "churn"], 0, 7),
        "gc-time": (["await-listener", "gc-time"], 0, 7, FREQUENT_GC),
        "induced": (["await-listener", "induced"], 0, 7),
    }
    with concurrent.futures.ThreadPoolExecutor(len(jobs)) as pool:
        return {name: pool.submit(record, name, *job) for name, job in jobs.items()}


@pytest.fixture(scope="module")
def held(heapwhy, files):
    return heapwhy.json("why", files["held"].result())


def assert_exact_savings(found):
    assert places(found["duplicate-strings"]) == {"Waste.Order.Country": (COPIES, COPIES * COUNTRY_SIZE)}
    assert places(found["boxing"]) == {"static Waste.Held.Readings[]": (500_000, 500_000 * 24)}
    assert places(found["sparse-collections"]) == SPARSE
    undisposed = found["undisposed"]
    assert (undisposed["type"], undisposed["bytes"]) == ("Waste.Report", undisposed["count"] * REPORT_SIZE)
    assert undisposed["count"] in (7999, 8000)  # a stack that is scanned conservatively may still have the last


def test_each_kind_has_its_exact_bytes_and_place(held):
    found = waste(held)
    assert_exact_savings(found)
    for kind in "duplicate-strings", "boxing", "sparse-collections":
        assert found[kind]["bytes"] == sum(size for _, size in places(found[kind]).values())
        assert found[kind]["holder"] == found[kind]["places"][0]["holder"]
    assert found["duplicate-strings"]["path"]["root"] == "static Waste.Held.Orders"


def test_waste_is_last_and_no_leak(held):
    classes = [finding["class"] for finding in held["findings"]]
    assert held["verdict"] == "unknown" and classes[0] != "waste"
    assert classes == sorted(classes, key=lambda name: name == "waste")


@pytest.mark.parametrize(
    "kind, mark", [("duplicate-strings", "country"), ("sparse-collections", "prices"), ("undisposed", "report")]
)
def test_the_users_line_is_named(held, kind, mark):
    assert waste(held)[kind]["own_frame"]["line"] == line(mark)


def test_each_next_command_runs(heapwhy, files, held):
    findings = list(waste(held).values())
    findings += [only(heapwhy.json("why", files["churn"].result()), "large-churn")]
    for finding in findings:
        assert finding["advice"] and finding["evidence"]
        assert heapwhy.run(*shlex.split(finding["next"])[1:]).stdout


@pytest.mark.sanitized
def test_contents_are_shown_only_when_asked_for(heapwhy, files):
    file = files["held"].result()
    for flags in [], ["--json"]:
        hidden = heapwhy.run("why", file, *flags)
        assert "needless copies" in hidden.stdout and "SECRET" not in hidden.stdout + hidden.stderr
        assert "SECRET country <" in heapwhy.run("why", file, "--show-values", *flags).stdout


def test_a_redacted_snapshot_has_all_but_strings(heapwhy, files, tmp_path):
    answer = heapwhy.json("why", heapwhy.snapshot(files["held"].result(), tmp_path / "redacted", "--redact"))
    assert set(waste(answer)) == {"boxing", "sparse-collections", "undisposed"}
    assert places(waste(answer)["sparse-collections"]) == SPARSE
    assert "--redact" in unavailable(answer)["duplicate strings"]


def test_sources_that_lack_the_data_say_so(heapwhy, files, tmp_path):
    heapwhy.run("export", files["held"].result(), "--format", "gcdump", "-o", tmp_path / "held.gcdump")
    answer = heapwhy.json("why", tmp_path / "held.gcdump")
    assert not waste(answer)
    assert {"duplicate strings", "boxing", "undisposed objects", "time in GC"} <= set(unavailable(answer))
    assert "undisposed objects" in unavailable(heapwhy.json("why", REPO / "tests/fixtures/format-1.heapwhy"))


def test_the_same_data_kept_well_is_no_waste(heapwhy, files):
    answer = heapwhy.json("why", files["healthy"].result())
    assert not waste(answer)
    assert not {"duplicate strings", "undisposed objects", "large-object churn"} & set(unavailable(answer))


def test_a_leak_is_not_waste_too(heapwhy, files):
    file = files["leaking"].result()
    assert list(places(waste(heapwhy.json("why", f"{file}:4"))["duplicate-strings"])) == ["static Waste.Held.Log[]"]
    answer = heapwhy.json("why", file)
    assert (answer["verdict"], answer["findings"][0]["holder"]) == ("leak", "static Waste.Held.Log")
    assert "duplicate-strings" not in waste(answer)


@pytest.mark.sanitized
def test_large_object_churn(heapwhy, files):
    answer = heapwhy.json("why", files["churn"].result())
    churn = only(answer, "large-churn")
    assert (churn["own_frame"]["line"], churn["type"], churn["estimated"]) == (line("canvas"), "System.Byte[]", True)
    assert "objects of 1.9 MiB" in churn["evidence"][0]
    assert answer["verdict"] != "leak" and "gc-time" not in [finding["kind"] for finding in answer["findings"]]


def test_time_in_gc_names_the_line_that_allocates_most(heapwhy, files):
    answer = heapwhy.json("why", files["gc-time"].result())
    finding = only(answer, "gc-time")
    assert (finding["class"], finding["own_frame"]["line"]) == ("cause", line("link"))
    assert answer["verdict"] != "leak"


def test_induced_gcs_are_not_blamed_on_allocations(heapwhy, files):
    finding = only(heapwhy.json("why", files["induced"].result()), "gc-time")
    assert "GC.Collect" in finding["advice"] and "stack" not in finding
    assert finding["induced_gcs"] > finding["gcs"] / 2


@pytest.mark.slow
def test_every_runtime_and_its_core(heapwhy, start, runtime, tmp_path):
    target = start("waste", runtime, *HELD)
    for source in heapwhy.snapshot(target.pid, tmp_path / "file"), make_core(target, "heap", tmp_path / "core"):
        assert_exact_savings(waste(heapwhy.json("why", source)))

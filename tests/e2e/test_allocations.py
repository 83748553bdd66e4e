"""Questions about the activity of a recording: stacks, timeline, diff by stack, and export."""

import csv
import io
import json
import shlex
import signal
import subprocess

import pytest

import profile_tools as tools
from harness import REPO, target_dll

STORED = REPO / "tests/fixtures/format-1-activity.heapwhy"
HEAP = REPO / "tests/fixtures/format-1.heapwhy"
ENTRY, SCRAP, MIB = 1016, 24, 1 << 20
SOURCE = (REPO / "tests/targets/ledger/Program.cs").read_text().splitlines()
KEEP_LINE = 1 + next(i for i, line in enumerate(SOURCE) if line.endswith("// keeps"))
COSTS = {
    "live": "live_bytes",
    "peak": "peak_bytes",
    "peak-count": "peak_count",
    "allocated": "allocated_bytes",
    "count": "allocated_count",
    "temporary": "temporary_count",
    "resident": "resident",
    "private-dirty": "private_dirty",
    "private-clean": "private_clean",
    "shared": "shared",
}


def record(heapwhy, runtime, file, steps, *options):
    """Runs the ledger through STEPS: its commands, or "snapshot"."""
    command = ["run", "-o", file, *options, "--", runtime.dotnet, target_dll("ledger")]
    with heapwhy.popen(*command, stdin=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            assert any(line.startswith("recording") for line in process.stderr)
            for step in steps:
                if step == "snapshot":
                    process.send_signal(signal.SIGUSR1)
                    assert any(line.startswith("snapshot") for line in process.stderr)
                else:
                    print(step, file=process.stdin, flush=True)
                    assert process.stdout.readline() == "done\n"
            process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 3
    return file


@pytest.fixture(scope="module")
def exact(heapwhy, newest, shared_path):
    steps = ["keep 1000", "snapshot", "keep 3000", "burst 500000", "malloc 2000", "map 64", "snapshot"]
    return record(heapwhy, newest, shared_path / "exact.heapwhy", steps, "--exact")


@pytest.fixture(scope="module")
def sampled(heapwhy, runtime, shared_path):
    return record(heapwhy, runtime, shared_path / f"sampled{runtime.major}.heapwhy", ["keep 50000"])


def stacks(heapwhy, *args):
    return heapwhy.json("stacks", *args, "--top", "0")


def total(entries, key, function, type_name=None):
    return sum(
        entry[key]
        for entry in entries
        if any(frame["function"] == function for frame in entry["frames"]) and type_name in (None, entry["type"])
    )


def test_each_cost_of_an_exact_recording_is_the_programs_own(heapwhy, exact):
    answer = stacks(heapwhy, exact)
    assert (answer["kind"], answer["cost"], answer["estimated"], answer["error"]) == ("managed", "live", False, None)
    first = answer["stacks"][0]
    assert (first["type"], first["frames"][0]["function"]) == ("Ledger.Entry", "Ledger.Work.Keep")
    assert first["frames"][0]["file"].endswith("Program.cs") and first["frames"][0]["line"] == KEEP_LINE
    for key, entries, scraps in [
        ("live_bytes", 4000 * ENTRY, 0),
        ("live_count", 4000, 0),
        ("allocated_bytes", 4000 * ENTRY, 500000 * SCRAP),
        ("allocated_count", 4000, 500000),
        ("peak_bytes", 4000 * ENTRY, 500000 * SCRAP),
        ("peak_count", 4000, 500000),
    ]:
        assert total(answer["stacks"], key, "Ledger.Work.Keep", "Ledger.Entry") == entries, key
        assert total(answer["stacks"], key, "Ledger.Work.Burst", "Ledger.Scrap") == scraps, key
    blocks = [entry for entry in stacks(heapwhy, exact, "--kind", "malloc")["stacks"] if entry["live_count"] >= 1000]
    assert total(blocks, "live_bytes", "Ledger.Work.Malloc") == pytest.approx(2000 * 1000, rel=0.01)
    mapped = stacks(heapwhy, exact, "--kind", "mmap")["stacks"]
    assert total(mapped, "private_dirty", "Ledger.Work.Map") == pytest.approx(32 * MIB, abs=3 * MIB)


def test_a_snapshot_gives_the_stacks_of_its_objects(heapwhy, exact):
    for source, count in (f"{exact}:1", 1000), (exact, 4000):
        answer = stacks(heapwhy, source, "--type", "Ledger.Entry")
        assert (answer["live_from"], answer["live_count"], answer["live_bytes"]) == ("snapshot", count, count * ENTRY)
        assert total(answer["stacks"], "live_count", "Ledger.Work.Keep") == count
    assert stacks(heapwhy, f"{exact}:1")["live_bytes"] == heapwhy.json("heap", f"{exact}:1")["bytes"]
    alone = heapwhy.snapshot(f"{exact}:1", heapwhy.home / "alone.heapwhy")
    answer = stacks(heapwhy, alone, "--type", "Ledger.Entry")
    assert (answer["live_count"], answer["allocated_count"]) == (1000, None)
    heapwhy.fails("stacks", alone, "--cost", "peak", says="its live objects, and no others", advises="--cost")

    address = heapwhy.json("objects", exact, "--type", "Ledger.Entry")["rows"][0]["address"]
    frame = heapwhy.json("object", exact, address)["stack"][0]
    assert (frame["function"], frame["line"]) == ("Ledger.Work.Keep", KEEP_LINE)
    assert (
        f"Allocated by:\n  Ledger.Work.Keep  Program.cs:{KEEP_LINE}\n" in heapwhy.run("object", exact, address).stdout
    )


def test_diff_names_the_stack_that_grew(heapwhy, exact):
    answer = heapwhy.json("diff", f"{exact}:1", f"{exact}:2", "--by", "stack", "--type", "Ledger.Entry")
    assert (answer["count_change"], answer["bytes_change"], answer["count"]) == (3000, 3000 * ENTRY, 4000)
    assert answer["rows"][0]["name"] == f"Ledger.Work.Keep  Program.cs:{KEEP_LINE}"
    assert heapwhy.json("diff", exact, "--by", "stack", "--type", "Ledger.Entry")["count_change"] == 4000


def test_the_timeline_of_a_real_run(heapwhy, exact):
    answer = heapwhy.json("timeline", exact)
    assert [snapshot["number"] for snapshot in answer["snapshots"]] == [1, 2]
    assert answer["gc"]["gen2"] >= 1 and answer["gc"]["pause_seconds"] > 0 and answer["exit_code"] == 3
    assert answer["peak_resident"] > 32 * MIB + 500000 * SCRAP
    assert answer["ticks"][-1]["live_managed"] == stacks(heapwhy, exact)["live_bytes"]
    assert heapwhy.json("timeline", exact, "--by", "type")["ticks"][-1]["Ledger.Entry"] == 4000 * ENTRY


def test_a_sample_is_an_estimate_with_its_error_or_a_warning(heapwhy, sampled, runtime):
    answer = stacks(heapwhy, sampled, "--type", "Ledger.Entry", "--cost", "allocated")
    assert answer["estimated"] and answer["stacks"][0]["estimated"]
    assert answer["allocated_bytes"] == pytest.approx(50000 * ENTRY, rel=0.2)
    if runtime.major >= 10:
        assert 0.07 < answer["error"] < 0.12
    else:
        assert answer["error"] is None and any("the error has no bound" in text for text in answer["warnings"])
    assert "An estimated " in heapwhy.run("stacks", sampled).stdout
    heapwhy.fails("heap", sampled, says="holds no snapshot", advises="--snapshot-every")
    heapwhy.fails("stacks", f"{sampled}:1", says="holds no snapshot", advises="--snapshot-every")


def test_without_lifetimes_only_what_was_allocated_is_known(heapwhy, newest, start, tmp_path):
    target, file = start("ledger", newest), tmp_path / "outside.heapwhy"
    with heapwhy.popen("attach", target.pid, "--no-agent", "-o", file, text=True) as process:
        try:
            assert any(line.startswith("recording") for line in process.stderr)
            assert target.ask("keep 50000") == "done"
            process.terminate()
            process.communicate(timeout=60)
        finally:
            process.kill()
    answer = stacks(heapwhy, file, "--type", "Ledger.Entry")
    assert (answer["cost"], answer["live_bytes"], answer["stacks"][0]["peak_bytes"]) == ("allocated", None, None)
    assert answer["allocated_bytes"] == pytest.approx(50000 * ENTRY, rel=0.2)
    for words in "has no lifetimes", "began after the process":
        assert any(words in text for text in answer["warnings"])
    for question in "stacks --cost live", "diff --by stack", "timeline --by function":
        heapwhy.fails(*question.split(), file, says="no lifetimes", advises="--cost allocated")
    heapwhy.fails("stacks", file, "--kind", "malloc", says="no stacks of malloc", advises="--kind managed")


def test_a_native_program_is_asked_about_malloc(heapwhy, tmp_path):
    file = tmp_path / "native.heapwhy"
    heapwhy.run("run", "--exact", "-o", file, "--", "sleep", "2")
    answer = stacks(heapwhy, file)
    assert answer["kind"] == "malloc" and answer["allocated_count"] > 0
    heapwhy.fails("stacks", file, "--kind", "managed", says="no stacks of managed", advises="--kind malloc")


@pytest.mark.parametrize("cost", COSTS)
def test_every_view_of_a_cost_adds_up_to_its_stacks(heapwhy, cost):
    kind = "malloc" if cost == "temporary" else "mmap"
    question = STORED, "--kind", kind, "--cost", cost, "--from", "1s", "--to", "7s"
    answer, key = stacks(heapwhy, *question), COSTS[cost]
    values = [entry[key] for entry in answer["stacks"]]
    assert sum(values) == answer[key] > 0 and values == sorted(values, reverse=True)
    unit = "count" if key.endswith("count") else "bytes"
    for row in answer["rows"]:
        assert row[f"total_{unit}"] == total(answer["stacks"], key, row["function"])
    assert sum(row[f"self_{unit}"] for row in answer["rows"]) == answer[key]
    for view in "top-down", "bottom-up":
        rows = stacks(heapwhy, *question, "--view", view)["rows"]
        assert sum(row[f"total_{unit}"] for row in rows if row["depth"] == 0) == answer[key]
    callers = heapwhy.json(*shlex.split(answer["next"])[1:])["rows"]
    assert [row for row in callers if row.pop("role") == "function"] == answer["rows"][:1]


def test_ranges_add_up_and_diff_is_their_difference(heapwhy):
    early, late, whole = (stacks(heapwhy, STORED, *times) for times in (["--to", "3s"], ["--from", "3.2s"], []))
    assert (early["to_seconds"], late["from_seconds"], whole["duration_seconds"]) == (3, 3, 8)
    assert early["allocated_bytes"] + late["allocated_bytes"] == whole["allocated_bytes"]
    assert late["live_bytes"] == whole["live_bytes"] != early["live_bytes"]
    change = heapwhy.json("diff", STORED, "--by", "stack", "--from", "3s", "--top", "0")
    assert sum(row["bytes_change"] for row in change["rows"]) == whole["live_bytes"] - early["live_bytes"]
    assert change["bytes_change"] == whole["live_bytes"] - early["live_bytes"]
    at_snapshot = stacks(heapwhy, f"{STORED}:1", "--kind", "malloc")
    assert at_snapshot["stacks"] == stacks(heapwhy, STORED, "--kind", "malloc", "--to", "3s")["stacks"]


def test_the_timeline_has_each_reading_in_every_format(heapwhy):
    answer = heapwhy.json("timeline", STORED, "--top", "2")
    assert [tick["resident"] // MIB for tick in answer["ticks"]] == [10, 11, 12, 13, 14, 10, 11, 12]
    assert [tick["Shop/load"] for tick in answer["ticks"]] == [None, None, -0.5, -0.25, 0, 0.25, 0.5, 0.75]
    assert (answer["peak_resident"], answer["gc"]["count"], answer["gcs_omitted"]) == (14 * MIB, 6, 4)
    assert [(gc["seconds"], gc["pause_seconds"]) for gc in answer["gcs"]] == [(3.5, 0.011), (6.5, 0.010)]
    assert [library["path"] for library in answer["libraries"]] == ["/lib/libz.so"]
    rows = list(
        csv.DictReader(io.StringIO(heapwhy.run("timeline", STORED, "--csv", "--from", "1s", "--to", "3s").stdout))
    )
    assert [(float(row["seconds"]), row["resident"], row["Shop/load"]) for row in rows] == [
        (2, str(11 * MIB), ""),
        (3, str(12 * MIB), "-0.5"),
    ]
    text = heapwhy.run("timeline", STORED).stdout
    assert "from 10.0 MiB to 12.0 MiB, with a peak of 14.0 MiB at 5.0 s" in text and "▆▇▇██▆▇▇" in text

    groups = heapwhy.json(*shlex.split(answer["next"])[1:], "--top", "1")
    held = [sum(value for key, value in tick.items() if key != "seconds") for tick in groups["ticks"]]
    assert held == [tick[f"live_{groups['kind']}"] for tick in answer["ticks"]]


def test_exports_have_the_same_sums(heapwhy):
    answer = stacks(heapwhy, STORED, "--kind", "malloc", "--cost", "allocated")

    def export(name):
        output = heapwhy.home / f"allocations.{name}"
        heapwhy.run("export", STORED, "--kind", "malloc", "--cost", "allocated", "--format", name, "-o", output)
        return output

    assert sum(int(line.split()[-1]) for line in export("folded").read_text().splitlines()) == answer["allocated_bytes"]
    profile = tools.read_speedscope(export("speedscope"))["profiles"][0]
    assert (profile["unit"], sum(profile["weights"])) == ("bytes", answer["allocated_bytes"])
    expected = {row["function"]: (row["self_bytes"], row["total_bytes"]) for row in answer["rows"]}
    assert tools.pprof_top(export("pprof"), "-unit=B") == expected


def test_a_file_that_is_cut_off_answers_with_a_warning(heapwhy, tmp_path):
    cut = tmp_path / "cut.heapwhy"
    cut.write_bytes(STORED.read_bytes()[:-10])
    answer = stacks(heapwhy, cut)
    assert answer["stacks"] == stacks(heapwhy, STORED, "--to", "7s")["stacks"]
    assert any("stops at 7.0 s without an end" in text for text in answer["warnings"])
    assert len(json.loads(heapwhy.run("timeline", cut, "--json").stdout)["ticks"]) == 7


def test_what_cannot_be_answered_is_refused(heapwhy):
    for question in "stacks", "timeline", "diff --by stack":
        heapwhy.fails(*question.split(), HEAP, says="no timeline and no allocations", advises="heapwhy attach")
        heapwhy.fails(*question.split(), STORED, "--from", "9s", says="ends after 8 s", advises="--from")
    heapwhy.fails("stacks", STORED, "--type", "Ordre", says="no .*allocation is of a type", advises="Shop.Order")
    heapwhy.fails("stacks", STORED, "--kind", "cpu", says="no CPU samples", advises="trace collect")
    heapwhy.fails("export", STORED, "--format", "chromium", "-o", "-", says="no threads", advises="pprof")
    for line, words in [
        ("stacks F --kind malloc --cost shared", "--cost shared is for --kind mmap"),
        ("stacks F --kind malloc --type X", "only --kind managed has types"),
        ("stacks F --cost live --wall", "--wall is for --kind cpu"),
        ("stacks F --cost much", "Choose live, peak,"),
        (f"stacks {STORED}:1 --to 5s", "takes no --to"),
        (f"timeline {STORED}:1", "Leave out the number"),
        ("diff A B --by type --from 1s", "are for --by stack"),
        ("diff A B --by stack --from 1s", "in place of BEFORE and AFTER"),
    ]:
        assert words in heapwhy.run(*line.split(), status=2).stderr

"""A .nettrace as a source of GCs, counters and allocations: `timeline`, `stacks`, `export` and `diff --by stack`."""

import csv
import os
import zipfile
from pathlib import Path

import pytest

import profile_tools as tools
from harness import REPO, target_dll

DATA = Path(os.environ.get("HEAPWHY_SHARED_DATA", REPO.parent / "shared/data"))
RUNTIME, ENTRY, KEPT = "Microsoft-Windows-DotNETRuntime", 1016, 50_000
SOURCE = (REPO / "tests/targets/ledger/Program.cs").read_text().splitlines()
KEEP_LINE = 1 + next(i for i, line in enumerate(SOURCE) if line.endswith("// keeps"))
GC_VERBOSE, SAMPLED = f"{RUNTIME}:0x1:5", f"{RUNTIME}:0x80000000001:5"
GC_END = "2"


def trace_ledger(start, runtime, file, providers, *steps):
    """The runtime writes the file itself, from its start to its exit."""
    env = {
        "DOTNET_EnableEventPipe": "1",
        "DOTNET_EventPipeOutputPath": str(file),
        "DOTNET_EventPipeConfig": providers,
    }
    target = start("ledger", runtime, env=env)
    for step in steps:
        target.send(step)
        target.expect("done")
    target.process.stdin.close()
    assert target.process.wait(timeout=60) == 3
    return file


def assert_entries_are_found(heapwhy, file):
    answer = heapwhy.json("stacks", file)
    assert (answer["kind"], answer["cost"], answer["live_bytes"]) == ("managed", "allocated", None)
    first = answer["stacks"][0]
    frame = next(frame for frame in first["frames"] if frame["function"].startswith("Ledger."))
    assert (first["type"], frame["function"], frame["line"]) == ("Ledger.Entry", "Ledger.Work.Keep", KEEP_LINE)
    assert first["allocated_bytes"] == pytest.approx(KEPT * ENTRY, rel=0.25)
    assert first["allocated_count"] == pytest.approx(KEPT, rel=0.25)
    assert any("no lifetimes" in warning for warning in answer["warnings"])
    return answer


def assert_forced_gcs(heapwhy, file, count):
    answer = heapwhy.json("timeline", file, "--top", "0")
    forced = [gc for gc in answer["gcs"] if gc["reason"] == "induced"]
    assert [gc["generation"] for gc in forced] == [2] * count and all(gc["pause_seconds"] > 0 for gc in forced)
    last = {series["name"]: series["last"] for series in answer["series"]}
    assert last["gen1"] + last["gen2"] == pytest.approx(KEPT * ENTRY, rel=0.1)
    return answer


def test_ticks_give_types_lines_and_gcs(heapwhy, start, runtime, tmp_path):
    file = trace_ledger(start, runtime, tmp_path / "a.nettrace", GC_VERBOSE, f"keep {KEPT}", "keep 0")
    answer = assert_entries_are_found(heapwhy, file)
    assert answer["error"] is None and any("fixed distances" in warning for warning in answer["warnings"])
    assert not any("began after" in warning for warning in answer["warnings"])
    assert_forced_gcs(heapwhy, file, 2)


def test_random_samples_have_an_error_and_reach_every_question(heapwhy, start, newest, tmp_path):
    less = trace_ledger(start, newest, tmp_path / "less.nettrace", SAMPLED, "keep 100")
    file = trace_ledger(start, newest, tmp_path / "more.nettrace", SAMPLED, f"keep {KEPT}")
    answer = assert_entries_are_found(heapwhy, file)
    assert 0.05 < answer["error"] < 0.15
    heapwhy.run("export", file, "--format", "folded", "-o", tmp_path / "folded")
    lines = (tmp_path / "folded").read_text().splitlines()
    assert sum(int(line.split()[-1]) for line in lines) == answer["allocated_bytes"]
    change = heapwhy.json("diff", less, file, "--by", "stack")
    assert (change["cost"], change["rows"][0]["type"]) == ("allocated", "Ledger.Entry")
    assert change["bytes_change"] == pytest.approx(KEPT * ENTRY, rel=0.25)
    heapwhy.fails("stacks", file, "--cost", "live", says="no lifetimes", advises="--cost allocated")
    heapwhy.fails("timeline", file, "--by", "type", says="no lifetimes", advises="--cost allocated")
    heapwhy.fails("stacks", file, "--kind", "malloc", says="no stacks of malloc", advises="--kind managed")


def test_cpu_samples_stay_the_default(heapwhy, start, newest, tmp_path):
    providers = f"{GC_VERBOSE},Microsoft-DotNETCore-SampleProfiler:0:5"
    file = trace_ledger(start, newest, tmp_path / "a.nettrace", providers, f"keep {KEPT}")
    assert heapwhy.json("stacks", file)["kind"] == "cpu"
    assert heapwhy.json("stacks", file, "--kind", "managed")["stacks"][0]["type"] == "Ledger.Entry"
    assert_forced_gcs(heapwhy, file, 1)


def test_counters_without_gcs_or_allocations(heapwhy, start, newest, tmp_path):
    target, file = start("ledger", newest), tmp_path / "a.nettrace"
    providers = "System.Runtime:0:4:EventCounterIntervalSec=0.1"
    heapwhy.run("trace", "collect", "-p", target.pid, "-o", file, "--duration", "2s", "--providers", providers)
    answer = heapwhy.json("timeline", file)
    last = {series["name"]: series["last"] for series in answer["series"]}
    assert last["resident"] > 10e6 and last["assemblies"] > 3 and "gcs" not in last
    assert any("shows no GC" in warning for warning in answer["warnings"])
    heapwhy.fails("stacks", file, "--kind", "managed", says="no stacks of managed", advises="gc-verbose")


@pytest.mark.slow
@pytest.mark.parametrize("profile", ["gc-verbose", "gc-collect"])
@pytest.mark.parametrize("whose", ["ours", "theirs"])
def test_the_profiles_of_both_tools(heapwhy, start, runtime, tmp_path, whose, profile):
    file, script = tmp_path / "a.nettrace", tmp_path / "steps"
    script.write_text(f"keep {KEPT}\nkeep 0\n")
    shell = ["/bin/sh", "-c", 'exec "$0" "$1" <"$2"', runtime.dotnet, target_dll("ledger"), script]
    line = ["collect", "--profile", profile, "-o", file, "--", *shell]
    if whose == "ours":
        heapwhy.run("trace", *line, status=None)
    else:
        tools.dotnet_trace(*line, env={"TMPDIR": start.tmpdir}).communicate(timeout=120)
    assert_forced_gcs(heapwhy, file, 2)
    if profile == "gc-verbose":
        assert_entries_are_found(heapwhy, file)


@pytest.mark.sanitized
@pytest.mark.parametrize("name", ["HeartRateMonitor.10068", "eventpipe-dotnetcore3.0-win-x64-objver4"])
def test_public_traces_have_the_gcs_that_traceevent_counts(heapwhy, tmp_path, name):
    archive = DATA / f"{name}.nettrace.zip"
    if not archive.exists():
        pytest.skip(f"there is no {archive}; HEAPWHY_SHARED_DATA names the folder")
    with zipfile.ZipFile(archive) as packed:
        file = packed.extract(packed.namelist()[0], tmp_path)
    rows = csv.DictReader(archive.with_suffix(".tsv").read_text().splitlines(), delimiter="\t")
    (ends,) = (int(row["count"]) for row in rows if (row["provider"], row["event_id"]) == (RUNTIME, GC_END))
    assert heapwhy.json("timeline", file)["gc"]["count"] == ends

"""A .gcdump as a source, and `gcdump collect|report|convert` beside the real dotnet-gcdump."""

import collections
import gzip
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import heap_file_builder
import processes
from harness import REPO, fetch

DATA = Path(os.environ.get("HEAPWHY_SHARED_DATA", REPO.parent / "shared/data"))
SIZE_NOTES = r" \((Bytes > |Ptrs|NoPtrs).*\)$"


def microsoft(*args, cwd=None, tmpdir=None):
    command = [fetch("dotnet-gcdump") / "dotnet-gcdump", *map(str, args)]
    env = {**os.environ, "LC_ALL": "C", **({"TMPDIR": tmpdir} if tmpdir else {})}
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, cwd=cwd, env=env, timeout=120).stdout.decode()


def without_hostile_names(report):
    """Microsoft's tool prints their control characters as they are."""
    return [line for line in report.split("\n") if "Hostile" not in line and "Bell" not in line]


def total(report, what):
    return int(re.search(rf"([\d,]+)  {what}", report)[1].replace(",", ""))


@pytest.mark.sanitized
@pytest.mark.parametrize("name", ["test1.gcdump", "test2.gcdump"])
def test_perfviews_files_give_the_stored_totals_and_rows(heapwhy, name):
    file = DATA / name
    if not file.exists():
        pytest.skip(f"there is no {file}; HEAPWHY_SHARED_DATA names the folder")
    stored = json.loads(Path(f"{file}.json").read_text())
    report = heapwhy.run("gcdump", "report", file).stdout
    assert total(report, "GC Heap bytes") == stored["total_size_header"]
    assert total(report, "GC Heap objects") == stored["nodes"]

    # The stored rows include markers and undefined nodes, and split a type by size.
    expected, not_objects = collections.Counter(), 0
    for line in Path(f"{file}.tsv").read_text().splitlines()[1:]:
        count, size, _, type_name = line.split("\t")
        if size == "0" and (type_name == "UNDEFINED" or re.fullmatch(r"\[.*\]", type_name)):
            not_objects += int(count)
            continue
        key = re.sub(SIZE_NOTES, "", type_name).replace(" ", "")
        expected.update({(key, "count"): int(count), (key, "bytes"): int(size)})
    live, dead = (heapwhy.json("heap", file, "--top", "0", *flag) for flag in ([], ["--dead"]))
    found = collections.Counter()
    for row in live["rows"] + dead["rows"]:
        found.update({(row["name"].replace(" ", ""), key): row[key] for key in ("count", "bytes")})
    assert found == expected
    assert live["bytes"] == stored["reachable_bytes"]
    assert live["objects"] + dead["objects"] == stored["nodes"] - not_objects
    # The totals do not say how many of the undefined nodes are reachable.
    assert 0 <= live["objects"] - (stored["reachable_nodes"] - not_objects) <= stored["undefined_nodes"]
    assert "estimated" not in live

    # A 32-bit object's address is a multiple of 4 only.
    for row in heapwhy.json("objects", file, "--type", "*", "--top", "12")["rows"]:
        if int(row["address"], 16):
            assert heapwhy.json("object", file, row["address"])["bytes"] == row["bytes"]


@pytest.fixture(scope="module")
def target(start_shared, newest):
    return start_shared("roots", newest)


@pytest.fixture(scope="module")
def theirs(target, start_shared, shared_path):
    """What `dotnet-gcdump collect` printed, and its file."""
    said = microsoft("collect", "-p", target.pid, "-o", "theirs", cwd=shared_path, tmpdir=start_shared.tmpdir)
    return said, shared_path / "theirs.gcdump"


def test_collect_speaks_as_microsofts_and_its_file_opens_there(heapwhy, target, theirs, shared_path):
    said = heapwhy.run("gcdump", "collect", "-p", target.pid, "-o", "ours", "-t", "60", cwd=shared_path).stdout
    ours = shared_path / "ours.gcdump"
    assert said == re.sub(r"\d+ bytes", f"{ours.stat().st_size} bytes", theirs[0].replace("theirs", "ours"))
    report = microsoft("report", ours)
    assert heapwhy.run("gcdump", "report", ours, "-t", "HeapStat").stdout == report
    assert total(report, "GC Heap bytes") == heapwhy.json("heap", ours)["bytes"]
    assert processes.runs_free(target.pid)


def test_collect_names_its_file_by_time_and_pid(heapwhy, target, tmp_path):
    said = heapwhy.run("gcdump", "collect", "--process-id", target.pid, "-v", cwd=tmp_path).stdout
    (file,) = tmp_path.iterdir()
    assert re.fullmatch(rf"\d{{8}}_\d{{6}}_{target.pid}\.gcdump", file.name)
    assert "copy mode" in said


def test_report_of_microsofts_file_is_the_same(heapwhy, theirs):
    ours = heapwhy.run("gcdump", "report", theirs[1]).stdout
    assert without_hostile_names(ours) == without_hostile_names(microsoft("report", theirs[1]))
    assert "\x1b" not in ours
    answer = heapwhy.json("heap", theirs[1])
    assert (answer["bytes"], answer["dead_objects"]) == (total(ours, "GC Heap bytes"), 0)


def test_report_of_a_process(heapwhy, target, start_shared):
    socket = next(Path(start_shared.tmpdir).glob(f"dotnet-diagnostic-{target.pid}-*"))
    for how in ["-p", target.pid], ["--dport", f"{socket},connect", "--mode", "events"]:
        report = heapwhy.run("gcdump", "report", *how).stdout
        assert total(report, "Total references") > 100
        assert re.search(r"^ +160,024 +1  Roots.InLargeHeap\[\]  \[roots.dll\]$", report, re.MULTILINE)


def test_microsofts_file_reads_as_heapwhys(heapwhy, theirs):
    file = theirs[1]
    assert {
        "Roots.InLargeHeap[]",
        "Roots.Slot[,]",
        "System.Collections.Generic.Dictionary<System.String, System.Object>",
        "System.Collections.Concurrent.ConcurrentBag<Roots.InConcurrentBag>+WorkStealingQueue",
        "<>c__DisplayClass0_0",
    } <= heapwhy.rows(file).keys()
    roots = heapwhy.rows(file, "--by", "root")
    assert {"static Property", "local variable", "pinned handle", "finalization queue"} <= roots.keys()
    assert roots["static Large"]["retained"] >= 160_024


def test_diff_matches_microsofts_names_of_nested_types(heapwhy, target, theirs):
    answer = heapwhy.json("diff", theirs[1], target.pid, "--top", "0")
    assert any("matched by their own names" in warning for warning in answer["warnings"])
    short = {name for name in heapwhy.rows(theirs[1]) if name.startswith(("Entry<", "<>c"))}
    assert len(short) > 2
    assert not [row for row in answer["rows"] if row["name"] in short and row["count"] == 0]
    by_namespace = heapwhy.json("diff", theirs[1], target.pid, "--by", "namespace")
    assert any("without a namespace" in warning for warning in by_namespace["warnings"])
    assert not any("nested" in warning for warning in heapwhy.json("diff", theirs[1], theirs[1])["warnings"])


def test_each_question_says_what_is_missing(heapwhy, theirs):
    file = theirs[1]
    address = heapwhy.json("objects", file, "--type", "Roots.InLargeHeap[]")["rows"][0]["address"]
    for command, missing in [
        (["paths", "--type", "Roots.InField"], "no field names"),
        (["refs", "--type", "Roots.Holder"], "no field names"),
        (["why"], "no field names"),
        (["object", address], "no values"),
        (["objects", "--type", "string", "--show-values"], "no values"),
        (["heap", "--dead"], "dead objects"),
        (["heap", "--by", "generation"], "generation"),
        (["diff", file, "--by", "generation"], "generation"),
    ]:
        assert missing in " ".join(heapwhy.json(command[0], file, *command[1:])["warnings"]), command
    described = heapwhy.json("object", file, address)
    assert (described["length"], described["generation"], described["root"]) == (None, "unknown", "static Large")


def test_our_own_export_keeps_types_and_roots(heapwhy, target, tmp_path):
    snapshot = heapwhy.snapshot(target.pid, tmp_path / "s.heapwhy")
    heapwhy.run("export", snapshot, "--format", "gcdump", "-o", tmp_path / "s.gcdump")
    again = heapwhy.snapshot(tmp_path / "s.gcdump", tmp_path / "again.heapwhy")
    for by in "type", "assembly":
        changed = [row["name"] for row in heapwhy.json("diff", snapshot, again, "--by", by, "--top", "0")["rows"]]
        assert [name for name in changed if "Hostile" not in name] == []
    for marker in "InPlainStatic", "InThreadStatic", "InField", "InPinnedHeap[]":
        before, after = (heapwhy.json("paths", file, "--type", marker)["paths"][0] for file in (snapshot, again))
        assert before["root"] == after["root"]
    for pair, are_unlike in ((snapshot, again), True), ((again, snapshot), True), ((again, again), False):
        for command in ["why"], ["paths", "--type", "InField", "--baseline"]:
            assert ("paths do not match" in str(heapwhy.json(*command, *pair)["warnings"])) == are_unlike


@pytest.mark.sanitized
def test_a_sampled_file_gives_estimates(heapwhy, tmp_path):
    file = tmp_path / "sampled.gcdump.gz"
    file.write_bytes(gzip.compress(heap_file_builder.sampled_gcdump()))
    for source in file, heapwhy.snapshot(file, tmp_path / "sampled.heapwhy"):
        answer = heapwhy.json("heap", source)
        assert answer["estimated"] is True and "sample" in answer["warnings"][0]
        assert (answer["objects"], answer["bytes"], answer["dead_objects"]) == (21, 888, 0)
        assert answer["rows"][0] == {"name": "Shop.Order", "count": 20, "bytes": 800, "retained": 800}
        (path,) = heapwhy.json("paths", source, "--type", "Order")["paths"]
        assert (path["root"], path["count"], path["bytes"]) == ("static Shop.Store.Orders", 20, 800)
        assert heapwhy.json("object", source, "0x8000")["bytes"] == 40
    assert "sample" in heapwhy.run("gcdump", "report", file).stderr


@pytest.mark.sanitized
def test_damage_gives_the_offset(heapwhy, tmp_path):
    whole, file = heap_file_builder.sampled_gcdump(), tmp_path / "bad.gcdump"
    for size in range(60, len(whole) - 20, 37):
        file.write_bytes(whole[:size])
        said = heapwhy.fails("heap", file, says=r"cut short at byte \d+", advises="copy").stderr
        assert int(re.search(r"byte (\d+)", said)[1]) <= size
    child = whole.index(heap_file_builder.number(8) + heap_file_builder.number(1)) + 5
    file.write_bytes(whole[:child] + heap_file_builder.number(900) + whole[child + 5 :])
    heapwhy.fails("heap", file, says=f"node 2 is damaged at byte {child}$")
    heapwhy.run("gcdump", "report", file, status=255)


def test_wrong_command_lines(heapwhy, older):
    assert "not a .gcdump" in heapwhy.run("gcdump", "report", older.path, status=255).stderr
    assert "give one of" in heapwhy.run("gcdump", "report", status=255).stderr
    assert "connect mode" in heapwhy.run("gcdump", "collect", "--dport", older.path, status=255).stderr
    heapwhy.run("gcdump", "convert", older.path, status=255)
    older.assert_untouched()

"""The runtime's heap walk: `--mode events`, a .nettrace as a source, and `gcdump convert`."""

import contextlib
import os
import subprocess

import pytest

import isolation
import processes
from harness import SERVER_GC, fetch
from heap_file_builder import heap_walk
from test_gcdump import microsoft, total

MIB = 1 << 20


def test_events_and_a_copy_agree(heapwhy, start, runtime, tmp_path):
    target = start("roots", runtime)
    events = tmp_path / "events.heapwhy"
    report = heapwhy.json("snapshot", target.pid, "--mode", "events", "-o", events)
    assert (report["mode"], report["warnings"]) == ("events", [])
    assert report["pause_ms"] > 0
    copied = heapwhy.snapshot(target.pid, tmp_path / "copy.heapwhy")

    # The session makes and drops a few objects of the framework's.
    def stable(source):
        rows = heapwhy.rows(source)
        return {name: (row["count"], row["bytes"]) for name, row in rows.items() if "Roots." in name}

    assert len(stable(copied)) > 50
    assert stable(events) == stable(copied)
    assert heapwhy.rows(events, "--by", "assembly")["roots"]["count"] > 50
    (path,) = heapwhy.json("paths", events, "--type", "InPropertyStatic")["paths"]
    assert path["root"] == "static Property"
    assert "(dependent handle)" in str(heapwhy.json("refs", events, "--type", "LiveKey")["rows"])
    assert target.ask("ping") == "pong"


def test_a_collection_folds_without_field_names_under_server_gc(heapwhy, start, newest):
    target = start("bigheap", newest, 100_000, env=SERVER_GC)
    answer = heapwhy.json("paths", target.pid, "--mode", "events", "--type", "Customer")
    (path,) = answer["paths"]
    assert (path["root"], path["count"]) == ("static Customers", 100_000 // 32)
    assert [step["folded"] for step in path["steps"]].count(False) == 2


def test_a_tight_limit_fails_and_does_no_harm(heapwhy, start, newest, older):
    with contextlib.closing(isolation.MemoryGroup()) as group:
        target = start("bigheap", newest, 2_000_000, wrap=group.wrap)
        try:
            command = ["snapshot", target.pid, "--mode", "events", "-o", older.path]
            group.leave_room(36 * MIB)
            heapwhy.fails(*command, says="too close to its memory limit", advises="without --mode")
            group.leave_room(72 * MIB)
            heapwhy.fails(*command, says=r"incomplete: \d+ events were lost", advises=r"could be given \d+ MiB")
            older.assert_untouched()
            assert group.kills() == 0 and processes.runs_free(target.pid)
        finally:
            target.stop()


def test_a_missing_dac_suggests_it(heapwhy, start, newest):
    target = start("longlist", newest, 10)
    heapwhy.fails("heap", target.pid, "--dac", "/nonexistent/dac.so", says="dac", advises="--mode events")
    assert "cannot keep" in heapwhy.run("heap", target.pid, "--mode", "events", "--max-pause", "1s", status=2).stderr


def test_convert_agrees_with_microsofts(heapwhy, start, newest, tmp_path):
    target = start("roots", newest)
    trace = tmp_path / "walk.nettrace"
    command = [fetch("dotnet-trace") / "dotnet-trace", "collect", "-p", str(target.pid), "-o", trace]
    command += ["--providers", "Microsoft-Windows-DotNETRuntime:0x1980001:5", "--duration", "00:00:01"]
    subprocess.run(command, env={**os.environ, "TMPDIR": start.tmpdir}, check=True, capture_output=True, timeout=120)

    said = microsoft("convert", trace.name, cwd=tmp_path)
    theirs = (tmp_path / "walk.gcdump").rename(tmp_path / "theirs.gcdump")
    assert heapwhy.run("gcdump", "convert", trace.name, cwd=tmp_path).stdout == said
    direct, converted = heapwhy.json("heap", trace), heapwhy.json("heap", theirs)
    assert total(microsoft("report", tmp_path / "walk.gcdump"), "GC Heap bytes") == direct["bytes"]
    assert direct["objects"] == converted["objects"]
    # Microsoft's sizes lack the padding.
    assert converted["bytes"] <= direct["bytes"] < converted["bytes"] + 8 * converted["objects"]


@pytest.mark.sanitized
@pytest.mark.parametrize(("pointer_size", "size"), [(4, 96), (8, 104)])
def test_a_small_walk_arrives_exactly(heapwhy, tmp_path, pointer_size, size):
    file = tmp_path / "walk.nettrace"
    file.write_bytes(heap_walk(pointer_size))
    answer = heapwhy.json("heap", file)
    assert (answer["objects"], answer["bytes"], answer["warnings"]) == (5, size, [])
    note = heapwhy.json("object", file, "0x3000")
    assert (note["root"], note["assembly"]) == ("static Orders", "Shop")
    assert [(step["address"], step["type"], step["field"]) for step in note["steps"]] == [
        ("0x5004", "System.Collections.Generic.List<Shop.Order>", ""),
        ("0x1000", "Shop.Order[]", "[]"),
        ("0x2000", "Shop.Order", "(dependent handle)"),
        ("0x3000", "Shop.Note", None),
    ]


@pytest.mark.sanitized
def test_an_incomplete_walk_is_an_error(heapwhy, tmp_path):
    file = tmp_path / "walk.nettrace"
    for position in range(9):
        file.write_bytes(heap_walk(lost=position))
        heapwhy.fails("heap", file, says="incomplete: 1 event was lost", advises="--buffersize")
    whole = heap_walk()
    errors = []
    for size in range(len(whole) // 2, len(whole), 16):
        file.write_bytes(whole[:size])
        errors.append(heapwhy.run("heap", file, status=None).stderr)
    assert any("incomplete: the trace is cut off after byte" in error for error in errors)
    assert not any("--buffersize" in error for error in errors)
    for position in 0, 2, 3, 5, 8:
        file.write_bytes(heap_walk(never_sent=position))
        heapwhy.fails("heap", file, says="incomplete")
    file.write_bytes(heap_walk(never_sent=4))
    assert heapwhy.json("heap", file)["warnings"] == ["2 references lead to objects that the heap walk left out"]

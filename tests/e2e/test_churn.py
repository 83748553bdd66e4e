"""Snapshots of a heap that four threads change throughout: none may lose an object or hold a dangling reference."""

import pytest

from harness import SEGMENTS_GC, SERVER_GC

IN_A_ROW = 200


def snapshot_repeatedly(heapwhy, target, count, file):
    in_static, on_stacks = map(int, target.ready[1:])
    for number in range(count):
        mode = "stream" if number % 5 == 4 else "copy"
        report = heapwhy.json("snapshot", target.pid, "-o", file, "--mode", mode)
        rows = heapwhy.rows(file)
        found = [rows.get(f"Churn.{name}", {}).get("count") for name in ("HeldByStatic", "HeldByStack")]
        assert (found, report["dangling_references"]) == ([in_static, on_stacks], 0), f"snapshot {number}: {report}"
    assert target.ask("still there?").startswith("rounds ")


@pytest.mark.every_runtime
def test_snapshots_in_a_row(heapwhy, start, runtime, tmp_path):
    snapshot_repeatedly(heapwhy, start("churn", runtime), 10, tmp_path / "churn.heapwhy")


def test_server_gc(heapwhy, start, runtime, tmp_path):
    snapshot_repeatedly(heapwhy, start("churn", runtime, env=SERVER_GC), 5, tmp_path / "churn.heapwhy")


def test_a_live_object_that_dangles_is_told(heapwhy, start, runtime, tmp_path):
    report = heapwhy.json("snapshot", start("churn", runtime, "static").pid, "-o", tmp_path / "file")
    assert report["dangling_references"] == 1 and report["stops"] >= 5
    assert "the heap was not consistent" in report["warnings"][0]


def test_a_dead_object_behind_a_conservative_root_may_dangle(heapwhy, start, runtime, tmp_path):
    report = heapwhy.json("snapshot", start("churn", runtime, "stale").pid, "-o", tmp_path / "file")
    assert (report["dangling_references"], report["warnings"]) == (0, [])
    (path,) = heapwhy.json("paths", tmp_path / "file", "--type", "Churn.Dangling")["paths"]
    assert path["root"].endswith("(conservative)")


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("gc", [{}, SERVER_GC, SEGMENTS_GC], ids=["workstation", "server", "segments"])
def test_snapshots_in_a_row_with_every_gc(heapwhy, start, runtime, gc, tmp_path):
    if gc is SEGMENTS_GC and runtime.major == 6:
        pytest.skip(".NET 6 has only segments")
    snapshot_repeatedly(heapwhy, start("churn", runtime, env=gc), IN_A_ROW, tmp_path / "churn.heapwhy")

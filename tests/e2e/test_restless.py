"""Snapshots of a target that keeps changing the tables that the DAC reads."""

import pytest

ACTIVITIES = ["threads", "assemblies", "exceptions", "handles"]


def check(heapwhy, target, file, rounds):
    for _ in range(rounds):
        report = heapwhy.json("snapshot", target.pid, "-o", file)
        assert report["stops"] >= 1
        assert (report["total_pause_ms"] > report["pause_ms"]) == (report["stops"] > 1)
        assert heapwhy.rows(file)["Restless.Kept"]["count"] == int(target.ready[1])
    assert target.ask("ping") == "pong"


@pytest.mark.parametrize("activity", ACTIVITIES)
def test_snapshots_succeed(heapwhy, start, newest, tmp_path, activity):
    check(heapwhy, start("restless", newest, activity), tmp_path / "restless.heapwhy", 6)


@pytest.mark.slow
@pytest.mark.timeout(1200)  # on .NET 6, a snapshot amid thousands of short threads takes seconds
@pytest.mark.parametrize("activity", ACTIVITIES)
def test_many_snapshots_succeed(heapwhy, start, runtime, tmp_path, activity):
    check(heapwhy, start("restless", runtime, activity), tmp_path / "restless.heapwhy", 50)

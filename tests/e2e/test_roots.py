"""Every kind of root and reference, by name, on every runtime."""

import re

import pytest

import markers
from harness import SEGMENTS_GC, SERVER_GC

pytestmark = [pytest.mark.sanitized, pytest.mark.every_runtime]


@pytest.fixture(scope="module")
def target(start_shared, runtime):
    return start_shared("roots", runtime)


@pytest.fixture(scope="module")
def file(heapwhy, target, shared_path):
    return heapwhy.snapshot(target.pid, shared_path / f"{target.pid}.heapwhy")


def test_live_markers(heapwhy, file):
    assert markers.counts(heapwhy, file) == markers.LIVE


def test_dead_markers(heapwhy, file):
    assert markers.counts(heapwhy, file, "--dead") == markers.DEAD


def test_exact_paths(heapwhy, file):
    found = {marker: markers.path_to(heapwhy, file, marker) for marker in markers.EXACT}
    assert found == markers.EXACT


@pytest.mark.parametrize("marker", markers.THROUGH_THE_LIBRARY)
def test_path_through_the_library(heapwhy, file, marker):
    root_pattern, fields_pattern = markers.THROUGH_THE_LIBRARY[marker]
    root, fields = markers.path_to(heapwhy, file, marker)
    assert re.fullmatch(root_pattern, root) and re.fullmatch(fields_pattern, " > ".join(fields)), (root, fields)


def test_local_of_a_running_thread(heapwhy, target):
    assert target.ask("spin") == "spinning"
    try:
        root, fields = markers.path_to(heapwhy, target.pid, "InSpinningLocal")
    finally:
        assert target.ask("rest") == "resting"
    assert (root.removesuffix(" (conservative)"), fields) == ("local in Roots.Locals.Spin", [])


def test_sizes(heapwhy, file):
    rows = heapwhy.rows(file)
    assert rows["Roots.InField"]["bytes"] == 24
    assert rows["Roots.InInteriorPointer"]["bytes"] == 32
    assert rows["Roots.InLargeHeap[]"]["bytes"] == 24 + 8 * 20_000
    assert rows["Roots.Slot[,]"]["bytes"] == 24 + 2 * 8 + 12 * 16
    assert rows["Roots.LiveKey"]["retained"] == 3 * 24


def generations(heapwhy, file, type_name):
    return set(heapwhy.rows(file, "--by", "generation", "--type", type_name))


def assert_generations(heapwhy, target, file):
    """The runtime's own GC.GetGeneration() is the reference."""
    for marker, generation in zip(["InYoung", "InMiddle", "InOld"], target.ready[1:], strict=True):
        assert generations(heapwhy, file, f"Roots.{marker}") == {f"gen{generation}"}, marker
    assert generations(heapwhy, file, "Roots.InLargeHeap[]") == {"loh"}
    assert generations(heapwhy, file, "Roots.InPinnedHeap[]") == {"poh"}


def test_generations(heapwhy, target, file):
    assert_generations(heapwhy, target, file)
    assert ("frozen" in generations(heapwhy, file, "System.String")) == (target.runtime.major >= 8)


def test_report(heapwhy, target, tmp_path):
    file = tmp_path / "report.heapwhy"
    report = heapwhy.json("snapshot", target.pid, "-o", file)
    assert (report["file"], report["mode"]) == (str(file), "copy")
    assert (report["dangling_references"], report["warnings"]) == (0, [])
    assert report["pause_ms"] > 0
    live, dead = heapwhy.json("heap", file), heapwhy.json("heap", file, "--dead")
    assert report["objects"] == live["objects"] + dead["objects"]
    assert report["bytes"] == live["bytes"] + dead["bytes"]


def test_every_type_has_a_name(heapwhy, file):
    names = [*heapwhy.rows(file), *heapwhy.rows(file, "--dead")]
    assert [name for name in names if re.search(r"`|__Canon|Unloaded|unknown|0x|, System.Private", name)] == []
    assert {"Roots.Größe名前", "Made.AtRunTime", "Roots.Pool<System.Int64>", "System.Object[][]"} <= set(names)


SETTINGS = {
    "server": SERVER_GC,
    "segments": SEGMENTS_GC,
    "server-segments": {**SERVER_GC, **SEGMENTS_GC},
    "server-adaptive": {"DOTNET_gcServer": "1", "DOTNET_GCDynamicAdaptationMode": "1"},
    "optimised": {"DOTNET_TieredCompilation": "0"},
    "locked-down": {
        "DOTNET_EnableDiagnostics": "0",
        "DOTNET_EnableWriteXorExecute": "0",
        "DOTNET_gcConcurrent": "0",
        "DOTNET_GCHeapHardLimit": "0x10000000",
    },
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_runtime_settings(heapwhy, start, runtime, setting, tmp_path):
    if "segments" in setting and runtime.major == 6:
        pytest.skip(".NET 6 has only segments, which the other tests cover")
    target = start("roots", runtime, env=SETTINGS[setting])
    file = tmp_path / "setting.heapwhy"
    report = heapwhy.json("snapshot", target.pid, "-o", file)
    assert (report["dangling_references"], report["warnings"]) == (0, [])
    assert markers.counts(heapwhy, file) == markers.LIVE
    assert markers.counts(heapwhy, file, "--dead") == markers.DEAD
    for marker in ("InPlainStatic", "InThreadStatic", "InBlockedLocal", "InFinalizationQueue", "InStrongHandle"):
        assert markers.path_to(heapwhy, file, marker) == markers.EXACT[marker]
    assert_generations(heapwhy, target, file)

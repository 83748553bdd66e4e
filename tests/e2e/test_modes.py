"""Both live modes and all three kinds of core give the same answers for a process at rest."""

import pytest

import markers
import processes
from harness import SERVER_GC, make_core, wait_until

# Otherwise the thread that compiles in the background comes and goes between snapshots.
AT_REST = {"DOTNET_TieredCompilation": "0"}


def answers(heapwhy, file):
    return {
        "live": heapwhy.rows(file),
        "dead": heapwhy.rows(file, "--dead"),
        "roots": heapwhy.rows(file, "--by", "root"),
        "generations": heapwhy.rows(file, "--by", "generation"),
        "paths": heapwhy.json("paths", file, "--type", "Roots.In*", "--top", "0")["paths"],
    }


def assert_agrees(heapwhy, target, reference, way, folder):
    file = folder / f"{way}.heapwhy"
    source = [target.pid, "--mode", way] if way == "stream" else [make_core(target, way, folder / "core")]
    report = heapwhy.json("snapshot", *source, "-o", file)
    assert report["mode"] == ("stream" if way == "stream" else "core")
    assert (report["dangling_references"], report["warnings"]) == (0, [])
    for question, answer in answers(heapwhy, file).items():
        assert answer == reference[question], question


def copied(heapwhy, target, folder):
    # Reading the first command allocates, so it has to be over.
    assert target.ask("ping") == "pong"
    wait_until(lambda: set(map(processes.state, processes.threads(target.pid))) == {"S"}, "the target is at rest")
    file = heapwhy.snapshot(target.pid, folder / "copy.heapwhy", "--mode", "copy")
    assert markers.counts(heapwhy, file) == markers.LIVE
    return answers(heapwhy, file)


@pytest.fixture(scope="module")
def resting(heapwhy, start_shared, runtime, shared_path):
    target = start_shared("roots", runtime, env=AT_REST)
    return target, copied(heapwhy, target, shared_path)


@pytest.mark.parametrize("way", ["stream", "full", "heap", "gcore"])
def test_agrees_with_copy(heapwhy, resting, way, tmp_path):
    assert_agrees(heapwhy, *resting, way, tmp_path)


def test_server_gc(heapwhy, start, newest, tmp_path):
    target = start("roots", newest, env={**AT_REST, **SERVER_GC})
    reference = copied(heapwhy, target, tmp_path)
    for way in ("stream", "heap"):
        assert_agrees(heapwhy, target, reference, way, tmp_path)


@pytest.mark.sanitized
def test_core_outlives_its_process(heapwhy, start, newest, tmp_path):
    target = start("roots", newest)
    core = make_core(target, "heap", tmp_path / "core")
    target.stop()
    assert markers.counts(heapwhy, core) == markers.LIVE

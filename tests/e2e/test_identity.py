"""--track-objects, against objects that carry their own serial numbers."""

import contextlib
import itertools
import os
import signal

import pytest

from harness import SEGMENTS_GC, SERVER_GC
from isolation import MemoryGroup
from recordings import await_ticks, recording

FATES = ("new", "survived", "dead")
NO_BACKGROUND = {"DOTNET_gcConcurrent": "0"}
SMALL_GEN0 = {"DOTNET_GCgen0size": "400000"}  # 4 MiB, so that there are many GCs


class Tracked:
    """A recording of the `movers` target."""

    def __init__(self, heapwhy, target, recorder, file):
        self.heapwhy, self.target, self.recorder, self.file = heapwhy, target, recorder, file
        self.count = 0

    def do(self, *commands):
        for command in commands:
            assert self.target.ask(command) == "done"

    def snapshot(self):
        self.count += 1
        self.do("note")
        self.recorder.snapshot(self.count)

    def truth(self, before, after):
        kinds = (kind.split() for kind in self.target.ask(f"compare {before} {after}").split(","))
        return {name: tuple(map(int, counts)) for name, *counts in kinds}

    def diff(self, before, after, *args):
        return self.heapwhy.json("diff", f"{self.file}:{before}", f"{self.file}:{after}", "--top", 0, *args)

    def fates(self, before, after):
        """The answer for the target's own types, and their counts. `diff` lists a type that only survived apart."""
        answer = self.diff(before, after, "--type", "Movers.*")
        rows = self.diff(before, after, "--type", "Movers.*", "--only", "survived")["rows"] + answer["rows"]
        found = {row["name"]: tuple(row[fate] for fate in FATES) for row in rows}
        return answer, {name: found[name] for name in self.truth(before, after)}

    def compare(self, before, after):
        """The answer, and by type how many new objects it took for survivors."""
        answer, found = self.fates(before, after)
        errors = {}
        for name, (new, survived, dead) in self.truth(before, after).items():
            # A stale word on a running thread's stack can keep an object that the target has let go.
            strays = sum(found[name]) + found[name][1] - (new + 2 * survived + dead)
            assert 0 <= strays <= 4, (name, before, after)
            error = new - found[name][0]
            errors[name] = 0 if -strays <= error < 0 else error
        return answer, errors

    def assert_exact(self, before, after):
        answer, errors = self.compare(before, after)
        assert not any(errors.values()), (before, after, errors)
        assert (answer["identity"], answer.get("estimated")) == ("exact", None)

    def count_errors(self, before, after):
        """Checks that the error is within what the answer admits. Returns it, and the answer."""
        answer, errors = self.compare(before, after)
        assert answer["identity"] in ("exact", "bounded")
        assert min(errors.values()) >= 0, "a survivor was lost"
        assert sum(errors.values()) <= answer["doubtful"]
        return errors, answer


@contextlib.contextmanager
def tracking(heapwhy, target, folder, *args):
    file = folder / "tracked.heapwhy"
    with recording(heapwhy, "attach", target.pid, "--track-objects", "-o", file, *args) as recorder:
        recorder.begun()
        yield Tracked(heapwhy, target, recorder, file)
        recorder.end(signal.SIGINT)


def follow_blocking_gcs(heapwhy, target, folder):
    with tracking(heapwhy, target, folder) as tracked:
        tracked.snapshot()
        tracked.do("replace 10", "collect 0", "replace 10", "collect sweep", "replace 10")
        tracked.snapshot()
        tracked.do("churn 0.3", "collect compact", "replace 20", "collect 1", "noise on")
        tracked.snapshot()
    for pair in itertools.combinations([1, 2, 3], 2):
        tracked.assert_exact(*pair)


def test_it_is_exact_without_background_gc(heapwhy, start, runtime, tmp_path):
    follow_blocking_gcs(heapwhy, start("movers", runtime, env={**NO_BACKGROUND, **SMALL_GEN0}), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("gc", ["server", "segments", "adaptive"])
def test_it_is_exact_with_other_gcs(heapwhy, start, runtime, gc, tmp_path):
    if gc != "server" and runtime.major < 8:
        pytest.skip("that GC came with .NET 8")
    adaptive = {"DOTNET_gcServer": "1", "DOTNET_GCDynamicAdaptationMode": "1"}
    env = {"server": SERVER_GC, "segments": SEGMENTS_GC, "adaptive": adaptive}[gc]
    follow_blocking_gcs(heapwhy, start("movers", runtime, env={**NO_BACKGROUND, **SMALL_GEN0, **env}), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("env", [{}, SERVER_GC], ids=["workstation", "server"])
def test_snapshots_in_the_midst_of_gcs_are_exact(heapwhy, start, runtime, env, tmp_path):
    with tracking(heapwhy, start("movers", runtime, env={**NO_BACKGROUND, **SMALL_GEN0, **env}), tmp_path) as tracked:
        tracked.do("noise on")
        for _ in range(12):
            tracked.do("replace 10")
            tracked.snapshot()
        tracked.do("noise off")
    for pair in [*itertools.pairwise(range(1, 13)), (1, 12), (9, 3)]:
        tracked.assert_exact(*pair)


def follow_background_gcs(heapwhy, target, folder, rounds):
    with tracking(heapwhy, target, folder) as tracked:
        tracked.snapshot()
        for _ in range(rounds):
            tracked.do("churn 0.3", "replace 10")
            tracked.snapshot()
    assert heapwhy.json("timeline", tracked.file)["gc"]["background"] > 0
    return [tracked.count_errors(*pair) for pair in itertools.pairwise(range(1, rounds + 2))], tracked


def test_background_gc_gives_a_bound(heapwhy, start, newest, tmp_path):
    results, _ = follow_background_gcs(heapwhy, start("movers", newest, env=SMALL_GEN0), tmp_path, 2)
    answer = max((answer for _, answer in results), key=lambda answer: answer["doubtful"])
    assert answer["identity"] == "bounded" and answer["estimated"]
    assert any("background GC" in warning for warning in answer["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize("env", [{}, SERVER_GC], ids=["workstation", "server"])
def test_the_error_with_background_gc(heapwhy, start, runtime, env, tmp_path):
    """With -s, it prints the figures of docs/reference/recordings.md."""
    results, tracked = follow_background_gcs(heapwhy, start("movers", runtime, env={**SMALL_GEN0, **env}), tmp_path, 10)
    truths = [tracked.truth(number, number + 1) for number in range(1, 11)]
    for name in truths[0]:
        wrong, dead = sum(errors[name] for errors, _ in results), sum(truth[name][2] for truth in truths)
        print(f"{name}: {wrong} of {dead} dead objects were taken for survivors")
    print(heapwhy.json("timeline", tracked.file)["gc"]["background"], "background GCs")


@pytest.fixture(scope="module")
def replaced(heapwhy, start_shared, newest, shared_path):
    """Every object has been replaced by one of its type between snapshots 1 and 2, and a tenth between 2 and 3."""
    with tracking(heapwhy, start_shared("movers", newest, env=NO_BACKGROUND), shared_path) as tracked:
        for commands in [], ["replace 100", "collect compact"], ["replace 10", "collect compact"]:
            tracked.do(*commands)
            tracked.snapshot()
    return tracked


@pytest.mark.sanitized
def test_a_thousand_replaced_are_a_thousand_new_and_a_thousand_dead(heapwhy, replaced):
    [row] = replaced.diff(1, 2, "--type", "Movers.Owned")["rows"]
    assert [row[key] for key in ("count_change", *FATES)] == [0, 1000, 0, 1000]
    text = heapwhy.run("diff", f"{replaced.file}:1", f"{replaced.file}:2", "--type", "Movers.Owned").stdout
    assert "1,000 new" in text and "1,000 dead" in text


@pytest.mark.parametrize("by", ["type", "namespace", "assembly", "generation", "dominator", "root"])
def test_only_narrows_any_grouping(replaced, by):
    truth = dict(zip(FATES, replaced.truth(2, 3)["Movers.Owned"], strict=True))
    for fate, sign in zip(FATES, (1, 0, -1), strict=True):
        answer = replaced.diff(2, 3, "--type", "Movers.Owned", "--by", by, "--only", fate)
        for other in FATES:
            assert sum(row[other] for row in answer["rows"]) == answer[other] == (truth[fate] if other == fate else 0)
        assert answer["bytes_change"] == 24 * answer["count_change"] == 24 * sign * truth[fate]
        if by == "dominator":
            assert [row["name"] for row in answer["rows"]] == ["Movers.Owner"]


@pytest.mark.sanitized
def test_objects_lists_the_new_ones_or_the_survivors(heapwhy, replaced):
    def serials(number, *args):
        source = f"{replaced.file}:{number}"
        rows = heapwhy.json("objects", source, "--type", "Movers.Fixed", "--top", 0, *args)["rows"]
        objects = [heapwhy.json("object", source, row["address"], "--show-values") for row in rows]
        return {field["value"] for found in objects for field in found["fields"]}

    def count(fate):
        source, baseline = f"{replaced.file}:3", f"{replaced.file}:2"
        return heapwhy.json("objects", source, "--type", "Movers.Fixed", "--baseline", baseline, "--only", fate)

    new, survived, _ = replaced.truth(2, 3)["Movers.Fixed"]
    assert (count("new")["objects"], count("survived")["objects"]) == (new, survived)
    # The target numbers its objects in order, and made each kind twice over before the second snapshot.
    made_before = 2 * sum(new + survived for new, survived, _ in replaced.truth(2, 3).values())
    listed = serials(3, "--baseline", f"{replaced.file}:2", "--only", "new")
    assert len(listed) == new and min(map(int, listed)) > made_before


@pytest.mark.parametrize("fate", FATES)
def test_each_set_opens_like_any_heap(heapwhy, replaced, fate):
    count = dict(zip(FATES, replaced.truth(2, 3)["Movers.Owned"], strict=True))[fate]
    before, after = f"{replaced.file}:2", f"{replaced.file}:3"

    def ask(command, *args):
        return heapwhy.json(command, after, "--baseline", before, "--only", fate, *args)

    owned = "--within", "type=Movers.Owned"
    rows = ask("heap", "--within", "dominator=Movers.Owner", "--within", "namespace=Movers")["rows"]
    assert [(row["count"], row["retained"]) for row in rows if row["name"] == "Movers.Owned"] == [(count, 24 * count)]
    assert ask("paths", *owned)["count"] == ask("dominators", *owned)["objects"] == count
    assert ask("refs", *owned)["rows"][0]["count"] == count
    listed = ask("objects", *owned)
    assert (listed["objects"], listed["only"]) == (count, fate)
    found = heapwhy.json("object", before if fate == "dead" else after, listed["rows"][0]["address"])
    assert (found["type"], found["live"]) == ("Movers.Owned", True)


def test_snapshots_of_two_recordings_share_no_identity(heapwhy, replaced, tmp_path):
    with tracking(heapwhy, replaced.target, tmp_path) as other:
        other.recorder.snapshot(1)
    assert "new" not in heapwhy.json("diff", replaced.file, other.file)
    heapwhy.fails("diff", replaced.file, other.file, "--only", "new", says="identity", advises="one recording")


@pytest.mark.slow
def test_without_a_socket_the_snapshot_is_kept_and_says_why(heapwhy, start, newest, tmp_path):
    with tracking(heapwhy, start("movers", newest, env={"DOTNET_EnableDiagnostics": "0"}), tmp_path) as tracked:
        tracked.snapshot()
    answer = heapwhy.json("heap", tracked.file, "--type", "Movers.Owned")
    assert answer["objects"] == 1000
    assert any("no object identity" in warning and "diagnostics socket" in warning for warning in answer["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize("afterwards", [[], ["collect 0"]], ids=["last-gcs", "earlier-gcs"])
def test_lost_events_label_only_the_snapshots_around_them(heapwhy, start, newest, afterwards, tmp_path):
    with contextlib.closing(MemoryGroup()) as group:
        target = start("movers", newest, env={**NO_BACKGROUND, **SMALL_GEN0}, wrap=group.wrap)
        try:
            group.leave_room(16 << 20)  # so that the session gets its smallest buffer
            with tracking(heapwhy, target, tmp_path) as tracked:
                tracked.snapshot()
                group.leave_room(1 << 30)
                os.kill(tracked.recorder.process.pid, signal.SIGSTOP)
                tracked.do(*["replace 50", "collect sweep"] * 60)
                os.kill(tracked.recorder.process.pid, signal.SIGCONT)
                await_ticks(tracked.file)
                tracked.do(*afterwards)
                tracked.snapshot()
                for _ in range(2):
                    tracked.do("replace 10", "collect compact")
                    tracked.snapshot()
            answer = tracked.diff(1, 2)
            if answer["identity"] == "exact":
                tracked.assert_exact(1, 2)
                pytest.skip("the runtime's buffer held every event, so none was lost")
            assert answer["identity"] == "incomplete" and answer["estimated"]
            assert any("were lost" in warning for warning in answer["warnings"])
            tracked.assert_exact(3, 4)
        finally:
            target.stop()

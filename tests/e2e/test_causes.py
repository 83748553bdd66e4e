"""The findings of `why` that explain memory or harm without a growing holder."""

import concurrent.futures
import contextlib
import json
import re
import signal
import sys

import pytest

from conftest import launcher
from harness import MAJORS, REPO, SERVER_GC, Runtime, make_core, target_dll
from isolation import MemoryGroup, need_namespaces
from native_programs import line_of
from recordings import recording

MIB = 1 << 20
WINDOW = "10s"
# No GC runs within a test. The pages of gen0 count only once they are used.
QUIET_GC = {"DOTNET_GCgen0size": "10000000"}
HUGE_GEN0 = {"DOTNET_GCgen0size": "14000000"}

# Says "ready", and then takes the MiB of its first argument, and those of its second each tenth of a second.
NEIGHBOUR = """
import sys, time
kept = [b"x" * (int(sys.argv[1]) << 20)]
print("ready", flush=True)
for _ in range(600):
    kept.append(b"x" * int(float(sys.argv[2]) * (1 << 20)))
    time.sleep(0.1)
"""


@pytest.fixture(
    scope="module",
    params=[major if major == max(MAJORS) else pytest.param(major, marks=pytest.mark.slow) for major in MAJORS],
    ids=lambda major: f"net{major}",
)
def runtime(request):
    """The older ones only among the slow tests."""
    for name in ("causes", "blocked"):
        target_dll(name)
    return Runtime.get(request.param)


def line_in(file, mark):
    return line_of(REPO / "tests/targets" / file, mark)


def leaks_and_causes(answer):
    return [finding for finding in answer["findings"] if finding["class"] in ("leak", "cause")]


def only(answer, kind, of_class="cause"):
    found = leaks_and_causes(answer)
    assert [(finding["kind"], finding["class"]) for finding in found] == [(kind, of_class)], answer
    assert answer["findings"][0] == found[0]
    assert (answer["verdict"] == "leak") == (of_class == "leak")
    return found[0]


@pytest.fixture
def look(heapwhy, tmp_path):
    """Gives what `why` says of one snapshot of a target."""
    return lambda target, *args: heapwhy.json("why", heapwhy.snapshot(target.pid, tmp_path / "one.heapwhy", *args))


def with_own_tmpfs(folder):
    need_namespaces()
    folder.mkdir()
    return ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=256m none "$0" && exec "$@"', folder]


@contextlib.contextmanager
def container(room):
    """Gives a launcher, and the words that put a command in a new memory cgroup."""
    with contextlib.closing(MemoryGroup()) as group, launcher() as start:
        group.leave_room(room)
        yield start, group.wrap


@pytest.fixture(scope="module")
def watched(heapwhy, runtime, shared_path):
    """The answers that take a whole window, side by side."""

    def live(name, *args, env=None, options=()):
        with launcher() as start:
            return heapwhy.json("why", start(name, runtime, *args, env=env).pid, "--duration", WINDOW, *options)

    def launched(*args):
        command = [runtime.dotnet, target_dll("causes"), *args]
        return json.loads(heapwhy.run("why", "--json", "--duration", WINDOW, "--", *command, env=QUIET_GC).stdout)

    def writing_files():
        with container(512 * MIB) as (start, wrap):
            folder = shared_path / f"exports {runtime.major}"
            target = start("causes", runtime, "tmpfs", folder, wrap=[*wrap, *with_own_tmpfs(folder)])
            return heapwhy.json("why", target.pid, "--duration", WINDOW, wrap=wrap), folder

    def beside_a_neighbour():
        with container(512 * MIB) as (start, wrap):
            target = start("causes", runtime, "idle", wrap=wrap)
            neighbour = start.command([*wrap, sys.executable, "-c", NEIGHBOUR, 130, 0.3])
            return heapwhy.json("why", target.pid, "--duration", WINDOW, "--no-agent"), neighbour.pid

    def recorded(*args):
        file = shared_path / f"{args[0]}{runtime.major}"
        command = [runtime.dotnet, target_dll("causes"), *args]
        with recording(heapwhy, "run", "-o", file, "--", *command) as run:
            run.app_pid()
            run.begun()
            run.snapshot(1)
            run.end(signal.SIGTERM, status=128 + signal.SIGTERM)
        return heapwhy.json("why", file)

    jobs = {
        "deflate": lambda: live("causes", "deflate", env=QUIET_GC),
        "handles": lambda: launched("handles"),
        "no stacks": lambda: live("causes", "images", env=QUIET_GC, options=["--no-agent"]),
        "disposed": lambda: live("causes", "images", "disposed", env=QUIET_GC),
        "array-pool": lambda: live("causes", "array-pool"),
        "starve": lambda: live("blocked", "starve"),
        "tmpfs": writing_files,
        "neighbour": beside_a_neighbour,
        "large-gaps": lambda: recorded("large-gaps"),
    }
    with concurrent.futures.ThreadPoolExecutor(len(jobs)) as pool:
        return {name: pool.submit(job) for name, job in jobs.items()}


@pytest.mark.parametrize(
    "mode, owner, method",
    [("deflate", "System.IO.Compression.DeflateStream", "Compress"), ("handles", "Causes.BlockHandle", "Open")],
)
def test_native_memory_of_dead_objects_is_one_finding(watched, mode, owner, method):
    answer = watched[mode].result()
    finding = only(answer, "undisposed-native", "leak")
    assert finding["owner_type"] == owner
    assert f"Causes.Owners.{method} (Native.cs:{line_in('causes/Native.cs', mode)})" in finding["title"]
    assert finding["dead_objects"] >= 400
    assert not [other for other in answer["other_growth"] if other["memory"] == "malloc"]


def test_native_memory_of_dead_objects_grows_without_stacks(watched):
    finding = only(watched["no stacks"].result(), "undisposed-native", "leak")
    assert finding["owner_type"] == "Causes.Image"
    assert finding["bytes"] == pytest.approx(finding["dead_objects"] * 200_000, rel=0.05)


def test_disposed_objects_with_stale_pointers_are_no_finding(watched):
    answer = watched["disposed"].result()
    assert (answer["verdict"], leaks_and_causes(answer)) == ("no-leak", [])


def test_one_snapshot_shows_native_memory_of_dead_objects(start, runtime, look):
    target = start("causes", runtime, "images", "500", env=QUIET_GC)
    finding = only(look(target), "undisposed-native")
    assert finding["owner_type"] == "Causes.Image"
    assert finding["dead_objects"] == pytest.approx(500, abs=10)
    assert finding["bytes"] == pytest.approx(finding["dead_objects"] * 200_000, rel=0.05)
    assert target.ask("collect") == "done"
    assert "undisposed-native" not in [finding["kind"] for finding in look(target)["findings"]]


def test_free_ends_of_arenas_and_the_settings_that_help(start, newest, look):
    finding = only(look(start("causes", newest, "arena-ends")), "malloc-arenas")
    assert finding["bytes"] >= 40 * MIB and finding["arenas"] > 2
    settings = re.findall(r"(MALLOC_\w+)=(\d+)", finding["advice"])
    assert [name for name, _ in settings] == ["MALLOC_TRIM_THRESHOLD_", "MALLOC_ARENA_MAX"]
    for name, value in settings:
        assert leaks_and_causes(look(start("causes", newest, "arena-ends", env={name: value}))) == []


def test_gaps_in_arenas_and_trimming(start, newest, look):
    target = start("causes", newest, "arena-gaps")
    finding = only(look(target), "malloc-arenas")
    assert finding["bytes"] >= 40 * MIB and "malloc_trim(0)" in finding["advice"]
    assert target.ask("trim") == "done"
    assert leaks_and_causes(look(target)) == []


def test_an_idle_array_pool_is_no_leak(watched):
    answer = watched["array-pool"].result()
    finding = only(answer, "idle-pool")
    assert answer["verdict"] == "no-leak"
    assert finding["pool"] == "ArrayPool.Shared"
    assert finding["bytes"] == pytest.approx(56 * MIB, abs=MIB)


def test_a_pool_of_ones_own_is_named_in_a_redacted_snapshot(start, runtime, look):
    finding = only(look(start("causes", runtime, "own-pool"), "--redact"), "idle-pool")
    assert finding["holder"] == "static Causes.Pools.Own"


def test_kestrels_idle_pool_is_not_also_a_large_holder(start, runtime, look):
    answer = look(start("causes", runtime, "kestrel"))
    finding = only(answer, "idle-pool")
    assert finding["pool"] == "Kestrel's memory pool" and finding["bytes"] > 64 * MIB
    assert not [other for other in answer["findings"][1:] if "PinnedBlockMemoryPool" in str(other.get("path"))]


def test_gaps_between_large_objects_name_holder_and_line(watched):
    finding = only(watched["large-gaps"].result(), "fragmentation")
    assert (finding["between"], finding["holder"]) == ("large", "static Causes.Gaps.Thumbnails")
    assert finding["own_frame"]["line"] == line_in("causes/Managed.cs", "large-gaps")


def test_a_core_shows_gaps_and_compacting_closes_them(heapwhy, start, newest, look, tmp_path):
    target = start("causes", newest, "large-gaps")
    live = only(look(target), "fragmentation")
    answer = heapwhy.json("why", make_core(target, "heap", tmp_path / "core"))
    finding = only(answer, "fragmentation")
    assert finding["holder"] == live["holder"]
    assert live["bytes"] / 2 < finding["bytes"] <= live["bytes"] + MIB
    assert "free space in malloc" in [item["subject"] for item in answer["unavailable"]]
    assert target.ask("collect") == "done"
    assert leaks_and_causes(look(target)) == []


def test_gaps_between_pins(start, runtime, look):
    finding = only(look(start("causes", runtime, "pins")), "fragmentation")
    assert (finding["between"], finding["holder"]) == ("pinned", "Causes.Gaps+Receiver._buffer")
    assert finding["bytes"] == pytest.approx(2000 * 36_000, rel=0.2)


def test_gaps_on_the_pinned_heap(start, runtime, look):
    finding = only(look(start("causes", runtime, "pinned-heap")), "fragmentation")
    assert (finding["between"], finding["holder"]) == ("pinned", "static Causes.Gaps.Rows")
    assert "never compacted" in finding["advice"]


def test_gaps_between_old_objects_until_a_gc_compacts(start, runtime, look):
    target = start("causes", runtime, "old-gaps", env=QUIET_GC)
    finding = only(look(target), "fragmentation")
    assert (finding["between"], finding["holder"]) == ("old", "static Causes.Gaps.Rows")
    assert target.ask("collect") == "done"
    assert leaks_and_causes(look(target)) == []


def test_old_garbage(start, newest, look):
    finding = only(look(start("causes", newest, "garbage", 280)), "gc-slack")
    assert finding["dead_bytes"] >= 280 * MIB
    assert "DOTNET_GCHeapHardLimit" in finding["advice"] and finding["next"].endswith("--dead")


def test_a_large_young_generation_and_the_setting_that_helps(start, runtime, look):
    finding = only(look(start("causes", runtime, "churn", 300, env={**SERVER_GC, **HUGE_GEN0})), "gc-slack")
    ((name, value),) = re.findall(r"(DOTNET_GCGen0\w+)=(\w+)", finding["advice"])
    helped = start("causes", runtime, "churn", 300, env={**SERVER_GC, **HUGE_GEN0, name: value})
    assert leaks_and_causes(look(helped)) == []


def test_less_garbage_matters_only_near_a_limit(start, newest, look):
    assert leaks_and_causes(look(start("causes", newest, "garbage", 100))) == []
    with container(300 * MIB) as (start_inside, wrap):
        only(look(start_inside("causes", newest, "garbage", 100, wrap=wrap)), "gc-slack")


def test_files_that_keep_filling_a_tmpfs(watched):
    answer, folder = watched["tmpfs"].result()
    finding = only(answer, "tmpfs", "leak")
    assert finding["mount"] == str(folder)
    assert finding["bytes_change"] >= 20 * MIB


def test_files_that_lie_in_a_tmpfs(newest, look, tmp_path):
    folder = tmp_path / "scratch"
    fill = ["sh", "-c", 'head -c 64M /dev/zero >"$0/file" && exec "$@"', folder]
    with container(512 * MIB) as (start, wrap):
        finding = only(look(start("causes", newest, "idle", wrap=[*wrap, *with_own_tmpfs(folder), *fill])), "tmpfs")
    assert finding["mount"] == str(folder)
    assert finding["bytes"] == pytest.approx(64 * MIB, abs=3 * MIB)


def test_another_process_that_keeps_growing(watched):
    answer, pid = watched["neighbour"].result()
    assert only(answer, "other-process", "leak")["pid"] == pid


def test_another_process_that_is_large(newest, look):
    with container(512 * MIB) as (start, wrap):
        target = start("causes", newest, "idle", wrap=wrap)
        start.command([*wrap, sys.executable, "-c", NEIGHBOUR, 40, 0])
        assert leaks_and_causes(look(target)) == []
        neighbour = start.command([*wrap, sys.executable, "-c", NEIGHBOUR, 150, 0])
        finding = only(look(target), "other-process")
    assert finding["pid"] == neighbour.pid and finding["bytes"] >= 190 * MIB


def test_starvation(watched):
    answer = watched["starve"].result()
    finding = only(answer, "starvation")
    assert answer["verdict"] == "no-leak"
    assert (finding["blocked_threads"], finding["queued"]) == (4, 10)
    assert finding["own_frame"]["line"] == line_in("blocked/Waits.cs", "connect")
    assert "Starvation.Connections" in finding["evidence"][0]


def test_deadlocks_come_first_and_read_as_in_threads(heapwhy, start, runtime, tmp_path):
    file = heapwhy.snapshot(start("blocked", runtime, "waits").pid, tmp_path / "file")
    found = leaks_and_causes(heapwhy.json("why", file))
    lasting = [f for f in heapwhy.json("threads", file)["findings"] if f["kind"] in ("deadlock", "stuck-threads")]
    assert len(lasting) >= 2 and found[0]["kind"] == "deadlock"
    assert {f["title"] for f in lasting} <= {finding["title"] + "." for finding in found}
    assert "contended-lock" not in [finding["kind"] for finding in found]
    assert found[0]["next"].startswith("heapwhy threads")


def test_awaiters_of_a_disposed_semaphore(start, runtime, look):
    found = leaks_and_causes(look(start("blocked", runtime, "awaits")))
    disposed = [finding for finding in found if "SemaphoreSlim that has been disposed" in finding["title"]]
    assert disposed and {finding["kind"] for finding in found} == {"never-resumes"}
    assert disposed[0]["own_frame"]["file"].endswith("Awaits.cs")
    assert disposed[0]["next"].endswith("--async")


def test_an_idle_program_has_no_cause(start, runtime, look):
    assert leaks_and_causes(look(start("blocked", runtime, "healthy"))) == []

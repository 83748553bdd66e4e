"""The malloc and mmap accounts of C, C++ and C# programs whose allocations are known: see tests/targets/native."""

import re
import shutil
import signal
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from harness import target_dll
from native_programs import DECODE_FRAMES, SOURCES, build_images, line_of, split_off_debug_file, tool
from recordings import await_ticks, recording

MIB = 1 << 20
RESIDENT = ("private_dirty", "private_clean", "shared")
MEASURES = ("live_bytes", "live_count", "allocated_bytes", "allocated_count", "peak_bytes", "peak_count")

# What each function of calls.c leaves allocated.
MALLOC_FAMILY = {
    "by_malloc": 16 * MIB + 1,
    "by_calloc": 17 * MIB,
    "before_realloc": 0,
    "by_realloc": 18 * MIB,
    "by_reallocarray": 19 * MIB,
    "by_posix_memalign": 20 * MIB,
    "by_aligned_alloc": 21 * MIB,
    "by_memalign": 22 * MIB,
    "by_valloc": 23 * MIB,
    "by_strndup": 16 * MIB,
}
# In MiB: accessible, private dirty, private clean, shared.
MMAP_FAMILY = {
    "by_mmap": (8, 3, 0, 0),
    "half_unmapped": (2, 2, 0, 0),
    "before_mremap": (0, 0, 0, 0),
    "by_mremap": (6, 1, 0, 0),
    "reserving": (0, 0, 0, 0),
    "by_mprotect": (5, 2, 0, 0),
    "by_sbrk": (2, 1, 0, 0),
    "of_a_file": (3, 1, 2, 0),
    "mapped_twice": (2, 0, 0, 2),
    "in_vain": (0, 0, 0, 0),
}


def own_frames(stack):
    """(function, line) of the frames in the test programs, innermost first."""
    frames = [frame for frame in stack["frames"] if "/tests/targets/" in (frame["file"] or "")]
    return [(frame["function"], frame["line"]) for frame in frames]


class Account:
    """All stacks of one kind in a recording."""

    def __init__(self, heapwhy, file, kind):
        self.answer = heapwhy.json("stacks", file, "--kind", kind, "--cost", "allocated", "--top", 0)
        self.stacks = self.answer["stacks"]
        self.total = Counter()
        self.by_function = defaultdict(Counter)  # by the innermost of own_frames(), or else by the innermost frame
        for stack in self.stacks:
            values = {key: stack.get(key, 0) for key in (*MEASURES, *RESIDENT, "temporary_count")}
            self.total.update(values)
            self.by_function[(own_frames(stack) or [[stack["frames"][0]["function"]]])[0][0]].update(values)

    def live(self, function):
        return self.by_function[function]["live_bytes"]

    def largest_through(self, function):
        stacks = [stack for stack in self.stacks if any(frame["function"] == function for frame in stack["frames"])]
        assert stacks, f"{function} is not among {sorted(self.by_function)}"
        return max(stacks, key=lambda stack: stack["live_bytes"])


def resident(values):
    return sum(values[key] for key in RESIDENT)


def assert_malloc_family(account):
    assert {function: account.live(function) for function in MALLOC_FAMILY} == pytest.approx(MALLOC_FAMILY, rel=0.001)
    assert account.by_function["before_realloc"]["allocated_bytes"] == pytest.approx(15 * MIB, rel=0.001)
    assert account.by_function["in_vain"]["allocated_count"] == 0


def assert_mmap_family(account):
    keys = ("live_bytes", *RESIDENT)
    found = {function: tuple(account.by_function[function][key] / MIB for key in keys) for function in MMAP_FAMILY}
    assert found == MMAP_FAMILY


@pytest.fixture(scope="module")
def folder(shared_path):
    """Holds `program`, libcalls.so, and libimages.so, which has no frame pointers."""
    options = ["-g", "-O0", "-fno-builtin", "-fomit-frame-pointer", "-D_GNU_SOURCE"]
    tool("gcc", *options, "-shared", "-fPIC", "-o", shared_path / "libcalls.so", SOURCES / "calls.c")
    linking = ["-L", shared_path, "-lcalls", f"-Wl,-rpath,{shared_path}", "-ldl", "-pthread"]
    tool("gcc", *options, "-o", shared_path / "program", SOURCES / "program.c", *linking)
    build_images(shared_path / "libimages.so")
    return shared_path


@pytest.fixture
def file(tmp_path):
    return tmp_path / "out.heapwhy"


@pytest.fixture
def run_program(heapwhy, folder, file):
    """Records `program STEP...`, and returns its malloc account."""

    def run(*steps, options=("--exact",), env=None):
        assert heapwhy.run("run", "-o", file, *options, "--", folder / "program", *steps, env=env).stdout == "done\n"
        return Account(heapwhy, file, "malloc")

    return run


@pytest.fixture(scope="module")
def jemalloc():
    found = list(Path("/usr/lib").glob("*/libjemalloc.so.2"))
    if not found:
        pytest.skip("libjemalloc2 is not installed")
    return {"LD_PRELOAD": str(found[0])}


# Programs without .NET


def test_malloc_family_exactly(run_program):
    account = run_program("malloc")
    assert_malloc_family(account)
    assert {function: account.live(function) for function in MALLOC_FAMILY} == MALLOC_FAMILY
    assert account.by_function["by_reallocarray"]["allocated_count"] == 1
    frames = own_frames(account.largest_through("by_malloc"))
    assert frames[0] == ("by_malloc", line_of("calls.c", "malloc"))
    assert [function for function, _ in frames[1:]] == ["call_malloc_family", "take_step", "main"]


def test_sampled_calls_with_a_last_reading_as_the_program_exits(heapwhy, run_program, file):
    assert_malloc_family(run_program("malloc", "mmap", options=()))
    account = Account(heapwhy, file, "mmap")
    assert_mmap_family(account)
    assert own_frames(account.largest_through("by_mmap"))[0] == ("by_mmap", line_of("calls.c", "mmap"))
    # malloc's own mappings, of which by_strndup wrote to one, and the rows for what the loader and the kernel mapped.
    assert account.by_function["<untracked>"]["private_dirty"] >= 16 * MIB
    assert [name for name in ["libc.so.6", "libcalls.so", "[stack]"] if not resident(account.by_function[name])] == []


def test_jemalloc(run_program, jemalloc):
    account = run_program("malloc", "mixed", env=jemalloc)
    assert_malloc_family(account)
    assert account.by_function["mix_calls"]["allocated_count"] == 200000


def test_each_cost_has_its_leader(heapwhy, run_program, file):
    account = run_program("costs")
    expected = {
        "peak": ("largest_at_peak", "peak_bytes", 64 * MIB),
        "peak-count": ("most_at_peak", "peak_count", 5000),
        "live": ("largest_at_end", "live_bytes", 5 * MIB),
        "count": ("most_calls", "allocated_count", 30000),
        "temporary": ("most_temporary", "temporary_count", 20000),
        "allocated": ("most_bytes", "allocated_bytes", 200 * MIB),
    }
    for cost, (function, key, value) in expected.items():
        first = heapwhy.json("stacks", file, "--kind", "malloc", "--cost", cost)["stacks"][0]
        assert (own_frames(first)[0][0], first[key]) == (function, value)
    assert account.by_function["most_calls"]["temporary_count"] <= 1

    for view in ["top-down", "bottom-up"]:
        tree = heapwhy.run("stacks", file, "--kind", "malloc", "--cost", "allocated", "--view", view).stdout
        assert (tree.rindex("incur_costs") > tree.rindex("main")) == (view == "top-down") and "most_bytes" in tree
    around = heapwhy.run("stacks", file, "--kind", "malloc", "--cost", "count", "--function", "incur_costs").stdout
    assert re.search("take_step.*incur_costs.*most_calls.*most_temporary", around, re.DOTALL)
    assert "largest_at_end" in heapwhy.run("timeline", file, "--by", "function", "--kind", "malloc").stdout


def heaptrack_costs(data, cost, tmp_path):
    """By the innermost function that is in program.c."""
    folded = tmp_path / "folded"
    tool("heaptrack_print", data, "--flamegraph-cost-type", cost, "--print-flamegraph", folded)
    costs = Counter()
    for line in folded.read_text().splitlines():
        stack, value = line.rsplit(" ", 1)
        for function in re.findall(r"(\w+) \(program\.c\)", stack)[-1:]:
            costs[function] += int(value)
    return costs


def test_totals_agree_with_heaptrack(run_program, folder, tmp_path):
    if not shutil.which("heaptrack"):
        pytest.skip("heaptrack is not installed")
    account = run_program("costs", "mixed")
    tool("heaptrack", "-o", tmp_path / "peer", folder / "program", "costs", "mixed")
    (data,) = tmp_path.glob("peer.*")

    functions = ["mix_calls", "most_calls", "most_temporary", "most_bytes", "most_at_peak", "largest_at_peak"]
    for cost, key in [("allocations", "allocated_count"), ("leaked", "live_bytes"), ("peak", "peak_bytes")]:
        theirs = heaptrack_costs(data, cost, tmp_path)
        assert sum(theirs.values()) > 0
        assert {name: account.by_function[name][key] for name in functions} == {
            name: theirs[name] for name in functions
        }

    # heaptrack brings libstdc++ into the program, which allocates one block.
    tool("heaptrack_print", data, "--print-histogram", tmp_path / "sizes")
    sizes = [[int(word) for word in line.split()] for line in (tmp_path / "sizes").read_text().splitlines()]
    assert account.total["allocated_count"] == pytest.approx(sum(count for _, count in sizes), abs=10)
    assert account.total["allocated_bytes"] == pytest.approx(sum(size * count for size, count in sizes), abs=100000)


def test_threads_children_and_libraries_come_and_go(run_program, folder):
    account = run_program("threads", "fork", "reload", folder / "libimages.so", "malloc")
    reloaded = [stack for stack in account.stacks if "use_library" in dict(own_frames(stack))]
    assert sum(stack["live_bytes"] for stack in reloaded) == pytest.approx(50 * 16 * MIB, rel=0.001)
    assert account.by_function["in_short_thread"]["live_count"] == 2000
    assert account.by_function["between_forks"]["live_count"] == 60
    assert account.by_function["in_child"]["allocated_count"] == 0
    assert_malloc_family(account)


def test_exec(run_program):
    account = run_program("costs", "exec", "malloc")
    assert_malloc_family(account)
    assert account.live("largest_at_end") == 0


@pytest.mark.parametrize("options", [["--exact"], []], ids=["exact", "sampled"])
def test_library_that_is_unloaded_keeps_its_names(run_program, folder, options):
    account = run_program("reload", folder / "libimages.so", options=options)
    assert account.live(DECODE_FRAMES[0][0]) == pytest.approx(50 * 16 * MIB, rel=0 if options else 0.001)


def test_libraries_as_they_load_and_a_separate_debug_file(heapwhy, folder, file, tmp_path):
    library = Path(shutil.copy(folder / "libimages.so", tmp_path))
    split_off_debug_file(library, tmp_path / "symbols/libimages.so.dbg")
    command = [folder / "program", "wait", "load", library]
    with recording(heapwhy, "run", "-o", file, "--symbols", tmp_path / "symbols", "--", *command) as run:
        run.out.expect("ready")
        run.begun()
        run.send("")
        run.end()
    frames = own_frames(Account(heapwhy, file, "malloc").largest_through("images_decode"))
    callers = [("images_decode", line_of("images.cpp", "decode")), ("use_library", line_of("program.c", "decode"))]
    assert frames[:5] == DECODE_FRAMES + callers
    assert resident(Account(heapwhy, file, "mmap").by_function["libimages.so"]) > 0
    events = [(event["event"], event["path"]) for event in heapwhy.json("timeline", file)["libraries"]]
    assert ("loaded", str(library)) in events


def test_stripped_library_gives_unresolved_frames(heapwhy, run_program, tmp_path):
    exports = tmp_path / "exports"
    exports.write_text("{ global: images_*; local: *; };")
    library = build_images(tmp_path / "libimages.so", "-s", f"-Wl,--version-script={exports}")
    account = run_program("load", library)
    frames = [(frame["function"], frame["assembly"]) for frame in account.largest_through("images_decode")["frames"]]
    at = frames.index(("images_decode", "libimages.so"))
    assert frames[at - 1 : at + 2 : 2] == [("<unresolved>", "libimages.so"), ("use_library", "program")]
    assert [warning for warning in account.answer["warnings"] if re.search("libimages.so.*--symbols", warning)]


# From C#

CALLS = ["MallocFamily", "MmapFamily", "LibcMalloc", "LibcMallocAndFree", "LibcMmap", "HGlobal", "Gallery", "Remember"]


def in_csharp(method):
    return (f"Interop.Program.{method}", line_of("../interop/Program.cs", method))


def assert_mixed_stacks(heapwhy, file):
    malloc, mmap = Account(heapwhy, file, "malloc"), Account(heapwhy, file, "mmap")
    assert_malloc_family(malloc)
    assert_mmap_family(mmap)
    assert own_frames(mmap.largest_through("by_mprotect"))[2:] == [in_csharp("MmapFamily"), in_csharp("Main")]

    decode = [*DECODE_FRAMES, ("images_decode", line_of("images.cpp", "decode"))]
    remember = [("images_remember", line_of("images.cpp", "emplace_back"))]
    for account, mebibytes, frames in [
        (malloc, 24, [in_csharp("LibcMalloc")]),
        (malloc, 26, [in_csharp("HGlobal")]),
        (malloc, 27, [*decode, in_csharp("Thumbnail"), in_csharp("Gallery")]),
        (malloc, 28, [*remember, in_csharp("Remember")]),
        (mmap, 1, [in_csharp("LibcMmap")]),
    ]:
        stack = account.largest_through(frames[-1][0])
        assert own_frames(stack) == [*frames, in_csharp("Main")]
        assert stack["live_bytes"] == pytest.approx(mebibytes * MIB, rel=0.001)

    # The runtime allocates a little under each method as it compiles and binds it.
    freed = malloc.by_function["Interop.Program.LibcMallocAndFree"]
    assert freed["allocated_bytes"] >= 25 * MIB and freed["live_bytes"] < 10 * MIB
    return mmap


def run_interop(heapwhy, runtime, folder, file, calls, *options, env=None):
    """Returns the resident bytes of the app after its last call."""
    command = [runtime.dotnet, target_dll("interop")]
    env = {"LD_LIBRARY_PATH": str(folder), **(env or {})}
    with recording(heapwhy, "run", "-o", file, *options, "--", *command, env=env) as run:
        pid = run.app_pid()
        for call in calls:
            run.send(call)
        run.out.expect("done\n" * (len(calls) - 1) + "done")
        size = resident_size(pid)
        run.process.stdin.close()
        run.end()
    return size


def resident_size(pid):
    return int(re.search(r"Rss: *(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) * 1024


def test_all_of_the_memory_of_an_app(heapwhy, runtime, folder, file):
    size = run_interop(heapwhy, runtime, folder, file, [*CALLS, "Managed"])
    mmap = assert_mixed_stacks(heapwhy, file)
    timeline = heapwhy.json("timeline", file)
    (last_resident,) = [series["last"] for series in timeline["series"] if series["name"] == "resident"]
    assert resident(mmap.total) == pytest.approx(last_resident, rel=0.03)
    assert mmap.total["live_bytes"] < 4096 * MIB  # the runtime reserves far more
    assert [
        name for name in ["libcoreclr.so", "libimages.so", "<untracked>"] if not resident(mmap.by_function[name])
    ] == []
    assert Account(heapwhy, file, "managed").live("Interop.Program.Managed") == pytest.approx(30e6, rel=0.35)
    assert timeline["peak_resident"] >= 0.95 * size


def test_exact_app_with_jemalloc(heapwhy, newest, folder, file, jemalloc):
    run_interop(heapwhy, newest, folder, file, ["MallocFamily", "Unruly", "HGlobal"], "--exact", env=jemalloc)
    malloc = Account(heapwhy, file, "malloc")
    assert {function: malloc.live(function) for function in MALLOC_FAMILY} == MALLOC_FAMILY
    assert malloc.largest_through("Interop.Program.HGlobal")["live_bytes"] == 26 * MIB


def attach_and_call(heapwhy, target, file, calls):
    """Returns the resident bytes of the target just after the recording."""
    with recording(heapwhy, "attach", target.pid, "-o", file) as attach:
        attach.begun()
        assert [target.ask(call) for call in calls] == ["done"] * len(calls)
        attach.end(signal.SIGINT)
    size = resident_size(target.pid)
    assert target.ask("Unruly") == "done"
    return size


def test_attach(heapwhy, start, runtime, folder, file):
    target = start("interop", runtime, env={"LD_LIBRARY_PATH": folder})
    assert target.ask("Bind") == "done"  # libimages.so is loaded before the attach, and libcalls.so after
    size = attach_and_call(heapwhy, target, file, [*CALLS, "Unruly"])
    mmap = assert_mixed_stacks(heapwhy, file)
    assert resident(mmap.total) == pytest.approx(size, rel=0.05)


def test_attach_with_jemalloc(heapwhy, start, newest, folder, file, jemalloc):
    target = start("interop", newest, env={"LD_LIBRARY_PATH": folder, **jemalloc})
    attach_and_call(heapwhy, target, file, ["MallocFamily", "LibcMalloc", "LibcMallocAndFree", "HGlobal"])
    malloc = Account(heapwhy, file, "malloc")
    assert_malloc_family(malloc)
    assert malloc.largest_through("Interop.Program.HGlobal")["live_bytes"] == pytest.approx(26 * MIB, rel=0.001)
    assert malloc.largest_through("Interop.Program.LibcMalloc")["live_bytes"] == pytest.approx(24 * MIB, rel=0.001)


@pytest.mark.parametrize("how", ["run", "attach"])
def test_operator_new_of_jemalloc(heapwhy, start, newest, folder, file, jemalloc, how):
    if how == "run":
        run_interop(heapwhy, newest, folder, file, ["Remember"], env=jemalloc)
    else:
        attach_and_call(
            heapwhy, start("interop", newest, env={"LD_LIBRARY_PATH": folder, **jemalloc}), file, ["Remember"]
        )
    assert Account(heapwhy, file, "malloc").live("images_remember") == pytest.approx(28 * MIB, rel=0.02)


def test_library_that_native_code_loads_after_an_attach(heapwhy, start, newest, folder, file):
    target = start("interop", newest, env={"LD_LIBRARY_PATH": folder})
    with recording(heapwhy, "attach", target.pid, "-o", file) as attach:
        attach.begun()
        assert target.ask("LoadPlugin") == "done"
        await_ticks(file)
        assert target.ask("UsePlugin") == "done"
        attach.end(signal.SIGINT)
    assert Account(heapwhy, file, "malloc").live(DECODE_FRAMES[0][0]) == pytest.approx(29 * MIB, rel=0.001)

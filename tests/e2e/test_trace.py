"""`trace collect` on real runtimes, what `stacks` makes of its files, and the same beside dotnet-trace."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import profile_tools as tools
from harness import REPO, fetch, target_dll, wait_until
from isolation import image_of

SAMPLER, RUNTIME = "Microsoft-DotNETCore-SampleProfiler", "Microsoft-Windows-DotNETRuntime"
COMPUTE = "Cpu.Work.Compute"
SHAPES = {
    "Cpu.Shapes.Plain": "Plain",
    "Cpu.Shapes.InCatch": "InCatch",
    "Cpu.Shapes.Inner": "Inner",
    "Cpu.Shapes.Generic": "Generic",
    "Cpu.Shapes.Awaiting": "Awaiting",
    "Cpu.Shapes.Yielding": "Yielding",
    "Cpu.Shapes.WithLambda": "WithLambda",
    "Cpu.Shapes+Box<Cpu.Shapes+Coin>.Open": "Open",
    "Cpu.Shapes+Slow..ctor": "Slow",
}


def marked(file, mark):
    """The path and number of the line that ends in "// line: MARK"."""
    path = REPO / "tests/targets" / file
    lines = path.read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if line.endswith(f"// line: {mark}"))
    return str(path), number


def place(row):
    return row["file"], row["line"]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "app.nettrace"


def collect(heapwhy, target, file, *options, duration="1s"):
    heapwhy.run("trace", "collect", "-p", target.pid, "-o", file, "--duration", duration, *options)
    return file


@contextlib.contextmanager
def recording(heapwhy, target, file, *options):
    """Runs `trace collect`, from when its session has begun."""
    with heapwhy.popen("trace", "collect", "-p", target.pid, "-o", file, *options) as process:
        try:
            wait_until(file.exists, "the trace has begun", timeout=60)
            yield process
        finally:
            process.kill()


def wait_for_samples(heapwhy, file):
    def has_enough():
        result = heapwhy.run("stacks", file, "--json", status=None)
        return result.returncode == 0 and json.loads(result.stdout)["seconds"] > 0.3

    wait_until(has_enough, "the file has samples", timeout=60)


def counts(heapwhy, file):
    return {(row["provider"], row["id"]): row["count"] for row in heapwhy.json("events", file, "--top", "0")["rows"]}


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.sanitized
def test_one_busy_thread_among_fifty_sleepers_is_first(heapwhy, start, runtime, file):
    target = start("cpu", runtime, "sleepers")
    before = cpu_seconds(target.pid)
    collect(heapwhy, target, file, "--profile", "cpu-sampling")
    used = cpu_seconds(target.pid) - before
    answer = heapwhy.json("stacks", file, "--kind", "cpu")
    assert (answer["rows"][0]["function"], answer["hot_path"][-1]["function"]) == (COMPUTE, COMPUTE)
    assert answer["rows"][0]["self_seconds"] > 0.7 * answer["seconds"]
    assert not answer["estimated"] and answer["seconds"] + answer["overhead_seconds"] < used + 0.03
    assert heapwhy.json("stacks", file, "--wall")["rows"][0]["function"] == "System.Threading.Thread.Sleep"
    assert next(iter(tools.top_functions(heapwhy.run("trace", "report", file, "topN").stdout))) == "Work.Compute(int32)"


@pytest.mark.parametrize(("mode", "busy"), [("mixed", COMPUTE), ("native", "Cpu.Work.ComputeInC")])
def test_a_thread_that_works_and_sleeps_in_turn(heapwhy, start, newest, file, mode, busy):
    answer = heapwhy.json("stacks", collect(heapwhy, start("cpu", newest, mode), file), "--top", "0")
    own = {row["function"]: row["self_seconds"] for row in answer["rows"]}
    assert own[busy] > 3 * own.get("Cpu.Work.SleepInC", 0)


def assert_shapes(heapwhy, file, *options, marks=SHAPES):
    rows = heapwhy.json("stacks", file, "--wall", "--function", "Rest", *options)["rows"]
    expected = {function: marked("cpu/Shapes.cs", mark) for function, mark in marks.items()}
    expected["dynamicClass.MadeAtRunTime"] = (None, None)
    assert {row["function"]: place(row) for row in rows if row["role"] == "caller"} == expected


@pytest.mark.sanitized
def test_names_and_lines_read_as_in_the_source(heapwhy, start, runtime, file):
    assert_shapes(heapwhy, collect(heapwhy, start("cpu", runtime, "shapes"), file, duration="300ms"))


@pytest.fixture
def app(tmp_path):
    return shutil.copytree(target_dll("cpu").parent, tmp_path / "app") / "cpu.dll"


@pytest.mark.sanitized
def test_lines_in_ready_to_run_code(heapwhy, start, runtime, app, file, tmp_path):
    if runtime.major == 6:
        pytest.skip("scripts/fetch has no ReadyToRun compiler for .NET 6")
    compiler = fetch("crossgen", str(runtime.major)) / "tools/crossgen2"
    subprocess.run([compiler, target_dll("cpu"), "-O", "-o", app, "-r", runtime.framework / "*.dll"], check=True)
    log = tmp_path / "compiled.txt"
    target = start(app, runtime, "shapes", env={"DOTNET_JitStdOutFile": log, "DOTNET_JitDisasmSummary": 1})
    assert_shapes(heapwhy, collect(heapwhy, target, file, duration="300ms"))
    target.process.stdin.close()
    target.process.wait()
    assert re.findall(r"JIT compiled .*(Plain|Generic\[|Open|MadeAtRunTime)", log.read_text()) == ["MadeAtRunTime"]


def test_lines_are_stored_in_the_trace_or_found_later(heapwhy, start, newest, app, file, tmp_path):
    target = start(app, newest, "shapes")
    collect(heapwhy, target, file, duration="300ms")
    symbols = tmp_path / "symbols"
    symbols.mkdir()
    shutil.move(app.with_suffix(".pdb"), symbols)
    bare = collect(heapwhy, target, tmp_path / "bare.nettrace", duration="300ms")
    target.stop()
    shutil.rmtree(app.parent)
    assert_shapes(heapwhy, file)
    assert {row["file"] for row in heapwhy.json("stacks", bare, "--wall", "--top", "0")["rows"]} == {None}
    # Without the assembly there is no IL to correct a line by.
    assert_shapes(heapwhy, bare, "--symbols", symbols, marks={**SHAPES, "Cpu.Shapes.InCatch": "Thrown"})


def test_in_a_container(heapwhy, start, newest, file):
    with image_of("cpu", newest) as image:
        image.add_own_glibc()
        target = image.start(start, "sleepers")
        collect(heapwhy, target, file)
        start.close()
    answer = heapwhy.json("stacks", file)
    assert answer["rows"][0]["function"] == COMPUTE and answer["rows"][0]["file"].endswith("cpu/Program.cs")
    assert not answer["estimated"]


@pytest.mark.sanitized
def test_a_launched_program_is_traced_to_its_exit(heapwhy, newest, file):
    heapwhy.run("trace", "collect", "-o", file, "--", newest.dotnet, target_dll("cpu"), "exit", status=7)
    rows = heapwhy.json("stacks", file, "--function", COMPUTE)["rows"]
    assert [row["function"] for row in rows if row["role"] == "caller"] == ["Cpu.Program.Main"]


@pytest.mark.sanitized
@pytest.mark.parametrize("victim", ["target", "recorder", None])
def test_whatever_ends_it_the_trace_has_names(heapwhy, start, newest, file, victim):
    target = start("cpu", newest, "sleepers")
    with recording(heapwhy, target, file) as recorder:
        wait_for_samples(heapwhy, file)
        os.kill(target.pid if victim == "target" else recorder.pid, signal.SIGKILL if victim else signal.SIGINT)
        _, err = recorder.communicate(timeout=60)
    assert recorder.returncode == (-signal.SIGKILL if victim == "recorder" else 0)
    assert (b"ended without closing the trace" in err) == (victim == "target")
    answer = heapwhy.json("stacks", file)
    assert answer["rows"][0]["function"] == COMPUTE
    assert any("cut" in warning for warning in answer["warnings"]) == (victim == "recorder")
    assert victim == "target" or target.process.poll() is None


def test_a_file_that_cannot_grow_stays_readable(heapwhy, start, newest, file):
    line = ["trace", "collect", "-p", start("cpu", newest, "sleepers").pid, "-o", file]
    result = heapwhy.run(*line, wrap=["prlimit", "--fsize=600000"], status=2)
    assert "can be read" in result.stderr and "File too large" in result.stderr
    assert heapwhy.json("events", file)["warnings"] == []


@pytest.mark.sanitized
def test_a_stopping_event_with_a_filter(heapwhy, start, newest, file):
    target = start("cpu", newest, "shapes")
    options = ["--clrevents", "exception", "--stopping-event-provider-name", RUNTIME]
    options += ["--stopping-event-event-name", "Exception/Start"]
    options += ["--stopping-event-payload-filter", "ExceptionMessage:enough"]
    with recording(heapwhy, target, file, *options) as recorder:
        target.send("not yet")
        wait_until(lambda: (RUNTIME, 80) in counts(heapwhy, file), "the first exception is in the file", timeout=60)
        target.send("enough")
        assert recorder.wait(timeout=60) == 0
    found = counts(heapwhy, file)
    assert found[RUNTIME, 80] == 2 and (SAMPLER, 0) not in found


@pytest.mark.slow
def test_every_listed_profile_records(heapwhy, start, runtime, file):
    def names(listing):
        return set(re.findall(r"^\t([a-z-]+)(?: \(collect\))? +- ", listing, re.MULTILINE))

    ours = names(heapwhy.run("trace", "list-profiles").stdout)
    assert ours == names(tools.output_of(tools.dotnet_trace("list-profiles"))) | {"cpu-sampling"}
    target = start("cpu", runtime, "mixed")
    for profile in ours:
        found = counts(heapwhy, collect(heapwhy, target, file, "--profile", profile, duration="300ms"))
        assert ((SAMPLER, 0) in found) == ("sampl" in profile)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--profile", "cpu"], "no profile 'cpu'"),
        (["--providers", "Shop:xyz"], "not hexadecimal"),
        (["--clrevents", "gc+nothing"], "'nothing'"),
        (["--stopping-event-event-name", "GC/Start"], "needs --stopping-event-provider-name"),
    ],
)
def test_a_wrong_option_keeps_the_older_file(heapwhy, older, options, words):
    result = heapwhy.run("trace", "collect", "-p", os.getpid(), "-o", older.path, *options, status=3)
    assert words in result.stderr
    older.assert_untouched()


def shape(value):
    """The keys of a JSON document, at every level."""
    if isinstance(value, list):
        return {item for element in value for item in shape(element)}
    if isinstance(value, dict):
        return {("N" if key.isdigit() else key, *rest) for key, inner in value.items() for rest in shape(inner)}
    return {()}


@pytest.mark.parametrize("kind", ["speedscope", "chromium"])
def test_the_same_line_as_dotnet_trace(heapwhy, start, newest, tmp_path, kind):
    def line(whose):
        options = ["--duration", "00:00:01", "--format", kind, "--providers", "System.Runtime:0:1"]
        options += ["--profile", "dotnet-common,dotnet-sampled-thread-time"]
        return ["collect", "-p", target.pid, *options, "-o", tmp_path / f"{whose}.nettrace"]

    target = start("cpu", newest, "mixed")
    said = {"theirs": tools.output_of(tools.dotnet_trace(*line("theirs"), env={"TMPDIR": start.tmpdir}))}
    said["ours"] = heapwhy.run("trace", *line("ours")).stdout
    target.stop()
    for label in "Provider Name", "System.Runtime", RUNTIME, "Process  ", "Trace Duration", "Trace completed":
        assert re.findall(f"\n{label}.*", said["ours"]) == re.findall(f"\n{label}.*", said["theirs"]) != []

    read = {"speedscope": tools.speedscope_timeline, "chromium": tools.chromium_timeline}[kind]
    documents = [json.loads((tmp_path / f"{whose}.{kind}.json").read_text()) for whose in said]
    assert shape(documents[0]) == shape(documents[1])
    for whose, document in zip(said, documents, strict=True):
        (busy,) = (calls for calls in read(document).values() if f"cpu!{COMPUTE}(int32)" in calls)
        assert {"Threads", "UNMANAGED_CODE_TIME", "cpu!Cpu.Work.Alternate()"} <= busy.keys()
        assert "CPU_TIME" in busy or newest.major == 9  # which marks managed code as native
        found = counts(heapwhy, tmp_path / f"{whose}.nettrace")
        assert {(SAMPLER, 0), (RUNTIME, 9), (f"{RUNTIME}Rundown", 144), (f"{RUNTIME}Rundown", 154)} <= found.keys()

    # Each tool reads the other's file.
    report = ["report", tmp_path / "ours.nettrace", "topN", "-n", "1000", "--inclusive"]
    theirs = tools.top_functions(tools.output_of(tools.dotnet_trace(*report)))
    ours = tools.top_functions(heapwhy.run("trace", *report, "--wall").stdout)
    # Of one thread, since dotnet-trace also counts the thread that starts the session if a sample catches it.
    our_share, their_share = (rows["Work.Compute(int32)"][0] / rows["Work.Alternate()"][0] for rows in (ours, theirs))
    assert our_share == pytest.approx(their_share, abs=0.04)
    answer = heapwhy.json("stacks", tmp_path / "theirs.nettrace", "--function", "Alternate")
    costliest = "Cpu.Work.SleepInC" if newest.major == 9 else COMPUTE  # there, a P/Invoke looks like managed code
    assert answer["estimated"] and answer["rows"][2]["function"] == costliest


def assert_high_cpu_is_found(heapwhy, start, runtime, file, duration):
    if not shutil.which("wrk"):
        pytest.skip("wrk is not on PATH")
    target = start("webapi", runtime)
    route = f"http://127.0.0.1:{target.ready[1]}/high-cpu"
    before = cpu_seconds(target.pid)
    start.command(["wrk", "--threads", "1", "--connections", "4", "--duration", "5m", route], ready=None)
    wait_until(lambda: cpu_seconds(target.pid) > before + 1, "the service is under load", timeout=60)
    collect(heapwhy, target, file, "--profile", "cpu-sampling", duration=duration)
    start.close()

    prime, handle = "WebApi.HighCpu.CalculatePrimeNumber", "WebApi.HighCpu.Handle"
    answer = heapwhy.json("stacks", file, "--kind", "cpu")
    assert (answer["rows"][0]["function"], place(answer["rows"][0])) == (prime, marked("webapi/HighCpu.cs", "divide"))
    assert [row["function"] for row in answer["hot_path"][-2:]] == [handle, prime]
    assert place(answer["hot_path"][-2]) == marked("webapi/HighCpu.cs", "Handle")
    tree = heapwhy.run("stacks", file, "--view", "top-down").stdout
    assert re.search(rf"frames of the framework\]\n(.*\n)*.* {handle} .*\n.* {prime} ", tree)
    assert not re.search(r"`\d|>b__", "".join(row["function"] for row in answer["rows"]))


def test_precompiled_calls_into_native_code_have_names(heapwhy, start, runtime, file, tmp_path):
    # The socket engine waits in a P/Invoke whose stub is precompiled, and in no rundown.
    collect(heapwhy, start("webapi", runtime), file)
    moved = tmp_path / "moved.nettrace"
    absent = "Microsoft.NETCore.Not"
    moved.write_bytes(
        file.read_bytes().replace(*(name.encode("utf-16-le") for name in ("Microsoft.NETCore.App", absent)))
    )
    for trace in file, moved:
        stacks = heapwhy.json("stacks", trace, "--wall", "--top", "0")["stacks"]
        names = [[frame["function"] for frame in stack["frames"]] for stack in stacks]
        engines = [stack for stack in names if "System.Net.Sockets.SocketAsyncEngine.EventLoop" in stack]
        assert {stack[0] for stack in engines} == {"Interop+Sys.WaitForSocketEvents"}


def test_a_web_service_under_load(heapwhy, start, newest, file):
    assert_high_cpu_is_found(heapwhy, start, newest, file, "2s")


@pytest.mark.slow
def test_a_web_service_under_load_for_thirty_seconds(heapwhy, start, runtime, file):
    assert_high_cpu_is_found(heapwhy, start, runtime, file, "00:00:30")

"""The line of each allocation, and of each call on the way to it, in code that the JIT has optimised."""

import re
import shutil
import signal
import subprocess

import pytest

from harness import REPO, fetch, target_dll, wait_until
from recordings import recording

SOURCE = (REPO / "tests/targets/statements/Program.cs").read_text().splitlines()
MARKED = {
    number: set(line.partition("// makes ")[2].split(", "))
    for number, line in enumerate(SOURCE, 1)
    if "// makes " in line
}
SHAPES = "Statements.Shapes."
# Less than this is what a shape sets up before its loop, or what the runtime makes on a first call.
LEAST_BYTES = 250_000
LONG_LOOPS = [1, 80_000]
OPTIMISED = {"DOTNET_TieredCompilation": "0"}
TIERED = {"DOTNET_TieredPGO": "1", "DOTNET_TC_QuickJitForLoops": "1", "DOTNET_TC_OnStackReplacement": "1"}
TIERS = {
    "tier 1": (TIERED, [60, 300, 5]),
    "osr": (TIERED, LONG_LOOPS),
    "unoptimised": ({"DOTNET_JITMinOpts": "1"}, LONG_LOOPS),
}


def line_with(text):
    (number,) = (number for number, line in enumerate(SOURCE, 1) if text in line)
    return number


# A limit in docs/reference/symbols.md, by runtime: for all that can be read, the line before made these arrays.
AMBIGUOUS = {
    6: (line_with("var bytes = new byte[length];"), "Byte[]"),
    10: (line_with("Keep(new float[size]);"), "Single[]"),
}
# The JIT may inline these, or keep their objects on the stack.
MAY_VANISH = {line_with("Rent(int size)"), line_with("public Customer("), line_with("Generic(int turns) =>")}


def short_name(name):
    name = re.split(r"[.+]", re.sub(r"(?<=\w)<.*>", "", name))[-1]
    return "DisplayClass" if "DisplayClass" in name else name


def places(heapwhy, file, kind):
    """Each line of the shapes that is on a stack, with the type that it made or the shape's method that it called."""
    for stack in heapwhy.json("stacks", file, "--kind", kind, "--cost", "allocated", "--top", 0)["stacks"]:
        what = "malloc" if kind == "malloc" else stack["type"]
        # The JIT itself calls malloc, below any line.
        is_own = kind == "managed" or stack["frames"][0]["function"].startswith(
            (SHAPES, "System.Runtime.InteropServices.")
        )
        for frame in stack["frames"] if is_own and stack["allocated_bytes"] >= LEAST_BYTES else []:
            # The method that only starts an async method's state machine has no lines.
            if frame["function"].startswith(SHAPES) and (frame["line"] or frame["function"] != what):
                yield frame["line"], short_name(what)
                what = frame["function"]


def assert_lines(heapwhy, file, runtime, with_malloc=False):
    found = {place for kind in ["managed", "malloc"][: 1 + with_malloc] for place in places(heapwhy, file, kind)}
    found = {
        (line + 1, what) if line and (line + 1, what) == AMBIGUOUS.get(runtime.major) else (line, what)
        for line, what in found
    }
    assert not {(line, what) for line, what in found if what not in MARKED.get(line, ())}
    expected = {line for line, made in MARKED.items() if with_malloc or made != {"malloc"}}
    assert not expected - MAY_VANISH - {line for line, _ in found}


def record(heapwhy, runtime, file, env, args, *options, app=None):
    command = [runtime.dotnet, app or target_dll("statements"), *args]
    with recording(heapwhy, "run", "-o", file, *options, "--", *command, env=env) as run:
        run.begun()
        run.send("go\nend")
        run.end()
    return file


@pytest.fixture
def app(tmp_path):
    return shutil.copytree(target_dll("statements").parent, tmp_path / "app") / "statements.dll"


@pytest.mark.sanitized
@pytest.mark.every_runtime
def test_with_the_agent(heapwhy, runtime, tmp_path):
    file = record(heapwhy, runtime, tmp_path / "app.heapwhy", OPTIMISED, LONG_LOOPS)
    assert_lines(heapwhy, file, runtime, with_malloc=True)


def test_without_the_agent(heapwhy, newest, tmp_path):
    assert_lines(
        heapwhy, record(heapwhy, newest, tmp_path / "app.heapwhy", OPTIMISED, LONG_LOOPS, "--no-agent"), newest
    )


@pytest.mark.slow
@pytest.mark.parametrize("tier", TIERS)
def test_in_each_tier(heapwhy, runtime, tier, tmp_path):
    assert_lines(heapwhy, record(heapwhy, runtime, tmp_path / "app.heapwhy", *TIERS[tier]), runtime)


@pytest.mark.parametrize("options", [[], ["--no-agent"]], ids=["agent", "no-agent"])
def test_in_ready_to_run_code(heapwhy, runtime, app, options, tmp_path):
    if runtime.major == 6:
        pytest.skip("scripts/fetch has no ReadyToRun compiler for .NET 6")
    compiler = fetch("crossgen", str(runtime.major)) / "tools/crossgen2"
    references = runtime.framework / "*.dll"
    subprocess.run([compiler, target_dll("statements"), "-O", "-o", app, "-r", references], check=True)
    file = record(
        heapwhy, runtime, tmp_path / "app.heapwhy", {"DOTNET_TC_CallCounting": "0"}, LONG_LOOPS, *options, app=app
    )
    assert_lines(heapwhy, file, runtime)


@pytest.mark.sanitized
def test_in_a_composite_image(heapwhy, runtime, app, tmp_path):
    """The SDK makes one for a self-contained single file with ReadyToRun. The second assembly shifts the first."""
    if runtime.major == 6:
        pytest.skip("scripts/fetch has no ReadyToRun compiler for .NET 6")
    compiler = fetch("crossgen", str(runtime.major)) / "tools/crossgen2"
    inputs = [target_dll("longlist"), target_dll("statements"), "-r", runtime.framework / "*.dll"]
    subprocess.run([compiler, *inputs, "-O", "--composite", "-o", app.with_name("app.r2r.dll")], check=True)
    app.with_suffix(".deps.json").unlink()  # it does not list the other
    env = {"DOTNET_TC_CallCounting": "0"}
    file = record(heapwhy, runtime, tmp_path / "app.heapwhy", env, LONG_LOOPS, "--no-agent", app=app)
    assert_lines(heapwhy, file, runtime)


@pytest.mark.sanitized
def test_in_a_trace(heapwhy, start, newest, tmp_path):
    """The lines of addresses that CPU samples share are stored in the trace; the others come from the PDB."""
    file = tmp_path / "app.nettrace"
    target = start("statements", newest, *LONG_LOOPS, env=OPTIMISED)
    command = ["trace", "collect", "-p", target.pid, "-o", file, "--profile", "gc-verbose,cpu-sampling"]
    with recording(heapwhy, *command) as trace:
        wait_until(lambda: file.exists() and file.stat().st_size, "the trace begins")
        target.ask("go")
        trace.end(by=signal.SIGINT)
    assert_lines(heapwhy, file, newest)

"""What the stand-ins for Microsoft's tools share: spellings, links, exit codes, choosing and launching a target."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import isolation
import processes
from harness import REPO, Heapwhy, assert_clear_failure, target_dll, wait_until

pytestmark = pytest.mark.sanitized

TOOLS = ["counters", "dump", "gcdump", "stack", "trace"]
LEGACY = ["--counters", r"EventCounters\Shop-Legacy"]


@pytest.fixture(scope="module")
def target(start_shared, newest):
    return start_shared("meters", newest)


@pytest.mark.parametrize("tool", TOOLS)
def test_link_acts_as_the_tool(heapwhy, target, tmp_path, tool):
    link = tmp_path / f"dotnet-{tool}"
    link.symlink_to(heapwhy.executable)
    dotnet = target.runtime.dotnet
    listing = Heapwhy(tmp_path, link).run("ps").stdout
    assert re.search(rf"^ +{target.pid} +dotnet +{dotnet} +{dotnet} \S+/meters.dll$", listing, re.MULTILINE)


@pytest.mark.parametrize("tool", TOOLS)
def test_every_subcommand_and_option_is_in_the_manual(heapwhy, tool):
    manual = "".join((REPO / "docs/reference" / page).read_text() for page in ["commands.md", "dotnet-tools.md"])
    listing = heapwhy.run(tool, "-?").stdout.split("Commands:\n")[1]
    for command in (line.split()[0] for line in listing.splitlines()):
        text = heapwhy.run(tool, command, "--help").stdout
        assert text.startswith(f"Usage: heapwhy {tool} {command}")
        assert heapwhy.run("help", tool, command).stdout == text
        assert command == "ps" or f"{tool} {command}" in manual
        for option in re.findall(r" (--[a-zA-Z-]+)", text.split("Options:")[1]):
            assert re.search(rf"`(-\w(, |\|| ))?{option}", manual), f"{tool} {command} {option}"


@pytest.mark.parametrize(
    "line, status, words",
    [
        ("counters", 1, "counters needs a command"),
        ("counters moniter", 1, "Did you mean `heapwhy counters monitor`?"),
        ("counters monitor --showdeltas", 1, "Did you mean --showDeltas?"),
        ("counters monitor --showDeltas:maybe", 1, "--showDeltas needs true or false"),
        ("counters monitor -p x", 1, "--process-id needs a whole number"),
        ("counters monitor --dport a --diagnostic-port b", 1, "is given twice"),
        ("counters monitor -o x", 1, "does not take --output"),
        ("counters monitor -p 0", 3, "0 is not a process id"),
        ("counters monitor -p=1 -n:x", 3, "only one of"),
        ("counters monitor --resume-runtime FALSE -p1 -- true", 3, "only one of"),
        ("counters monitor -n no-such-name", 3, "no-such-name"),
        ("counters monitor --dsrouter android", 3, "--diagnostic-port"),
        ("counters monitor --refresh-interval 0", 3, "from 1 to"),
        ("counters monitor --counters A[b", 3, "without its ]"),
        ("counters monitor --counters A[b[c]]", 3, "without its ]"),
        ("counters monitor --counters A[b]c", 3, "needs a comma"),
        ("counters monitor --counters A,", 3, "lacks the name"),
        ("counters monitor --counters A;B=c", 3, "semicolon"),
        ("counters collect --format xml", 3, "Choose csv or json."),
        ("counters monitor -p 2147483647", 1, "there is no process"),
        ("counters monitor -- /no/such/program", 1, "No such file"),
        ("counters monitor -- false", 1, "exited with code 1 before a .NET runtime started"),
    ],
)
def test_errors_and_exit_codes(heapwhy, line, status, words):
    result = heapwhy.run(*line.split(), status=status)
    assert words in result.stderr
    assert_clear_failure(result.stderr, says=".")
    assert not list(heapwhy.tmpdir.iterdir())


def first_line(process):
    try:
        return process.stdout.readline().decode()
    finally:
        process.terminate()


@pytest.mark.parametrize("choice", [[], ["-n", "meters"], ["--name", "dotnet"]], ids=str)
def test_choice_of_the_target(heapwhy, start, newest, choice):
    """In a pid namespace of its own, it is the only .NET process."""
    isolation.need_namespaces()
    holder = start("meters", newest, wrap=["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"])
    [holder.pid] = processes.descendants(holder.pid)
    line = ["counters", "collect", *choice, "--duration", "1ms", "--format", "json", "-o", "-"]
    assert json.loads(heapwhy.run(*line, wrap=isolation.inside(holder)).stdout)["TargetProcess"] == "dotnet"


def test_launched_program(heapwhy, start, newest):
    command = ["--", newest.dotnet, target_dll("meters"), 0]
    with heapwhy.popen("counters", "monitor", *LEGACY, *command, env={"TMPDIR": start.tmpdir}) as process:
        assert "Shop-Legacy" in process.stdout.readline().decode()
        [child] = processes.descendants(process.pid)
        ranks = [Path(f"/proc/{pid}/oom_score_adj").read_text() for pid in (child, "self", process.pid)]
        assert ranks[0] == ranks[1] and ranks[2] == "1000\n"
        out, err = process.communicate(timeout=20)
    assert (process.returncode, err) == (0, b"")
    assert b"ready" not in out
    assert not list(Path(start.tmpdir).glob("heapwhy*"))


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_launched_program_ends_with_heapwhy(heapwhy, start, newest, end):
    command = ["--show-child-io", "--", newest.dotnet, target_dll("meters")]
    with heapwhy.popen("counters", "monitor", *command, stdin=subprocess.PIPE, env={"TMPDIR": start.tmpdir}) as process:
        assert process.stdout.readline() == b"ready\n"
        [child] = processes.descendants(process.pid)
        getattr(process, end)()
        wait_until(lambda: processes.has_ended(child), "the child has ended")


def test_diagnostic_port(heapwhy, start, newest):
    port = Path(start.tmpdir) / "port"
    with heapwhy.popen("counters", "monitor", *LEGACY, "--dport", port) as process:
        assert process.stdout.readline().decode() == f"Waiting for connection on {port}\n"
        assert f"DOTNET_DiagnosticPorts={port}" in process.stdout.readline().decode()
        start("meters", newest, env={"DOTNET_DiagnosticPorts": port})
        assert "Shop-Legacy" in first_line(process)
    assert process.returncode == 0 and not port.exists()


def test_diagnostic_port_that_the_runtime_listens_on(heapwhy, target, start_shared):
    [socket] = Path(start_shared.tmpdir).glob(f"dotnet-diagnostic-{target.pid}-*")
    with heapwhy.popen("counters", "monitor", *LEGACY, "--diagnostic-port", f"{socket},connect") as process:
        assert "Shop-Legacy" in first_line(process)

"""`counters collect` and `monitor` on the meters target, whose values are known, and beside dotnet-counters."""

import concurrent.futures
import contextlib
import csv
import json
import os
import re
import signal
import subprocess
import time

import pytest

import terminal
from harness import MAJORS, Runtime, assert_clear_failure, fetch, wait_until

EVERYTHING = "Shop,Shop-Legacy,System.Runtime"
ODD_NAME = '=cmd|"a,b"\x1b[2J\n漢字'


@pytest.fixture
def target(start, newest):
    return start("meters", newest)


@pytest.fixture(scope="module")
def quiet(start_shared, newest):
    """For tests that need no Meter to themselves."""
    return start_shared("meters", newest)


@contextlib.contextmanager
def started(heapwhy, *args, **popen):
    with heapwhy.popen("counters", *args, **popen) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, text):
    lines = []
    while text not in "".join(lines[-1:]):
        lines.append(process.stdout.readline().decode())
        assert lines[-1], f"no {text} in {lines}: {process.stderr.read()}"
    return lines


def csv_rows(file):
    with file.open(newline="") as lines:
        return list(csv.DictReader(lines))


def await_rows(file, *names):
    def has_rows():
        time.sleep(0.05)
        return file.exists() and min(map(file.read_text().count, names)) >= 2

    wait_until(has_rows, f"{file.name} has rows of {names}", timeout=60)


@pytest.fixture(scope="module")
def collected(heapwhy, start_shared, shared_path):
    """One command line through both tools, in both formats, on every runtime at once; each run has its own target."""
    tools = {"ours": [heapwhy.executable, "counters"], "theirs": [fetch("dotnet-counters") / "dotnet-counters"]}
    env = {**heapwhy.env, "LC_ALL": "C", "DOTNET_ROOT": Runtime.get(10).root, "TMPDIR": start_shared.tmpdir}

    def collect(whose, major, kind):
        target, stem = start_shared("meters", Runtime.get(major)), shared_path / f"{whose}-{major}"
        line = ["collect", "-p", str(target.pid), "--counters", EVERYTHING, "--format", kind, "-o", stem]
        with subprocess.Popen(
            [*tools[whose], *line], env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        ) as process:
            try:
                # Not by --duration: on a busy machine dotnet-counters can miss values with it, or never end.
                await_rows(stem.with_suffix(f".{kind}"), "visits", "Percentile=99", "Job Size", "System.Runtime")
                target.process.stdin.close()
                assert process.wait(timeout=60) == 0
            finally:
                process.kill()
        return stem.with_suffix(f".{kind}")

    def collect_theirs(major, kind):
        """On a busy machine, dotnet-counters may never show some of the counters. heapwhy gets no second try."""
        with contextlib.suppress(AssertionError, subprocess.TimeoutExpired):
            return collect("theirs", major, kind)
        (shared_path / f"theirs-{major}.{kind}").unlink(missing_ok=True)
        return collect("theirs", major, kind)

    cases = [*((major, "csv") for major in MAJORS), (max(MAJORS), "json")]
    with concurrent.futures.ThreadPoolExecutor(2 * len(cases)) as pool:
        runs = {("ours", *case): pool.submit(collect, "ours", *case) for case in cases}
        runs |= {("theirs", *case): pool.submit(collect_theirs, *case) for case in cases}
    return {key: run.result() for key, run in runs.items()}


def test_csv_is_that_of_dotnet_counters(collected, runtime):
    ours, theirs = (collected[whose, runtime.major, "csv"] for whose in ("ours", "theirs"))

    def shape(file):
        lines = file.read_text().splitlines()
        # A counter without a display name has no name at all in Microsoft's file.
        rows = [line.replace(",[queue", ",depth[queue").split(",") for line in lines[1:]]
        return lines[0], {(re.sub(r"\d", "0", time), *names) for time, *names, _ in rows}

    assert shape(ours) == shape(theirs)


def test_json_is_that_of_dotnet_counters(collected):
    def shape(whose):
        file = json.loads(collected[whose, max(MAJORS), "json"].read_text())
        events = set()
        for event in file["Events"]:
            assert isinstance(event["value"], int | float)
            event.update(timestamp=re.sub(r"\d", "0", event["timestamp"]), value=0, name=event["name"] or "depth")
            events.add(tuple(event.items()))
        return list(file), file["TargetProcess"], re.sub(r"\d", "0", file["StartTime"]), events

    assert shape("ours") == shape("theirs")


def test_values(collected, runtime):
    rows = csv_rows(collected["ours", runtime.major, "csv"])

    def last(pattern):
        return [row["Mean/Increment"] for row in rows if re.fullmatch(pattern, row["Counter Name"])][-1]

    assert last(r"stock\[colour=red;size=L\]") == "7"
    assert last(r"ratio.*") == "1.2345E-05"
    assert last(r"visits \(.* / 1 sec\)") == "5"
    assert last(r"latency.*\[route=/cart;Percentile=95\]") == "64"
    assert last(r"latency.*\[route=/home;Percentile=50\]") == "8"
    assert last(r"Job Size \(B\)") == "512"
    assert last(r"depth\[queue:main\]") == "42"
    assert float(last(r"Working Set \(MB\)" if runtime.major < 9 else r"dotnet.process.memory.working_set.*")) > 10


@pytest.mark.sanitized
def test_choice_of_counters_and_limits(heapwhy, target):
    choice = r"Shop[stock, latency],EventCounters\System.Runtime[cpu-usage],Wide,Faulty,Typo"
    limits = ["--maxHistograms", 1, "--maxTimeSeries:30"]
    with started(heapwhy, "monitor", "-p", target.pid, "--counters", choice, *limits) as process:
        lines = [line.split("\t") for name in ["shard", "CPU Usage"] * 2 for line in read_until(process, name)]
        process.terminate()
        errors = process.communicate(timeout=30)[1].decode()
    names = {(provider, re.split(r" \(|\[", name)[0]) for _, provider, name, _ in lines}
    assert {("System.Runtime", "CPU Usage"), ("Wide", "shard")} <= names
    assert names <= {("Shop", "stock"), ("Shop", "latency"), ("System.Runtime", "CPU Usage"), ("Wide", "shard")}
    for warning in ("only 30 time series.*--maxTimeSeries", "only 1 histograms", "threw .*no reading", "from Typo"):
        assert len(re.findall(f"warning: .*{warning}", errors)) == 1, errors


@pytest.mark.sanitized
def test_names_stay_text_and_files_outlive_a_kill(heapwhy, start, newest, tmp_path):
    files = {kind: tmp_path / f"odd.{kind}" for kind in ("csv", "json")}
    with contextlib.ExitStack() as stack:
        for kind, file in files.items():
            line = ["-p", start("meters", newest).pid, "--counters", "Odd", "--format", kind.upper(), "-o", file]
            stack.enter_context(started(heapwhy, "collect", *line))
        for file in files.values():
            await_rows(file, "Odd")
    events = {event["name"]: event for event in json.loads(files["json"].read_text())["Events"]}
    assert events[ODD_NAME]["tags"] == "k=\x1b]0;title\a"
    assert events["nan"]["value"] is None
    values = {row["Counter Name"]: row["Mean/Increment"] for row in csv_rows(files["csv"])}
    assert values == {"nan": "NaN", '\'=cmd|"a,b"\\x1b[2J\\x0a漢字[k=\\x1b]0;title\\x07]': "1"}


def test_pipe_gets_totals_at_once_and_may_close(heapwhy, target):
    with started(heapwhy, "monitor", "-p", target.pid, "--counters", "Shop[orders,stock]") as process:
        read_until(process, "stock")
        target.ask("12")
        line = read_until(process, "orders")[-1]
        totals = r"\t12\t12" if target.runtime.major >= 8 else r"\t12"
        assert re.fullmatch(rf"\d\d:\d\d:\d\d\tShop\torders \(\{{order\}}.*\)\[region=eu\]{totals}\n", line)
        process.stdout.close()
        assert process.wait(timeout=10) == 0


@pytest.mark.skipif(max(MAJORS) < 8, reason="Meters can be shared from .NET 8 on")
def test_shared_session(heapwhy, target):
    line = ["monitor", "-p", target.pid, "--counters"]
    with started(heapwhy, *line, "Shop", "--maxHistograms", 5) as first:
        read_until(first, "stock")
        refused = heapwhy.run("counters", *line, "Wide", "--maxHistograms", 6, "--duration", 10, status=1)
        assert_clear_failure(refused.stderr, says="another client", advises="--maxHistograms 5")
        with started(heapwhy, *line, "Wide") as second:
            assert all("\tWide\t" in text for text in read_until(second, "id=99"))
            second.terminate()
            assert b"its settings apply" in second.communicate(timeout=10)[1]
        target.ask("3")
        assert not any("Wide" in text for text in read_until(first, "orders"))


@pytest.mark.skipif(6 not in MAJORS, reason="needs .NET 6")
def test_meters_of_net6_have_one_reader(heapwhy, start):
    line = ["monitor", "-p", start("meters", Runtime.get(6)).pid]
    with started(heapwhy, *line, "--counters", "Shop") as first:
        read_until(first, "stock")
        with started(heapwhy, *line) as second:
            read_until(second, "Working Set")
        refused = heapwhy.run("counters", *line, "--counters", "Wide", "--duration", 10, status=1)
        assert_clear_failure(refused.stderr, says="another client", advises="EventCounters")


def test_duration(heapwhy, quiet, tmp_path):
    result = heapwhy.run("counters", "collect", "-p", quiet.pid, "--duration", "00:00:01", cwd=tmp_path)
    assert result.stdout.splitlines()[-1] == "File saved to counter.csv"
    assert (tmp_path / "counter.csv").read_text().startswith("Timestamp,Provider,")


def test_target_that_exits(heapwhy, target, tmp_path):
    file = tmp_path / "counter.json"
    with started(heapwhy, "collect", "-p", target.pid, "--format", "json", cwd=tmp_path) as process:
        wait_until(file.exists, "there are rows")
        target.process.kill()
        out, err = process.communicate(timeout=10)
    assert (process.returncode, out.splitlines()[-1]) == (0, b"File saved to counter.json")
    assert b"has exited" in err
    assert json.loads(file.read_text())["Events"]


def test_failure_keeps_an_older_file(heapwhy, tmp_path):
    file = tmp_path / "counter.csv"
    file.write_text("older")
    heapwhy.run("counters", "collect", "-p", os.getpid(), cwd=tmp_path, status=1)
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "older")


def row(text, name):
    return next((line for line in text.splitlines() if name in line), "")


@pytest.mark.sanitized
def test_screen(heapwhy, target):
    line = ["counters", "monitor", "-p", target.pid, "--counters", "Shop,Odd,Wide"]
    with terminal.running(heapwhy, *line, columns=100, rows=30) as tty:
        tty.wait_for("stock")
        target.ask("1500")
        tty.wait_for(lambda text: re.search(r"orders .*\[region=eu\] +1,500 .*█▁", text))
        assert not tty.is_as_it_was
        assert re.search(r"colour=red,size=L +7 +▁+$", row(tty.text, "colour=red"))
        assert r"\x1b[2J\x0a漢字" in tty.text and tty.screen.title == ""
        assert re.match(r"rows 1-27 of 1\d\d", tty.text.splitlines()[-1])

        tty.type("\x1b[B")
        tty.wait_for("rows 2-28")
        tty.type(" " * 9)
        tty.wait_for("id=99")
        tty.type("b" * 9)
        tty.wait_for("rows 1-27")
        tty.resize(44, 12)
        tty.wait_for("rows 1-9")
        assert re.search(r"=cmd.*\.\..* 1\b", tty.text)

        tty.resize(1, 1)
        tty.read(0.2)
        tty.resize(100, 30)
        tty.type("p")
        tty.wait_for(lambda text: "paused" in text and "visits" in text)
        frozen = tty.text
        tty.read(1.2)
        assert tty.text == frozen
        tty.type("r")
        tty.wait_for(lambda text: row(text, "visits") != row(frozen, "visits"))

        tty.type("q")
        assert tty.wait_for_exit() == 0
        assert tty.is_as_it_was
        assert b"colour=red,size=L" in tty.output.split(b"\x1b[?1049l")[-1]


@pytest.mark.parametrize(
    "end, status",
    [("\n", 0), ("\x03", 0), (signal.SIGTERM, 0), (signal.SIGHUP, 0), (signal.SIGUSR1, -signal.SIGUSR1)],
    ids=str,
)
def test_terminal_is_put_back(heapwhy, quiet, end, status):
    with terminal.running(heapwhy, "counters", "monitor", "-p", quiet.pid) as tty:
        tty.wait_for("q quit")
        assert not tty.is_as_it_was
        tty.type(end) if isinstance(end, str) else tty.process.send_signal(end)
        assert tty.wait_for_exit() == status
        assert tty.is_as_it_was


def test_second_interrupt_gives_up_on_a_stopped_target(heapwhy, target):
    with terminal.running(heapwhy, "counters", "monitor", "-p", target.pid, env={"HEAPWHY_IPC_TIMEOUT": "60"}) as tty:
        tty.wait_for("q quit")
        target.process.send_signal(signal.SIGSTOP)
        for _ in range(2):
            tty.type("\x03")
            tty.read(0.2)
        assert tty.wait_for_exit() == 1
        assert tty.is_as_it_was

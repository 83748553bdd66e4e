"""`threads` and `stack report` on real runtimes."""

import contextlib
import csv
import functools
import io
import os
import re
import shutil
import signal
import subprocess
import time

import pytest

import processes
from harness import REPO, die_with_parent, fetch, make_core, wait_until

TARGETS = REPO / "tests/targets"
HOSTILE = 'evil\x1b[2J\u202e"name'
BUSY = "static Blocked.Waits.Busy"
AWAIT_MARKS = re.findall(r"// line: (\S+)", (TARGETS / "blocked/Awaits.cs").read_text())


@functools.cache
def line_of(file, mark):
    lines = (TARGETS / file).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if line.endswith(f"// line: {mark}")]
    return number


def start_blocked(start, *args, **options):
    """Returns once the main thread, too, has come to rest: in system call 0, which is read()."""
    target = start("blocked", *args, **options)
    wait_until(lambda: processes.read(f"/proc/{target.pid}/syscall").startswith("0 "), "it read its input", timeout=60)
    return target


def users_frame(group):
    frame = next(frame for frame in group["frames"] if not frame["framework"])
    return frame["function"], frame["line"]


def findings(answer, kind):
    return [finding for finding in answer["findings"] if finding["kind"] == kind]


def lasting(answer):
    """What must not depend on the kind of source. Idle threads come and go."""
    groups = [group for group in answer["groups"] if group["state"] != "idle"]
    return answer["findings"], groups, answer["warnings"]


class Waits:
    """The answer for the `waits` target, by the names that it gave its threads."""

    def __init__(self, target, answer):
        self.target = target
        self.answer = answer
        self.ids = {name: int(number) for name, number in (word.split("=") for word in target.ready)}

    def group(self, name):
        (group,) = [group for group in self.answer["groups"] if self.ids[name] in group["thread_ids"]]
        return group

    def wait(self, name):
        """The state, the object's name, and its owner's."""
        group = self.group(name)
        waits_for = group.get("waits_for", {"name": None, "owner_thread": None, "certain": True})
        assert waits_for["certain"]
        names = {None: None} | {number: name for name, number in self.ids.items()}
        return group["state"], waits_for["name"], names[waits_for["owner_thread"]]

    def set_of(self, *names):
        return {self.ids[name] for name in names}


@pytest.fixture(scope="module")
def waits(heapwhy, start_shared, runtime):
    target = start_blocked(start_shared, runtime, "waits")
    return Waits(target, heapwhy.json("threads", target.pid, "--top", "0"))


@pytest.fixture(scope="module")
def awaits(heapwhy, start_shared, runtime):
    target = start_blocked(start_shared, runtime, "awaits")
    return target, heapwhy.json("threads", target.pid, "--async", "--top", "0")


def assert_waits(waits):
    expected = {
        "owner": ("sleep", None, None),
        "contender0": ("lock", BUSY, "owner"),
        "finalizer": ("lock", BUSY, "owner"),
        "field-waiter": ("lock", "Blocked.Account.Gate", "field-owner"),
        "stripe-waiter": ("lock", "static Blocked.Waits.Stripes[]", "stripe-owner"),
        "would-read": ("lock", "static Blocked.Waits.Written", "writer"),
        "would-write": ("lock", "static Blocked.Waits.Read", "reader"),
        "left": ("lock", "static Blocked.Waits.Right", "right"),
        "right": ("lock", "static Blocked.Waits.Left", "left"),
        "patient": ("lock", "static Blocked.Waits.Down", "impatient"),
        "forsaken": ("lock", "static Blocked.Waits.Forsaken", None),
        "joiner": ("wait", None, "sleeper"),
        "pulse": ("wait", "static Blocked.Waits.Signal", None),
        "semaphore": ("wait", "static Blocked.Waits.Slots", None),
        "event": ("wait", "static Blocked.Waits.Opened", None),
        "handle": ("wait", "static Blocked.Waits.Bell", None),
        "consumer": ("wait", "static Blocked.Waits.Inbox", None),
        "native": ("native", None, None),
        "wait": ("task", None, "worker"),
        "wait-all": ("task", None, "worker"),
        "wait-any": ("task", None, "worker"),
        "result": ("task", "static Blocked.Waits.Reply", None),
    }
    if waits.target.runtime.major >= 9:
        expected["modern-waiter"] = ("lock", "static Blocked.Waits.Modern", "modern-owner")
    assert {name: waits.wait(name) for name in expected} == expected
    assert waits.answer["warnings"] == []
    assert "<unresolved>" not in str(waits.answer)


@pytest.mark.sanitized
@pytest.mark.every_runtime
def test_each_kind_of_wait(waits):
    assert_waits(waits)


def test_optimised_code(heapwhy, start, runtime):
    """Inlining takes frames away, and the JIT forgets an object as soon as it can."""
    target = start_blocked(start, runtime, "waits", env={"DOTNET_TieredCompilation": "0"})
    assert_waits(Waits(target, heapwhy.json("threads", target.pid, "--top", "0")))


def test_like_threads_merge(waits):
    group = waits.group("contender0")
    assert (group["count"], set(group["thread_ids"])) == (3, waits.set_of("contender0", "contender1", "contender2"))
    assert users_frame(group) == ("Blocked.Waits.Contend", line_of("blocked/Waits.cs", "contend"))
    assert group["waits_for"]["type"] == "System.Object"


@pytest.mark.every_runtime
def test_chains(waits):
    ids, line = waits.ids, functools.partial(line_of, "blocked/Waits.cs")
    chain = (
        f"waits at the lock {BUSY} in Blocked.Waits.Contend (Waits.cs:{line('contend')}), "
        f'whose owner is thread {ids["owner"]} "owner", which sleeps in Blocked.Waits.Own (Waits.cs:{line("own")})'
    )
    description = waits.group("wait-all")["description"]
    assert description.startswith(f"waits for a task that runs on thread {ids['worker']} ")
    assert description.endswith(chain)
    assert re.fullmatch(
        r"waits for the async call Blocked.Waits.Fetch \(Waits.cs:\d+\), "
        r"which awaits the SemaphoreSlim static Blocked.Waits.Slots",
        waits.group("over-async")["description"],
    )


@pytest.mark.every_runtime
def test_deadlocks(waits):
    cycles = [(set(f["thread_ids"]), f["threads_behind"], f["certain"]) for f in findings(waits.answer, "deadlock")]
    assert cycles == [(waits.set_of("left", "right"), 1, True), (waits.set_of("around", "inside"), 0, True)]
    assert waits.answer["findings"][0]["kind"] == "deadlock"
    assert users_frame(waits.group("left")) == ("Blocked.Waits.TakeBoth", line_of("blocked/Waits.cs", "second"))

    # The cycle with a TryEnter in it is not among them.
    stuck = {number for group in waits.answer["groups"] if group["stuck"] for number in group["thread_ids"]}
    assert stuck == waits.set_of("left", "right", "victim", "around", "inside", "forsaken")
    assert waits.group("forsaken")["description"].endswith("whose owner has ended without releasing it")


def test_a_blocked_static_constructor_is_pointed_out(heapwhy, start, runtime, tmp_path):
    target = start_blocked(start, runtime, "initializer")
    (warning,) = heapwhy.json("threads", target.pid)["warnings"]
    assert '"constructor" is blocked within the static constructor Blocked.Initializer+Settings..cctor' in warning

    frame = "  blocked!Blocked.Initializer.Forward(int32&,int64[],unsigned int8,System.Guid)\n"
    assert frame in heapwhy.run("stack", "report", "-p", target.pid).stdout
    assert frame in heapwhy.run("stack", "report", heapwhy.snapshot(target.pid, tmp_path / "app.heapwhy")).stdout


def test_blocked_finalizer(waits):
    (finding,) = findings(waits.answer, "blocked-finalizer")
    assert finding["thread_ids"] == [waits.ids["finalizer"]]
    assert f"Blocked.StuckFinalizer.Finalize (Waits.cs:{line_of('blocked/Waits.cs', 'finalizer')})" in finding["title"]
    assert int(re.search(r"with (\d+) objects", finding["title"])[1]) >= 99


@pytest.mark.sanitized
def test_text_keeps_secrets_and_escapes_names(heapwhy, waits):
    assert waits.group("handler")["exception"] == "System.InvalidOperationException"
    assert [thread["name"] for thread in waits.answer["threads"] if thread["id"] == waits.ids[HOSTILE]] == [HOSTILE]
    text = heapwhy.run("threads", waits.target.pid, "--top", "0").stdout
    assert text.splitlines()[3].startswith("Deadlock: ")
    assert f'thread {waits.ids[HOSTILE]} "evil\\x1b[2J\\u202e"name"' in text
    assert "\x1b" not in text and "\u202e" not in text
    assert "secret" not in text and "SpinThenBlockingWait" not in text
    full = heapwhy.run("threads", waits.target.pid, "--top", "0", "--show-values", "--all-frames").stdout
    assert "System.InvalidOperationException: a secret message" in full and "SpinThenBlockingWait" in full


def test_core_and_recording_agree_with_the_process(heapwhy, waits, awaits, tmp_path):
    for target, answer, flags in ((waits.target, waits.answer, []), (*awaits, ["--async"])):
        recording = heapwhy.snapshot(target.pid, tmp_path / "blocked.heapwhy")
        for source in (recording, make_core(target, "heap", tmp_path / "core")):
            assert lasting(heapwhy.json("threads", source, "--top", "0", *flags)) == lasting(answer), source
            if not flags:
                stacks = parse_stack_report(heapwhy.run("stack", "report", source).stdout)
                assert (
                    "  blocked!Blocked.Waits.TakeBoth(System.Object,System.Object)"
                    in stacks[f"Thread (0x{waits.ids['left']:X}):"]
                ), source


def test_redaction_keeps_the_answers(heapwhy, waits, awaits, tmp_path):
    file = heapwhy.snapshot(waits.target.pid, tmp_path / "redacted.heapwhy", "--redact")
    answer = heapwhy.json("threads", file, "--top", "0", "--show-values")
    assert_waits(Waits(waits.target, answer))
    assert {thread["name"] for thread in answer["threads"]} == {None}
    assert "secret" not in str(answer)
    target, plain = awaits
    assert lasting(heapwhy.json("threads", target.pid, "--async", "--top", "0", "--redact")) == lasting(plain)


@pytest.mark.sanitized
@pytest.mark.parametrize("build", ["Release", "Debug"])
@pytest.mark.every_runtime
def test_async_stacks(awaits, build):
    _, answer = awaits
    prefix = f"Blocked.{build}.Awaits"
    marks = {line_of("blocked/Awaits.cs", mark): mark for mark in AWAIT_MARKS}
    stacks = {
        " ".join(marks.get(frame["line"]) or frame["function"].split(".")[-1] for frame in group["frames"]): (
            group["count"],
            group["stuck"],
            re.sub(r"\.Jobs\..*", ".Jobs)", re.sub(r" \(Awaits.cs:\d+\)", "", group["description"])).replace(
                prefix, "A"
            ),
        )
        for group in answer["groups"]
        if group["frames"][0]["function"].startswith(prefix)
    }
    reply = "awaits a task that other code must complete (static A.Reply)"
    endless = "awaits a Task.Delay without end or cancellation"
    assert stacks == {
        "query serve": (50, False, "awaits the SemaphoreSlim static A.Throttle"),
        "nap WhenAll all": (3, False, "awaits a Task.Delay"),
        "nap WhenAny any": (1, False, "awaits a Task.Delay"),
        "forever WhenAny any": (1, False, endless),
        "forever": (1, False, endless),
        "produce consume": (1, False, reply),
        "pooled use-pooled": (1, False, reply),
        "generic": (1, False, reply),
        "lambda": (1, False, reply),
        "load": (1, False, reply),
        "share": (3, False, f"awaits the async call A.Load, which {reply}"),
        "read": (1, False, "awaits a channel (static A.Jobs)"),
        "enter request": (4, True, "awaits a SemaphoreSlim that has been disposed (probably A._closed)"),
        "orphan": (1, True, "awaits a task that nothing is left to complete"),
        "first second": (1, True, "awaits the async call A.Second, which awaits the async call A.First"),
    }


def test_calls_that_never_resume(heapwhy, awaits):
    target, answer = awaits
    assert (answer["calls"], answer["stuck_calls"], answer["warnings"]) == (260, 22, [])
    worst = answer["findings"][0]
    assert (worst["kind"], worst["count"]) == ("never-resumes", 4)
    assert worst["frame"]["line"] == line_of("blocked/Awaits.cs", "enter")
    plain = heapwhy.json("threads", target.pid)
    assert [finding["title"] for finding in plain["findings"]] == ["22 async calls will never resume."]
    assert plain["next"] == f"heapwhy threads {target.pid} --async"


@pytest.mark.sanitized
def test_starvation(heapwhy, start, runtime):
    answer = heapwhy.json("threads", start_blocked(start, runtime, "starve").pid)
    assert answer["thread_pool"] == {
        "threads": 4,
        "min_threads": 4,
        "max_threads": 4,
        "idle": 0,
        "blocked": 4,
        "starved": True,
        "queued": 10,
        "queue": [{"name": "Blocked.Starvation.Connect", "count": 10}],
    }
    (finding,) = answer["findings"]
    assert (finding["kind"], len(finding["thread_ids"])) == ("starvation", 4)
    assert finding["frame"]["line"] == line_of("blocked/Waits.cs", "connect")
    (connect,) = [group for group in answer["groups"] if group["state"] == "wait"]
    (query,) = [group for group in answer["groups"] if group["state"] == "task"]
    assert (connect["count"], users_frame(connect)[0]) == (3, "Blocked.Starvation.Connect")
    assert (query["count"], users_frame(query)[0]) == (1, "Blocked.Starvation.Query")
    # .NET 6 optimises that method at once, since it loops, and then maps no line to the call.
    assert users_frame(query)[1] in (line_of("blocked/Waits.cs", "query"), *([None] if runtime.major == 6 else []))


def test_inlined_method_is_named_by_its_task(heapwhy, start, newest):
    if newest.major < 8:
        pytest.skip("this runtime inlines no call of a delegate")
    target = start_blocked(start, newest, "hot")
    assert "Blocked.Hot" not in heapwhy.run("stack", "report", "-p", target.pid).stdout
    group = Waits(target, heapwhy.json("threads", target.pid)).group("hot")
    assert (group["state"], users_frame(group)) == ("wait", ("Blocked.Hot.Work", None))
    assert [frame["function"] for frame in group["frames"] if frame.get("inlined")] == ["Blocked.Hot.Work"]
    assert "Blocked.Hot.Work  (inlined)" in heapwhy.run("threads", target.pid).stdout


@contextlib.contextmanager
def blocking_requests(target, connections):
    if not shutil.which("wrk"):
        pytest.skip("wrk is not installed")
    url = f"http://127.0.0.1:{target.ready[1]}/blocking-threads"
    command = ["wrk", "-t1", f"-c{connections}", "-d120s", "--timeout", "120s", url]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=die_with_parent) as load:
        try:
            yield
        finally:
            load.kill()


def test_web_api_under_load(heapwhy, start, runtime):
    # The minimum is hexadecimal. Without it, the pool would take half a minute to grow this far.
    # Without a profile, the JIT leaves Ledger.Post its frame, and so its lines.
    env = {"DOTNET_ThreadPool_ForceMinWorkerThreads": "20", "DOTNET_TieredPGO": "0"}
    target = start("webapi", runtime, env=env)

    def is_clear():
        """While it starts, a thread may be caught on its way into a wait."""
        healthy = heapwhy.json("threads", target.pid)
        assert healthy["findings"] == []
        return not healthy["warnings"]

    wait_until(is_clear, "a healthy service gives no warning", timeout=45)

    line = functools.partial(line_of, "webapi/BlockingThreads.cs")
    chain = re.compile(
        rf"waits for a task that .*waits at the lock WebApi.Ledger._gate in WebApi.Ledger.Post "
        rf"\(BlockingThreads.cs:{line('lock')}\), whose owner is thread (\d+) .*, which sleeps in WebApi.Ledger.Post "
        rf"\(BlockingThreads.cs:{line('Sleep')}\)"
    )

    def starved_with_chain():
        answer = heapwhy.json("threads", target.pid, "--top", "0")
        chains = [group for group in answer["groups"] if chain.fullmatch(group["description"])]
        return answer["thread_pool"]["starved"] and chains and (answer, chains[0])

    with blocking_requests(target, 20):
        answer, waiting = wait_until(starved_with_chain, "the pool starved behind the lock", timeout=45)

    assert users_frame(waiting) == ("WebApi.BlockingThreads.Handle", line("WaitAll"))
    assert any(frame["function"].endswith("Task.WaitAll") for frame in waiting["frames"])
    (sleeper,) = [g for g in answer["groups"] if g["state"] == "sleep" and g["description"] == "sleeps"]
    at_lock = [group for group in answer["groups"] if group["state"] == "lock"]
    assert {group["waits_for"]["owner_thread"] for group in at_lock} == set(sleeper["thread_ids"])
    assert int(chain.fullmatch(waiting["description"])[1]) in sleeper["thread_ids"]
    blocked = [group for group in answer["groups"] if group["state"] in ("task", "lock")]
    assert sum(group["count"] for group in blocked) >= 30 and len(blocked) <= 12
    assert findings(answer, "starvation") and not findings(answer, "deadlock")


@pytest.mark.slow
def test_web_api_under_lasting_load(heapwhy, start, runtime):
    """With no settings, and for long enough that the JIT has optimised the code that blocks."""
    target = start("webapi", runtime)

    def starved_at_lock():
        answer = heapwhy.json("threads", target.pid, "--top", "0")
        at_lock = [group for group in answer["groups"] if group["state"] == "lock"]
        owned = at_lock and all("which sleeps" in group["description"] for group in at_lock)
        return answer["thread_pool"]["starved"] and owned and (answer, at_lock)

    with blocking_requests(target, 40):
        time.sleep(30)
        answer, at_lock = wait_until(starved_at_lock, "the pool starved behind the lock", timeout=60)
    for group in at_lock:
        assert (users_frame(group)[0], group["waits_for"]["name"]) == ("WebApi.Ledger.Post", "WebApi.Ledger._gate")
        assert "which sleeps in WebApi.Ledger.Post" in group["description"]
    waiting = {users_frame(group)[0] for group in answer["groups"] if group["state"] == "task"}
    assert "WebApi.BlockingThreads.Handle" in waiting
    assert findings(answer, "starvation") and not findings(answer, "deadlock")


def test_nothing_wrong(heapwhy, start, newest):
    target = start_blocked(start, newest, "healthy")
    assert "No deadlock" in heapwhy.run("threads", target.pid).stdout
    assert "No async method is suspended." in heapwhy.run("threads", target.pid, "--async").stdout
    answer = heapwhy.json("threads", target.pid, "--top", "1")
    assert [group["thread_ids"] for group in answer["groups"]] == [[target.pid]] and answer["groups_omitted"] >= 1
    rows = list(csv.DictReader(io.StringIO(heapwhy.run("threads", target.pid, "--csv").stdout)))
    assert (rows[0]["state"], rows[0]["function"]) == ("native", "Program.Main")
    assert {row["state"] for row in rows[1:]} == {"idle"}


@pytest.mark.parametrize(
    ("file", "advice"),
    [
        ("formats/fuzz/seeds/gcdump/exported", "core"),
        ("formats/fuzz/seeds/heap_walk/64-bit", "heapwhy stacks"),
        ("eventpipe/fuzz/seeds/nettrace/v4-64-compressed", "heapwhy stacks"),
    ],
    ids=["gcdump", "heap-walk", "trace"],
)
def test_files_without_threads(heapwhy, file, advice):
    file = REPO / "src" / file
    heapwhy.fails("threads", file, says="has no threads", advises=advice)
    heapwhy.fails("threads", file, "--async", says="has no threads.*async calls", advises=advice)
    assert "has no threads" in heapwhy.run("stack", "report", file, status=255).stderr


def test_recording_without_threads(heapwhy):
    heapwhy.fails("threads", REPO / "tests/fixtures/format-1.heapwhy", says="has no threads", advises="core")


def test_heap_events_are_refused(heapwhy, start, newest):
    target = start_blocked(start, newest, "healthy")
    assert "gives no threads" in heapwhy.run("threads", target.pid, "--mode", "events", status=2).stderr


def parse_stack_report(text):
    """The frames by thread, without what the tools spell differently: lambdas, generics and "class"."""
    assert re.fullmatch(r"(Thread \(0x[0-9A-F]+\):\n(  \S.*\n)+\n)+", text), text
    threads = {}
    for block in text.strip().split("\n\n"):
        heading, state, *frames = block.splitlines()
        assert state in ("  [Native Frames]", "  CPU_TIME")
        assert all(re.fullmatch(r"  [\w.]+!.+\(.*\)", frame) for frame in frames), block
        threads[heading] = [re.sub("(value )?class ", "", frame) for frame in frames if not re.search("[<`]", frame)]
    return threads


def test_stack_report_matches_dotnet_stack(heapwhy, start, newest):
    target = start_blocked(start, newest, "starve")
    env = {"DOTNET_ROOT": fetch("runtime", "8"), "TMPDIR": start.tmpdir}
    command = [fetch("dotnet-stack") / "dotnet-stack", "report", "-p", str(target.pid)]
    ours = parse_stack_report(heapwhy.run("stack", *command[1:]).stdout)
    theirs = parse_stack_report(subprocess.check_output(command, env=env, text=True, timeout=60))
    blocked = {thread: frames for thread, frames in theirs.items() if "Blocked.Starvation" in str(frames)}
    assert len(blocked) == 4
    for thread, frames in blocked.items():
        # Theirs lacks the frames of calls into the runtime.
        assert [frame for frame in ours[thread] if frame in frames] == frames


def test_stack_report_needs_no_help_from_the_process(heapwhy, start, runtime):
    target = start_blocked(start, runtime, "starve", env={"DOTNET_EnableDiagnostics": "0"})
    os.kill(target.pid, signal.SIGSTOP)
    stacks = parse_stack_report(heapwhy.run("stack", "report", "--process-id", target.pid).stdout)
    assert sum("  blocked!Blocked.Starvation.Connect()" in frames for frames in stacks.values()) == 3
    assert f"Thread (0x{target.pid:X}):" in stacks
    assert heapwhy.json("threads", target.pid)["thread_pool"]["starved"]


def test_stopped_process_stays_stopped(heapwhy, awaits):
    target, answer = awaits
    os.kill(target.pid, signal.SIGSTOP)
    try:
        wait_until(lambda: processes.state(target.pid) == "T", "the target stopped")
        assert lasting(heapwhy.json("threads", target.pid, "--async", "--top", "0")) == lasting(answer)
        wait_until(lambda: processes.state(target.pid) == "T", "the target was stopped as before")
    finally:
        os.kill(target.pid, signal.SIGCONT)


def test_stack_commands_find_processes(heapwhy, start, newest):
    target = start_blocked(start, newest, "healthy")
    assert str(target.pid) in heapwhy.run("stack", "ps").stdout.split()
    assert "called absent-process" in heapwhy.run("stack", "report", "-n", "absent-process", status=255).stderr
    assert "only one of" in heapwhy.run("stack", "report", "app.core", "-p", target.pid, status=255).stderr


@pytest.mark.parametrize("kind", ["Mini", "Triage"])
def test_a_core_without_a_heap_gives_its_stacks(heapwhy, start, runtime, tmp_path, kind):
    target, core = start("cpu", runtime, "sleepers"), tmp_path / "small.core"
    heapwhy.run("dump", "collect", "-p", target.pid, "--type", kind, "-o", core)
    answer = heapwhy.json("threads", core)
    largest = max(answer["groups"], key=lambda group: group["count"])
    assert largest["count"] >= 40 and largest["state"] == "sleep"
    assert answer["stacks_only"] and any("only the stacks are known" in warning for warning in answer["warnings"])
    assert "No deadlock" not in heapwhy.run("threads", core).stdout
    heapwhy.fails("threads", core, "--async", says="heap", advises="--type Heap")

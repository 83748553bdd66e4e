"""`why` with the recorder: the line that allocates, native leaks, dynamic assemblies and sockets."""

import concurrent.futures
import json
import re
import shlex
import signal
import time

import pytest

from harness import MAJORS, REPO, Runtime, target_dll
from native_programs import SOURCES, line_of, tool
from recordings import await_end, recording
from why_answers import findings_of, sole_finding

WINDOW = "10s"
CHANGES_CHUNK = b"\x89HWY\r\n\x1a\n\x10\x00"
CHUNK_HEADER_SIZE = 48
# No GC runs within a window, so that all garbage piles up.
QUIET_GC = {"DOTNET_GCgen0size": "10000000"}


def line_in(target, mark):
    return line_of(REPO / "tests/targets" / target / "Program.cs", mark)


def place(frame):
    return frame["function"], frame["line"]


def side_by_side(jobs):
    """Runs the functions of a dictionary at once. An exception is raised when its result is asked for."""
    with concurrent.futures.ThreadPoolExecutor(len(jobs)) as pool:
        return {name: pool.submit(job) for name, job in jobs.items()}


def only_finding(answer):
    assert answer["verdict"] == "leak", answer
    return sole_finding(answer)


def only_suspect(answer):
    """Of a window that is too short for a verdict, unless a busy machine has stretched it."""
    finding = sole_finding(answer)
    is_short = answer["window_seconds"] < 10
    assert (answer["verdict"], finding["class"]) in [("unknown", "suspect")] * is_short + [("leak", "leak")], answer
    return finding


def assert_no_leak(answer):
    assert (answer["verdict"], findings_of(answer)) == ("no-leak", [])


def take_snapshots(recorder, count, apart):
    """By signal, since --snapshot-every takes fewer on a busy machine."""
    recorder.begun()
    for number in range(1, count + 1):
        time.sleep(apart if number > 1 else 0)
        recorder.snapshot(number)


def series(heapwhy, file, name):
    return [tick[name] for tick in heapwhy.json("timeline", file, "--top", 0)["ticks"] if tick[name] is not None]


@pytest.fixture(scope="module")
def scenarios(heapwhy, start_shared, shared_path):
    """Recordings of the serializer's service, before and after its fix, and of the proxies' server, on each runtime."""
    (shared_path / "invoice.xml").write_text("<invoice><Number>1</Number><Customer>Ada</Customer></invoice>")
    serializers = target_dll("serializers")
    target_dll("proxies")

    def launch(runtime, *args):
        file = shared_path / f"serializers{runtime.major}{''.join(args)}"
        command = [runtime.dotnet, serializers, "invoice.xml", *args]
        with recording(heapwhy, "run", "--cwd", shared_path, "-o", file, "--", *command) as run:
            run.app_pid()
            take_snapshots(run, 4, apart=3.5)
            run.end(signal.SIGTERM, status=128 + signal.SIGTERM)
        return file

    def attach(runtime):
        file = shared_path / f"proxies{runtime.major}"
        target = start_shared("proxies", runtime, "unclosed")
        with recording(heapwhy, "attach", target.pid, "--track-objects", "-o", file) as attached:
            take_snapshots(attached, 4, apart=3.5)
            attached.end(signal.SIGTERM)
        target.stop()
        return file

    jobs = {}
    for runtime in map(Runtime.get, MAJORS):
        jobs["serializers", runtime.major] = lambda runtime=runtime: launch(runtime)
        jobs["fixed", runtime.major] = lambda runtime=runtime: launch(runtime, "fixed")
        jobs["proxies", runtime.major] = lambda runtime=runtime: attach(runtime)
    return side_by_side(jobs)


@pytest.fixture(params=MAJORS, ids=lambda major: f"net{major}")
def major(request):
    """In place of `runtime`, by which pytest would order tests across modules and so record the scenarios again."""
    return request.param


def test_a_serializer_for_each_message_is_found_by_hand(scenarios, major, heapwhy):
    file = scenarios["serializers", major].result()
    grown = heapwhy.json("diff", f"{file}:1", file)["rows"]
    assert any(re.fullmatch(r"System\.Reflection\..*Assembly.*", r["name"]) and r["count_change"] > 20 for r in grown)
    assemblies = series(heapwhy, file, "assemblies")
    assert assemblies[-1] > assemblies[0] + 20
    stacks = heapwhy.json("stacks", file, "--kind", "malloc", "--top", 0)["stacks"]
    calls = {
        (inner["function"], *place(outer))
        for stack in stacks
        for inner, outer in zip(stack["frames"], stack["frames"][1:], strict=False)
    }
    constructor = "System.Xml.Serialization.XmlSerializer..ctor"
    assert (constructor, "Billing.Inbox.Parse", line_in("serializers", "serializer")) in calls


def test_a_serializer_for_each_message_leaks_assemblies(scenarios, major, heapwhy):
    finding = only_finding(heapwhy.json("why", scenarios["serializers", major].result()))
    line = line_in("serializers", "serializer")
    assert (finding["kind"], place(finding["own_frame"])) == ("dynamic-assemblies", ("Billing.Inbox.Parse", line))
    assert finding["title"] == (
        "Assemblies and the runtime's native memory keep growing, from the XmlSerializer constructor called by "
        f"Billing.Inbox.Parse (Program.cs:{line})"
    )
    assert "Cache the serializer" in finding["advice"]
    assert finding["assemblies"]["now"] > finding["assemblies"]["before"] + 20
    assert finding["bytes_change"] > 0 and finding["estimated"]


def test_a_part_of_a_recording_is_judged_alone(scenarios, heapwhy):
    file = scenarios["serializers", MAJORS[-1]].result()
    times = [snapshot["seconds"] for snapshot in heapwhy.json("timeline", file)["snapshots"]]
    whole = heapwhy.json("why", file)
    part = heapwhy.json("why", file, "--from", f"{times[1] - 1:.3f}s", "--to", f"{times[2] + 1:.3f}s")
    assert part["snapshots"] == whole["snapshots"][1:3]
    assert part["window_seconds"] <= times[2] - times[1] + 2.01 < whole["window_seconds"]
    assert only_suspect(part)["kind"] == "dynamic-assemblies"
    counts = [
        next(finding["assemblies"] for finding in findings_of(answer) if finding["kind"] == "dynamic-assemblies")
        for answer in (whole, part)
    ]
    assert counts[0]["before"] < counts[1]["before"] < counts[1]["now"] < counts[0]["now"]
    assert heapwhy.json("why", file, "--to", "1h") == whole
    heapwhy.fails("why", file, "--from", "1h", says="too few readings")
    heapwhy.run("why", f"{file}:1", f"{file}:2", "--from", "1s", status=2)


def test_damage_that_hides_native_memory_leaves_no_verdict(scenarios, heapwhy, tmp_path):
    whole = scenarios["fixed", max(MAJORS)].result()
    damaged = bytearray(whole.read_bytes())
    changes = [header.start() for header in re.finditer(re.escape(CHANGES_CHUNK), damaged)]
    damaged[changes[len(changes) // 3] + CHUNK_HEADER_SIZE] ^= 0xFF
    (tmp_path / "damaged").write_bytes(damaged)
    answer = heapwhy.json("why", tmp_path / "damaged")
    assert (answer["verdict"], len(answer["snapshots"])) == ("unknown", 4)
    assert answer["next"] == "heapwhy why serializers --duration 30s"
    assert heapwhy.run("why", tmp_path / "damaged").stdout.startswith("No verdict: some allocations are lost")


def test_a_cached_serializer_is_flat(scenarios, major, heapwhy):
    file = scenarios["fixed", major].result()
    assert_no_leak(heapwhy.json("why", file))
    assert len(set(series(heapwhy, file, "assemblies")[-5:])) == 1

    def late_growth(file):
        stacks = heapwhy.json("diff", f"{file}:2", file, "--by", "stack", "--kind", "malloc", "--top", 0)["rows"]
        return sum(row["bytes_change"] for row in stacks if "Serialization.TempAssembly" in str(row["frames"]))

    assert late_growth(file) <= 0 < late_growth(scenarios["serializers", major].result())


def test_proxies_that_are_never_closed_are_found_by_hand(scenarios, major, heapwhy):
    file = scenarios["proxies", major].result()
    sockets = series(heapwhy, file, "sockets")
    assert sockets[-1] > sockets[0] + 100

    def rows(*args):
        return {row["name"]: row for row in heapwhy.json("diff", f"{file}:1", file, "--top", 0, *args)["rows"]}

    by_namespace = rows("--by", "namespace")
    proxies = by_namespace["Gateway.Clients"]
    assert proxies["new"] > 100 and proxies["survived"] >= 10 and proxies["dead"] == 0
    assert by_namespace["System.Net.Sockets"]["new"] >= proxies["new"]
    new = rows("--only", "new", "--by", "dominator")
    assert next(iter(new)) == "Gateway.Clients.StockProxy"
    survived = rows("--only", "survived", "--by", "dominator")
    # Each dominates its buffer and its socket, at least.
    assert survived["Gateway.Clients.StockProxy"]["survived"] > 3 * 10
    assert rows("--only", "new")["System.Net.Sockets.Socket"]["new"] == pytest.approx(proxies["new"], abs=2)


def test_proxies_that_are_never_closed_own_the_sockets(scenarios, major, heapwhy):
    finding = only_finding(heapwhy.json("why", scenarios["proxies", major].result()))
    assert (finding["kind"], finding["path"]["root"]) == ("sockets", "static Gateway.Program.Factory")
    assert finding["title"] == (
        "Gateway.Clients.ProxyFactory._open keeps filling with Gateway.Clients.StockProxy objects, "
        "whose sockets are open"
    )
    assert finding["sockets"]["now"] == pytest.approx(finding["path"]["count"], abs=1)
    assert ("Gateway.Clients.ProxyFactory.Create", line_in("proxies", "proxy")) in map(place, finding["stack"])


@pytest.fixture(scope="module")
def codec(shared_path):
    """The library, and the same as a program."""
    flags = ["gcc", "-O1", "-g", "-fno-optimize-sibling-calls", SOURCES / "codec.c"]
    tool(*flags, "-shared", "-fPIC", "-o", shared_path / "libcodec.so")
    tool(*flags, "-DPROGRAM", "-o", shared_path / "codec")
    return shared_path / "libcodec.so", shared_path / "codec"


@pytest.fixture(
    scope="module",
    params=[pytest.param(major, marks=[pytest.mark.slow] * (major != max(MAJORS))) for major in MAJORS],
    ids=lambda major: f"net{major}",
)
def watched(request, heapwhy, start_shared, shared_path, codec):
    """The answers for targets of each mechanism, which are watched at the same time."""
    runtime = Runtime.get(request.param)
    library, program = codec
    player = [runtime.dotnet, target_dll("player"), library]
    target_dll("proxies")

    def attach(name, *args, options=(), env=None):
        target = start_shared(name, runtime, *args, env=env)
        try:
            return heapwhy.json("why", target.pid, "--duration", WINDOW, *options)
        finally:
            target.stop()

    def launch(*command, **options):
        return json.loads(heapwhy.run("why", "--json", "--duration", WINDOW, "--", *command, **options).stdout)

    def record(name, *args, snapshots=0, env=None):
        file = shared_path / name
        with recording(heapwhy, "run", "-o", file, "--", *player, *args, env=env) as run:
            run.app_pid()
            take_snapshots(run, snapshots, apart=10)
            time.sleep(0 if snapshots else 11)
            run.end(signal.SIGTERM, status=128 + signal.SIGTERM)
        return heapwhy.json("why", file)

    native = ["malloc", "large", "mmap", "marshal", "owned", "churn", "warmup"]
    return side_by_side(
        {
            "native": lambda: attach("player", library, *native),
            "healthy": lambda: launch(*player, "churn", "warmup", env=QUIET_GC),
            "escaping": lambda: attach("player", library, "recycle", env=QUIET_GC),
            "no agent": lambda: attach("player", library, "managed", "malloc", options=["--no-agent"]),
            "program": lambda: launch(program, 60, "leak"),
            "healthy program": lambda: launch(program, 60),
            "no snapshots": lambda: record("collected", "managed", "collect"),
            "no GC": lambda: record("uncollected", env=QUIET_GC),
            "two snapshots": lambda: record("two", "managed", snapshots=2, env=QUIET_GC),
            "slow": lambda: attach("proxies", "slow", options=["--redact"]),
            "listening": lambda: attach("proxies", "listening"),
            "dropped": lambda: attach("proxies", "dropped", env=QUIET_GC),
            "logged": lambda: attach("proxies", "logged"),
        }
    )


def test_each_native_leak_is_one_finding_with_its_function_and_line(watched):
    answer = watched["native"].result()
    assert answer["verdict"] == "leak"

    def c(function, mark):
        return f"{function} (codec.c:{line_of('codec.c', mark)})"

    def sharp(method, mark):
        return f"Media.Player.{method} (Program.cs:{line_in('player', mark)})"

    unfreed = "takes memory from malloc that is not freed"
    titles = {f["title"]: f for f in findings_of(answer) if f["kind"] == "native-leak"}
    (marshal,) = [title for title in titles if sharp("Copy", "marshal") in title]
    assert set(titles) - {marshal} == {
        f"{c('codec_decode', 'decode')}, called from {sharp('Play', 'decode')}, {unfreed}",
        f"{c('codec_decode_large', 'large')}, called from {sharp('Zoom', 'large')}, {unfreed}",
        f"{c('codec_map_frame', 'map')}, called from {sharp('Capture', 'map')}, maps memory that is not unmapped",
    }
    # With both of its callers, the one takes as much as the other, whose blocks are nearly all sampled.
    small, large = (titles[title] for title in sorted(titles) if title.startswith("codec_decode"))
    assert small["bytes_change"] == pytest.approx(large["bytes_change"], rel=2 * (small["error"] + large["error"]))


def test_native_memory_of_leaked_objects_is_part_of_their_finding(watched):
    (finding,) = [f for f in findings_of(watched["native"].result()) if f["kind"] != "native-leak"]
    assert finding["holder"] == "static Media.Player.Decoders"
    assert finding["native_bytes_change"] > finding["bytes_change"]


def test_warm_up_churn_and_a_growing_gc_heap_are_no_native_leak(watched):
    assert_no_leak(watched["healthy"].result())
    assert_no_leak(watched["healthy program"].result())
    assert watched["program"].result()["next"].startswith("heapwhy run -- ")


def test_a_free_that_escapes_the_hooks_is_no_leak(watched):
    answer = watched["escaping"].result()
    assert_no_leak(answer)
    assert any(text.startswith("codec_recycle") and "resident memory did not" in text for text in answer["warnings"])


def test_without_the_agent_the_line_is_found_by_type(watched):
    finding = only_finding(watched["no agent"].result())
    assert (finding["holder"], finding["stack_basis"]) == ("static Media.Player.History", "type")
    assert place(finding["own_frame"]) == ("Media.Player.Remember", line_in("player", "managed"))


def test_a_program_without_dotnet_is_judged_by_its_stacks(watched):
    answer = watched["program"].result()
    finding = only_finding(answer)
    assert (finding["kind"], finding["memory"], answer["snapshots"]) == ("native-leak", "malloc", [])
    assert [frame["function"] for frame in finding["stack"][:3]] == ["filled_alloc", "codec_decode", "main"]


def test_a_recording_without_snapshots_names_the_line(watched):
    finding = only_finding(watched["no snapshots"].result())
    assert place(finding["own_frame"]) == ("Media.Player.Remember", line_in("player", "managed"))
    assert finding["kind"] == "growing-stack" and "takes snapshots to name the field" in finding["advice"]


def test_garbage_is_no_leak_without_snapshots_either(watched):
    answer = watched["no GC"].result()
    assert_no_leak(answer)
    assert any(text.startswith("Decoys.Pace.Run") and "no GC has shown" in text for text in answer["warnings"])


def test_two_snapshots_name_the_field_of_what_the_ticks_show(watched):
    answer = watched["two snapshots"].result()
    assert len(answer["snapshots"]) == 2
    assert only_finding(answer)["holder"] == "static Media.Player.History"


def test_sockets_are_found_before_they_are_much_memory(watched):
    finding = only_finding(watched["slow"].result())
    assert (finding["kind"], finding["holder"]) == ("sockets", "Gateway.Clients.ProxyFactory._open")


def test_sockets_that_only_their_receives_hold_have_their_owner_named(watched):
    finding = only_finding(watched["listening"].result())
    assert finding["kind"] == "sockets" and "Gateway.Clients.Subscription" in finding["title"]


def test_sockets_that_await_their_finalizers_are_counted(watched):
    finding = only_finding(watched["dropped"].result())
    assert finding["kind"] == "sockets" and "holder" not in finding and "finalizers" in finding["advice"]
    assert finding["sockets"]["now"] > finding["sockets"]["before"] + 100


def test_closed_sockets_are_only_objects(watched):
    finding = only_finding(watched["logged"].result())
    assert (finding["kind"], finding["holder"]) == ("growing-holder", "static Gateway.Program.Log")
    assert "sockets" not in finding


@pytest.mark.sanitized
def test_the_first_lines_give_the_field_and_the_line_and_the_command_is_ended(heapwhy, newest, codec):
    command = [newest.dotnet, target_dll("player"), codec[0], "managed"]
    # A wrapper that passes no signal on.
    result = heapwhy.run("why", "--duration", "3s", "--", "sh", "-c", shlex.join(map(str, command)) + "; true")
    assert result.stdout.splitlines()[2:4] == [
        "Suspect: static Media.Player.History keeps filling with System.Byte[] objects.",
        f"The memory is allocated by Media.Player.Remember (Program.cs:{line_in('player', 'managed')}).",
    ]
    (ready,) = [line for line in result.stderr.splitlines() if line.startswith("ready ")]
    await_end(int(ready.split()[1]))
    assert result.stdout.splitlines()[-1].startswith("Next: heapwhy why --duration 30s -- sh -c ")


@pytest.mark.sanitized
def test_a_command_that_exits_early_is_judged_by_what_was_seen(heapwhy, codec):
    answer = json.loads(heapwhy.run("why", "--json", "--", codec[1], 7, "leak").stdout)
    assert only_suspect(answer)["title"].startswith("codec_decode ")
    assert any("ended with exit code 3" in text for text in answer["warnings"])
    brief = json.loads(heapwhy.run("why", "--json", "--", codec[1], 0).stdout)
    assert brief["verdict"] == "unknown"
    assert shlex.split(brief["next"]) == ["heapwhy", "why", "--duration", "30s", "--", str(codec[1]), "0"]


@pytest.mark.parametrize("by", [signal.SIGTERM, signal.SIGKILL])
def test_the_command_ends_with_heapwhy(heapwhy, newest, codec, by):
    with recording(heapwhy, "why", "--", newest.dotnet, target_dll("player"), codec[0]) as why:
        app = int(why.err.expect(r"ready (\d+)")[1])
        why.end(by, status=0 if by == signal.SIGTERM else -by)
        await_end(app)


def test_a_process_that_is_being_recorded_is_judged_by_snapshots(heapwhy, start, newest, codec, tmp_path):
    target = start("player", newest, codec[0], "managed")
    with recording(heapwhy, "attach", target.pid, "-o", tmp_path / "other") as other:
        other.begun()
        answer = heapwhy.json("why", target.pid, "--duration", "2s")
        other.end(signal.SIGTERM)
    assert only_suspect(answer)["holder"] == "static Media.Player.History"
    assert "stack" not in findings_of(answer)[0]
    assert any(text.startswith("working from snapshots alone") for text in answer["warnings"])


def test_wrong_usage_is_explained(heapwhy):
    assert "not both" in heapwhy.run("why", "1", "--", "true", status=2).stderr
    heapwhy.fails("why", "--", "./absent", says="starting ./absent", advises="After --")
    fixture = REPO / "tests/fixtures/format-1.heapwhy"
    assert "one live process" in heapwhy.run("why", fixture, "--no-agent", status=2).stderr

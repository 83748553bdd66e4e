"""`stacks`, `trace report`, `trace convert` and `export`, on traces whose profile is known and on public ones."""

import csv
import gzip
import json
import re
import shlex
import zipfile

import pytest

import profile_builder as built
import profile_tools as tools
from harness import REPO
from nettrace_builder import sample
from test_events import DATA

pytestmark = pytest.mark.sanitized

MAIN, PAY, WALK, SLEEP = "Shop.Program.Main", "Shop.Cart.Pay", "Shop.Tree.Walk", "System.Threading.Thread.Sleep"
ROUND, GC = "Shop.Money<System.Int32, System.Byte[]>.Round", "[native code of thread GC]"
# Self and total milliseconds.
CPU = {ROUND: (38, 38), PAY: (12, 32), GC: (10, 10), MAIN: (0, 50), WALK: (0, 18)}
WALL = {SLEEP: (100, 100), ROUND: (76, 76), PAY: (24, 64), MAIN: (0, 200), WALK: (0, 36)}
HEAP = REPO / "tests/fixtures/format-1.heapwhy"


@pytest.fixture
def file_of(tmp_path):
    def write(data):
        (tmp_path / "shop.nettrace").write_bytes(data)
        return tmp_path / "shop.nettrace"

    return write


@pytest.fixture
def shop(file_of):
    return file_of(built.shop())


def milliseconds(seconds):
    return round(float(seconds) * 1000, 2)


def times(rows):
    return {row["function"]: (milliseconds(row["self_seconds"]), milliseconds(row["total_seconds"])) for row in rows}


def outline(rows, key="depth"):
    return [(row[key], row["function"], milliseconds(row["total_seconds"])) for row in rows]


@pytest.mark.parametrize(("version", "pointer_size"), [(4, 8), (4, 4), (6, 8)])
def test_samples_are_weighed_by_cpu_time(heapwhy, file_of, version, pointer_size):
    answer = heapwhy.json("stacks", file_of(built.shop(version, pointer_size)), "--kind", "cpu")
    assert list(times(answer["rows"]).items()) == list(CPU.items())
    assert (milliseconds(answer["seconds"]), answer["estimated"], answer["warnings"]) == (60, False, [])
    assert outline(answer["hot_path"]) == [(0, MAIN, 50), (1, PAY, 32), (2, ROUND, 20)]
    first = answer["stacks"][0]
    frames = [(frame["function"], frame["file"], frame["line"]) for frame in first["frames"]]
    assert frames == [(ROUND, "/src/Money.cs", 42), (PAY, None, None), (MAIN, None, None)]
    assert milliseconds(first["seconds"]) == 20


def test_wall_time_counts_waiting(heapwhy, shop):
    assert times(heapwhy.json("stacks", shop, "--wall")["rows"]) == WALL


def test_without_clocks_it_estimates_and_says_so(heapwhy, file_of):
    file = file_of(built.shop(with_clocks=False))
    answer = heapwhy.json("stacks", file)
    assert times(answer["rows"]) == {ROUND: (76, 76), PAY: (24, 64), MAIN: (0, 100), WALK: (0, 36)}
    assert answer["estimated"] and "CPU time is estimated" in answer["warnings"][0]
    assert "An estimated 100 ms of CPU time" in heapwhy.run("stacks", file).stdout
    assert "estimated" in heapwhy.run("trace", "report", file, "topN").stderr
    assert heapwhy.json("export", file, "--format", "folded", "-o", file.with_suffix(".txt"))["estimated"]
    assert b"is estimated" in gzip.decompress(export(heapwhy, file, "pprof").read_bytes())
    assert not heapwhy.json("stacks", file, "--wall")["estimated"]


def test_work_that_the_sampler_missed_is_not_blamed_on_a_wait(heapwhy, file_of):
    trace = built.ProfileTrace()
    # The runtime cannot stop the thread in the 200 ms that it computes.
    for start in 0, 210:
        trace.run(built.BUSY, start, start + 10, built.MAIN, built.SLEEP, state=built.IN_NATIVE_CODE)
    # With a sample each millisecond, the time is the wait's own: it spins.
    trace.run(built.BUSY, 220, 270, built.MAIN, built.SLEEP, state=built.IN_NATIVE_CODE)
    for start, end, used in (0, 10, 0), (10, 210, 200), (210, 240, 0), (240, 260, 20), (260, 270, 0):
        trace.used(built.BUSY, start, end, used)
    file = file_of(trace.end(270))
    assert times(heapwhy.json("stacks", file, "--wall")["rows"])["System.Threading.Thread.Sleep"] == (270, 270)
    answer = heapwhy.json("stacks", file)
    own = {name: own for name, (own, _) in times(answer["rows"]).items() if own}
    assert own == {
        "[unsampled code]": pytest.approx(200, abs=3),
        "System.Threading.Thread.Sleep": pytest.approx(20, abs=3),
    }
    assert len(answer["warnings"]) == 1 and "of the CPU time is in unsampled code" in answer["warnings"][0]


@pytest.mark.parametrize(("major", "counted"), [(8, {}), (9, {PAY: 100})])
def test_the_estimate_knows_that_dotnet_9_calls_everything_native(heapwhy, file_of, major, counted):
    trace = built.ProfileTrace()
    trace.describe(20, "Microsoft-Windows-DotNETRuntimeRundown", 187, "")
    trace.run(built.BUSY, 0, 100, built.MAIN, built.PAY, state=built.IN_NATIVE_CODE)
    trace.run(built.ASLEEP, 0, 100, built.MAIN, built.SLEEP, state=built.IN_NATIVE_CODE)
    trace.add(20, 100, built.pack("7H", 0, 2, 0, 0, 0, 0, major))
    answer = heapwhy.json("stacks", file_of(trace.end(100)))
    assert {name: own for name, (own, _) in times(answer["rows"]).items() if own} == counted
    assert any("mark managed code as native" in warning for warning in answer["warnings"]) == bool(counted)


def test_views(heapwhy, shop):
    def rows(*options):
        return heapwhy.json("stacks", shop, *options)["rows"]

    walks = [(1, WALK, 18), (2, WALK, 18), (3, WALK, 18)]
    top_down = [(0, MAIN, 50), (1, PAY, 32), (2, ROUND, 20), *walks, (4, ROUND, 18), (0, GC, 10)]
    assert outline(rows("--view", "top-down")) == top_down
    bottom_up = [(0, ROUND, 38), (1, PAY, 20), (1, WALK, 18), (0, PAY, 12), (1, MAIN, 12), (0, GC, 10)]
    assert outline(rows("--view", "bottom-up", "--depth", "2")) == bottom_up
    callers = [("caller", MAIN, 32), ("function", PAY, 32), ("callee", ROUND, 20)]
    assert outline(rows("--view", "callers", "--function", "Pay"), "role") == callers
    assert list(times(rows("--sort", "total", "--top", "2"))) == [MAIN, ROUND]
    assert times(rows("--from", "50ms", "--to", "74ms")) == {
        PAY: (7, 7),
        ROUND: (5, 5),
        GC: (2.4, 2.4),
        MAIN: (0, 12),
        WALK: (0, 5),
    }
    assert times(csv.DictReader(heapwhy.run("stacks", shop, "--csv").stdout.splitlines())) == CPU


def test_text_leads_with_the_answer_and_its_next_step_works(heapwhy, shop):
    text = heapwhy.run("stacks", shop).stdout
    assert f"60 ms of CPU time in 100 ms (0.60 cores). 63% of it is in {ROUND}, most at Money.cs:42." in text
    callers = heapwhy.json(*shlex.split(text.split("Next: heapwhy ")[1]))["rows"]
    assert outline(callers, "role") == [("caller", PAY, 20), ("caller", WALK, 18), ("function", ROUND, 38)]


def test_an_address_is_named_for_what_lay_there_then(heapwhy, file_of):
    rows = heapwhy.json("stacks", file_of(built.reused_address()), "--wall")["rows"]
    assert list(times(rows)) == ["dynamicClass.Second", "dynamicClass.First"]
    assert times(rows)["dynamicClass.Second"] == (30, 30)


def test_a_cut_off_trace_gives_what_it_holds(heapwhy, file_of):
    whole = built.shop()
    cut = file_of(whole[: whole.index("/absent".encode("utf-16-le"))])
    answer = heapwhy.json("stacks", cut)
    assert times(answer["rows"]) == CPU
    assert len(answer["warnings"]) == 1 and "cut" in answer["warnings"][0]
    assert "cut" in heapwhy.run("trace", "convert", cut, "--format", "speedscope").stderr
    assert "cut" in heapwhy.run("export", cut, "--format", "folded", "-o", "-").stderr

    answer = heapwhy.json("stacks", file_of(whole[: whole.index("Shop.Program".encode("utf-16-le"))]))
    assert times(answer["rows"]) == {"<unresolved>": (50, 50), GC: (10, 10)}
    assert "5 of 5 code addresses are <unresolved>" in answer["warnings"][1]


def test_what_is_missing_is_named(heapwhy, shop, tmp_path):
    events = tmp_path / "events.nettrace"
    events.write_bytes(sample(4))
    for question in [events], [HEAP, "--kind", "cpu"]:
        heapwhy.fails("stacks", *question, says="no CPU samples", advises="trace collect")
    heapwhy.fails("stacks", shop, "--kind", "malloc", says="no stacks of malloc", advises="--kind cpu")
    heapwhy.fails("stacks", shop, "--function", "Absent", says="no function", advises="--top 0")
    heapwhy.fails("stacks", shop, "--from", "1s", says="ends after 100 ms", advises="--from")
    heapwhy.fails("export", HEAP, "--format", "chromium", "-o", "-", says="no stack samples", advises="pprof")
    heapwhy.fails("threads", shop, says="no threads, locks", advises="heapwhy stacks .* --wall")
    for question in "why", "heap", "refs", "paths --type X", "objects --type X", f"diff {shop}":
        heapwhy.fails(
            *question.split(), shop, says="holds no heap snapshot", advises="heapwhy stacks.*heapwhy snapshot"
        )


def test_names_stay_text(heapwhy, file_of):
    name = 'a;b"\\\n\x1bc漢'
    trace = built.ProfileTrace()
    trace.run(built.BUSY, 0, 5, built.MAIN)
    file = file_of(trace.end(5, {built.MAIN: (built.SHOP, "Shop", name)}))
    for command in ["stacks", file], ["trace", "report", file, "topN"]:
        assert "\x1b" not in heapwhy.run(*command).stdout
    assert re.fullmatch(
        r"Shop\.a,b[^;\n\x1b]*漢 5000\n", heapwhy.run("export", file, "--format=folded", "-o", "-").stdout
    )
    for kind in "speedscope", "chromium":
        assert json.dumps(name)[1:-1] in json.dumps(json.loads(export(heapwhy, file, kind).read_text()))


def export(heapwhy, source, kind, *options):
    output = heapwhy.home / f"exported.{kind}"
    heapwhy.run("export", source, "--format", kind, "-o", output, *options)
    return output


def test_folded(heapwhy, shop):
    assert sorted(export(heapwhy, shop, "folded").read_text().splitlines()) == [
        f"{MAIN};{PAY} 12000",
        f"{MAIN};{PAY};{ROUND} 20000",
        f"{MAIN};{WALK};{WALK};{WALK};{ROUND} 18000",
        f"{GC} 10000",
    ]


def test_pprof_reads_both_times_and_lines(heapwhy, shop):
    file = export(heapwhy, shop, "pprof")
    assert tools.pprof_top(file, "-unit=ms") == CPU
    assert tools.pprof_top(file, "-unit=ms", "-sample_index=wall") == WALL
    assert tools.pprof_top(file, "-unit=ms", "-lines")[f"{ROUND} /src/Money.cs:42"] == CPU[ROUND]


def test_speedscope_has_all_threads_and_then_each(heapwhy, shop):
    document = tools.read_speedscope(export(heapwhy, shop, "speedscope"))
    names = [frame["name"] for frame in document["shared"]["frames"]]
    totals = {profile["name"]: round(sum(profile["weights"]) / 1e6) for profile in document["profiles"]}
    assert totals == {"All threads": 60, "Thread (1001)": 50, "Thread (1003) GC": 10}
    everything = document["profiles"][0]
    stacks = {
        tuple(names[frame] for frame in stack): round(weight / 1e6)
        for stack, weight in zip(everything["samples"], everything["weights"], strict=True)
    }
    assert stacks == {(MAIN, PAY, ROUND): 20, (MAIN, PAY): 12, (MAIN, WALK, WALK, WALK, ROUND): 18, (GC,): 10}


def test_timelines(heapwhy, shop):
    heapwhy.run("trace", "convert", shop, "--format", "Speedscope")
    timeline = tools.speedscope_timeline(tools.read_speedscope(shop.with_suffix(".speedscope.json")))
    assert timeline["Thread (1001)"][f"Shop!{PAY}(int32)"] == 64
    assert timeline["Thread (1001)"]["CPU_TIME"] == timeline["Thread (1002)"]["UNMANAGED_CODE_TIME"] == 100
    heapwhy.run("trace", "convert", shop, "--format", "Chromium")
    for file in shop.with_suffix(".chromium.json"), export(heapwhy, shop, "chromium"):
        assert tools.chromium_timeline(json.loads(file.read_text())) == timeline


def test_a_heap_goes_out_as_bytes_by_path(heapwhy):
    live = heapwhy.json("heap", HEAP)
    folded = dict(line.rsplit(" ", 1) for line in export(heapwhy, HEAP, "folded").read_text().splitlines())
    assert folded["static Shop.Orders;Shop.Order[];[]: Shop.Order"] == "64"
    assert sum(map(int, folded.values())) == live["bytes"]
    (profile,) = tools.read_speedscope(export(heapwhy, HEAP, "speedscope"))["profiles"]
    assert (profile["unit"], sum(profile["weights"])) == ("bytes", live["bytes"])
    for option, total in ("-unit=B", live["bytes"]), ("-sample_index=inuse_objects", live["objects"]):
        assert sum(flat for flat, _ in tools.pprof_top(export(heapwhy, HEAP, "pprof"), option).values()) == total


@pytest.mark.parametrize(
    ("name", "busiest"),
    [
        ("mixed_managed_external_samples", "NoNativeStacks.Program.FindByte"),
        pytest.param("HeartRateMonitor.10068", "ElmSharp.EvasObject.Realize", marks=pytest.mark.slow),
    ],
)
def test_public_files_give_the_report_of_dotnet_trace(heapwhy, file_of, name, busiest):
    archive = DATA / f"{name}.nettrace.zip"
    if not archive.exists():
        pytest.skip(f"there is no {archive}; HEAPWHY_SHARED_DATA names the folder")
    with zipfile.ZipFile(archive) as packed:
        file = file_of(packed.read(packed.namelist()[0]))
    line = ["report", file, "topN", "-n", "4"]
    theirs, ours = tools.output_of(tools.dotnet_trace(*line)), heapwhy.run("trace", *line, "--wall").stdout
    assert ours.splitlines()[0] == theirs.splitlines()[0]
    expected = {name: pytest.approx(shares, abs=0.1) for name, shares in tools.top_functions(theirs).items()}
    assert len(expected) == 4 and tools.top_functions(ours) == expected

    answer = heapwhy.json("stacks", file)
    rows = csv.DictReader(archive.with_suffix(".tsv").read_text().splitlines(), delimiter="\t")
    assert [answer["samples"]] == [int(row["count"]) for row in rows if row["provider"].endswith("SampleProfiler")]
    assert answer["estimated"] and answer["rows"][0]["function"] == busiest

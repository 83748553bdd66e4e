"""Each kind of app, in an image of its own, under each command. docs/reference/platforms.md has what holds."""

import contextlib
import csv
import json
import os
import re
import shutil
import signal
from dataclasses import dataclass

import pytest

import isolation
import processes
import shops
from harness import MAJORS, Heapwhy, Target, make_core, target_dll, wait_until
from isolation import NO_PTRACE
from recordings import PATIENCE, recording
from shops import Kind

FAST = Kind("single-file", 10)
KINDS = [
    *(Kind("musl", major) for major in (8, 10)),
    *(Kind("single-file", major) for major in (6, 8, 9, 10)),
    *(Kind(name, 10) for name in ("musl-single-file", "compressed", "all-in-one", "bundle")),
    *(Kind(name, 10) for name in ("self-contained", "trimmed", "ready-to-run")),
]

# The first test of a kind publishes it, and the first on musl compiles its C++ library.
pytestmark = pytest.mark.timeout(1800)


def kinds(*chosen):
    marks = {True: [], False: [pytest.mark.slow]}
    return [pytest.param(kind, id=str(kind), marks=marks[kind == FAST]) for kind in chosen if kind.major in MAJORS]


@dataclass
class Shop:
    kind: Kind
    image: isolation.Image
    target: Target
    dac: list  # the option that it needs for one, if any

    @property
    def pid(self):
        return self.target.pid

    @property
    def writes_cores(self):
        return not self.kind.has_runtime_inside or self.kind.major >= 10

    @property
    def why_no_core(self):
        return "no createdump" if self.kind.major == 6 else "leaves a copy of its process"


@contextlib.contextmanager
def opened(kind, start, *args):
    with kind.image() as image:
        target = image.start(start, *args, env={"DOTNET_ROOT": "/dotnet"})
        yield Shop(kind, image, target, ["--dac", kind.dac] * kind.has_runtime_inside)
        target.stop()


@pytest.fixture(scope="module", params=kinds(*KINDS))
def shop(request, start_shared):
    with opened(request.param, start_shared) as shop:
        yield shop


def troubles(answer):
    return {row["name"]: row for row in answer["features"] if row["state"] != "works"}


def states(answer):
    return {name: row["state"] for name, row in troubles(answer).items()}


def from_inside(shop, tmp_path):
    """A heapwhy that sees only the image's files, so none of the runtimes of this machine."""
    shop.image.add_heapwhy()
    return Heapwhy(tmp_path, "/heapwhy"), {"wrap": isolation.inside(shop.target), "env": {"TMPDIR": "/out"}}


def collect(heapwhy, tool, shop, file, has_enough, *args):
    with recording(heapwhy, tool, "collect", "-p", shop.pid, "-o", file, *args) as collecting:
        wait_until(lambda: collecting.process.poll() is not None or has_enough(), "enough is collected", PATIENCE)
        collecting.end(signal.SIGINT)


def assert_counters(heapwhy, shop, file):
    def sizes():
        rows = csv.DictReader(file.read_text().splitlines()) if file.exists() else []
        return [row["Mean/Increment"] for row in rows if re.search("working.set", row["Counter Name"] or "", re.I)]

    collect(heapwhy, "counters", shop, file, lambda: any(sizes()))
    assert float(sizes()[0]) > 0


def test_ps_and_doctor(heapwhy, shop):
    [row] = [row for row in heapwhy.json("ps", "--top", 0)["processes"] if row["pid"] == shop.pid]
    assert (row["name"], row["runtime"]) == ("shop", shop.kind.runtime.version)
    answer = heapwhy.json("doctor", shop.pid, *shop.dac)
    assert answer["libc"] == ("musl" if shop.kind.on_musl else "glibc")
    assert answer["runtime_form"] == ("single-file" if shop.kind.has_runtime_inside else "library")
    expected = {} if shop.kind.major > 6 else {"allocations": "limited"}
    if not shop.writes_cores:
        expected["cores"] = "fails"
    assert states(answer) == expected


@pytest.mark.sanitized
def test_snapshot_heap_and_threads(heapwhy, shop, tmp_path):
    for mode in ("copy", "stream"):
        report = heapwhy.json("snapshot", shop.pid, "-o", tmp_path / "file", "--mode", mode, *shop.dac)
        assert (report["dangling_references"], report["warnings"]) == (0, [])
        shops.assert_heap(heapwhy, tmp_path / "file")
    shops.assert_threads(heapwhy, tmp_path / "file")


def test_memory(heapwhy, shop):
    answer = heapwhy.json("memory", shop.pid, "--top", 0, *shop.dac)
    rows = {row["name"]: row["resident"] for row in answer["rows"]}
    assert sum(rows.values()) == answer["resident"]
    assert rows["assemblies"] and rows["native libraries"] and rows["loader heaps"] and not rows.get("mapped files")
    assert rows["malloc: in use"] and not answer["warnings"]


def test_counters(heapwhy, shop, tmp_path):
    assert_counters(heapwhy, shop, tmp_path / "counters.csv")


def assert_trace_has_lines(heapwhy, shop, file):
    def lines():
        heapwhy.run("trace", "collect", "-p", shop.pid, "--duration", "300ms", "-o", file)
        return {frame["line"] for _, frame in shops.stacks_of(heapwhy, file, "cpu", "Shop.Store.Serve", "--wall")}

    assert wait_until(lines, "a trace has a sample", PATIENCE) == {shops.line_of("Serve")}


def test_trace(heapwhy, shop, tmp_path):
    assert_trace_has_lines(heapwhy, shop, tmp_path / "trace.nettrace")


@pytest.mark.parametrize("kind", kinds(Kind("ready-to-run-bundle", 10)))
def test_trace_of_precompiled_code_that_starts_at_no_page(heapwhy, start, kind, tmp_path):
    with opened(kind, start) as shop:
        assert_trace_has_lines(heapwhy, shop, tmp_path / "trace.nettrace")


def test_core_opens_on_another_machine(heapwhy, shop, tmp_path):
    core = tmp_path / "core"
    if shop.writes_cores:
        heapwhy.run("dump", "collect", "-p", shop.pid, "-o", core)
        wait_until(lambda: not processes.descendants(shop.pid), "createdump has ended", PATIENCE)
    else:
        result = heapwhy.run("dump", "collect", "-p", shop.pid, "-o", core, status=None)
        assert result.returncode and shop.why_no_core in result.stderr
        make_core(shop.target, "gcore", core)
    file = heapwhy.snapshot(core, tmp_path / "file", "--sysroot", shop.image.root, *shop.dac)
    if not shop.writes_cores:  # from outside its namespace, gcore has the wrong thread ids
        answer = heapwhy.json("paths", file, "--type", "Shop.Customer")
        assert [(path["root"], path["count"]) for path in answer["paths"]] == [(shops.ROOTS["Shop.Customer"], 1000)]
        assert any("thread" in warning or "stack" in warning for warning in answer["warnings"])
        return
    shops.assert_heap(heapwhy, file)
    shops.assert_threads(heapwhy, file)
    assert heapwhy.rows(core, "--dac", shop.kind.dac)["Shop.Customer"]["count"] == 1000

    alone = ["bwrap", "--ro-bind", isolation.HEAPWHY, "/heapwhy", "--bind", tmp_path, "/work", "--proc", "/proc"]
    stamp = re.search(rb"@\(#\)(Version [^\0]*)", shop.kind.dac.read_bytes())[1].decode()
    package = "Microsoft.NETCore.App.Runtime." + ("linux-musl-" if shop.kind.on_musl else "linux-(?!musl)")
    needed = f"--dac .*{re.escape(f'{shop.kind.runtime.version} ({stamp})')}.*{package}"
    if not os.environ.get("HEAPWHY"):  # the sanitized build is not static
        Heapwhy(tmp_path, "/heapwhy").fails("heap", "/work/core", says="DAC", advises=needed, wrap=alone)


def test_without_ptrace(heapwhy, shop, tmp_path):
    command = ["snapshot", shop.pid, "-o", tmp_path / "file", *shop.dac]
    if shop.writes_cores:
        assert heapwhy.json(*command, **NO_PTRACE)["mode"] == "dump"
        assert heapwhy.rows(tmp_path / "file")["Shop.Customer"]["count"] == 1000
    else:
        heapwhy.fails(*command, says="ptrace", advises=shop.why_no_core, **NO_PTRACE)


def test_attach(heapwhy, shop, tmp_path):
    file = shops.record_attached(heapwhy, shop.target, shop.pid, tmp_path / "file", *shop.dac)
    shops.assert_allocations(heapwhy, file)
    unexpected = [text for text in heapwhy.json("timeline", file)["warnings"] if re.search("name|Native frames", text)]
    assert not unexpected


def test_run(heapwhy, shop, tmp_path):
    if shop.dac:
        shutil.copy(shop.kind.dac, shop.image.out)
    dac = ["--dac", "/out/libmscordaccore.so"] if shop.dac else []
    file = shops.record_launched(Heapwhy(tmp_path, "/heapwhy"), shop.image, *dac)
    shops.assert_allocations(heapwhy, file)


@pytest.mark.slow
def test_attach_again_and_again_to_a_busy_app(heapwhy, shop, start, tmp_path):
    with opened(shop.kind, start) as busy:
        assert [busy.target.ask("Bustle") for _ in range(2)] == ["done"] * 2
        for _ in range(3):
            file = shops.record_attached(heapwhy, busy.target, busy.pid, tmp_path / "file", *busy.dac)
            shops.assert_allocations(heapwhy, file)
            assert heapwhy.rows(busy.pid, *busy.dac)["Shop.Customer"]["count"] == 1000


def diagnose(heapwhy, *args, **options):
    answer = heapwhy.json("why", *args, "--duration", "10s", **options)
    assert answer["verdict"] == "leak"
    return answer, answer["findings"][0]


@pytest.mark.slow
def test_why(heapwhy, shop, start):
    with opened(shop.kind, start, "leak") as leaking:
        _, finding = diagnose(heapwhy, leaking.pid, *leaking.dac)
    assert finding["path"]["root"] == "static Shop.Store.Orders"
    assert "Shop.Store.Leak" in [frame["function"] for frame in finding["stack"]] or shop.kind.major == 6


@pytest.fixture(params=kinds(FAST))
def single_file(request, start):
    with opened(request.param, start) as shop:
        yield shop


def test_single_file_without_a_dac(single_file, tmp_path):
    heapwhy, options = from_inside(single_file, tmp_path)
    answer = heapwhy.json("doctor", 1, **options)
    assert states(answer) == {"snapshots": "limited", "allocations": "limited"}
    assert "heap events" in troubles(answer)["snapshots"]["limit"]

    report = heapwhy.json("snapshot", 1, "-o", "/out/file", **options)
    [warning] = report["warnings"]
    assert report["mode"] == "events" and "forced a GC" in warning and single_file.kind.runtime.version in warning
    assert heapwhy.rows("/out/file", **options)["Shop.Customer"]["count"] == 1000
    for command in ["threads"], ["memory"], ["heap", "--mode", "copy"], ["heap", "--mode", "dump"]:
        heapwhy.fails(*command, 1, says="single-file app comes without a DAC", advises="--dac", **options)
    heapwhy.fails("heap", 1, "--max-pause", "1s", says="without a DAC", advises="Without --max-pause", **options)
    heapwhy.fails("heap", 1, "--mode", "copy", says="without a DAC", advises="Without --mode", **options)


@pytest.mark.slow
def test_recording_a_single_file_without_a_dac(heapwhy, single_file, tmp_path):
    visitor, options = from_inside(single_file, tmp_path)
    file = single_file.image.out / "file"
    shops.record_attached(visitor, single_file.target, 1, "/out/file", **options)
    answer = heapwhy.json("stacks", file, "--kind", "malloc")
    assert answer["live_bytes"] >= 50 * shops.MIB
    assert any("have no name" in warning and "without a DAC" in warning for warning in answer["warnings"])
    shops.record_attached(visitor, single_file.target, 1, "/out/file", "--no-agent", **options)
    shops.assert_orders(heapwhy, file)


@pytest.mark.parametrize(
    "folder",
    [
        "app",
        "usr/share/dotnet/shared/Microsoft.NETCore.App/{}",
        "home/.nuget/packages/microsoft.netcore.app.runtime.linux-x64/{}/runtimes/linux-x64/native",
    ],
    ids=["beside", "installed", "restored"],
)
def test_single_file_finds_its_dac(single_file, tmp_path, folder):
    heapwhy, options = from_inside(single_file, tmp_path)
    options["env"] |= {"HOME": "/home", "NUGET_PACKAGES": ""}
    place = single_file.image.root / folder.format(single_file.kind.runtime.version)
    place.mkdir(parents=True, exist_ok=True)
    shutil.copy(single_file.kind.dac, place)
    assert heapwhy.json("snapshot", 1, "-o", "/out/file", **options)["mode"] == "copy"


def test_single_file_refuses_a_rebuilt_dac_and_a_small_core(heapwhy, single_file, tmp_path):
    """A distribution's build can have the stamp of Microsoft's."""
    contents = single_file.kind.dac.read_bytes()
    build_id = re.search(rb"\x14\0\0\0\x03\0\0\0GNU\0(.{20})", contents, re.DOTALL)[1]
    (tmp_path / "dac").write_bytes(contents.replace(build_id, bytes(20)))
    heapwhy.fails("heap", single_file.pid, "--dac", tmp_path / "dac", says="another build id", advises="--dac")
    result = heapwhy.run("dump", "collect", "-p", single_file.pid, "--type", "Heap", status=None)
    assert result.returncode and "only full cores" in result.stderr


@pytest.mark.slow
def test_dac_for_the_other_c_library(heapwhy, start):
    musl, glibc = Kind("musl", 10), Kind("shared", 10)
    for kind, other, says in (musl, glibc, "for glibc, not musl"), (glibc, musl, "for musl, not glibc"):
        with opened(kind, start) as shop:
            heapwhy.fails("heap", shop.pid, "--dac", other.dac, says=says, advises="--dac")


@pytest.mark.slow
@pytest.mark.parametrize("kind", kinds(FAST))
def test_why_on_a_single_file_without_a_dac(start, kind, tmp_path):
    with opened(kind, start, "leak") as shop:
        heapwhy, options = from_inside(shop, tmp_path)
        answer, finding = diagnose(heapwhy, 1, **options)
    assert finding["path"]["root"] == "static Orders"
    assert any("forced a GC" in warning for warning in answer["warnings"])


@pytest.mark.slow
def test_musls_malloc_in_use_and_free(heapwhy, start):
    def rows():
        return {row["name"]: row["resident"] for row in heapwhy.json("memory", shop.pid, "--top", 0)["rows"]}

    with opened(Kind("musl", 10), start) as shop:
        before = rows()
        assert shop.target.ask("Perforate") == "done"
        after = rows()
        findings = heapwhy.json("why", heapwhy.snapshot(shop.pid, heapwhy.home / "perforated"))["findings"]
    growth = {name: round((after[name] - before.get(name, 0)) / (12 * shops.MIB)) for name in after}
    assert [growth.get(name, 0) for name in ("malloc: in use", "malloc: free but kept", "unexplained")] == [4, 4, 0]
    assert ["musl" in finding["title"] for finding in findings if finding["kind"] == "malloc-arenas"] == [True]


def test_doctor_on_an_app_without_event_sources(heapwhy, start, newest, tmp_path):
    app = shutil.copytree(target_dll("shop").parent, tmp_path / "app")
    config = json.loads((app / "shop.runtimeconfig.json").read_text())
    config["runtimeOptions"]["configProperties"]["System.Diagnostics.Tracing.EventSource.IsSupported"] = False
    (app / "shop.runtimeconfig.json").write_text(json.dumps(config))
    answer = heapwhy.json("doctor", start(app / "shop.dll", newest).pid)
    assert states(answer) == {"events": "limited"} and "EventSourceSupport" in troubles(answer)["events"]["fix"]


@pytest.fixture(scope="module", params=kinds(*(Kind("aot", major) for major in (8, 9, 10))))
def aot(request, start_shared):
    with opened(request.param, start_shared) as shop:
        yield shop


def test_aot_ps_and_doctor(heapwhy, aot):
    assert [row["name"] for row in heapwhy.json("ps", "--top", 0)["processes"] if row["pid"] == aot.pid] == ["shop"]
    answer = heapwhy.json("doctor", aot.pid)
    assert answer["runtime_form"] == "native-aot"
    assert states(answer) == {
        "snapshots": "limited" if aot.kind.major >= 10 else "fails",
        "allocations": "limited" if aot.kind.major >= 9 else "fails",
        "events": "limited",
        "cores": "fails",
    }


def test_aot_heap(heapwhy, aot):
    if aot.kind.major < 10:
        heapwhy.fails("heap", aot.pid, says="Native AOT", advises="cannot list its heap.*from .NET 10")
        return
    answer = heapwhy.json("heap", aot.pid, "--top", 0)
    assert {row["name"]: row["count"] for row in answer["rows"]}["shop_Shop_Customer"] == 1000
    assert "Native AOT" in answer["warnings"][-1] and "forced a GC" in answer["warnings"][-1]
    [path] = heapwhy.json("paths", aot.pid, "--type", "shop_Shop_Customer")["paths"]
    assert "shop_Shop_Customer[]" in [step["type"] for step in path["steps"]]


def test_aot_refusals(heapwhy, aot, tmp_path):
    for command in "threads", "memory":
        heapwhy.fails(command, aot.pid, says="Native AOT program comes without a DAC", advises="without PublishAot")
    assert "no createdump" in heapwhy.run("dump", "collect", "-p", aot.pid, status=None).stderr
    core = make_core(aot.target, "gcore", tmp_path / "core")
    heapwhy.fails("heap", core, "--sysroot", aot.image.root, says="Native AOT", advises="without PublishAot")


def test_aot_counters_and_trace(heapwhy, aot, tmp_path):
    assert_counters(heapwhy, aot, tmp_path / "counters.csv")
    heapwhy.run("trace", "collect", "-p", aot.pid, "--duration", "300ms", "-o", tmp_path / "trace")
    assert heapwhy.json("events", tmp_path / "trace")["events"] > 0


def test_aot_attach(heapwhy, aot, tmp_path):
    file = shops.record_attached(heapwhy, aot.target, aot.pid, tmp_path / "file")
    answer = heapwhy.json("stacks", file)
    if aot.kind.major < 9:
        assert not answer["stacks"]
        return
    assert answer["stacks"][0]["type"] == "System.Byte[]" and answer["stacks"][0]["allocated_bytes"] > 10 * shops.MIB
    assert any("have no stacks, and the agent" in warning for warning in answer["warnings"])
    heapwhy.fails("stacks", file, "--kind", "malloc", says="no stacks of malloc")


def test_aot_run(heapwhy, aot, tmp_path):
    file = shops.record_launched(Heapwhy(tmp_path, "/heapwhy"), aot.image)
    shops.assert_block(heapwhy, file, "shop_Shop_Store__HGlobal", "HGlobal", 26)


def test_aot_is_not_collected_by_a_watch(heapwhy, aot, tmp_path):
    with recording(heapwhy, "watch", aot.pid, "--dir", tmp_path, "--snapshot-every", "1s") as watch:
        watch.err.expect("warning: .*Native AOT program comes without a DAC")
        assert not watch.err.lines("snapshot 1:")


@pytest.mark.slow
def test_aot_why(heapwhy, start):
    with opened(Kind("aot", 10), start, "leak") as leaking:
        _, finding = diagnose(heapwhy, leaking.pid)
    assert any("shop_Shop_Order" in step["type"] for step in finding["path"]["steps"])


@pytest.mark.slow
def test_aot_without_its_debug_file(heapwhy, start, tmp_path):
    with Kind("aot", 10).image() as image:
        shutil.move(image.root / "app/shop.dbg", tmp_path)
        pid = image.start(start).pid
        assert "shop.dbg" in troubles(heapwhy.json("doctor", pid))["lines"]["fix"]
        assert any("shop.dbg" in warning for warning in heapwhy.json("heap", pid)["warnings"])
        assert heapwhy.rows(pid, "--symbols", tmp_path)["shop_Shop_Customer"]["count"] == 1000


@pytest.mark.slow
def test_aot_without_event_pipe(heapwhy, start, tmp_path):
    with opened(Kind("aot-plain", 10), start) as shop:
        answer = heapwhy.json("doctor", shop.pid)
        assert states(answer) == dict.fromkeys(["snapshots", "allocations", "events", "cores"], "fails")
        assert "EventSourceSupport" in troubles(answer)["events"]["fix"]
        heapwhy.fails("heap", shop.pid, says="Native AOT", advises="EventSourceSupport")
        file = shops.record_launched(Heapwhy(tmp_path, "/heapwhy"), shop.image)
        shops.assert_block(heapwhy, file, "shop_Shop_Store__HGlobal", "HGlobal", 26)

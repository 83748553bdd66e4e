"""The pages Allocations and CPU, and the route that serves source code."""

import concurrent.futures
import os
import shutil
import signal

import pytest

import profile_builder as built
from browser import viewing, walk
from harness import REPO, target_dll, wait_until
from native_programs import SOURCES, line_of, tool
from nettrace_builder import pack, utf16
from recordings import PATIENCE, await_ticks, recording

TARGETS = REPO / "tests/targets"
HOSTILE = "<img src=x onerror=alert(1)></script>"
TEXT = "".join(f"line {number} é\n" for number in range(1, 201))
EXPECTED = ["line 2 é", "line 3 é", "line 4 é"]


def name_line(trace, milliseconds, method, path, line):
    trace.add(built.SOURCE_LINE, milliseconds, pack("QQI", method + built.CALL, method, line) + utf16(str(path)))


def trace_naming(file, *paths):
    """Writes a trace with a frame in each of PATHS."""
    trace = built.ProfileTrace()
    methods = {0x1000 * number: (built.SHOP, "Shop.Part", f"M{number}") for number in range(1, len(paths) + 1)}
    trace.run(built.BUSY, 0, 10, *methods)
    for method, path in zip(methods, paths, strict=True):
        name_line(trace, 10, method, path, 3)
    file.write_bytes(trace.end(10, methods))
    return file


def write(path, data=TEXT):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


@pytest.fixture(scope="module")
def recorded(heapwhy, newest, shared_path):
    """The serializer's service, and the player with all kinds of memory."""
    (shared_path / "invoice.xml").write_text("<invoice><Number>1</Number></invoice>")
    library = shared_path / "libcodec.so"
    tool("gcc", "-O1", "-g", "-fno-optimize-sibling-calls", SOURCES / "codec.c", "-shared", "-fPIC", "-o", library)
    commands = {
        "serializers": [target_dll("serializers"), shared_path / "invoice.xml"],
        "player": [target_dll("player"), library, "malloc", "mmap", "managed", "churn"],
    }

    def record(name):
        file = shared_path / name
        with recording(heapwhy, "run", "-o", file, "--", newest.dotnet, *commands[name]) as run:
            run.app_pid()
            await_ticks(file, 5)
            run.snapshot(1)
            run.end(signal.SIGTERM, status=128 + signal.SIGTERM)
        return file

    with concurrent.futures.ThreadPoolExecutor() as pool:
        return dict(zip(commands, pool.map(record, commands), strict=True))


def test_allocations_lead_through_the_framework_to_the_line(heapwhy, recorded):
    with viewing(heapwhy, recorded["serializers"], "--source", REPO) as server:
        line = line_of(TARGETS / "serializers/Program.cs", "serializer")
        walk(server.url, "stacks.fromTheFrameworkToTheLine", line=line)


def test_all_of_the_memory_in_every_view(heapwhy, recorded):
    with viewing(heapwhy, recorded["player"], cwd=REPO) as server:
        walk(server.url, "stacks.allOfTheMemory", map=line_of("codec.c", "map"))


def test_the_hot_path_of_a_service_under_load(heapwhy, start, newest, tmp_path):
    if not shutil.which("wrk"):
        pytest.skip("wrk is not on PATH")
    file = tmp_path / "webapi.nettrace"
    target = start("webapi", newest)
    route = f"http://127.0.0.1:{target.ready[1]}/high-cpu"
    start.command(["wrk", "--threads", "1", "--connections", "4", "--duration", "5m", route], ready=None)

    def has_warmed_up():
        heapwhy.run("trace", "collect", "-p", target.pid, "--profile", "cpu-sampling", "--duration", "2s", "-o", file)
        return heapwhy.json("stacks", file)["hot_path"][-1]["function"].endswith("CalculatePrimeNumber")

    wait_until(has_warmed_up, "the service is past its start", PATIENCE)
    start.close()
    with viewing(heapwhy, file, "--source", REPO) as server:
        walk(server.url, "stacks.theHotPathToThePrimes", line=line_of(TARGETS / "webapi/HighCpu.cs", "divide"))


def test_names_stay_text_and_small_frames_open(heapwhy, tmp_path):
    trace = built.ProfileTrace()
    trace.run(built.BUSY, 0, 4000, built.MAIN, built.PAY)
    trace.run(built.BUSY, 4000, 4400, built.MAIN, built.WALK)
    trace.run(built.BUSY, 4400, 4401, built.MAIN, built.WALK, built.SLEEP)
    trace.used(built.BUSY, 0, 4401, 4401)
    name_line(trace, 4401, built.PAY, write(tmp_path / "<img src=x>.cs", HOSTILE), 1)
    file = write(
        tmp_path / "hostile", trace.end(4401, {**built.METHODS, built.PAY: (built.SHOP, "Cart", "A" + HOSTILE)})
    )
    with viewing(heapwhy, file, cwd=tmp_path) as server:
        walk(server.url, "stacks.namesStayTextAndSmallFramesOpen", hostile=HOSTILE)


@pytest.mark.sanitized
def test_profiles_that_are_kept_answer_as_fresh_ones(heapwhy, recorded, tmp_path):
    player, trace = recorded["player"], write(tmp_path / "shop", built.shop())
    costs = [{}, {"cost": "peak"}, {"cost": "shared"}, {"kind": "malloc"}, {"kind": "malloc", "cost": "count"}]
    types = [{"type": "Byte[]"}, {"type": "Byte[]", "cost": "peak"}, {"type": "Byte[]", "from": "2s"}]
    questions = [(1, options) for options in [*costs, *types, {"to": "2s"}, {"view": "types"}, {"view": "flame"}]]
    questions += [(2, options) for options in ({"from": "50ms"}, {}, {"to": "30ms", "view": "flame-reverse"})]
    with viewing(heapwhy, player, trace) as server, concurrent.futures.ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda question: server.ask("stacks", source=question[0], **question[1]), questions))
        for (source, options), answer in zip(questions, answers, strict=True):
            words = [f"--{name}={value}" for name, value in options.items()]
            assert answer == heapwhy.json("stacks", (player, trace)[source - 1], *words), options
        write(trace, built.reused_address())
        assert server.ask("stacks", source=2) == heapwhy.json("stacks", trace)


@pytest.mark.sanitized
def test_types_add_up_to_the_whole(heapwhy, recorded):
    asked = ["stacks", recorded["player"], "--cost", "allocated"]
    answer = heapwhy.json(*asked, "--view", "types", "--top", 0)
    assert sum(row["total_bytes"] for row in answer["rows"]) == answer["allocated_bytes"]
    arrays = heapwhy.json(*asked, "--type", "System.Byte[]")
    assert answer["rows"][0] == {
        "type": "System.Byte[]",
        "total_bytes": arrays["allocated_bytes"],
        "error": arrays["error"],
    }


@pytest.mark.sanitized
def test_source_is_found_by_the_longest_end_of_its_path(heapwhy, tmp_path):
    folder = tmp_path / "code"
    shown = {
        write(folder / "api/Cart.cs"): "api/Cart.cs",
        "/build/shop/api/Cart.cs": "api/Cart.cs",
        "/build/shop/web/Cart.cs": "Cart.cs",
        r"C:\shop\api\Cart.cs": "api/Cart.cs",
        "/build/api/obj/../Cart.cs": "api/Cart.cs",
        "/build/linked/Cart.cs": "linked/Cart.cs",
    }
    write(folder / "Cart.cs")
    (folder / "linked").symlink_to("api")
    with viewing(heapwhy, trace_naming(tmp_path / "trace", *shown), "--source", folder) as server:
        for path, file in shown.items():
            answer = server.ask("lines", path=path, line=3, context=1)
            assert (answer["file"], answer["first_line"], answer["lines"]) == (file, 2, EXPECTED)
            assert answer["is_exact"] == (path == folder / file)
        path = folder / "api/Cart.cs"
        assert [len(server.ask("lines", path=path, line=line)["lines"]) for line in (1, 100, 200)] == [9, 17, 9]
        write(path, "x" + "é" * 1000)
        assert server.ask("lines", path=path, line=1)["lines"] == ["x" + "é" * 249 + "…"]


@pytest.mark.sanitized
def test_source_is_read_as_editors_save_it(heapwhy, tmp_path):
    marked = "\ufeff" + TEXT.replace("\n", "\r\n")
    forms = [marked.encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be")]
    forms += [TEXT.replace("\n", end) for end in ("\r\n", "\r", "\u2028")] + [TEXT.rstrip()]
    paths = [write(tmp_path / f"{number}.cs", form) for number, form in enumerate(forms)]
    latin = write(tmp_path / "latin.cs", TEXT.encode("latin-1"))
    with viewing(heapwhy, trace_naming(tmp_path / "trace", *paths, latin), cwd=tmp_path) as server:
        for path in paths:
            assert server.ask("lines", path=path, line=2, context=2)["lines"] == ["line 1 é", *EXPECTED]
            assert server.ask("lines", path=path, line=200, context=0)["lines"] == ["line 200 é"]
            assert "no line 201" in server.ask("lines", status=422, path=path, line=201)["error"]
        assert server.ask("lines", path=latin, line=3, context=0)["lines"] == ["line 3 \ufffd"]


@pytest.mark.sanitized
def test_only_named_source_files_below_the_folder_are_served(heapwhy, tmp_path):
    folder = tmp_path / "code"
    outside, served = write(tmp_path / "Outside.cs"), write(folder / "Served.cs")
    (folder / "Absolute.cs").symlink_to(outside)
    (folder / "Relative.cs").symlink_to("../Outside.cs")
    (folder / "up").symlink_to("..")
    (folder / "Folder.cs").mkdir()
    os.mkfifo(folder / "Pipe.cs")
    os.truncate(write(folder / "Large.cs"), 8 * 2**20 + 1)
    escapes = [outside, "../Outside.cs", folder / "../Outside.cs", "Absolute.cs", "Relative.cs", "up/Outside.cs"]
    refused = {
        **dict.fromkeys(escapes, "not below the source folder"),
        **dict.fromkeys(["Folder.cs", "Pipe.cs"], "not a regular file"),
        "Large.cs": "larger than 8 MiB",
        write(folder / "Binary.cs", b"a\0b"): "not text",
        write(folder / "settings.json"): "extension",
    }
    file = trace_naming(tmp_path / "trace", served, *refused)
    refused |= dict.fromkeys([write(folder / "Unnamed.cs"), "Served.cs"], "no stack of trace names")
    with viewing(heapwhy, file, "--source", folder) as server:
        assert server.ask("lines", path=served, line=1)["file"] == "Served.cs"
        for path, reason in refused.items():
            assert reason in server.ask("lines", status=422, path=path, line=1)["error"], path
        for wrong in {}, {"line": 0}, {"line": "1x"}, {"line": 1, "context": 51}, {"line": 1, "root": tmp_path}:
            server.ask("lines", status=400, path=served, **wrong)
    heapwhy.fails("view", file, "--source", served, says="Not a directory", advises="--source")


def test_source_is_served_for_the_frames_of_threads(heapwhy, start, newest, tmp_path):
    target = start("workforce", newest)
    target.ask("400")
    with viewing(heapwhy, heapwhy.snapshot(target.pid, tmp_path / "snapshot"), "--source", REPO) as server:
        groups = server.ask("threads", source="1:1")["groups"]
        frame = next(frame for group in groups for frame in group["frames"] if frame["file"])
        answer = server.ask("lines", source="1:1", path=frame["file"], line=frame["line"], context=0)
    assert answer["file"] == "tests/targets/workforce/Program.cs" and "input.ReadByte()" in answer["lines"][0]

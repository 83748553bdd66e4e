"""`view`: the server, who may use it, and what all its pages share."""

import concurrent.futures
import contextlib
import fcntl
import json
import os
import shutil
import socket
from urllib.parse import quote

import pytest

import processes
import profile_builder
from browser import AT_WORK, viewing, walk
from harness import wait_until
from heap_file_builder import heap_walk
from recordings import PATIENCE, recording


@pytest.fixture(scope="module")
def files(heapwhy, start_shared, newest, shared_path):
    target = start_shared("workforce", newest)
    target.ask("400")
    before = heapwhy.snapshot(target.pid, shared_path / "before.heapwhy")
    target.ask("600")
    after = heapwhy.snapshot(target.pid, shared_path / "after.heapwhy")
    target.stop()
    return before, after


@pytest.fixture(scope="module")
def server(heapwhy, files):
    with viewing(heapwhy, *files) as server:
        yield server


@pytest.mark.sanitized
def test_routes_answer_as_their_commands_also_all_at_once(heapwhy, server, files):
    before, after = files
    address = heapwhy.json("objects", after, "--type", "Employee")["rows"][0]["address"]
    query = "SELECT count(*) AS n FROM objects WHERE type = 'Staffing.Employee' -- & more"
    owned = "dominator=Staffing.PersonName"
    questions = [
        ("why", {"baseline": 1}, [before, after]),
        ("memory", {}, [after]),
        ("threads", {"all_frames": 1}, [after, "--all-frames"]),
        ("sql", {"query": query}, [after, query]),
        ("heap", {"by": "root", "top": 0}, [after, "--by", "root", "--top", 0]),
        ("heap", {"dead": 1}, [after, "--dead"]),
        ("paths", {"type": "String", "baseline": 1}, [after, "--type", "String", "--baseline", before]),
        ("refs", {"type": "Employee", "incoming": 1}, [after, "--type", "Employee", "--incoming"]),
        ("objects", {"type": "Employee"}, [after, "--type", "Employee"]),
        ("object", {"address": address}, [after, address]),
        ("diff", {"baseline": 1}, [before, after]),
        ("dominators", {"depth": 5, "top": 3}, [after, "--depth", 5, "--top", 3]),
        ("heap", {"by": "dominator"}, [after, "--by", "dominator"]),
        ("paths", {"within": owned}, [after, "--within", owned]),
        ("paths", {"within": owned, "baseline": 1}, [after, "--within", owned, "--baseline", before]),
        ("objects", {"within": owned, "skip": 5}, [after, "--within", owned, "--skip", 5]),
        ("diff", {"within": owned, "baseline": 1}, [before, after, "--within", owned]),
    ]
    with concurrent.futures.ThreadPoolExecutor(len(questions)) as pool:
        answers = list(pool.map(lambda question: server.ask(question[0], source=2, **question[1]), questions))
    for (route, _, words), answer in zip(questions, answers, strict=True):
        assert answer == heapwhy.json(route, *words), route
    status, body = server.send(f"/api/heap?source=2&within=type=System.String&within={owned}")
    assert (status, json.loads(body)["objects"]) == (200, 1200)
    for source, baseline, strings in (2, 1, 400), (1, 2, 0):
        assert server.ask("paths", source=source, baseline=baseline, within=owned)["count"] == strings


def test_what_is_kept_gives_the_paths_that_a_command_finds(heapwhy, server, files):
    for row in server.ask("heap", source=2, sort="count", top=12)["rows"]:
        within = f"type={row['name']}"
        assert server.ask("paths", source=2, within=within) == heapwhy.json("paths", files[1], "--within", within)


def test_kept_reference_trees_are_those_of_the_command(heapwhy, server, files):
    within = "type=Staffing.Employee"
    for options, words in ({"depth": 2}, ["--depth", 2]), ({"depth": 4, "incoming": 1}, ["--depth", 4, "--incoming"]):
        expected = heapwhy.json("refs", files[1], "--within", within, *words)
        # These are two requests, and one tree in the memo.
        for pattern in {}, {"type": "*"}:
            assert server.ask("refs", source=2, within=within, **pattern, **options)["rows"] == expected["rows"]


@pytest.mark.sanitized
def test_only_the_holder_of_the_url_is_answered(server):
    assert server.authority.startswith("127.0.0.1:") and len(server.token) == 32
    wrong = server.token[:-1] + ("0" if server.token[-1] != "0" else "1")
    for path in "/", f"/?token={wrong}", f"/?token={server.token}%00", f"/api/sources?token={server.token}":
        assert server.send(path, Authorization=None)[0] == 403, path
    for headers in (
        {"Authorization": f"Bearer {wrong}"},
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        status, body = server.send("/api/sources", **headers)
        assert status == 403 and json.loads(body)["hint"], headers
    assert server.send("/api/sources", Host="localhost:9000", Origin="http://localhost:9000")[0] in (200, 202)
    status, page = server.send(f"/?token={server.token}", Authorization=None)
    assert status == 200 and b"default-src 'none'" in page


@pytest.mark.sanitized
def test_a_request_names_no_file_and_no_command(server, files, tmp_path):
    for parameters in (
        {"output": tmp_path / "written"},
        {"dac": files[0]},
        {"source": files[0]},
        {"source": os.getpid() + 100},
        {"source": "1:../x"},
        {"baseline": "--"},
        {"dead": "0"},
    ):
        assert server.ask("heap", status=400, **parameters)["error"]
    assert "no route" in server.ask("run", status=400)["error"]
    assert "query" in server.ask("sql", status=400, query="-")["error"]
    assert "1 snapshot" in server.ask("heap", status=422, source="1:2")["error"]
    assert server.send("/api/heap?top=1&top=2")[0] == server.send("/api/heap?type=a%00b")[0] == 400
    assert server.send("/api/heap", "POST")[0] == 400 and not list(tmp_path.iterdir())


@pytest.mark.sanitized
def test_large_requests_are_refused(server):
    assert server.send("/api/heap", "POST", bytes(2000))[0] == 413
    with contextlib.suppress(ConnectionError):
        assert server.send("/api/heap", Padding="x" * 70_000)[0] in (400, 413)
    assert len(server.ask("sources")["sources"]) == 2


@pytest.mark.sanitized
def test_endless_work_blocks_nothing_and_is_given_up(heapwhy, files):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
    with viewing(heapwhy, files[0]) as server:
        pid = server.view.process.pid
        status, body = server.send(f"/api/sql?query={quote(endless)}")
        assert status == AT_WORK and json.loads(body)["progress"] and len(processes.threads(pid)) > 1
        assert server.ask("heap", type="Employee")["objects"] == 400
        wait_until(lambda: processes.threads(pid) == [pid], "the query is given up", PATIENCE)
        assert server.send(f"/api/sql?query={quote(endless)}")[0] == AT_WORK


def test_a_file_that_changes_is_read_again(heapwhy, files, tmp_path):
    def employees():
        return server.ask("heap", type="Employee")["objects"]

    shutil.copy(files[0], tmp_path / "workforce")
    with viewing(heapwhy, "workforce", cwd=tmp_path) as server:
        assert employees() == 400
        shutil.copy(files[1], tmp_path / "workforce")
        assert employees() == 600
        (tmp_path / "workforce").unlink()
        assert "no longer there" in server.ask("heap", status=422)["error"]


@pytest.mark.sanitized
def test_a_trace_has_a_snapshot_only_with_a_heap_walk(heapwhy, tmp_path):
    (tmp_path / "samples").write_bytes(profile_builder.shop())
    (tmp_path / "walk").write_bytes(heap_walk())
    with viewing(heapwhy, "samples", "walk", cwd=tmp_path) as server:
        assert [len(source["snapshots"]) for source in server.ask("sources")["sources"]] == [0, 1]


def test_listening(heapwhy, files):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        heapwhy.fails("view", files[0], "--listen", port, says="in use", advises="--listen")
    with recording(heapwhy, "view", files[0], "--listen", f"localhost:{port}", "--json") as view:
        view.out.expect(rf'.*"url": ?"http://127.0.0.1:{port}/')
    for address in "example.org:80", "70000", "[::1", "127.0.0.1:":
        heapwhy.run("view", files[0], "--listen", address, status=2)
    heapwhy.fails("view", "./missing", says="No such file")


def test_every_view_has_its_url(server):
    walk(server.url, "shell.everyViewHasItsUrl")


def test_nothing_outlasts_its_snapshot(heapwhy, files, tmp_path):
    # As --max-size does: a file that is being written is replaced by one whose snapshot 1 is a later one.
    file, later = (shutil.copy(each, tmp_path) for each in files)
    with open(file, "r+b") as written, viewing(heapwhy, files[0], file) as server:
        fcntl.lockf(written, fcntl.LOCK_EX)
        walk(server.url, "shell.nothingOutlastsItsSnapshot", file=str(file), next=str(later))


def test_damage_is_told_once(heapwhy, files, tmp_path):
    (tmp_path / "cut").write_bytes(files[1].read_bytes() + files[1].read_bytes()[:1000])
    with viewing(heapwhy, files[0], tmp_path / "cut") as server:
        walk(server.url, "shell.damageIsToldOnce")


def test_the_theme(server):
    walk(server.url, "shell.followsTheSystemsThemeUntilOneIsChosen")


def test_sql(server):
    walk(server.url, "sql.queries")

"""`watch` without a target, and what `--listen` serves. Each such watch runs on a node of its own: see nodes.py."""

import contextlib
import copy
import gzip
import itertools
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.parse
from pathlib import Path

import pytest

import processes
from gluttons import LOAVES, MIB, NO_GC_LIMIT, Container, await_kill, line_of, unique_glutton
from harness import target_dll, wait_until
from isolation import NOBODY, need_root
from nodes import Node, Watch, get, prometheus_tool
from profile_tools import pprof_top
from recordings import PATIENCE, recording

BAKE, BORROW = "Glutton.Pantry.Bake", "Glutton.Pantry.Borrow"
RECORD = {"HEAPWHY_WATCH": "record"}


@pytest.fixture
def node(start, heapwhy):
    return Node(start, heapwhy)


@pytest.fixture
def group(node, newest):
    with contextlib.closing(Container(node.start, newest, 256)) as group:
        yield group


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "kept"


@pytest.fixture(autouse=True)
def no_copies_in_home(monkeypatch, tmp_path):
    """pprof keeps each profile that it fetches."""
    monkeypatch.setenv("PPROF_TMPDIR", str(tmp_path))


@contextlib.contextmanager
def prometheus(folder, watch, token_file):
    """A real one that scrapes WATCH. It gives a function that answers a query with the labels and value of each row."""
    scrape = {
        "job_name": "heapwhy",
        "authorization": {"credentials_file": str(token_file)},
        "static_configs": [{"targets": [watch.url.removeprefix("http://")]}],
    }
    (folder / "prometheus.yml").write_text(
        json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]})
    )
    command = [prometheus_tool("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    log = folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen([*command, "--web.listen-address=127.0.0.1:0"], cwd=folder, stderr=output)
    try:
        address = wait_until(lambda: re.search(r'"Listening on" address=(\S+)\n', log.read_text()), "a port", PATIENCE)

        def query(text):
            status, body = get(f"http://{address[1]}/api/v1/query?{urllib.parse.urlencode({'query': text})}")
            rows = json.loads(body)["data"]["result"] if status == 200 else []
            return [(row["metric"], float(row["value"][1])) for row in rows]

        yield query
    finally:
        server.kill()
        server.wait()


def profile(watch, path):
    """Cumulative bytes by function, as pprof fetches and reads them."""
    return {name: total for name, (_, total) in pprof_top(f"{watch.url}{path}", "-unit=B").items()}


def has_agent(target):
    return "heapwhy-agent" in processes.read(f"/proc/{target.pid}/maps")


def test_follows_all_and_loads_nothing(node, group, newest, folder):
    first, second = group.glutton(), group.glutton()
    shy = node.start("glutton", newest, env={"HEAPWHY_WATCH": "off"})
    with node.watch("--dir", folder, "--recorders", 0) as watch:
        watch.until("gc_connected", lambda count: count == 2)
        late = node.start("glutton", newest, env={"DOTNET_EnableDiagnostics": "0"})
        watch.until("gc_heap_bytes", pid=first.inner)  # the runtime counts allocations from its first report on
        assert first.ask("take large 40") == "taken"
        watch.until("gc_collections_total", pid=first.inner, generation="gen2")
        watch.until("gc_allocated_bytes_total", lambda size: size > 30 * MIB, pid=first.inner)
        watch.until("gc_heap_bytes", lambda size: size > 46 * MIB, pid=first.inner)
        watch.err.expect(rf"warning: the GCs of glutton \(pid {late.inner}\) .*DOTNET_EnableDiagnostics=0")
        metrics = watch.metrics()

        pids = {int(labels["pid"]) for labels, _ in metrics.find("process_info", runtime=newest.version)}
        assert pids == {first.inner, second.inner, late.inner} and metrics.sum("processes") == 3
        for target in first, late:
            resident = int(processes.status(target.pid)["VmRSS"].split()[0]) * 1024
            assert metrics.sum("process_resident_bytes", pid=target.inner) == pytest.approx(resident, rel=0.15)
        assert metrics.sum("gc_pause_seconds_total", pid=first.inner) > 0
        assert not metrics.find("gc_collections_total", pid=late.inner), "what is unknown is not 0"
        assert metrics.sum("gc_limit_bytes", pid=first.inner) == 0xC0000000
        container = {"container_id": group.container_id}
        assert metrics.sum("container_limit_bytes", **container) == group.limit, "once for both processes"
        assert metrics.sum("container_memory_bytes", **container) == pytest.approx(group.used(), rel=0.15)
        assert metrics.sum("container_memory_bytes", part="other_processes", **container) > 8 * MIB

        second.send("exit 0")
        metrics = watch.until("process_ends_total", name="glutton", cause="other")
        assert not metrics.find("process_info", pid=second.inner)
        watch.end()
    assert "Followed 3 processes, and recorded none" in watch.out.text and not list(folder.iterdir())
    assert not any(has_agent(target) for target in (first, shy, late))


def test_prometheus_scrapes_any_name(node, newest, tmp_path, folder):
    name = 'a"b\\n} 1\n\x1b[2J\udcff'
    for extension in ".dll", ".runtimeconfig.json":
        shutil.copy(target_dll("glutton").with_suffix(extension), tmp_path / f"app{extension}")
    # The runtime never sees its first word.
    rename = ["bash", "-c", 'exec -a "$0" "$@"', name]
    target = node.start(tmp_path / "app.dll", newest, wrap=rename)
    token = tmp_path / "token"
    token.write_text("sesame\n")
    with node.watch("--dir", folder, "--recorders", 0, "--token-file", token) as watch:
        with prometheus(tmp_path, watch, token) as query:
            [(labels, heap)] = wait_until(lambda: query("heapwhy_gc_heap_bytes"), "it has scraped", PATIENCE)
            wait_until(lambda: query("up == 1"), "a scrape has been in time", PATIENCE)
        assert labels["name"] == 'a"b\\n} 1\\x0a\\x1b[2J\\xff' and int(labels["pid"]) == target.inner
        assert heap > 8_000_000
        for header in {}, {"Authorization": "Bearer sesam"}, {"Authorization": "Bearer sesamE"}:
            status, body = get(f"{watch.url}/metrics", header)
            assert status == 403 and b"--token-file" in body
        watch.end()
    assert "\x1b" not in watch.err.text + watch.out.text


@pytest.mark.sanitized
def test_a_process_that_grows_gets_a_recorder(heapwhy, node, group, newest, folder):
    steady, leaking = node.start("glutton", newest), group.glutton()
    group.limit_file.write_text(str(2048 * MIB))
    with node.watch("--dir", folder) as watch:
        watch.until("processes", lambda count: count == 2)
        status, body = get(f"{watch.url}/debug/pprof/heap?pid={steady.inner}")
        assert status == 404 and b"HEAPWHY_WATCH=record" in body
        assert profile(watch, "/debug/pprof/heap") == {}

        assert leaking.ask("flood large 12") == "flooding"
        metrics = watch.until("time_to_limit_seconds", pid=leaking.inner, limit="container")
        rate = metrics.sum("growth_bytes_per_second", pid=leaking.inner, of="container")
        room = (
            2048 * MIB
            - metrics.sum("container_memory_bytes")
            + metrics.sum("container_memory_bytes", part="page_cache")
        )
        assert metrics.sum("time_to_limit_seconds", limit="container") == pytest.approx(room / rate, rel=0.1)
        assert not metrics.find("time_to_limit_seconds", pid=steady.inner)

        file = watch.file_of(leaking)
        path = f"/debug/pprof/heap?container_id={group.container_id[:12]}"
        wait_until(lambda: profile(watch, path).get(BAKE, 0) > 4 * MIB, "the leak shows", PATIENCE)
        assert [int(labels["pid"]) for labels, on in watch.metrics().find("process_recorded") if on] == [leaking.inner]
        watch.end()
    assert not has_agent(steady) and list(folder.iterdir()) == [file]
    frame = heapwhy.json("stacks", file)["stacks"][0]["frames"][0]
    assert (frame["function"], frame["line"]) == (BAKE, line_of("large"))


def test_profiles_tell_processes_and_kinds_apart(node, newest, folder, tmp_path):
    baker, borrower = node.start("glutton", newest, env=RECORD), node.start("glutton", newest, env=RECORD)
    with node.watch("--dir", folder) as watch:
        watch.until("process_recorded", lambda count: count == 2)
        assert baker.ask("take large 40") == borrower.ask("take native 30") == "taken"
        file = tmp_path / "profile"

        def has_both():
            file.write_bytes(get(f"{watch.url}/debug/pprof/allocs")[1])
            both = [pprof_top(file, "-unit=B", f"-sample_index={cost}_space") for cost in ("alloc", "inuse")]
            return all(s.get(BAKE, (0, 0))[1] > 32 * MIB and s.get(BORROW, (0, 0))[1] > 24 * MIB for s in both)

        wait_until(has_both, "both have reported", PATIENCE)
        live = pprof_top(file, "-unit=B", "-sample_index=inuse_space")
        assert [live[BAKE][1], live["System.Byte[]"][0]] == pytest.approx([40 * MIB] * 2, rel=0.25)
        assert live[BORROW][1] == pytest.approx(30 * MIB, rel=0.25)
        for label, present, absent in (f"pid=^{baker.inner}$", BAKE, BORROW), ("kind=malloc", BORROW, BAKE):
            sizes = pprof_top(file, "-unit=B", f"-tagfocus={label}")
            assert sizes[present][1] > 20 * MIB > sizes.get(absent, (0, 0))[1]
        for query, present, absent in (f"pid={borrower.inner}", BORROW, BAKE), ("kind=managed", BAKE, BORROW):
            sizes = profile(watch, f"/debug/pprof/heap?{query}")
            assert sizes[present] > 20 * MIB > sizes.get(absent, 0)
        watch.end()


def test_snapshots_give_the_ledger_and_no_contents(heapwhy, node, newest, folder):
    secret = "correct-horse-battery"
    targets = [node.start("glutton", newest, secret, env={"PASSWORD": secret, **env}) for env in (RECORD, {})]
    with node.watch("--dir", folder) as watch:
        recorded = watch.file_of(targets[0])
        watch.until("gc_heap_bytes", pid=targets[1].inner)
        os.kill(watch.pid, signal.SIGUSR1)
        for target in targets:
            metrics = watch.until("ledger_bytes", pid=target.inner)
        status, body = get(f"{watch.url}/debug/pprof/heap")
        assert status == 200 and secret not in metrics.text and secret.encode() not in gzip.decompress(body)
        for path in f"/{recorded.name}", f"/..{recorded}", "/api/heap", "/debug/pprof/":
            assert get(f"{watch.url}{path}")[0] == 404
        watch.end()
    [visit] = set(folder.iterdir()) - {recorded}
    for target, file in zip(targets, (recorded, visit), strict=True):
        served = {labels["row"]: size for labels, size in metrics.find("ledger_bytes", pid=target.inner) if size}
        rows = heapwhy.json("memory", f"{file}:1", "--top", 0)["rows"]
        assert served == {row["name"]: row["resident"] for row in rows if row["resident"]}
    assert metrics.sum("snapshots_total") == 2 and not has_agent(targets[1])
    subprocess.run([prometheus_tool("promtool"), "check", "metrics"], input=metrics.text.encode(), check=True)


def test_a_kill_without_a_recorder_leaves_an_answer(heapwhy, node, group, folder):
    target = group.glutton()
    with node.watch("--dir", folder, "--recorders", 0, "--snapshot-at", "60%", "--json") as watch:
        assert watch.until("processes").find("process_ends_total", cause="oom-kill") != []
        group.fill(target, "large", 0.62)
        watch.until("snapshots_total")
        group.fill(target, "large", 0.9)
        watch.until("container_working_set_bytes", lambda size: size > 0.85 * group.limit)
        target.send("flood large 80")
        await_kill(target)
        watch.until("process_ends_total", cause="oom-kill")
        command = shlex.split(watch.err.expect("Next: heapwhy (.*)")[1])
        watch.end()
    finding = heapwhy.json(*command)["findings"][0]
    assert (finding["kind"], finding["certainty"], finding["path"]["root"]) == ("oom-kill", "certain", LOAVES)
    assert [row["file"] for row in json.loads(watch.out.text)["recordings"] if row["out_of_memory"]] == command[1:]


def test_a_lone_process_is_recorded_until_another_needs_it_more(node, newest, folder):
    folder.mkdir()
    stale, named = (folder / f"Other-1-20260101-000000{kind}.watch.heapwhy" for kind in (".all", ""))
    for file in stale, named:
        file.write_bytes(bytes(4 * MIB))
    lone = node.start("glutton", newest)
    with node.watch("--dir", folder, "--recorders", 1, "--max-size", "4M") as watch:
        files = {watch.file_of(lone)}
        files.add(watch.file_of(node.start("glutton", newest, env=RECORD)))
        assert watch.until("process_recorded").sum("process_recorded", pid=lone.inner) == 0
        watch.end()
    assert watch.err.lines(rf"the recording of glutton \(pid {lone.inner}\) ends, since another")
    assert set(folder.iterdir()) == {named, *files}


def test_named_targets_are_served_too(heapwhy, start, newest, folder, tmp_path):
    dll = unique_glutton(tmp_path)  # or the watch would take another test's process for a restart
    target, _ = start(dll, newest), start(dll, newest, "bystander")
    with recording(heapwhy, "watch", target.pid, "--dir", folder, "--listen", "0") as running:
        watch = Watch(running, running.process.pid)
        assert [int(labels["pid"]) for labels, _ in watch.until("process_recorded").find("process_info")] == [
            target.pid
        ]
        assert get(f"{watch.url}/debug/pprof/heap?pid={target.pid}")[0] == 200
        for query, advice in ("seconds=5", "-base"), ("x=1", "takes name"), ("kind=cpu", "malloc"), ("pid=", "value"):
            status, body = get(f"{watch.url}/debug/pprof/heap?{query}")
            assert status == 400 and advice in body.decode()
        assert b"\x1b" not in get(f"{watch.url}/debug/pprof/heap?%1b=1")[1]
        assert get(f"{watch.url}/debug/pprof/heap?pid=1")[0] == 404
        for header in {"Host": "rebound.example"}, {"Origin": watch.url}:
            assert get(f"{watch.url}/metrics", header)[0] == 403
        assert get(f"{watch.url}/metrics", method="POST")[0] in (405, 501)
        with socket.create_connection(("127.0.0.1", int(watch.url.rpartition(":")[2]))) as impatient:
            impatient.sendall(b"GET /debug/pprof/heap HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert get(f"{watch.url}/debug/pprof/allocs")[0] == 200
        heapwhy.fails("watch", "absent", "--listen", watch.url.removeprefix("http://"), says="in use", advises="port")
        target.send("exit 0")
        assert watch.until("process_ends_total").sum("processes") == 0
        watch.end()


def test_mistakes(heapwhy, node, tmp_path):
    for words in (
        ["absent", "--record-all"],
        ["absent", "--recorders", 1],
        ["absent", "--interval", "1s"],
        ["--record-all", "--recorders", 0],
        ["--recorders", 5000],
        ["--interval", "1ms"],
        ["--token-file", "token"],
        ["--listen", "somewhere"],
    ):
        heapwhy.run("watch", *words, status=2, wrap=node.wrap)
    token = tmp_path / "token"
    heapwhy.fails("watch", "--listen", 0, "--token-file", token, says="No such", advises="readable", wrap=node.wrap)
    for text in "", "\n", "two words", "x" * 5000:
        token.write_text(text)
        heapwhy.fails("watch", "--listen", 0, "--token-file", token, says="token", advises="one word", wrap=node.wrap)
    with node.watch() as watch:
        watch.err.expect("waiting for a .NET process")
        watch.end()
    assert "Nothing was recorded" in watch.out.text


@pytest.mark.slow
@pytest.mark.every_runtime
def test_each_runtime_reports_beside_a_recorder_and_after_it(heapwhy, node, runtime, folder, tmp_path):
    target = node.start("glutton", runtime)
    with node.watch("--dir", folder, "--recorders", 0) as watch:
        watch.until("gc_heap_bytes")
        heapwhy.run("attach", target.inner, "--duration", "2s", "-o", tmp_path / "other", wrap=node.wrap)
        assert target.ask("take large 60") == "taken"
        watch.until("gc_collections_total")
        metrics = watch.until("gc_heap_bytes", lambda size: size > 66 * MIB)
        assert metrics.sum("gc_generation_bytes", generation="loh") > 0 and metrics.sum("gc_committed_bytes") > 0
        watch.end()
    target.send("exit 7")
    assert target.process.wait(PATIENCE) == 7


@pytest.mark.slow
def test_a_script_that_becomes_the_app_late(node, newest, folder):
    with node.watch("--dir", folder, "--recorders", 0) as watch:
        target = node.start("glutton", newest, wrap=["sh", "-c", 'sleep 12 && exec "$@"', "sh"])
        watch.until("process_info", pid=target.inner)
        watch.end()


@pytest.mark.slow
def test_the_gc_limit_is_told_from_a_kill(heapwhy, node, group, folder):
    target = group.glutton(env={})
    with node.watch("--dir", folder, "--recorders", 0, interval="1s") as watch:
        watch.until("gc_heap_bytes")
        assert target.ask("flood large 10") == "flooding"
        watch.until("time_to_limit_seconds", limit="gc_heap")
        watch.until("process_ends_total", cause="gc-hard-limit")
        watch.end()
    [file] = folder.iterdir()
    assert heapwhy.json("why", file)["findings"][0]["kind"] == "gc-hard-limit"


@pytest.mark.slow
def test_a_leap_gets_a_recorder_between_readings(heapwhy, node, group, newest, folder):
    node.start("glutton", newest)
    target = group.glutton()
    with node.watch("--dir", folder, interval="5m") as watch:
        watch.until("processes", lambda count: count == 2)
        group.fill(target, "large", 0.6)
        file = watch.file_of(target)
        target.send("flood large 20")
        watch.until("process_ends_total", cause="oom-kill")
        watch.end()
    finding = heapwhy.json("why", file)["findings"][0]
    assert (finding["kind"], finding["own_frame"]["line"]) == ("oom-kill", line_of("large"))


@pytest.mark.slow
def test_a_recorder_ticks_rarely_until_memory_gets_short(heapwhy, node, group, folder):
    target = group.glutton(env={**RECORD, **NO_GC_LIMIT})
    with node.watch("--dir", folder) as watch:
        file = watch.file_of(target)

        def last_gaps():
            time.sleep(0.5)
            seconds = [tick["seconds"] for tick in heapwhy.json("timeline", file, "--top", 0)["ticks"]]
            return [round(later - earlier) for earlier, later in itertools.pairwise(seconds)][-2:]

        wait_until(lambda: last_gaps() == [5, 5], "ticks are 5 s apart", PATIENCE)
        group.fill(target, "large", 0.6)
        wait_until(lambda: last_gaps() == [1, 1], "ticks are a second apart", PATIENCE)
        target.send("flood large 20")
        watch.until("process_ends_total", cause="oom-kill")
        watch.end()
    finding = heapwhy.json("why", file)["findings"][0]
    assert (finding["kind"], finding["own_frame"]["line"]) == ("oom-kill", line_of("large"))


@pytest.mark.slow
def test_a_full_container_gets_no_agent(node, group, folder):
    target = group.glutton(env={**RECORD, **NO_GC_LIMIT})
    group.fill(target, "native", 0.92)
    with node.watch("--dir", folder) as watch:
        watch.err.expect("warning: .* gets no recorder")
        assert not has_agent(target)
        group.limit_file.write_text(str(2 * group.limit))
        watch.file_of(target)
        watch.end()


@pytest.mark.slow
def test_a_recorder_goes_when_the_growth_has(node, newest, folder):
    lone = node.start("glutton", newest)
    with node.watch("--dir", folder, interval="100ms") as watch:
        watch.file_of(lone)
        node.start("glutton", newest)
        watch.err.expect(rf"the recording of glutton \(pid {lone.inner}\) ends, since it does not grow")
        watch.until("process_recorded", lambda count: count == 0)
        watch.end()


@pytest.mark.slow
def test_a_stopped_watch_holds_up_no_exit(node, newest, folder):
    staying, leaving = node.start("glutton", newest), node.start("glutton", newest, env={"DOTNET_GCgen0size": "40000"})
    with node.watch("--dir", folder, "--recorders", 0) as watch:
        watch.until("gc_connected", lambda count: count == 2)
        os.kill(watch.pid, signal.SIGSTOP)
        assert leaving.ask("take small 200") == "taken"
        leaving.send("exit 7")
        assert leaving.process.wait(PATIENCE) == 7
        for pid in watch.pid, watch.running.process.pid:  # nsenter stops with its child
            os.kill(pid, signal.SIGCONT)
        assert staying.ask("take large 40") == "taken"
        watch.until("gc_heap_bytes", lambda size: size > 46 * MIB, pid=staying.inner)
        watch.end()


@pytest.mark.slow
def test_counts_what_it_may_not_see(heapwhy, node, newest):
    need_root("be another user")
    node.start("glutton", newest)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o777)
        node.heapwhy = copy.copy(heapwhy)
        node.heapwhy.executable = Path(shutil.copy(heapwhy.executable, folder))
        as_nobody = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        with node.watch("--dir", folder, wrap=as_nobody) as watch:
            assert watch.until("processes_hidden").sum("processes") == 0
            watch.err.expect("warning: another user runs 1 .*sudo")
            watch.end()

"""The Heap and Compare pages of `view`, in Chromium."""

import http.client
import shutil
import signal
import time

from browser import viewing, walk
from harness import make_core, target_dll
from recordings import recording

# Each replaces a name in the roots target's metadata that is at least as long.
HOSTILE_TYPES = {"InInheritedField": "</script>Evil", "InExplicitLayoutField": "<img src=x onerror=a>"}


def dump_workforce(start, runtime, folder):
    target = start("workforce", runtime)
    target.ask("400")  # so that reading and writing a line is no part of the growth
    before = make_core(target, "heap", folder / "before.core")
    target.ask("600")
    after = make_core(target, "heap", folder / "after.core")
    target.stop()
    return before, after


def snapshot_web_service(heapwhy, start, runtime, folder):
    target = start("webapi", runtime)
    connection = http.client.HTTPConnection("127.0.0.1", int(target.ready[1]), timeout=60)
    files = []
    for name, requests in ("before", 20), ("after", 300):
        for route in ["/memory-leak", "/products"] * requests:
            connection.request("GET", route)
            assert connection.getresponse().read()
        files.append(heapwhy.snapshot(target.pid, folder / f"{name}.heapwhy"))
    connection.close()
    target.stop()
    return files


def record_proxies(heapwhy, start, runtime, folder):
    file = folder / "proxies.heapwhy"
    target = start("proxies", runtime, "unclosed")
    with recording(heapwhy, "attach", target.pid, "--track-objects", "-o", file) as attached:
        attached.begun()
        for number in 1, 2, 3:
            time.sleep(1)
            attached.snapshot(number)
        attached.end(signal.SIGTERM)
    target.stop()
    return file


def snapshot_hostile_names(heapwhy, start, runtime, folder):
    original = target_dll("roots")
    dll = shutil.copytree(original.parent, folder / "hostile") / original.name
    image = dll.read_bytes()
    for old, new in HOSTILE_TYPES.items():
        assert len(new) <= len(old) and f"\0{old}\0".encode() in image
        image = image.replace(f"\0{old}\0".encode(), b"\0" + new.encode().ljust(len(old) + 1, b"\0"))
    dll.write_bytes(image)
    return heapwhy.snapshot(start(dll, runtime).pid, folder / "hostile.heapwhy")


def record_workforce(heapwhy, runtime, folder):
    file = folder / "workforce.heapwhy"
    with recording(heapwhy, "run", "--exact", "-o", file, "--", runtime.dotnet, target_dll("workforce")) as run:
        run.app_pid()
        run.snapshot(1)
        run.end(signal.SIGTERM, status=128 + signal.SIGTERM)
    return file


def test_two_cores_show_what_holds_the_new_strings(heapwhy, start, newest, tmp_path):
    with viewing(heapwhy, *dump_workforce(start, newest, tmp_path)) as server:
        walk(server.url, "heap.twoCores")


def test_a_web_service_leads_to_its_dictionary(heapwhy, start, newest, tmp_path):
    with viewing(heapwhy, *snapshot_web_service(heapwhy, start, newest, tmp_path)) as server:
        walk(server.url, "heap.webService")


def test_new_and_surviving_proxies_own_the_sockets(heapwhy, start, newest, tmp_path):
    file = record_proxies(heapwhy, start, newest, tmp_path)
    proxies = heapwhy.json("diff", f"{file}:1", file, "--type", "StockProxy")
    with viewing(heapwhy, file) as server:
        walk(server.url, "heap.proxies", new=proxies["new"], survived=proxies["survived"])


def test_references_lead_to_an_object_and_its_stack(heapwhy, newest, tmp_path):
    with viewing(heapwhy, record_workforce(heapwhy, newest, tmp_path)) as server:
        walk(server.url, "heap.referencesAndObjects")


def test_hostile_names_stay_text_also_in_a_heap_without_fields(heapwhy, start, newest, tmp_path):
    file = snapshot_hostile_names(heapwhy, start, newest, tmp_path)
    heapwhy.run("export", file, "--format", "gcdump", "-o", tmp_path / "bare.gcdump")
    with viewing(heapwhy, tmp_path / "bare.gcdump", file) as server:
        walk(server.url, "heap.hostileNames", types=list(HOSTILE_TYPES.values()))

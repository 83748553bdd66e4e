"""`paths`, two whole investigations that end in it, and the table of library types that it folds by."""

import csv
import http.client
import io
import re
import subprocess

import pytest

import oracle
from harness import REPO, make_core

STRING_SIZE = 10_024  # of 5,000 characters


def shown_steps(path):
    return [(step["type"], step["field"]) for step in path["steps"] if not step["folded"]]


def test_two_cores_show_what_holds_the_new_strings(start, runtime, heapwhy, tmp_path):
    target = start("workforce", runtime)
    target.ask("400")  # so that reading and writing a line is no part of the growth
    before = make_core(target, "full", tmp_path / "before.core")
    assert target.ask("600") == "done"
    after = make_core(target, "full", tmp_path / "after.core")
    target.stop()

    grown = heapwhy.json("diff", before, after)["rows"][0]
    assert (grown["name"], grown["count_change"]) == ("System.String", 600)

    paths = heapwhy.json("paths", after, "--type", "String", "--baseline", before)["paths"]
    assert sorted(shown_steps(path)[-2] for path in paths) == [
        ("Staffing.Employee", "Biography"),
        ("Staffing.PersonName", "Family"),
        ("Staffing.PersonName", "Given"),
    ]
    for path in paths:
        assert (path["root"], path["count"], path["bytes"]) == ("static Staffing.Program.Staff", 200, 200 * STRING_SIZE)

    finding, waste = heapwhy.json("why", before, after)["findings"]
    assert waste["kind"] == "duplicate-strings"
    assert finding["holder"] == "Staffing.Workforce<Staffing.Employee>._members"
    assert (finding["path"]["root"], finding["path"]["count"]) == ("static Staffing.Program.Staff", 600)
    assert "bytes_per_second" not in finding

    for core, employees in (before, 400), (after, 600):
        heapwhy.run("export", core, "--format", "gcdump", "-o", tmp_path / "staff.gcdump")
        nodes = oracle.read_gcdump(tmp_path / "staff.gcdump")["nodes"]
        assert sum(node["type"] == "Staffing.Employee" for node in nodes) == employees


def test_two_snapshots_of_a_web_service_lead_to_its_dictionary(start, runtime, heapwhy, tmp_path):
    target = start("webapi", runtime)
    connection = http.client.HTTPConnection("127.0.0.1", int(target.ready[1]), timeout=60)

    def load(requests):
        for route in ["/memory-leak", "/products"] * requests:
            connection.request("GET", route)
            response = connection.getresponse()
            assert (response.status, bool(response.read())) == (200, True)

    load(20)
    before = heapwhy.snapshot(target.pid, tmp_path / "before")
    load(300)
    after = heapwhy.snapshot(target.pid, tmp_path / "after")
    connection.close()

    assert heapwhy.json("diff", before, after)["rows"][0]["name"] == "System.Byte[]"
    assert "System.Byte[]" in heapwhy.run("refs", after, "--type", "WebApi.Report").stdout
    path = heapwhy.json("paths", after, "--type", "Byte[]", "--baseline", before)["paths"][0]
    assert (path["count"], path["bytes"]) == (300, 300 * 10_024)
    assert shown_steps(path)[-4:] == [
        ("WebApi.ReportService", "_reports"),
        ("System.Collections.Concurrent.ConcurrentDictionary<System.Guid, System.Object>", "_tables"),
        ("WebApi.Report", "Content"),
        ("System.Byte[]", None),
    ]
    assert heapwhy.json("why", before, after)["findings"][0]["holder"] == "WebApi.ReportService._reports"


@pytest.mark.sanitized
def test_text_and_csv(start, newest, heapwhy, tmp_path):
    file = heapwhy.snapshot(start("workforce", newest).pid, tmp_path / "staff")
    assert heapwhy.run("paths", file, "--type", "PersonName").stdout.splitlines()[1:] == [
        "PersonName: 400 live objects of 12.5 KiB, on 1 path.",
        "",
        "12.5 KiB in 400 objects (100%)",
        "  static Staffing.Program.Staff",
        "  -> Workforce<Employee>._members",
        "  -> List<Employee> [*]",
        "  -> Staffing.Employee.Name",
        "  -> Staffing.PersonName",
    ]
    text = heapwhy.run("paths", file, "--type", "String", "--csv", "--top", "1").stdout
    assert list(csv.DictReader(io.StringIO(text))) == [
        {
            "count": "2500",
            "bytes": str(2500 * STRING_SIZE),
            "root": "static Staffing.Program.Handbook",
            "path": "Dictionary<Int32, String> [*].value -> System.String",
        }
    ]
    assert heapwhy.json("paths", file, "--type", "String", "--baseline", file)["paths"] == []
    assert "PersonName" in heapwhy.run("paths", file, "--type", "PersonNmae", status=1).stderr


def test_a_list_of_ten_million_is_one_path(start, newest, heapwhy):
    paths = heapwhy.json("paths", start("longlist", newest).pid, "--type", "LongList.????")["paths"]
    assert [(path["count"], shown_steps(path)) for path in paths] == [
        (10_000_000, [("LongList.Node", None)]),
        (1, [("LongList.Node", "Next"), ("LongList.Tail", None)]),
    ]


def known_rows():
    """The rows of the table in known_types.c: each type's name, and the fields that it lists."""
    source = subprocess.check_output(["cc", "-E", "-P", "-Isrc", "src/model/known_types.c"], cwd=REPO, text=True)
    table = re.search(r"table\[\] = \{(.*?)\n\};", source, re.DOTALL)[1]
    rows = {}
    for row in re.findall(r"\{(.*?)\}", re.sub(r'"\s+"', "", table), re.DOTALL):
        name, *lists = re.findall(r'"(.*?)"', row)
        rows[name] = " ".join(lists).split()
    return rows


@pytest.fixture(scope="module")
def library(runtime, start_shared, heapwhy, shared_path):
    """The target with one collection of each kind, and snapshots of it with 500 elements in each and with 1,500."""
    target = start_shared("leaks", runtime, "library")
    before = heapwhy.snapshot(target.pid, shared_path / "before")
    assert target.ask("fill") == "filled"
    yield target, before, heapwhy.snapshot(target.pid, shared_path / "after")
    target.stop()


def test_every_known_field_is_in_the_runtime(library):
    target, _, _ = library
    rows = known_rows()
    assert len(rows) > 50
    missing = set()
    for name, fields in rows.items():
        # An array's row is about its elements.
        actual = target.ask(f"fields {name.removesuffix('[]')}").split()
        if actual == ["absent"]:
            missing.add(name)
        else:
            missing |= {f"{name}.{field}" for field in fields if field.removeprefix("[].") not in actual}
    too_new = {"System.Collections.Generic.OrderedDictionary"} if target.runtime.major < 9 else set()
    renamed = {f"System.Buffers.{'Shared' if target.runtime.major < 8 else 'TlsOverPerCoreLockedStacks'}ArrayPool"}
    # The arrays of its threads have had three names.
    thread_arrays = {name for name in rows if name.endswith("ThreadLocalArray[]")}
    assert len(thread_arrays - missing) == 1
    missing -= thread_arrays
    # The target does not load ASP.NET Core. These rows name no fields.
    kestrels = {name for name in rows if re.search("MemoryPool|SenderPool|Pipelines", name)}
    gone = {"System.Runtime.CompilerServices.GCHeapHash"} if target.runtime.major > 6 else set()
    assert missing - kestrels == too_new | renamed | gone


def test_every_known_collection_is_one_step(library, heapwhy):
    target, _, after = library
    paths = heapwhy.json("paths", after, "--type", "Leaks.Element", "--top", "0")["paths"]
    counts = {}
    for path in paths:
        name = path["root"].removeprefix("static Leaks.Library.")
        assert (name, len(shown_steps(path))) == (name, 2)
        counts[name] = counts.get(name, 0) + path["count"]
    assert counts.pop("ThreadLocal") == 1
    assert counts == dict.fromkeys(counts, 1500)
    assert len(counts) == (34 if target.runtime.major >= 9 else 33)


def test_every_known_collection_is_blamed_for_its_growth(library, heapwhy):
    _, before, after = library
    findings = {f["holder"]: f for f in heapwhy.json("why", before, after, "--top", "0")["findings"]}
    paths = heapwhy.json("paths", after, "--type", "Leaks.Element", "--top", "0")["paths"]
    buffers = {"StringBuilder": 80_000, "MemoryStream": 40_000, "ArrayBufferWriter": 40_000}
    buffers = {f"static Leaks.Library.{name}": growth for name, growth in buffers.items()}
    assert set(findings) == {path["root"] for path in paths if path["count"] > 1} | set(buffers)
    assert {holder: findings[holder]["bytes_change"] for holder in buffers} == buffers

"""`export --format gcdump`, checked by PerfView's reader and by `dotnet-gcdump report`."""

import collections
import re
import shutil
import subprocess

import pytest

import oracle
from harness import REPO, fetch

SAMPLE = REPO / "tests/fixtures/format-1.heapwhy"


def export(heapwhy, source, file, **options):
    return heapwhy.json("export", source, "--format", "gcdump", "-o", file, **options)


def label(node):
    return node["address"] or node["type"]


@pytest.mark.sanitized
def test_the_sample_arrives_exactly(heapwhy, tmp_path):
    file = tmp_path / "sample"
    answer = export(heapwhy, SAMPLE, file)
    assert answer == {"file": str(file), "objects": 6, "bytes": 800184, "warnings": ["one stack could not be read"]}

    dump = oracle.read_gcdump(file)
    nodes, root = dump.pop("nodes"), dump.pop("root")
    assert dump == {
        "process": "Shop.Api",
        "pid": 4242,
        "time": "2023-11-14T22:23:20",
        "tool": "heapwhy",
        "log": "Warning: one stack could not be read.",
        "bytes": 800184,
    }
    first, second, text, orders = 0x7E0000000008, 0x7E0000000028, 0x7E0000000968, 0x7E0010000020
    numbers, plain = 0x7E0020000000, 0x7E0020000028
    assert [(node["address"], node["type"], node["module"], node["size"]) for node in nodes if node["size"]] == [
        (first, "Shop.Order", "Shop.dll", 32),
        (second, "Shop.Order", "Shop.dll", 32),
        (text, "System.String", "System.Private.CoreLib.dll", 32),
        (orders, "Shop.Order[]", "Shop.dll", 800024),
        (numbers, "System.Int32[]", "System.Private.CoreLib.dll", 40),
        (plain, "System.Object", "System.Private.CoreLib.dll", 24),
    ]
    assert label(nodes[root]) == "[.NET Roots]"
    assert {label(node): [label(nodes[i]) for i in node["children"]] for node in nodes if node["children"]} == {
        "[.NET Roots]": ["[static vars]", "[thread static vars]", "[other roots]", "[local vars]"],
        "[static vars]": ["[static var Shop.Orders]"],
        "[static var Shop.Orders]": [orders],
        "[thread static vars]": ["[thread static var Shop.Current]"],
        "[thread static var Shop.Current]": [first],
        "[other roots]": ["[strong handle]", "[finalization queue]", "[runtime data]", "[thread stack (conservative)]"],
        "[strong handle]": [second, text],
        "[finalization queue]": [first],
        "[runtime data]": [text],
        "[thread stack (conservative)]": [second],
        "[local vars]": ["[local in Shop.Main]"],
        "[local in Shop.Main]": [numbers],
        first: [text, plain],
        second: [text, numbers, first],
        orders: [second, first],
    }


@pytest.fixture(scope="module")
def shop(heapwhy, start_shared, newest, shared_path):
    """A recording of 2,000 customers, and its export."""
    target = start_shared("bigheap", newest, 2000 * 32)
    recording = heapwhy.snapshot(target.pid, shared_path / "shop.heapwhy")
    export(heapwhy, recording, shared_path / "shop.gcdump")
    return recording, shared_path / "shop.gcdump"


def test_a_real_heap_keeps_its_totals_and_its_holder(heapwhy, shop):
    recording, file = shop
    dump = oracle.read_gcdump(file)
    nodes = dump["nodes"]
    sizes = collections.defaultdict(list)
    for node in nodes:
        if node["address"]:
            sizes[node["type"]].append(node["size"])
    rows = heapwhy.rows(recording)
    assert {name: (len(each), sum(each)) for name, each in sizes.items()} == {
        name: (row["count"], row["bytes"]) for name, row in rows.items()
    }

    def reached_from(start):
        reached, pending = {start}, [start]
        while pending:
            new = set(nodes[pending.pop()]["children"]) - reached
            reached |= new
            pending += new
        return reached

    assert len(reached_from(dump["root"])) == len(nodes)
    holder = [node["type"] for node in nodes].index("[static var Shop.Customers]")
    held = collections.Counter(nodes[i]["type"] for i in reached_from(holder))
    assert (held["Customer"], held["Order"], held["Line"]) == (2000, 6000, 36000)


def test_dotnet_gcdump_reports_on_it(shop):
    command = [fetch("dotnet-gcdump") / "dotnet-gcdump", "report", shop[1]]
    report = subprocess.check_output(command, text=True, env={"DOTNET_ROOT": fetch("runtime", "8"), "LC_ALL": "C"})
    assert re.search(r"^ +32 +36,000  Line  \[bigheap.dll\]$", report, re.MULTILINE), report


def test_standard_output_gets_the_file_alone(heapwhy, tmp_path):
    export(heapwhy, SAMPLE, tmp_path / "file")
    with heapwhy.popen("export", SAMPLE, "--format", "gcdump", "-o", "-") as process:
        out, err = process.communicate()
    assert (process.returncode, out) == (0, (tmp_path / "file").read_bytes())
    assert b"Wrote 6 live objects" in err


@pytest.mark.parametrize("name", ["svg", "nettrace"])
def test_another_format_is_a_usage_error(heapwhy, tmp_path, name):
    result = heapwhy.run("export", SAMPLE, "--format", name, "-o", tmp_path / "out", status=2)
    assert f"--format cannot be '{name}'" in result.stderr
    assert "Choose gcdump, pprof, speedscope, chromium, folded or html." in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", ["", ":1"])
def test_the_source_is_never_replaced(heapwhy, tmp_path, suffix):
    source = shutil.copy(SAMPLE, tmp_path / "only.heapwhy")
    result = heapwhy.run("export", f"{source}{suffix}", "--format", "gcdump", "-o", source, status=2)
    assert "would replace the source" in result.stderr
    assert source.read_bytes() == SAMPLE.read_bytes()


def test_a_failure_keeps_the_older_file(heapwhy, tmp_path):
    cut, older = tmp_path / "cut.heapwhy", tmp_path / "older.gcdump"
    cut.write_bytes(SAMPLE.read_bytes()[:-1])
    older.write_text("older")
    result = heapwhy.run("export", cut, "--format", "gcdump", "-o", older, status=1)
    assert "holds no whole snapshot: it is cut short" in result.stderr
    assert older.read_text() == "older"

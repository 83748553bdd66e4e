"""heap, refs, objects, object and diff, on heaps whose contents the targets decide."""

import csv
import io
import itertools
import json
import re
import shutil
import subprocess
import unicodedata

import pytest

from harness import target_dll

CUSTOMERS = 1000  # bigheap makes one for every 32 objects
TEXT_BYTES = 10024  # a string of 5,000 characters
GROUPINGS = ["type", "namespace", "assembly", "generation", "dominator", "root"]
EVIL_NAMESPACE = "=A1"
EVIL_TYPES = {
    "InInheritedField": "\x1b[2J\x9b\nEvil",
    "InGenericBaseField": "\u202e\x7f\tEvil",
    "InNestedStructField": "'$(echo)`echo`Evil",
    "InExplicitLayoutField": 'say "a";@b Evil',
}


def capture(heapwhy, target, file):
    heapwhy.snapshot(target.pid, file)
    target.stop()
    return file


@pytest.fixture(scope="module")
def shop(heapwhy, start_shared, runtime, shared_path):
    return capture(heapwhy, start_shared("bigheap", runtime, 32 * CUSTOMERS), shared_path / f"shop{runtime.major}")


@pytest.fixture(scope="module")
def roots(heapwhy, start_shared, runtime, shared_path):
    return capture(heapwhy, start_shared("roots", runtime), shared_path / f"roots {runtime.major}")


@pytest.fixture(scope="module")
def hostile(heapwhy, start_shared, newest, shared_path):
    """The roots target, with names in its metadata that no compiler would accept."""
    original = target_dll("roots")
    dll = shutil.copytree(original.parent, shared_path / "hostile") / original.name
    image = dll.read_bytes()
    for old, new in {"Roots": EVIL_NAMESPACE, **EVIL_TYPES}.items():
        # Not as a tail of a longer name, and no longer than before, so that nothing else moves.
        assert len(new.encode()) <= len(old) and f"\0{old}\0".encode() in image
        image = image.replace(f"\0{old}\0".encode(), b"\0" + new.encode().ljust(len(old) + 1, b"\0"))
    dll.write_bytes(image)
    return capture(heapwhy, start_shared(dll, newest), shared_path / "it's hostile")


@pytest.fixture(scope="module")
def staff(heapwhy, start_shared, runtime, shared_path):
    """Snapshots with 400 and with 600 employees."""
    target = start_shared("workforce", runtime)
    assert target.ask("400") == "done"  # so that the console's own objects are in both
    before = heapwhy.snapshot(target.pid, shared_path / f"before{runtime.major}")
    assert target.ask("600") == "done"
    return before, capture(heapwhy, target, shared_path / f"after{runtime.major}")


def inspect(heapwhy, source, type_name, *args):
    """`object` on the instance of a type that retains the most."""
    address = heapwhy.json("objects", source, "--type", type_name)["rows"][0]["address"]
    return heapwhy.json("object", source, address, *args)


def below(rows, *names):
    """The row of a `refs` tree at the end of these names."""
    trail = []
    for row in rows:
        trail[row["depth"] :] = [row["name"]]
        if tuple(trail) == names:
            return row
    raise AssertionError(f"no row for {names}")


def test_heap_gives_exact_counts_and_retained_sizes(heapwhy, shop):
    rows = heapwhy.rows(shop)
    lines = 18 * CUSTOMERS
    # Products are shared, so a line retains only itself.
    assert rows["Line"] == {"name": "Line", "count": lines, "bytes": 32 * lines, "retained": 32 * lines}
    # A stale word on the stack may still point at the last line, which its array then does not retain.
    referrers = heapwhy.json("refs", shop, "--type", "Line", "--incoming", "--depth", "1")["rows"]
    on_stack = sum(row["referenced"] for row in referrers if row["kind"] == "root" and row["depth"] == 1)
    assert rows["Line[]"]["retained"] == rows["Line[]"]["bytes"] + rows["Line"]["bytes"] - on_stack
    assert (rows["Order"]["count"], rows["Customer"]["count"]) == (3 * CUSTOMERS, CUSTOMERS)
    owned = heapwhy.rows(shop, "--by", "dominator")
    assert rows["Order"]["retained"] == rows["Order"]["bytes"] + owned["Order"]["bytes"]
    assert rows["Customer"]["retained"] == rows["Customer"]["bytes"] + owned["Customer"]["retained"]


@pytest.mark.parametrize("by", GROUPINGS)
@pytest.mark.sanitized
def test_every_grouping_adds_up(heapwhy, shop, by):
    answer = heapwhy.json("heap", shop, "--by", by, "--top", "0")
    assert sum(row["count"] for row in answer["rows"]) == answer["objects"] == heapwhy.json("heap", shop)["objects"]
    assert sum(row["bytes"] for row in answer["rows"]) == answer["bytes"]
    assert all(row["retained"] <= answer["bytes"] for row in answer["rows"])
    home = {
        "type": ["Line"],
        "namespace": ["(global namespace)"],
        "assembly": ["bigheap"],
        "generation": ["gen1", "gen2"],
        "dominator": ["Order"],
        "root": ["static Shop.Customers"],
    }
    lines = heapwhy.rows(shop, "--by", by, "--type", "Line")
    assert sum(row["count"] for row in lines.values()) == 18 * CUSTOMERS
    assert next(iter(lines)) in home[by]


def test_top_and_sort(heapwhy, shop):
    everything = heapwhy.json("heap", shop, "--top", "0")["rows"]
    answer = heapwhy.json("heap", shop)
    assert answer["rows"] == everything[:20] and answer["rows_omitted"] == len(everything) - 20
    for key in ("bytes", "retained", "count"):
        shown = [row[key] for row in heapwhy.json("heap", shop, "--sort", key)["rows"]]
        assert shown == sorted((row[key] for row in everything), reverse=True)[:20]


def test_csv_has_the_rows_of_json(heapwhy, shop):
    for line in (["heap"], ["refs", "--type", "Order"], ["objects", "--type", "Customer"]):
        rows = heapwhy.json(*line, shop)["rows"]
        expected = [{key: "" if value is None else str(value) for key, value in row.items()} for row in rows]
        assert list(csv.DictReader(io.StringIO(heapwhy.run(*line, shop, "--csv").stdout))) == expected != []


def test_a_misspelled_type_gets_a_suggestion(heapwhy, shop):
    for command in ("heap", "refs", "objects"):
        assert "Did you mean Customer?" in heapwhy.run(command, shop, "--type", "Cutsomer", status=1).stderr


def test_dead_objects_are_apart_from_live_ones(heapwhy, roots):
    assert heapwhy.rows(roots, "--dead")["Roots.DeadGarbage"]["count"] == 100
    assert heapwhy.json("heap", roots, "--type", "Roots.Dead*")["objects"] == 0
    assert heapwhy.json("objects", roots, "--type", "DeadGarbage")["rows"] == []
    assert heapwhy.json("heap", roots, "--dead")["bytes"] == heapwhy.json("heap", roots)["dead_bytes"]


def test_generations(heapwhy, roots):
    for name, generation in [("InYoung", "gen0"), ("InLargeHeap[]", "loh"), ("InPinnedHeap[]", "poh")]:
        assert list(heapwhy.rows(roots, "--by", "generation", "--type", name)) == [generation]


def test_refs_go_down_through_collections(heapwhy, shop):
    rows = heapwhy.json("refs", shop, "--type", "Customer")["rows"]
    to_orders = ("Customer", "System.Collections.Generic.List<Order>", "Order[]", "Order")
    assert below(rows, *to_orders[:2])["fields"] == "Orders"
    assert below(rows, *to_orders)["count"] == 3 * CUSTOMERS
    lines = below(rows, *to_orders, "Line[]", "Line")
    assert lines["count"] == 18 * CUSTOMERS
    assert lines["referenced"] == lines["bytes"] + heapwhy.rows(shop)["Product"]["retained"]


@pytest.mark.sanitized
def test_incoming_refs_split_the_growth_by_holder(heapwhy, staff):
    before, after = staff
    rows = heapwhy.json("refs", after, "--type", "String", "--incoming", "--baseline", before, "--depth", "4")["rows"]
    names = below(rows, "System.String", "Staffing.PersonName")
    assert (names["count_change"], names["referenced_change"]) == (200, 400 * TEXT_BYTES)
    assert below(rows, "System.String", "Staffing.Employee")["referenced_change"] == 200 * TEXT_BYTES
    held = [row["referenced_change"] for row in rows if row["name"] == "static Staffing.Program.Staff"]
    assert held == [400 * TEXT_BYTES, 200 * TEXT_BYTES]


def test_minor_incoming_branches_open_only_with_all_rows(heapwhy, staff):
    def opened(*args):
        rows = heapwhy.json("refs", staff[1], "--type", "String", "--incoming", *args)["rows"]
        return {row["name"] for row, after in itertools.pairwise(rows) if row["depth"] == 1 < after["depth"]}

    handbook = "System.Collections.Generic.Dictionary<System.Int32, System.String>+Entry[]"
    assert opened() == {"Staffing.PersonName", "Staffing.Employee", handbook}
    assert opened("--top", "0") > opened()


@pytest.mark.sanitized
def test_diff(heapwhy, staff):
    before, after = staff
    first = heapwhy.json("diff", before, after)["rows"][0]
    strings = [heapwhy.rows(file)["System.String"] for file in staff]
    assert (first["name"], first["bytes_change"]) == ("System.String", strings[1]["bytes"] - strings[0]["bytes"])
    first = heapwhy.json("diff", before, after, "--by", "root", "--type", "String")["rows"][0]
    assert first["name"] == "static Staffing.Program.Staff"
    assert (first["count_change"], first["bytes_change"]) == (600, 600 * TEXT_BYTES)
    owners = heapwhy.json("diff", before, after, "--by", "dominator", "--type", "String")["rows"]
    changes = [(row["name"], row["count_change"]) for row in owners[:2]]
    assert changes == [("Staffing.PersonName", 400), ("Staffing.Employee", 200)]
    assert heapwhy.json("diff", after, before, "--type", "Employee")["count_change"] == -200
    assert heapwhy.json("diff", after, after)["rows"] == []


def test_objects_and_object_agree(heapwhy, staff):
    after = staff[1]
    listed = heapwhy.json("objects", after, "--type", "Employee", "--top", "3")
    assert (listed["objects"], len(listed["rows"]), listed["rows_omitted"]) == (600, 3, 597)
    row = listed["rows"][0]
    employee = heapwhy.json("object", after, row["address"])
    assert {key: employee[key] for key in row} == row
    assert (row["retained"], employee["retained_objects"]) == (2 * 32 + 3 * TEXT_BYTES, 5)
    assert row["root"] == "static Staffing.Program.Staff"
    assert [step["field"] for step in employee["steps"]][:2] == ["_members", "_items"]
    assert employee["dominator"]["address"] == employee["referrers"][0]["address"] == employee["steps"][2]["address"]

    fields = {field["name"]: field for field in employee["fields"]}
    name = heapwhy.json("object", after, fields["Name"]["address"])
    assert name["referrers"] == [{"address": row["address"], "type": row["type"], "field": "Name", "root": None}]
    inside = hex(int(row["address"], 16) + 8)
    assert f"inside the Staffing.Employee at {row['address']}" in heapwhy.run("object", after, inside, status=1).stderr


@pytest.mark.sanitized
def test_object_lists_the_elements_of_arrays(heapwhy, roots):
    def holder_of(marker):
        array = inspect(heapwhy, roots, marker)["referrers"][0]["address"]
        return heapwhy.json("object", roots, array, "--show-values")

    array = holder_of("InArray")
    assert (array["length"], [field["name"] for field in array["fields"]]) == (5, ["[3]"])
    assert {"address": None, "type": None, "field": None, "root": "static Roots.Fields.Array"} in array["referrers"]
    names = [field["name"] for field in holder_of("InStructArray")["fields"]]
    assert names == ["[0].Number", "[1].Number", "[2].Number", "[3].Content", "[3].Number", "[4].Number"]


def test_values_are_shown_only_when_asked_for(heapwhy, roots):
    address = inspect(heapwhy, roots, "Roots.Values")["address"]
    lines = (["object", roots, address], ["objects", roots, "--type", "String", "--top", "0"])
    for line in lines:
        for style in ([], ["--json"], ["--csv"]):
            assert not re.search("BATTERY-STAPLE|4111111111111111", heapwhy.run(*line, *style).stdout)
            assert "correct-horse-BATTERY-STAPLE" in heapwhy.run(*line, *style, "--show-values").stdout


def test_a_redacted_snapshot_has_counters_but_no_values(heapwhy, start, newest, tmp_path):
    file = heapwhy.snapshot(start("workforce", newest).pid, tmp_path / "redacted", "--redact")
    members = inspect(heapwhy, file, "List<Employee>", "--show-values")
    assert {field["name"]: field["value"] for field in members["fields"] if field["value"]} == {"_size": "400"}
    assert "--redact" in members["warnings"][-1]


@pytest.mark.sanitized
def test_refs_opens_one_branch(heapwhy, staff):
    _, file = staff
    branch = ["Staffing.Employee", "Staffing.PersonName"]
    rows = heapwhy.json("refs", file, "--through", "\n".join(branch))["rows"]
    assert [(row["depth"], row["name"]) for row in rows] == list(enumerate([*branch, "System.String"]))
    assert rows[-1]["count"] == 1200
    assert "no row at depth 1" in heapwhy.run("refs", file, "--through", "Staffing.Employee\nStaffing", status=2).stderr


def test_hostile_names_stay_text(heapwhy, hostile):
    listed = heapwhy.json("objects", hostile, "--type", "*Evil")["rows"]
    assert {row["type"] for row in listed} == {f"{EVIL_NAMESPACE}.{name}" for name in EVIL_TYPES.values()}
    emitted = heapwhy.json("object", hostile, inspect(heapwhy, hostile, "InFormulaField")["steps"][0]["address"])
    lines = [["object", hostile, row["address"]] for row in listed + emitted["fields"]]
    lines += [["heap", hostile, "--top", "0", "--by", by] for by in GROUPINGS]
    lines += [[command, hostile, "--type", "*Evil"] for command in ("refs", "objects", "paths")]
    lines += [
        ["refs", hostile, "--type", "In*Field", "--incoming", "--top", "0"],
        ["object", hostile, inspect(heapwhy, hostile, "Values")["address"], "--show-values"],
    ]
    for line in lines:
        text, table, document = (heapwhy.run(*line, *style).stdout for style in ([], ["--csv"], ["--json"]))
        assert {c for c in text + table + document if unicodedata.category(c) in ("Cc", "Cf")} == {"\n"}
        json.loads(document)
        for separator in ",;":
            cells = [cell for row in csv.reader(io.StringIO(table), delimiter=separator) for cell in row]
            assert not [cell for cell in cells if re.match(r"\s*[=+@-]", cell) and not re.fullmatch(r"-[\d.]+", cell)]
    assert "\\x0aEvil?" in heapwhy.run("heap", hostile, "--type", "\x1b[2J\x9b\nEvel", status=1).stderr
    assert "=A1.\\x1b[2J\\u009b\\x0aEvil" in heapwhy.run("heap", hostile, "--type", "*Evil").stdout
    assert "\n'=A1.\\u202e" in heapwhy.run("heap", hostile, "--type", "*Evil", "--csv").stdout


@pytest.mark.parametrize("name", [*EVIL_TYPES.values(), "*[]", "Dictionary"], ids=range(len(EVIL_TYPES) + 2))
def test_the_suggested_command_survives_a_shell(heapwhy, hostile, name):
    answer = heapwhy.json("heap", hostile, "--type", name)
    script = 'heapwhy() { printf "%s\\0" "$@"; }; ' + answer["next"]
    words = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")[:-1]
    assert words == ["paths", str(hostile), "--type", answer["rows"][0]["name"]]
    assert heapwhy.json(*words)["paths"]


def test_a_live_process_is_a_source(heapwhy, start, newest, tmp_path):
    target = start("workforce", newest)
    before = heapwhy.snapshot(target.pid, tmp_path / "before")
    target.ask("450")
    answer = heapwhy.json("heap", target.pid, "--type", "Employee")
    assert answer["objects"] == 450 and answer["pause_ms"] > 0
    assert heapwhy.json("diff", before, target.pid, "--type", "Employee")["count_change"] == 50


def test_a_list_ten_million_long(heapwhy, start, newest, tmp_path):
    length = 10_000_000
    file = capture(heapwhy, start("longlist", newest, length), tmp_path / "list")
    nodes = heapwhy.rows(file)["LongList.Node"]
    assert (nodes["count"], nodes["bytes"], nodes["retained"]) == (length, 24 * length, 24 * (length + 1))
    tail = inspect(heapwhy, file, "Tail")
    assert tail["root"] == "static LongList.Program.head"
    assert [(step["type"], step["repeat"]) for step in tail["steps"]] == [
        ("LongList.Node", length),
        ("LongList.Tail", 1),
    ]
    rows = heapwhy.json("refs", file, "--type", "Tail", "--incoming")["rows"]
    assert below(rows, "LongList.Tail", "LongList.Node")["count"] == length
    assert below(rows, "LongList.Tail", "LongList.Node", tail["root"])["referenced"] == 24
    owners = heapwhy.rows(file, "--by", "dominator", "--type", "LongList.Node")
    assert owners[tail["root"]]["count"] == length

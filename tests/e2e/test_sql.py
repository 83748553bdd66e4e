"""`sql`: the manual's queries against the other commands, indexes against scans, and what a query may not do."""

import collections
import contextlib
import csv
import io
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest

import processes
from harness import REPO, hash_of, target_dll, wait_until
from isolation import MemoryGroup
from recordings import await_ticks, recording

pytestmark = pytest.mark.sanitized

MANUAL = (REPO / "docs/reference/sql.md").read_text()
QUERIES = dict(re.findall(r"^### ([^\n]+)\n[^#]*?```sql\n(.*?)```", MANUAL, re.MULTILINE | re.DOTALL))
TABLES = re.findall(r"^\| \[(\w+)\]", MANUAL, re.MULTILINE)
STORED = REPO / "tests/fixtures/format-1.heapwhy"
ENTRIES, ENTRY_BYTES = 1000, 1016
NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {})"
LARGE_SORT = NUMBERS + " SELECT i FROM n ORDER BY printf('%1000d', i) DESC"
CHECKS = {}


@pytest.fixture(scope="module")
def recorded(heapwhy, newest, shared_path):
    file = shared_path / "ledger.heapwhy"
    with recording(heapwhy, "run", "--exact", "-o", file, "--", newest.dotnet, target_dll("ledger")) as run:
        run.begun()
        for done, step in enumerate([f"keep {ENTRIES}", "burst 1000", "malloc 100"], 1):
            run.send(step)
            wait_until(lambda done=done: len(run.out.lines("done")) == done, step, 60)
        await_ticks(file, 1)
        run.snapshot(1)
        run.process.stdin.close()
        run.end(status=3)
    return file


class Asker:
    """Asks about one source."""

    def __init__(self, heapwhy, source):
        self.heapwhy, self.source = heapwhy, source

    def __call__(self, command, *args):
        return self.heapwhy.json(command, self.source, *args, "--top", 0)

    def rows(self, query, *args):
        return self("sql", query, *args)["rows"]

    def tuples(self, query, *args):
        return [tuple(row.values()) for row in self.rows(query, *args)]


@pytest.fixture(scope="module")
def ask(heapwhy, recorded):
    return Asker(heapwhy, recorded)


def checks(title):
    return lambda function: CHECKS.setdefault(title, function)


def same(row, other, *keys):
    assert {key: row[key] for key in keys} == {key: other[key] for key in keys}


@checks("The objects that retain most")
def largest_objects(ask, rows):
    listed = ask("objects", "--type", "*")["rows"]
    assert [row["retained"] for row in rows] == [row["retained"] for row in listed[:10]]
    for row in rows:
        same(row, ask("object", row["address"]), "type", "retained", "retained_objects")


@checks("Your own types, live and dead")
def own_types(ask, rows):
    live, dead = ask.heapwhy.rows(ask.source), ask.heapwhy.rows(ask.source, "--dead")
    assert {row["name"]: row["count"] for row in rows}["Ledger.Entry"] == ENTRIES
    for row in rows:
        same(row, live.get(row["name"], collections.Counter()), "count", "bytes", "retained")
        assert row["dead_count"] == dead.get(row["name"], {"count": 0})["count"]


@checks("The statics that retain most")
def statics(ask, rows):
    assert rows[0]["name"] == "static Ledger.Work.kept"
    for row in rows:
        shown = ask("object", row["address"])
        same(row, shown, "type", "retained")
        assert row["name"] in [referrer["root"] for referrer in shown["referrers"]]


@checks("The fields that refer to a type")
def referring_fields(ask, rows):
    holder = next(row["from_type"] for row in rows if row["from_type"].endswith("+Entry[]"))
    expected = collections.Counter(
        re.sub(r"\[\d+\]", "[]", field["name"])
        for instance in ask("objects", "--type", holder)["rows"]
        for field in ask("object", instance["address"])["fields"]
        if field["type"] == "System.String"
    )
    assert {row["field"]: row["count"] for row in rows if row["from_type"] == holder} == expected


@checks("The chain of owners of the largest object")
def owners(ask, rows):
    assert [row["type"] for row in rows[:2]] == ["Ledger.Entry[]", "System.Collections.Generic.List<Ledger.Entry>"]
    for row, owner in zip(rows, [*rows[1:], None], strict=True):
        shown = ask("object", row["address"])
        same(row, shown, "type", "bytes", "retained")
        assert shown["dominator"] == (owner and {"address": owner["address"], "type": owner["type"]})


@checks("Duplicate strings")
def duplicates(ask, rows):
    sizes = collections.defaultdict(list)
    for string in ask("objects", "--type", "System.String", "--show-values")["rows"]:
        sizes[string["value"]].append(string["bytes"])
    expected = {(text, len(all), sum(all[1:])) for text, all in sizes.items() if len(all) > 1 and len(text) < 100}
    assert expected and {tuple(row.values()) for row in rows if len(row["value"]) < 100} == expected


@checks("Lists that are mostly empty")
def empty_lists(ask, rows):
    answer = ask("sql", QUERIES["Lists that are mostly empty"])
    assert answer["rows"] == rows and not any("--show-values" in warning for warning in answer["warnings"])
    assert (rows[0]["used"], rows[0]["capacity"]) == (ENTRIES, 200_000)
    for row in rows:
        fields = {field["name"]: field for field in ask("object", row["address"])["fields"]}
        assert row["used"] == int(fields["_size"]["value"])
        assert row["capacity"] == ask("object", fields["_items"]["address"])["length"]


@checks("The lines that allocated the live objects")
def allocating_lines(ask, rows):
    [row] = [row for row in rows if row["type"] == "Ledger.Entry"]
    [stack] = ask("stacks", "--type", "Ledger.Entry")["stacks"]
    same(row, stack["frames"][0], "function", "file", "line")
    assert (
        (row["count"], row["bytes"]) == (stack["live_count"], stack["live_bytes"]) == (ENTRIES, ENTRIES * ENTRY_BYTES)
    )


@checks("What each of your functions allocated, with all that it calls")
def allocating_functions(ask, rows):
    expected = collections.Counter()
    for stack in ask("stacks", "--cost", "allocated")["stacks"]:
        expected.update({frame["function"]: stack["allocated_bytes"] for frame in stack["frames"]})
    allocated = {row["function"]: row["allocated"] for row in rows}
    assert allocated["Ledger.Work.Keep"] >= ENTRIES * ENTRY_BYTES
    assert allocated == {function: expected[function] for function in allocated}


@checks("The seconds in which resident memory grew most")
def growth(ask, rows):
    ticks = [tick for tick in ask("timeline")["ticks"] if tick["resident"] is not None]
    steps = [
        (b["seconds"], b["resident"], b["resident"] - a["resident"]) for a, b in zip(ticks, ticks[1:], strict=False)
    ]
    assert rows[0]["growth"] == max(step[2] for step in steps)
    assert {tuple(row.values()) for row in rows if row["growth"] is not None} <= set(steps)


@pytest.mark.parametrize("title", QUERIES)
def test_query_of_the_manual(ask, title):
    rows = ask.rows(QUERIES[title], "--show-values")
    assert rows
    CHECKS[title](ask, rows)


def documented_columns(table, pattern):
    section = MANUAL.split(f"### {table}\n")[1].split("\n#")[0]
    return re.findall(pattern, " ".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE)))


def test_manual_has_every_table_and_column(ask):
    assert len(QUERIES) == 10 and QUERIES.keys() == CHECKS.keys()
    assert [name for (name,) in ask.tuples("SELECT name FROM sqlite_master")] == TABLES
    for table in TABLES:
        assert ask("sql", f"SELECT * FROM {table} LIMIT 1")["columns"] == documented_columns(table, r"`(\w+)`")


@pytest.mark.parametrize("table", [table for table in TABLES if table != "gcs"])
def test_each_index_is_used_and_gives_the_rows_of_a_scan(ask, table):
    def lines(query):
        return sorted(
            ask.heapwhy.run("sql", ask.source, query, "--show-values", "--csv", "--top", 0).stdout.split("\n")
        )

    columns = documented_columns(table, r"\*\*`(\w+)`")
    assert columns
    for column in columns:
        keys = f"WITH keys AS MATERIALIZED (SELECT DISTINCT {column} AS key FROM {table})"
        joined = f"{keys} SELECT t.* FROM keys CROSS JOIN {table} t ON t.{column} = key"
        assert any(step["detail"].endswith(f":{column}") for step in ask.rows(f"EXPLAIN QUERY PLAN {joined}"))
        scanned = lines(f"SELECT * FROM {table} WHERE {column} NOT NULL")
        assert len(scanned) > 2 and lines(joined) == scanned


def test_odd_look_ups(ask):
    [(node, address)] = ask.tuples("SELECT id, address FROM objects WHERE type = 'Ledger.Entry[]' AND length > 0")
    for condition, count in [
        (f"address = {address}", 1),
        (f"address IN (5, {address}, '{address.upper()}')", 1),
        (f"address BETWEEN {address} AND {address} + 7", 1),
        (f"address_number(address) = {address}", 1),
        (f"address = {address} + 8 OR address = 'x'", 0),
        (f"id = '{node}'", 1),
        (f"id = {node}.5 OR id = -1 OR id = {node} + (1 << 32) OR id = NULL", 0),
        ("type = 'ledger.entry' COLLATE NOCASE", ENTRIES),
        ("type = 'ledger.entry'", 0),
    ]:
        assert ask.tuples(f"SELECT count(*) FROM objects WHERE {condition}") == [(count,)], condition
    either = f"SELECT count(*), max(element) FROM refs WHERE from_id = {node} OR to_type = 'Ledger.Entry'"
    assert ask.tuples(either) == [(ENTRIES, ENTRIES - 1)]


def test_totals_are_those_of_the_other_commands(ask, heapwhy, recorded):
    by_generation = {(row["name"], row["count"], row["bytes"]) for row in ask("heap", "--by", "generation")["rows"]}
    assert (
        set(ask.tuples("SELECT generation, count(*), sum(bytes) FROM objects WHERE live GROUP BY 1")) == by_generation
    )
    stored = Asker(heapwhy, REPO / "tests/fixtures/format-1-activity.heapwhy")
    gcs = stored("timeline")["gcs"]
    assert gcs and stored.rows("SELECT * FROM gcs") == gcs
    for source in recorded, f"{recorded}:1":
        for kind in "managed", "malloc":
            other = Asker(heapwhy, source)
            live = sum(stack["live_bytes"] for stack in other("stacks", "--kind", kind)["stacks"])
            assert other.tuples(f"SELECT sum(live_bytes) FROM stacks WHERE kind = '{kind}'") == [(live,)]


def test_stack_ids_hold_from_one_query_to_the_next(heapwhy, recorded, tmp_path):
    for source in recorded, heapwhy.snapshot(recorded, tmp_path / "alone.heapwhy"):
        ask = Asker(heapwhy, source)
        [(stack, by)] = ask.tuples("SELECT DISTINCT stack_id, allocated_by FROM objects WHERE type = 'Ledger.Entry'")
        assert by == "Ledger.Work.Keep"
        assert ask.tuples(f"SELECT function FROM frames WHERE stack_id = {stack} AND depth = 0") == [(by,)]
        assert ask.tuples(f"SELECT live_count FROM stacks WHERE stack_id = {stack}") == [(ENTRIES,)]


def test_running_process_has_the_values_that_object_shows(heapwhy, start, newest, tmp_path):
    pid = start("roots", newest).pid
    secret = "SELECT count(*) AS n FROM strings WHERE value = 'correct-horse-BATTERY-STAPLE'"
    assert Asker(heapwhy, pid).rows(secret, "--show-values")[0]["n"] > 0
    heapwhy.fails("sql", pid, "SELECT * FROM stacks", says="running process", advises="heapwhy attach")

    ask = Asker(heapwhy, heapwhy.snapshot(pid, tmp_path / "roots.heapwhy"))
    of_each_kind = """SELECT address, name, element, f.type, value FROM fields f JOIN objects ON id = object_id
                      WHERE value != 0 GROUP BY f.type, element IS NULL"""
    values = ask.tuples(of_each_kind, "--show-values")
    assert {type(row[-1]) for row in values} == {int, float, str}
    for address, name, element, kind, value in values:
        name = name if element is None else f"[{element}].{name}"
        [shown] = [f["value"] for f in ask("object", address, "--show-values")["fields"] if f["name"] == name]
        assert value == (shown == "true" if kind == "System.Boolean" else type(value)(shown))

    for text in "", "plain text ✓ 😀", "x" * 5000:
        data = text.encode("utf-16-le")
        query = f"SELECT DISTINCT hash FROM strings WHERE length = {len(data) // 2} AND value = '{text[:100]}'"
        assert [found % 2**64 for (found,) in ask.tuples(query, "--show-values")] == [hash_of(data)]

    for query, is_cut in [
        ("SELECT count(value) FROM strings WHERE length > 100", True),
        ("SELECT count(value) FROM strings WHERE length <= 100", False),
        ("SELECT sum(value) FROM objects CROSS JOIN fields ON id = object_id WHERE length > 100", True),
        ("SELECT sum(value) FROM fields WHERE name = '_size' AND element IS NULL", False),
    ]:
        assert any("the first 100" in warning for warning in ask("sql", query, "--show-values")["warnings"]) == is_cut

    for query in secret, "SELECT count(*) AS n FROM fields WHERE value = 4111111111111111":
        assert ask.rows(query, "--show-values")[0]["n"] > 0
        for options, reason in ([], "without --show-values"), (["--show-values", "--redact"], "with --redact"):
            answer = ask("sql", query, *options)
            assert answer["rows"] == [{"n": 0}] and any(reason in warning for warning in answer["warnings"])


def test_arithmetic_on_an_address_warns(heapwhy):
    wrong = ["address + 8", "8+o.ADDRESS", "max(address) - min(address)", "address /* low */ & 7"]
    right = ["address_number(address) + 8", "count(address) * 2", "address -- size\n", "address LIKE '%address%'"]
    for column in wrong + right:
        stderr = heapwhy.run("sql", STORED, f"SELECT {column} FROM objects o").stderr
        assert ("use address_number" in stderr) == (column in wrong), column


def test_what_a_source_lacks_is_said(heapwhy, recorded, tmp_path):
    for table in "stacks", "frames", "timeline", "gcs":
        heapwhy.fails("sql", STORED, f"SELECT * FROM {table}", says="holds no timeline", advises="heapwhy run")
    assert "no allocation stacks" in heapwhy.run("sql", STORED, "SELECT stack_id FROM objects").stderr
    assert Asker(heapwhy, STORED).rows("SELECT id FROM objects WHERE stack_id = 0") == []

    gcdump = tmp_path / "ledger.gcdump"
    heapwhy.run("export", recorded, "--format", "gcdump", "-o", gcdump)
    for table in "strings", "fields":
        heapwhy.fails("sql", gcdump, f"SELECT count(*) FROM {table}", says="has no values", advises="heapwhy snapshot")
    answer = heapwhy.json("sql", gcdump, "SELECT field, count(*) AS n FROM refs WHERE to_type = 'Ledger.Entry'")
    assert answer["rows"] == [{"field": "[]", "n": ENTRIES}]
    assert any("no field names" in warning for warning in answer["warnings"])

    empty = tmp_path / "no-snapshot.heapwhy"
    heapwhy.run("run", "-o", empty, "--", "true")
    heapwhy.run("sql", empty, "SELECT count(*) FROM timeline")
    heapwhy.fails("sql", empty, "SELECT count(*) FROM objects", says="snapshot")


def test_formats(heapwhy):
    query = "SELECT column1 AS a, 7 AS a FROM (VALUES (1), (2.5), ('=1+1' || char(27)), (NULL), (x'00ff'), (1 << 63))"
    answer = heapwhy.json("sql", STORED, query)
    assert answer["columns"] == ["a", "a_"]
    assert [row["a"] for row in answer["rows"]] == [1, 2.5, "=1+1\x1b", None, "x'00ff'", str(-(1 << 63))]
    table = list(csv.reader(io.StringIO(heapwhy.run("sql", STORED, query, "--csv", "--top", 4).stdout)))
    assert table == [["a", "a_"], ["1", "7"], ["2.5", "7"], ["'=1+1\\x1b", "7"], ["", "7"]]
    text = heapwhy.run("sql", STORED, query, "--top", 3).stdout.splitlines()
    assert [line.split() for line in text[:4]] == [["a", "a_"], ["1", "7"], ["2.5", "7"], ["=1+1\\x1b", "7"]]
    assert text[4].startswith("... and 3 more")
    answer = heapwhy.json("sql", STORED, NUMBERS.format(50) + " SELECT i FROM n")
    assert (len(answer["rows"]), answer["rows_omitted"]) == (20, 30)
    assert heapwhy.run("sql", STORED, "SELECT 1 WHERE 0").stdout == "No rows.\n"
    assert heapwhy.run("sql", STORED, "SELECT 1 AS a WHERE 0", "--csv").stdout == "a\n"


@pytest.mark.parametrize("operands", [[], ["-"]])
def test_query_on_standard_input(heapwhy, operands, tmp_path):
    (tmp_path / "query").write_text("-- a comment\nSELECT sum(value) AS n\nFROM json_each('[1, 2]'); -- another\n")
    with (tmp_path / "query").open() as query:
        assert heapwhy.json("sql", STORED, *operands, stdin=query)["rows"] == [{"n": 3}]


@pytest.mark.parametrize(
    "query, says",
    [
        ("SELECT * FROM object", "no such table: object\n.*objects, types, refs, roots, strings"),
        ("SELECT size FROM objects", "no such column: size\n.*objects: id, address, type, type_id, bytes"),
        ('SELECT "size" FROM types', "no such column: size\n.*types: id, name.*single quotes"),
        ("SELEKT 1", 'near "SELEKT": syntax error\n.*The tables'),
        ("SELECT json('{')", "malformed JSON"),
        ("", "the query is empty"),
        ("SELECT 1; SELECT 2", "more than one query"),
        ("SELECT :x", "parameter :x"),
        *[
            (query, "a query can only read")
            for query in [
                "DELETE FROM objects",
                "UPDATE sqlite_master SET name = 'x'",
                "DROP TABLE objects",
                "CREATE TEMP TABLE t(a)",
                "ATTACH 'made.db' AS other",
                "VACUUM INTO 'made.db'",
                "PRAGMA query_only = OFF",
                "SELECT 1; PRAGMA temp_store = MEMORY",
                "SELECT load_extension('made.db')",
                "BEGIN",
            ]
        ],
    ],
)
def test_wrong_query(heapwhy, query, says, tmp_path):
    result = heapwhy.run("sql", STORED, query, status=2, cwd=tmp_path)
    assert re.search(says, result.stderr) and result.stdout == ""
    assert list(tmp_path.iterdir()) == []


def test_large_sort_comes_back_from_its_file_and_a_full_one_is_an_error(heapwhy):
    answer = heapwhy.json("sql", STORED, LARGE_SORT.format(40_000), "--top", 0)
    assert [row["i"] for row in answer["rows"]] == list(range(40_000, 0, -1))

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    query = LARGE_SORT.format(40_000)
    heapwhy.fails("sql", STORED, query, preexec_fn=limit_files, says="temporary file", advises="TMPDIR")


@pytest.mark.slow
def test_keeps_within_a_memory_limit(heapwhy):
    with contextlib.closing(MemoryGroup()) as group:
        group.leave_room(96 << 20)
        answer = heapwhy.json("sql", STORED, LARGE_SORT.format(200_000), "--top", 1, wrap=group.wrap)
        assert (answer["rows"], answer["rows_omitted"]) == ([{"i": 200_000}], 199_999)
        distinct = NUMBERS.format(40_000) + " SELECT count(DISTINCT printf('%4000d', i)) AS n FROM n"
        assert heapwhy.json("sql", STORED, distinct, wrap=group.wrap)["rows"] == [{"n": 40_000}]
        one_value = NUMBERS.format(200_000) + " SELECT length(group_concat(printf('%1000d', i))) FROM n"
        heapwhy.fails("sql", STORED, one_value, wrap=group.wrap, says="more memory than is left")
        assert group.kills() == 0


def test_endless_sort_keeps_off_tmpfs_and_ends_on_ctrl_c(heapwhy):
    def scratch_file():
        for number, name in processes.open_files(process.pid).items():
            if number > 2 and name.endswith("(deleted)"):
                return Path(f"/proc/{process.pid}/fd/{number}")
        return None

    query = LARGE_SORT.format(-1)
    with heapwhy.popen("sql", STORED, query, env={"TMPDIR": "/dev/shm"}) as process:
        try:
            file = wait_until(scratch_file, "the sort turns to a file", 60)
            assert subprocess.check_output(["stat", "--file-system", "--format=%T", file], text=True) != "tmpfs\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()

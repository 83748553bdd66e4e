"""`events`, and through it the nettrace reader: on public files, on built ones, and on a runtime's own."""

import csv
import gzip
import io
import json
import os
import re
import subprocess
import zipfile
from collections import Counter
from pathlib import Path

import pytest

import traceevent
from harness import REPO
from nettrace_builder import PID, SAMPLES, Event, Trace, pack, sample

pytestmark = pytest.mark.sanitized

DATA = Path(os.environ.get("HEAPWHY_SHARED_DATA", REPO.parent / "shared/data"))
PUBLIC_FILES = [
    "HeartRateMonitor.10068",
    "eventpipe-dotnetcore3.0-win-x64-objver4",
    "eventpipe-dotnetcore5.0-win-x64-arraytypes",
    "eventpipe-dotnetcore6.0-win-x64-executioncheckpoints",
    "mixed_managed_external_samples",
]
NUMBERS = "A=-1 B=255 C=-2 D=65535 E=4294967295 F=-9223372036854775808 G=18446744073709551615 H=0.5 I=-1.25"
COMMON_EVENTS = [
    (10, 1001, "Shop", 7, "Number=1"),
    (20, 1002, "Shop", 7, "Number=2"),
    (30, 1001, "Shop", 7, "Number=3"),
    (40, 1002, "Shop", 8, NUMBERS),
    (50, 1001, "Shop", 7, "Number=5"),
    (60, 1002, "Shop", 9, 'Name="Zoë" Known=True Id="01020304-0506-0708-090a-0b0c0d0e0f10" Items=-1 Items=2'),
]
VERSION_6_EVENTS = [
    (80, 1001, "Shop", 10, 'Signed=-300 Unsigned=300 Flag=True Pair=7 Pair=8 Text="hi" Near=11 Near=12 Far=13'),
    (100, 1002, "Other", 1, "Number=42"),
]


def listed(answer):
    return [(row["microseconds"], row["thread"], row["provider"], row["id"], row["fields"]) for row in answer["list"]]


@pytest.fixture(scope="module")
def samples(shared_path):
    for name, data in SAMPLES.items():
        (shared_path / name).write_bytes(data)
    return {name: shared_path / name for name in SAMPLES}


@pytest.fixture(scope="module")
def second_opinions(samples):
    # TraceEvent does not skip the padding that the specification puts after an uncompressed event of version 4.
    names = [name for name in samples if name != "v4-32-plain"]
    return dict(zip(names, traceevent.ask("list", *map(samples.get, names)), strict=True))


@pytest.fixture
def file_of(tmp_path):
    def write(data):
        (tmp_path / "input").write_bytes(data)
        return tmp_path / "input"

    return write


@pytest.mark.parametrize("name", PUBLIC_FILES)
def test_public_files_give_the_totals_of_microsofts_reader(heapwhy, file_of, name):
    archive = DATA / f"{name}.nettrace.zip"
    if not archive.exists():
        pytest.skip(f"there is no {archive}; HEAPWHY_SHARED_DATA names the folder")
    with zipfile.ZipFile(archive) as packed:
        answer = heapwhy.json("events", file_of(packed.read(packed.namelist()[0])), "--top", "0")
    totals = json.loads(archive.with_suffix(".json").read_text())
    totals["lost"] = totals["events_lost"]
    keys = ["events", "lost", "format_version", "pointer_size"]
    assert [answer[key] for key in keys] == [totals[key] for key in keys]
    assert answer["warnings"] == []
    rows = csv.DictReader(archive.with_suffix(".tsv").read_text().splitlines(), delimiter="\t")
    assert sorted((row["provider"], row["id"], row["count"], row["payload_bytes"]) for row in answer["rows"]) == sorted(
        (row["provider"], int(row["event_id"]), int(row["count"]), int(row["payload_bytes"])) for row in rows
    )


@pytest.mark.parametrize("name", SAMPLES)
def test_each_version_reads_as_it_does_in_traceevent(heapwhy, samples, second_opinions, name):
    answer = heapwhy.json("events", samples[name], "--list")
    version, bits = map(int, re.findall(r"\d+", name))
    assert (answer["format_version"], answer["pointer_size"] * 8, answer["pid"]) == (version, bits, PID)
    assert listed(answer) == COMMON_EVENTS + (VERSION_6_EVENTS if version == 6 else [])
    assert answer["lost"] == (6 if version == 6 else 5)
    assert len(answer["warnings"]) == 1 and "events were lost" in answer["warnings"][0]
    if theirs := second_opinions.get(name):
        # TraceEvent inverts the mark for sorted events in uncompressed headers, and so gives those out of order.
        assert (listed(answer), answer["lost"]) == (sorted(traceevent.listed(theirs)), theirs["lost"])


def test_version_5(heapwhy, file_of):
    """All it added are the tags that describe arrays. Runtimes write those and still say 4, as the samples do."""
    answer = heapwhy.json("events", file_of(sample(5)), "--list")
    assert (answer["format_version"], listed(answer)) == (5, COMMON_EVENTS)


def test_the_fuzz_seeds_are_the_samples():
    seeds = REPO / "src/eventpipe/fuzz/seeds/nettrace"
    assert {name: (seeds / name).read_bytes() for name in SAMPLES} == SAMPLES, "run tests/e2e/nettrace_builder.py"


def test_text_csv_and_filters(heapwhy, samples):
    file = samples["v6-64-compressed"]
    result = heapwhy.run("events", file, "--top", "1")
    assert re.match(rf"8 events in .* of process {PID}; 6 lost\n", result.stdout)
    assert re.search(r"7 +4 +16 B +Shop +Order\n.*4 more", result.stdout)
    assert result.stderr.startswith("warning: 6 events were lost")
    rows = list(csv.reader(io.StringIO(heapwhy.run("events", file, "--csv").stdout)))
    assert rows[:2] == [["provider", "id", "count", "payload_bytes", "name"], ["Shop", "7", "4", "16", "Order"]]
    for options, matched in [
        (["--provider", "shop"], 7),
        (["--event", "N*"], 2),
        (["--event", "7", "--provider", "S*"], 4),
        (["--provider", "absent"], 0),
    ]:
        answer = heapwhy.json("events", file, *options)
        assert (answer["events"], answer["matched"]) == (8, matched)
        assert sum(row["count"] for row in answer["rows"]) == matched
        assert len(heapwhy.json("events", file, *options, "--list", "--top", "3")["list"]) == min(matched, 3)


def test_names_and_fields_stay_text(heapwhy, file_of):
    trace = Trace(4)
    trace.describe(1, "=cmd\x1b[2J", 1, "a\nb", [("\x1b[31m", 9)])
    trace.events(Event(1, 1001, 1, 0, pack("i", 1)))
    file = file_of(trace.finish())
    assert "\x1b" not in heapwhy.run("events", file, "--list").stdout
    assert "\n=" not in heapwhy.run("events", file, "--csv").stdout


def test_sequence_numbers_wrap_and_restart_without_loss(heapwhy, file_of):
    trace = Trace(4)
    trace.describe(1, "Shop", 1, "Tick")
    trace.events(Event(1, 1001, 1, 0), Event(1, 1001, 2, 1), Event(1, 1001, 1, 2), Event(1, 1001, 2, 3))
    for sequence in (2**31 - 1, 2**32 - 2):
        trace.sequence_point(4, {1001: sequence})
    trace.events(Event(1, 1001, 2**32 - 1, 5), Event(1, 1001, 0, 6))
    trace.events(Event(1, 1001, 1, 7))
    answer = heapwhy.json("events", file_of(trace.finish()))
    assert (answer["events"], answer["lost"]) == (7, 2**32 - 4)


def test_packed_and_piped_files(heapwhy, samples, file_of):
    file = samples["v4-64-compressed"]
    plain = heapwhy.json("events", file)
    assert heapwhy.json("events", file_of(gzip.compress(file.read_bytes()))) == plain
    with subprocess.Popen(["zstd", "--stdout", file], stdout=subprocess.PIPE) as packer:
        assert heapwhy.json("events", "/dev/stdin", stdin=packer.stdout) == plain


def test_a_cut_off_trace_gives_what_it_holds(heapwhy, file_of):
    data = SAMPLES["v4-64-compressed"]
    answer = heapwhy.json("events", file_of(data[: data.index("Zoë".encode("utf-16-le"))]), "--list")
    assert listed(answer) == COMMON_EVENTS[:5]
    assert f"cut off after byte {data.rindex(b'EventBlock') - 15}" in answer["warnings"][0]
    packed = gzip.compress(data, compresslevel=0)
    answer = heapwhy.json("events", file_of(packed[: packed.index(b"SPBlock")]))
    assert answer["events"] == 6 and "cut off" in answer["warnings"][0]
    heapwhy.fails("events", file_of(data[:60]), says="cut off at byte 60, inside its header")
    assert "5 bytes after" in heapwhy.json("events", file_of(data + b"extra"))["warnings"][-1]


def test_damage_is_located_and_the_advice_works(heapwhy, file_of):
    data = SAMPLES["v4-64-compressed"]
    offset = data.index(b"SPBlock") - 15
    damaged = data[:offset] + b"\xee" + data[offset + 1 :]
    heapwhy.fails("events", file_of(damaged), says=f"damaged at byte {offset}:", advises=f"head -c {offset}")
    assert heapwhy.json("events", file_of(damaged[:offset]))["events"] == 6


def test_a_damaged_size_is_not_taken_for_a_cut(heapwhy, file_of):
    data = bytearray(SAMPLES["v4-64-compressed"])
    name = data.index(b"EventBlock")
    data[name + len(b"EventBlock") + 3] = 1
    heapwhy.fails("events", file_of(data), says=f"damaged at byte {name - 15}:")


def test_counts_beyond_the_file_are_damage(heapwhy, file_of):
    for kind, body in [("StackBlock", pack("II", 1, 2**32 - 1)), ("SPBlock", pack("qII", 0, 2**31, 2**31))]:
        for version in (4, 6):
            trace = Trace(version)
            trace.block(kind, body)
            heapwhy.fails("events", file_of(trace.finish()), says=r"damaged at byte \d+")


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (Trace(7).finish(), "version 7"),
        (
            pack("I", 20)
            + b"!FastSerialization.1"
            + Trace.begin_object("Microsoft.DotNet.Runtime.EventPipeFile", 3, 0),
            "netperf",
        ),
        (pack("I", 65536) + bytes(68) + b"\2\0\2\xc0", r"ETW trace \(.etl\)"),
        (b'{"exporter": "dotnet-trace@9", "name": "app"', "speedscope"),
        (b'{"$schema":"https://www.speedscope.app/file-format-schema.json"', "speedscope"),
        (b'{"otherData": {"name": "app", "exporter": "dotnet-trace"}, "traceEvents": [', "Chromium"),
        (b"some text", "not a kind of file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(heapwhy, file_of, data, says):
    heapwhy.fails("events", file_of(data), says=says)


def test_a_question_says_what_a_file_lacks(heapwhy, samples):
    heapwhy.fails("heap", samples["v4-64-compressed"], says="no heap", advises="snapshot")
    heapwhy.fails("events", REPO / "tests/fixtures/format-1.heapwhy", says="no events", advises="trace collect")


def test_a_runtimes_own_file(heapwhy, start, runtime, tmp_path):
    file = tmp_path / "own.nettrace"
    settings = {"EnableEventPipe": 1, "EventPipeOutputPath": file, "EventPipeConfig": "Chatter:0xFFFFFFFFFFFFFFFF:5"}
    target = start("chatter", runtime, env={f"DOTNET_{key}": value for key, value in settings.items()})
    assert [target.ask("ticks 3000 3"), target.ask("typed")] == ["done", "done"]
    target.process.stdin.close()
    assert target.process.wait(60) == 0

    answer = heapwhy.json("events", file, "--list", "--top", "0", "--provider", "Chatter")
    assert (answer["lost"], answer["pid"], answer["warnings"]) == (0, target.pid, [])
    times = [row["microseconds"] for row in answer["list"]]
    assert times == sorted(times)
    ticks = [row for row in answer["list"] if row["name"] == "Tick"]
    assert {row["fields"] for row in ticks} == {f"number={number}" for number in range(3000)}
    assert list(Counter(row["thread"] for row in ticks).values()) == [1000] * 3
    fields = {row["name"]: row["fields"] for row in answer["list"]}
    guid = "01020304-0506-0708-090a-0b0c0d0e0f10"
    assert fields["Mixed"] == f'text="café 😀" small=-5 large={2**64 - 1} real=0.25 flag=True id="{guid}"'
    assert fields["Nested"] == 'Inner=7 Text="deep" After=1.5'
    assert fields["Flags"] == "First=True Second=False Last=9"
    # The runtime gives no description of an anonymous type with an array.
    assert fields["Numbers"] == (pack("H3i", 3, 1, 2, 3) + "end\0".encode("utf-16-le")).hex()

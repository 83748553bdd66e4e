"""Past each limit of docs/reference/limits.md that a small file can reach, heapwhy refuses or cuts short, and cheaply.

Every run is under a cap on memory and on CPU time, which does not depend on the machine's load.
"""

import contextlib
import gzip
import os
import struct
import subprocess

import pytest

import heap_file_builder
import isolation
from harness import REPO, hash_of
from heap_file_builder import begin, gcdump
from nettrace_builder import FIXED_ARRAY, OBJECT, Event, Trace, pack, varint
from profile_builder import BUSY, MAIN, WALK, ProfileTrace

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
CAP = ["prlimit", f"--as={512 * MIB}", "--cpu=10", "--stack=1048576", "--core=0"]
ZSTD_BLOCK = 128 * KIB
RECORDING = REPO / "tests/fixtures/format-1.heapwhy"
TYPES, ROOTS = 5, 6


@pytest.fixture
def file_of(tmp_path):
    def write(data):
        (tmp_path / "file").write_bytes(data)
        return tmp_path / "file"

    return write


@pytest.fixture
def refused(heapwhy, file_of):
    return lambda data, question="heap", **checks: heapwhy.fails(question, file_of(data), wrap=CAP, **checks)


def zstd_frame(start, filler=0, size=0, window_bits=17):
    """START, and then SIZE times the byte FILLER, at 4 bytes for each 128 KiB (RFC 8878)."""

    def block(kind, length, content):
        return (length << 3 | kind << 1).to_bytes(3, "little") + content

    head = b"\x28\xb5\x2f\xfd\0" + bytes([window_bits - 10 << 3])
    raw = b"".join(
        block(0, len(part), part) for part in (start[at : at + ZSTD_BLOCK] for at in range(0, len(start), ZSTD_BLOCK))
    )
    return head + raw + block(1, ZSTD_BLOCK, bytes([filler])) * (size // ZSTD_BLOCK) + b"\1\0\0"


def core(*parts, tail=b""):
    """PARTS are (type, offset, size)."""
    machine = {"x86_64": 62, "aarch64": 183}[os.uname().machine]
    header = b"\x7fELF\2\1\1" + bytes(9) + pack("HHIQQQI6H", 4, machine, 1, 0, 64, 0, 0, 64, 56, len(parts), 0, 0, 0)
    return header + b"".join(pack("II6Q", kind, 4, at, 0x10000, 0, size, size, 4) for kind, at, size in parts) + tail


STARTS = {
    "recording": RECORDING.read_bytes(),
    "nettrace": Trace(4).data,
    "gcdump": heap_file_builder.sampled_gcdump(),
    "core": core((1, 4096, MIB)),
}


@pytest.mark.parametrize("kind", STARTS)
def test_a_file_that_unpacks_to_100_gib(refused, kind):
    refused(zstd_frame(STARTS[kind], 0, 100 * GIB), says="over 1,000 times as much", advises="unpack it yourself")


def test_a_core_may_be_as_empty_as_it_says(refused):
    refused(zstd_frame(core((1, 4096, 200 * MIB)), 0, 201 * MIB), says="not the core of a .NET process")


def test_what_is_of_no_known_kind_is_not_unpacked(refused):
    refused(zstd_frame(b"", 1, 100 * GIB), says="not a kind of file", advises="A SOURCE is")
    refused(gzip.compress(bytes(MIB)) * 1000, says="not a kind of file", advises="A SOURCE is")
    refused(zstd_frame(zstd_frame(b"", 0, GIB), 0, 100 * GIB), says="packed twice", advises="unpack")


def test_endless_input(heapwhy):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        heapwhy.fails("heap", "-", stdin=endless.stdout, wrap=CAP, says="not a kind of file")
    heapwhy.fails("heap", "/dev/zero", wrap=CAP, says="device")


def test_a_pipe_beyond_the_memory_where_no_disk_is_writable(heapwhy, file_of):
    isolation.need_namespaces()
    feed = ["cat", file_of(STARTS["nettrace"]), "/dev/zero"]
    with (
        contextlib.closing(isolation.MemoryGroup()) as group,
        subprocess.Popen(feed, stdout=subprocess.PIPE) as endless,
    ):
        group.leave_room(128 * MIB)
        wrap = [*group.wrap, *isolation.READ_ONLY, *CAP]
        heapwhy.fails("events", "-", stdin=endless.stdout, wrap=wrap, says="too large for the memory", advises="TMPDIR")
        assert group.kills() == 0


def test_a_window_beyond_the_memory(refused):
    refused(zstd_frame(STARTS["recording"], window_bits=31), says="more memory than there is", advises="unpack")


def test_a_core_that_lists_its_threads_over_and_over(refused):
    notes = (pack("III", 5, 336, 1) + b"CORE" + bytes(4 + 336)) * 3000
    parts = [(4, 64 + 56 * 60000, len(notes))] * 60000
    refused(core(*parts, tail=notes), says="same notes again", advises="copy it again")


def test_a_core_with_an_absurd_count_of_files(refused):
    note = pack("III", 5, 16, 0x46494C45) + b"CORE" + bytes(4) + pack("QQ", 1 << 60, 4096)
    refused(core((4, 120, len(note)), tail=note), says="note at byte 140 is damaged", advises="copy it again")


def chunk(kind, flags, group, piece, body, size):
    header = b"\x89HWY\r\n\x1a\n" + pack("HBBIQQIII", kind, 1, flags, 0, group, hash_of(body), piece, len(body), size)
    return header + pack("I", hash_of(header) & 0xFFFFFFFF) + body


def recording_with(replaced, start, filler=0, mebibytes=0):
    """The fixture's first snapshot, in which a table is START and so many MiB of FILLER, under good checksums."""
    data, at, made = RECORDING.read_bytes(), 0, b""
    while True:
        kind, flags, group, stored = struct.unpack_from("<8xHxB4xQ12xI", data, at)
        whole, at = data[at : at + 48 + stored], at + 48 + stored
        if kind == 2:
            count = varint(subprocess.check_output(["zstd", "-d"], input=whole[48:])[0] + mebibytes)
            return made + chunk(kind, flags, group, 0, zstd_frame(count), len(count))
        if kind != replaced:
            made += whole
            continue
        pieces = [(zstd_frame(start), len(start))] + [(zstd_frame(b"", filler, MIB), MIB)] * mebibytes
        made += b"".join(chunk(kind, flags | 2 * (n < mebibytes), group, n, *piece) for n, piece in enumerate(pieces))


@pytest.mark.parametrize(("table", "name"), [(TYPES, "types"), (ROOTS, "roots")])
def test_a_recording_with_an_absurd_count(refused, table, name):
    refused(recording_with(table, varint(1 << 60)), says=f"its {name} make no sense", advises="copy the file again")


def test_a_recording_with_a_table_of_4_gib(refused):
    refused(recording_with(ROOTS, varint(1 << 30), 0, 4096), says="roots take more than 256 MiB", advises="copy")


def test_a_recording_with_more_roots_than_fit_in_memory(refused):
    refused(recording_with(ROOTS, varint(30_000_000), 0, 120), says="out of memory", advises="memory limit")


def test_a_trace_with_a_block_of_2_gib(refused):
    data = Trace(4).data + Trace.begin_object("EventBlock", 2, 2) + pack("I", 2 * GIB)
    refused(data, "events", says="a size is impossible", advises="head -c")


def test_a_trace_with_an_absurd_count_of_stacks(refused):
    trace = Trace(4)
    trace.block("StackBlock", pack("II", 1, 0xFFFFFFFF))
    refused(trace.finish(), "stacks", says="does not fit its block", advises="head -c")


def test_fields_nested_without_end_are_left_out(heapwhy, file_of):
    trace, arrays = Trace(6), (OBJECT, [])
    for _ in range(8):
        arrays = (FIXED_ARRAY, arrays, 65535)
    trace.threads(1001)
    trace.describe(1, "Shop", 1, "Vast", [("empty", arrays)])
    trace.field_bytes = lambda *_: pack("HH", 1, 60002) + b"\1x" + b"\x13" * 60000
    trace.describe(2, "Shop", 2, "Deep")
    trace.events(Event(1, 1001, 1, 1, b"1234"), Event(2, 1001, 2, 2, b"1234"))
    assert len(heapwhy.json("events", file_of(trace.finish()), "--list", wrap=CAP)["list"]) == 2


@pytest.mark.slow
def test_a_stack_of_20_000_frames_and_a_gap_of_30_years(heapwhy, file_of, tmp_path):
    trace = ProfileTrace()
    trace.run(BUSY, 0, 5, MAIN, *[WALK] * 20_000)
    file = file_of(trace.end(30 * 365 * 86400 * 1000))
    assert "Shop.Tree.Walk" in heapwhy.run("stacks", file, wrap=CAP).stdout
    for name in "speedscope", "pprof", "html":
        heapwhy.run("export", file, "--format", name, "-o", tmp_path / "out", wrap=CAP)


def one_object(name):
    return gcdump([("UNDEFINED", "", 1), ("[.NET Roots]", "", 1), (name, "", 1)], [(1, 0, 0, [1]), (2, 24, 8, [])])


def test_a_gcdump_with_an_absurd_count(refused):
    data = one_object("Shop.Order").replace(pack("qii", 24, 0, 3), pack("qii", 24, 0, 0x7FFFFFFF))
    refused(data, says=r"damaged or cut short at byte \d+", advises="copy the file again")


def test_a_gcdump_whose_segments_all_name_a_vast_class(refused):
    before, marker, after = one_object("Shop.Order").partition(pack("ff", 1, 1) + b"\1\1")
    start = before + marker[:-1] + begin("DotNetHeapInfo", 0, 0) + pack("qi", 0, 20_000)
    segment, again = bytes(48) + b"\6", b"\4\2" + pack("I", len(start) + 1)
    segments = begin("Segment" + "x" * MIB, 0, 0) + segment + (again + segment) * 19_999
    refused(start + segments + b"\6" + after, says=r"damaged or cut short at byte \d+", advises="copy the file again")


@pytest.mark.parametrize(("opening", "closing"), [("A<", ">"), ("A`1[[", "]]"), ("A`1[", "]"), ("A+", "[]")])
def test_a_type_nested_100_000_deep(heapwhy, file_of, opening, closing):
    file = file_of(one_object(opening * 100_000 + "B" + closing * 100_000))
    assert [row["count"] for row in heapwhy.rows(file, wrap=CAP).values()] == [1]
    for question in ["why", file], ["diff", file, file], ["paths", file, "--type", "A*"]:
        heapwhy.run(*question, wrap=CAP)


def test_a_query_that_is_too_deep_or_too_long(heapwhy):
    assert (
        "maximum depth 1000" in heapwhy.run("sql", RECORDING, "select " + "1+" * 5000 + "1", wrap=CAP, status=2).stderr
    )
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        result = heapwhy.run("sql", RECORDING, "-", stdin=endless.stdout, wrap=CAP, status=2)
    assert "longer than 16.0 MiB" in result.stderr

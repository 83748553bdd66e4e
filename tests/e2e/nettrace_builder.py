"""Builds nettrace files of the kinds that no supported runtime writes: version 6, 32 bits, uncompressed headers.

The tests have TraceEvent read them too, so the builder and heapwhy cannot share a mistake unnoticed.
Run as a program, it writes the seeds of the fuzz target.
"""

import struct
import uuid
from dataclasses import dataclass
from pathlib import Path

OBJECT, BOOL32, UTF16, I8, U8, I16, U16, I32, U32, I64, U64, F32, F64 = 1, *range(3, 15)
GUID, STRING, ARRAY, VARINT, VARUINT, FIXED_ARRAY, UTF8, RELATIVE, ABSOLUTE, BOOL8 = range(17, 27)
BLOCKS = {"Trace": 1, "EventBlock": 2, "MetadataBlock": 3, "SPBlock": 4, "StackBlock": 5}
THREADS, REMOVED_THREADS, LABELS, FUTURE_BLOCK = 6, 7, 8, 99
PID = 4242
START_TICKS, TICKS_PER_SECOND = 5000, 1_000_000


def pack(layout, *values):
    return struct.pack("<" + layout, *values)


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def utf16(text):
    return (text + "\0").encode("utf-16-le")


def utf8(text):
    return varint(len(text.encode())) + text.encode()


def sized(data):
    return pack("H", len(data)) + data


@dataclass
class Event:
    kind: int
    thread: int
    sequence: int
    microseconds: int
    payload: bytes = b""
    stack: int = 0
    is_sorted: bool = False
    labels: int = 0


class Trace:
    """A field is (name, type). A type is a code, (OBJECT, fields), (FIXED_ARRAY, type, length) or (ARRAY, type)."""

    def __init__(self, version, pointer_size=8, compressed=True):
        self.v6, self.pointer_size, self.compressed = version >= 6, pointer_size, compressed
        header = pack("8Hqqi", 2025, 3, 6, 1, 12, 30, 15, 250, START_TICKS, TICKS_PER_SECOND, pointer_size)
        if self.v6:
            self.data = b"Nettrace" + pack("3I", 0, version, 0)
            self.block("Trace", header + pack("i", 1) + utf8("ProcessId") + utf8(str(PID)))
        else:
            self.data = b"Nettrace" + pack("I", 20) + b"!FastSerialization.1"
            self.data += self.begin_object("Trace", version, 4) + header + pack("3i", PID, 2, 1_000_000) + b"\6"

    @staticmethod
    def begin_object(name, version, oldest_reader):
        return b"\5\5\1" + pack("3i", version, oldest_reader, len(name)) + name.encode() + b"\6"

    def block(self, kind, body):
        if self.v6:
            self.data += pack("I", BLOCKS.get(kind, kind) << 24 | len(body)) + body
        else:
            self.data += self.begin_object(kind, 2, 2) + pack("i", len(body))
            self.data += bytes(-len(self.data) % 4) + body + b"\6"

    def type_bytes(self, kind, layout):
        code, *rest = kind if isinstance(kind, tuple) else (kind,)
        data = pack("B" if layout == 6 else "i", code)
        if code == OBJECT:
            return data + self.field_bytes(rest[0], layout)
        return data + (self.type_bytes(rest[0], layout) if rest else b"") + b"".join(pack("H", n) for n in rest[1:])

    def field_bytes(self, fields, layout):
        data = pack("H" if layout == 6 else "i", len(fields))
        for name, kind in fields:
            described = self.type_bytes(kind, layout)
            if layout == 6:
                data += sized(utf8(name) + described)
            elif layout == 5:
                data += pack("i", 4 + len(utf16(name) + described)) + utf16(name) + described
            else:
                data += described + utf16(name)
        return data

    def describe(self, kind, provider, event_id, name, fields=(), in_tag=False):
        if self.v6:
            row = varint(kind) + utf8(provider) + varint(event_id) + utf8(name) + self.field_bytes(fields, 6)
            options = b"\x08\x04" + b"\x05" + utf8("a description") + b"\x03" + pack("Q", 1) + b"\x09\x01"
            self.block("MetadataBlock", sized(b"??") + sized(row + sized(options) + b"later"))
            return
        record = pack("i", kind) + utf16(provider) + pack("i", event_id) + utf16(name) + pack("qii", 1, 1, 4)
        record += self.field_bytes([] if in_tag else fields, 4)
        if in_tag:
            tag = self.field_bytes(fields, 5)
            record += pack("iB", len(tag), 2) + tag
        self.events(Event(0, 0, 0, 0, record), block="MetadataBlock")

    def threads(self, *ids):
        """In version 6 each gets its own id less 1000 as its index."""
        if self.v6:
            rows = (
                varint(tid - 1000) + b"\1" + utf8("worker") + b"\2" + varint(PID) + b"\3" + varint(tid) for tid in ids
            )
            self.block(THREADS, b"".join(map(sized, rows)))

    def thread_key(self, thread):
        return thread - 1000 if self.v6 else thread

    def plain_event(self, event):
        thread = self.thread_key(event.thread)
        kind, ticks = event.kind | event.is_sorted << 31, START_TICKS + event.microseconds
        data = pack("IIQQIIq", kind, event.sequence, thread, thread, 0, event.stack, ticks)
        data += (pack("I", event.labels) if self.v6 else bytes(32)) + pack("I", len(event.payload)) + event.payload
        data += b"" if self.v6 else bytes(-len(data) % 4)
        return pack("I", len(data)) + data

    def compressed_event(self, event, last):
        thread = varint(self.thread_key(event.thread))
        sequence = varint((event.sequence - (last.sequence if last else 0) - 1) % 2**32) + thread + varint(0)
        ticks = event.microseconds - (last.microseconds if last else -START_TICKS)
        new_thread = not last or event.thread != last.thread
        parts = [
            (1, not last or event.kind != last.kind, varint(event.kind)),
            (2, new_thread or event.sequence != last.sequence + 1, sequence),
            (4, new_thread, thread),
            (8, event.stack != (last.stack if last else 0), varint(event.stack)),
            (0, True, varint(ticks % 2**64)),
            (16, event.labels != (last.labels if last else 0), varint(event.labels) if self.v6 else bytes(range(16))),
            (64, event.is_sorted, b""),
            (128, not last or len(event.payload) != len(last.payload), varint(len(event.payload))),
        ]
        flags = sum(flag for flag, present, _ in parts if present)
        return bytes([flags]) + b"".join(data for _, present, data in parts if present) + event.payload

    def events(self, *events, block="EventBlock"):
        times = [START_TICKS + event.microseconds for event in events]
        body = pack("HHqq", 24, self.compressed, min(times), max(times)) + b"more"
        for event, last in zip(events, (None, *events), strict=False):
            body += self.compressed_event(event, last) if self.compressed else self.plain_event(event)
        self.block(block, body)

    def stacks(self, first, *stacks):
        layout = "I" if self.pointer_size == 4 else "Q"
        rows = (pack("I" + layout * len(stack), self.pointer_size * len(stack), *stack) for stack in stacks)
        self.block("StackBlock", pack("II", first, len(stacks)) + b"".join(rows))

    def sequence_point(self, microseconds, sequences, flags=0):
        body = (
            pack("q", START_TICKS + microseconds) + (pack("I", flags) if self.v6 else b"") + pack("I", len(sequences))
        )
        for thread, sequence in sequences.items():
            body += varint(self.thread_key(thread)) + varint(sequence) if self.v6 else pack("QI", thread, sequence)
        self.block("SPBlock", body)

    def finish(self):
        return self.data + (bytes(4) if self.v6 else b"\1")


def add_common_events(trace):
    """Two threads whose events are stored out of order. Three are lost in a gap, and two at the end."""
    trace.threads(1001, 1002)
    trace.describe(1, "Shop", 7, "Order", [("Number", I32)])
    numbers = [("A", I8), ("B", U8), ("C", I16), ("D", U16), ("E", U32), ("F", I64), ("G", U64), ("H", F32), ("I", F64)]
    trace.describe(2, "Shop", 8, "Numbers", numbers)
    customer = (OBJECT, [("Name", STRING), ("Known", BOOL32)])
    trace.describe(3, "Shop", 9, "Sale", [("Customer", customer), ("Id", GUID), ("Items", (ARRAY, I16))], in_tag=True)
    trace.stacks(1, [0x1000, 0x2000], [0xFFFFFFF0])
    trace.events(
        Event(1, 1001, 1, 10, pack("i", 1), stack=1, is_sorted=True),
        Event(1, 1001, 2, 30, pack("i", 3), stack=1),
        Event(1, 1001, 6, 50, pack("i", 5), stack=2),
    )
    sale = (
        utf16("Zoë") + pack("i", 1) + uuid.UUID(int=0x0102030405060708090A0B0C0D0E0F10).bytes_le + pack("H2h", 2, -1, 2)
    )
    trace.events(
        Event(1, 1002, 1, 20, pack("i", 2)),
        Event(2, 1002, 2, 40, pack("bBhHIqQfd", -1, 255, -2, 65535, 2**32 - 1, -(2**63), 2**64 - 1, 0.5, -1.25)),
        Event(3, 1002, 3, 60, sale),
    )
    trace.sequence_point(70, {1001: 6, 1002: 5})


def add_version_6_events(trace):
    """The new types and blocks. One more event is lost, which shows when its thread is removed."""
    trace.block(FUTURE_BLOCK, b"to be skipped")
    labels = (
        b"\1" + bytes(16) + b"\4" + bytes(8) + b"\5" + utf8("k") + utf8("v") + b"\6" + utf8("n") + b"\3" + b"\x8a\2"
    )
    trace.block(LABELS, pack("II", 1, 1) + labels)
    fields = [("Signed", VARINT), ("Unsigned", VARUINT), ("Flag", BOOL8), ("Pair", (FIXED_ARRAY, U8, 2))]
    fields += [("Text", (ARRAY, UTF8)), ("Near", (RELATIVE, U16)), ("Far", (ABSOLUTE, U8))]
    trace.describe(4, "Shop", 10, "New", fields)
    payload = varint(599) + varint(300) + b"\1" + b"\7\x08" + sized(b"hi")
    payload += pack("HH", 4, 4) + pack("HH", len(payload) + 12, 1) + pack("HHB", 11, 12, 13)
    trace.events(Event(4, 1001, 7, 80, payload, labels=1))
    trace.block(REMOVED_THREADS, varint(1) + varint(8))
    trace.sequence_point(90, {}, flags=3)
    trace.threads(1002)
    trace.describe(1, "Other", 1, "Again", [("Number", U8)])
    trace.events(Event(1, 1002, 1, 100, b"\x2a"))


def sample(version, pointer_size=8, compressed=True):
    trace = Trace(version, pointer_size, compressed)
    add_common_events(trace)
    if version >= 6:
        add_version_6_events(trace)
    return trace.finish()


SAMPLES = {
    f"v{version}-{size * 8}-{'compressed' if compressed else 'plain'}": sample(version, size, compressed)
    for version, size, compressed in [(4, 8, True), (4, 4, False), (4, 4, True), (6, 8, True), (6, 4, False)]
}

if __name__ == "__main__":
    seeds = Path(__file__).resolve().parents[2] / "src/eventpipe/fuzz/seeds/nettrace"
    seeds.mkdir(parents=True, exist_ok=True)
    for name, data in SAMPLES.items():
        (seeds / name).write_bytes(data)

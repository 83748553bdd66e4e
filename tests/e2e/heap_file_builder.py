"""Small .gcdump files and heap walks of the kinds that no tool on Linux writes: sampled, 32-bit, incomplete."""

from nettrace_builder import Event, Trace, pack, utf16

RUNTIME = "Microsoft-Windows-DotNETRuntime"
GC_START, GC_END, TYPES, ROOTS, DEPENDENTS, NODES, EDGES, STATICS, MODULE = 1, 2, 15, 16, 17, 18, 19, 38, 152


def string(text):
    return pack("i", len(text)) + text.encode()


def number(value):
    groups = [value >> shift & 127 for shift in (28, 21, 14, 7, 0)]
    return bytes(group | 128 for group in groups[:-1]) + bytes(groups[-1:])


def begin(name, version, oldest_reader):
    return b"\4\4\1" + pack("ii", version, oldest_reader) + string(name) + b"\6"


def gcdump(types, nodes, tool="PerfView"):
    """TYPES are (name, module, multiplier) and NODES (type, size, address, children). The first node is the root."""
    offsets, bodies = [], b"\0\0"
    for index, (kind, size, _, children) in enumerate(nodes):
        offsets.append(len(bodies))
        bodies += b"".join(map(number, [kind << 1 | 1, size, len(children), *(child - index for child in children)]))
    data = string("!FastSerialization.1") + begin("GCHeapDump", 10, 8) + begin("Graphs.MemoryGraph", 1, 0)
    data += pack("qii", sum(node[1] for node in nodes), 0, len(types))
    data += b"".join(string(name) + pack("i", 8) + string(module) for name, module, _ in types)
    data += pack(f"i{len(nodes)}ii", len(nodes), *offsets, len(bodies)) + bodies
    data += pack(f"i{len(nodes)}Q", len(nodes), *(node[2] for node in nodes)) + b"\x08\1\6"
    data += b"\1" + pack("ff", 1, 1) + b"\1\1" + string("") + pack("q", 0) + string("") + string("Shop")
    data += pack(f"iqqi{len(types)}f", 42, 0, 0, len(types), *(multiplier for _, _, multiplier in types))
    data += b"\x0c" + pack("i", 0) + b"\1"
    region_end = len(data)
    data += b"\x0d" + string(tool) + b"\6\6"
    return data + pack("4i", 1, region_end, len(data), len(data) + 8)


def sampled_gcdump():
    """An array with 8 orders of 40 bytes, each of which stands for 2.5."""
    names = ["UNDEFINED", "[.NET Roots]", "[static var Shop.Store.Orders]", "Shop.Order[] (Ptrs,ElemSize=8)"]
    types = [*((name, "", 1) for name in names), ("Shop.Order", "/app/Shop.dll", 2.5)]
    nodes = [(1, 0, 0, [1]), (2, 0, 0, [2]), (3, 88, 0x9000, range(3, 11))]
    return gcdump(types, nodes + [(4, 40, 0x8000 - 40 * i, []) for i in range(8)])


def heap_walk(pointer_size=8, lost=None, never_sent=None):
    """A static list of two orders, and a note that a dependent handle ties to the first.

    LOST is the position of an event to drop as a runtime would, and NEVER_SENT that of one to leave out unnoticeably.
    """
    p = "I" if pointer_size == 4 else "Q"
    items, array, first, second, note = 0x5004, 0x1000, 0x2000, 0x200C, 0x3000

    def bulk(index, layout, *entries):
        return pack("IIH", index, len(entries), 0) + b"".join(pack(layout, *entry) for entry in entries)

    names = ["System.Collections.Generic.List`1[Shop.Order]", "Shop.Order[]", "Shop.Order", "Shop.Note"]
    types = (pack("QQIIB", i, 7, 0, 0, 0) + utf16(name) + pack("IQ", 1, 2) for i, name in enumerate(names))
    events = [
        (GC_START, pack("4I", 5, 2, 1, 0)),
        (STATICS, pack("IQH3QI", 1, 0, 0, 0, items, 0, 0) + utf16("<Orders>k__BackingField")),
        (NODES, bulk(0, p + "3Q", (items, 24, 0, 1), (array, 32, 1, 2))),
        (EDGES, bulk(0, p + "I", (array, 0), (first, 0))),
        (NODES, bulk(1, p + "3Q", (first, 12, 2, 0), (second, 12, 2, 0), (note, 16, 3, 0))),
        (EDGES, bulk(1, p + "I", (second, 0))),
        (ROOTS, bulk(0, p + "BI" + p, (note, 2, 2, 0), (0, 0, 0, 0))),
        (DEPENDENTS, bulk(0, p * 3, (first, note, 0))),
        (GC_END, pack("II", 5, 2)),
        (TYPES, pack("IH", len(names), 0) + b"".join(types)),
        (MODULE, pack("QQII", 7, 0, 0, 0) + utf16("/app/Shop.dll")),
    ]
    trace = Trace(4, pointer_size)
    for kind in dict(events):
        trace.describe(kind, RUNTIME, kind, "")
    sent = [event for at, event in enumerate(events) if at != never_sent]
    trace.events(*(Event(kind, 1001, at + 1, at * 10, data) for at, (kind, data) in enumerate(sent) if at != lost))
    return trace.finish()

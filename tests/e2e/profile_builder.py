"""Builds traces whose CPU profile is known exactly. Run as a program, it writes the seeds of the fuzz target."""

from pathlib import Path

from nettrace_builder import Event, Trace, pack, utf16

SAMPLE, METHOD, MODULE, THREAD_TIME, THREAD_NAME, SOURCE_LINE, METHOD_LOAD, METHOD_UNLOAD, IL_MAP = range(1, 10)
KINDS = {
    SAMPLE: ("Microsoft-DotNETCore-SampleProfiler", 0),
    METHOD: ("Microsoft-Windows-DotNETRuntimeRundown", 144),
    MODULE: ("Microsoft-Windows-DotNETRuntimeRundown", 154),
    THREAD_TIME: ("Heapwhy", 1),
    THREAD_NAME: ("Heapwhy", 2),
    SOURCE_LINE: ("Heapwhy", 3),
    METHOD_LOAD: ("Microsoft-Windows-DotNETRuntime", 143),
    METHOD_UNLOAD: ("Microsoft-Windows-DotNETRuntime", 144),
    IL_MAP: ("Microsoft-Windows-DotNETRuntime", 190),
}
IN_NATIVE_CODE, IN_MANAGED_CODE = 1, 2
BUSY, ASLEEP, COLLECTOR, RECORDER = 1001, 1002, 1003, 1004
SHOP, FRAMEWORK = 1, 2
MAIN, PAY, ROUND, WALK, SLEEP = (0x1000 * number for number in range(1, 6))
METHODS = {
    MAIN: (SHOP, "Shop.Program", "Main"),
    PAY: (SHOP, "Shop.Cart+<Pay>d__3", "MoveNext"),
    ROUND: (SHOP, "Shop.Money`2[System.Int32,System.Byte[]]", "Round"),
    WALK: (SHOP, "Shop.Tree", "Walk"),
    SLEEP: (FRAMEWORK, "System.Threading.Thread", "Sleep"),
}
CALL = 8  # where in a method its samples are


class ProfileTrace(Trace):
    def __init__(self, version=4, pointer_size=8):
        super().__init__(version, pointer_size)
        self.sequences, self.stack_count = {}, 0
        self.threads(BUSY, ASLEEP, COLLECTOR, RECORDER)
        for kind, (provider, event_id) in KINDS.items():
            self.describe(kind, provider, event_id, "")

    def event(self, kind, milliseconds, payload, thread=RECORDER, stack=0):
        self.sequences[thread] = self.sequences.get(thread, 0) + 1
        return Event(kind, thread, self.sequences[thread], milliseconds * 1000, payload, stack)

    def add(self, kind, milliseconds, payload):
        self.events(self.event(kind, milliseconds, payload))

    def run(self, thread, start, end, *methods, state=IN_MANAGED_CODE):
        """A sample each millisecond. METHODS are outermost first."""
        self.stack_count += 1
        self.stacks(self.stack_count, [method + CALL for method in reversed(methods)])
        self.events(*(self.event(SAMPLE, at, pack("i", state), thread, self.stack_count) for at in range(start, end)))

    def method(self, kind, milliseconds, address, module, type_name, name):
        numbers = pack("QQQIII", address, module, address, 0x100, 0x06000001, 8)
        self.add(kind, milliseconds, numbers + utf16(type_name) + utf16(name) + utf16("void  (int32)"))

    def used(self, thread, start, end, milliseconds):
        self.add(THREAD_TIME, end, pack("IQQ", thread, (end - start) * 10**6, milliseconds * 10**6))

    def end(self, milliseconds, methods=METHODS):
        for address, method in methods.items():
            self.method(METHOD, milliseconds, address, *method)
        for module, path in (SHOP, "/absent/Shop.dll"), (FRAMEWORK, "/absent/System.Private.CoreLib.dll"):
            self.add(MODULE, milliseconds, pack("QQII", module, 0, 0, 0) + utf16(path))
        return self.finish()


def shop(version=4, pointer_size=8, with_clocks=True):
    """For 100 ms one thread computes on half a core, one sleeps, and one without managed code uses 10 ms."""
    trace = ProfileTrace(version, pointer_size)
    trace.run(BUSY, 0, 40, MAIN, PAY, ROUND)
    trace.run(BUSY, 40, 64, MAIN, PAY)
    trace.run(BUSY, 64, 100, MAIN, WALK, WALK, WALK, ROUND)
    trace.run(ASLEEP, 0, 100, MAIN, SLEEP, state=IN_NATIVE_CODE)
    if with_clocks:
        trace.used(BUSY, 0, 100, 50)
        trace.used(COLLECTOR, 0, 100, 10)
        trace.add(THREAD_NAME, 100, pack("I", COLLECTOR) + utf16("GC"))
        trace.add(SOURCE_LINE, 100, pack("QQI", ROUND + CALL, ROUND, 42) + utf16("/src/Money.cs"))
    return trace.end(100)


def reused_address():
    """A dynamic method runs for 10 ms and is freed. Another takes its place, and runs for 30 ms."""
    trace = ProfileTrace()
    trace.method(METHOD_LOAD, 0, WALK, SHOP, "dynamicClass", "First")
    trace.add(IL_MAP, 0, pack("QQBH4I", WALK, 0, 0, 2, 0, 5, 0, 4))
    trace.run(BUSY, 1, 11, WALK)
    trace.method(METHOD_UNLOAD, 12, WALK, SHOP, "dynamicClass", "First")
    trace.method(METHOD_LOAD, 13, WALK, SHOP, "dynamicClass", "Second")
    trace.run(BUSY, 14, 44, WALK)
    return trace.end(50, {})


if __name__ == "__main__":
    seeds = Path(__file__).resolve().parents[2] / "src/formats/fuzz/seeds/trace_profile"
    seeds.mkdir(parents=True, exist_ok=True)
    (seeds / "measured").write_bytes(shop())
    (seeds / "estimated").write_bytes(shop(6, 4, with_clocks=False))
    (seeds / "reused-address").write_bytes(reused_address())

"""The programs by which `why` is judged, and the right answer for each. tests/e2e/test_verdicts.py runs some too."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import real_programs
from measure import MIB, REPO, Command, run
from stage import Json, Stage

WINDOW = ["--duration", "10s"]  # the shortest that gets a verdict
QUIET_GC = {"DOTNET_GCgen0size": "10000000"}  # no GC runs within the window


@dataclass(frozen=True)
class Answer:
    verdict: str
    kind: str | None = None  # of the first finding, as a pattern; None for a healthy program
    names: str = ""  # a pattern for the field, frame or type, in that finding's title, holder, own frame or evidence


Ask = Callable[[Stage], Json]


@dataclass(frozen=True)
class Case:
    name: str
    ask: Ask
    answer: Answer

    @property
    def is_busy(self) -> bool:
        """Whether it takes a core for itself."""
        return self.name.startswith("real/")


HEALTHY = Answer("no-leak")


def leak(names: str, kind: str = "growing-holder") -> Answer:
    return Answer("leak", kind, names)


def cause(kind: str, names: str = "") -> Answer:
    return Answer("no-leak", kind, names)


def live(target: str, *args: str, env: Mapping[str, str] | None = None) -> Ask:
    return lambda stage: stage.heapwhy("why", stage.ready(stage.dotnet(target, *args), env).pid, *WINDOW)


def serializers(stage: Stage, *, args: list[str]) -> Json:
    message = stage.folder / "invoice.xml"
    message.write_text("<invoice><Number>1</Number></invoice>")
    return stage.heapwhy("why", *WINDOW, "--", *stage.dotnet("serializers", message, *args))


def blocking_requests(stage: Stage) -> Json:
    server = stage.ready(stage.dotnet("webapi"))
    url = f"http://127.0.0.1:{server.after('ready')[1]}/blocking-threads"
    stage.start([real_programs.need("wrk"), "-t1", "-c40", "-d1h", "--timeout", "60s", url])
    time.sleep(2)
    return stage.heapwhy("why", server.pid, *WINDOW)


def player(stage: Stage, *, args: list[str]) -> Json:
    library = stage.folder / "libcodec.so"
    flags = ["-O1", "-g", "-fno-optimize-sibling-calls", "-shared", "-fPIC"]
    run(["cc", *flags, "-o", library, REPO / "tests/targets/native/codec.c"], stage.env)
    return live("player", str(library), *args)(stage)


def two_cores(stage: Stage) -> Json:
    target = stage.ready(stage.dotnet("workforce"))
    createdump: Command = [next(stage.setting.runtime.rglob("createdump")), "--withheap", target.pid, "--name"]
    run([*createdump, stage.folder / "first"], stage.env)
    target.tell("600")
    target.after("done")
    run([*createdump, stage.folder / "second"], stage.env)
    return stage.heapwhy("why", stage.folder / "first", stage.folder / "second")


def files_in_tmpfs(stage: Stage) -> Json:
    target = stage.ready([*stage.container(512 * MIB), *stage.dotnet("causes", "tmpfs", "exports")])
    return stage.heapwhy("why", target.pid, *WINDOW)


SCENARIOS = [
    Case("A", partial(serializers, args=[]), leak(r"XmlSerializer.*Inbox\.Parse", "dynamic-assemblies")),
    Case("A fixed", partial(serializers, args=["fixed"]), HEALTHY),
    Case("B1", blocking_requests, cause("starvation|blocked-pool", r"BlockingThreads\.|Ledger\.Post")),
    Case("B3", live("webapi", "--demo"), leak(r"ReportService\._reports")),
    Case("B healthy", live("webapi", "--healthy"), HEALTHY),
    Case("C", live("proxies", "unclosed"), leak(r"ProxyFactory\._open", "sockets")),
    Case("D malloc", partial(player, args=["malloc", "churn"]), leak(r"codec_decode.*Player\.Play", "native-leak")),
    Case("D mmap", partial(player, args=["mmap", "churn"]), leak(r"codec_map_frame.*Player\.Capture", "native-leak")),
    Case("D managed", partial(player, args=["managed", "churn"]), leak(r"Player\.History")),
    Case("D healthy", partial(player, args=["churn", "warmup"]), HEALTHY),
    Case("E", two_cores, Answer("unknown", "growing-holder", r"Program\.Staff|Workforce<.*\._members")),
]

MECHANISMS = [
    Case("delays", live("leaks", "delay"), leak(r"Timeouts\.Call", "timer-queue")),
    Case("linked tokens", live("leaks", "linked"), leak(r"Requests\.Shutdown", "linked-tokens")),
    Case("static event", live("leaks", "event"), leak(r"Prices\.Changed.*PriceTag\.OnPriceChanged", "static-event")),
    Case("finalizer", live("leaks", "finalizer"), leak(r"Stuck\.Finalize", "blocked-finalizer")),
    Case("load context", live("leaks", "extensions"), leak(r"Extensions\.", "stuck-load-context")),
    Case("load context unloaded", live("leaks", "unloaded"), HEALTHY),
    Case("deflate", live("causes", "deflate", env=QUIET_GC), leak(r"Owners\.Compress", "undisposed-native")),
    Case("deflate disposed", live("causes", "deflate", "disposed", env=QUIET_GC), HEALTHY),
    Case("P/Invoke", partial(player, args=["large"]), leak(r"codec_decode_large.*Player\.Zoom", "native-leak")),
    Case("arenas, large blocks", live("causes", "arena-ends"), cause("malloc-arenas")),
    Case("arenas, small blocks", live("causes", "arena-gaps"), cause("malloc-arenas")),
    Case("ArrayPool", live("causes", "array-pool"), cause("idle-pool", "ArrayPool")),
    Case("Kestrel's pool", live("causes", "kestrel"), cause("idle-pool", "Kestrel")),
    Case("large buffers", live("causes", "large-gaps"), cause("fragmentation", r"Gaps\.Thumbnails")),
    Case("pins", live("causes", "pins"), cause("fragmentation", r"Receiver\._buffer")),
    Case("responses", live("leaks", "responses", env=QUIET_GC), leak(r"Downloads\.Fetch", "sockets")),
    Case("responses disposed", live("leaks", "disposed-responses", env=QUIET_GC), HEALTHY),
    Case("tmpfs", files_in_tmpfs, leak("/exports", "tmpfs")),
    Case("starvation", live("blocked", "starve"), cause("starvation", r"Starvation\.")),
    Case("deadlock", live("blocked", "waits"), cause("deadlock", r"Blocked\.")),
    Case("disposed semaphore", live("blocked", "awaits"), cause("never-resumes", r"Awaits\.")),
    Case("cache that turns over", live("leaks", "turnover"), HEALTHY),
    Case("warm-up", live("leaks", "warmup"), HEALTHY),
    Case("garbage", live("leaks", "garbage"), HEALTHY),
]

# The classes of tests/targets/services. The answer is the user's field where one holds the leak, and else their method.
MISTAKES = {
    "CacheWithoutLimit": leak(r"CacheWithoutLimit\._orders"),
    "TransientsFromRoot": leak(r"TransientsFromRoot\._services"),
    "OptionsListeners": leak(r"OptionsListeners\.(_monitor|Step)", "event|growing-holder"),
    "LoggerCategories": leak(r"LoggerCategories\._loggers"),
    "LoggerFactories": leak(r"LoggerFactories\.Step", "threads"),
    "ChainedConfigurations": leak(r"ChainedConfigurations\.(_shared|Step)", "token-registrations"),
    "ActivityListeners": leak(r"ActivityListeners\.Step"),
    "UnstoppedActivities": leak(r"UnstoppedActivities\.Step", "async-locals"),
    "MeterPerRequest": leak(r"MeterPerRequest\.Step"),
    "SlowConsumer": leak(r"SlowConsumer\._outbox"),
    "UnansweredCalls": leak(r"UnansweredCalls\._pending"),
    "ContinuationChain": leak(r"ContinuationChain\.Stalled"),
    "AwaitedShutdown": leak(r"AwaitedShutdown\._stopping"),
    "RecursiveLoop": leak(r"RecursiveLoop\.Poll"),
    "KeptTasks": leak(r"KeptTasks\._running"),
    "LockPerKey": leak(r"LockPerKey\._locks"),
    "RunningTimers": leak(r"RunningTimers\.Step", "timer-queue"),
    "WeakReferenceList": leak(r"WeakReferenceList\._seen"),
    "WeakTableValues": leak(r"WeakTableValues\.(History|_tenant)"),
    "AppendedStream": leak(r"AppendedStream\._received"),
    "Observers": leak(r"Subject\.Observers"),
    "KeyWithoutEquality": leak(r"KeyWithoutEquality\._results"),
    "DeferredQueries": leak(r"DeferredQueries\._open"),
    "WrappedHandlers": leak(r"WrappedHandlers\._pipeline"),
    "GrowingDocument": leak(r"GrowingDocument\._audit"),
    "TrackedRows": leak(r"TrackedRows\._log"),
    "ChangeHandlers": leak(r"ChangeHandlers\.Step"),
    "UnfreedHandles": leak(r"UnfreedHandles\.Step"),
    "PinnedMemory": leak(r"PinnedMemory\.Step"),
    "NativeStrings": leak(r"NativeStrings\.Step", "native-leak"),
    "MappedViews": leak(r"MappedViews\.Step", "native-leak"),
    "Watchers": leak(r"Watchers\.(Open|Step)", "growing-holder|threads|descriptors"),
    "CompiledExpressions": leak(r"CompiledExpressions\._compiled"),
    "RegexCache": leak(r"RegexCache\.Step"),
    "LongExpiry": leak(r"LongExpiry\._orders"),
    "LongSlidingExpiry": leak(r"LongSlidingExpiry\._orders"),
    "HugeSizeLimit": leak(r"HugeSizeLimit\._orders"),
    "HugeChannel": leak(r"HugeChannel\._outbox"),
    "BlockingBacklog": leak(r"BlockingBacklog\._outbox"),
    "ClientPerCall": leak(r"ClientPerCall\._clients", "sockets|growing-holder"),
    "OptionsPerCall": HEALTHY,
    "UnreturnedArrays": HEALTHY,
}
SERVICES = [
    case
    for name, answer in MISTAKES.items()
    for case in (
        Case(name, live("services", name), answer),
        Case(f"{name} fixed", live("services", name, "fixed"), HEALTHY),
    )
]

REAL = [
    Case(f"{program.__name__} {plant}", partial(program, plant=plant), answer)
    for program, plant, answer in [
        (real_programs.powershell, "healthy", HEALTHY),
        (real_programs.powershell, "variable", leak(r"PSVariable|MutableTuple")),
        (real_programs.powershell, "events", leak(r"EventManager|JobRepository", "growing-holder|event")),
        (real_programs.template, "healthy", HEALTHY),
        (real_programs.template, "visits", leak(r"Visits\._byRequest")),
        (real_programs.template, "reload", leak(r"Banner\.", "token-registrations")),
        (real_programs.garnet, "healthy", HEALTHY),
        (real_programs.garnet, "metrics", leak(r"Dashboard\._readings")),
        (real_programs.garnet, "jobs", leak(r"ListObject\.list")),
    ]
]

GROUPS = {"scenario": SCENARIOS, "mechanism": MECHANISMS, "service": SERVICES, "real": REAL}
CASES = [Case(f"{group}/{case.name}", case.ask, case.answer) for group, cases in GROUPS.items() for case in cases]

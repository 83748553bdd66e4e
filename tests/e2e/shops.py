"""The `shop` target as each kind of app, in an image of its own, and the right answers about it."""

import contextlib
import shutil
import signal
from dataclasses import dataclass
from unittest import SkipTest

import isolation
from harness import REPO, Runtime, fetch, wait_until
from recordings import PATIENCE, recording

MIB = 1 << 20
SOURCE = (REPO / "tests/targets/shop/Program.cs").read_text().splitlines()
ROOTS = {
    "Shop.Customer": "static Shop.Store.Customers",
    "Shop.Receipt": "thread static Shop.Store.LastReceipt",
    "Shop.Basket": "local in Shop.Store.Serve",
}


def line_of(mark):
    return 1 + next(i for i, line in enumerate(SOURCE) if line.endswith(f"// line: {mark}"))


@dataclass(frozen=True)
class Kind:
    name: str  # one of scripts/fetch's kinds of app; or shared or musl, for a shared runtime
    major: int

    def __str__(self):
        return f"{self.name}-{self.major}"

    @property
    def on_musl(self):
        return self.name.startswith("musl")

    @property
    def has_runtime_inside(self):
        return self.name in ("single-file", "musl-single-file", "compressed", "all-in-one")

    @property
    def runtime(self):
        """A shared runtime of the same build."""
        if self.on_musl and not shutil.which("apt-get"):
            raise SkipTest("musl and its C++ library come from Debian's or Ubuntu's archive")
        return Runtime(self.major, fetch("musl-runtime" if self.on_musl else "runtime", str(self.major)))

    @property
    def dac(self):
        return self.runtime.framework / "libmscordaccore.so"

    @contextlib.contextmanager
    def image(self):
        runtime = self.runtime
        published = None if self.name in ("shared", "musl") else fetch("app", self.name, str(self.major))
        is_self_contained = published and not self.name.endswith("bundle")
        with isolation.image_of("shop", None if is_self_contained else runtime, published) as image:
            image.add_musl() if self.on_musl else image.add_own_glibc()
            yield image


def assert_heap(heapwhy, source, *args, **options):
    assert heapwhy.rows(source, *args, **options)["Shop.Customer"]["count"] == 1000
    for name, root in ROOTS.items():
        answer = heapwhy.json("paths", source, "--type", name, *args, **options)
        assert ([path["root"] for path in answer["paths"]], answer["warnings"]) == ([root], [])


def assert_threads(heapwhy, source, *args, **options):
    groups = heapwhy.json("threads", source, *args, **options)["groups"]
    [(state, frame)] = [(g["state"], f) for g in groups for f in g["frames"] if f["function"] == "Shop.Store.Serve"]
    assert (state, frame["line"]) == ("wait", line_of("Serve"))


def stacks_of(heapwhy, file, kind, function, *args):
    """Those that pass through FUNCTION, each with its frame there."""
    stacks = heapwhy.json("stacks", file, "--kind", kind, "--top", 0, *args)["stacks"]
    return [(stack, frame) for stack in stacks for frame in stack["frames"] if frame["function"] == function]


def assert_block(heapwhy, file, function, mark, size):
    stack, frame = max(stacks_of(heapwhy, file, "malloc", function), key=lambda found: found[0]["live_bytes"])
    assert (stack["live_bytes"] // MIB, frame["line"]) == (size, line_of(mark))
    assert any(frame["function"].endswith("Main") for frame in stack["frames"])


def assert_allocations(heapwhy, file):
    """After the commands of record_work()."""
    assert_block(heapwhy, file, "Shop.Store.HGlobal", "HGlobal", 26)
    assert_block(heapwhy, file, "Shop.Store.LibcMalloc", "LibcMalloc", 24)
    assert_orders(heapwhy, file)


def assert_orders(heapwhy, file):
    found = stacks_of(heapwhy, file, "managed", "Shop.Store.TakeOrders", "--cost", "allocated")
    assert sum(stack["allocated_bytes"] for stack, _ in found if stack["type"] == "System.Byte[]") > 10 * MIB
    # The constructor may be inlined.
    largest, _ = max(found, key=lambda pair: pair[0]["allocated_bytes"])
    caller = 1 + next(i for i, line in enumerate(SOURCE) if "new Order()" in line)
    assert next(f["line"] for f in largest["frames"] if f["function"].startswith("Shop.")) in (line_of("Order"), caller)


WORK = ["TakeOrders", "HGlobal", "LibcMalloc"]


def record_attached(heapwhy, target, pid, file, *args, **popen):
    """Records WORK. PID and FILE are as heapwhy sees them."""
    with recording(heapwhy, "attach", pid, "-o", file, *args, **popen) as attached:
        attached.begun()
        for command in WORK:
            target.send(command)
            target.expect("done")
        isolation.signal_heapwhy(attached.process, signal.SIGINT)
        attached.end()
    return file


def record_launched(heapwhy, image, *args):
    """Records WORK with `run` as the container's first program."""
    image.add_heapwhy()
    options = {"wrap": image.sandbox(), "env": {"XDG_CACHE_HOME": "/tmp", "TMPDIR": "/tmp", "DOTNET_ROOT": "/dotnet"}}
    with recording(heapwhy, "run", "-o", "/out/run.heapwhy", *args, "--", *image.command, **options) as launched:
        launched.app_pid()
        for command in WORK:
            launched.send(command)
        wait_until(lambda: len(launched.out.lines("done")) == len(WORK), "the work is done", PATIENCE)
        launched.process.stdin.close()
        launched.end()
    return image.out / "run.heapwhy"

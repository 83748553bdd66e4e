"""The time for each object at 200 million, against that at 20 million."""

import json
import os

from measure import MIB, BenchError, Setting, bigheap, run, shop
from report import Goal, Row, Samples, table_of

SMALL, LARGE = 20_000_000, 200_000_000
LEAST_MEMORY_GIB = 22
MOST_RATIO = 1.5


def judge(samples: Samples, row: Row, _objects: int) -> tuple[bool, str]:
    assert row.peer
    ratio = samples.median(row.ours) / samples.median(row.peer)
    return ratio <= MOST_RATIO, f"{ratio:.2f}x"


IN_PROPORTION = Goal(f"{MOST_RATIO}x at most", judge)
ROWS = [
    Row("`snapshot`, time an object", "ns", f"{LARGE}.snapshot", f"{SMALL}.snapshot", IN_PROPORTION),
    Row("`heap` on its file, time an object", "ns", f"{LARGE}.heap", f"{SMALL}.heap", IN_PROPORTION),
    Row("the target's longest stall", "ms", f"{LARGE}.stall", f"{SMALL}.stall"),
]


def measure(setting: Setting) -> str:
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < LEAST_MEMORY_GIB * 1024 * MIB:
        return f"The part `scale` cannot run here: it needs {LEAST_MEMORY_GIB} GiB of memory."
    samples, file = Samples(), setting.folder / "bench.heapwhy"
    for objects in SMALL, LARGE:
        with bigheap(setting, shop(objects)) as target:
            for _ in range(setting.rounds):
                taken = target.observe([setting.heapwhy, "snapshot", target.pid, "-o", file], setting.env)
                samples.add(str(objects), snapshot=taken.seconds * 1e9 / objects, stall=taken.stall_ms)
        for _ in range(setting.rounds):
            asked = run([setting.heapwhy, "heap", file, "--json"], setting.env)
            if json.loads(asked.output)["objects"] < objects:
                raise BenchError(f"the snapshot has fewer than {objects:,} live objects")
            samples.add(str(objects), heap=asked.seconds * 1e9 / objects)
    return table_of(f"At {LARGE:,} objects (peer: at {SMALL:,})", ROWS, samples)

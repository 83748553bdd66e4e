"""heapwhy and ClrMD read the same cores, and must agree on every type and every reachable object."""

import collections
import errno
import os
import re
import time
from pathlib import Path
from types import SimpleNamespace

import oracle
from harness import REPO, SERVER_GC, Runtime, fetch, make_core

SCRIPT = """
$commands = Get-Command -CommandType Cmdlet | Group-Object Verb
$documents = 1..300 | ForEach-Object { @{ Id = $_; Tags = 1, 2 } | ConvertTo-Json | ConvertFrom-Json }
$xml = [xml]'<order><line sku="1"/></order>'
$matched = 'a1 b2' -replace '[a-z](\\d)', '$1'
[Console]::WriteLine('ready')
[Console]::In.ReadLine()
"""

USINGS = [
    "System",
    "System.Collections.Generic",
    "System.IO",
    "System.Linq",
    "System.Threading",
    "System.Threading.Tasks",
]


def core_of_program(target, file):
    """A core of a program that chose its own runtime, made by that runtime's createdump."""
    maps = Path(f"/proc/{target.pid}/maps").read_text().splitlines()
    coreclr = next(line.split(maxsplit=5)[5] for line in maps if line.endswith("/libcoreclr.so"))
    target.runtime = SimpleNamespace(framework=Path(coreclr).parent)
    return make_core(target, "heap", file)


def powershell_core(start, folder):
    env = {
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": 1,
        "HOME": folder,
        "POWERSHELL_TELEMETRY_OPTOUT": 1,
        "POWERSHELL_UPDATECHECK": "Off",
    }
    # The `pwsh` beside it only starts this as a child.
    dll = next(fetch("powershell").rglob("unix/pwsh.dll"))
    target = start(dll, Runtime.get(10), "-NoProfile", "-NonInteractive", "-Command", SCRIPT, env=env)
    return make_core(target, "heap", folder / "core")


def open_once_read(fifo, target):
    while target.process.poll() is None:
        try:
            return open(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK), "wb")
        except OSError as error:
            assert error.errno == errno.ENXIO
            time.sleep(0.05)
    raise AssertionError(f"the compiler ended early:\n{target.process.stdout.read().decode()}")


def compiler_core(start, folder):
    """Holds the compiler after it has compiled the methods and before it emits them: a comment includes a FIFO."""
    os.mkfifo(folder / "held.xml")
    (folder / "Held.cs").write_text(
        "".join(f"global using {name};\n" for name in USINGS)
        + "/// <include file='held.xml' path='*'/>\nclass Held { }\n"
    )
    sdk = fetch("sdk")
    compiler = max(sdk.glob("sdk/*/Roslyn/bincore/csc.dll"), key=lambda path: int(path.parts[-4].split(".")[0]))
    references = [f"-reference:{library}" for library in Runtime.get(10).framework.glob("System*.dll")]
    sources = [folder / "Held.cs", *(REPO / "tests/targets/roots").glob("*.cs")]
    options = ["-nologo", "-unsafe", "-warn:0", f"-doc:{folder}/out.xml", f"-out:{folder}/out.dll"]
    # With fewer heaps than processors, the DAC hides handles from ClrMD: see src/dac_host/handle_tables.c.
    all_heaps = {"DOTNET_GCDynamicAdaptationMode": "0"}
    target = start.command([sdk / "dotnet", compiler, *options, *references, *sources], env=all_heaps, ready=None)
    with open_once_read(folder / "held.xml", target):
        return core_of_program(target, folder / "core")


def as_in_csharp(name):
    """A vector of matrices is `int[,][]` to the runtime and ClrMD, and `int[][,]` to C# and heapwhy."""
    return re.sub(r"(\[,*\])+", lambda ranks: "".join(reversed(re.findall(r"\[,*\]", ranks[0]))), name)


class ClrMD:
    def __init__(self, core):
        heap = oracle.read_core(core)
        assert heap["walkable"]
        names = [as_in_csharp(name) for name in heap["types"]]
        self.roots = set(heap["roots"])
        self.ref_counted = set(heap["refCounted"])
        self.type = {found["address"]: names[found["type"]] for found in heap["objects"]}
        self.references = {found["address"]: found["references"] for found in heap["objects"]}
        # ClrMD leaves out the padding after a string or an array, which the GC counts and heapwhy too.
        self.size = {found["address"]: (found["size"] + 7) // 8 * 8 for found in heap["objects"]}

    def reach(self, roots):
        reached = roots & self.type.keys()
        pending = list(reached)
        while pending:
            new = set(self.references[pending.pop()]) - reached
            reached |= new
            pending += new
        return reached

    def totals(self, addresses):
        totals = collections.defaultdict(lambda: [0, 0])
        for address in addresses:
            totals[self.type[address]][0] += 1
            totals[self.type[address]][1] += self.size[address]
        return dict(totals)


class Ours:
    """The export is the one answer that has every live object with its references."""

    def __init__(self, heapwhy, core):
        recording = heapwhy.snapshot(core, core.with_name("core.heapwhy"))
        export = heapwhy.json("export", recording, "--format", "gcdump", "-o", core.with_name("core.gcdump"))
        self.warnings = export["warnings"]
        nodes = oracle.read_gcdump(export["file"])["nodes"]
        self.size, self.references, self.roots = {}, {}, {}
        for node in nodes:
            children = [nodes[child]["address"] for child in node["children"]]
            if node["address"]:
                self.size[node["address"]] = node["size"]
                self.references[node["address"]] = children
            else:
                self.roots[node["type"]] = set(children) - {0}
        self.live_totals, self.dead_totals = (
            {name: [row["count"], row["bytes"]] for name, row in heapwhy.rows(recording, *flags).items()}
            for flags in ([], ["--dead"])
        )

    def roots_named(self, pattern):
        return set().union(*(held for name, held in self.roots.items() if re.fullmatch(pattern, name)))


def roots_that_clrmd_lacks(ours, theirs, major):
    """The only reasons for which heapwhy may find an object alive that ClrMD does not."""
    # heapwhy also scans the words of a stack where the runtime's own report cannot be trusted, and says so.
    lacking = ours.roots_named(r"\[.* \(conservative\)\]")
    # On Linux the runtime does not tell a handle's count. ClrMD takes it for 0, and heapwhy for above 0.
    assert ours.roots_named(r"\[ref-counted handle\]") == theirs.ref_counted
    lacking |= theirs.ref_counted
    if major < 9:
        return lacking

    # From .NET 9 on no handle holds the arrays in which thread statics are kept, so ClrMD takes them for garbage.
    # Such an array holds nothing but thread statics, or other such arrays.
    reached = theirs.reach(theirs.roots)
    values = ours.roots_named(r"\[thread static var .*\]")
    arrays = ours.roots_named(r"\[runtime data\]") - reached
    assert {theirs.type[array] for array in arrays} <= {"System.Object[]"}
    contents = {held for array in arrays for held in theirs.references[array]}
    assert contents <= values | arrays
    assert values - reached <= contents
    return lacking | arrays


def assert_agreement(heapwhy, core, major):
    ours, theirs = Ours(heapwhy, core), ClrMD(core)
    assert ours.warnings == []
    live = theirs.reach(theirs.roots | roots_that_clrmd_lacks(ours, theirs, major))
    assert ours.size.keys() == live
    assert ours.size == {address: theirs.size[address] for address in live}

    # The slots of the runtime's arrays of statics are roots to heapwhy, not references.
    all_roots, runtime_data = ours.roots_named(".*"), ours.roots_named(r"\[runtime data\]")
    for address, references in ours.references.items():
        if address in runtime_data and theirs.type[address] == "System.Object[]":
            assert set(references) <= set(theirs.references[address]) <= all_roots.union(references)
        else:
            assert sorted(references) == sorted(theirs.references[address]), f"{theirs.type[address]} at {address:#x}"

    assert ours.live_totals == theirs.totals(live)
    assert ours.dead_totals == theirs.totals(theirs.type.keys() - live)
    return ours


def test_powershell(heapwhy, start, tmp_path):
    ours = assert_agreement(heapwhy, powershell_core(start, tmp_path), 10)
    assert ours.live_totals["System.Management.Automation.PSObject"][0] >= 300


def test_the_compiler_in_mid_compilation(heapwhy, start, tmp_path):
    ours = assert_agreement(heapwhy, compiler_core(start, tmp_path), 10)
    assert ours.live_totals["Microsoft.CodeAnalysis.CodeGen.MethodBody"][0] >= 50


def test_every_kind_of_root(heapwhy, start, runtime, tmp_path):
    core = make_core(start("roots", runtime), "full", tmp_path / "core")
    ours = assert_agreement(heapwhy, core, runtime.major)
    assert ours.dead_totals["Roots.DeadGarbage"] == [100, 2400]


def test_the_server_gc(heapwhy, start, newest, tmp_path):
    core = make_core(start("bigheap", newest, 1000 * 32, env=SERVER_GC), "heap", tmp_path / "core")
    ours = assert_agreement(heapwhy, core, newest.major)
    assert ours.live_totals["Line"] == [18000, 18000 * 32]

using System.Collections;
using System.Diagnostics;
using Microsoft.Diagnostics.Runtime;

static class Core
{
    public static object Describe(string core)
    {
        using DataTarget target = Open(core, mapped: true);
        ClrHeap heap = HeapOf(target);
        var types = new Dictionary<ulong, int>();
        var typeNames = new List<string>();
        var objects = new List<object>();
        foreach (ClrObject found in heap.EnumerateObjects().Where(found => !found.IsFree))
        {
            if (types.TryAdd(found.Type.MethodTable, types.Count))
                typeNames.Add(found.Type.Name);
            ulong[] references = [.. found.EnumerateReferences(considerDependantHandles: true).Where(to => !to.IsNull).Select(to => to.Address)];
            objects.Add(new { address = found.Address, type = types[found.Type.MethodTable], size = found.Size, references });
        }

        return new
        {
            walkable = heap.CanWalkHeap,
            types = typeNames,
            objects,
            roots = heap.EnumerateRoots().Select(root => root.Object.Address).ToList(),
            refCounted = heap.Runtime.EnumerateHandles()
                .Where(handle => handle.HandleKind == ClrHandleKind.RefCounted && !handle.Object.IsNull)
                .Select(handle => handle.Object.Address).ToList(),
        };
    }

    public static object TimeMarking(string core, bool mapped)
    {
        using DataTarget target = Open(core, mapped);
        ClrHeap heap = HeapOf(target);
        var watch = Stopwatch.StartNew();
        var marked = new AddressSet();
        var pending = new Stack<ClrObject>(heap.EnumerateRoots().Select(root => root.Object).Where(held => held.IsValid && marked.Add(held.Address)));
        while (pending.TryPop(out ClrObject from))
        {
            foreach (ClrObject to in from.EnumerateReferences(considerDependantHandles: true))
            {
                if (marked.Add(to.Address))
                    pending.Push(to);
            }
        }

        return new { objects = marked.Count, seconds = watch.Elapsed.TotalSeconds };
    }

    static ClrHeap HeapOf(DataTarget target)
    {
        ClrInfo runtime = target.ClrVersions.Single();
        string dac = Path.Combine(Path.GetDirectoryName(runtime.ModuleInfo.FileName), "libmscordaccore.so");
        // It is the runtime's own, but ClrMD cannot tell: a core with only the heap lacks the version.
        return runtime.CreateRuntime(dac, ignoreMismatch: true).Heap;
    }

    // The runtime's files are on this machine, so no symbol server is asked.
    static DataTarget Open(string core, bool mapped) =>
        DataTarget.LoadDump(core, new DataTargetOptions { SymbolPaths = [], UseLockFreeMemoryMapReader = mapped });
}

// A bit for each word, so that the benchmark times ClrMD and not a hash set.
class AddressSet
{
    const int PageBits = 24;
    readonly Dictionary<ulong, BitArray> pages = [];

    public long Count { get; private set; }

    public bool Add(ulong address)
    {
        if (!pages.TryGetValue(address >> PageBits, out BitArray page))
            pages[address >> PageBits] = page = new BitArray((1 << PageBits) / sizeof(ulong));
        int word = (int)(address % (1 << PageBits) / sizeof(ulong));
        if (page[word])
            return false;
        page[word] = true;
        Count++;
        return true;
    }
}

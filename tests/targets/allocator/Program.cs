// Allocates known amounts from known lines, one command at a time. Each command is answered by one line.
using System.Runtime.CompilerServices;

namespace Allocator;

sealed class Counted { public long First, Second; }
sealed class Leaked { public long A, B, C, D, E, F; public Leaked Next; public long G; }
sealed class Garbage { public long A, B, C; }
sealed class Mortal { public long A, B, C, D, E, F, G, H; }
struct Cell { public long Value; }

static class Program
{
    const int Threads = 4;
    static readonly List<object>[] Kept = Enumerable.Range(0, Threads).Select(_ => new List<object>()).ToArray();
    static readonly Queue<Mortal> Mortals = new();
    static Leaked Leak;
    static object Sink;

    static void Main()
    {
        Console.WriteLine($"ready {Environment.ProcessId}");
        while (Console.ReadLine()?.Split(' ') is { } words && words[0] != "exit")
        {
            int amount = words.Length > 1 ? int.Parse(words[1]) : 0;
            Console.WriteLine(words[0] switch
            {
                "count" => Count(amount),
                "leak" => LeakMegabytes(amount),
                "turn-over" => TurnOver(amount),
                "deep" => Descend(amount),
                "branch" => Branch(amount),
                "collect" => Collect(),
                "json" => Work.Json(amount),
                "json-for" => Work.JsonFor(amount),
                "bustle" => Work.StartBustle(),
                "progress" => Work.Progress(),
                _ => throw new ArgumentException(words[0]),
            });
        }
    }

    static string Collect()
    {
        Sink = null;
        GC.Collect();
        GC.Collect();
        return "collected";
    }

    // Answers with the bytes that the runtime itself counted.
    static string Count(int each)
    {
        long bytes = 0;
        AllocateCounted(null, 0); // compiling it allocates too
        Thread[] threads = Kept.Select(kept => new Thread(() =>
        {
            kept.Capacity = kept.Count + each;
            long before = GC.GetAllocatedBytesForCurrentThread();
            AllocateCounted(kept, each);
            Interlocked.Add(ref bytes, GC.GetAllocatedBytesForCurrentThread() - before);
        })).ToArray();
        Array.ForEach(threads, thread => thread.Start());
        Array.ForEach(threads, thread => thread.Join());
        return bytes.ToString();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void AllocateCounted(List<object> kept, int count)
    {
        for (int i = 0; i < count; i++)
        {
            Sink = new Counted(); // line: counted
            if (i % 10 == 0)
                kept.Add(new Counted()); // line: kept
            if (i % 100 == 0)
                Sink = new Cell[i % 700];
            if (i % 50_000 == 0)
                kept.Add(new Cell[20_000]);
        }
    }

    static string LeakMegabytes(int megabytes)
    {
        const int size = 80;
        var random = new Random(1);
        for (int i = 0; i < megabytes * 1_000_000 / size; i++)
        {
            LeakOne(); // line: caller
            for (int j = random.Next(8); j > 0; j--)
                Sink = new Garbage();
        }
        return "leaked";
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void LeakOne()
    {
        Leak = new Leaked { Next = Leak }; // line: leak
    }

    // Objects grow old and die there, while background GCs run. Answers with how many of those it saw.
    static string TurnOver(int megabytes)
    {
        long first = GC.GetGCMemoryInfo(GCKind.Background).Index, seen = 0;
        for (int i = 0; i < megabytes * 12_500; i++)
        {
            Mortals.Enqueue(new Mortal());
            if (Mortals.Count > 300_000)
                Mortals.Dequeue();
            if (i % 10 == 0)
                LeakOne();
            if (i % 400_000 != 0)
                continue;
            GC.Collect(2, GCCollectionMode.Forced, blocking: false);
            long index = GC.GetGCMemoryInfo(GCKind.Background).Index;
            seen += index == first ? 0 : 1;
            first = index;
        }
        return seen.ToString();
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    static string Descend(int depth) => depth > 0 ? Descend(depth - 1).Trim() : LeakMegabytes(2);

    // Allocates from 2^depth different stacks.
    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    static string Branch(int depth)
    {
        if (depth == 0)
        {
            Sink = new byte[60_000];
            return "branched";
        }
        Branch(depth - 1);
        return Branch(depth - 1).Trim();
    }
}

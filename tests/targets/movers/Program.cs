// Holds objects that carry their own serial numbers, and has GCs of every kind move them. Prints "ready PID".
// Each command gets one line in answer:
//   replace PERCENT    puts new objects in the place of that share of each kind
//   collect HOW        0, 1, sweep, compact (with the large objects) or background, which does not wait
//   churn SECONDS      replaces objects all the time, among garbage, with background GCs if they are on
//   noise on|off       starts or stops making garbage and GCs on another thread
//   note               remembers which objects exist now
//   compare A B        of two notes, counted from 1: "TYPE NEW SURVIVED DEAD" for each kind, between commas
//   gcs                how many GCs of generations 0, 1 and 2 there have been, and their pauses in ms (.NET 7 on)
//   allocate MB        makes that much garbage of each of two types, from AllocateSmall and AllocateNested
//   open N             opens N sockets
using System.Diagnostics;
using System.Net.Sockets;
using System.Runtime;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Movers;

class Small { public long Serial; }
[StructLayout(LayoutKind.Sequential)] class Fixed { public long Serial; }
class Owned { public long Serial; }
class Owner { public Owned[] Items = new Owned[1000]; }
struct Large { public long Serial; }
struct Pinned { public long Serial; }
class Outer<T> { public class Inner { public T A, B, C, D; } }

/// <summary>Slots for objects of one type.</summary>
record Kind(string Type, object Holder, Func<int, long, object> Make, Func<object, long> SerialOf)
{
    public object[] Slots => Holder as object[] ?? ((Owner)Holder).Items;
}

static class Program
{
    static readonly GCHandle[] Pins = new GCHandle[100];
    static readonly Kind[] Kinds =
    {
        new("Movers.Small", new object[20_000], (_, serial) => new Small { Serial = serial }, o => ((Small)o).Serial),
        new("Movers.Owned", new Owner(), (_, serial) => new Owned { Serial = serial }, o => ((Owned)o).Serial),
        new("Movers.Fixed", new object[Pins.Length], MakeFixed, o => ((Fixed)o).Serial),
        new("Movers.Large[]", new object[40], (_, serial) => MakeLarge(serial), o => ((Large[])o)[0].Serial),
        new("Movers.Pinned[]", new object[200], (_, serial) => MakePinned(serial), o => ((Pinned[])o)[0].Serial),
    };
    static readonly List<HashSet<long>[]> Notes = new();
    static readonly List<Socket> Sockets = new();
    static readonly object[] Lingering = new object[30_000];
    static readonly Random Random = new(1);
    static long _lastSerial;
    static volatile bool _isNoisy;
    static object _sink;

    static object MakeFixed(int slot, long serial)
    {
        var item = new Fixed { Serial = serial };
        if (Pins[slot].IsAllocated) Pins[slot].Free();
        Pins[slot] = GCHandle.Alloc(item, GCHandleType.Pinned);
        return item;
    }

    static object MakeLarge(long serial)
    {
        var array = new Large[12_000];
        array[0].Serial = serial;
        return array;
    }

    static object MakePinned(long serial)
    {
        var array = GC.AllocateArray<Pinned>(8, pinned: true);
        array[0].Serial = serial;
        return array;
    }

    static void Replace(double percent)
    {
        foreach (Kind kind in Kinds)
            for (int slot = 0; slot < kind.Slots.Length; slot++)
                if (Random.NextDouble() * 100 < percent)
                    kind.Slots[slot] = kind.Make(slot, ++_lastSerial);
    }

    static void MakeGarbage(Random random)
    {
        for (int i = 0; i < 2000; i++)
        {
            _sink = new byte[random.Next(200)];
            if (i % 16 == 0) Lingering[random.Next(Lingering.Length)] = _sink;
        }
    }

    static void Collect(string how)
    {
        if (how == "compact") GCSettings.LargeObjectHeapCompactionMode = GCLargeObjectHeapCompactionMode.CompactOnce;
        int generation = int.TryParse(how, out int young) ? young : 2;
        GC.Collect(generation, GCCollectionMode.Forced, blocking: how != "background", compacting: how == "compact");
    }

    static void Churn(double seconds)
    {
        var watch = Stopwatch.StartNew();
        for (int round = 0; watch.Elapsed.TotalSeconds < seconds; round++)
        {
            if (round % 50 == 0) Collect("background");
            Replace(0.2);
            MakeGarbage(Random);
        }
    }

    static void Noise()
    {
        var random = new Random(2);
        for (int round = 0; _isNoisy; round++)
        {
            MakeGarbage(random);
            if (round % 10 == 0) Collect(new[] { "0", "0", "0", "1", "1", "background", "compact" }[random.Next(7)]);
            Thread.Sleep(1);
        }
    }

    static string Compare(HashSet<long>[] before, HashSet<long>[] after) => string.Join(",", Kinds.Select((kind, i) =>
    {
        int both = before[i].Count(after[i].Contains);
        return $"{kind.Type} {after[i].Count - both} {both} {before[i].Count - both}";
    }));

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void AllocateSmall(long bytes)
    {
        for (long made = 0; made < bytes; made += 24)
            _sink = new Small(); // line of Small
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void AllocateNested(long bytes)
    {
        for (long made = 0; made < bytes; made += 48)
            _sink = new Outer<long>.Inner(); // line of Inner
    }

    static string Answer(string[] words)
    {
        switch (words[0])
        {
        case "replace": Replace(double.Parse(words[1])); break;
        case "collect": Collect(words[1]); break;
        case "churn": Churn(double.Parse(words[1])); break;
        case "noise":
            _isNoisy = words[1] == "on";
            if (_isNoisy) new Thread(Noise) { IsBackground = true }.Start();
            break;
        case "note": Notes.Add(Kinds.Select(kind => kind.Slots.Select(kind.SerialOf).ToHashSet()).ToArray()); break;
        case "compare": return Compare(Notes[int.Parse(words[1]) - 1], Notes[int.Parse(words[2]) - 1]);
        case "gcs":
            var paused = (TimeSpan?)typeof(GC).GetMethod("GetTotalPauseDuration")?.Invoke(null, null);
            return $"{GC.CollectionCount(0)} {GC.CollectionCount(1)} {GC.CollectionCount(2)} {paused?.TotalMilliseconds}";
        case "allocate":
            // Through precompiled code that nothing has called yet.
            new LinkedList<long>(new[] { long.Parse(words[1]) << 20 }).ToList().ForEach(AllocateSmall);
            Array.ForEach(new[] { words[1] }, text => AllocateNested(long.Parse(text) << 20));
            _sink = null;
            break;
        case "open":
            for (int i = int.Parse(words[1]); i > 0; i--)
                Sockets.Add(new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp));
            break;
        default: return "unknown";
        }
        return "done";
    }

    static void Main()
    {
        Replace(100);
        Console.WriteLine($"ready {Environment.ProcessId}");
        // Each on a thread that then ends, so that no stale word on a stack keeps a replaced object alive.
        for (string line; (line = Console.ReadLine()) != null;)
        {
            string answer = null;
            var worker = new Thread(() => answer = Answer(line.Split()));
            worker.Start();
            worker.Join();
            Console.WriteLine(answer);
        }
    }
}

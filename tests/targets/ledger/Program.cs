// ledger: allocates known amounts on command. It prints "ready", and exits with 3 when standard input closes.
//   keep N    keeps N more Entry objects of 1,016 bytes
//   burst N   makes N Scrap objects of 24 bytes, all live at once, and drops them
//   malloc N  leaks N blocks of 1,000 bytes
//   map N     maps N MiB, and writes to the first half
// After each it collects, and prints "done".
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Ledger;

[StructLayout(LayoutKind.Sequential, Size = 1000)]
struct Padding { }

sealed class Entry
{
    public Padding Body = default;
}

sealed class Scrap
{
    public Scrap Next;
}

static class Work
{
    static readonly List<Entry> kept = new(200_000);
    static Scrap scraps;

    [DllImport("libc")]
    static extern nint malloc(nint size);

    [DllImport("libc")]
    static extern nint mmap(nint address, nint size, int protection, int flags, int fd, nint offset);

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Keep(int count)
    {
        for (int i = 0; i < count; i++)
            kept.Add(new Entry()); // keeps
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Burst(int count)
    {
        for (int i = 0; i < count; i++)
            scraps = new Scrap { Next = scraps };
        scraps = null;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Malloc(int count)
    {
        for (int i = 0; i < count; i++)
            Marshal.WriteByte(malloc(1000), 1);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Map(int mebibytes)
    {
        const int ReadWrite = 3, PrivateAnonymous = 0x22;
        nint start = mmap(0, mebibytes << 20, ReadWrite, PrivateAnonymous, -1, 0);
        for (int at = 0; at < mebibytes << 19; at += 4096)
            Marshal.WriteByte(start, at, 1);
    }
}

static class Program
{
    static int Main()
    {
        Console.WriteLine("ready");
        while (Console.ReadLine()?.Split(' ') is string[] words)
        {
            var (verb, count) = (words[0], int.Parse(words[1]));
            if (verb == "keep") Work.Keep(count);
            if (verb == "burst") Work.Burst(count);
            if (verb == "malloc") Work.Malloc(count);
            if (verb == "map") Work.Map(count);
            GC.Collect();
            Console.WriteLine("done");
        }
        return 3;
    }
}

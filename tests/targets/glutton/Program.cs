// glutton [WORD...]: prints "ready PID", and exits when standard input closes, or else after ten minutes.
// Beside a constant cache of 8 MB it takes memory of one KIND: small (objects of 40 and 32 bytes, in Pantry.Crumbs),
// large (arrays of 256 KiB, in Pantry.Loaves), listed (numbers in the list Pantry.Grains, which doubles), or native.
//   take KIND MIB    takes that much more, and prints "taken"
//   flood KIND MIB   takes that much more each second from now on, and prints "flooding"
//   waste MIB        makes that much garbage each second from now on
//   abort, exit CODE
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Glutton;

sealed record Crumb(Crumb Next, long Weight, byte[] Seeds);

static class Pantry
{
    static Crumb Crumbs;
    static readonly List<byte[]> Loaves = new();
    static readonly List<long> Grains = new();

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Sweep()
    {
        for (int i = 0; i < (1 << 20) / 72; i++) Crumbs = new Crumb(Crumbs, i, new byte[8]);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Bake()
    {
        for (int i = 0; i < 4; i++)
        {
            var loaf = new byte[256 << 10]; // the line of large
            Array.Fill(loaf, (byte)1);
            Loaves.Add(loaf);
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Thresh()
    {
        for (int i = 0; i < (1 << 20) / 8; i++) Grains.Add(i);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Borrow()
    {
        var block = Marshal.AllocHGlobal(1 << 20); // the line of native
        for (int at = 0; at < 1 << 20; at += 4096) Marshal.WriteByte(block, at, 1);
    }
}

static class Program
{
    static readonly byte[][] Cache = Enumerable.Range(0, 8000).Select(_ => new byte[1000]).ToArray();

    static void Flood(Action takeOne, int mibPerSecond)
    {
        var clock = Stopwatch.StartNew();
        for (long taken = 0;; taken++)
        {
            while (taken > clock.Elapsed.TotalSeconds * mibPerSecond) Thread.Sleep(2);
            takeOne();
        }
    }

    static byte[] Scrap;

    static void Waste(int mibPerSecond)
    {
        for (;; Thread.Sleep(100))
            for (int i = 0; i < mibPerSecond * 100; i++) Scrap = new byte[1024];
    }

    static int Main()
    {
        new Thread(() => { Thread.Sleep(600_000); Environment.Exit(99); }) { IsBackground = true }.Start();
        var kinds = new Dictionary<string, Action>
        {
            ["small"] = Pantry.Sweep, ["large"] = Pantry.Bake, ["listed"] = Pantry.Thresh, ["native"] = Pantry.Borrow,
        };
        Console.WriteLine($"ready {Environment.ProcessId} {Cache.Length}");
        while (Console.ReadLine()?.Split(' ') is string[] words)
        {
            if (words[0] == "exit") return int.Parse(words[1]);
            if (words[0] == "abort") throw new InvalidOperationException("asked to");
            if (words[0] == "waste")
            {
                new Thread(() => Waste(int.Parse(words[1]))) { IsBackground = true }.Start();
                continue;
            }
            var (takeOne, mib) = (kinds[words[1]], int.Parse(words[2]));
            if (words[0] == "flood")
                new Thread(() => Flood(takeOne, mib)) { IsBackground = true }.Start();
            else
                for (int i = 0; i < mib; i++) takeOne();
            Console.WriteLine(words[0] == "flood" ? "flooding" : "taken");
        }
        return 0;
    }
}

// cpu MODE
// Uses the processor in a known way, and prints "ready PID". A line of input is thrown as an exception's message.
//   sleepers   50 threads sleep and one computes
//   mixed      one thread computes and sleeps in turn, for long in C and briefly in .NET
//   native     one thread computes in C and sleeps in C, in turn
//   recursive  one thread computes at the bottom of a recursion
//   shapes     a thread sleeps in each kind of method: see Shapes.cs
//   exit       computes for a moment and exits with 7
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Cpu;

static class Program {
    static int Main(string[] args) {
        switch (args[0]) {
        case "sleepers":
            for (int i = 0; i < 50; i++) Repeat(Work.Doze);
            Repeat(() => Work.Compute(50));
            break;
        case "mixed": Repeat(Work.Alternate); break;
        case "native": Repeat(Work.AlternateNatively); break;
        case "recursive": Repeat(() => Work.Descend(10)); break;
        case "shapes": Shapes.Start(); break;
        case "exit":
            Work.Compute(400);
            return 7;
        }
        Thread.Sleep(100);
        Console.WriteLine($"ready {Environment.ProcessId}");
        while (Console.ReadLine() is string line) {
            try { throw new InvalidOperationException(line); } catch (InvalidOperationException) { }
        }
        return 0;
    }

    static void Repeat(Action action) => new Thread(() => { while (true) action(); }) { IsBackground = true }.Start();
}

static class Work {
    static long _sum;
    static readonly IntPtr Block = Marshal.AllocHGlobal(8 << 20);

    [DllImport("libc")] static extern int usleep(int microseconds);
    [DllImport("libc")] static extern IntPtr memfrob(IntPtr block, nint size);

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Compute(int milliseconds) {
        long end = Stopwatch.GetTimestamp() + milliseconds * Stopwatch.Frequency / 1000;
        while (Stopwatch.GetTimestamp() < end) {
            for (int i = 1; i < 50_000; i++) _sum += _sum % i + i; // line: Compute
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Doze() => Thread.Sleep(200);

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Alternate() {
        Compute(10); // line: Alternate
        SleepInC(60);
        for (int i = 0; i < 10; i++) {
            Compute(3);
            Thread.Sleep(6);
        }
    }

    public static void AlternateNatively() {
        ComputeInC();
        SleepInC(60);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void SleepInC(int milliseconds) => _sum += usleep(1000 * milliseconds);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void ComputeInC() {
        for (int i = 0; i < 4; i++) memfrob(Block, 8 << 20);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Descend(int depth) {
        if (depth == 0) Compute(50);
        else Descend(depth - 1);
        _sum++;
    }
}

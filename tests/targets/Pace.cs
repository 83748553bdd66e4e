using System.Diagnostics;

namespace Decoys;

// Runs a target's work at a fixed rate, beside two decoys: a large cache of constant size, and short-lived garbage.
static class Pace {
    const int GarbagePerSecond = 2_000_000;
    static readonly Dictionary<int, byte[]> Cache =
        Enumerable.Range(0, 8000).ToDictionary(key => key, _ => new byte[1000]);

    // Prints "ready PID" after the first step. It goes by the clock, so that a busy machine does not change the rate.
    public static void Run(int stepsPerSecond, Action<int> work) {
        var clock = Stopwatch.StartNew();
        for (int step = 0;; step++) {
            while (step > clock.Elapsed.TotalSeconds * stepsPerSecond) Thread.Sleep(10);
            work(step);
            for (int made = 0; made < GarbagePerSecond / stepsPerSecond; made += 1000)
                GC.KeepAlive(Cache[step % Cache.Count].Clone());
            if (step > 0) continue;
            Console.WriteLine($"ready {Environment.ProcessId}");
            clock.Restart();
        }
    }
}

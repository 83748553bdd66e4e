// leaks MECHANISM...
// Prints "ready PID", and then runs each mechanism of Mechanisms.cs 200 times a second, beside two decoys: a large cache
// of constant size, and short-lived garbage. With the argument "library" it holds the objects of Library.cs instead.
using System.Diagnostics;

namespace Leaks;

static class Decoys {
    static readonly Dictionary<int, byte[]> Cache =
        Enumerable.Range(0, 8000).ToDictionary(key => key, _ => new byte[1000]);

    // Before .NET 10 the runtime samples at fixed distances, which could miss an allocation in every equal step.
    static readonly Random Sizes = new(1);

    public static void Step(int step) =>
        GC.KeepAlive(Cache[step % Cache.Count].Concat(new byte[Sizes.Next(8000)]).ToArray());
}

static class Program {
    const int StepsPerSecond = 200;

    static void Main(string[] args) {
        if (args.SequenceEqual(new[] { "library" })) {
            Library.Serve();
            return;
        }
        Action<int>[] actions = args.Select(Mechanisms.Named).Append(Decoys.Step).ToArray();
        var clock = Stopwatch.StartNew();
        // By the clock, so that a busy machine does not change the rate.
        for (int step = 0;; step++) {
            while (step > clock.Elapsed.TotalSeconds * StepsPerSecond) Thread.Sleep(10);
            foreach (var action in actions) action(step);
            if (step == 20) Console.WriteLine($"ready {Environment.ProcessId}");
        }
    }
}

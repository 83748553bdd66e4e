using System.Diagnostics;
using System.Reflection;
using System.Runtime.CompilerServices;

namespace Blocked;

// Runs one method as a task until the JIT has inlined it into the framework, and then lets it block.
class Hot {
    readonly SemaphoreSlim _never = new(0);
    volatile bool _inlined, _blocks;

    public static void Start() {
        var hot = new Hot();
        for (var clock = Stopwatch.StartNew(); !hot._inlined && clock.Elapsed.TotalSeconds < 60;)
            Task.Run(hot.Work).Wait();
        hot._blocks = true;
        Task.Run(hot.Work);
        Threads.AwaitBlocked("hot");
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    void Work() => _never.Wait(ChooseTimeout());

    [MethodImpl(MethodImplOptions.NoInlining)]
    int ChooseTimeout() {
        MethodBase caller = new StackFrame(1).GetMethod();
        _inlined = caller.Name != nameof(Work);
        if (!_blocks) return 0;
        Threads.Introduce("hot");
        return Timeout.Infinite;
    }
}

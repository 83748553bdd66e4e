// Mistakes with tasks, queues and timers.
using System.Collections.Concurrent;
using System.Threading.Channels;

namespace Services;

class SlowConsumer : Mistake {
    readonly Channel<Order> _outbox = Channel.CreateUnbounded<Order>();

    public override void Step(int step) {
        _outbox.Writer.TryWrite(new Order());
        if (IsFixed || step % 2 == 0) _outbox.Reader.TryRead(out _);
    }
}

class UnansweredCalls : Mistake {
    readonly ConcurrentDictionary<int, TaskCompletionSource> _pending = new();

    public override void Step(int step) {
        _ = Call(step, new Order());
        if ((IsFixed || step % 3 > 0) && _pending.TryRemove(step - 20, out var call)) call.SetResult();
    }

    async Task Call(int id, Order order) {
        await (_pending[id] = new TaskCompletionSource()).Task;
        GC.KeepAlive(order);
    }
}

class ContinuationChain : Mistake {
    Task _last;

    public override void Start() => _last = IsFixed ? Task.CompletedTask : Stalled.Task;

    static readonly TaskCompletionSource Stalled = new();

    public override void Step(int step) {
        var order = new Order();
        _last = _last.ContinueWith(_ => GC.KeepAlive(order));
    }
}

class AwaitedShutdown : Mistake {
    readonly TaskCompletionSource _stopping = new();

    public override void Step(int step) => _ = CloseAtShutdown(new Order());

    async Task CloseAtShutdown(Order order) {
        await (IsFixed ? Task.WhenAny(_stopping.Task, Task.Delay(100)) : _stopping.Task);
        GC.KeepAlive(order);
    }
}

class RecursiveLoop : Mistake {
    readonly SemaphoreSlim _work = new(0);

    public override void Start() => _ = Poll();

    public override void Step(int step) => _work.Release();

    async Task Poll() {
        do {
            await Task.Yield();
            await _work.WaitAsync();
        } while (IsFixed);
        await Poll();
    }
}

class KeptTasks : Mistake {
    readonly List<Task> _running = new();

    public override void Step(int step) {
        if (IsFixed) _running.RemoveAll(task => task.IsCompleted);
        _running.Add(Task.Run(() => new Order()));
    }
}

class LockPerKey : Mistake {
    readonly ConcurrentDictionary<string, SemaphoreSlim> _locks = new();

    public override void Step(int step) => _locks.GetOrAdd($"user{(IsFixed ? step % 64 : step)}", _ => new(1));
}

class RunningTimers : Mistake {
    public override void Step(int step) {
        var order = new Order();
        var timer = new System.Timers.Timer(600_000);
        timer.Elapsed += (_, _) => order.Lines[0]++;
        timer.Start();
        Finish(timer);
    }
}

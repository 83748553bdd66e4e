using System.Collections.Concurrent;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Blocked;

class Account {
    public readonly object Gate = new();
}

class StuckFinalizer {
    ~StuckFinalizer() {
        Threads.Introduce("finalizer");
        lock (Waits.Busy) { } // line: finalizer
    }
}

static class Waits {
    public static readonly object Busy = new();
    static readonly object Left = new(), Right = new(), Signal = new(), Uncontended = new(), Around = new();
    static readonly object Forsaken = new(), Up = new(), Down = new();
    static readonly object[] Stripes = { new(), new() };
    static readonly SemaphoreSlim Slots = new(0);
    static readonly ManualResetEventSlim Opened = new(), Go = new();
    static readonly AutoResetEvent Bell = new(false);
    static readonly ReaderWriterLockSlim Written = new(), Read = new();
    static readonly BlockingCollection<int> Inbox = new();
    static readonly TaskCompletionSource<int> Reply = new();
    static readonly object Modern = Type.GetType("System.Threading.Lock") is { } type ? Activator.CreateInstance(type) : null;

    public static void Start() {
        StartLocks();
        StartOthers();
        StartTasks();
        StartDeadlocks();
        MakeGarbage();
        GC.Collect();
        Threads.AwaitBlocked("finalizer");
    }

    static void StartLocks() {
        Threads.Start("owner", Own);
        for (int i = 0; i < 3; i++) Threads.Start($"contender{i}", Contend);
        Threads.Start("thin", () => Hold(Uncontended));
        var account = new Account();
        Threads.Start("field-owner", () => { Hold(account.Gate); GC.KeepAlive(account); });
        Threads.Start("field-waiter", () => Hold(account.Gate));
        Threads.Start("stripe-owner", () => Hold(Stripes[1]));
        Threads.Start("stripe-waiter", () => Hold(Stripes[1]));
        Threads.Start("writer", () => { Written.EnterWriteLock(); Rest(); });
        Threads.Start("would-read", () => Written.EnterReadLock());
        Threads.Start("reader", () => { Read.EnterReadLock(); Rest(); });
        Threads.Start("would-write", () => Read.EnterWriteLock());
        if (Modern == null) return;
        var enter = Modern.GetType().GetMethod("Enter").CreateDelegate<Action>(Modern);
        Threads.Start("modern-owner", () => { enter(); Rest(); });
        Threads.Start("modern-waiter", () => enter());
    }

    static void StartOthers() {
        Thread sleeper = Threads.Start("sleeper", Rest);
        Threads.Start("joiner", () => sleeper.Join());
        Threads.Start("pulse", () => { lock (Signal) Monitor.Wait(Signal); });
        Threads.Start("semaphore", () => Slots.Wait());
        Threads.Start("event", () => Opened.Wait());
        Threads.Start("handle", () => Bell.WaitOne());
        Threads.Start("consumer", () => Inbox.Take());
        Threads.Start("native", () => { while (true) pause(); });
        Threads.Start("handler", Handle);
        Thread evil = Threads.Start("evil\u001b[2J\u202e\"name", Rest);
        Threads.Start("evil-joiner", () => evil.Join());
    }

    static void StartTasks() {
        Task worker = OnOwnThread("worker", Contend);
        Threads.Start("wait", () => worker.Wait());
        Threads.Start("wait-all", () => Task.WaitAll(Task.CompletedTask, worker));
        Threads.Start("wait-any", () => Task.WaitAny(Reply.Task, worker));
        Threads.Start("result", () => _ = Reply.Task.Result);
        Threads.Start("over-async", () => Fetch().GetAwaiter().GetResult());
    }

    static void StartDeadlocks() {
        Threads.Start("left", () => TakeBoth(Left, Right));
        Threads.Start("right", () => TakeBoth(Right, Left));
        Threads.Start("patient", () => { lock (Up) { Go.Wait(); Monitor.TryEnter(Down, TimeSpan.FromHours(1)); } });
        Threads.Start("impatient", () => TakeBoth(Down, Up));
        Go.Set();
        Threads.AwaitBlocked("left");
        Threads.Start("ended", () => Monitor.Enter(Forsaken)).Join();
        Threads.Start("forsaken", () => Hold(Forsaken));
        Threads.Start("victim", () => Hold(Left));
        Threads.Start("around", () => { lock (Around) OnOwnThread("inside", () => Hold(Around)).Wait(); });
    }

    static Task OnOwnThread(string name, Action body) {
        Task task = Task.Factory.StartNew(() => { Threads.Introduce(name); body(); }, TaskCreationOptions.LongRunning);
        Threads.AwaitBlocked(name);
        return task;
    }

    static void Own() {
        lock (Busy) Thread.Sleep(Timeout.Infinite); // line: own
    }

    static void Contend() {
        lock (Busy) { } // line: contend
    }

    static void Hold(object gate) {
        lock (gate) Rest();
    }

    static void TakeBoth(object first, object second) {
        lock (first) {
            Go.Wait();
            lock (second) { } // line: second
        }
    }

    static void Handle() {
        try {
            throw new InvalidOperationException("a secret message");
        } catch (InvalidOperationException) {
            Rest();
        }
    }

    static async Task Fetch() => await Slots.WaitAsync();

    static void Rest() => Thread.Sleep(Timeout.Infinite);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void MakeGarbage() {
        for (int i = 0; i < 100; i++) _ = new StuckFinalizer();
    }

    [DllImport("libc")]
    static extern int pause();
}

static class Starvation {
    static readonly SemaphoreSlim Connections = new(0);
    static readonly TaskCompletionSource<int> Answer = new();
    static int _begun;

    public static void Start() {
        if (!ThreadPool.SetMinThreads(4, 4) || !ThreadPool.SetMaxThreads(4, 4)) throw new InvalidOperationException();
        for (int i = 0; i < 3; i++) Task.Run(Connect);
        Task.Run(Query);
        while (Volatile.Read(ref _begun) < 4) Thread.Sleep(1);
        for (int i = 0; i < 7; i++) Task.Run(Connect);
    }

    static void Connect() {
        Interlocked.Increment(ref _begun);
        Connections.Wait(); // line: connect
    }

    static void Query() {
        // These go to this thread's own queue, once no thread is left to take them.
        while (Volatile.Read(ref _begun) < 3) Thread.Sleep(1);
        for (int i = 0; i < 3; i++) Task.Run(Connect);
        Interlocked.Increment(ref _begun);
        _ = Answer.Task.Result; // line: query
    }
}

using System.Runtime.CompilerServices;
using System.Collections.Concurrent;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Text;

namespace Leaks;

static class Mechanisms {
    public static Action<int> Named(string name) => name switch {
        // These leak.
        "delay" => _ => Repeat(() => Timeouts.Call().Wait()),
        "linked" => _ => Repeat(Requests.Handle),
        "event" => _ => new PriceTag(),
        "register" => _ => Repeat(Uploads.Start),
        "timer" => _ => new Poller(),
        "list" => _ => Journal.Append(),
        "numbers" => step => Repeat(() => Metrics.Samples.Add(step)),
        "shared" => Sessions.Open,
        "tenants" => Tenants.Order,
        "async" => Batcher.Post,
        "handle" => _ => GCHandle.Alloc(new Callback()),
        "ticker" => _ => new Chart(),
        "token-delay" => _ => Repeat(Timeouts.WaitOrStop),
        "relinked" => _ => Repeat(Requests.HandleInJob),
        "waiting" => _ => Timeouts.Retry(new Order()),
        "finalizer" => _ => new Stuck(),
        "semaphore" => _ => Gate.Enter(new Order()),
        "text" => _ => Transcript.Text += new string('x', 100),
        "builder" => _ => Transcript.Builder.Append('x', 1000),
        "context" => Plugins.Load,
        "intern" => step => string.Intern(new string('x', 500) + step),
        "thread" => Workers.Start,
        "scope" => _ => Scope.Begin(),
        "ambient" => _ => new AsyncLocal<Order>().Value = new Order(),
        "appended" => Uneven.Append,
        "doubling" => Uneven.Write,
        "bursts" => Uneven.Burst,
        "sawtooth" => Uneven.Saw,
        "listeners" => Every(40, Listeners.Start),
        "native-threads" => Every(40, Listeners.StartNative),
        "files" => step => Every(40, () => Export.Keep(step))(step),
        "dropped-files" => Every(40, Export.Drop),
        "raw-files" => Every(40, Export.OpenRaw),
        "flusher" => Flusher.Step,
        "responses" => Every(3, Downloads.Check),
        "extensions" => Every(40, () => Extensions.Reload(keep: true)),
        "extension" => Every(int.MaxValue, () => Extensions.Reload(keep: true)),
        "logins" => Login.Add,
        // These do not.
        "collect" => Every(830, () => GC.Collect()),
        "brief-threads" => Every(40, Listeners.StartBrief),
        "closed-files" => Every(40, Export.Close),
        "disposed-responses" => Every(10, Downloads.CheckAndDispose),
        "unloaded" => Every(20, () => Extensions.Reload(keep: false)),
        "turnover" => Recent.Add,
        "warmup" => Templates.Load,
        "garbage" => Garbage.Make,
        _ => throw new ArgumentException($"no mechanism is called {name}"),
    };

    static Action<int> Every(int steps, Action action) => step => {
        if (step % steps == 0) action();
    };

    static void Repeat(Action action) {
        for (int i = 0; i < 20; i++) action();
    }
}

static class Timeouts {
    public static async Task Call() {
        var work = new TaskCompletionSource();
        Task first = Task.WhenAny(work.Task, Task.Delay(TimeSpan.FromHours(1)));
        work.SetResult();
        await first;
    }

    static readonly CancellationTokenSource Stop = new();

    public static void WaitOrStop() => Task.Delay(TimeSpan.FromHours(1), Stop.Token);

    public static async void Retry(Order order) {
        await Task.Delay(TimeSpan.FromHours(1));
        GC.KeepAlive(order);
    }
}

static class Requests {
    static readonly CancellationTokenSource Shutdown = new();

    public static void Handle() =>
        CancellationTokenSource.CreateLinkedTokenSource(Shutdown.Token).Token.ThrowIfCancellationRequested();

    static readonly CancellationTokenSource Job = CancellationTokenSource.CreateLinkedTokenSource(Shutdown.Token);

    public static void HandleInJob() => CancellationTokenSource.CreateLinkedTokenSource(Job.Token);
}

static class Prices {
    public static event EventHandler Changed;

    // Decoy: more subscribers than the leak will have, which are meant to stay.
    static Prices() {
        for (int i = 0; i < 10_000; i++) Changed += new Dashboard().Refresh;
    }

    public static void Raise() => Changed(null, EventArgs.Empty);
}

class Dashboard {
    public void Refresh(object sender, EventArgs e) { }
}

class PriceTag {
    readonly byte[] _image = new byte[1000];

    public PriceTag() => Prices.Changed += OnPriceChanged;

    void OnPriceChanged(object sender, EventArgs e) => _image[0]++;
}

class Ticker {
    public static readonly Ticker Instance = new();

    public event Action Ticked;

    public void Tick() => Ticked();
}

class Chart {
    readonly byte[] _points = new byte[1000];

    public Chart() => Ticker.Instance.Ticked += Redraw;

    void Redraw() => _points[0]++;
}

class Stuck {
    public readonly byte[] Buffer = new byte[1000];

    public Stuck() {
        if (Random.Shared.Next(20) == 0) GC.Collect(0);
    }

    ~Stuck() => Thread.Sleep(Timeout.Infinite);
}

class Uploads {
    static readonly CancellationTokenSource Shutdown = new();

    public static void Start() => Shutdown.Token.Register(new Uploads().Abort);

    void Abort() { }
}

class Poller {
    readonly byte[] _buffer = new byte[1000];
    readonly Timer _timer;

    public Poller() => _timer = new Timer(Poll, null, TimeSpan.FromHours(1), TimeSpan.FromHours(1));

    void Poll(object state) => _buffer[0]++;
}

class Journal {
    static Journal Last;
    public Journal Previous;
    public readonly byte[] Text = new byte[1000];

    // A Journal is seldom sampled. After an attach on .NET 6, only this frame ties the samples of its Text to it.
    [MethodImpl(MethodImplOptions.NoInlining)]
    Journal() { }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Append() => Last = new Journal { Previous = Last };
}

static class Metrics {
    // So large that it never has to grow: only its count shows the leak.
    public static readonly List<long> Samples = new(1 << 20);
}

class Session {
    public readonly byte[] State = new byte[1000];
}

static class Sessions {
    static readonly List<Session> All = new();
    static readonly ConcurrentDictionary<int, Session> ById = new();

    public static void Open(int id) => All.Add(ById[id] = new Session());
}

class Order {
    public readonly byte[] Lines = new byte[1000];
}

class Tenant {
    public readonly Queue<Order> Orders = new();
}

static class Tenants {
    static readonly Dictionary<int, Tenant> ById = Enumerable.Range(0, 10).ToDictionary(id => id, _ => new Tenant());

    public static void Order(int step) => ById[step % ById.Count].Orders.Enqueue(new Order());
}

class Message {
    public readonly byte[] Body = new byte[1000];
}

static class Batcher {
    static int Posted;

    public static void Post(int step) {
        Volatile.Write(ref Posted, step);
        if (step == 0) Task.Run(Collect);
    }

    static async Task Collect() {
        var batch = new List<Message>();
        for (;;) {
            while (batch.Count < Volatile.Read(ref Posted)) batch.Add(new Message());
            await Task.Delay(20);
        }
    }
}

class Callback {
    public readonly byte[] Context = new byte[1000];
}

static class Gate {
    static readonly SemaphoreSlim Slots = new(0);

    public static async void Enter(Order order) {
        await Slots.WaitAsync();
        GC.KeepAlive(order);
    }
}

static class Transcript {
    public static string Text = "";
    public static readonly StringBuilder Builder = new();
}

// Leaks that do not add the same number of objects in every second.
static class Uneven {
    static readonly string[] Logs = Enumerable.Range(0, 100).Select(_ => new string('x', 200_000)).ToArray();
    static byte[] Buffer = new byte[1 << 20];
    static readonly List<byte[]> Imports = new(), Backlog = new();

    public static void Append(int step) {
        if (step % 2 == 0) Logs[step / 2 % Logs.Length] += new string('x', 2000);
    }

    public static void Write(int step) {
        if (step * 10_000L > Buffer.Length) Array.Resize(ref Buffer, 2 * Buffer.Length);
    }

    public static void Burst(int step) {
        if (step % 700 == 0) Imports.AddRange(Enumerable.Range(0, 3000).Select(_ => new byte[1000]));
    }

    public static void Saw(int step) {
        Backlog.Add(new byte[10_000]);
        if (step % 350 == 349) Backlog.RemoveRange(0, 250);
    }
}

class Scope {
    static readonly AsyncLocal<Scope> Current = new();
    public Scope Parent;
    public readonly byte[] State = new byte[1000];

    public static void Begin() => Current.Value = new Scope { Parent = Current.Value };
}

static class Plugins {
    public static void Load(int step) {
        if (step % 4 != 0) return;
        new AssemblyLoadContext("plugin").LoadFromAssemblyPath(typeof(Plugins).Assembly.Location);
    }
}

static class Workers {
    public static void Start(int step) {
        if (step % 20 == 0) new Thread(Wait) { IsBackground = true }.UnsafeStart();
    }

    static void Wait() {
        var buffer = new byte[50_000];
        Thread.Sleep(Timeout.Infinite);
        GC.KeepAlive(buffer);
    }
}

// Full after two seconds. From then on each entry replaces the oldest, which is of another size.
static class Recent {
    static readonly Dictionary<int, byte[]> Entries = new();
    static readonly Random Sizes = new(1);

    public static void Add(int key) {
        Entries[key] = new byte[Sizes.Next(100, 10_000)];
        Entries.Remove(key - 400);
    }
}

// Fills for two seconds.
static class Templates {
    static readonly List<byte[]> Loaded = new();

    public static void Load(int step) {
        if (step < 400) Loaded.Add(new byte[3000]);
    }
}

// The heap grows steadily, as no collection comes to take these away.
static class Garbage {
    public static void Make(int step) {
        if (step == 0) GC.TryStartNoGCRegion(200 << 20);
        GC.KeepAlive(new Order());
    }
}

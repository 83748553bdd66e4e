using System.Runtime.CompilerServices;
using System.Threading.Channels;

#if UNOPTIMISED
namespace Blocked.Debug;
#else
namespace Blocked.Release;
#endif

public class Awaits {
    static readonly List<object> Kept = new();
    static readonly TaskCompletionSource<int> Reply = new();
    static readonly SemaphoreSlim Throttle = new(0);
    static readonly Channel<int> Jobs = Channel.CreateUnbounded<int>();
    static Task _first;
    readonly SemaphoreSlim _closed = new(0);

    public static void Start() {
        for (int i = 0; i < 50; i++) Kept.Add(Serve());
        Kept.AddRange(new object[] { All(), Any(), Consume(), UsePooled(), Read(), Generic<string>.Run(1), Forever(), Orphan() });
        Func<Task> lambda = async () => await Reply.Task; // line: lambda
        Kept.Add(lambda());

        Task shared = Load();
        for (int i = 0; i < 3; i++) Kept.Add(Share(shared));

        var closing = new Awaits();
        for (int i = 0; i < 4; i++) Kept.Add(closing.Request());
        closing._closed.Dispose();

        var go = new TaskCompletionSource();
        _first = First(go.Task);
        go.SetResult();

        // These finish, and must not be listed.
        var done = new TaskCompletionSource<int>();
        Kept.Add(Finish(done.Task));
        done.SetResult(1);
    }

    static async Task Serve() {
        await Task.CompletedTask;
        await Query(); // line: serve
    }

    static async ValueTask<int> Query() {
        await Throttle.WaitAsync().ConfigureAwait(false); // line: query
        return 1;
    }

    static async Task All() => await Task.WhenAll(Nap(), Nap(), Nap()); // line: all

    static async Task Any() => await Task.WhenAny(Nap(), Forever()); // line: any

    static async Task Nap() => await Task.Delay(TimeSpan.FromHours(1)); // line: nap

    static async Task Forever() => await Task.Delay(Timeout.Infinite); // line: forever

    static async Task Orphan() => await MakeOrphan(); // line: orphan

    [MethodImpl(MethodImplOptions.NoInlining)]
    static Task MakeOrphan() => new TaskCompletionSource().Task;

    static async Task Consume() {
        await foreach (int item in Produce()) GC.KeepAlive(item); // line: consume
    }

    static async IAsyncEnumerable<int> Produce() {
        yield return 1;
        yield return await Reply.Task; // line: produce
    }

    static async Task UsePooled() => await Pooled(Reply.Task); // line: use-pooled

    static async Task Finish(Task<int> task) => await Pooled(task);

    [AsyncMethodBuilder(typeof(PoolingAsyncValueTaskMethodBuilder<>))]
    static async ValueTask<int> Pooled(Task<int> task) => await task; // line: pooled

    static async Task Read() => await Jobs.Reader.ReadAsync(); // line: read

    static async Task Load() => await Reply.Task; // line: load

    static async Task Share(Task task) => await task; // line: share

    async Task Request() => await Enter(); // line: request

    async Task Enter() => await _closed.WaitAsync(); // line: enter

    static async Task First(Task go) {
        await go;
        await Second(); // line: first
    }

    static async Task Second() => await _first; // line: second

    static class Generic<T> {
        public static async Task Run<U>(U value) => await Reply.Task; // line: generic
    }
}

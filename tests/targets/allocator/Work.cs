using System.Diagnostics;
using System.Reflection.Emit;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Text.Json;

namespace Allocator;

public sealed record Line(int Product, string Title, decimal Price, int Quantity);
public sealed record Order(int Id, string Customer, DateTime Placed, List<Line> Lines);

public static class Work
{
    static readonly Dictionary<int, Order> Cache = new();
    static readonly long[] Rounds = new long[6];

    // What a service does for each request: it parses, computes, caches and writes.
    public static string Json(int requests)
    {
        string request = JsonSerializer.Serialize(new Order(1, "A customer", DateTime.UnixEpoch,
            Enumerable.Range(0, 20).Select(i => new Line(i, $"Product {i}", 1.5m * i, i % 4)).ToList()));
        long written = 0;
        for (int i = 0; i < requests; i++)
        {
            Order order = JsonSerializer.Deserialize<Order>(request);
            Cache[i % 5000] = order;
            var totals = order.Lines.GroupBy(line => line.Quantity)
                .ToDictionary(group => group.Key.ToString(), group => group.Sum(line => line.Price));
            written += JsonSerializer.Serialize(totals).Length;
        }
        return written.ToString();
    }

    // Answers with the number of requests.
    public static string JsonFor(int seconds)
    {
        long requests = 0;
        for (var clock = Stopwatch.StartNew(); clock.Elapsed.TotalSeconds < seconds; requests += 5000)
            Json(5000);
        return requests.ToString();
    }

    // Keeps doing, on several threads, all that a profiler could trip over.
    public static string StartBustle()
    {
        Action[] chores = { () => Json(200), ChurnThreads, UseNativeMemory, RunCollectible, RunDynamicMethod, StartProcess };
        foreach (var (chore, index) in chores.Select((chore, index) => (chore, index)))
        {
            new Thread(() =>
            {
                for (; ; Thread.Sleep(5))
                {
                    chore();
                    Interlocked.Increment(ref Rounds[index]);
                }
            }) { IsBackground = true }.Start();
        }
        return "bustling";
    }

    public static string Progress() => string.Join(' ', Rounds);

    static void ChurnThreads()
    {
        var thread = new Thread(() =>
        {
            try
            {
                throw new InvalidOperationException(new string('x', 50_000));
            }
            catch (InvalidOperationException error)
            {
                GC.KeepAlive(error.ToString());
            }
        });
        thread.Start();
        thread.Join();
    }

    static void UseNativeMemory()
    {
        for (int size = 1; size < 1 << 20; size *= 2)
            Marshal.FreeHGlobal(Marshal.ReAllocHGlobal(Marshal.AllocHGlobal(size), (IntPtr)(2 * size)));
        NativeLibrary.Free(NativeLibrary.Load("libz.so.1"));
    }

    public static byte[] InPlugin() => new byte[80_000];

    static void RunCollectible()
    {
        var context = new AssemblyLoadContext("plugin", isCollectible: true);
        context.LoadFromAssemblyPath(typeof(Work).Assembly.Location).GetType(typeof(Work).FullName)
            .GetMethod(nameof(InPlugin)).Invoke(null, null);
        context.Unload();
        Thread.Sleep(20);
    }

    static void RunDynamicMethod()
    {
        var method = new DynamicMethod("Emitted", typeof(object), Type.EmptyTypes);
        ILGenerator code = method.GetILGenerator();
        code.Emit(OpCodes.Ldc_I4, 80_000);
        code.Emit(OpCodes.Newarr, typeof(byte));
        code.Emit(OpCodes.Ret);
        method.CreateDelegate<Func<object>>()();
    }

    static void StartProcess()
    {
        using Process child = Process.Start("/bin/true");
        child.WaitForExit();
        if (child.ExitCode != 0)
            throw new InvalidOperationException($"a child ended with {child.ExitCode}");
        Thread.Sleep(50);
    }
}

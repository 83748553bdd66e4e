// Keeps changing the runtime's own tables: restless threads|assemblies|exceptions|handles.
// Prints "ready PID COUNT", where COUNT objects of type Kept are reachable at every instant. Answers any line with "pong".
using System.Runtime.InteropServices;
using System.Runtime.Loader;

namespace Restless;

class Kept { }

static class Program
{
    const int Count = 1000;
    static readonly Kept[] All = Enumerable.Range(0, Count).Select(_ => new Kept()).ToArray();
    static object Passing;

    static void Main(string[] args)
    {
        Action step = args[0] switch
        {
            "threads" => StartAndEndThread,
            "assemblies" => LoadAndUnload,
            "exceptions" => Throw,
            "handles" => AllocateAndFreeHandles,
            _ => throw new ArgumentException(args[0]),
        };
        for (int i = 0; i < 2; i++)
        {
            new Thread(() =>
            {
                for (long round = 0; ; round++)
                {
                    step();
                    if (round % 10 == 0) Thread.Sleep(1);
                }
            }) { IsBackground = true }.Start();
        }
        Console.WriteLine($"ready {Environment.ProcessId} {All.Length}");
        while (Console.ReadLine() != null) Console.WriteLine("pong");
    }

    static void StartAndEndThread()
    {
        var thread = new Thread(() => Passing = new object());
        thread.Start();
        thread.Join();
    }

    static void LoadAndUnload()
    {
        var context = new AssemblyLoadContext(null, isCollectible: true);
        context.LoadFromAssemblyPath(typeof(Program).Assembly.Location).CreateInstance("Restless.Plugin");
        context.Unload();
        Thread.Sleep(20);
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }

    static void Throw()
    {
        try
        {
            // Raised by a signal, whose handler runs on another stack.
            Passing = ((object[])null).Length;
        }
        catch (NullReferenceException)
        {
        }
    }

    static void AllocateAndFreeHandles()
    {
        var handles = Enumerable.Range(0, 30_000).Select(_ => GCHandle.Alloc(new object())).ToList();
        handles.ForEach(handle => handle.Free());
    }
}

class Plugin { }

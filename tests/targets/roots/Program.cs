// Holds one object of a distinct marker type (In...) through each kind of root and reference, and in no other way.
// Types named Dead... are unreachable but not yet collected.
//
// Prints "ready PID YOUNG MIDDLE OLD", the last three being the generations of the Ages markers. Commands:
//   spin   starts a thread that holds InSpinningLocal in a busy loop; answers "spinning"
//   rest   ends that thread; answers "resting"
//   ping   answers "pong"
namespace Roots;

static class Program
{
    static void Main()
    {
        Aside(Statics.Fill, ThreadStatics.Fill, Locals.Fill, Handles.Fill, Fields.Fill, Heaps.Fill, Values.Fill);
        Aside(Collectible.Fill, Emitted.Fill, Ages.FillOld);
        Finalization.Fill();
        GC.Collect();
        Aside(Ages.FillMiddle);
        GC.Collect(0);
        Aside(Ages.FillYoung, Garbage.Make);
        string ages = null;
        Aside(() => ages = Ages.Describe());
        Console.WriteLine($"ready {Environment.ProcessId} {ages}");

        while (Console.ReadLine() is string command)
        {
            Console.WriteLine(command switch
            {
                "spin" => Locals.StartSpinning(),
                "rest" => Locals.StopSpinning(),
                "ping" => "pong",
                _ => "unknown command",
            });
        }

        // An orderly exit would wait for the blocked finalizer thread.
        Exit(0);
    }

    [System.Runtime.InteropServices.DllImport("libc", EntryPoint = "_exit")]
    static extern void Exit(int status);

    // Works on a thread that then ends, so that no stale stack slot holds a marker.
    public static void Aside(params Action[] steps)
    {
        var thread = new Thread(() => Array.ForEach(steps, step => step()));
        thread.Start();
        thread.Join();
    }
}

static class Parking
{
    static readonly SemaphoreSlim Arrived = new(0);

    // Runs body on a thread of its own until it calls Park.
    public static void Start(ThreadStart body)
    {
        new Thread(body) { IsBackground = true }.Start();
        AwaitArrival();
    }

    public static void AwaitArrival() => Arrived.Wait();

    public static void Park()
    {
        Arrived.Release();
        Thread.Sleep(Timeout.Infinite);
    }
}

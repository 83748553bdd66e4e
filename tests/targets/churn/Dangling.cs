using System.Runtime.CompilerServices;

namespace Churn;

// Makes one object refer to something that is no object, as a dead one may during a background sweep. With "static" a
// static field holds it; with "stale" only a number on the stack of a running thread does. Prints "ready PID".
class Dangling
{
    static Dangling Held;
    static long Spins;
    object Field;

    public static void Run(string holder)
    {
        GC.TryStartNoGCRegion(16_000_000);
        long address = Make(holder == "static");
        Console.WriteLine($"ready {Environment.ProcessId}");
        while (true) Spins += Volatile.Read(ref address);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Make(bool keep)
    {
        var made = new Dangling();
        long address = Unsafe.As<Dangling, long>(ref made);
        Unsafe.As<object, long>(ref made.Field) = address + 8;
        Held = keep ? made : null;
        return address;
    }
}

// callbacks: allocates below native frames that lie between managed ones. Then it prints "done", and exits when
// standard input closes. It finds librelay.so of ../../arm/relay.c through LD_LIBRARY_PATH.
// Only `make test-arm` builds it.
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Callbacks;

sealed class InCallback { }
sealed class InInitializer { }
sealed class InHandler { }
sealed class BelowSpill { }
struct Wide { public int A, B, C, D, E; }

static class Late
{
    static Late() => Program.Keep(new InInitializer());

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Use() { }
}

static class Program
{
    delegate void Callback();

    [DllImport("relay")] static extern void relay(Callback callback);
    [DllImport("relay")] static extern IntPtr keep_block(nint bytes);

    static readonly List<object> kept = new();

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Keep(object item) => kept.Add(item);

    static void CalledBack()
    {
        Keep(new InCallback());
        Keep(keep_block(20 << 20));
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void ThroughC() { relay(CalledBack); Keep(null); }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void ThroughTheRuntime() { RuntimeHelpers.RunClassConstructor(typeof(Late).TypeHandle); Keep(null); }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Handle()
    {
        try { Keep(int.Parse("none")); }
        catch (FormatException) { Keep(new InHandler()); }
    }

    // On armv7 a method stores such an argument above its return address.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Spill(Wide wide) { Keep(new BelowSpill()); Keep(wide); }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void PassWide() { Spill(new Wide()); Keep(null); }

    static void Main()
    {
        // The second time, the walk has only what it learnt the first.
        for (int i = 0; i < 2; i++)
        {
            ThroughC();
            ThroughTheRuntime();
            Handle();
            PassWide();
        }
        Console.WriteLine("done");
        Console.In.ReadToEnd();
    }
}

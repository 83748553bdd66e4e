using System.Runtime.CompilerServices;

namespace Roots;

class InBlockedLocal { }
class InStructLocal { }
class InSpinningLocal { }
class InLambdaLocal { }
class InAsyncLocal { }
class InAwaitingLocal { }
class InInteriorPointer { public long Before, Pointed; }
struct InSpan { public long Value; }

static class Locals
{
    public static readonly TaskCompletionSource Never = new();
    static Thread spinner;
    static volatile bool spinning;

    public static void Fill()
    {
        Parking.Start(Blocked);
        Parking.Start(Interior);
        Parking.Start(() => _ = BlockedAsync());
        StartLambda();
        _ = Awaiting();
    }

    static void Blocked()
    {
        var marker = new InBlockedLocal();
        var slot = new Slot { Content = new InStructLocal() };
        object shared = Statics.AlsoLocal;
        Parking.Park();
        GC.KeepAlive(marker);
        GC.KeepAlive(slot.Content);
        GC.KeepAlive(shared);
    }

    static void Interior()
    {
        ref long field = ref PointInside();
        Span<InSpan> span = SliceInside();
        Parking.Park();
        field++;
        span[0].Value++;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ref long PointInside() => ref new InInteriorPointer().Pointed;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static Span<InSpan> SliceInside() => new InSpan[1000].AsSpan(900);

    static void StartLambda() => Parking.Start(() =>
    {
        var marker = new InLambdaLocal();
        Parking.Park();
        GC.KeepAlive(marker);
    });

    // The marker is not used after the await, so it stays on the stack.
    static async Task BlockedAsync()
    {
        var marker = new InAsyncLocal();
        Parking.Park();
        GC.KeepAlive(marker);
        await Task.Yield();
    }

    // Here it is, so it moves into the state machine.
    static async Task Awaiting()
    {
        var marker = new InAwaitingLocal();
        await Never.Task;
        GC.KeepAlive(marker);
    }

    static void Spin()
    {
        var marker = new InSpinningLocal();
        spinning = true;
        while (spinning) { }
        GC.KeepAlive(marker);
    }

    public static string StartSpinning()
    {
        spinner = new Thread(Spin) { IsBackground = true };
        spinner.Start();
        while (!spinning) Thread.Sleep(1);
        return "spinning";
    }

    public static string StopSpinning()
    {
        spinning = false;
        spinner.Join();
        return "resting";
    }
}

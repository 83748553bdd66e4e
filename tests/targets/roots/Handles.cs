using System.Collections;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Roots;

class InStrongHandle { }
[StructLayout(LayoutKind.Sequential)] // .NET 6 pins only blittable objects
class InPinnedHandle { public long Value; }
class InOverlapped : IAsyncResult
{
    public object AsyncState => null;
    public WaitHandle AsyncWaitHandle => null;
    public bool CompletedSynchronously => false;
    public bool IsCompleted => false;
}
class InRefCountedHandle { }
class LiveKey { }
class InDependentHandle { }
class InChainedDependentHandle { }

unsafe class Wrappers : ComWrappers
{
    protected override ComInterfaceEntry* ComputeVtables(object obj, CreateComInterfaceFlags flags, out int count)
    {
        count = 0;
        return null;
    }

    protected override object CreateObject(IntPtr native, CreateObjectFlags flags) => throw new NotSupportedException();

    protected override void ReleaseObjects(IEnumerable objects) => throw new NotSupportedException();
}

static class Handles
{
    public static readonly ConditionalWeakTable<object, object> Table = new();
    public static object Key;

    public static unsafe void Fill()
    {
        GCHandle.Alloc(new InStrongHandle());
        GCHandle.Alloc(new InPinnedHandle(), GCHandleType.Pinned);
        new Overlapped { AsyncResult = new InOverlapped() }.UnsafePack((_, _, _) => { }, null);
        new Wrappers().GetOrCreateComInterfaceForObject(new InRefCountedHandle(), CreateComInterfaceFlags.None);

        // The second key is alive only as the first one's value.
        var value = new InDependentHandle();
        Table.Add(value, new InChainedDependentHandle());
        Table.Add(Key = new LiveKey(), value);
    }
}

class BlockingFinalizer
{
    ~BlockingFinalizer() => Parking.Park();
}

class InFinalizationQueue
{
    ~InFinalizationQueue() => Console.Error.WriteLine("a finalizer ran behind the blocked one");
}

static class Finalization
{
    public static void Fill()
    {
        Program.Aside(() => new BlockingFinalizer());
        GC.Collect();
        Parking.AwaitArrival();
        Program.Aside(() => new InFinalizationQueue());
        GC.Collect();
    }
}

class DeadGarbage { public object Next; }
class DeadInWeakHandle { }
class DeadInLongWeakHandle { }
class DeadKey { }
class DeadDependent { }
class DeadFinalizable
{
    ~DeadFinalizable() => Console.Error.WriteLine("a finalizer ran behind the blocked one");
}

static class Garbage
{
    public static void Make()
    {
        GCHandle.Alloc(new DeadInWeakHandle(), GCHandleType.Weak);
        GCHandle.Alloc(new DeadInLongWeakHandle(), GCHandleType.WeakTrackResurrection);
        Handles.Table.Add(new DeadKey(), new DeadDependent());
        GC.KeepAlive(new DeadFinalizable());

        // A ring of 100, so that every one of them has a referrer.
        DeadGarbage first = new(), last = first;
        for (int i = 1; i < 100; i++) last = new DeadGarbage { Next = last };
        first.Next = last;
        GC.KeepAlive(first);
    }
}

using System.Collections.Concurrent;

namespace Roots;

class InPlainStatic { }
class InReadonlyStatic { }
class InPropertyStatic { }
class InStructStatic { }
class InStaticOfStruct { }
class InNestedClassStatic { }
class InGenericStaticOfReference { }
class InGenericStaticOfOtherReference { }
class InGenericStaticOfValue { }
class InGenericStaticWithInstanceOfReference { }
class InGenericStaticWithInstanceOfValue { }
class InStaticAndLocal { }

struct Slot
{
    public int Number;
    public object Content;
}

struct StructWithStatic
{
    public static object Held;
}

static class Cache<T>
{
    public static object Held;
}

class Pool<T>
{
    public static object Held;
}

static class Statics
{
    public static object Plain;
    public static readonly object Readonly = new InReadonlyStatic();
    public static object Property { get; set; }
    public static Slot Struct;
    public static object Pools;
    public static object AlsoLocal;

    public static class Nested
    {
        public static object Held;
    }

    public static void Fill()
    {
        GC.KeepAlive(Readonly);
        Plain = new InPlainStatic();
        Property = new InPropertyStatic();
        Struct = new Slot { Number = 1, Content = new InStructStatic() };
        StructWithStatic.Held = new InStaticOfStruct();
        Nested.Held = new InNestedClassStatic();
        Cache<string>.Held = new InGenericStaticOfReference();
        Cache<Version>.Held = new InGenericStaticOfOtherReference();
        Cache<int>.Held = new InGenericStaticOfValue();
        Pool<string>.Held = new InGenericStaticWithInstanceOfReference();
        Pool<long>.Held = new InGenericStaticWithInstanceOfValue();
        Pools = (new Pool<string>(), new Pool<long>());
        AlsoLocal = new InStaticAndLocal();
    }
}

class InThreadStatic { }
class InStructThreadStatic { }
class InGenericThreadStaticOfReference { }
class InGenericThreadStaticOfValue { }
class InThreadLocal { }
class InConcurrentBag { }

static class PerThread<T>
{
    [ThreadStatic] public static object Held;
}

static class ThreadStatics
{
    [ThreadStatic] public static object Plain;
    [ThreadStatic] public static Slot Struct;
    public static ConcurrentBag<InConcurrentBag> Bag;

    public static void Fill() => Parking.Start(() =>
    {
        Assign();
        Parking.Park();
    });

    static void Assign()
    {
        Plain = new InThreadStatic();
        Struct.Content = new InStructThreadStatic();
        PerThread<string>.Held = new InGenericThreadStaticOfReference();
        PerThread<int>.Held = new InGenericThreadStaticOfValue();
        Bag = new() { new InConcurrentBag() };

        // Once the ThreadLocal is dropped, only its own generic thread static leads to the value.
        var local = new ThreadLocal<InThreadLocal> { Value = new InThreadLocal() };
        GC.SuppressFinalize(local);
    }
}

namespace Roots;

class InField { }
class InProperty { }
class InInheritedField { }
class InGenericBaseField { }
class InStructField { }
class InNestedStructField { }
class InGenericStructField { }
class InGenericNestedStructField { }
class InExplicitLayoutField { }
class InBoxedStruct { }
class InArray { }
class InStructArray { }
class InNestedStructArray { }
class InMatrix { }
class InStructMatrix { }
class InJaggedArray { }
class InNonAsciiField { }

struct Outer
{
    public object Unused;
    public long Padding;
    public Slot Inner;
}

struct Pair<TLeft, TRight>
{
    public TLeft Left;
    public TRight Right;
}

[System.Runtime.InteropServices.StructLayout(System.Runtime.InteropServices.LayoutKind.Explicit)]
struct Laid
{
    [System.Runtime.InteropServices.FieldOffset(24)] public object Far;
    [System.Runtime.InteropServices.FieldOffset(0)] public int Near;
}

class Grandparent
{
    readonly object inherited = new InInheritedField();

    public override string ToString() => inherited.ToString();
}

class Parent<T> : Grandparent
{
    public T FromGenericBase;
}

class Holder : Parent<InGenericBaseField>
{
    public byte Small;
    public object Field;
    public object Property { get; init; }
    public Slot Slot;
    public Outer Outer;
    public Pair<long, InGenericStructField> Pair;
    public Pair<string, Pair<int, Slot>> Deep;
    public Laid Laid;
}

class Größe名前
{
    public object Поле;
}

static class Fields
{
    public static object Holder, Boxed, Array, StructArray, NestedStructArray, Matrix, StructMatrix, Jagged, Données;

    public static void Fill()
    {
        var holder = new Holder { Field = new InField(), Property = new InProperty(), FromGenericBase = new() };
        holder.Slot.Content = new InStructField();
        holder.Outer.Inner.Content = new InNestedStructField();
        holder.Pair.Right = new();
        holder.Deep.Right.Right.Content = new InGenericNestedStructField();
        holder.Laid.Far = new InExplicitLayoutField();
        Holder = holder;

        Boxed = new Slot { Content = new InBoxedStruct() };
        Array = new object[] { null, null, null, new InArray(), null };
        StructArray = new Slot[] { default, default, default, new() { Content = new InStructArray() }, default };
        var outers = new Outer[5];
        outers[3].Inner.Content = new InNestedStructArray();
        NestedStructArray = outers;
        var matrix = new object[3, 4];
        matrix[2, 1] = new InMatrix();
        Matrix = matrix;
        var slots = new Slot[3, 4];
        slots[2, 1].Content = new InStructMatrix();
        StructMatrix = slots;
        Jagged = new object[][] { null, new object[] { null, null, new InJaggedArray() } };
        Données = new Größe名前 { Поле = new InNonAsciiField() };
    }
}

struct InLargeHeap { public long Value; }
struct InPinnedHeap { public long Value; }

static class Heaps
{
    public static object Large, Pinned, Literal;

    public static void Fill()
    {
        Large = new InLargeHeap[20_000];
        Pinned = GC.AllocateArray<InPinnedHeap>(100, pinned: true);
        Literal = "a literal, frozen from .NET 8 on";
    }
}

class InYoung { }
class InMiddle { }
class InOld { }

static class Ages
{
    public static object Young, Middle, Old;

    public static void FillYoung() => Young = new InYoung();

    public static void FillMiddle() => Middle = new InMiddle();

    public static void FillOld() => Old = new InOld();

    public static string Describe() => $"{GC.GetGeneration(Young)} {GC.GetGeneration(Middle)} {GC.GetGeneration(Old)}";
}

enum Colour : short { Red = 1, Green = 2 }

class Values
{
    public static Values Instance;

    public bool Yes = true, No = false;
    public char Letter = 'é';
    public sbyte Int8 = -8;
    public byte UInt8 = 200;
    public short Int16 = -1600;
    public ushort UInt16 = 60000;
    public int Int32 = -320_000;
    public uint UInt32 = 4_000_000_000;
    public long Int64 = -6_400_000_000_000;
    public ulong UInt64 = ulong.MaxValue;
    public nint NativeInt = -77;
    public float Single = 1.5f;
    public double Double = -2.25;
    public double NotANumber = double.NaN;
    public Colour Colour = Colour.Green;
    public Slot Slot = new() { Number = 42 };
    public int Property { get; } = 1234;
    public object Nothing = null;
    public string Text = "plain text ✓ 😀";
    public string Long = new('x', 5000);
    public string Broken = "lone \ud800 surrogate";
    public string Controls = "value\u001b[2J\u0007\u009b31m\r\nend";
    public string Secret = string.Concat("correct-horse-", "battery-staple".ToUpperInvariant());
    public long SecretNumber = 4_111_111_111_111_111;

    public static void Fill() => Instance = new();
}

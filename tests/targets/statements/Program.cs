// Allocates in many shapes of statement. A comment "makes NAME, ..." marks each line that does, with the types that it
// allocates and the methods here that it calls to do so.
//
// Usage: statements CALLS TURNS [ROUNDS]. Each shape is called CALLS times in a round and allocates TURNS times in a
// call. Between rounds it rests, so that tiering can replace its methods. It reads a line before it begins, and
// another after it has printed "done".
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Statements;

class Order
{
    public long Id, Total;
    public object Note;
}

class Customer
{
    public readonly long[] Scores;

    public Customer(int size) => Scores = new long[size]; // makes Int64[]
}

class Basket<T>
{
    public T Item;
}

struct Point
{
    public long X, Y;

    public Point(long x) => X = Y = x;
}

class Shapes
{
    readonly byte[] pattern = new byte[100];
    object kept, other;
    int count, size = 40;

    [MethodImpl(NoInlining)]
    void Keep(object value) => kept = value;

    [MethodImpl(NoInlining)]
    int Next() => count++ & 0xffff;

    [MethodImpl(NoInlining)]
    static Order Load() => new Order(); // makes Order

    [MethodImpl(AggressiveInlining)]
    static short[] Rent(int size) => new short[size]; // makes Int16[]

    public void ArrayFirstInLoop(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            var bytes = new byte[256]; // makes Byte[]
            for (int at = 0; at < bytes.Length; at += 64)
                bytes[at] = 1;
            Keep(bytes);
        }
    }

    public void ArrayAfterCall(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            Next();
            var numbers = new int[size]; // makes Int32[]
            numbers[1] = i;
            Keep(numbers);
        }
    }

    public void ArrayIntoField(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            count++;
            kept = new long[20]; // makes Int64[]
        }
    }

    public void ArrayAsArgument(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            count++;
            Keep(new string[20]); // makes String[]
        }
    }

    public void ArrayWithInitialiser(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            count++;
            var row = new[] { i, count, size, turns, i, count, size, turns }; // makes Int32[]
            Keep(row);
        }
    }

    public void AdjacentArrays(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            var keys = new int[32]; // makes Int32[]
            var values = new double[32]; // makes Double[]
            for (int at = 0; at < 2; at++)
                values[at] = keys[at];
            kept = keys;
            other = values;
        }
    }

    public void AdjacentArraysOfOneType(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            var input = new byte[200]; // makes Byte[]
            var output = new byte[200]; // makes Byte[]
            for (int at = 0; at < 2; at++)
                output[at] = input[at];
            kept = input;
            other = output;
        }
    }

    public void ArrayAfterObject(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            var order = new Order(); // makes Order
            var notes = new Order[16]; // makes Order[]
            for (int at = 0; at < 2; at++)
                notes[at] = order;
            Keep(notes);
        }
    }

    public void ArrayAfterAllocatingCall(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            var order = Load(); // makes Load
            var letters = new char[64]; // makes Char[]
            for (int at = 0; at < 2; at++)
                letters[at] = (char)order.Id;
            Keep(letters);
        }
    }

    public void ArrayAfterFrameworkCall(int turns)
    {
        var random = new Random(1);
        for (int i = 0; i < turns; i++)
        {
            int length = random.Next(100, 200);
            var bytes = new byte[length]; // makes Byte[]
            random.NextBytes(bytes);
            kept = bytes;
        }
    }

    public void ArrayAfterFrameworkArray(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            other = new ReadOnlySpan<byte>(pattern).ToArray(); // makes Byte[]
            var bytes = new byte[size * 4]; // makes Byte[]
            bytes[3] = 1;
            Keep(bytes);
        }
    }

    public void ArrayUsedOnceAfterInlinedArray(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            var rented = Rent(size); // makes Int16[], Rent
            var copy = new long[size]; // makes Int64[]
            Keep(copy);
            other = rented;
        }
    }

    public void ArrayInForeach(int turns)
    {
        var sizes = new List<int> { 100, 200 };
        var blocks = new List<byte[]>(2);
        for (int i = 0; i < turns; i += 2)
        {
            blocks.Clear();
            foreach (int length in sizes)
                blocks.Add(new byte[length]); // makes Byte[]
        }
    }

    public void ArrayInLock(int turns)
    {
        for (int i = 0; i < turns; i++)
            lock (pattern)
                Keep(new Order[size]); // makes Order[]
    }

    public void JaggedArray(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            var rows = new int[size][]; // makes Int32[][]
            var baskets = new Basket<Order>[size]; // makes Basket[]
            for (int at = 0; at < 2; at++)
                other = rows[at] ?? (object)baskets[at];
            Keep(rows);
            Keep(baskets);
        }
    }

    public void ArgumentAfterFrameworkCall(int turns)
    {
        var random = new Random(1);
        for (int i = 0; i < turns; i++)
        {
            count = random.Next();
            Keep(new float[size]); // makes Single[]
        }
    }

    public void ArrayAfterIf(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            if (Next() == 7)
                other = null;
            var bytes = new byte[size * 4]; // makes Byte[]
            for (int at = 0; at < 2; at++)
                bytes[at] = 1;
            Keep(bytes);
        }
    }

    public void ArraysInBranches(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            byte[] bytes;
            if (Next() % 2 == 0)
                bytes = new byte[300]; // makes Byte[]
            else
                bytes = new byte[size * 8]; // makes Byte[]
            Keep(bytes);
        }
    }

    public void InSwitch(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            object made;
            switch (Next() % 3)
            {
                case 0:
                    made = new int[100]; // makes Int32[]
                    break;
                case 1:
                    made = new Order(); // makes Order
                    break;
                default:
                    made = new float[100]; // makes Single[]
                    break;
            }
            Keep(made);
        }
    }

    public void InTry(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            try
            {
                var bytes = new byte[128]; // makes Byte[]
                for (int at = 0; at < 2; at++)
                    bytes[at] = 1;
                Keep(bytes);
            }
            finally
            {
                count++;
            }
        }
    }

    public void TwoDimensions(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            count++;
            var grid = new int[6, 6]; // makes Int32[,]
            for (int at = 0; at < 2; at++)
                grid[at, at] = i;
            Keep(grid);
        }
    }

    public void NewObject(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            count++;
            var order = new Order(); // makes Order
            if (count > 5)
                order.Id = i;
            Keep(order);
        }
    }

    public void ObjectInitialiser(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            Next();
            kept = new Basket<long> { Item = i }; // makes Basket
        }
    }

    public void InlinedConstructor(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            count++;
            var customer = new Customer(size); // makes Customer, Int64[], ctor
            if (count > 5)
                customer.Scores[0] = i;
            Keep(customer);
        }
    }

    public void InlinedCall(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            count++;
            var samples = Rent(size); // makes Int16[], Rent
            for (int at = 0; at < 2; at++)
                samples[at] = 1;
            Keep(samples);
        }
    }

    public void InlinedCallBeforeArray(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            other = Rent(size); // makes Int16[], Rent
            var samples = new short[size]; // makes Int16[]
            for (int at = 0; at < 2; at++)
                samples[at] = 1;
            Keep(samples);
        }
    }

    public void CollectionInitialiser(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            count++;
            var list = new List<long> { i, count }; // makes List, Int64[]
            if (count > 5)
                list[0] = 1;
            Keep(list);
        }
    }

    public void Boxing(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            var point = new Point(Next());
            object boxed = point; // makes Point
            if (count > 5)
                other = boxed;
            Keep(boxed);
        }
    }

    public void Closure(int turns)
    {
        for (int i = 0; i < turns; i++) // makes DisplayClass
        {
            int captured = Next();
            Func<int> read = () => captured; // makes Func
            if (count > 5)
                other = read;
            Keep(read);
        }
    }

    public void Concatenation(int turns)
    {
        string name = turns > 0 ? "a customer with a long name" : "";
        for (int i = 0; i < turns; i++)
        {
            count++;
            var text = name + ", " + name; // makes String
            if (count > 5)
                other = text;
            Keep(text);
        }
    }

    public void Interpolation(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            count++;
            var text = $"order {i} of a customer with a long name"; // makes String, Char[], Int32
            if (count > 5)
                other = text;
            Keep(text);
        }
    }

    public void CallIntoLocal(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            count++;
            var order = Load(); // makes Load
            if (count > 5)
                order.Id = i;
            Keep(order);
        }
    }

    public void CallUsedOnce(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            var order = Load(); // makes Load
            Keep(order);
        }
    }

    public void CallInCondition(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            count++;
            if (Load().Id != 0) // makes Load
                other = null;
        }
    }

    public void ArrayUsedOnce(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            count++;
            var bytes = new byte[180]; // makes Byte[]
            Keep(bytes);
        }
    }

    public void NativeBlock(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            count++;
            var block = Marshal.AllocHGlobal(200); // makes malloc
            if (count > 5)
                Marshal.WriteByte(block, 1);
            Marshal.FreeHGlobal(block);
        }
    }

    public void Generic(int turns) => FillGeneric<string>(turns); // makes FillGeneric

    [MethodImpl(NoInlining)]
    void FillGeneric<T>(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            count++;
            var items = new T[size]; // makes String[]
            for (int at = 0; at < 2; at++)
                items[at] = default;
            Keep(items);
        }
    }

    public void Returned(int turns)
    {
        for (int i = 0; i < turns; i++)
            Keep(Encode(i)); // makes Encode
    }

    [MethodImpl(NoInlining)]
    byte[] Encode(int value)
    {
        if (value < 0)
            return null;
        var bytes = new byte[size * 2]; // makes Byte[]
        for (int at = 0; at < 4; at++)
            bytes[at] = (byte)(value >> 8 * at);
        return bytes;
    }

    public void Async(int turns) => FillAsync(turns).Wait(); // makes FillAsync

    async Task FillAsync(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            await Task.CompletedTask;
            var bytes = new byte[160]; // makes Byte[]
            for (int at = 0; at < 2; at++)
                bytes[at] = 1;
            Keep(bytes);
        }
    }

    public void Iterator(int turns)
    {
        foreach (var page in Pages(turns)) // makes Pages, Int32[]
            Keep(page);
    }

    [MethodImpl(NoInlining)]
    IEnumerable<int[]> Pages(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            var page = new int[size]; // makes Int32[]
            for (int at = 0; at < 2; at++)
                page[at] = i;
            yield return page;
        }
    }
}

static class Program
{
    static void Main(string[] args)
    {
        int calls = int.Parse(args[0]), turns = int.Parse(args[1]), rounds = args.Length > 2 ? int.Parse(args[2]) : 1;
        var shapes = new Shapes();
        var actions = typeof(Shapes).GetMethods().Where(method => method.DeclaringType == typeof(Shapes))
            .Select(method => method.CreateDelegate<Action<int>>(shapes)).ToArray();
        Console.WriteLine("ready");
        Console.ReadLine();
        for (int round = 0; round < rounds; round++)
        {
            Thread.Sleep(round == 0 ? 0 : 300);
            foreach (var action in actions)
                for (int call = 0; call < calls; call++)
                    action(turns);
        }
        Console.WriteLine("done");
        Console.ReadLine();
    }
}

// shop [leak]: a little of everything that heapwhy reads, in code that survives trimming and Native AOT.
// Prints "ready PID". Then each line of input names a method in Main's switch, and is answered by "done".
// With `leak`, it also keeps ever more orders by itself.
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Shop;

class Customer { public int Number; }

class Receipt { }

class Basket { }

class Order { public readonly byte[] Lines = new byte[2000]; } // line: Order

static class Store
{
    const int MiB = 1 << 20;
    const MethodImplOptions Apart = MethodImplOptions.NoInlining;

    [DllImport("libc")] static extern IntPtr malloc(nint size);

    static readonly List<Customer> Customers = new();
    static readonly List<Order> Orders = new();
    static readonly List<IntPtr> Blocks = new();
    static readonly ManualResetEvent Closing = new(false);
    [ThreadStatic] static Receipt LastReceipt;

    [MethodImpl(Apart)]
    static void TakeOrders(int count)
    {
        for (int i = 0; i < count; i++) Orders.Add(new Order());
    }

    [MethodImpl(Apart)]
    static void HGlobal() => Blocks.Add(Marshal.AllocHGlobal(26 * MiB)); // line: HGlobal

    [MethodImpl(Apart)]
    static void LibcMalloc() => Blocks.Add(malloc(24 * MiB)); // line: LibcMalloc

    [MethodImpl(Apart)]
    static void Print() => LastReceipt = new Receipt();

    [MethodImpl(Apart)]
    static void Serve()
    {
        var basket = new Basket();
        Print();
        Closing.WaitOne(); // line: Serve
        GC.KeepAlive(basket);
        Console.WriteLine(LastReceipt);
    }

    // Fills about 96 MiB in blocks of 1,000 bytes, and frees every other one.
    static void Perforate()
    {
        var blocks = new IntPtr[96 * 1024];
        var filling = new byte[1000];
        for (int i = 0; i < blocks.Length; i++) Marshal.Copy(filling, 0, blocks[i] = Marshal.AllocHGlobal(1000), 1000);
        for (int i = 0; i < blocks.Length; i += 2) Marshal.FreeHGlobal(blocks[i]);
    }

    // So that what attaches meets threads that begin, end, throw, look for libraries and call malloc.
    static void Bustle()
    {
        for (;;)
        {
            try { throw new InvalidOperationException(new string('x', 10_000)); }
            catch (InvalidOperationException) { Marshal.FreeHGlobal(Marshal.AllocHGlobal(100_000)); }
            var thread = Start(() => NativeLibrary.TryLoad("absent", out _));
            thread.Join();
        }
    }

    static void Leak()
    {
        for (;; Thread.Sleep(20)) TakeOrders(20);
    }

    static Thread Start(ThreadStart work)
    {
        var thread = new Thread(work) { IsBackground = true };
        thread.Start();
        return thread;
    }

    static void Main(string[] args)
    {
        for (int i = 0; i < 1000; i++) Customers.Add(new Customer { Number = i });
        var server = Start(Serve);
        while (!server.ThreadState.HasFlag(ThreadState.WaitSleepJoin)) Thread.Sleep(1);
        if (args.Length > 0) Start(Leak);
        Console.WriteLine($"ready {Environment.ProcessId}");
        while (Console.ReadLine() is string name)
        {
            switch (name)
            {
                case "TakeOrders": TakeOrders(10_000); break;
                case "HGlobal": HGlobal(); break;
                case "LibcMalloc": LibcMalloc(); break;
                case "Perforate": Perforate(); break;
                case "Bustle": Start(Bustle); break;
            }
            Console.WriteLine("done");
        }
    }
}

// bigheap [N [SECONDS]] [--threads COUNT] [--handles COUNT] [--tangled 1] [--buffers MIB]
// Holds about N live objects, prints "ready PID", then "stall MS" for every pause over 5 ms. Exits after SECONDS.
// --threads parks that many threads, each about 33 frames deep; --handles adds that many strong handles.
// --tangled makes the N objects those of Tangle instead of a shop's; --buffers adds that much in large arrays of bytes.
using System.Collections.Concurrent;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
int threads = TakeOption("--threads");
int handles = TakeOption("--handles");
bool tangled = TakeOption("--tangled") != 0;
int buffers = TakeOption("--buffers");
long n = args.Length > 0 ? long.Parse(args[0]) : 1_000_000;
int seconds = args.Length > 1 ? int.Parse(args[1]) : 300;
var rnd = new Random(1);
var products = Enumerable.Range(0, 1000).Select(i => new Product { Sku = "sku-" + i }).ToArray();
// One customer is 32 objects: node, customer, name, list, array, and 3 x (order, array, note, 6 lines).
for (int i = 0; !tangled && i < n / 32; i++) {
    var c = new Customer { Id = i, Name = "customer " + i };
    for (int o = 0; o < 3; o++) {
        var order = new Order { Customer = c, Note = "note " + rnd.Next(100), Lines = new Line[6] };
        for (int l = 0; l < 6; l++) order.Lines[l] = new Line { Product = products[rnd.Next(1000)], Quantity = l };
        c.Orders.Add(order);
    }
    Shop.Customers[i] = c;
}
if (tangled) Tangle.Build((int)(n / 10), rnd);
Buffers.Fill((long)buffers << 20);
for (int i = 0; i < handles; i++) GCHandle.Alloc(new Handled());
var parked = new CountdownEvent(threads);
for (int i = 0; i < threads; i++) new Thread(() => Parking.Descend(30, parked), 256 * 1024) { IsBackground = true }.Start();
parked.Wait();
GC.Collect();
Console.WriteLine($"ready {Environment.ProcessId} heap {GC.GetTotalMemory(false)}");
var life = Stopwatch.StartNew();
while (life.Elapsed.TotalSeconds < seconds) {
    var t = Stopwatch.GetTimestamp();
    Thread.Sleep(1);
    double ms = (Stopwatch.GetTimestamp() - t) * 1000.0 / Stopwatch.Frequency;
    if (ms > 5) Console.WriteLine($"stall {ms:F0}");
}
int TakeOption(string name) {
    int at = Array.IndexOf(args, name);
    if (at < 0) return 0;
    int value = int.Parse(args[at + 1]);
    args = args[..at].Concat(args[(at + 2)..]).ToArray();
    return value;
}
static class Parking {
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Descend(int depth, CountdownEvent parked) {
        var local = new object();
        if (depth > 0) {
            Descend(depth - 1, parked);
        } else {
            parked.Signal();
            Thread.Sleep(Timeout.Infinite);
        }
        GC.KeepAlive(local);
    }
}
class Handled { }
static class Shop { public static readonly ConcurrentDictionary<int, Customer> Customers = new(); }
class Product { public string Sku; }
class Customer { public int Id; public string Name; public List<Order> Orders = new(); }
class Order { public Customer Customer; public string Note; public Line[] Lines; }
class Line { public Product Product; public int Quantity; }

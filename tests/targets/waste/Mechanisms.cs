using System.Buffers;
using System.Runtime.CompilerServices;

namespace Waste;

class Order {
    public string Id, Country, Note;
}

class Basket {
    public List<long> Prices;
}

struct Point {
    public long X, Y;
}

class Report : IDisposable {
    readonly byte[] page = new byte[2000];

    ~Report() => GC.KeepAlive(page);

    public void Dispose() => GC.SuppressFinalize(this);
}

class Link {
    public Link Next;
}

static class Held {
    public static Order[] Orders, SharingOrders;
    public static Basket[] Baskets, FullBaskets;
    public static Dictionary<int, long> Sessions;
    public static Order[] Slots;
    public static object[] Readings;
    public static Point[] PlainReadings;
    public static List<string> Log;
    public static Link[] Links;
}

static class Mechanisms {
    const int OrderCount = 200_000, Countries = 50, BasketCount = 10_000, ReadingCount = 500_000, ReportCount = 8000;

    // Gives the work of each step, or null.
    public static Action Start(string name) {
        switch (name) {
        case "strings": Held.Orders = LoadOrders(Country); return null;
        case "sparse": MakeSparse(); return null;
        case "boxes": Held.Readings = Readings().Select(point => (object)point).ToArray(); return null;
        case "undisposed": MakeReports(dispose: false); return null;
        case "churn": return RenderAfresh;
        case "gc-time": Held.Links = new Link[2_000_000]; return Relink;
        case "induced": return Tidy;
        case "await-listener": AwaitListener(); return null;
        case "leaking-strings": Held.Log = new(); Log(100_000); return () => Log(40);
        case "healthy": MakeTwins(); return RenderPooled;
        default: throw new ArgumentException(name);
        }
    }

    static string Country(int index) => $"SECRET country <{index % Countries:D2}>"; // line: country

    // The notes are the same in the 100 characters that a snapshot keeps.
    static Order[] LoadOrders(Func<int, string> country) =>
        Enumerable.Range(0, OrderCount).Select(index => new Order {
            Id = index.ToString("D8"),
            Country = country(index),
            Note = index % 20 == 0 ? new string('n', 500) + index : null,
        }).ToArray();

    static Basket[] MakeBaskets(int capacity, int count) =>
        Enumerable.Range(0, BasketCount).Select(_ => {
            var prices = new List<long>(capacity); // line: prices
            prices.AddRange(new long[count]);
            return new Basket { Prices = prices };
        }).ToArray();

    static void MakeSparse() {
        Held.Baskets = MakeBaskets(capacity: 128, count: 3);
        Held.Sessions = new(100_000);
        for (int key = 0; key < 100_000; key++) Held.Sessions[key] = key;
        for (int key = 1000; key < 100_000; key++) Held.Sessions.Remove(key);
        Held.Slots = new Order[500_000];
        for (int index = 0; index < Held.Slots.Length; index += 1000) Held.Slots[index] = new Order();
    }

    static IEnumerable<Point> Readings() => Enumerable.Range(0, ReadingCount).Select(index => new Point { X = index });

    // The GC is kept away, so that their number is known.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void MakeReports(bool dispose) {
        if (!GC.TryStartNoGCRegion(240_000_000)) throw new InvalidOperationException();
        for (int index = 0; index < ReportCount; index++) {
            var report = new Report(); // line: report
            if (dispose) report.Dispose();
        }
        for (int index = 0; index < ReportCount / 8; index++) new Report().Dispose();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Render(byte[] canvas) => canvas[^1] = 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void RenderAfresh() => Render(new byte[2_000_000]); // line: canvas

    static void RenderPooled() {
        byte[] canvas = ArrayPool<byte>.Shared.Rent(2_000_000);
        Render(canvas);
        ArrayPool<byte>.Shared.Return(canvas);
    }

    // New objects all over an old array: each GC, however young, has to search that array.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Relink() {
        for (int index = 0; index < 200_000; index++)
            Held.Links[index * 7919L % Held.Links.Length] = new Link(); // line: link
    }

    // While GCs follow each other without a break, the runtime may take seconds to start an event session.
    static void AwaitListener() {
        while (!System.Diagnostics.Tracing.EventSource.GetSources().Any(source => source.Name == "System.Runtime" && source.IsEnabled()))
            Thread.Sleep(10);
    }

    static void Tidy() {
        Held.Links ??= Enumerable.Range(0, 400_000).Select(_ => new Link()).ToArray();
        GC.Collect();
    }

    static void Log(int lines) {
        for (int line = 0; line < lines; line++) Held.Log.Add(new string('=', 60));
    }

    // The same data as the wasteful mechanisms have, kept well.
    static void MakeTwins() {
        string[] countries = Enumerable.Range(0, Countries).Select(Country).ToArray();
        Held.SharingOrders = LoadOrders(index => countries[index % Countries]);
        Held.FullBaskets = MakeBaskets(capacity: 256, count: 129);
        Held.PlainReadings = Readings().ToArray();
        MakeReports(dispose: true);
    }
}

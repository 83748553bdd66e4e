// Publishes known values through a Meter and through EventCounters.
// With a number as its argument it exits with that code after 2.5 seconds. Each line of input adds that many orders.
using System.Diagnostics.Metrics;
using System.Diagnostics.Tracing;

static KeyValuePair<string, object> Tag(string key, object value) => new(key, value);

var shop = new Meter("Shop", "1.0");
var orders = shop.CreateCounter<long>("orders", "{order}");
var ticks = shop.CreateCounter<long>("ticks");
var latency = shop.CreateHistogram<double>("latency", "ms");
shop.CreateObservableGauge("stock", () => new Measurement<int>[] { new(7, Tag("colour", "red"), Tag("size", "L")), new(9, Tag("colour", "blue")) });
shop.CreateObservableGauge("ratio", () => 0.000012345, "%");
long visits = 1_000_000;
shop.CreateObservableCounter("visits", () => visits += 5, "{visit}");

var odd = new Meter("Odd");
odd.CreateObservableGauge("=cmd|\"a,b\"\u001b[2J\n漢字", () => new Measurement<int>(1, Tag("k", "\u001b]0;title\a")));
odd.CreateObservableGauge("nan", () => double.NaN);

var faulty = new Meter("Faulty");
faulty.CreateObservableGauge<int>("throws", (Func<int>)(() => throw new InvalidOperationException("no reading")));

var wide = new Meter("Wide");
wide.CreateObservableGauge("shard", () => Enumerable.Range(0, 100).Select(i => new Measurement<int>(i, Tag("id", i))));

var legacy = new LegacySource();
using var timer = new Timer(_ =>
{
    ticks.Add(1);
    latency.Record(64, Tag("route", "/cart"));
    latency.Record(8, Tag("route", "/home"));
    legacy.Work();
}, null, 0, 20);

GC.Collect(); // some of the runtime's counters exist only after a GC
Console.WriteLine("ready");
if (args.Length > 0)
{
    Thread.Sleep(2500);
    return int.Parse(args[0]);
}
while (Console.ReadLine() is { } line)
{
    orders.Add(long.Parse(line), Tag("region", "eu"));
    Console.WriteLine("done");
}
GC.KeepAlive(new[] { shop, odd, faulty, wide });
return 0;

[EventSource(Name = "Shop-Legacy")]
sealed class LegacySource : EventSource
{
    readonly EventCounter _size;
    readonly IncrementingEventCounter _jobs;
    readonly PollingCounter _depth;

    public LegacySource()
    {
        _size = new EventCounter("job-size", this) { DisplayName = "Job Size", DisplayUnits = "B" };
        _jobs = new IncrementingEventCounter("jobs", this) { DisplayName = "Jobs", DisplayRateTimeScale = TimeSpan.FromMinutes(1) };
        _depth = new PollingCounter("depth", this, () => 42);
        _depth.AddMetadata("queue", "main");
    }

    [NonEvent]
    public void Work()
    {
        _size.WriteMetric(512);
        _jobs.Increment();
    }
}

// cachehost PLANT OPTION...
// Hosts a Garnet server with those options, and prints "ready". With the plant "metrics" it keeps every reading.
using Garnet;
using Garnet.common;

using var server = new GarnetServer(args[1..]);
server.Start();
Console.WriteLine("ready");
for (var dashboard = new Dashboard();; Thread.Sleep(100))
    if (args[0] == "metrics") dashboard.Read(server);

class Dashboard {
    readonly List<MetricsItem[]> _readings = new();

    public void Read(GarnetServer server) => _readings.Add(server.Metrics.GetInfoMetrics(InfoMetricsType.MEMORY));
}

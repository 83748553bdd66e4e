// webapi [--demo | --healthy]
// An ASP.NET Core service on loopback that prints "ready PID PORT". /memory-leak adds to a singleton's dictionary for
// good; /products reads a large catalogue of constant size and makes garbage. With --demo it calls both by itself,
// and with --healthy only /products.
using System.Collections.Concurrent;
using System.Runtime.CompilerServices;
using WebApi;

var builder = WebApplication.CreateBuilder();
builder.Logging.ClearProviders();
builder.WebHost.UseUrls("http://127.0.0.1:0");
builder.Services.AddSingleton<ReportService>();
builder.Services.AddSingleton<Catalogue>();

var app = builder.Build();
app.MapGet("/memory-leak", (ReportService reports) => reports.Create());
app.MapGet("/products", (Catalogue catalogue) => catalogue.Page());
app.MapGet("/blocking-threads", BlockingThreads.Handle);
app.MapGet("/high-cpu", HighCpu.Handle);
app.Services.GetRequiredService<Catalogue>();
await app.StartAsync();

var address = new Uri(app.Urls.Single());
string[] routes = args.Contains("--demo") ? new[] { "/memory-leak", "/products" }
    : args.Contains("--healthy") ? new[] { "/products" }
    : Array.Empty<string>();
using var client = new HttpClient(new SocketsHttpHandler { UseProxy = false }) { BaseAddress = address };
await CallRoutes();
Console.WriteLine($"ready {Environment.ProcessId} {address.Port}");
while (!app.Lifetime.ApplicationStopping.IsCancellationRequested) {
    await CallRoutes();
    await Task.Delay(25);
}

async Task CallRoutes() {
    foreach (string route in routes) await client.GetByteArrayAsync(route);
}

namespace WebApi {
    class ReportService {
        readonly ConcurrentDictionary<Guid, object> _reports = new();

        // Inlined into the route's generated code, it would be in no stack.
        [MethodImpl(MethodImplOptions.NoInlining)]
        public Guid Create() {
            var id = Guid.NewGuid();
            _reports[id] = new Report { Title = $"report {id}", Content = new byte[10_000] };
            return id;
        }
    }

    class Report {
        public string Title;
        public byte[] Content;
    }

    class Catalogue {
        readonly Dictionary<int, Product> _products =
            Enumerable.Range(0, 20_000).ToDictionary(id => id, id => new Product(id, $"product {id}", new byte[1000]));

        public List<Product> Page() {
            int first = Random.Shared.Next(_products.Count - 50);
            return Enumerable.Range(first, 50).Select(id => _products[id] with { Image = new byte[1000] }).ToList();
        }
    }

    record Product(int Id, string Name, byte[] Image);
}

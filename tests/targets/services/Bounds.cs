// What is still filling when the watch ends. Fixed, it grows just as fast, but says where it will stop or follows the load.
using System.Collections.Concurrent;
using System.Threading.Channels;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.Caching.Memory;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;

namespace Services;

class LongExpiry : Mistake {
    readonly MemoryCache _orders = new(new MemoryCacheOptions());

    public override void Step(int step) =>
        _orders.Set(step, new Order(), IsFixed ? TimeSpan.FromMinutes(2) : TimeSpan.FromDays(7));
}

class LongSlidingExpiry : Mistake {
    readonly MemoryCache _orders = new(new MemoryCacheOptions());

    public override void Step(int step) =>
        _orders.Set(step, new Order(), new MemoryCacheEntryOptions().SetSlidingExpiration(TimeSpan.FromHours(IsFixed ? 0.1 : 24)));
}

class HugeSizeLimit : Mistake {
    MemoryCache _orders;

    public override void Start() => _orders = new(new MemoryCacheOptions { SizeLimit = IsFixed ? 20_000 : 20_000_000 });

    public override void Step(int step) => _orders.Set(step, new Order(), new MemoryCacheEntryOptions { Size = 1 });
}

class HugeChannel : Mistake {
    Channel<Order> _outbox;

    public override void Start() => _outbox = Channel.CreateBounded<Order>(IsFixed ? 20_000 : int.MaxValue);

    public override void Step(int step) => _outbox.Writer.TryWrite(new Order());
}

class BlockingBacklog : Mistake {
    BlockingCollection<Order> _outbox;

    public override void Start() => _outbox = IsFixed ? new(20_000) : new();

    public override void Step(int step) => _outbox.TryAdd(new Order());
}

// Each second has more calls at a time than the one before, so even a shared client needs ever more connections.
class ClientPerCall : Mistake {
    readonly HttpClient _shared = NewClient();
    readonly List<HttpClient> _clients = new();
    string _url;

    static HttpClient NewClient() => new(new SocketsHttpHandler { UseProxy = false });

    public override void Start() {
        var builder = WebApplication.CreateBuilder();
        builder.Logging.ClearProviders();
        builder.WebHost.UseUrls("http://127.0.0.1:0");
        var server = builder.Build();
        server.MapGet("/", () => Task.Delay(300));
        server.Start();
        _url = server.Urls.First();
        _shared.GetStringAsync(_url).Wait();
    }

    public override void Step(int step) {
        if (step % 100 > 0) return;
        for (int call = 0; call < (IsFixed ? 3 * step / 100 : 3); call++) {
            if (!IsFixed) _clients.Add(NewClient());
            _ = (IsFixed ? _shared : _clients[^1]).GetStringAsync(_url);
        }
    }
}

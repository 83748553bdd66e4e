// Mistakes with Microsoft.Extensions and System.Diagnostics.
using System.Diagnostics;
using System.Diagnostics.Metrics;
using Microsoft.Extensions.Caching.Memory;
using Microsoft.Extensions.Options;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Logging;

namespace Services;

class CacheWithoutLimit : Mistake {
    MemoryCache _orders;

    public override void Start() => _orders = new(new MemoryCacheOptions { SizeLimit = IsFixed ? 200 : null });

    public override void Step(int step) =>
        _orders.Set($"order:{step}", new Order(), new MemoryCacheEntryOptions { Size = 1 });
}

class TransientsFromRoot : Mistake {
    class UnitOfWork : IDisposable {
        readonly byte[] _changes = new byte[500];

        public void Dispose() => Array.Clear(_changes);
    }

    readonly ServiceProvider _services = new ServiceCollection().AddTransient<UnitOfWork>().BuildServiceProvider();

    public override void Step(int step) {
        using var scope = _services.CreateScope();
        using var work = (IsFixed ? scope.ServiceProvider : _services).GetRequiredService<UnitOfWork>();
    }
}

class OptionsListeners : Mistake {
    class Settings { }

    class Mailer {
        public Settings Settings;
        public readonly byte[] Template = new byte[400];
    }

    readonly IOptionsMonitor<Settings> _monitor =
        new ServiceCollection().AddOptions().BuildServiceProvider().GetRequiredService<IOptionsMonitor<Settings>>();

    public override void Step(int step) {
        var mailer = new Mailer();
        Finish(_monitor.OnChange(settings => mailer.Settings = settings));
    }
}

class LoggerCategories : Mistake {
    readonly ILoggerFactory _loggers = LoggerFactory.Create(logging => logging.AddConsole());

    public override void Step(int step) => _loggers.CreateLogger(IsFixed ? "Job" : $"Job.{step}").LogDebug("started");
}

// Each console logger has a thread.
class LoggerFactories : Mistake {
    public override void Step(int step) {
        if (step % 20 > 0) return;
        var loggers = LoggerFactory.Create(logging => logging.AddConsole());
        loggers.CreateLogger("Job").LogDebug("started");
        Finish(loggers);
    }
}

class ChainedConfigurations : Mistake {
    readonly IConfiguration _shared = new ConfigurationBuilder().AddInMemoryCollection().Build();

    public override void Step(int step) =>
        Finish((IDisposable)new ConfigurationBuilder().AddConfiguration(_shared).Build());
}

class ActivityListeners : Mistake {
    static readonly ActivitySource Source = new("Shop");

    public override void Step(int step) {
        var order = new Order();
        var listener = new ActivityListener { ShouldListenTo = _ => true, ActivityStopped = _ => order.Lines[0]++ };
        ActivitySource.AddActivityListener(listener);
        GC.KeepAlive(Source);
        Finish(listener);
    }
}

class UnstoppedActivities : Mistake {
    public override void Step(int step) => Finish(new Activity("message").AddTag("number", step).Start());
}

class MeterPerRequest : Mistake {
    public override void Step(int step) {
        var meter = new Meter("Shop");
        meter.CreateCounter<long>("orders").Add(1);
        Finish(meter);
    }
}

// Added to the web API template. "--plant NAME" gives it a leak, in one of each 50 requests.
using System.Collections.Concurrent;
using Microsoft.Extensions.Primitives;

namespace Planted;

static class Leaks {
    public static void AddTo(WebApplication app) {
        Action<HttpContext>? leak = app.Configuration["plant"] switch {
            "visits" => new Visits().Record,
            "reload" => context => new Banner(app.Configuration, context.TraceIdentifier),
            _ => null,
        };
        if (leak == null) return;
        app.Use((context, next) => {
            if (Random.Shared.Next(50) == 0) leak(context);
            return next(context);
        });
    }
}

class Visits {
    readonly ConcurrentDictionary<string, string[]> _byRequest = new();

    public void Record(HttpContext context) =>
        _byRequest[context.TraceIdentifier] = [.. context.Request.Headers.Select(header => $"{header}")];
}

class Banner {
    string _text;

    public Banner(IConfiguration configuration, string text) {
        _text = text;
        ChangeToken.OnChange(configuration.GetReloadToken, () => _text += configuration["banner"]);
    }
}

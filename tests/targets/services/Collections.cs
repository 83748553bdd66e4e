// Mistakes with collections, and with what is weak only in part.
using System.Collections.Immutable;
using System.ComponentModel;
using System.Runtime.CompilerServices;
using System.Xml.Linq;

namespace Services;

class WeakReferenceList : Mistake {
    readonly List<WeakReference<Order>> _seen = new();

    public override void Step(int step) {
        if (IsFixed && _seen.Count >= 300) _seen.RemoveRange(0, 100);
        _seen.Add(new(new Order()));
    }
}

class WeakTableValues : Mistake {
    static readonly ConditionalWeakTable<object, List<Order>> History = new();
    readonly object _tenant = new();

    public override void Step(int step) {
        var orders = History.GetOrCreateValue(_tenant);
        if (IsFixed) orders.Clear();
        orders.Add(new Order());
    }
}

class AppendedStream : Mistake {
    readonly MemoryStream _received = new();

    public override void Step(int step) {
        if (IsFixed) _received.SetLength(0);
        _received.Write(new Order().Lines);
    }
}

class Observers : Mistake {
    class Subject {
        public ImmutableArray<IObserver<int>> Observers = ImmutableArray<IObserver<int>>.Empty;
    }

    class Widget : IObserver<int> {
        readonly int[] _points = new int[100];

        public void OnNext(int value) => _points[0] = value;
        public void OnCompleted() { }
        public void OnError(Exception error) { }
    }

    readonly Subject _prices = new();

    public override void Step(int step) {
        var widget = new Widget();
        _prices.Observers = _prices.Observers.Add(widget);
        if (IsFixed) _prices.Observers = _prices.Observers.Remove(widget);
    }
}

class KeyWithoutEquality : Mistake {
    class Query {
        public int Page;
    }

    readonly Dictionary<object, string> _results = new();

    public override void Step(int step) {
        var query = new Query { Page = step % 10 };
        _results.TryAdd(IsFixed ? query.Page : query, new string('x', 200));
    }
}

class DeferredQueries : Mistake {
    IEnumerable<int> _open = Array.Empty<int>();

    public override void Step(int step) {
        _open = _open.Concat(new[] { step }).Where(id => id > step - 10);
        if (IsFixed) _open = _open.ToList();
    }
}

class WrappedHandlers : Mistake {
    Func<int, int> _pipeline = value => value;

    public override void Step(int step) {
        Func<int, int> next = IsFixed ? Math.Abs : _pipeline;
        _pipeline = value => next(value) + step;
    }
}

class GrowingDocument : Mistake {
    readonly XElement _audit = new("audit");

    public override void Step(int step) {
        if (IsFixed) _audit.RemoveAll();
        _audit.Add(new XElement("entry", new XAttribute("number", step), $"message {step}"));
    }
}

class TrackedRows : Mistake {
    readonly System.Data.DataTable _log = new() { Columns = { "text" } };

    public override void Step(int step) {
        if (IsFixed) _log.Clear();
        _log.Rows.Add($"message {step}".PadRight(100));
    }
}

class ChangeHandlers : Mistake {
    class Model {
        public int Total { get; set; }
    }

    public override void Step(int step) {
        var model = new Model();
        var total = TypeDescriptor.GetProperties(model)[nameof(Model.Total)];
        EventHandler handler = (_, _) => model.Total++;
        total.AddValueChanged(model, handler);
        if (IsFixed) total.RemoveValueChanged(model, handler);
    }
}

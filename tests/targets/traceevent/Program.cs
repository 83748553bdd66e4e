// traceevent count FILE...   the events of each .nettrace by provider and id, and the seconds that reading took
// traceevent list FILE...    each event, with its fields
// Prints a JSON array with an object for each file.
using System.Diagnostics;
using System.Text.Json;
using Microsoft.Diagnostics.Tracing;

Console.WriteLine(JsonSerializer.Serialize(args[1..].Select(args[0] == "count" ? Count : (Func<string, object>)List)));

static object Count(string file)
{
    var clock = Stopwatch.StartNew();
    var rows = new Dictionary<(Guid, TraceEventID), Row>();
    Row last = null;
    using var source = new EventPipeEventSource(file);
    source.AllEvents += e =>
    {
        if ((last?.id != (int)e.ID || last.Guid != e.ProviderGuid) && !rows.TryGetValue((e.ProviderGuid, e.ID), out last))
            rows[(e.ProviderGuid, e.ID)] = last = new Row { Guid = e.ProviderGuid, id = (int)e.ID };
        last.count++;
    };
    source.Process();
    double seconds = clock.Elapsed.TotalSeconds;
    return new { seconds, events = rows.Values.Sum(row => row.count), lost = source.EventsLost, rows = rows.Values };
}

static object List(string file)
{
    var events = new List<object>();
    using var source = new EventPipeEventSource(file);
    source.Dynamic.All += e => events.Add(new
    {
        provider = e.ProviderName,
        id = (int)e.ID,
        thread = e.ThreadID,
        milliseconds = e.TimeStampRelativeMSec,
        fields = e.PayloadNames.Select((name, i) => string.Join(" ", Leaves(name, e.PayloadValue(i)))).ToArray(),
    });
    source.Process();
    return new { lost = source.EventsLost, pointer_size = source.PointerSize, events };
}

static IEnumerable<string> Leaves(string name, object value) => value switch
{
    IDictionary<string, object> members => members.SelectMany(member => Leaves(member.Key, member.Value)),
    char[] text => [$"{name}=\"{new string(text)}\""],
    Array items => items.Cast<object>().SelectMany(item => Leaves(name, item)),
    string or Guid or char => [$"{name}=\"{value}\""],
    _ => [$"{name}={value}"],
};

class Row
{
    public Guid Guid;
    public int id { get; init; }
    public long count { get; set; }
}

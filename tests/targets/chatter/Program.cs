// Writes events of the provider "Chatter". It takes one command a line, and answers each with "done":
//   ticks COUNT THREADS   that many small events in all, from so many threads at once
//   typed                 one event of each shape, with known values
//   enabled               answers instead with the arguments of the session that listens, or "no"
using System.Diagnostics.Tracing;

_ = Chatter.Log;
Console.WriteLine($"ready {Environment.ProcessId}");
while (Console.ReadLine()?.Split(' ') is { } words)
{
    if (words[0] == "ticks")
        WriteTicks(int.Parse(words[1]), int.Parse(words[2]));
    else if (words[0] == "typed")
        WriteTyped();
    Console.WriteLine(words[0] != "enabled" ? "done" : Chatter.Log.IsEnabled() && Chatter.Log.Arguments != null ? $"yes {Chatter.Log.Arguments}" : "no");
}

static void WriteTicks(int count, int threadCount)
{
    var threads = Enumerable.Range(0, threadCount).Select(number => new Thread(() =>
    {
        for (int i = number; i < count; i += threadCount)
            Chatter.Log.Tick(i);
    })).ToList();
    threads.ForEach(thread => thread.Start());
    threads.ForEach(thread => thread.Join());
}

static void WriteTyped()
{
    Chatter.Log.Mixed("caf\u00e9 \U0001F600", -5, ulong.MaxValue, 0.25, true, new Guid("01020304-0506-0708-090a-0b0c0d0e0f10"));
    Chatter.Log.Write("Nested", new { Outer = new { Inner = 7, Text = "deep" }, After = 1.5f });
    Chatter.Log.Write("Numbers", new { Items = new[] { 1, 2, 3 }, Last = "end" });
    Chatter.Log.Write("Flags", new { First = true, Second = false, Last = 9 });
}

[EventSource(Name = "Chatter")]
sealed class Chatter : EventSource
{
    public static readonly Chatter Log = new();

    public volatile string Arguments;

    [Event(1)]
    public void Tick(int number) => WriteEvent(1, number);

    [Event(2)]
    public void Mixed(string text, short small, ulong large, double real, bool flag, Guid id) =>
        WriteEvent(2, text, small, large, real, flag, id);

    protected override void OnEventCommand(EventCommandEventArgs command)
    {
        if (command.Command == EventCommand.Enable)
            Arguments = string.Join(";", command.Arguments.Select(pair => $"{pair.Key}={Uri.EscapeDataString(pair.Value)}"));
    }
}

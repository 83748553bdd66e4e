// longlist [N]: holds a singly linked list of N nodes (ten million by default) whose last node holds a Tail.
// Prints "ready PID N", and exits when standard input closes.
namespace LongList;

class Node { public object Next; }
class Tail { }

static class Program
{
    static object head;

    static void Main(string[] args)
    {
        int count = args.Length > 0 ? int.Parse(args[0]) : 10_000_000;
        var builder = new Thread(() =>
        {
            head = new Tail();
            for (int i = 0; i < count; i++) head = new Node { Next = head };
        });
        builder.Start();
        builder.Join();
        Console.WriteLine($"ready {Environment.ProcessId} {count}");
        Console.In.ReadToEnd();
    }
}

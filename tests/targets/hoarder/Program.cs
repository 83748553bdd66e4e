// hoarder [leak] [deaf] [chatty]: prints "ready PID", and exits when standard input closes, or else after two minutes.
//   leak    keeps 2 MB of arrays a second, in Hoard.Keep
//   deaf    never reads its input
//   chatty  prints "line N ends" ten times a second, in two writes
// Commands: "grow MIB" keeps that much more and prints "grown"; "exit CODE"; anything else is printed after "got ".
namespace Hoarder;

static class Hoard
{
    static readonly List<byte[]> kept = new();

    [System.Runtime.CompilerServices.MethodImpl(System.Runtime.CompilerServices.MethodImplOptions.NoInlining)]
    public static void Keep(int kibibytes)
    {
        for (int i = 0; i < kibibytes; i++)
        {
            var block = new byte[1000];
            Array.Fill(block, (byte)1);
            lock (kept) kept.Add(block);
        }
    }
}

static class Program
{
    static void Repeat(int milliseconds, Action action) =>
        new Thread(() =>
        {
            for (;;)
            {
                Thread.Sleep(milliseconds);
                action();
            }
        }) { IsBackground = true }.Start();

    static int Main(string[] args)
    {
        Repeat(120_000, () => Environment.Exit(99));
        Console.WriteLine($"ready {Environment.ProcessId}");
        if (args.Contains("leak")) Repeat(20, () => Hoard.Keep(40));
        int halves = 0;
        if (args.Contains("chatty"))
            Repeat(50, () => Console.Write(halves++ % 2 == 0 ? $"line {halves / 2} " : "ends\n"));
        if (args.Contains("deaf")) Thread.Sleep(Timeout.Infinite);
        while (Console.ReadLine() is string line)
        {
            var words = line.Split(' ');
            if (words[0] == "exit") return int.Parse(words[1]);
            if (words[0] == "grow") Hoard.Keep(int.Parse(words[1]) * 1024);
            Console.WriteLine(words[0] == "grow" ? "grown" : $"got {line}");
        }
        return 0;
    }
}

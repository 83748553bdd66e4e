// Allocates small and large objects on four threads, or CHURN_THREADS, so that a snapshot meets every phase of the GC.
// Prints "ready PID HELD_BY_STATIC HELD_BY_STACK", the numbers of objects of those types that are reachable at every
// instant. No more of them are ever made. Answers any line with "rounds N" once every thread has made progress.
// With an argument it runs Dangling instead.
using System.Runtime.CompilerServices;

namespace Churn;

class HeldByStatic { public object Payload; }
class HeldByStack { public HeldByStack Next; public object Payload; }
class Passing { public Passing Next; public object Payload; }
struct Entry { public long Key; public object Value; }

static class Program
{
    const int PerThread = 1000, InStatic = 20_000;
    static readonly int Threads = int.Parse(Environment.GetEnvironmentVariable("CHURN_THREADS") ?? "4");
    static readonly HeldByStatic[] Marked = Enumerable.Range(0, InStatic).Select(_ => new HeldByStatic()).ToArray();
    static readonly long[] Rounds = new long[Threads];
    static readonly CountdownEvent Started = new(Threads);

    static void Main(string[] args)
    {
        if (args.Length > 0) Dangling.Run(args[0]);
        GC.KeepAlive(Marked);
        for (int i = 0; i < Threads; i++)
        {
            int index = i;
            new Thread(() => Work(index)) { IsBackground = true }.Start();
        }
        Started.Wait();
        Console.WriteLine($"ready {Environment.ProcessId} {InStatic} {Threads * PerThread}");

        while (Console.ReadLine() != null)
        {
            for (int i = 0; i < Threads; i++)
            {
                long before = Volatile.Read(ref Rounds[i]);
                while (Volatile.Read(ref Rounds[i]) == before) Thread.Sleep(1);
            }
            Console.WriteLine($"rounds {Rounds.Sum()}");
        }
    }

    // Optimised from the start, so that the list lives in a register or one stack slot.
    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    static void Work(int index)
    {
        HeldByStack mine = null;
        for (int i = 0; i < PerThread; i++) mine = new HeldByStack { Next = mine };
        Started.Signal();

        var random = new Random(index);
        while (true)
        {
            Passing chain = null;
            for (HeldByStack node = mine; node != null; node = node.Next)
            {
                chain = new Passing { Next = chain, Payload = Small(random) };
                if (random.Next(50) == 0) node.Payload = Small(random);
            }

            // Old objects that point at young ones make the GC promote, compact and run in the background.
            Marked[random.Next(InStatic)].Payload = Small(random);
            if (random.Next(4) == 0) Marked[random.Next(16)].Payload = Large(random, chain);
            Rounds[index]++;
        }
    }

    static object Small(Random random) => random.Next(4) switch
    {
        0 => new byte[random.Next(300)],
        1 => new string('c', random.Next(1, 60)),
        2 => new Entry[] { new() { Value = new object() }, default },
        _ => new List<int> { 1 },
    };

    static object Large(Random random, Passing chain)
    {
        if (random.Next(2) == 0) return new byte[random.Next(90_000, 400_000)];
        var array = new object[random.Next(12_000, 30_000)];
        array[^1] = chain;
        return array;
    }
}

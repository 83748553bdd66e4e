// batch STEP...: does the steps in turn and ends.
//   keep N     keeps N records of about 1 KB in a static field
//   load N     keeps as many in a local variable, until "drop" or the end
//   litter N   makes as many and keeps none
//   sleep MS, wait (prints "ready PID" and reads a line), exit CODE
using System.Runtime.CompilerServices;

namespace Batch;

class Record {
    public readonly byte[] Body = new byte[1000]; // line: body

    [MethodImpl(MethodImplOptions.NoInlining)]
    public Record() => Array.Fill(Body, (byte)1);
}

static class Program {
    static readonly List<Record> Kept = new();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Fill(List<Record> records, int count) {
        for (int index = 0; index < count; index++) {
            var record = new Record();
            records?.Add(record);
        }
    }

    static int Main(string[] args) {
        var loaded = new List<Record>();
        for (int at = 0; at < args.Length; at++) {
            switch (args[at]) {
            case "keep": Fill(Kept, int.Parse(args[++at])); break;
            case "load": Fill(loaded, int.Parse(args[++at])); break;
            case "litter": Fill(null, int.Parse(args[++at])); break;
            case "drop": loaded.Clear(); break;
            case "sleep": Thread.Sleep(int.Parse(args[++at])); break;
            case "exit": return int.Parse(args[++at]);
            case "wait":
                Console.WriteLine($"ready {Environment.ProcessId}");
                Console.ReadLine();
                break;
            default: throw new InvalidOperationException(args[at]);
            }
        }
        GC.KeepAlive(loaded);
        return 0;
    }
}

// waste MECHANISM...
// Sets up each mechanism of Mechanisms.cs and prints "ready PID". It then runs them beside the decoys of Pace.cs.
namespace Waste;

static class Program {
    static void Main(string[] args) {
        Action[] steps = args.Select(Mechanisms.Start).OfType<Action>().ToArray();
        Decoys.Pace.Run(100, _ => Array.ForEach(steps, step => step()));
    }
}

// services MISTAKE [fixed] [audit]
// Makes one of the mistakes of real services 100 times a second, beside the decoys of Pace.cs, and prints "ready PID".
// With "fixed" it does the same work without the mistake. Each is a class of this project, whose name is the argument.
// With "audit" it needs no profiler: it takes 2,000 steps three times, and after each prints what full GCs have left.
using System.Reflection;
using Services;

var mistake = (Mistake)Activator.CreateInstance(Assembly.GetExecutingAssembly().GetType($"Services.{args[0]}", true));
mistake.IsFixed = args.Contains("fixed");
mistake.Start();
if (args.Contains("audit")) Audit.Run(mistake);
else Decoys.Pace.Run(100, mistake.Step);

namespace Services {
    abstract class Mistake {
        public bool IsFixed;

        public virtual void Start() { }

        public abstract void Step(int step);

        protected void Finish(IDisposable resource) {
            if (IsFixed) resource.Dispose();
        }
    }

    static class Audit {
        const int Steps = 2000;

        public static void Run(Mistake mistake) {
            for (int step = 0; step < 3 * Steps;) {
                mistake.Step(step++);
                if (step % 100 == 0) Thread.Sleep(20);
                if (step % Steps > 0) continue;
                Thread.Sleep(1500); // for what expires or times out
                for (int round = 0; round < 4; round++) {
                    GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
                    GC.WaitForPendingFinalizers();
                }
                long live = GC.GetTotalMemory(true);
                long outside = Environment.WorkingSet - GC.GetGCMemoryInfo().TotalCommittedBytes;
                int threads = Directory.GetDirectories("/proc/self/task").Length;
                Console.WriteLine($"live {live} outside {outside} threads {threads}");
            }
        }
    }

    class Order {
        public readonly byte[] Lines = new byte[600];
    }
}

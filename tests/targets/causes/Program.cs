// causes MECHANISM [ARGUMENT]
// Takes memory in a way that no growing holder explains, beside the decoys of Pace.cs, and prints "ready PID". For the
// line "trim" it calls malloc_trim, and for "collect" it collects, compacts and finalizes; then it prints "done".
//   deflate, images, handles                 drops objects that own native memory; with "disposed" it disposes them first
//   images COUNT                             drops that many at once
//   arena-ends, arena-gaps                   a burst of malloc on many threads, of large or of small blocks, all freed
//   array-pool, own-pool, kestrel            a burst that fills a pool
//   large-gaps, old-gaps, pins, pinned-heap  survivors, or pinned objects, among others that have died
//   garbage MIB                              drops that much, which has reached the oldest generation
//   churn MIB                                allocates that much short-lived garbage, and collects it
//   tmpfs FOLDER                             writes files
//   idle                                     nothing
// A comment "line: X" marks a line that the tests look up.
using System.Buffers;
using System.Runtime;
using Causes;
using Decoys;

string argument = args.ElementAtOrDefault(1);
bool disposes = argument == "disposed";
Action<int> work = args[0] switch {
    "deflate" => _ => Owners.Compress(disposes),
    "images" when int.TryParse(argument, out int count) => Once(() => {
        for (int i = 0; i < count; i++) Owners.Draw(disposes: false);
    }),
    "images" => _ => Owners.Draw(disposes),
    "handles" => _ => Owners.Open(disposes),
    "arena-ends" => Once(() => Arenas.Burst(Arenas.LargeBlocks)),
    "arena-gaps" => Once(() => Arenas.Burst(Arenas.SmallBlocks)),
    "array-pool" => Once(() => Pools.RentArrays(ArrayPool<byte>.Shared)),
    "own-pool" => Once(() => Pools.RentArrays(Pools.Own)),
    "kestrel" => Once(Pools.UploadToKestrel),
    "large-gaps" => Once(Gaps.KeepSomeLargeBuffers),
    "old-gaps" => Once(() => Gaps.KeepSomeRows(pinned: false)),
    "pinned-heap" => Once(() => Gaps.KeepSomeRows(pinned: true)),
    "pins" => Once(Gaps.PinSmallBuffers),
    "garbage" => Once(() => Garbage.DropOld(int.Parse(argument))),
    "churn" => Once(() => Garbage.Churn(int.Parse(argument))),
    "tmpfs" => step => File.WriteAllBytes(Path.Combine(argument, $"export-{step}"), new byte[80_000]),
    "idle" => _ => { },
    _ => throw new ArgumentException(args[0]),
};
new Thread(Obey) { IsBackground = true }.Start();
Pace.Run(40, work);

static Action<int> Once(Action action) => step => {
    if (step == 0) action();
};

static void Obey() {
    while (Console.ReadLine() is string line) {
        if (line == "trim") {
            Libc.malloc_trim(0);
        } else {
            GCSettings.LargeObjectHeapCompactionMode = GCLargeObjectHeapCompactionMode.CompactOnce;
            GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
            GC.WaitForPendingFinalizers();
        }
        Console.WriteLine("done");
    }
}

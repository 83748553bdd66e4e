// footprint
// Prints "ready PID", then for each line "KIND MIB" takes that much memory of that kind and prints "done". For the
// lines "mallinfo" and "limit" it prints what glibc and the GC say of themselves.
using System.IO.MemoryMappedFiles;
using System.Runtime.InteropServices;

var kept = new List<object>();
Console.WriteLine($"ready {Environment.ProcessId}");
while (Console.ReadLine()?.Split(' ') is string[] words) {
    int size = words.Length > 1 ? int.Parse(words[1]) << 20 : 0;
    Console.WriteLine(Take(words[0], size) ?? "done");
}

string Take(string kind, int size) {
    switch (kind) {
    case "live": kept.Add(Filled(size)); break;
    case "dead": OnThread(() => Filled(size)); break;
    case "untouched": kept.Add(GC.AllocateUninitializedArray<byte>(size, pinned: true)); break;
    case "malloc": Libc.memset(Libc.malloc(size), 1, size); break;
    case "fragments": OnThread(() => Fragment(size, 8192)); break;
    case "crumbs": Fragment(size, 96); break;
    case "mmap": Libc.memset(Libc.mmap(0, size, 3, 0x22, -1, 0), 1, size); break;
    case "read": Libc.memchr(Libc.mmap(0, size, 3, 0x22, -1, 0), 1, size); break;
    case "file": MapFile(size); break;
    case "stack": OnThread(() => Descend(size)); break;
    case "mallinfo": return $"{Libc.mallinfo2().Arenas} {Libc.mallinfo2().Free}";
    case "limit": return $"{GC.GetGCMemoryInfo().TotalAvailableMemoryBytes}";
    default: throw new ArgumentException(kind);
    }
    return null;
}

static byte[] Filled(int size) {
    var bytes = new byte[size];
    Array.Fill(bytes, (byte)1);
    return bytes;
}

// The thread stays, with its stack and its arena.
static void OnThread(Action action) {
    using var done = new ManualResetEventSlim();
    new Thread(() => {
        action();
        done.Set();
        Thread.Sleep(Timeout.Infinite);
    }, 64 << 20) { IsBackground = true }.Start();
    done.Wait();
}

// Frees SIZE bytes in blocks that lie between as many that stay.
static void Fragment(int size, int block) {
    var blocks = new nint[size / block * 2];
    for (int i = 0; i < blocks.Length; i++) blocks[i] = Libc.memset(Libc.malloc(block - 8), 1, block - 8);
    for (int i = 0; i < blocks.Length; i += 2) Libc.free(blocks[i]);
}

static void Descend(int size) {
    Span<byte> frame = stackalloc byte[size];
    frame.Fill(1);
}

void MapFile(int size) {
    string path = Path.Combine(Path.GetTempPath(), "footprint.data");
    File.WriteAllBytes(path, Array.Empty<byte>());
    var view = MemoryMappedFile.CreateFromFile(path, FileMode.Open, null, size).CreateViewAccessor();
    Libc.memset(view.SafeMemoryMappedViewHandle.DangerousGetHandle(), 1, size);
    kept.Add(view);
}

static class Libc {
    [StructLayout(LayoutKind.Explicit, Size = 80)]
    public struct MallocInfo {
        [FieldOffset(0)] public long Arenas;
        [FieldOffset(64)] public long Free;
    }

    [DllImport("libc")] public static extern nint malloc(nint size);
    [DllImport("libc")] public static extern void free(nint block);
    [DllImport("libc")] public static extern nint memset(nint start, int value, nint size);
    [DllImport("libc")] public static extern nint memchr(nint start, int value, nint size);
    [DllImport("libc")] public static extern nint mmap(nint at, nint size, int access, int flags, int fd, nint offset);
    [DllImport("libc")] public static extern MallocInfo mallinfo2();
}

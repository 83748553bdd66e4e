using System.IO.Compression;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using Microsoft.Win32.SafeHandles;

namespace Causes;

static class Libc {
    [DllImport("libc")] public static extern IntPtr malloc(nint size);
    [DllImport("libc", EntryPoint = "malloc")] public static extern BlockHandle OpenBlock(nint size);
    [DllImport("libc")] public static extern void free(IntPtr block);
    [DllImport("libc")] public static extern IntPtr memset(IntPtr block, int value, nint size);
    [DllImport("libc")] public static extern int malloc_trim(nint pad);
}

sealed class BlockHandle : SafeHandleZeroOrMinusOneIsInvalid {
    public BlockHandle() : base(ownsHandle: true) { }

    protected override bool ReleaseHandle() {
        Libc.free(handle);
        return true;
    }
}

// It keeps its pointer when it is disposed, as careless code does.
sealed class Image : IDisposable {
    readonly IntPtr _pixels;

    [MethodImpl(MethodImplOptions.NoInlining)]
    public Image(int size) => _pixels = Libc.memset(Libc.malloc(size), 1, size);

    ~Image() => Libc.free(_pixels);

    public void Dispose() {
        Libc.free(_pixels);
        GC.SuppressFinalize(this);
    }
}

static class Owners {
    const int Size = 200_000;
    static readonly byte[] Message = new byte[2000];

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Compress(bool disposes) {
        var stream = new DeflateStream(Stream.Null, CompressionLevel.Optimal); // line: deflate
        stream.Write(Message);
        stream.Flush();
        if (disposes) stream.Dispose();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Draw(bool disposes) {
        var image = new Image(Size); // line: images
        if (disposes) image.Dispose();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Open(bool disposes) {
        BlockHandle block = Libc.OpenBlock(Size); // line: handles
        Libc.memset(block.DangerousGetHandle(), 1, Size);
        if (disposes) block.Dispose();
    }
}

static class Arenas {
    const int Threads = 12, Each = 6 << 20;

    // The threads take turns, so that one arena would do. They stay, as those of a pool do.
    public static void Burst(Action work) {
        using var done = new SemaphoreSlim(0);
        for (int i = 0; i < Threads; i++) {
            new Thread(() => {
                work();
                done.Release();
                Thread.Sleep(Timeout.Infinite);
            }) { IsBackground = true }.Start();
            done.Wait();
        }
    }

    // The first block has a mapping of its own. Freeing it raises glibc's thresholds, and the second is kept.
    public static void LargeBlocks() {
        for (int i = 0; i < 2; i++) Libc.free(Libc.memset(Libc.malloc(Each), 1, Each));
    }

    // The small blocks go to the thread's cache when they are freed, so the arena cannot shrink past them.
    public static void SmallBlocks() {
        const int Size = 8192;
        var blocks = Enumerable.Range(0, Each / Size).Select(_ => Libc.memset(Libc.malloc(Size), 1, Size)).ToList();
        blocks.AddRange(Enumerable.Range(0, 200).Select(_ => Libc.malloc(1000)));
        blocks.Reverse();
        blocks.ForEach(Libc.free);
    }
}

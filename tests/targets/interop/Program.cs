// interop: gets native memory from C#. It finds libcalls.so and libimages.so of ../native through LD_LIBRARY_PATH.
// Prints "ready PID". Then each line of input names a method below, which it calls, and is answered by "done".
using System.Diagnostics;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Interop;

static class Program
{
    const int MiB = 1 << 20;

    [DllImport("libc")] static extern IntPtr malloc(nint size);
    [DllImport("libc")] static extern void free(IntPtr memory);
    [DllImport("libc")] static extern IntPtr mmap(IntPtr address, nint size, int protection, int flags, int fd, nint offset);
    [DllImport("calls")] static extern void call_malloc_family();
    [DllImport("calls")] static extern void call_mmap_family();
    [DllImport("calls")] static extern void call_plugin(nint bytes);
    [DllImport("images")] static extern IntPtr images_decode(nint bytes);
    [DllImport("images")] static extern void images_remember(nint bytes);

    static readonly List<object> kept = new();

    static void MallocFamily() { call_malloc_family(); kept.Add(null); } // line: MallocFamily

    static void MmapFamily() { call_mmap_family(); kept.Add(null); } // line: MmapFamily

    static void LibcMalloc() => kept.Add(malloc(24 * MiB)); // line: LibcMalloc

    static void LibcMallocAndFree() { free(malloc(25 * MiB)); kept.Add(null); }

    static void LibcMmap() => Marshal.WriteByte(Keep(mmap(IntPtr.Zero, MiB, 3, 0x22, -1, 0)), 1); // line: LibcMmap

    static void HGlobal() => kept.Add(Marshal.AllocHGlobal(26 * MiB)); // line: HGlobal

    static void Gallery() => kept.Add(Thumbnail()); // line: Gallery

    [MethodImpl(MethodImplOptions.NoInlining)]
    static IntPtr Thumbnail() => Keep(images_decode(27 * MiB)); // line: Thumbnail

    static void Remember() { images_remember(28 * MiB); kept.Add(null); } // line: Remember

    static void LoadPlugin() => call_plugin(0);

    static void UsePlugin() => call_plugin(29 * MiB);

    // Loads the library and binds its import, so that both can happen before an attach.
    static void Bind() => images_decode(4);

    static void Managed()
    {
        for (int i = 0; i < 300; i++) kept.Add(new byte[100_000]);
    }

    static void Unruly()
    {
        Parallel.For(0, 20, _ =>
        {
            using var child = Process.Start("true");
            var thread = new Thread(() => free(malloc(MiB)));
            thread.Start();
            NativeLibrary.Free(NativeLibrary.Load("libimages.so"));
            thread.Join();
            child.WaitForExit();
            if (child.ExitCode != 0) throw new InvalidOperationException($"a child exited with {child.ExitCode}");
        });
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static IntPtr Keep(IntPtr memory)
    {
        kept.Add(memory);
        return memory;
    }

    static Action Find(string name) =>
        typeof(Program).GetMethod(name, BindingFlags.Static | BindingFlags.NonPublic).CreateDelegate<Action>();

    static void Main()
    {
        Console.WriteLine($"ready {Environment.ProcessId}");
        // One line, since .NET 6 optimises a method with a loop at once, and then gives the call the loop's line.
        while (Console.ReadLine() is string name) { Find(name)(); Console.WriteLine("done"); } // line: Main
    }
}

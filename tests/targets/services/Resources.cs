// Mistakes with handles, native memory and generated code.
using System.Buffers;
using System.IO.MemoryMappedFiles;
using System.Linq.Expressions;
using System.Runtime.InteropServices;
using System.Text.Json;
using System.Text.RegularExpressions;

namespace Services;

class UnfreedHandles : Mistake {
    public override void Step(int step) {
        var handle = GCHandle.Alloc(new Order());
        if (IsFixed) handle.Free();
    }
}

class PinnedMemory : Mistake {
    public override void Step(int step) => Finish(new byte[2000].AsMemory().Pin());
}

class NativeStrings : Mistake {
    readonly string _query = new('q', 4000);

    public override void Step(int step) {
        IntPtr text = Marshal.StringToHGlobalAnsi(_query);
        if (IsFixed) Marshal.FreeHGlobal(text);
    }
}

// A pointer that is not released keeps the view mapped, whatever is disposed or finalized.
class MappedViews : Mistake {
    public override void Step(int step) {
        if (step % 5 > 0) return;
        using var file = MemoryMappedFile.CreateNew(null, 65536);
        using var view = file.CreateViewAccessor();
        bool isHeld = false;
        view.SafeMemoryMappedViewHandle.DangerousAddRef(ref isHeld);
        view.WriteArray(0, new byte[65536], 0, 65536);
        if (IsFixed) view.SafeMemoryMappedViewHandle.DangerousRelease();
    }
}

// A user may have only 128 inotify instances, so it makes at most 40.
class Watchers : Mistake {
    public override void Step(int step) {
        if (step % 100 > 0 || step >= 4000) return;
        var order = new Order();
        var watcher = new FileSystemWatcher(AppContext.BaseDirectory) { InternalBufferSize = 65536 };
        watcher.Changed += (_, _) => GC.KeepAlive((order, watcher));
        watcher.EnableRaisingEvents = true;
        Open.Add(watcher);
        if (!IsFixed) return;
        watcher.Dispose();
        Open.Remove(watcher);
    }

    static readonly HashSet<FileSystemWatcher> Open = new();
}

class CompiledExpressions : Mistake {
    readonly Dictionary<Expression, Func<int, bool>> _compiled = new();

    public override void Step(int step) {
        if (step % 4 > 0) return;
        Expression<Func<int, bool>> filter = total => total > step;
        Func<int, bool> compiled = filter.Compile();
        if (!IsFixed) _compiled.TryAdd(filter, compiled);
        compiled(step);
    }
}

class RegexCache : Mistake {
    public override void Start() => Regex.CacheSize = IsFixed ? 15 : int.MaxValue;

    public override void Step(int step) {
        if (step % 4 == 0) Regex.IsMatch("user 1", $@"^user\s+{step}$", RegexOptions.Compiled);
    }
}

// Wasteful, but no leak: the garbage is collected.
class OptionsPerCall : Mistake {
    static readonly JsonSerializerOptions Shared = new() { WriteIndented = true };

    public override void Step(int step) {
        if (step % 4 == 0) JsonSerializer.Serialize(new { step }, IsFixed ? Shared : new() { WriteIndented = true });
    }
}

// The same: an array that is not returned is collected.
class UnreturnedArrays : Mistake {
    public override void Step(int step) {
        byte[] buffer = ArrayPool<byte>.Shared.Rent(16_000);
        if (IsFixed) ArrayPool<byte>.Shared.Return(buffer);
    }
}

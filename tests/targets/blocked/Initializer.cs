using System.Runtime.CompilerServices;

namespace Blocked;

static class Initializer {
    static readonly object Gate = new();

    static class Settings {
        static Settings() {
            lock (Gate) { }
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        public static void Use() { }
    }

    public static void Start() {
        var go = new ManualResetEventSlim();
        Threads.Start("holder", () => { lock (Gate) { go.Wait(); Call(); } });
        Threads.Start("constructor", Call);
        go.Set();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Call() {
        int count = 0;
        Forward(ref count, null, 0, default);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Forward(ref int count, long[] sizes, byte flags, Guid id) {
        Settings.Use();
        count++;
    }
}

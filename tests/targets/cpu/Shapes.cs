using System.Reflection.Emit;
using System.Runtime.CompilerServices;

namespace Cpu;

// Each method is called once, so where it was precompiled it stays so. "line: NAME" marks where its thread sleeps.
// The statements around each mark make a line that is off by one show.
static class Shapes {
    const MethodImplOptions Kept = MethodImplOptions.NoInlining;
    static readonly CountdownEvent Asleep = new(1);
    static volatile int _steps;

    public static void Start() {
        Action[] all = {
            Plain, InCatch, WithLocalFunction, Generic<string>, new Box<Coin>().Open, () => new Slow(),
            () => Awaiting().Wait(), () => Yielding().ToList(), WithLambda(), Emitted(),
        };
        Asleep.AddCount(all.Length);
        foreach (Action action in all) new Thread(action.Invoke) { IsBackground = true }.Start();
        Asleep.Signal();
        Asleep.Wait();
    }

    [MethodImpl(Kept)]
    public static void Rest() {
        Asleep.Signal();
        Thread.Sleep(Timeout.Infinite);
        _steps++;
    }

    [MethodImpl(Kept)]
    static void Plain() {
        _steps++;
        Rest(); // line: Plain
        _steps++;
    }

    [MethodImpl(Kept)]
    static void InCatch() {
        try {
            // The runtime's sampler leaves out a handler's frame and reports this throw. The callee tells the line.
            throw new InvalidOperationException(); // line: Thrown
        } catch (InvalidOperationException) {
            _steps++;
            Rest(); // line: InCatch
            _steps++;
        }
    }

    static void WithLocalFunction() {
        Inner();

        [MethodImpl(Kept)]
        static void Inner() {
            _steps++;
            Rest(); // line: Inner
            _steps++;
        }
    }

    [MethodImpl(Kept)]
    static void Generic<T>() {
        _steps += typeof(T).Name.Length;
        Rest(); // line: Generic
        _steps++;
    }

    static async Task Awaiting() {
        await Task.Yield();
        _steps++;
        Rest(); // line: Awaiting
        _steps++;
    }

    static IEnumerable<int> Yielding() {
        yield return _steps++;
        _steps++;
        Rest(); // line: Yielding
        yield return _steps++;
    }

    static Action WithLambda() => () => {
        _steps++;
        Rest(); // line: WithLambda
        _steps++;
    };

    static Action Emitted() {
        var method = new DynamicMethod("MadeAtRunTime", null, null, typeof(Shapes));
        ILGenerator il = method.GetILGenerator();
        il.Emit(OpCodes.Call, typeof(Shapes).GetMethod(nameof(Rest)));
        il.Emit(OpCodes.Call, typeof(Shapes).GetMethod(nameof(Rest)));
        il.Emit(OpCodes.Ret);
        return method.CreateDelegate<Action>();
    }

    struct Coin { }

    class Box<T> {
        [MethodImpl(Kept)]
        public void Open() {
            _steps++;
            Rest(); // line: Open
            _steps++;
        }
    }

    class Slow {
        [MethodImpl(Kept)]
        public Slow() {
            _steps++;
            Rest(); // line: Slow
            _steps++;
        }
    }
}

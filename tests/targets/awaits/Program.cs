// Suspends async methods of many shapes at each of their awaits, and prints where it really was:
// the state machine's token, its <>1__state, the line and the file.
using System.Reflection;
using System.Runtime.CompilerServices;

static class Program
{
    static readonly Queue<Action> Suspended = new();

    static void Main()
    {
        Task[] all = { Loops(), Handlers(), Consume(), Generic<string>(), Many(), Lambda(), Elsewhere() };
        while (Suspended.TryDequeue(out Action resume))
            resume();
        Task.WaitAll(all);
    }

    static async Task Loops()
    {
        // The condition is written first and compiled last.
        for (int i = 0;
            i < await Pause();
            i += await Pause())
        {
            await Pause();
        }
    }

    static async Task Handlers()
    {
        try
        {
            await Pause();
            throw new InvalidOperationException();
        }
        catch (InvalidOperationException)
        {
            await Pause();
        }
        finally
        {
            await Pause();
        }
    }

    static async IAsyncEnumerable<int> Produce()
    {
        yield return await Pause();
        yield return 2;
        yield return await Pause();
    }

    static async Task Consume()
    {
        await foreach (int item in Produce())
            await Pause();
    }

    static async Task Generic<T>()
    {
#pragma warning disable CS0162 // the dead await uses up a state
        if (false)
            await Pause();
#pragma warning restore CS0162
        await Pause();
    }

    static Task Lambda() => new Func<Task>(async () =>
    {
        await Pause();
    })();

    // States above 8 are stored by another instruction.
    static async Task Many()
    {
        await Pause(); await Pause(); await Pause(); await Pause();
        await Pause(); await Pause(); await Pause(); await Pause();
        await Pause();
        await Pause();
        await Pause();
    }

    static async Task Elsewhere()
    {
        await Pause();
#line 70000 "/views/Ünïcode.cshtml"
        await Pause();
#line hidden
        Console.Out.Flush();
#line default
        await Pause();
    }

    static Awaiter Pause([CallerLineNumber] int line = 0, [CallerFilePath] string file = "") => new(line, file);

    record Awaiter(int Line, string File) : ICriticalNotifyCompletion
    {
        public Awaiter GetAwaiter() => this;
        public bool IsCompleted => false;
        public int GetResult() => 1;
        public void OnCompleted(Action resume) => throw new NotSupportedException();

        public void UnsafeOnCompleted(Action resume)
        {
            const BindingFlags Any = BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic;
            object machine = resume.Target.GetType().GetField("StateMachine", Any).GetValue(resume.Target);
            object state = machine.GetType().GetField("<>1__state", Any).GetValue(machine);
            Console.WriteLine($"{machine.GetType().MetadataToken} {state} {Line} {File}");
            Suspended.Enqueue(resume);
        }
    }
}

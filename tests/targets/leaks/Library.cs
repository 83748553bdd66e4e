// An Element in each kind of collection that heapwhy knows the insides of, each in a static of its own.
// Commands: "fill" adds to them all; "fields TYPE" prints the instance fields of a type of this runtime.
using System.Buffers;
using System.Collections;
using System.Collections.Concurrent;
using System.Collections.Immutable;
using System.Collections.ObjectModel;
using System.Reflection;
using System.Text;
using System.Threading.Channels;

namespace Leaks;

record Element(int Id) : IComparable<Element> {
    public int CompareTo(Element other) => Id.CompareTo(other.Id);

    public void Handle() { }
}

static class Library {
    const int Batch = 500;
    static readonly List<Element> List = new();
    static readonly Queue<Element> Queue = new();
    static readonly Stack<Element> Stack = new();
    static readonly PriorityQueue<Element, int> PriorityQueue = new();
    static readonly SortedList<int, Element> SortedList = new();
    static readonly Dictionary<int, Element> Dictionary = new();
    static readonly HashSet<Element> HashSet = new();
    static readonly LinkedList<Element> LinkedList = new();
    static readonly SortedDictionary<int, Element> SortedDictionary = new();
    static readonly SortedSet<Element> SortedSet = new();
    static readonly ObservableCollection<Element> Collection = new();
    static ReadOnlyCollection<Element> ReadOnlyCollection = new(new List<Element>());
    static readonly ArrayList ArrayList = new();
    static readonly System.Collections.Queue OldQueue = new();
    static readonly System.Collections.Stack OldStack = new();
    static readonly Hashtable Hashtable = new();
    static readonly ConcurrentDictionary<int, Element> ConcurrentDictionary = new();
    static readonly ConcurrentQueue<Element> ConcurrentQueue = new();
    static readonly ConcurrentStack<Element> ConcurrentStack = new();
    static readonly ConcurrentBag<Element> ConcurrentBag = new();
    static readonly BlockingCollection<Element> BlockingCollection = new();
    static readonly Channel<Element> Unbounded = Channel.CreateUnbounded<Element>();
    static readonly Channel<Element> SingleReader =
        Channel.CreateUnbounded<Element>(new UnboundedChannelOptions { SingleReader = true });
    static readonly Channel<Element> Bounded = Channel.CreateBounded<Element>(100 * Batch);
    static ImmutableList<Element> ImmutableList = ImmutableList<Element>.Empty;
    static ImmutableDictionary<int, Element> ImmutableDictionary = ImmutableDictionary<int, Element>.Empty;
    static ImmutableHashSet<Element> ImmutableHashSet = ImmutableHashSet<Element>.Empty;
    static ImmutableSortedDictionary<int, Element> ImmutableSortedDictionary =
        ImmutableSortedDictionary<int, Element>.Empty;
    static ImmutableSortedSet<Element> ImmutableSortedSet = ImmutableSortedSet<Element>.Empty;
    static ImmutableQueue<Element> ImmutableQueue = ImmutableQueue<Element>.Empty;
    static ImmutableStack<Element> ImmutableStack = ImmutableStack<Element>.Empty;
    static Action Delegate;
    static readonly CancellationTokenSource TokenSource = new();
    // From .NET 9 on.
    static readonly IDictionary OrderedDictionary =
        FindType("System.Collections.Generic.OrderedDictionary") is Type type
            ? (IDictionary)Activator.CreateInstance(type.MakeGenericType(typeof(int), typeof(Element)))
            : null;
    static readonly ThreadLocal<Element> ThreadLocal = new();

    // These have room for all that is added, so that only their counts change.
    const int Room = 1 << 17;
    static readonly StringBuilder StringBuilder = new(Room);
    static readonly MemoryStream MemoryStream = new(Room);
    static readonly ArrayBufferWriter<byte> ArrayBufferWriter = new(Room);

    static void Add(int id) {
        List.Add(new(id));
        Queue.Enqueue(new(id));
        Stack.Push(new(id));
        PriorityQueue.Enqueue(new(id), id);
        SortedList.Add(id, new(id));
        Dictionary.Add(id, new(id));
        HashSet.Add(new(id));
        LinkedList.AddLast(new Element(id));
        SortedDictionary.Add(id, new(id));
        SortedSet.Add(new(id));
        Collection.Add(new(id));
        ReadOnlyCollection = new(ReadOnlyCollection.Append(new(id)).ToList());
        ArrayList.Add(new Element(id));
        OldQueue.Enqueue(new Element(id));
        OldStack.Push(new Element(id));
        Hashtable.Add(id, new Element(id));
        ConcurrentDictionary[id] = new(id);
        ConcurrentQueue.Enqueue(new(id));
        ConcurrentStack.Push(new(id));
        ConcurrentBag.Add(new(id));
        BlockingCollection.Add(new(id));
        foreach (var channel in new[] { Unbounded, SingleReader, Bounded }) channel.Writer.TryWrite(new(id));
        ImmutableList = ImmutableList.Add(new(id));
        ImmutableDictionary = ImmutableDictionary.Add(id, new(id));
        ImmutableHashSet = ImmutableHashSet.Add(new(id));
        ImmutableSortedDictionary = ImmutableSortedDictionary.Add(id, new(id));
        ImmutableSortedSet = ImmutableSortedSet.Add(new(id));
        ImmutableQueue = ImmutableQueue.Enqueue(new(id));
        ImmutableStack = ImmutableStack.Push(new(id));
        Delegate += new Element(id).Handle;
        TokenSource.Token.Register(_ => { }, new Element(id));
        OrderedDictionary?.Add(id, new Element(id));
        StringBuilder.Append('x', 40);
        MemoryStream.Write(new byte[40]);
        ArrayBufferWriter.Write(new byte[40]);
    }

    static void Fill(int count) {
        for (int i = 0; i < count; i++) Add(List.Count);
    }

    /// By its name without type arguments.
    static Type FindType(string name) {
        string[] assemblies = {
            "System.Private.CoreLib", "System.Collections", "System.Collections.NonGeneric",
            "System.Collections.Concurrent", "System.Collections.Immutable", "System.Memory", "System.Threading.Channels",
            "System.Net.Sockets",
        };
        return assemblies.SelectMany(assembly => Assembly.Load(assembly).GetTypes())
            .Where(type => string.Join('+', type.FullName.Split('+').Select(part => part.Split('`')[0])) == name)
            .MaxBy(type => type.GetGenericArguments().Length);
    }

    static IEnumerable<string> FieldsOf(Type type) {
        const BindingFlags Own =
            BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.DeclaredOnly;
        for (; type != null; type = type.BaseType) {
            foreach (var field in type.GetFields(Own)) {
                string name = field.Name.TrimStart('<').Split('>')[0];
                yield return name;
                if (field.FieldType.IsValueType && !field.FieldType.IsPrimitive)
                    foreach (var inner in field.FieldType.GetFields(Own)) yield return $"{name}.{inner.Name}";
            }
        }
    }

    public static void Serve() {
        Fill(Batch);
        ThreadLocal.Value = new(0);
        Console.WriteLine($"ready {Environment.ProcessId}");
        while (Console.ReadLine()?.Split() is string[] words) {
            if (words[0] == "fill") {
                Fill(2 * Batch);
                Console.WriteLine("filled");
            } else {
                Console.WriteLine(FindType(words[1]) is Type type ? string.Join(' ', FieldsOf(type)) : "absent");
            }
        }
    }
}

// workforce
// Prints "ready PID" with 400 employees in a static. Each line of input is a number of employees to grow to, and is
// answered by "done". An employee has three strings of 5,000 characters, two of them in a PersonName.
namespace Staffing;

record PersonName(string Given, string Family);

record Employee(PersonName Name, string Biography);

class Workforce<T> {
    readonly List<T> _members = new();

    public int Count => _members.Count;

    public void Hire(T member) => _members.Add(member);
}

static class Program {
    static readonly Workforce<Employee> Staff = new();
    static readonly string Greeting = $"ready {Environment.ProcessId}";
    // From .NET 8 no root holds a literal, so it would be live only in a core that catches Main still writing it.
    static readonly string Reply = "done";
    // Decoy: larger than the workforce, of the same type, and constant.
    static readonly Dictionary<int, string> Handbook = Enumerable.Range(0, 2500).ToDictionary(page => page, Text);

    static string Text(int seed) => new((char)('a' + seed % 26), 5000);

    static void Hire() {
        int id = Staff.Count;
        Staff.Hire(new Employee(new PersonName(Text(id), Text(id + 1)), Text(id + 2)));
        // Decoy: garbage of the same type.
        GC.KeepAlive(Handbook[id % Handbook.Count].ToUpperInvariant());
    }

    // On a thread that ends, so that no stale word on a stack refers to the garbage.
    static void GrowTo(int size) {
        var hiring = new Thread(() => {
            while (Staff.Count < size) Hire();
        });
        hiring.Start();
        hiring.Join();
    }

    // Makes no string that could die, since a stale word on this thread's stack might keep it in a snapshot.
    static void Main() {
        GrowTo(400);
        Console.WriteLine(Greeting);
        var input = Console.OpenStandardInput();
        for (int size = 0, next; (next = input.ReadByte()) >= 0;) {
            if (next != '\n') {
                size = 10 * size + next - '0';
                continue;
            }
            GrowTo(size);
            Console.WriteLine(Reply);
            size = 0;
        }
    }
}

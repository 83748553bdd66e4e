using System.Collections.Concurrent;

namespace Blocked;

static class Threads {
    static readonly ConcurrentDictionary<string, string> Started = new();

    public static string Ids => string.Join(' ', Started.Select(pair => $"{pair.Key}={pair.Value}"));

    static string OwnId => Path.GetFileName(new DirectoryInfo("/proc/thread-self").LinkTarget);

    public static void Introduce(string name) => Started[name] = OwnId;

    /// Returns when the new thread has blocked.
    public static Thread Start(string name, Action body) {
        var thread = new Thread(() => {
            Introduce(name);
            body();
        }) { Name = name, IsBackground = true };
        thread.Start();
        AwaitBlocked(name);
        return thread;
    }

    public static void AwaitBlocked(string name) {
        while (!Started.ContainsKey(name)) Thread.Sleep(1);
        AwaitAsleep(Started[name]);
    }

    public static void AwaitQuiet() {
        foreach (string task in Directory.GetDirectories("/proc/self/task")) {
            string id = Path.GetFileName(task);
            if (id != OwnId) AwaitAsleep(id);
        }
    }

    // A thread sleeps briefly while it spins for a lock, so once is not enough.
    static void AwaitAsleep(string id) {
        string before = null;
        for (int still = 0; still < 4; Thread.Sleep(2)) {
            string status;
            try {
                status = File.ReadAllText($"/proc/self/task/{id}/status");
            } catch (IOException) {
                return;
            }
            string switches = status[status.IndexOf("voluntary_ctxt_switches")..];
            still = status.Contains("State:\tS") && switches == before ? still + 1 : 0;
            before = switches;
        }
    }
}

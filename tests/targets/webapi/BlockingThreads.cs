namespace WebApi;

// /blocking-threads: each request blocks its pool thread on tasks, which take turns at one lock.
static class BlockingThreads {
    static readonly Ledger Books = new();

    public static string Handle() {
        // Fairness puts them in the pool's global queue, so WaitAll cannot run them on this thread.
        Task[] postings = {
            Task.Factory.StartNew(Books.Post, TaskCreationOptions.PreferFairness),
            Task.Factory.StartNew(Books.Post, TaskCreationOptions.PreferFairness),
        };
        Task.WaitAll(postings); // line: WaitAll
        return "posted";
    }
}

class Ledger {
    readonly object _gate = new();

    public void Post() {
        lock (_gate) { // line: lock
            Thread.Sleep(500); // line: Sleep
        }
    }
}

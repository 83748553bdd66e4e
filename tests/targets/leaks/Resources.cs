// Leaks of threads, descriptors, connections and load contexts, which take few bytes of the managed heap.
using System.IO.Compression;
using System.Net;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Text;

namespace Leaks;

static class Listeners {
    static readonly ManualResetEventSlim Closed = new();

    public static void Start() => new Thread(Listen) { IsBackground = true }.UnsafeStart();

    static void Listen() => Closed.Wait(); // line: listen

    // These end after half a second.
    public static void StartBrief() => new Thread(() => Thread.Sleep(500)) { IsBackground = true }.UnsafeStart();

    public static void StartNative() =>
        pthread_create(out _, 0, NativeLibrary.GetExport(NativeLibrary.Load("libc.so.6"), "pause"), 0);

    [DllImport("libc")]
    static extern int pthread_create(out nint thread, nint attributes, nint routine, nint argument);
}

class Export {
    static readonly List<Export> All = new();
    readonly FileStream _file;

    Export(string path) => _file = new(path, FileMode.OpenOrCreate, FileAccess.Write, FileShare.ReadWrite, 0);

    public static void Keep(int step) => All.Add(new Export($"export-{step}.csv"));

    public static void Drop() => new Export("dropped.csv");

    public static void Close() => new Export("closed.csv")._file.Dispose();

    public static void OpenRaw() => open("/dev/null", 0);

    [DllImport("libc")]
    static extern int open(string path, int flags);
}

// One finalizer blocks, and streams that rely on theirs pile up behind it.
class Flusher {
    static readonly object Gate = new();

    public static void Step(int step) {
        if (step == 0) {
            Monitor.Enter(Gate);
            Abandon();
        }
        if (step % 20 == 10) GC.Collect(0);
        if (step % 20 == 0) Export.Drop();
        if (step % 10 == 0) new DeflateStream(Stream.Null, CompressionLevel.Optimal).Write(new byte[1000]);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Abandon() => new Flusher();

    ~Flusher() {
        lock (Gate) Console.WriteLine("flushed"); // line: flush
    }
}

static class Downloads {
    static readonly HttpClient Client = new(new SocketsHttpHandler { UseProxy = false });
    static string Url;

    public static void Check() => Fetch(dispose: false).Wait();

    public static void CheckAndDispose() => Fetch(dispose: true).Wait();

    static async Task Fetch(bool dispose) {
        Url ??= Serve();
        var response = await Client.GetAsync(Url, HttpCompletionOption.ResponseHeadersRead); // line: download
        response.EnsureSuccessStatusCode();
        if (dispose) response.Dispose();
    }

    // The server promises a long body and closes its own end, so that only the client's sockets stay open.
    static string Serve() {
        var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        new Thread(() => {
            for (byte[] request = new byte[4096];;) {
                using Socket socket = listener.AcceptSocket();
                socket.Receive(request);
                socket.Send(Encoding.ASCII.GetBytes("HTTP/1.1 200 OK\r\nContent-Length: 100000000\r\n\r\n"));
            }
        }) { IsBackground = true }.Start();
        return $"http://{listener.LocalEndpoint}/";
    }
}

class Extension { }

static class Extensions {
    static readonly List<object> Loaded = new();

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Reload(bool keep) {
        var context = new AssemblyLoadContext("extension", isCollectible: true);
        var assembly = context.LoadFromAssemblyPath(typeof(Extension).Assembly.Location);
        object extension = Activator.CreateInstance(assembly.GetType(typeof(Extension).FullName));
        if (keep) Loaded.Add(extension);
        context.Unload();
    }
}

// Its secret is a key, a field, a message and a thread's name.
class Login {
    static readonly Dictionary<string, Login> ByToken = new();
    public string Password;
    public Exception Failure;

    public static void Add(int step) {
        string secret = Environment.GetEnvironmentVariable("SECRET");
        ByToken[$"{secret}-{step}"] = new() { Password = new(secret), Failure = new Exception($"bad {secret}") };
        if (step % 10 == 0) new Thread(() => Thread.Sleep(-1)) { IsBackground = true, Name = secret }.UnsafeStart();
    }
}

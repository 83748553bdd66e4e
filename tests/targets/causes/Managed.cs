using System.Buffers;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Logging;

namespace Causes;

static class Buffers {
    // Pages that were never written take no memory.
    public static byte[] Filled(byte[] buffer) {
        Array.Fill(buffer, (byte)1);
        return buffer;
    }
}

static class Pools {
    public static readonly ArrayPool<byte> Own = ArrayPool<byte>.Create(4 << 20, 8);
    static WebApplication _server;

    // The pool keeps at least 8 arrays of each size.
    public static void RentArrays(ArrayPool<byte> pool) {
        var rented = new List<byte[]>();
        foreach (int size in new[] { 1 << 20, 2 << 20, 4 << 20 })
            for (int i = 0; i < 8; i++) rented.Add(Buffers.Filled(pool.Rent(size)));
        rented.ForEach(array => pool.Return(array));
    }

    // Each request's body is buffered whole, until all have arrived.
    public static void UploadToKestrel() {
        const int Clients = 100, Size = 900_000;
        var all = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
        int arrived = 0;
        var builder = WebApplication.CreateBuilder();
        builder.Logging.ClearProviders();
        builder.WebHost.UseUrls("http://127.0.0.1:0");
        _server = builder.Build();
        _server.MapPost("/", async (HttpContext context) => {
            var body = await context.Request.BodyReader.ReadAtLeastAsync(Size);
            if (Interlocked.Increment(ref arrived) == Clients) all.SetResult();
            await all.Task;
            context.Request.BodyReader.AdvanceTo(body.Buffer.End);
        });
        _server.StartAsync().Wait();

        int port = new Uri(_server.Urls.Single()).Port;
        byte[] request = Encoding.ASCII.GetBytes(
            $"POST / HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: {Size}\r\n\r\n{new string('x', Size)}");
        var clients = Enumerable.Range(0, Clients).Select(_ => new TcpClient("127.0.0.1", port)).ToList();
        clients.ForEach(client => client.GetStream().Write(request));
        foreach (var client in clients) {
            client.GetStream().CopyTo(Stream.Null);
            client.Dispose();
        }
    }
}

static class Gaps {
    static readonly List<byte[]> Thumbnails = new();
    static readonly List<byte[]> Rows = new();
    static readonly List<Receiver> Receivers = new();

    sealed class Receiver {
        readonly byte[] _buffer = new byte[200];

        public Receiver() => GCHandle.Alloc(_buffer, GCHandleType.Pinned);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Decode() {
        var random = new Random(1);
        var pictures = new List<byte[]>();
        for (int i = 0; i < 80; i++) {
            pictures.Add(Buffers.Filled(new byte[random.Next(200_000, 1_600_000)]));
            Thumbnails.Add(Buffers.Filled(new byte[110_000])); // line: large-gaps
        }
    }

    public static void KeepSomeLargeBuffers() {
        Decode();
        GC.Collect();
    }

    // A background GC frees the others, and moves nothing. The runtime may run a blocking one in its place.
    public static void KeepSomeRows(bool pinned) {
        do {
            Rows.Clear();
            for (int i = 0; i < 8000; i++) Rows.Add(Buffers.Filled(GC.AllocateArray<byte>(10_000, pinned)));
            for (int i = 0; i < 2; i++) GC.Collect();
            for (int i = 0; i < Rows.Count; i++) Rows[i] = i % 10 == 0 ? Rows[i] : null;
            long last = GC.GetGCMemoryInfo().Index;
            GC.Collect(2, GCCollectionMode.Forced, blocking: false);
            while (GC.GetGCMemoryInfo().Index == last) Thread.Sleep(1);
        } while (!pinned && !GC.GetGCMemoryInfo().Concurrent);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Connect() {
        var messages = new List<byte[]>();
        for (int i = 0; i < 2000; i++) {
            messages.Add(Buffers.Filled(new byte[36_000]));
            Receivers.Add(new Receiver());
        }
    }

    public static void PinSmallBuffers() {
        Connect();
        for (int i = 0; i < 3; i++) GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
    }
}

static class Garbage {
    const int Size = 1 << 14;

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void DropOld(int mebibytes) {
        var rows = Enumerable.Range(0, (mebibytes << 20) / Size).Select(_ => Buffers.Filled(new byte[Size])).ToList();
        GC.Collect();
        GC.Collect();
        rows.Clear();
    }

    public static void Churn(int mebibytes) {
        for (int i = 0; i < (mebibytes << 20) / Size; i++) Buffers.Filled(new byte[Size]);
        GC.Collect(0);
    }
}

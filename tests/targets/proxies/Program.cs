// proxies MECHANISM
// Calls a backend of its own on loopback, 20 times a second. The backend closes its end of each connection.
//   unclosed   each call has a proxy that is never closed, and so stays with its factory
//   slow       the same, but all are closed except two a second
//   listening  each proxy waits for a message that never comes, and nothing else holds it
//   dropped    each socket is left to its finalizer
//   logged     each proxy is closed, but kept in a list
using System.Net;
using System.Net.Sockets;
using System.Runtime.CompilerServices;

namespace Gateway.Clients {
    class StockProxy {
        readonly ProxyFactory _factory;
        readonly Socket _socket;
        readonly byte[] _buffer;

        public StockProxy(ProxyFactory factory, EndPoint backend, int bufferSize) {
            _factory = factory;
            _buffer = new byte[bufferSize]; // line: buffer
            _socket = new Socket(backend.AddressFamily, SocketType.Stream, ProtocolType.Tcp);
            _socket.Connect(backend);
        }

        public void Ask() => _socket.Receive(_buffer);

        public void Close() {
            _socket.Dispose();
            _factory.Forget(this);
        }
    }

    class ProxyFactory {
        readonly HashSet<StockProxy> _open = new();

        [MethodImpl(MethodImplOptions.NoInlining)]
        public StockProxy Create(EndPoint backend, int bufferSize) {
            var proxy = new StockProxy(this, backend, bufferSize); // line: proxy
            _open.Add(proxy);
            return proxy;
        }

        public void Forget(StockProxy proxy) => _open.Remove(proxy);
    }

    class Subscription {
        readonly Socket _socket = new(AddressFamily.InterNetwork, SocketType.Dgram, ProtocolType.Udp);
        readonly byte[] _buffer = new byte[8192];

        public async Task Listen() {
            _socket.Bind(new IPEndPoint(IPAddress.Loopback, 0));
            while (true) await _socket.ReceiveAsync(_buffer.AsMemory(), SocketFlags.None);
        }
    }
}

namespace Gateway {
    using Clients;

    static class Program {
        static readonly ProxyFactory Factory = new();
        static readonly List<StockProxy> Log = new();
        // Decoy: connections that stay open, and whose number is constant.
        static readonly ProxyFactory Pool = new();

        static EndPoint StartBackend() {
            var listener = new TcpListener(IPAddress.Loopback, 0);
            listener.Start();
            new Thread(() => {
                while (true) listener.AcceptSocket().Dispose();
            }) { IsBackground = true }.Start();
            return listener.LocalEndpoint;
        }

        static void Serve(string mechanism, EndPoint backend, int step) {
            if (mechanism == "listening") {
                _ = new Subscription().Listen();
                return;
            }
            var proxy = Factory.Create(backend, mechanism == "slow" ? 1 : 32768);
            proxy.Ask();
            if (mechanism == "logged" || (mechanism == "slow" && step % 10 != 0)) proxy.Close();
            if (mechanism == "logged") Log.Add(proxy);
            if (mechanism == "dropped") Factory.Forget(proxy);
        }

        static void Main(string[] args) {
            var backend = StartBackend();
            for (int i = 0; i < 10; i++) Pool.Create(backend, 1);
            Decoys.Pace.Run(20, step => Serve(args[0], backend, step));
        }
    }
}

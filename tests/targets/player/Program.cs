// player LIBRARY MECHANISM...
// Runs each mechanism 100 times a second. LIBRARY is built from ../native/codec.c, which says what its functions do.
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Media;

static class Codec {
    [DllImport("codec")] public static extern void codec_decode();
    [DllImport("codec")] public static extern void codec_decode_large();
    [DllImport("codec")] public static extern void codec_map_frame();
    [DllImport("codec")] public static extern void codec_churn();
    [DllImport("codec")] public static extern void codec_warm_up();
    [DllImport("codec")] public static extern void codec_recycle();
    [DllImport("codec")] public static extern IntPtr codec_open();
}

class Decoder {
    readonly IntPtr _state = Codec.codec_open();
    readonly byte[] _header = new byte[20_000];

    [MethodImpl(NoInlining)] public Decoder() { }
}

static class Player {
    static readonly List<Decoder> Decoders = new();
    static readonly List<byte[]> History = new();

    [MethodImpl(NoInlining)] static void Play() => Codec.codec_decode(); // line: decode
    [MethodImpl(NoInlining)] static void Preview() => Codec.codec_decode();
    [MethodImpl(NoInlining)] static void Zoom() => Codec.codec_decode_large(); // line: large
    [MethodImpl(NoInlining)] static void Capture() => Codec.codec_map_frame(); // line: map
    [MethodImpl(NoInlining)] static void Remember() => History.Add(new byte[20_000]); // line: managed

    [MethodImpl(NoInlining)] static void Copy() {
        IntPtr block = Marshal.AllocHGlobal(20_000); // line: marshal
        for (int offset = 0; offset < 20_000; offset += 1000) Marshal.WriteByte(block, offset, 1);
    }

    public static void Step(string mechanism, int step) {
        switch (mechanism) {
        case "malloc" when step % 5 == 0: Preview(); break;
        case "malloc": Play(); break;
        case "large" when step % 10 == 0: Zoom(); break;
        case "mmap": Capture(); break;
        case "marshal": Copy(); break;
        case "owned": Decoders.Add(new Decoder()); break;
        case "managed": Remember(); break;
        case "churn": Codec.codec_churn(); break;
        case "warmup": Codec.codec_warm_up(); break;
        case "recycle": Codec.codec_recycle(); break;
        case "collect" when step % 100 == 0: GC.Collect(); break;
        }
    }
}

static class Program {
    static void Main(string[] args) {
        NativeLibrary.SetDllImportResolver(typeof(Program).Assembly,
                                           (name, _, _) => name == "codec" ? NativeLibrary.Load(args[0]) : IntPtr.Zero);
        Decoys.Pace.Run(100, step => {
            foreach (string mechanism in args.AsSpan(1)) Player.Step(mechanism, step);
        });
    }
}

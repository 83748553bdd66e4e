// Large arrays of bytes, from 128 KiB to 4 MiB. Each is filled with its number. A dead one follows every fourth.
static class Buffers {
    static readonly List<byte[]> Held = new();

    public static void Fill(long bytes) {
        var dropped = new List<byte[]>();
        for (int i = 0; bytes > 0; i++) {
            var buffer = new byte[Math.Min(bytes, 128 << 10 << i % 6)];
            Array.Fill(buffer, (byte)(i + 1));
            Held.Add(buffer);
            bytes -= buffer.Length;
            if (i % 4 == 3) dropped.Add((byte[])buffer.Clone());
        }
        dropped.Clear();
    }
}

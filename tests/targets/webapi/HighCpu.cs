using System.Runtime.CompilerServices;

namespace WebApi;

// /high-cpu: each request looks for a prime by trial division.
static class HighCpu {
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static string Handle() {
        long prime = CalculatePrimeNumber(20_000); // line: Handle
        return $"prime {prime}";
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long CalculatePrimeNumber(int position) {
        long candidate = 1;
        for (int found = 0; found < position;) {
            candidate++;
            long divisor = 2;
            while (divisor * divisor <= candidate && candidate % divisor != 0) divisor++; // line: divide
            if (divisor * divisor > candidate) found++;
        }
        return candidate;
    }
}

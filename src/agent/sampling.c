#include "agent/sampling.h"

// The agent cannot count on a maths library in its process, and a few digits are enough.

#define LN_2 0.6931471805599453
#define CERTAIN_ABOVE 32

/** 1 - exp(-x), without the loss of digits that a small x would cause. */
static double chance_within(double x)
{
	unsigned halvings = 0;
	for (; x > 0.05; halvings++)
		x /= 2;
	double chance = x * (1 - x / 2 * (1 - x / 3 * (1 - x / 4 * (1 - x / 5))));
	while (halvings--)
		chance *= 2 - chance;
	return chance;
}

struct agent_amount sampling_weight(uint64_t size, uint64_t interval)
{
	if (!interval || !size || size / CERTAIN_ABOVE > interval)
		return (struct agent_amount){ (int64_t)size, AGENT_COUNT_ONE };
	double count = 1 / chance_within((double)size / (double)interval);
	return (struct agent_amount){ (int64_t)(count * (double)size + 0.5), (int64_t)(count * AGENT_COUNT_ONE + 0.5) };
}

int64_t sampling_distance(uint64_t *random, uint64_t interval)
{
	*random = *random * 6364136223846793005u + 1442695040888963407u;
	uint64_t bits = *random | 1;
	// As a fraction of 2^64 that is 2^-zeros * m, with m from 1/2 to 1; and ln m = 2 atanh((m - 1) / (m + 1)).
	int zeros = __builtin_clzll(bits);
	double m = (double)(bits << zeros >> 11) / (double)((uint64_t)1 << 53);
	double z = (1 - m) / (1 + m), square = z * z;
	double minus_log = zeros * LN_2 + 2 * z * (1 + square * (1.0 / 3 + square * (1.0 / 5 + square / 7)));
	return (int64_t)(minus_log * (double)interval);
}

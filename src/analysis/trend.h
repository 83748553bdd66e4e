// The rule that tells a leak from noise, from a cache that turns over, and from one that has filled.
#pragma once

#include "analysis/census.h"
#include "base/clock.h"

#define TREND_MOST_SAMPLES 7
#define TREND_LEAST_SAMPLES 4            // for a verdict
#define TREND_LEAST_WINDOW (10 * SECOND) // to say that there is no leak
#define TREND_NOISE_FLOOR (4 * KIB)      // in one interval
#define TREND_MANY_ITEMS 64
#define TREND_LARGE_GROWTH ((int64_t)MIB)

/** What one holder held at each snapshot. */
struct trend {
	unsigned count;
	int64_t times[TREND_MOST_SAMPLES];
	struct tally held[TREND_MOST_SAMPLES];
};

/** From the least like a leak to the most. */
enum trend_shape {
	TREND_FLAT,      // within its noise
	TREND_SETTLED,   // it grew and then levelled off, or it took one small step
	TREND_UNDECIDED, // it grew and has not levelled off, but there is too little of it to call a leak
	TREND_STEPS,     // a leak that comes in bursts, by doubling, or as a rising sawtooth
	TREND_STEADY,    // a leak that grows in most intervals, including the last
};

/** With fewer than TREND_LEAST_SAMPLES, it is flat or undecided. */
enum trend_shape trend_shape_of(const struct trend *trend);

/** The change in used bytes from the first sample to the last. Above 0, unless the trend is flat. */
static inline int64_t trend_growth(const struct trend *trend)
{
	return (int64_t)(trend->held[trend->count - 1].used - trend->held[0].used);
}

/** The most that it fell in one interval, or 0. */
int64_t trend_largest_fall(const struct trend *trend);

/** In how many intervals it grew by more than TREND_NOISE_FLOOR. */
unsigned trend_count_rises(const struct trend *trend);

/** Whether its rate is too even for chance, however small the growth is beside what it holds. */
bool trend_rises_evenly(const struct trend *trend);

/** Whether the growth is a few objects and few bytes, as when a pool takes in a buffer for each new thread. */
bool trend_is_slight(const struct trend *trend);

/** The same rule for a number of things that each matter, such as sockets: whether its @count samples are a leak. */
bool trend_count_keeps_rising(const int64_t *times, const uint64_t *numbers, unsigned count);

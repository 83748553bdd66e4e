// The rule that tells a leak from noise, from a cache that turns over, and from one that has filled.
#pragma once

#include "analysis/census.h"
#include "base/clock.h"

#define TREND_MOST_SAMPLES 7
#define TREND_LEAST_SAMPLES 4            // for a verdict
#define TREND_LEAST_WINDOW (10 * SECOND) // to say that there is no leak
#define TREND_NOISE_FLOOR (4 * KIB)      // in one interval

/** What one holder held at each snapshot. */
struct trend {
	unsigned count;
	int64_t times[TREND_MOST_SAMPLES];
	struct tally held[TREND_MOST_SAMPLES];
};

/** The change in used bytes from the first sample to the last. */
static inline int64_t trend_growth(const struct trend *trend)
{
	return (int64_t)(trend->held[trend->count - 1].used - trend->held[0].used);
}

/** Whether it ended higher than it began, by much more than its noise. */
bool trend_has_grown(const struct trend *trend);

/** In how many intervals it grew by more than its noise. */
unsigned trend_count_rises(const struct trend *trend);

/** Whether the growth is a few objects and few bytes, as when a pool takes in a buffer for each new thread. */
bool trend_is_slight(const struct trend *trend);

/** Whether it grew by more than its noise in most intervals, including the last, and is not levelling off. */
bool trend_keeps_growing(const struct trend *trend);

#include "analysis/trend.h"

#include <math.h>

#define LEAST_GROWTH ((int64_t)(4 * TREND_NOISE_FLOOR))
#define MANY_ITEMS 64
#define LEVELLED_OFF_FRACTION 8

/** Interval @i ends at sample @i. */
static int64_t change_in(const struct trend *trend, unsigned i)
{
	return (int64_t)(trend->held[i].used - trend->held[i - 1].used);
}

static int64_t noise_of(const struct trend *trend)
{
	// A holder that can fall by some amount can also rise by it without leaking.
	int64_t noise = TREND_NOISE_FLOOR;
	for (unsigned i = 1; i < trend->count; i++)
		noise = MAX(noise, -change_in(trend, i));

	// When N items of varied size are replaced by N others, their sum moves by about one part in the root of N.
	const struct tally *first = &trend->held[0], *last = &trend->held[trend->count - 1];
	if (last->items <= first->items && last->items >= MANY_ITEMS)
		noise = MAX(noise, (int64_t)((double)last->used / sqrt((double)last->items)));
	return noise;
}

bool trend_has_grown(const struct trend *trend)
{
	return trend_growth(trend) > MAX(2 * noise_of(trend), LEAST_GROWTH);
}

unsigned trend_count_rises(const struct trend *trend)
{
	int64_t noise = noise_of(trend);
	unsigned rises = 0;
	for (unsigned i = 1; i < trend->count; i++)
		rises += change_in(trend, i) > noise;
	return rises;
}

bool trend_is_slight(const struct trend *trend)
{
	return trend_growth(trend) < (int64_t)MIB &&
	       trend->held[trend->count - 1].items < trend->held[0].items + MANY_ITEMS;
}

static double rate_in(const struct trend *trend, unsigned i)
{
	return (double)change_in(trend, i) / (double)MAX(trend->times[i] - trend->times[i - 1], 1);
}

/** A cache with random keys never quite stops filling: its rate falls, to a small part of what it was. */
static bool is_levelling_off(const struct trend *trend)
{
	unsigned last = trend->count - 1, much_faster = 0;
	double rate = rate_in(trend, last);
	for (unsigned i = 1; i < last; i++)
		much_faster += rate_in(trend, i) > LEVELLED_OFF_FRACTION * rate;
	return 2 * much_faster >= last && rate < rate_in(trend, last - 1) &&
	       rate_in(trend, last - 1) < rate_in(trend, last - 2);
}

bool trend_keeps_growing(const struct trend *trend)
{
	if (trend->count < TREND_LEAST_SAMPLES || !trend_has_grown(trend))
		return false;
	unsigned intervals = trend->count - 1;
	return 2 * trend_count_rises(trend) > intervals && change_in(trend, intervals) > noise_of(trend) &&
	       !is_levelling_off(trend);
}

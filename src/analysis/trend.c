#include "analysis/trend.h"

#include <math.h>

#define FLOOR ((int64_t)TREND_NOISE_FLOOR)
#define LEAST_GROWTH (4 * FLOOR)
#define LEVELLED_OFF_FRACTION 8
#define STEP_FRACTION 16                       // a new high counts if it is by this part of the growth...
#define ALWAYS_A_STEP (TREND_LARGE_GROWTH / 4) // ...or by this much
#define LEAST_STEPS 3
#define LEAST_NEW_THINGS 8

/** Interval @i ends at sample @i. */
static int64_t change_in(const struct trend *trend, unsigned i)
{
	return (int64_t)(trend->held[i].used - trend->held[i - 1].used);
}

static double rate_in(const struct trend *trend, unsigned i)
{
	return (double)change_in(trend, i) / (double)MAX(trend->times[i] - trend->times[i - 1], 1);
}

int64_t trend_largest_fall(const struct trend *trend)
{
	int64_t fall = 0;
	for (unsigned i = 1; i < trend->count; i++)
		fall = MAX(fall, -change_in(trend, i));
	return fall;
}

static unsigned count_rises_above(const struct trend *trend, int64_t noise)
{
	unsigned rises = 0;
	for (unsigned i = 1; i < trend->count; i++)
		rises += change_in(trend, i) > noise;
	return rises;
}

unsigned trend_count_rises(const struct trend *trend)
{
	return count_rises_above(trend, FLOOR);
}

bool trend_is_slight(const struct trend *trend)
{
	return trend_growth(trend) < TREND_LARGE_GROWTH &&
	       trend->held[trend->count - 1].items < trend->held[0].items + TREND_MANY_ITEMS;
}

/**
 * How much of the change between two samples may be a full cache's turnover. When N items of varied size are replaced
 * by N others, their sum moves by about one part in the root of N.
 */
static int64_t turnover_between(const struct trend *trend, unsigned earlier, unsigned later)
{
	const struct tally *held = &trend->held[later];
	if (held->items < TREND_MANY_ITEMS || held->items > trend->held[earlier].items)
		return 0;
	return (int64_t)((double)held->used / sqrt((double)held->items));
}

bool trend_rises_evenly(const struct trend *trend)
{
	// Student's t that a random walk exceeds once in a thousand times, by number of intervals.
	static const double limits[TREND_MOST_SAMPLES] = { [3] = 22.3, [4] = 10.2, [5] = 7.2, [6] = 5.9 };
	unsigned intervals = trend->count - 1;
	double mean = 0, squares = 0;
	for (unsigned i = 1; i <= intervals; i++)
		mean += rate_in(trend, i) / intervals;
	for (unsigned i = 1; i <= intervals; i++)
		squares += pow(rate_in(trend, i) - mean, 2);
	return trend->count >= TREND_LEAST_SAMPLES &&
	       mean > limits[intervals] * sqrt(squares / (intervals - 1) / intervals);
}

static int64_t noise_of(const struct trend *trend)
{
	// A holder that can fall by some amount can also rise by it without leaking.
	int64_t noise = MAX(FLOOR, trend_largest_fall(trend));
	return trend_rises_evenly(trend) ? noise : MAX(noise, turnover_between(trend, 0, trend->count - 1));
}

/** A cache with random keys never quite stops filling: its rate falls, to a small part of what it was. */
static bool is_slowing_to_a_stop(const struct trend *trend)
{
	unsigned last = trend->count - 1, much_faster = 0;
	double rate = rate_in(trend, last);
	for (unsigned i = 1; i < last; i++)
		much_faster += rate_in(trend, i) > LEVELLED_OFF_FRACTION * fabs(rate);
	return 2 * much_faster >= last && rate < rate_in(trend, last - 1) &&
	       rate_in(trend, last - 1) < rate_in(trend, last - 2);
}

/** Unlike a lull between bursts, the end of the filling is much slower than all that came before. */
static bool tapers_off(const struct trend *trend)
{
	unsigned last = trend->count - 1;
	for (unsigned i = 1; i < last - 1; i++)
		if (4 * rate_in(trend, last - 1) > 3 * rate_in(trend, i))
			return false;
	return is_slowing_to_a_stop(trend);
}

static bool is_steady(const struct trend *trend, int64_t noise)
{
	unsigned last = trend->count - 1;
	// A cache may have filled within the window, and only have turned over since.
	int64_t turnover = trend_rises_evenly(trend) ? 0 : turnover_between(trend, last - 1, last);
	return 2 * count_rises_above(trend, noise) > last && !is_slowing_to_a_stop(trend) &&
	       change_in(trend, last) > MAX(noise, 2 * turnover);
}

/** The samples that are clearly higher than all before them. Waits are in intervals. */
struct steps {
	unsigned count, first, last;
	unsigned longest_wait; // between two of them
	int64_t slowest;       // the longest time that one took to come, the first included
	int64_t height, last_height;
};

static struct steps steps_of(const struct trend *trend)
{
	int64_t fall = trend_largest_fall(trend);
	int64_t least = MAX(MAX(FLOOR, fall / 8), MIN(trend_growth(trend) / STEP_FRACTION, ALWAYS_A_STEP));
	// What turns over for the whole window falls too, now and then.
	bool may_turn_over = fall || trend->held[trend->count - 1].items > trend->held[0].items;
	struct steps steps = { 0 };
	for (unsigned i = 1; i < trend->count; i++) {
		int64_t height = (int64_t)(trend->held[i].used - trend->held[steps.last].used);
		if (height <= MAX(least, may_turn_over ? 2 * turnover_between(trend, steps.last, i) : 0))
			continue;
		if (steps.count++)
			steps.longest_wait = MAX(steps.longest_wait, i - steps.last);
		else
			steps.first = i;
		steps.slowest = MAX(steps.slowest, trend->times[i] - trend->times[steps.last]);
		steps.last = i;
		steps.height += height;
		steps.last_height = height;
	}
	return steps;
}

/** Whether its last step was an array's doubling, and at the rate that led to it the new room would not be full yet. */
static bool may_be_filling_an_array(const struct trend *trend, const struct steps *steps)
{
	const struct tally *before = &trend->held[steps->last - 1], *after = &trend->held[steps->last];
	if (after->items != before->items || 5 * after->used < 7 * before->used)
		return false;
	double outgrown = MAX((double)before->used, (double)after->used / 2);
	double filled_since = (outgrown - (double)trend->held[0].used) / steps->last * (trend->count - 1 - steps->last);
	return outgrown + filled_since <= (double)after->used;
}

/** It has if it has now rested for longer than it ever did before a step. */
static bool has_levelled_off(const struct trend *trend, const struct steps *steps)
{
	if (!steps->count)
		return true;
	unsigned rest = trend->count - 1 - steps->last;
	// Snapshots that turn slow are spread out, and then one interval may be a long rest.
	int64_t rest_time = trend->times[trend->count - 1] - trend->times[steps->last];
	return (rest > MAX(steps->longest_wait, steps->first) || rest_time / 2 > steps->slowest || tapers_off(trend)) &&
	       !may_be_filling_an_array(trend, steps);
}

/** It has gone on after a rest as long as its present one, and not in ever smaller steps, as a pool's peak does. */
static bool climbs_in_steps(const struct trend *trend, const struct steps *steps)
{
	unsigned rest = trend->count - 1 - steps->last;
	return steps->count >= LEAST_STEPS && steps->last_height > 2 * FLOOR &&
	       2 * steps->last_height * steps->count >= steps->height &&
	       ((steps->longest_wait > 1 && rest < steps->longest_wait) || may_be_filling_an_array(trend, steps));
}

/** Whether both its lows and its highs are clearly higher in the second half than in the first. */
static bool drifts_up(const struct trend *trend, int64_t fall)
{
	uint64_t low[2] = { UINT64_MAX, UINT64_MAX }, high[2] = { 0, 0 };
	for (unsigned i = 0; i < trend->count / 2; i++) {
		for (unsigned half = 0; half < 2; half++) {
			uint64_t used = trend->held[half ? trend->count - 1 - i : i].used;
			low[half] = MIN(low[half], used);
			high[half] = MAX(high[half], used);
		}
	}
	int64_t least = MAX(MAX(fall / 4, TREND_LARGE_GROWTH / 2), 2 * turnover_between(trend, 0, trend->count - 1));
	return MIN((int64_t)(low[1] - low[0]), (int64_t)(high[1] - high[0])) > least;
}

enum trend_shape trend_shape_of(const struct trend *trend)
{
	int64_t growth = trend_growth(trend);
	if (growth <= LEAST_GROWTH)
		return TREND_FLAT;
	int64_t noise = noise_of(trend), fall = trend_largest_fall(trend);
	bool is_clear = growth > 2 * noise, is_large = growth >= TREND_LARGE_GROWTH;
	if (trend->count < TREND_LEAST_SAMPLES)
		return is_clear || is_large ? TREND_UNDECIDED : TREND_FLAT;
	if (is_clear && is_steady(trend, noise))
		return TREND_STEADY;

	struct steps steps = steps_of(trend);
	bool drifts = drifts_up(trend, fall);
	// The samples of a sawtooth may miss its later peaks.
	if (!has_levelled_off(trend, &steps) || (drifts && fall > growth / LEVELLED_OFF_FRACTION)) {
		if (is_clear && growth > 4 * fall && climbs_in_steps(trend, &steps))
			return TREND_STEPS;
		bool only_rises = !fall && steps.count > 1;
		if (only_rises || drifts || (is_large && growth > fall))
			return TREND_UNDECIDED;
	}
	return is_clear || (is_large && growth > fall) ? TREND_SETTLED : TREND_FLAT;
}

bool trend_count_keeps_rising(const int64_t *times, const uint64_t *numbers, unsigned count)
{
	if (numbers[count - 1] < numbers[0] + LEAST_NEW_THINGS)
		return false;
	struct trend trend = { .count = count };
	for (unsigned i = 0; i < count; i++) {
		trend.times[i] = times[i];
		trend.held[i].used = MIN(numbers[i], UINT32_MAX) * 2 * FLOOR; // so that each one is above the floor
	}
	return trend_growth(&trend) > 4 * trend_largest_fall(&trend) && trend_shape_of(&trend) >= TREND_STEPS;
}

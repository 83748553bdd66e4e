#include "analysis/climb.h"

#define COARSENING 6
#define LEAST_GROWTH ((int64_t)(8 * MIB))
#define LEAST_FRACTION 20 // of the size

static void add_floor(struct trend *floors, int64_t time, uint64_t bytes)
{
	if (floors->count == TREND_MOST_SAMPLES) {
		floors->count--;
		memmove(floors->times, floors->times + 1, floors->count * sizeof(*floors->times));
		memmove(floors->held, floors->held + 1, floors->count * sizeof(*floors->held));
	}
	floors->times[floors->count] = time;
	floors->held[floors->count++].used = bytes;
}

void climb_add(struct climb *climb, int64_t time, uint64_t bytes)
{
	climb->latest = bytes;
	for (unsigned i = 0, length = 1; i < CLIMB_SCALES; i++, length *= COARSENING) {
		struct climb_scale *scale = &climb->scales[i];
		if (!scale->readings++ || bytes < scale->floor) {
			scale->floor = bytes;
			scale->floor_at = time;
		}
		if (scale->readings < length)
			continue;
		add_floor(&scale->floors, scale->floor_at, scale->floor);
		scale->readings = 0;
	}
}

static int64_t rise_to(const struct trend *floors, unsigned i)
{
	return (int64_t)(floors->held[i].used - floors->held[i - 1].used);
}

static double rate_of(const struct trend *floors, uint64_t latest)
{
	const unsigned last = TREND_MOST_SAMPLES - 1;
	// A coarse scale learns late that the memory has been given back.
	if (floors->count <= last || latest < floors->held[last - 1].used)
		return 0;
	enum trend_shape shape = trend_shape_of(floors);
	unsigned largest = 1;
	for (unsigned i = 2; i <= last; i++)
		largest = rise_to(floors, i) > rise_to(floors, largest) ? i : largest;
	// One large step, such as a program's start, must not make a slight creep look like a leak.
	int64_t growth = trend_growth(floors), rest = growth - rise_to(floors, largest);
	if (shape < TREND_STEPS || rest < MAX(LEAST_GROWTH, (int64_t)(floors->held[0].used / LEAST_FRACTION)))
		return 0;
	int64_t window = floors->times[last] - floors->times[0];
	if (shape == TREND_STEADY && rest < growth / 2) {
		growth = rest;
		window -= floors->times[largest] - floors->times[largest - 1];
	}
	return (double)growth * SECOND / (double)MAX(window, 1);
}

double climb_rate(const struct climb *climb)
{
	double rate = 0;
	for (unsigned i = 0; i < CLIMB_SCALES && rate == 0; i++)
		rate = rate_of(&climb->scales[i].floors, climb->latest);
	return rate;
}

// Whether a size that is read at an even pace keeps rising, in constant memory however long it is watched.
//
// The readings are seen at several scales, each six times as coarse as the one before. A scale keeps the lowest reading
// of each of its last seven stretches, so garbage that comes and goes drops out, and judges them by the rule of
// trend.h.
#pragma once

#include "analysis/trend.h"

#define CLIMB_SCALES 5

struct climb_scale {
	struct trend floors;
	// The stretch that is under way:
	unsigned readings;
	uint64_t floor;
	int64_t floor_at;
};

/** A zeroed climb has had no reading. */
struct climb {
	struct climb_scale scales[CLIMB_SCALES];
	uint64_t latest;
};

void climb_add(struct climb *climb, int64_t time, uint64_t bytes);

/** Bytes a second, at the finest scale that shows steady growth. 0 if none does. */
double climb_rate(const struct climb *climb);

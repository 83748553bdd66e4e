// What the GC did, and which sites allocated, during a stretch of a recording that lasts until its end.
#pragma once

#include "analysis/findings/inspection.h"

#define GC_NOTABLE_SHARE 0.1 // of the time
#define GC_SEVERE_SHARE 0.3

struct gc_load {
	const struct checkpoint *from, *to;
	int64_t duration; // less the pauses of snapshots
	struct gc_tally gcs[GC_CLASS_COUNT];
};

/**
 * Of the whole recording, or of its last quarter if that is far worse, as before the heap runs out of room. False if
 * the recording is too short to tell.
 */
bool gc_load_measure(const struct site_history *sites, struct gc_load *ret);

/** The part of the time for which GCs of a class paused the process. */
static inline double gc_load_share(const struct gc_load *load, enum gc_class of)
{
	return MIN((double)load->gcs[of].pause / (double)load->duration, 1);
}

static inline uint64_t gc_load_per_second(const struct gc_load *load, double amount)
{
	return (uint64_t)MIN(MAX(amount, 0) * SECOND / (double)load->duration, (double)(INT64_MAX / 2));
}

/** Whether GCs take a notable share in two of its three thirds, which those of a start-up or a burst do not. */
bool gc_load_is_lasting(const struct gc_load *load, const struct site_history *sites);

/** How the totals of @site changed. */
struct site_state gc_load_of_site(const struct gc_load *load, uint32_t site);

/** Gives @finding the figures of the GCs of a class, and makes it a cause if they take a severe share of the time. */
void gc_load_describe(const struct gc_load *load, enum gc_class of, struct finding *finding);

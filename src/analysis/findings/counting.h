// For the inspectors of things that run out long before they are much memory: threads, descriptors, load contexts.
#pragma once

#include "analysis/findings/inspection.h"
#include "model/known_resources.h"

/** Adds @count to what the running inspector has counted under @name in the present snapshot. */
void counting_add(struct inspection *inspection, const char *name, uint64_t count);

/** By snapshot: what it has counted under @name, or noted at @index. */
struct count_series counting_get(const struct inspection *inspection, const char *name);
struct count_series counting_get_note(const struct inspection *inspection, unsigned index);

static inline uint64_t series_now(const struct count_series *series)
{
	return series->counts[series->count - 1];
}

static inline uint64_t series_gain(const struct count_series *series)
{
	return series_now(series) - MIN(series_now(series), series->counts[0]);
}

/** Whether the snapshots are of one process, in order, and all met @needs. */
bool counting_can_compare(const struct inspection *inspection, unsigned needs);

/** Whether @series rises like a leak, or has clearly risen in snapshots that are too few to tell. */
bool series_grows(const struct inspection *inspection, const struct count_series *series);

/** Whether things are dropped while open all the time, however often a GC closes them. */
bool series_keeps_refilling(const struct count_series *series);

/** Reports a @series that grows, as a leak or a suspect. @what is also its key in JSON. */
NEVER_NULL struct finding *counting_report(struct inspection *inspection, const char *kind, const char *what,
					   const struct count_series *series);

/** Says how many things of such a series were open at most. */
void counting_add_peak(struct inspection *inspection, struct finding *finding, const struct count_series *series);

/** For numbers from ticks, where snapshots are too few: makes leaks of the suspects of @kind. False without any. */
bool counting_promote(struct inspection *inspection, const char *kind);

/** Whether @node is dead, or kept only until its finalizer has run. */
bool object_is_abandoned(const struct inspection *inspection, uint32_t node);

/** The holder that a user would name for the objects of @holder: the collection or event that has them. */
uint32_t holder_owner_of(const struct holder_tree *tree, uint32_t holder);

/** The stack that allocated most of late with one of @functions on it, or better with none of @others as well. */
uint32_t counting_guess_stack(struct inspection *inspection, const char *const *functions, const char *const *others);

// How full collections are, by the counters that model/known_types.h names.
#pragma once

#include "model/snapshot.h"

struct gauges {
	const struct snapshot *snapshot;
	struct gauge *by_type;
};

struct gauges gauges_make(const struct snapshot *snapshot);
void gauges_deinit(struct gauges *gauges);

/** How many elements of its arrays @collection uses. False if it has no such counter. Needs PART_VALUES. */
bool gauges_read(struct gauges *gauges, uint32_t collection, uint32_t *ret);

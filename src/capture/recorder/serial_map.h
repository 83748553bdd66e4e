// Where the objects of the last snapshot are now, with their serial numbers: see model/identity.h.
// A GC only cuts, moves and drops runs, so there are never more runs than there were objects.
#pragma once

#include "capture/recorder/gc_moves.h"
#include "model/graph.h"
#include "model/identity.h"

struct tracked_run {
	uint64_t start, end;
	uint64_t serial;
	uint32_t doubted_after;
	enum generation generation; // once it has been through a GC, 2 may stand for 1
};
DEFINE_VEC(tracked_run_vec, struct tracked_run);

/** A zeroed map is empty and ready. */
struct serial_map {
	// Each by address. The old runs are apart only so that a young GC need not copy them.
	struct tracked_run_vec young, old;
	uint64_t next_serial;
	uint32_t snapshots, gaps;
};

/** It sorts the step's ranges. */
void serial_map_apply(struct serial_map *map, struct gc_step *step);

/**
 * Takes a new snapshot, whose objects fill exactly the runs in @objects, which this sorts. They keep the numbers that
 * they have, or get new ones. Fills in all of @identity but its series.
 */
void serial_map_renew(struct serial_map *map, struct tracked_run_vec *objects, struct identity *identity);

static inline size_t serial_map_size(const struct serial_map *map)
{
	return map->young.count + map->old.count;
}

/** Frees the runs, and counts that as a gap. The map can still be used. */
void serial_map_forget(struct serial_map *map);

// What each holder held in one snapshot. It is all that has to be kept of a snapshot to compare it with later ones.
#pragma once

#include "analysis/holders.h"

struct tally {
	uint64_t count, bytes;
	// A collection doubles its arrays now and then, but fills them steadily. These two follow the filling.
	uint64_t used;    // bytes, less the spare capacity of collections
	uint64_t items;   // objects, and elements in collections' arrays
	uint64_t sockets; // that are open
};

static inline void tally_add(struct tally *sum, const struct tally *more)
{
	sum->count += more->count;
	sum->bytes += more->bytes;
	sum->used += more->used;
	sum->items += more->items;
	sum->sockets += more->sockets;
}

struct census {
	struct tally *own; // by holder: the objects at the end of that very path
	uint32_t holder_count;
};

/** @holder may have been added to the tree after the census was taken. */
static inline uint64_t census_count_of(const struct census *census, uint32_t holder)
{
	return holder < census->holder_count ? census->own[holder].count : 0;
}

/** A snapshot whose objects have their holders. */
struct assigned_heap {
	const struct snapshot *snapshot;
	struct spanning_tree spanning;
	uint32_t *holder_of; // by live node
};

/** Builds the spanning tree, but assigns nothing yet. @heap may be deinitialised whether or not this succeeds. */
MUST_USE struct error *assigned_heap_init(struct assigned_heap *heap, const struct snapshot *snapshot);
void assigned_heap_deinit(struct assigned_heap *heap);

/**
 * Assigns the objects of @heap, as holder_tree_assign() does, and counts them. Spare capacity is known only with
 * PART_VALUES.
 */
MUST_USE struct error *census_take(struct holder_tree *tree, struct assigned_heap *heap, uint64_t *wanted,
				   struct census *ret);

/**
 * A copy of @earlier that can be compared with @later, holder by holder.
 *
 * A passing request may for a moment have the shortest path to a service, and so to all that it holds, which would look
 * like one holder emptying and another filling. So where objects have left one path and as many of their type have
 * appeared on another, the copy has them, with all below them, on the new path.
 */
MUST_USE struct error *census_align(const struct holder_tree *tree, const struct census *earlier,
				    const struct census *later, struct census *ret);

void census_deinit(struct census *census);

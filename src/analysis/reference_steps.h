// One step from a list of objects to their distinct neighbours. A step over many references runs on all cores.
//
// The order of what it finds does not depend on the cores. A small set is in the order of the references that lead
// to it. A large one is in order of address, which is how its data lies.
#pragma once

#include "base/bitset.h"
#include "base/parallel.h"

/** What a worker has come to. */
struct scout {
	uint64_t *seen;
	uint32_t *log; // in order, until there are too many for a small set
	uint32_t count;
};

struct stepper {
	uint32_t node_count;
	uint32_t largest_small_set;
	uint64_t *seen; // what the current step has found
	struct scout scouts[PARALLEL_MAX_WORKERS];
};

/** Deinitialise @stepper whether or not this succeeds. After any error that is all that it is good for. */
MUST_USE struct error *stepper_init(struct stepper *stepper, uint32_t node_count);
void stepper_deinit(struct stepper *stepper);

struct step {
	const uint32_t *start, *neighbours; // sparse rows, in either direction
	const uint64_t *within;             // the objects that it may come to
	uint32_t *found;                    // has room for all objects
	uint32_t count;
	bool is_by_address;
};

/** Whether a step from @from has as many references to follow as a large set has objects. */
bool step_is_long(const struct stepper *stepper, const struct step *step, const uint32_t *from, uint32_t count);

/** Begins @step, which has found nothing yet, with the neighbours of @from. */
MUST_USE struct error *step_take(struct stepper *stepper, struct step *step, const uint32_t *from, uint32_t count);

/** Begins it with those of the bitset @members that it may come to, in order of address. */
MUST_USE struct error *step_onto(struct stepper *stepper, struct step *step, const uint64_t *members);

static inline bool step_is_open_to(const struct stepper *stepper, const struct step *step, uint32_t node)
{
	return !bitset_has(stepper->seen, node) && bitset_has(step->within, node);
}

/** @step must be open to @node. */
static inline void step_add(const struct stepper *stepper, struct step *step, uint32_t node)
{
	bitset_add(stepper->seen, node);
	step->found[step->count++] = node;
	step->is_by_address = false;
}

/** Readies @stepper for the next step. What this one found stays in it. */
void step_end(const struct stepper *stepper, const struct step *step);

/** Adds @nodes to the bitset @set. */
MUST_USE struct error *stepper_fill(const struct stepper *stepper, uint64_t *set, const uint32_t *nodes,
				    uint32_t count);
/** Empties a bitset that holds @nodes and no others. */
void stepper_clear(const struct stepper *stepper, uint64_t *set, const uint32_t *nodes, uint32_t count);

/** A list is cut into so many pieces for a parallel loop. */
#define STEP_PIECES 64

/** 1 for a small list. */
static inline size_t stepper_count_pieces(const struct stepper *stepper, uint32_t count)
{
	return count > stepper->largest_small_set ? STEP_PIECES : 1;
}

static inline uint32_t piece_start(uint32_t count, size_t piece, size_t piece_count)
{
	return (uint32_t)(count * piece / piece_count);
}

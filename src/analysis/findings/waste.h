// What the findings of class waste share: how much is worth a word, and the fields that it is charged to.
#pragma once

#include "analysis/findings/inspection.h"
#include "base/bitset.h"

/** The least that the process's owner would care to save. */
uint64_t waste_threshold(const struct inspection *inspection);

struct saving {
	uint64_t bytes, count;
	uint32_t example; // a node, which is the caller's to set
};

/** The holders that have one name, such as a field that several paths lead to. */
struct waste_place {
	const char *name;
	uint64_t bytes, count;
	uint32_t holder; // the one that wastes most
};
DEFINE_VEC(waste_place_vec, struct waste_place);

/** One kind of waste in the snapshot of an inspection. */
struct waste {
	struct inspection *inspection;
	uint64_t threshold;
	struct saving *by_holder;
	uint64_t *is_open; // a bitset of the holders that no leak or pool explains

	// Set by waste_report().
	struct waste_place_vec places; // largest first
	uint64_t count;

	// Private:
	struct string_pool names;
};

/** @waste may be deinitialised whether or not this succeeds. */
MUST_USE struct error *waste_init(struct waste *waste, struct inspection *inspection);
void waste_deinit(struct waste *waste);

/** The holder that @node's waste is charged to, or HOLDER_NONE if it is dead or explained otherwise. */
static inline uint32_t waste_holder_of(const struct waste *waste, uint32_t node)
{
	const struct assigned_heap *heap = waste->inspection->heap;
	return bitset_has(heap->spanning.live, node) && bitset_has(waste->is_open, heap->holder_of[node])
		       ? heap->holder_of[node]
		       : HOLDER_NONE;
}

/** The bytes of the open holders whose types pass @test: a bound that may spare a look at the objects. */
struct tally waste_sum(const struct waste *waste, bool (*test)(const struct holder_type *type));

static inline void waste_charge(struct waste *waste, uint32_t holder, uint64_t bytes)
{
	waste->by_holder[holder].bytes += bytes;
	waste->by_holder[holder].count++;
}

/**
 * A finding with the places, path and stack of what was charged, or NULL if that is too little. @things are what was
 * counted, such as "copies". The caller sets the title and the advice.
 */
struct finding *waste_report(struct waste *waste, const char *kind, const char *things);

/** "static Shop.Orders[].Country and 2 other places hold", for the title of what waste_report() gave. */
const char *waste_say_who_holds(const struct waste *waste);

/** When concluding: withdraws the finding of @kind if its holder has turned out to leak. */
void waste_drop_if_leaked(struct inspection *inspection, const char *kind);

/** Whether a leak's memory is allocated by the same line of the user's as @stack, which is among the diagnosis's. */
bool waste_line_leaks(const struct inspection *inspection, uint32_t stack);

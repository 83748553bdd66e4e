// Paths from roots to objects, merged and folded as in holders.h, in a form to show.
#pragma once

#include "analysis/path_index.h"

enum step_kind {
	STEP_PLAIN,
	STEP_INSIDE, // a part of the collection before it
	// Detours, which some of the objects take, any number of times.
	STEP_LOOP,          // of a list or tree. It comes back to the next plain step
	STEP_INSIDE_DETOUR, // among the parts of a collection
};

struct path_step {
	const char *type;
	const char *field; // leads on from this step; NULL in the last
	enum step_kind kind;
	bool is_users; // of a plain step: its type is
};
DEFINE_VEC(path_step_vec, struct path_step);

/** Its strings belong to a holder_tree. */
struct path {
	int64_t count, bytes; // of the objects at its end, or their change since a baseline
	const char *root;
	struct path_step_vec steps;
};

/** The path to @holder, with the detours that objects took when they were last assigned. Count and bytes are 0. */
struct path path_to_holder(const struct holder_tree *tree, uint32_t holder);
void path_deinit(struct path *path);

/** The stack among the snapshot's origins that allocated most of the objects of @holder, or STACK_NONE. */
uint32_t holder_find_stack(const struct assigned_heap *heap, uint32_t holder);

struct path_end {
	int64_t count, bytes;
	uint32_t holder;
	uint32_t stack; // among the snapshot's origins: see `stack_count`. Or STACK_NONE
};

/** The paths to the live objects of some types. A zeroed search is ready. */
struct path_search {
	uint32_t stack_count; // the caller may set it: so many of the ends get the stack that allocated most
	struct holder_tree tree;
	struct census baseline;
	struct path_end *ends; // largest first
	uint32_t end_count;
	int64_t count, bytes; // over all ends
	int64_t fallen_bytes; // what the other paths have lost since the baseline
	bool is_growth;
	// Private, after path_search_look_up():
	struct path_index index;
	uint64_t *taken; // a bitset of the links that the wanted objects take
};

// In these two, @members are the objects that count: see members.h. NULL is all.

/** Makes the search one for growth: only paths that hold more than in @snapshot, which is not needed afterwards. */
MUST_USE struct error *path_search_set_baseline(struct path_search *search, const struct snapshot *snapshot,
						const uint64_t *members);

/** @is_wanted is by type of @snapshot. It replaces the ends of an earlier run. */
MUST_USE struct error *path_search_run(struct path_search *search, const struct snapshot *snapshot,
				       const bool *is_wanted, const uint64_t *members);

struct path_side {
	const struct snapshot *snapshot; // of a baseline: NULL for none
	const uint64_t *members;
};

/** In place of those two, for snapshots with memos: it is quick once they have their path_index. @search is zeroed. */
MUST_USE struct error *path_search_look_up(struct path_search *search, struct path_side now, struct path_side baseline,
					   const bool *is_wanted);

/** The path of end @index. */
struct path path_search_get(const struct path_search *search, uint32_t index);

void path_search_deinit(struct path_search *search);

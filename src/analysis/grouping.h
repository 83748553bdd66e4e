// Which group each live object of a snapshot is in, for each way to group them.
#pragma once

#include "analysis/dominators.h"
#include "analysis/spanning_tree.h"

enum group_by {
	GROUP_BY_TYPE,
	GROUP_BY_NAMESPACE,
	GROUP_BY_ASSEMBLY,
	GROUP_BY_GENERATION,
	// The type of the nearest dominator that the user's code defines, passing over arrays and objects of the same
	// type. Where there is none, the root that explains the outermost dominator best.
	GROUP_BY_DOMINATOR,
	GROUP_BY_ROOT, // the name of the root that explains it best: see spanning_tree.h
	GROUP_BY_COUNT,
};

/** As --by spells them. */
extern const char *const group_by_names[GROUP_BY_COUNT];

/** The graph_parts that grouping @by needs. */
static inline unsigned group_by_parts(enum group_by by)
{
	return by == GROUP_BY_ROOT || by == GROUP_BY_DOMINATOR ? PART_SLOTS : 0;
}

/** A node has a key, and a key has a group. Keys with the same name share one. Read-only once built. */
struct grouping {
	struct memo_entry *loan;
	struct string_pool names; // by group
	const uint32_t *key;      // by node. That of a dead one means nothing, by root or dominator
	struct u32_vec group_of_key;

	struct spanning_tree spanning;    // only by root
	struct dominator_tree dominators; // only by dominator
	uint32_t *own_key;                // a big array behind `key`, or NULL
};

/** @grouping may be deinitialised whether or not this succeeds. */
MUST_USE struct error *grouping_init(struct grouping *grouping, const struct snapshot *snapshot, enum group_by by);
void grouping_deinit(struct grouping *grouping);

static inline uint32_t grouping_group_of(const struct grouping *grouping, uint32_t node)
{
	return grouping->group_of_key.items[grouping->key[node]];
}

/** One group, by its exact name. */
struct within {
	enum group_by by;
	const char *name;
};
DEFINE_VEC(within_vec, struct within);

/** Takes out of @members all that are in another group. See members.h. */
MUST_USE struct error *members_keep_within(uint64_t *members, const struct snapshot *snapshot,
					   const struct within *within);

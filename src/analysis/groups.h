// The objects of a snapshot, counted in groups. Every object is in one group, so counts and bytes add up.
#pragma once

#include "model/snapshot.h"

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

struct group_request {
	enum group_by by;
	const bool *types;      // by type index: which objects count; NULL is all
	bool dead;              // the unreachable objects. They have no dominator, no root and no retained size
	bool with_retained;     // this costs a dominator tree
	const uint64_t *marked; // a bitset by node, or NULL: these are also counted apart
};

/** A usage error if no snapshot could answer @request. groups_init() checks this too. */
MUST_USE struct error *group_request_check(const struct group_request *request);

/** The graph_parts that grouping @by needs. */
static inline unsigned group_by_parts(enum group_by by)
{
	return by == GROUP_BY_ROOT || by == GROUP_BY_DOMINATOR ? PART_SLOTS : 0;
}

struct group {
	const char *name;
	uint64_t count, bytes;
	uint64_t marked_count, marked_bytes;
	/** The union of what its objects retain. For a root: the objects of the group that no other root reaches. */
	uint64_t retained;
};
DEFINE_VEC(group_vec, struct group);

/** It does not depend on the snapshot once it is built. */
struct groups {
	struct string_pool names;
	struct group_vec list;           // in no particular order; none is empty
	uint64_t count, bytes;           // of all groups
	uint64_t live_count, live_bytes; // of the whole heap, whatever was asked for
};

/** @groups may be deinitialised whether or not this succeeds. */
MUST_USE struct error *groups_init(struct groups *groups, const struct snapshot *snapshot,
				   const struct group_request *request);
void groups_deinit(struct groups *groups);

// The objects of a snapshot, counted in groups. Every object is in one group, so counts and bytes add up.
#pragma once

#include "analysis/grouping.h"

struct group_request {
	enum group_by by;
	const bool *types;       // by type index: which objects count; NULL is all
	bool dead;               // the unreachable objects. They have no dominator, no root and no retained size
	bool with_retained;      // this costs a dominator tree
	const uint64_t *marked;  // a bitset by node, or NULL: these are also counted apart
	const uint64_t *members; // in place of `types`: see members.h
};

/** A usage error if no snapshot could answer @request. groups_init() checks this too. */
MUST_USE struct error *group_request_check(const struct group_request *request);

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
	struct memo_entry *loan; // private
	struct string_pool names;
	struct group_vec list;           // in no particular order; none is empty
	uint64_t count, bytes;           // of all groups
	uint64_t live_count, live_bytes; // of the whole heap, whatever was asked for
};

/** @groups may be deinitialised whether or not this succeeds. */
MUST_USE struct error *groups_init(struct groups *groups, const struct snapshot *snapshot,
				   const struct group_request *request);
void groups_deinit(struct groups *groups);

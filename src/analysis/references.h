// Steps along references, a set of live objects at a time: what `refs` builds its tree from.
//
// A walk stands on a set. Its *branches* are the objects that the set refers to, or for an incoming walk those that
// refer to it, by the name of their type. A branch takes in whole chains of its own type, so a linked list is one step.
//
// Many walks come by all objects of a common type, so a snapshot's memo keeps the long steps from such a set.
#pragma once

#include "analysis/reference_links.h"
#include "analysis/reference_steps.h"
#include "analysis/referrers.h"

#define BRANCH_FIELDS 3
#define WALK_MAX_DEPTH 32

struct branch {
	uint32_t name; // an id in the walk's pool, of a type or a root
	bool is_root;  // only in an incoming walk. It has no objects, and counts the roots of that name
	bool is_leaf;  // no live object of that name refers to anything
	uint32_t type; // one of those with that name
	uint32_t start, node_count;
	uint64_t count, bytes; // with the objects that a sample left out
	/** In an incoming walk: the bytes of the objects at the walk's start that this branch leads to. */
	uint64_t referenced;

	uint64_t fields[BRANCH_FIELDS]; // the first few that make the step: a type and a slot each
	uint32_t field_count;           // one more than fit, if there are more
};
DEFINE_VEC(branch_vec, struct branch);

struct branches {
	struct memo_entry *loan; // private
	struct branch_vec list;
	uint32_t *nodes;    // branch by branch. Read-only
	bool is_by_address; // within each branch
};
void branches_deinit(struct branches *branches);

/** The sets that the walk has come by. */
struct walk_level {
	const uint32_t *nodes;
	uint32_t count;
	uint32_t type; // one of those with its name
	uint64_t referenced;
	uint64_t *members; // a bitset; kept only by an incoming walk
};

struct reference_walk {
	const struct snapshot *snapshot;
	struct string_pool *names;
	bool incoming;
	// Private:
	uint32_t *name_of_type;
	uint32_t *branch_of_name; // while branches are listed: one more than its index. Otherwise 0
	uint32_t *tally_of_name[PARALLEL_MAX_WORKERS]; // the same, for the piece that a worker sorts
	struct type_links links;
	struct stepper stepper;
	uint64_t *live;
	uint32_t *found[2];
	struct referrers referrers;
	struct walk_level levels[WALK_MAX_DEPTH];
	unsigned depth;
};

/** @snapshot needs PART_SLOTS. Walks may share @names. Deinitialise @walk whether or not this succeeds. */
MUST_USE struct error *reference_walk_init(struct reference_walk *walk, const struct snapshot *snapshot,
					   struct string_pool *names, bool incoming);
void reference_walk_deinit(struct reference_walk *walk);

/** The places to start from: those of @members that are alive. */
MUST_USE struct error *reference_walk_start(struct reference_walk *walk, const uint64_t *members, struct branches *ret);

/** Steps onto @branch, one of @from, and lists its branches. Leave it before @from goes, unless this fails. */
MUST_USE struct error *reference_walk_enter(struct reference_walk *walk, const struct branches *from,
					    const struct branch *branch, struct branches *ret);
void reference_walk_leave(struct reference_walk *walk);

/** Appends "Name, Orders" or "[].value". */
void branch_append_fields(const struct branch *branch, const struct snapshot *snapshot, struct buffer *text);

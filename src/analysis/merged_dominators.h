// The dominator tree for people: the objects that one row dominates directly are merged into a row for each type.
//
// Recursion is folded, so that a list or tree takes a few rows however long it is. An object goes back to a row above
// it if that is its parent's and has its type, if it has the same class of the user's, or if the last three types of
// the path have come in that order before.
#pragma once

#include "model/snapshot.h"

struct merged_row {
	const char *name;                   // of the type
	const char *root;                   // only at the top level
	uint32_t parent;                    // a lower index. Row 0 stands for the roots together
	uint32_t first_child, next_sibling; // or 0
	uint32_t depth;
};
DEFINE_VEC(merged_row_vec, struct merged_row);

struct merged_share {
	uint64_t count, bytes;
	uint64_t retained_count, retained; // with those of all rows below
	uint32_t node;                     // one of the row's own, if it has any
};
DEFINE_VEC(merged_share_vec, struct merged_share);

/** Read-only once built. */
struct merged_dominators {
	struct memo_entry *loan;
	struct string_pool names;
	struct merged_row_vec rows;
	struct merged_share_vec shares; // by row, of all live objects
	uint32_t *row_of;               // by node; 0 for a dead one. NULL unless it will count
};

/** @will_count allows merged_dominators_count(). @merged may be deinitialised whether or not this succeeds. */
MUST_USE struct error *merged_dominators_init(struct merged_dominators *merged, const struct snapshot *snapshot,
					      bool will_count);
void merged_dominators_deinit(struct merged_dominators *merged);

/** The shares of @members alone, by row, in a big array that the caller owns. */
MUST_USE struct error *merged_dominators_count(const struct merged_dominators *merged, const struct snapshot *snapshot,
					       const uint64_t *members, struct merged_share **ret);

// The tables of `stacks`. Each is added twice: for people, with shares and with long runs of the framework's frames
// folded, and in full for JSON and CSV.
#pragma once

#include "analysis/call_tree.h"
#include "query/answer.h"

struct call_row {
	uint64_t self, total;
	uint32_t frame, depth;
	const char *role; // "caller", or NULL
	double variance;
};
DEFINE_VEC(call_row_vec, struct call_row);

/** The caller sets the first five. */
struct call_rows {
	const struct profile *profile;
	enum cost cost;
	uint64_t total; // what shares are of
	bool has_errors;
	bool unfolded;
	struct call_row_vec list;
	size_t omitted;
};

enum rows_layout {
	ROWS_LIST,
	ROWS_TREE,
	ROWS_ROLES,
};

void call_rows_deinit(struct call_rows *rows);

void call_rows_add(struct call_rows *rows, const struct call_node *node, uint32_t depth, const char *role);
/** Adds the children of the root. */
void call_rows_add_children(struct call_rows *rows, const struct call_tree *tree, const char *role);
/** Adds the @selected nodes in preorder, down to @levels, or all if that is 0. */
void call_rows_add_tree(struct call_rows *rows, const struct call_tree *tree, const bool *selected, size_t levels);

void call_rows_sort_by_total(struct call_rows *rows);
/** Keeps @top of the rows from index @first on, or all if @top is 0. */
void call_rows_cut(struct call_rows *rows, size_t first, size_t top);

enum column_kind call_rows_column_kind(enum cost cost);

MUST_USE struct error *call_rows_as_text(const struct call_rows *rows, struct answer *answer, enum rows_layout layout);
MUST_USE struct error *call_rows_as_data(const struct call_rows *rows, struct answer *answer, const char *key,
					 enum rows_layout layout);

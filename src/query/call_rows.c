#include "query/call_rows.h"

#include "analysis/allocations.h"
#include "analysis/own_code.h"
#include "query/activity_subject.h"
#include "query/stack_text.h"

// A frame that takes more than one part in this many of the whole, itself or in calls not shown, is never folded.
#define FOLDED_SHARE 20
#define FEWEST_FOLDED 2

void call_rows_deinit(struct call_rows *rows)
{
	call_row_vec_deinit(&rows->list);
}

void call_rows_add(struct call_rows *rows, const struct call_node *node, uint32_t depth, const char *role)
{
	call_row_vec_push(&rows->list,
			  (struct call_row){ node->self, node->total, node->frame, depth, role, node->variance });
}

void call_rows_add_children(struct call_rows *rows, const struct call_tree *tree, const char *role)
{
	const struct call_node *nodes = tree->nodes.items;
	for (uint32_t child = nodes[CALL_ROOT].first_child; child != CALL_NONE; child = nodes[child].next_sibling)
		call_rows_add(rows, &nodes[child], 0, role);
}

void call_rows_add_tree(struct call_rows *rows, const struct call_tree *tree, const bool *selected, size_t levels)
{
	const struct call_node *nodes = tree->nodes.items;
	uint32_t depth = 0;
	for (uint32_t at = nodes[CALL_ROOT].first_child; at != CALL_NONE;) {
		if (selected[at])
			call_rows_add(rows, &nodes[at], depth, NULL);
		if (selected[at] && nodes[at].first_child != CALL_NONE && depth + 1 != levels) {
			at = nodes[at].first_child;
			depth++;
			continue;
		}
		for (; depth > 0 && nodes[at].next_sibling == CALL_NONE; depth--)
			at = nodes[at].parent;
		at = nodes[at].next_sibling;
	}
	rows->omitted += tree->nodes.count - 1 - rows->list.count;
}

static int compare_totals(const void *left, const void *right)
{
	const struct call_row *a = left, *b = right;
	return a->total != b->total ? COMPARE(b->total, a->total) : COMPARE(a->frame, b->frame);
}

void call_rows_sort_by_total(struct call_rows *rows)
{
	call_row_vec_sort(&rows->list, compare_totals);
}

void call_rows_cut(struct call_rows *rows, size_t first, size_t top)
{
	if (!top || rows->list.count - first <= top)
		return;
	rows->omitted += rows->list.count - first - top;
	rows->list.count = first + top;
}

static const struct frame *place_of(const struct call_rows *rows, const struct call_row *row)
{
	return &rows->profile->frames.items[row->frame].place;
}

/** Whether row @index is a frame of the framework that only passes its cost on to the next row. */
static bool passes_on(const struct call_rows *rows, size_t index)
{
	const struct call_row *row = &rows->list.items[index], *end = rows->list.items + rows->list.count;
	if (rows->unfolded || row + 1 == end || row[1].depth != row->depth + 1 || !place_of(rows, row)->in_framework ||
	    row->total - row[1].total > rows->total / FOLDED_SHARE)
		return false;
	for (const struct call_row *below = row + 2; below < end && below->depth > row->depth; below++)
		if (below->depth == row->depth + 1)
			return false;
	return true;
}

struct shown_row {
	const struct call_row *row;
	uint32_t depth;
	size_t folded; // how many rows it stands for, or 0 if only for itself
};
DEFINE_VEC(shown_row_vec, struct shown_row);

static struct shown_row_vec fold_rows(const struct call_rows *rows)
{
	struct shown_row_vec shown = { 0 };
	AUTO(drop_memory) uint32_t *shown_depth = xcalloc(rows->list.count + 1, sizeof(*shown_depth));
	for (size_t i = 0; i < rows->list.count;) {
		const struct call_row *row = &rows->list.items[i];
		size_t run = 0;
		while (row->depth > 0 && passes_on(rows, i + run))
			run++;
		size_t taken = run >= FEWEST_FOLDED ? run : 1;
		shown_row_vec_push(&shown, (struct shown_row){ row, shown_depth[row->depth], taken > 1 ? taken : 0 });
		shown_depth[row->depth + taken] = shown_depth[row->depth] + 1;
		i += taken;
	}
	return shown;
}

static const char *label_of(const struct call_rows *rows, const struct shown_row *shown, struct answer *answer)
{
	if (shown->folded)
		return string_pool_format(&answer->strings, "[%zu frames of the framework]", shown->folded);
	return frame_as_text(answer, place_of(rows, shown->row));
}

enum column_kind call_rows_column_kind(enum cost cost)
{
	return cost_is_time(cost) ? COLUMN_SECONDS : cost_is_count(cost) ? COLUMN_COUNT : COLUMN_BYTES;
}

static double error_of(const struct call_row *row)
{
	return estimate_error((double)row->total, row->variance);
}

struct error *call_rows_as_text(const struct call_rows *rows, struct answer *answer, enum rows_layout layout)
{
	const struct column columns[] = {
		{ NULL, "Self", call_rows_column_kind(rows->cost) },
		{ NULL, "%", COLUMN_SHARE },
		{ NULL, "Total", call_rows_column_kind(rows->cost) },
		{ NULL, "%", COLUMN_SHARE },
		{ NULL, NULL, COLUMN_DEPTH },
		{ NULL, rows->has_errors ? "Error" : NULL, COLUMN_TEXT },
		{ NULL, layout == ROWS_ROLES ? "Role" : NULL, COLUMN_TEXT },
		{ NULL, "Function", COLUMN_TEXT },
	};
	AUTO(shown_row_vec_deinit) struct shown_row_vec shown = fold_rows(rows);
	struct table *table = NULL;
	TRY(answer_add_table(answer, &(struct table_layout){ TABLE_COLUMNS(columns), .not_in_csv = true }, shown.count,
			     0, &table));
	table->omitted = rows->omitted;
	VEC_FOR_EACH (item, &shown) {
		const struct call_row *row = item->row;
		bool has_self = row->self && !item->folded;
		TABLE_SET_ROW(table, item - shown.items, { has_self ? (int64_t)row->self : CELL_UNKNOWN },
			      { has_self ? column_share(row->self, rows->total) : CELL_UNKNOWN }, { row->total },
			      { column_share(row->total, rows->total) }, { item->depth },
			      { .text = answer_keep(answer, text_error(error_of(row)).text) }, { .text = row->role },
			      { .text = label_of(rows, item, answer) });
	}
	return NULL;
}

struct error *call_rows_as_data(const struct call_rows *rows, struct answer *answer, const char *key,
				enum rows_layout layout)
{
	enum column_kind kind = call_rows_column_kind(rows->cost);
	const struct column columns[] = {
		{ layout == ROWS_TREE ? "depth" : NULL, NULL, COLUMN_DEPTH },
		{ layout == ROWS_ROLES ? "role" : NULL, NULL, COLUMN_TEXT },
		{ "function", NULL, COLUMN_TEXT },
		{ "assembly", NULL, COLUMN_TEXT },
		{ "file", NULL, COLUMN_TEXT },
		{ "line", NULL, COLUMN_ID },
		{ kind == COLUMN_SECONDS ? "self_seconds"
		  : kind == COLUMN_COUNT ? "self_count"
					 : "self_bytes",
		  NULL, kind },
		{ kind == COLUMN_SECONDS ? "total_seconds"
		  : kind == COLUMN_COUNT ? "total_count"
					 : "total_bytes",
		  NULL, kind },
		{ kind != COLUMN_SECONDS ? "error" : NULL, NULL, COLUMN_REAL },
		{ "code", NULL, COLUMN_TEXT },
	};
	struct table *table = NULL;
	TRY(answer_add_table(answer, &(struct table_layout){ .key = key, TABLE_COLUMNS(columns), .not_in_text = true },
			     rows->list.count, 0, &table));
	table->omitted = rows->omitted;
	VEC_FOR_EACH (row, &rows->list) {
		const struct frame *place = place_of(rows, row);
		TABLE_SET_ROW(table, row - rows->list.items, { row->depth }, { .text = row->role },
			      { .text = answer_keep(answer, place->function) },
			      { .text = answer_keep(answer, place->assembly) },
			      { .text = place->file ? answer_keep(answer, place->file) : NULL },
			      { place->file ? (int64_t)place->line : CELL_UNKNOWN }, { row->self }, { row->total },
			      { .real = error_rounded(error_of(row)) }, { .text = frame_code_name(place) });
	}
	return NULL;
}

#include "query/dominators.h"

#include "analysis/merged_dominators.h"
#include "analysis/type_name.h"
#include "base/big_array.h"

#define DEFAULT_DEPTH 3
// A row that retains less of the whole answer than one part in this many is not opened.
#define MINOR_FRACTION 1000

struct line {
	uint32_t row; // 0 for the rest of a level
	uint32_t depth;
	size_t omitted;
	struct merged_share share;
};
DEFINE_VEC(line_vec, struct line);

struct listing {
	const struct snapshot *snapshot;
	const struct dominators_question *question;
	struct merged_dominators merged;
	const struct merged_share *shares;
	struct line_vec lines;
	uint32_t largest_closed; // the row that is most worth opening next, or 0
};

static void listing_deinit(struct listing *listing)
{
	merged_dominators_deinit(&listing->merged);
	line_vec_deinit(&listing->lines);
}

static int compare_retained(const void *left, const void *right)
{
	const struct line *a = left, *b = right;
	return COMPARE(b->share.retained, a->share.retained) ?: COMPARE(a->row, b->row);
}

static bool has_children(const struct merged_share *share)
{
	return share->retained_count > share->count;
}

/** It recurses by the depth of the answer, and never of the heap. */
static void list_children(struct listing *listing, uint32_t parent, uint32_t depth)
{
	const struct dominators_question *question = listing->question;
	const struct merged_row *rows = listing->merged.rows.items;
	const struct merged_share *shares = listing->shares;
	AUTO(line_vec_deinit) struct line_vec children = { 0 };
	for (uint32_t row = rows[parent].first_child; row; row = rows[row].next_sibling)
		if (shares[row].retained_count)
			line_vec_push(&children, (struct line){ row, depth, 0, shares[row] });
	line_vec_sort(&children, compare_retained);

	struct line rest = { .depth = depth };
	VEC_FOR_EACH (child, &children) {
		if (question->top && (size_t)(child - children.items) >= question->top) {
			rest.omitted++;
			rest.share.count += child->share.count;
			rest.share.bytes += child->share.bytes;
			rest.share.retained += child->share.retained;
			continue;
		}
		line_vec_push(&listing->lines, *child);
		if (depth + 1 < (question->depth ?: DEFAULT_DEPTH) &&
		    child->share.retained >= shares[question->at].retained / MINOR_FRACTION)
			list_children(listing, child->row, depth + 1);
		else if (has_children(&child->share) &&
			 (!listing->largest_closed || child->share.retained > shares[listing->largest_closed].retained))
			listing->largest_closed = child->row;
	}
	if (rest.omitted)
		line_vec_push(&listing->lines, rest);
}

static const char *label_of(const struct merged_row *row, struct answer *answer)
{
	AUTO(buffer_deinit) struct buffer label = { 0 };
	if (row->root)
		buffer_printf(&label, "%s: ", row->root);
	type_name_append_readable(&label, row->name, NULL);
	return answer_keep(answer, buffer_text(&label));
}

static struct error *add_table(const struct listing *listing, struct answer *answer)
{
	static const struct column columns[] = {
		{ "depth", NULL, COLUMN_DEPTH },       { "id", "Id", COLUMN_ID },
		{ "kind", NULL, COLUMN_TEXT },         { "name", NULL, COLUMN_TEXT },
		{ "root", NULL, COLUMN_TEXT },         { "count", "Count", COLUMN_COUNT },
		{ "bytes", "Size", COLUMN_BYTES },     { "retained", "Retained", COLUMN_BYTES },
		{ "has_children", NULL, COLUMN_FLAG }, { "address", NULL, COLUMN_ADDRESS },
		{ NULL, "Type", COLUMN_TEXT },
	};
	struct table *table = NULL;
	TRY(answer_add_table(answer, &(struct table_layout){ .key = "rows", TABLE_COLUMNS(columns) },
			     listing->lines.count, 0, &table));
	VEC_FOR_EACH (line, &listing->lines) {
		const struct merged_row *row = &listing->merged.rows.items[line->row];
		const struct merged_share *share = &line->share;
		const char *name =
			line->row ? answer_keep(answer, row->name)
				  : string_pool_format(&answer->strings, "(%s more)", text_count(line->omitted).text);
		bool is_single = line->row && share->count == 1;
		TABLE_SET_ROW(
			table, line - listing->lines.items, { line->depth },
			{ line->row ? (int64_t)line->row : CELL_UNKNOWN }, { .text = line->row ? "type" : "rest" },
			{ .text = name }, { .text = row->root ? answer_keep(answer, row->root) : NULL },
			{ share->count }, { share->bytes }, { share->retained }, { has_children(share) },
			{ is_single ? (int64_t)graph_address(&listing->snapshot->graph, share->node) : CELL_UNKNOWN },
			{ .text = line->row ? label_of(row, answer) : name });
	}
	return NULL;
}

static void summarise(const struct listing *listing, struct answer *answer)
{
	const struct dominators_question *question = listing->question;
	const struct merged_row *rows = listing->merged.rows.items;
	const struct merged_share *share = &listing->shares[question->at];
	json_t *trail = json_array();
	for (uint32_t row = (uint32_t)question->at; row; row = rows[row].parent)
		json_array_insert_new(trail, 0,
				      json_pack("{s:I, s:o, s:o}", "id", (json_int_t)row, "name",
						json_text(rows[row].name), "root", json_text(rows[row].root)));
	subset_label(&question->subset, answer);
	answer_set(answer, "at", json_integer(question->at));
	answer_set(answer, "objects", json_integer(share->retained_count));
	answer_set(answer, "retained", json_integer(share->retained));
	answer_set(answer, "trail", trail);

	const char *scope = subset_describe(&question->subset, question->type, answer);
	answer_say(answer, STYLE_STRONG, "%s in %s %s object%s", text_bytes(share->retained).text,
		   text_count(share->retained_count).text, subset_adjective(&question->subset),
		   text_plural(share->retained_count));
	if (scope)
		answer_say(answer, STYLE_PLAIN, " of %s", scope);
	if (question->at)
		answer_say(answer, STYLE_PLAIN, " at and under %s", label_of(&rows[question->at], answer));
	answer_line(answer, STYLE_PLAIN, ".%s",
		    listing->lines.count ? " Under each row is what only it keeps alive." : "");
	if (listing->lines.count)
		answer_blank_line(answer);
}

struct error *query_dominators(const struct subject *subject, const struct dominators_question *question,
			       struct answer *answer)
{
	const struct snapshot *snapshot = subject->snapshot;
	AUTO(drop_memory) bool *types = NULL;
	AUTO(drop_big_array) uint64_t *members = NULL;
	if (question->type)
		TRY(type_pattern_select(snapshot, question->type, &types));
	TRY(subset_find_members(&question->subset, snapshot, types, &members));
	AUTO(listing_deinit) struct listing listing = { .snapshot = snapshot, .question = question };
	TRY(merged_dominators_init(&listing.merged, snapshot, members != NULL));
	if (question->at >= listing.merged.rows.count)
		return error_hint(error_not_found("the dominator tree has no row %s", text_count(question->at).text),
				  "An id holds for one snapshot only. Leave out --at to start from the top.");
	AUTO(drop_big_array) struct merged_share *shares = NULL;
	if (members)
		TRY(merged_dominators_count(&listing.merged, snapshot, members, &shares));
	listing.shares = shares ?: listing.merged.shares.items;
	list_children(&listing, (uint32_t)question->at, 0);

	subject_introduce(subject, answer);
	summarise(&listing, answer);
	TRY(add_table(&listing, answer));
	if (listing.largest_closed && !members && !subject->is_live)
		subject_suggest(subject, answer, "dominators", "--at",
				string_pool_format(&answer->strings, "%u", listing.largest_closed), NULL);
	return NULL;
}

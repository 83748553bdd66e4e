#include "query/heap.h"

#include "analysis/type_name.h"
#include "base/big_array.h"

static int compare_bytes(const void *left, const void *right)
{
	const struct group *a = left, *b = right;
	return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : strcmp(a->name, b->name);
}

static int compare_retained(const void *left, const void *right)
{
	const struct group *a = left, *b = right;
	return a->retained != b->retained ? COMPARE(b->retained, a->retained) : compare_bytes(a, b);
}

static int compare_count(const void *left, const void *right)
{
	const struct group *a = left, *b = right;
	return a->count != b->count ? COMPARE(b->count, a->count) : compare_bytes(a, b);
}

static void summarise(const struct snapshot *snapshot, const struct heap_question *question,
		      const struct groups *groups, struct answer *answer)
{
	uint64_t dead_count =
		(snapshot->estimated ? snapshot->object_count : snapshot->graph.node_count) - groups->live_count;
	uint64_t dead_bytes = snapshot->object_bytes - MIN(groups->live_bytes, snapshot->object_bytes);
	answer_set(answer, "by", json_text(group_by_names[question->by]));
	subset_label(&question->subset, answer);
	answer_set(answer, "objects", json_integer(groups->count));
	answer_set(answer, "bytes", json_integer(groups->bytes));
	answer_set(answer, "live_objects", json_integer(groups->live_count));
	answer_set(answer, "live_bytes", json_integer(groups->live_bytes));
	answer_set(answer, "dead_objects", json_integer(dead_count));
	answer_set(answer, "dead_bytes", json_integer(dead_bytes));

	answer_say(answer, STYLE_STRONG, "%s in %s %s object%s", text_bytes(groups->bytes).text,
		   text_count(groups->count).text, question->dead ? "dead" : subset_adjective(&question->subset),
		   text_plural(groups->count));
	const char *scope = subset_describe(&question->subset, question->type, answer);
	if (scope || question->subset.survival)
		answer_line(answer, STYLE_PLAIN, "%s%s, out of %s.", scope ? " of " : "", scope ?: "",
			    text_bytes(question->dead ? dead_bytes : groups->live_bytes).text);
	else if (question->dead)
		answer_line(answer, STYLE_PLAIN, ", which a GC can free. Another %s is live.",
			    text_bytes(groups->live_bytes).text);
	else if (dead_count)
		answer_line(answer, STYLE_PLAIN, ". Another %s is dead but not yet collected (--dead).",
			    text_bytes(dead_bytes).text);
	else
		answer_line(answer, STYLE_PLAIN, ".");
}

static struct error *add_rows(const struct heap_question *question, const struct groups *groups, struct answer *answer)
{
	const struct column columns[] = {
		{ "name", "Name", COLUMN_TEXT },
		{ "count", "Count", COLUMN_COUNT },
		{ "bytes", "Size", COLUMN_BYTES },
		{ "retained", question->dead ? NULL : "Retained", COLUMN_BYTES },
	};
	const struct table_layout layout = { .key = "rows", TABLE_COLUMNS(columns) };
	struct table *table = NULL;
	TRY(answer_add_table(answer, &layout, groups->list.count, question->top, &table));
	for (size_t row = 0; row < table->row_count; row++) {
		const struct group *group = &groups->list.items[row];
		TABLE_SET_ROW(table, row, { .text = answer_keep(answer, group->name) }, { group->count },
			      { group->bytes }, { group->retained });
	}
	return NULL;
}

struct error *query_heap(const struct subject *subject, const struct heap_question *question, struct answer *answer)
{
	static int (*const orders[])(const void *, const void *) = {
		[ORDER_BY_BYTES] = compare_bytes,
		[ORDER_BY_RETAINED] = compare_retained,
		[ORDER_BY_COUNT] = compare_count,
	};
	AUTO(drop_memory) bool *types = NULL;
	if (question->type)
		TRY(type_pattern_select(subject->snapshot, question->type, &types));
	AUTO(groups_deinit) struct groups groups = { 0 };
	AUTO(drop_big_array) uint64_t *members = NULL;
	TRY(subset_find_members(&question->subset, subject->snapshot, types, &members));
	struct group_request request = { question->by, .dead = question->dead, .with_retained = true,
					 .members = members };
	TRY(groups_init(&groups, subject->snapshot, &request));
	group_vec_sort(&groups.list, orders[question->order]);

	subject_introduce(subject, answer);
	answer_warn_of_missing(answer, subject->snapshot,
			       (question->dead ? MISSING_DEAD : 0) |
				       (question->by == GROUP_BY_GENERATION ? MISSING_GENERATIONS : 0));
	summarise(subject->snapshot, question, &groups, answer);
	if (groups.list.count)
		answer_blank_line(answer);
	TRY(add_rows(question, &groups, answer));
	if (!groups.list.count || question->dead)
		return NULL;
	if (question->by == GROUP_BY_TYPE)
		subset_suggest(&question->subset, subject, "paths", groups.list.items[0].name, answer);
	else if (members)
		subset_suggest(&question->subset, subject, "paths", question->type, answer);
	else
		subject_suggest(subject, answer, "why", NULL, NULL);
	return NULL;
}

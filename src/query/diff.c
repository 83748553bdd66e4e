#include "query/diff.h"

#include "analysis/type_name.h"

struct change {
	const char *name;
	int64_t count, bytes; // afterwards
	int64_t count_change, bytes_change;
};
DEFINE_VEC(change_vec, struct change);

struct error *diff_side_init(struct diff_side *side, const struct subject *subject,
			     const struct diff_question *question, struct answer *answer)
{
	const struct snapshot *snapshot = subject->snapshot;
	*side = (struct diff_side){
		.pid = snapshot->process.pid,
		.taken_at = snapshot->taken_at,
	};
	answer_warn_of(answer, snapshot, subject->source);
	answer_warn_of_missing(answer, snapshot, question->by == GROUP_BY_GENERATION ? MISSING_GENERATIONS : 0);
	AUTO(drop_memory) bool *types = NULL;
	side->no_match = type_pattern_select(snapshot, question->type, &types);
	if (side->no_match)
		return NULL;
	return groups_init(&side->groups, snapshot, &(struct group_request){ .by = question->by, .types = types });
}

void diff_side_deinit(struct diff_side *side)
{
	groups_deinit(&side->groups);
	error_destroy(TAKE(side->no_match));
}

static struct change *change_named(struct change_vec *changes, struct string_pool *names, const char *name)
{
	uint32_t id = string_pool_id(names, name, strlen(name));
	change_vec_reserve(changes, 1);
	return id < changes->count ? &changes->items[id] : change_vec_push(changes, (struct change){ .name = name });
}

static struct change_vec list_changes(const struct groups *before, const struct groups *after)
{
	struct change_vec changes = { 0 };
	AUTO(string_pool_deinit) struct string_pool names = { 0 };
	VEC_FOR_EACH (group, &after->list)
		*change_named(&changes, &names, group->name) =
			(struct change){ group->name, group->count, group->bytes, group->count, group->bytes };
	VEC_FOR_EACH (group, &before->list) {
		struct change *change = change_named(&changes, &names, group->name);
		change->count_change -= group->count;
		change->bytes_change -= group->bytes;
	}
	size_t kept = 0;
	VEC_FOR_EACH (change, &changes)
		if (change->count_change || change->bytes_change)
			changes.items[kept++] = *change;
	changes.count = kept;
	return changes;
}

static int compare_growth(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	return a->bytes_change != b->bytes_change ? COMPARE(b->bytes_change, a->bytes_change)
						  : strcmp(a->name, b->name);
}

static int compare_magnitude(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	int order = COMPARE(llabs(b->bytes_change), llabs(a->bytes_change));
	return order ? order : compare_growth(a, b);
}

/** The largest changes either way, so that --top hides no great fall; of those, growth comes first. */
static struct error *add_rows(struct change_vec *changes, size_t top, struct answer *answer)
{
	static const struct column columns[] = {
		{ "name", "Name", COLUMN_TEXT },
		{ "count_change", "Count", COLUMN_COUNT_CHANGE },
		{ "bytes_change", "Size", COLUMN_BYTES_CHANGE },
		{ "count", "Count now", COLUMN_COUNT },
		{ "bytes", "Size now", COLUMN_BYTES },
	};
	struct table *table = NULL;
	TRY(answer_add_table(answer, &(struct table_layout){ .key = "rows", TABLE_COLUMNS(columns) }, changes->count,
			     top, &table));
	change_vec_sort(changes, compare_magnitude);
	changes->count = table->row_count;
	change_vec_sort(changes, compare_growth);
	VEC_FOR_EACH (change, changes)
		TABLE_SET_ROW(table, change - changes->items, { .text = answer_keep(answer, change->name) },
			      { change->count_change }, { change->bytes_change }, { change->count }, { change->bytes });
	return NULL;
}

static void summarise(const struct diff_side *before, const struct diff_side *after, const char *type,
		      struct answer *answer)
{
	int64_t count_change = after->groups.count - before->groups.count;
	int64_t bytes_change = after->groups.bytes - before->groups.bytes;
	answer_set(answer, "objects", json_integer(after->groups.count));
	answer_set(answer, "bytes", json_integer(after->groups.bytes));
	answer_set(answer, "count_change", json_integer(count_change));
	answer_set(answer, "bytes_change", json_integer(bytes_change));
	answer_say(answer, STYLE_STRONG, "%s, %s live object%s", text_bytes_change(bytes_change).text,
		   text_count_change(count_change).text, text_plural(llabs(count_change)));
	answer_line(answer, STYLE_PLAIN, "%s%s: from %s to %s.", type ? " of " : "", type ? type : "",
		    text_bytes(before->groups.bytes).text, text_bytes(after->groups.bytes).text);

	if (before->pid && after->pid && before->pid != after->pid)
		answer_line(answer, STYLE_PLAIN, "These are two processes, pids %u and %u.", before->pid, after->pid);
	else if (after->taken_at && before->taken_at > after->taken_at)
		answer_line(answer, STYLE_PLAIN, "The first snapshot is the later one, so growth shows as a fall.");
}

struct error *query_diff(struct diff_side *before, struct diff_side *after, const struct subject *subject,
			 const char *baseline, const struct diff_question *question, struct answer *answer)
{
	if (before->no_match && after->no_match)
		return TAKE(after->no_match);
	answer_set(answer, "by", json_text(group_by_names[question->by]));
	summarise(before, after, question->type, answer);

	AUTO(change_vec_deinit) struct change_vec changes = list_changes(&before->groups, &after->groups);
	if (changes.count)
		answer_blank_line(answer);
	TRY(add_rows(&changes, question->top, answer));
	if (!changes.count || changes.items[0].bytes_change <= 0)
		return NULL;
	const char *type = question->by == GROUP_BY_TYPE ? changes.items[0].name : question->type;
	subject_suggest(subject, answer, "paths", "--baseline", baseline, "--type", type ? type : "*", NULL);
	return NULL;
}

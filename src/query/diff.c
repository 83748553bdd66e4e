#include "query/diff.h"

#include "analysis/nested_name.h"
#include "analysis/type_name.h"
#include "base/big_array.h"

struct change {
	const char *name;
	int64_t count, bytes; // afterwards
	int64_t count_change, bytes_change;
	int64_t fate_count[FATE_COUNT], fate_bytes[FATE_COUNT]; // with identity
	int64_t weight;                                         // its claim to a row
};
DEFINE_VEC(change_vec, struct change);

static enum object_fate only_of(const struct diff_question *question)
{
	return question->survival ? question->only : FATE_ANY;
}

/** A nested type without those around it has no namespace either. */
static bool has_short_names(const struct snapshot *snapshot)
{
	VEC_FOR_EACH (type, &snapshot->types)
		if (snapshot->bare && !strpbrk(type->name, ".+ "))
			return true;
	return false;
}

struct error *diff_side_init(struct diff_side *side, const struct subject *subject,
			     const struct diff_question *question, struct answer *answer)
{
	const struct snapshot *snapshot = subject->snapshot;
	*side = (struct diff_side){
		.pid = snapshot->process.pid,
		.taken_at = snapshot->taken_at,
		.mode = snapshot->mode,
		.has_short_names = has_short_names(snapshot),
	};
	answer_warn_of(answer, snapshot, subject->source);
	answer_warn_of_missing(answer, snapshot, question->by == GROUP_BY_GENERATION ? MISSING_GENERATIONS : 0);
	AUTO(drop_memory) bool *types = NULL;
	side->no_match = type_pattern_select(snapshot, question->type, &types);
	if (side->no_match) {
		free(types);
		types = xcalloc(snapshot->types.count + 1, sizeof(*types));
	}
	const struct survival *survival = question->survival;
	bool is_after = survival && survival->second == snapshot;
	if (is_after)
		object_fates_label(survival, types, answer);
	if (side->no_match)
		return NULL;
	AUTO(drop_big_array) uint64_t *members = NULL;
	TRY(subset_find_members(&(struct subset){ .within = question->within }, snapshot, question->type ? types : NULL,
				&members));
	struct group_request request = { .by = question->by, .members = members };
	if (survival)
		request.marked = is_after ? survival->after : survival->before;
	return groups_init(&side->groups, snapshot, &request);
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

/** Adds one of a group's two parts, from before (@sign -1) or after (1), unless another fate alone is wanted. */
static void add_part(struct change *change, enum object_fate fate, int sign, uint64_t count, uint64_t bytes,
		     enum object_fate only)
{
	if (only != FATE_ANY && only != fate)
		return;
	change->count_change += sign * (int64_t)count;
	change->bytes_change += sign * (int64_t)bytes;
	if (sign > 0) {
		change->count += count;
		change->bytes += bytes;
	}
	// A survivor counts in the group that it is in now.
	if (sign > 0 || fate == FATE_DEAD) {
		change->fate_count[fate] += count;
		change->fate_bytes[fate] += bytes;
	}
}

static void add_group(struct change *change, const struct group *group, int sign, enum object_fate only)
{
	add_part(change, FATE_SURVIVED, sign, group->marked_count, group->marked_bytes, only);
	add_part(change, sign > 0 ? FATE_NEW : FATE_DEAD, sign, group->count - group->marked_count,
		 group->bytes - group->marked_bytes, only);
}

static int64_t weigh(const struct change *change, const struct diff_question *question)
{
	int64_t weight = llabs(change->bytes_change);
	if (only_of(question) == FATE_SURVIVED)
		return MAX(weight, change->bytes);
	return question->survival ? MAX(weight, MAX(change->fate_bytes[FATE_NEW], change->fate_bytes[FATE_DEAD]))
				  : weight;
}

static bool names_may_differ(const struct diff_side *before, const struct diff_side *after)
{
	return before->has_short_names != after->has_short_names ||
	       (before->has_short_names && before->mode != after->mode);
}

static void warn_of_names(const struct diff_side *before, const struct diff_side *after, enum group_by by,
			  struct answer *answer)
{
	if (!names_may_differ(before, after))
		return;
	answer_warn(answer, "one side may name nested types without the types around them, %s",
		    by == GROUP_BY_TYPE ? "so they are matched by their own names, and those of one name share a row"
					: "and so without a namespace, which can show as a change");
	if ((before->mode == SNAPSHOT_GCDUMP) != (after->mode == SNAPSHOT_GCDUMP))
		answer_warn(answer, "Microsoft's .gcdump gives sizes without padding, so strings and arrays can differ "
				    "by up to 7 bytes each");
}

static uint32_t short_name_id(struct string_pool *names, const char *name)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	nested_name_append_short(&text, name);
	return string_pool_id(names, buffer_text(&text), strlen(buffer_text(&text)));
}

/** Types with one short name get one name: the full one, unless there are several. */
static void match_nested_names(struct groups *before, struct groups *after, struct answer *answer)
{
	struct groups *const sides[] = { before, after };
	AUTO(string_pool_deinit) struct string_pool names = { 0 };
	AUTO(map_deinit) struct map shown = { 0 };
	for (size_t side = 0; side < ARRAY_LENGTH(sides); side++) {
		VEC_FOR_EACH (group, &sides[side]->list) {
			uint32_t own = string_pool_id(&names, group->name, strlen(group->name));
			uint32_t key = short_name_id(&names, group->name), *name = map_entry(&shown, key);
			if (own != key)
				*name = *name == MAP_ABSENT || *name == own ? own : key;
		}
	}
	for (size_t side = 0; side < ARRAY_LENGTH(sides); side++) {
		VEC_FOR_EACH (group, &sides[side]->list) {
			uint32_t name = map_get(&shown, short_name_id(&names, group->name));
			if (name != MAP_ABSENT)
				group->name = answer_keep(answer, names.strings.items[name]);
		}
	}
}

static struct change_vec list_changes(const struct groups *before, const struct groups *after,
				      const struct diff_question *question, struct change *total)
{
	struct change_vec changes = { 0 };
	AUTO(string_pool_deinit) struct string_pool names = { 0 };
	for (int sign = -1; sign <= 1; sign += 2) {
		VEC_FOR_EACH (group, sign > 0 ? &after->list : &before->list) {
			add_group(change_named(&changes, &names, group->name), group, sign, only_of(question));
			add_group(total, group, sign, only_of(question));
		}
	}
	size_t kept = 0;
	VEC_FOR_EACH (change, &changes) {
		change->weight = weigh(change, question);
		if (change->count_change || change->weight)
			changes.items[kept++] = *change;
	}
	changes.count = kept;
	return changes;
}

static int compare_growth(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	return COMPARE(b->bytes_change, a->bytes_change) ?: COMPARE(b->weight, a->weight) ?: strcmp(a->name, b->name);
}

static int compare_magnitude(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	return COMPARE(b->weight, a->weight) ?: compare_growth(a, b);
}

static const struct column columns[] = {
	{ "name", "Name", COLUMN_TEXT },
	{ "count_change", "Count", COLUMN_COUNT_CHANGE },
	{ "bytes_change", "Size", COLUMN_BYTES_CHANGE },
	{ "count", "Count now", COLUMN_COUNT },
	{ "bytes", "Size now", COLUMN_BYTES },
	// With identity, by enum object_fate:
	{ "new", "New", COLUMN_COUNT },
	{ "survived", "Survived", COLUMN_COUNT },
	{ "dead", "Dead", COLUMN_COUNT },
};
#define PLAIN_COLUMNS (ARRAY_LENGTH(columns) - FATE_COUNT)

/** The largest changes either way, so that --top hides no great fall; of those, growth comes first. */
static struct error *add_rows(struct change_vec *changes, const struct diff_question *question, struct answer *answer)
{
	struct table_layout layout = { "rows", columns, .column_count = PLAIN_COLUMNS };
	layout.column_count += question->survival ? FATE_COUNT : 0;
	struct table *table = NULL;
	TRY(answer_add_table(answer, &layout, changes->count, question->top, &table));
	change_vec_sort(changes, compare_magnitude);
	changes->count = table->row_count;
	if (only_of(question) == FATE_ANY)
		change_vec_sort(changes, compare_growth);
	VEC_FOR_EACH (change, changes) {
		size_t row = (size_t)(change - changes->items);
		TABLE_SET_ROW(table, row, { .text = answer_keep(answer, change->name) }, { change->count_change },
			      { change->bytes_change }, { change->count }, { change->bytes });
		for (enum object_fate fate = 0; fate < FATE_COUNT && question->survival; fate++)
			table_row(table, row)[PLAIN_COLUMNS + fate].number = change->fate_count[fate];
	}
	return NULL;
}

static const char *scope_of(const struct diff_question *question, struct answer *answer)
{
	return subset_describe(&(struct subset){ .within = question->within }, question->type, answer);
}

static void summarise_fates(const struct change *total, const struct diff_question *question, struct answer *answer)
{
	const char *separator = "";
	for (enum object_fate fate = 0; fate < FATE_COUNT; fate++) {
		answer_set(answer, fate_names[fate], json_integer(total->fate_count[fate]));
		if (only_of(question) != FATE_ANY && only_of(question) != fate)
			continue;
		answer_say(answer, only_of(question) == fate ? STYLE_STRONG : STYLE_PLAIN, "%s%s %s (%s)", separator,
			   text_count(total->fate_count[fate]).text, fate_names[fate],
			   text_bytes(total->fate_bytes[fate]).text);
		separator = ", ";
	}
	const char *scope = only_of(question) == FATE_ANY ? NULL : scope_of(question, answer);
	answer_line(answer, STYLE_PLAIN, "%s%s.", scope ? " of " : "", scope ?: "");
}

static void summarise(const struct diff_side *before, const struct diff_side *after, const struct change *total,
		      const struct diff_question *question, struct answer *answer)
{
	const char *type = scope_of(question, answer);
	subset_label(&(struct subset){ .within = question->within }, answer);
	answer_set(answer, "objects", json_integer(total->count));
	answer_set(answer, "bytes", json_integer(total->bytes));
	answer_set(answer, "count_change", json_integer(total->count_change));
	answer_set(answer, "bytes_change", json_integer(total->bytes_change));
	if (only_of(question) == FATE_ANY) {
		answer_say(answer, STYLE_STRONG, "%s, %s live object%s", text_bytes_change(total->bytes_change).text,
			   text_count_change(total->count_change).text, text_plural(llabs(total->count_change)));
		answer_line(answer, STYLE_PLAIN, "%s%s: from %s to %s.", type ? " of " : "", type ? type : "",
			    text_bytes(before->groups.bytes).text, text_bytes(after->groups.bytes).text);
	} else {
		answer_set(answer, "only", json_text(fate_names[only_of(question)]));
	}
	if (question->survival)
		summarise_fates(total, question, answer);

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
	warn_of_names(before, after, question->by, answer);
	if (question->by == GROUP_BY_TYPE && names_may_differ(before, after))
		match_nested_names(&before->groups, &after->groups, answer);
	struct change total = { 0 };
	AUTO(change_vec_deinit)
	struct change_vec changes = list_changes(&before->groups, &after->groups, question, &total);
	summarise(before, after, &total, question, answer);
	if (changes.count)
		answer_blank_line(answer);
	TRY(add_rows(&changes, question, answer));
	if (!changes.count || changes.items[0].bytes_change <= 0)
		return NULL;
	const char *type = question->by == GROUP_BY_TYPE ? changes.items[0].name : question->type;
	if (question->within.count)
		subset_suggest(&(struct subset){ question->within, .baseline = baseline }, subject, "paths", type,
			       answer);
	else if (only_of(question) == FATE_NEW)
		subject_suggest(subject, answer, "objects", "--baseline", baseline, "--only", "new", "--type",
				type ? type : "*", NULL);
	else
		subject_suggest(subject, answer, "paths", "--baseline", baseline, "--type", type ? type : "*", NULL);
	return NULL;
}

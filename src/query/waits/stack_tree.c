#include "query/waits/stack_tree.h"

#include "model/known_waits.h"

#define MOST_IDS 8
#define MOST_INDENT 40
// Of a longer stack, the text has both ends.
#define MOST_LINES 60

/** One line of the tree. Its strings belong to the answer, so equal ones have equal addresses. */
struct line {
	const char *text, *remark;
	enum text_style style;
};
DEFINE_VEC(line_vec, struct line);

struct branch_line {
	struct line line;
	uint32_t parent, first_child, last_child, next;
	uint32_t indent;
	uint64_t count;
	struct u32_vec thread_ids; // of a leaf
};
DEFINE_VEC(branch_line_vec, struct branch_line);

struct tree {
	struct answer *answer;
	struct branch_line_vec lines; // the first is the root, which is not shown
	struct map children;          // by a parent, and a line's id
	struct string_pool ids;
};

static void tree_deinit(struct tree *tree)
{
	VEC_FOR_EACH (line, &tree->lines)
		u32_vec_deinit(&line->thread_ids);
	branch_line_vec_deinit(&tree->lines);
	map_deinit(&tree->children);
	string_pool_deinit(&tree->ids);
}

void stack_groups_deinit(struct stack_group_vec *groups)
{
	VEC_FOR_EACH (group, groups) {
		frame_vec_deinit(&group->frames);
		u32_vec_deinit(&group->thread_ids);
		json_decref(group->json);
	}
	stack_group_vec_deinit(groups);
}

json_t *frame_as_json(const struct frame *frame)
{
	return json_pack("{s:o, s:o, s:o, s:o, s:b}", "function", json_text(frame->function), "assembly",
			 json_text(*frame->assembly ? frame->assembly : NULL), "file", json_text(frame->file), "line",
			 frame->file ? json_integer(frame->line) : json_null(), "framework", frame->in_framework);
}

static const struct frame *find_users_frame(const struct frame_vec *frames)
{
	VEC_FOR_EACH (frame, frames)
		if (known_frame_is_users(frame))
			return frame;
	return NULL;
}

static bool same_place(const struct frame *a, const struct frame *b)
{
	return a->line == b->line && strcmp(a->function, b->function) == 0;
}

/** Where the text starts: at the user's outermost frame, or else at the first that tells the thread's purpose. */
static size_t count_shown(const struct frame_vec *frames)
{
	bool has_users = find_users_frame(frames);
	size_t count = frames->count;
	while (count > 1 && (has_users ? !known_frame_is_users(&frames->items[count - 1])
				       : known_frame_is_plumbing(&frames->items[count - 1])))
		count--;
	return count;
}

/** Outermost first. A run of the framework's frames becomes the one that was called, and so does a recursion. */
static void fold(struct answer *answer, const struct stack_group *group, bool all_frames, struct line_vec *lines)
{
	const struct frame_vec *frames = &group->frames;
	for (size_t left = all_frames ? frames->count : count_shown(frames); left;) {
		const struct frame *frame = &frames->items[--left];
		bool is_users = known_frame_is_users(frame);
		bool is_inlined = left + 1 == group->inlined;
		size_t run = 1;
		for (; left && !all_frames; left--, run++)
			if (is_users ? !same_place(frame, &frames->items[left - 1])
				     : known_frame_is_users(&frames->items[left - 1]))
				break;
		AUTO(buffer_deinit) struct buffer remark = { 0 };
		if (frame->file)
			buffer_printf(&remark, "  %s:%u", frame_file_name(frame), frame->line);
		if (is_inlined)
			buffer_append_text(&remark, "  (inlined)");
		if (run > 1 && is_users)
			buffer_printf(&remark, "  (%s times)", text_count(run).text);
		else if (run > 1)
			buffer_append_text(&remark, " ...");
		line_vec_push(lines, (struct line){ answer_keep(answer, frame->function),
						    answer_keep(answer, buffer_text(&remark)),
						    is_users ? STYLE_PLAIN : STYLE_FAINT });
	}
	if (all_frames || lines->count <= MOST_LINES)
		return;
	size_t half = MOST_LINES / 2, cut = lines->count - MOST_LINES + 1;
	const char *gap =
		string_pool_format(&answer->strings, "... %s more lines (--all-frames)", text_count(cut).text);
	lines->items[half] = (struct line){ gap, "", STYLE_FAINT };
	memmove(&lines->items[half + 1], &lines->items[half + cut],
		(lines->count - half - cut) * sizeof(*lines->items));
	lines->count = MOST_LINES;
}

static uint32_t add_child(struct tree *tree, uint32_t parent, const struct line *line)
{
	AUTO(drop_memory) char *key = xasprintf("%s\n%s", line->text, line->remark);
	uint32_t *child =
		map_entry(&tree->children, (uint64_t)parent << 32 | string_pool_id(&tree->ids, key, SIZE_MAX));
	if (*child != MAP_ABSENT)
		return *child;
	*child = (uint32_t)tree->lines.count;
	branch_line_vec_push(&tree->lines, (struct branch_line){ .line = *line, .parent = parent });
	struct branch_line *above = &tree->lines.items[parent];
	*(above->first_child ? &tree->lines.items[above->last_child].next : &above->first_child) = *child;
	above->last_child = *child;
	return *child;
}

static void add_group(struct tree *tree, const struct stack_group *group, bool all_frames)
{
	struct string_pool *strings = &tree->answer->strings;
	AUTO(line_vec_deinit) struct line_vec lines = { 0 };
	fold(tree->answer, group, all_frames, &lines);
	if (!lines.count)
		line_vec_push(&lines, (struct line){ "(no managed code)", "", STYLE_FAINT });
	if (group->exception)
		line_vec_push(&lines, (struct line){ string_pool_format(strings, "! in flight: %s", group->exception),
						     "", STYLE_BAD });
	line_vec_push(&lines, (struct line){ string_pool_format(strings, "> %s%s", group->stuck ? "stuck: " : "",
								group->description),
					     "", group->stuck ? STYLE_BAD : STYLE_STRONG });
	uint32_t at = 0;
	VEC_FOR_EACH (line, &lines) {
		at = add_child(tree, at, line);
		tree->lines.items[at].count += group->count;
	}
	VEC_FOR_EACH (id, &group->thread_ids)
		u32_vec_push(&tree->lines.items[at].thread_ids, *id);
}

static void show_line(struct tree *tree, struct branch_line *line, int width)
{
	struct answer *answer = tree->answer;
	const struct branch_line *parent = &tree->lines.items[line->parent];
	bool forks = parent->first_child != parent->last_child;
	line->indent = line->parent ? MIN(parent->indent + 2 * forks, MOST_INDENT) : 0;
	if (!line->parent)
		answer_blank_line(answer);
	answer_say(answer, STYLE_STRONG, "%*s  %*s", width, forks || !line->parent ? text_count(line->count).text : "",
		   (int)line->indent, "");
	answer_say(answer, line->line.style, "%s", line->line.text);
	answer_line(answer, STYLE_FAINT, "%s", line->line.remark);

	const struct u32_vec *ids = &line->thread_ids;
	if (!ids->count)
		return;
	answer_say(answer, STYLE_FAINT, "%*s    thread%s", width + (int)line->indent, "", text_plural(ids->count));
	for (size_t i = 0; i < MIN(ids->count, MOST_IDS); i++)
		answer_say(answer, STYLE_FAINT, "%s %u", i ? "," : "", ids->items[i]);
	if (ids->count > MOST_IDS)
		answer_say(answer, STYLE_FAINT, " and %zu more", ids->count - MOST_IDS);
	answer_blank_line(answer);
}

static void show_tree(struct answer *answer, const struct stack_group_vec *groups,
		      const struct stack_tree_options *options)
{
	AUTO(tree_deinit) struct tree tree = { .answer = answer };
	branch_line_vec_push(&tree.lines, (struct branch_line){ 0 });
	uint64_t total = 0;
	VEC_FOR_EACH (group, groups) {
		add_group(&tree, group, options->all_frames);
		total += group->count;
	}
	int width = (int)MAX(strlen(options->heading), strlen(text_count(total).text));
	answer_blank_line(answer);
	answer_line(answer, STYLE_STRONG, "%*s  Calls, outermost first", width, options->heading);
	struct branch_line *lines = tree.lines.items;
	for (uint32_t at = lines[0].first_child; at;) {
		show_line(&tree, &lines[at], width);
		if (lines[at].first_child) {
			at = lines[at].first_child;
			continue;
		}
		while (at && !lines[at].next)
			at = lines[at].parent;
		at = lines[at].next;
	}
	if (!options->omitted)
		return;
	answer_blank_line(answer);
	answer_line(answer, STYLE_FAINT, "... and %s more (--top 0 shows all)", text_count(options->omitted).text);
}

static json_t *group_as_json(const struct stack_group *group)
{
	json_t *ids = json_array(), *frames = json_array();
	VEC_FOR_EACH (id, &group->thread_ids)
		json_array_append_new(ids, json_integer(*id));
	VEC_FOR_EACH (frame, &group->frames)
		json_array_append_new(frames, frame_as_json(frame));
	if (group->inlined)
		json_object_set_new(json_array_get(frames, group->inlined - 1), "inlined", json_true());
	json_t *json =
		json_pack("{s:I, s:o, s:s, s:o, s:b}", "count", (json_int_t)group->count, "thread_ids", ids, "state",
			  group->state, "description", json_text(group->description), "stuck", group->stuck);
	json_object_update(json, group->json);
	json_object_set_new(json, "frames", frames);
	return json;
}

static struct error *add_rows(struct answer *answer, const struct stack_group_vec *groups)
{
	static const struct column columns[] = {
		{ "count", NULL, COLUMN_COUNT }, { "state", NULL, COLUMN_TEXT }, { "function", NULL, COLUMN_TEXT },
		{ "file", NULL, COLUMN_TEXT },   { "line", NULL, COLUMN_ID },    { "description", NULL, COLUMN_TEXT },
	};
	struct table *table = NULL;
	TRY(answer_add_table(answer, &(struct table_layout){ TABLE_COLUMNS(columns), .not_in_text = true },
			     groups->count, 0, &table));
	for (size_t row = 0; row < groups->count; row++) {
		const struct stack_group *group = &groups->items[row];
		const struct frame *frame = find_users_frame(&group->frames);
		if (!frame && group->frames.count)
			frame = &group->frames.items[count_shown(&group->frames) - 1];
		TABLE_SET_ROW(table, row, { (int64_t)group->count }, { .text = group->state },
			      { .text = frame ? answer_keep(answer, frame->function) : NULL },
			      { .text = frame ? frame->file : NULL },
			      { frame && frame->file ? frame->line : CELL_UNKNOWN }, { .text = group->description });
	}
	return NULL;
}

struct error *answer_show_stacks(struct answer *answer, const struct stack_group_vec *groups,
				 const struct stack_tree_options *options)
{
	json_t *list = json_array();
	VEC_FOR_EACH (group, groups)
		json_array_append_new(list, group_as_json(group));
	answer_set(answer, "groups", list);
	if (options->omitted)
		answer_set(answer, "groups_omitted", json_integer((json_int_t)options->omitted));
	if (groups->count)
		show_tree(answer, groups, options);
	return add_rows(answer, groups);
}

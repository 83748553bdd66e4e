#include "query/paths.h"

#include "analysis/type_name.h"
#include "base/big_array.h"

#define MOST_LOOP_FIELDS 3
#define MOST_FRAMEWORK_LINES 5

static json_t *step_as_json(const struct path_step *step)
{
	static const char *const folds[] = {
		[STEP_INSIDE] = "inside",
		[STEP_LOOP] = "loop",
		[STEP_INSIDE_DETOUR] = "detour",
	};
	AUTO(buffer_deinit) struct buffer method = { 0 };
	const char *call = known_describe_call(step->type, &method) ? buffer_text(&method) : NULL;
	return json_pack("{s:o, s:o, s:b, s:o, s:b, s:o}", "type", json_text(step->type), "field",
			 json_text(step->field), "folded", step->kind != STEP_PLAIN, "fold",
			 json_text(folds[step->kind]), "is_users", step->is_users, "call", json_text(call));
}

json_t *path_as_json(const struct path *path)
{
	json_t *steps = json_array();
	VEC_FOR_EACH (step, &path->steps)
		json_array_append_new(steps, step_as_json(step));
	return json_pack("{s:I, s:I, s:o, s:o}", "count", (json_int_t)path->count, "bytes", (json_int_t)path->bytes,
			 "root", json_text(path->root), "steps", steps);
}

static void append_type(struct buffer *text, const char *type)
{
	AUTO(buffer_deinit) struct buffer method = { 0 };
	if (known_describe_call(type, &method))
		buffer_printf(text, "(call of %s)", buffer_text(&method));
	else
		type_name_append_readable(text, type, NULL);
}

static void append_field(struct buffer *text, const char *field, bool of_element)
{
	if (strncmp(field, "[]", 2) == 0)
		buffer_printf(text, " [*]%s", field + 2);
	else if (of_element)
		buffer_printf(text, " [*]%s%s", *field ? "." : "", field);
	else if (*field)
		buffer_printf(text, "%s%s", strchr(field, ' ') ? " " : ".", field);
}

static void append_step(struct buffer *text, const char *type, const char *field, bool of_element)
{
	if (field && known_describe_variable(type, field, text))
		return;
	append_type(text, type);
	append_field(text, field ?: "", of_element);
}

/** One line of a path's text: a plain step, the loops before it, and the insides of its collection after it. */
struct path_line {
	struct buffer step, loops;
	size_t next; // the first step that is not yet shown
};

static void path_line_deinit(struct path_line *line)
{
	buffer_deinit(&line->step);
	buffer_deinit(&line->loops);
}

static bool read_line(const struct path *path, struct path_line *line)
{
	const struct path_step *steps = path->steps.items;
	size_t count = path->steps.count, loops = 0;
	line->step.size = line->loops.size = 0;
	for (; line->next < count && steps[line->next].kind != STEP_PLAIN; line->next++) {
		if (steps[line->next].kind != STEP_LOOP || loops++ >= MOST_LOOP_FIELDS)
			continue;
		buffer_append_text(&line->loops, loops > 1 ? ", " : " (after any number of ");
		type_name_append_short(&line->loops, steps[line->next].type);
		append_field(&line->loops, steps[line->next].field, false);
	}
	if (loops > MOST_LOOP_FIELDS)
		buffer_printf(&line->loops, " and %zu more", loops - MOST_LOOP_FIELDS);
	buffer_append_text(&line->loops, loops ? ")" : "");
	if (line->next == count)
		return false;

	const struct path_step *plain = &steps[line->next++], *leaving = plain;
	for (size_t i = line->next; i < count && steps[i].kind != STEP_PLAIN; i++)
		if (steps[i].kind == STEP_INSIDE)
			leaving = &steps[i];
	append_step(&line->step, plain->type, leaving->field, leaving != plain);
	return true;
}

/** How many lines come before that of the first of the user's objects, or 0 if there is none. */
static size_t count_framework_lines(const struct path *path)
{
	size_t lines = 0;
	VEC_FOR_EACH (step, &path->steps) {
		if (step->is_users)
			return lines;
		lines += step->kind == STEP_PLAIN;
	}
	return 0;
}

void answer_show_path(struct answer *answer, const struct path *path, bool brief)
{
	answer_line(answer, STYLE_PLAIN, "  %s", path->root);
	AUTO(path_line_deinit) struct path_line line = { 0 };
	size_t framework_lines = brief ? count_framework_lines(path) : 0;
	if (framework_lines > MOST_FRAMEWORK_LINES) {
		answer_line(answer, STYLE_FAINT, "  -> (%zu steps in the framework)", framework_lines - 1);
		while (--framework_lines)
			read_line(path, &line);
	}
	while (read_line(path, &line)) {
		answer_say(answer, STYLE_PLAIN, "  -> %s", buffer_text(&line.step));
		answer_line(answer, STYLE_FAINT, "%s", buffer_text(&line.loops));
	}
}

static const char *path_on_one_line(struct answer *answer, const struct path *path)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	AUTO(path_line_deinit) struct path_line line = { 0 };
	while (read_line(path, &line))
		buffer_printf(&text, "%s%s%s", text.size ? " -> " : "", buffer_text(&line.step),
			      buffer_text(&line.loops));
	return answer_keep(answer, buffer_text(&text));
}

static void summarise(struct answer *answer, const struct paths_question *question)
{
	const struct path_search *search = question->search;
	const char *scope = subset_describe(&question->subset, question->type, answer) ?: "The heap";
	const char *adjective = subset_adjective(&question->subset);
	subset_label(&question->subset, answer);
	bool is_growth = search->is_growth;
	if (!search->end_count && is_growth)
		answer_line(answer, STYLE_STRONG, "No path holds more of %s than in the baseline.", scope);
	else if (!search->end_count && question->subset.survival)
		answer_line(answer, STYLE_STRONG, "%s has no %s object.", scope, adjective);
	else if (!search->end_count)
		answer_line(answer, STYLE_STRONG, "Nothing holds %s: no object of it is alive.", scope);
	else if (is_growth)
		answer_line(answer, STYLE_STRONG, "%s has grown by %s (%s objects) on %s path%s.", scope,
			    text_bytes(search->bytes).text, text_count_change(search->count).text,
			    text_count(search->end_count).text, text_plural(search->end_count));
	else
		answer_line(answer, STYLE_STRONG, "%s: %s %s object%s of %s, on %s path%s.", scope,
			    text_count(search->count).text, adjective, text_plural(search->count),
			    text_bytes(search->bytes).text, text_count(search->end_count).text,
			    text_plural(search->end_count));
	if (search->fallen_bytes)
		answer_line(answer, STYLE_PLAIN, "On other paths it has shrunk by %s.",
			    text_bytes(search->fallen_bytes).text);
	answer_set(answer, "count", json_integer(search->count));
	answer_set(answer, "bytes", json_integer(search->bytes));
}

static void show_with_heading(struct answer *answer, const struct path_search *search, const struct path *path)
{
	bool is_growth = search->is_growth;
	answer_blank_line(answer);
	answer_line(answer, STYLE_STRONG, "%s in %s object%s (%.0f%%)",
		    is_growth ? text_bytes_change(path->bytes).text : text_bytes(path->bytes).text,
		    is_growth ? text_count_change(path->count).text : text_count(path->count).text,
		    text_plural(path->count), 100.0 * (double)path->bytes / (double)search->bytes);
	answer_show_path(answer, path, false);
}

struct error *paths_question_set_baseline(const struct paths_question *question, const struct snapshot *snapshot)
{
	AUTO(drop_big_array) uint64_t *members = NULL;
	TRY(subset_find_members(&question->subset, snapshot, NULL, &members));
	return path_search_set_baseline(question->search, snapshot, members);
}

static struct error *run_search(const struct paths_question *question, const struct snapshot *snapshot)
{
	AUTO(drop_memory) bool *is_wanted = NULL;
	AUTO(drop_big_array) uint64_t *members = NULL, *earlier = NULL;
	TRY(type_pattern_select(snapshot, question->type, &is_wanted));
	TRY(subset_find_members(&question->subset, snapshot, NULL, &members));
	if (!snapshot->memo)
		return path_search_run(question->search, snapshot, is_wanted, members);
	if (question->baseline)
		TRY(subset_find_members(&question->subset, question->baseline, NULL, &earlier));
	return path_search_look_up(question->search, (struct path_side){ snapshot, members },
				   (struct path_side){ question->baseline, earlier }, is_wanted);
}

struct error *query_paths(const struct subject *subject, const struct paths_question *question, struct answer *answer)
{
	static const struct column columns[] = {
		{ "count", NULL, COLUMN_COUNT },
		{ "bytes", NULL, COLUMN_BYTES },
		{ "root", NULL, COLUMN_TEXT },
		{ "path", NULL, COLUMN_TEXT },
	};
	struct path_search *search = question->search;
	TRY(run_search(question, subject->snapshot));
	struct table *csv = NULL;
	TRY(answer_add_table(answer, &(struct table_layout){ TABLE_COLUMNS(columns), .not_in_text = true },
			     search->end_count, question->top, &csv));

	subject_introduce(subject, answer);
	answer_warn_of_missing(answer, subject->snapshot, MISSING_FIELDS);
	summarise(answer, question);
	json_t *paths = json_array();
	for (uint32_t i = 0; i < csv->row_count; i++) {
		AUTO(path_deinit) struct path path = path_search_get(search, i);
		show_with_heading(answer, search, &path);
		json_array_append_new(paths, path_as_json(&path));
		TABLE_SET_ROW(csv, i, { path.count }, { path.bytes }, { .text = answer_keep(answer, path.root) },
			      { .text = path_on_one_line(answer, &path) });
	}
	answer_set(answer, "paths", paths);
	if (csv->omitted) {
		answer_blank_line(answer);
		answer_line(answer, STYLE_FAINT, "... and %s more (--top 0 shows all)", text_count(csv->omitted).text);
		answer_set(answer, "paths_omitted", json_integer((json_int_t)csv->omitted));
	}
	if (!search->end_count && !search->is_growth && question->type && !question->subset.survival)
		subject_suggest(subject, answer, "heap", "--dead", "--type", question->type, NULL);
	return NULL;
}

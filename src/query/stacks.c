#include "query/stacks.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "base/big_array.h"
#include "base/clock.h"
#include "query/call_rows.h"

// A tree leaves out what costs less than one part in this many, unless all rows are asked for.
#define SMALLEST_SHARE 200

const char *const stacks_view_names[VIEW_COUNT] = { "top", "top-down", "bottom-up", "callers" };

struct inquiry {
	const struct profile *profile;
	const struct stacks_question *question;
	struct answer *answer;
	uint64_t *by_stack, total;
	struct call_tree flat, top_down;
};

static void inquiry_deinit(struct inquiry *inquiry)
{
	big_array_destroy(inquiry->by_stack);
	call_tree_deinit(&inquiry->flat);
	call_tree_deinit(&inquiry->top_down);
}

static struct call_rows begin_rows(const struct inquiry *inquiry)
{
	return (struct call_rows){ .profile = inquiry->profile, .total = inquiry->total };
}

static const struct profile_frame *frame_of(const struct inquiry *inquiry, const struct call_node *node)
{
	return &inquiry->profile->frames.items[node->frame];
}

static const struct call_node *costliest_function(const struct inquiry *inquiry)
{
	return &inquiry->flat.nodes.items[inquiry->flat.nodes.items[CALL_ROOT].first_child];
}

static json_t *json_seconds(uint64_t nanoseconds)
{
	return json_real((double)nanoseconds / SECOND);
}

static json_t *frame_as_json(const struct frame *place)
{
	return json_pack("{so so so so}", "function", json_text(place->function), "assembly",
			 json_text(place->assembly), "file", json_text(place->file), "line",
			 place->file ? json_integer(place->line) : json_null());
}

void answer_warn_of_profile(struct answer *answer, const struct profile *profile, enum cost cost)
{
	if (profile->cpu_is_estimated && cost == COST_CPU_TIME)
		answer_warn(answer, "CPU time is estimated: this trace does not say how long each thread ran, as one "
				    "from `heapwhy trace collect` does");
	VEC_FOR_EACH (warning, &profile->warnings)
		answer_warn(answer, "%s", *warning);
}

static void summarise(const struct inquiry *inquiry)
{
	const struct profile *profile = inquiry->profile;
	const struct stacks_question *question = inquiry->question;
	struct answer *answer = inquiry->answer;
	bool is_cpu = question->cost == COST_CPU_TIME, estimated = is_cpu && profile->cpu_is_estimated;
	int64_t end = question->to ? MIN(question->to, profile->duration) : profile->duration;
	int64_t span = MAX(end - question->from, 0);
	answer_set(answer, "kind", json_text("cpu"));
	answer_set(answer, "time", json_text(is_cpu ? "cpu" : "wall"));
	answer_set(answer, "view", json_text(stacks_view_names[question->view]));
	answer_set(answer, "seconds", json_seconds(inquiry->total));
	answer_set(answer, "estimated", json_boolean(estimated));
	answer_set(answer, "duration_seconds", json_seconds(span));
	answer_set(answer, "overhead_seconds",
		   profile->cpu_is_estimated ? json_null() : json_seconds(profile->overhead));
	answer_set(answer, "samples", json_integer((json_int_t)profile->observations));
	answer_set(answer, "lost", json_integer((json_int_t)profile->lost_events));
	answer_set(answer, "unresolved", json_integer((json_int_t)profile->unresolved_count));
	answer_warn_of_profile(answer, profile, question->cost);

	answer_say(answer, STYLE_FAINT, "%s%s(pid %" PRIu32 "), traced for %s: %s samples of %s thread%s",
		   profile->process_name, *profile->process_name ? " " : "", profile->pid,
		   text_duration(profile->duration).text, text_count(profile->observations).text,
		   text_count(profile->threads.count).text, text_plural(profile->threads.count));
	answer_line(answer, STYLE_FAINT, ".");
	answer_say(answer, STYLE_STRONG, "%s%s of %s", estimated ? "An estimated " : "",
		   text_duration((int64_t)inquiry->total).text, is_cpu ? "CPU time" : "wall time");
	answer_say(answer, STYLE_PLAIN, "%s in %s", is_cpu ? "" : ", summed over the threads,",
		   text_duration(span).text);
	if (span != profile->duration)
		answer_say(answer, STYLE_PLAIN, ", starting at %s", text_duration(question->from).text);
	if (is_cpu && !estimated && span > 0)
		answer_say(answer, STYLE_PLAIN, " (%.2f cores)", (double)inquiry->total / (double)span);
	if (!inquiry->total) {
		answer_line(answer, STYLE_PLAIN, ".");
		return;
	}
	const struct call_node *first = costliest_function(inquiry);
	const struct frame *place = &frame_of(inquiry, first)->place;
	answer_say(answer, STYLE_PLAIN, ". %.0f%% of it is in ", 100.0 * (double)first->self / (double)inquiry->total);
	answer_say(answer, STYLE_STRONG, "%s", place->function);
	if (place->file)
		answer_say(answer, STYLE_PLAIN, ", most at %s:%" PRIu32, call_rows_file_name(place->file), place->line);
	answer_line(answer, STYLE_PLAIN, ".");
}

struct ranked_stack {
	uint64_t cost;
	uint32_t stack;
};
DEFINE_VEC(ranked_stack_vec, struct ranked_stack);

static int compare_stacks(const void *left, const void *right)
{
	const struct ranked_stack *a = left, *b = right;
	return a->cost != b->cost ? COMPARE(b->cost, a->cost) : COMPARE(a->stack, b->stack);
}

static void add_stacks(const struct inquiry *inquiry)
{
	const struct profile *profile = inquiry->profile;
	AUTO(ranked_stack_vec_deinit) struct ranked_stack_vec ranks = { 0 };
	for (uint32_t stack = 0; stack < profile->stacks.count; stack++)
		if (inquiry->by_stack[stack])
			ranked_stack_vec_push(&ranks, (struct ranked_stack){ inquiry->by_stack[stack], stack });
	ranked_stack_vec_sort(&ranks, compare_stacks);
	size_t omitted = inquiry->question->top ? ranks.count - MIN(inquiry->question->top, ranks.count) : 0;
	ranks.count -= omitted;

	json_t *stacks = json_array();
	AUTO(u32_vec_deinit) struct u32_vec frames = { 0 };
	VEC_FOR_EACH (rank, &ranks) {
		json_t *list = json_array();
		profile_list_frames(profile, rank->stack, &frames);
		VEC_FOR_EACH (frame, &frames)
			json_array_append_new(list, frame_as_json(&profile->frames.items[*frame].place));
		json_array_append_new(stacks,
				      json_pack("{so so}", "seconds", json_seconds(rank->cost), "frames", list));
	}
	answer_set(inquiry->answer, "stacks", stacks);
	if (omitted)
		answer_set(inquiry->answer, "stacks_omitted", json_integer((json_int_t)omitted));
}

static struct error *add_hot_path(const struct inquiry *inquiry, bool in_text)
{
	AUTO(u32_vec_deinit) struct u32_vec path = { 0 };
	call_tree_hot_path(&inquiry->top_down, &path);
	AUTO(call_rows_deinit) struct call_rows rows = begin_rows(inquiry);
	VEC_FOR_EACH (node, &path)
		call_rows_add(&rows, &inquiry->top_down.nodes.items[*node], (uint32_t)(node - path.items), NULL);
	TRY(call_rows_as_data(&rows, inquiry->answer, "hot_path", ROWS_TREE));
	if (!in_text || !path.count)
		return NULL;
	answer_blank_line(inquiry->answer);
	answer_line(inquiry->answer, STYLE_STRONG, "Hot path:");
	return call_rows_as_text(&rows, inquiry->answer, ROWS_TREE);
}

static struct error *show_top(const struct inquiry *inquiry)
{
	AUTO(call_rows_deinit) struct call_rows rows = begin_rows(inquiry);
	call_rows_add_children(&rows, &inquiry->flat, NULL);
	if (inquiry->question->by_total)
		call_rows_sort_by_total(&rows);
	call_rows_cut(&rows, 0, inquiry->question->top);
	TRY(call_rows_as_data(&rows, inquiry->answer, "rows", ROWS_LIST));
	return call_rows_as_text(&rows, inquiry->answer, ROWS_LIST);
}

static struct error *show_tree(const struct inquiry *inquiry, const struct call_tree *tree)
{
	const struct stacks_question *question = inquiry->question;
	AUTO(drop_memory)
	bool *selected = call_tree_select(tree, question->top, question->top ? inquiry->total / SMALLEST_SHARE : 0);
	AUTO(call_rows_deinit) struct call_rows rows = begin_rows(inquiry);
	rows.unfolded = !question->top;
	call_rows_add_tree(&rows, tree, selected, question->depth);
	TRY(call_rows_as_data(&rows, inquiry->answer, "rows", ROWS_TREE));
	return call_rows_as_text(&rows, inquiry->answer, ROWS_TREE);
}

static struct error *show_bottom_up(const struct inquiry *inquiry)
{
	AUTO(call_tree_deinit) struct call_tree tree;
	call_tree_init(&tree, inquiry->profile, inquiry->by_stack, CALLS_BOTTOM_UP, 0);
	return show_tree(inquiry, &tree);
}

/** 2 for the whole name, 1 for its end or a glob, or 0. */
static int match_function(const char *pattern, const char *name)
{
	size_t length = strlen(name), wanted = strlen(pattern);
	if (strcmp(pattern, name) == 0)
		return 2;
	bool ends = length > wanted && strchr(".+", name[length - wanted - 1]) &&
		    strcmp(name + length - wanted, pattern) == 0;
	return ends || fnmatch(pattern, name, 0) == 0;
}

static struct error *find_function(const struct inquiry *inquiry, const struct call_node **ret)
{
	const char *pattern = inquiry->question->function;
	int best = 0;
	size_t equals = 0;
	for (size_t i = CALL_ROOT + 1; i < inquiry->flat.nodes.count; i++) {
		const struct call_node *node = &inquiry->flat.nodes.items[i];
		int match = match_function(pattern, frame_of(inquiry, node)->place.function);
		if (!match || match < best)
			continue;
		equals = match == best ? equals + 1 : 1;
		if (match > best || node->total > (*ret)->total)
			*ret = node;
		best = match;
	}
	if (equals > 1)
		answer_warn(inquiry->answer, "%zu functions match '%s': this is the costliest", equals, pattern);
	if (best)
		return NULL;
	AUTO(drop_memory) char *command = text_command("stacks", inquiry->question->source, "--top", "0", NULL);
	return error_hint(error_not_found("no function in the samples matches '%s'", pattern), "To list them, run: %s",
			  command);
}

static void add_neighbours(const struct inquiry *inquiry, struct call_rows *rows, enum call_shape shape,
			   uint32_t function)
{
	AUTO(call_tree_deinit) struct call_tree tree;
	call_tree_init(&tree, inquiry->profile, inquiry->by_stack, shape, function);
	size_t first = rows->list.count;
	call_rows_add_children(rows, &tree, shape == CALLS_CALLERS ? "caller" : "callee");
	call_rows_cut(rows, first, inquiry->question->top);
}

static struct error *show_callers(const struct inquiry *inquiry)
{
	AUTO(call_rows_deinit) struct call_rows rows = begin_rows(inquiry);
	const struct call_node *focus = inquiry->total ? costliest_function(inquiry) : NULL;
	if (inquiry->question->function)
		TRY(find_function(inquiry, &focus));
	if (focus) {
		add_neighbours(inquiry, &rows, CALLS_CALLERS, frame_of(inquiry, focus)->function);
		call_rows_add(&rows, focus, 0, "function");
		add_neighbours(inquiry, &rows, CALLS_CALLEES, frame_of(inquiry, focus)->function);
	}
	TRY(call_rows_as_data(&rows, inquiry->answer, "rows", ROWS_ROLES));
	return call_rows_as_text(&rows, inquiry->answer, ROWS_ROLES);
}

static void append_option(struct buffer *command, const char *option, const char *value)
{
	buffer_printf(command, " %s ", option);
	text_append_shell_word(command, value);
}

static void suggest_callers(const struct inquiry *inquiry)
{
	const struct stacks_question *question = inquiry->question;
	AUTO(drop_memory)
	char *start = text_command("stacks", question->source, "--kind", "cpu", "--view", "callers", NULL);
	AUTO(buffer_deinit) struct buffer command = { 0 };
	buffer_append_text(&command, start);
	append_option(&command, "--function", frame_of(inquiry, costliest_function(inquiry))->place.function);
	if (question->symbols)
		append_option(&command, "--symbols", question->symbols);
	if (question->cost == COST_WALL_TIME)
		buffer_append_text(&command, " --wall");
	if (question->from)
		buffer_printf(&command, " --from %" PRId64 "ms", question->from / MILLISECOND);
	if (question->to)
		buffer_printf(&command, " --to %" PRId64 "ms", question->to / MILLISECOND);
	answer_suggest(inquiry->answer, buffer_text(&command));
}

static struct error *show_view(const struct inquiry *inquiry)
{
	switch (inquiry->question->view) {
	case VIEW_TOP_DOWN:
		return show_tree(inquiry, &inquiry->top_down);
	case VIEW_BOTTOM_UP:
		return show_bottom_up(inquiry);
	case VIEW_CALLERS:
		return show_callers(inquiry);
	default:
		return show_top(inquiry);
	}
}

struct error *query_stacks(const struct profile *profile, const struct stacks_question *question, struct answer *answer)
{
	AUTO(inquiry_deinit) struct inquiry inquiry = { .profile = profile, .question = question, .answer = answer };
	TRY(profile_sum_by_stack(profile, question->cost, &inquiry.by_stack));
	call_tree_init(&inquiry.flat, profile, inquiry.by_stack, CALLS_FLAT, 0);
	call_tree_init(&inquiry.top_down, profile, inquiry.by_stack, CALLS_TOP_DOWN, 0);
	inquiry.total = inquiry.flat.nodes.items[CALL_ROOT].total;

	summarise(&inquiry);
	add_stacks(&inquiry);
	if (inquiry.total)
		answer_blank_line(answer);
	TRY(show_view(&inquiry));
	TRY(add_hot_path(&inquiry, question->view == VIEW_TOP));
	if (inquiry.total && question->view != VIEW_CALLERS)
		suggest_callers(&inquiry);
	return NULL;
}

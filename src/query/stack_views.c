#include "query/stack_views.h"

#include <fnmatch.h>

#include "analysis/own_code.h"
#include "base/big_array.h"
#include "query/flame.h"

// A tree leaves out what costs less than one part in this many, unless all rows are asked for.
#define SMALLEST_SHARE 200

const char *const stacks_view_names[VIEW_COUNT] = { "top",   "top-down", "bottom-up",    "callers",
						    "types", "flame",    "flame-reverse" };

static struct error *keep_own_code(struct stack_views *views)
{
	const struct profile *all = views->profile;
	AUTO(drop_memory) uint32_t *images = NULL;
	AUTO(drop_big_array) uint64_t *costs = TAKE(views->by_stack);
	views->profile = views->own_profile = profile_of_own_code(all, &images);
	TRY(BIG_ARRAY_CREATE(&views->by_stack, views->profile->stacks.count + 1));
	views->own_variances = xcalloc(views->profile->stacks.count + 1, sizeof(double));
	for (size_t i = 0; i < all->stacks.count; i++) {
		views->by_stack[images[i]] += costs[i];
		views->own_variances[images[i]] += views->variances && costs[i] ? views->variances[i] : 0;
	}
	views->variances = views->variances ? views->own_variances : NULL;
	return NULL;
}

static void init_tree(const struct stack_views *views, struct call_tree *tree, enum call_shape shape, uint32_t function)
{
	call_tree_init_estimated(tree, views->profile, views->by_stack, views->variances, shape, function);
}

struct error *stack_views_init(struct stack_views *views, const struct profile *profile, const double *variances,
			       const struct stacks_question *question, struct answer *answer)
{
	*views = (struct stack_views){
		.profile = profile, .question = question, .answer = answer, .variances = variances
	};
	TRY(profile_sum_by_stack(profile, question->cost, &views->by_stack));
	if (question->own_code)
		TRY(keep_own_code(views));
	if (question->view != VIEW_FLAME && question->view != VIEW_FLAME_REVERSE && question->view != VIEW_TYPES)
		init_tree(views, &views->flat, CALLS_FLAT, 0);
	views->total = profile_sum(profile, question->cost, 0, profile->samples.count);
	return NULL;
}

void stack_views_deinit(struct stack_views *views)
{
	big_array_destroy(views->by_stack);
	call_tree_deinit(&views->flat);
	profile_destroy(views->own_profile);
	free(views->own_variances);
}

static struct call_rows begin_rows(const struct stack_views *views)
{
	return (struct call_rows){ .profile = views->profile,
				   .cost = views->question->cost,
				   .total = views->total,
				   .has_errors = views->variances };
}

static const struct profile_frame *frame_of(const struct stack_views *views, const struct call_node *node)
{
	return &views->profile->frames.items[node->frame];
}

const struct call_node *stack_views_costliest(const struct stack_views *views)
{
	if (!views->total || !views->flat.nodes.count)
		return NULL;
	return &views->flat.nodes.items[views->flat.nodes.items[CALL_ROOT].first_child];
}

struct error *stack_views_add_hot_path(const struct stack_views *views)
{
	if (views->question->is_brief)
		return NULL;
	AUTO(call_tree_deinit) struct call_tree top_down;
	init_tree(views, &top_down, CALLS_TOP_DOWN, 0);
	AUTO(u32_vec_deinit) struct u32_vec path = { 0 };
	call_tree_hot_path(&top_down, &path);
	AUTO(call_rows_deinit) struct call_rows rows = begin_rows(views);
	VEC_FOR_EACH (node, &path)
		call_rows_add(&rows, &top_down.nodes.items[*node], (uint32_t)(node - path.items), NULL);
	TRY(call_rows_as_data(&rows, views->answer, "hot_path", ROWS_TREE));
	if (views->question->view != VIEW_TOP || !path.count)
		return NULL;
	answer_blank_line(views->answer);
	answer_line(views->answer, STYLE_STRONG, "Hot path:");
	return call_rows_as_text(&rows, views->answer, ROWS_TREE);
}

static bool has_words(const char *name, const char *search)
{
	AUTO(drop_memory) char *words = xstrdup(search);
	for (char *rest = words; rest;)
		if (!strcasestr(name, strsep(&rest, " ")))
			return false;
	return true;
}

/** Also tells the cost of the stacks that have any of the functions which stay. */
static void keep_matches(const struct stack_views *views, struct call_rows *rows)
{
	const struct profile *profile = views->profile;
	AUTO(drop_memory) bool *is_match = xcalloc(profile->function_count + 1, sizeof(bool));
	AUTO(drop_memory) bool *has_match = xcalloc(profile->stacks.count + 1, sizeof(bool));
	size_t kept = 0;
	VEC_FOR_EACH (row, &rows->list) {
		const struct profile_frame *frame = &profile->frames.items[row->frame];
		is_match[frame->function] = has_words(frame->place.function, views->question->search);
		if (is_match[frame->function])
			rows->list.items[kept++] = *row;
	}
	rows->list.count = kept;
	uint64_t matched = 0;
	for (uint32_t stack = 0; stack < profile->stacks.count; stack++) {
		uint32_t caller = profile->stacks.items[stack].caller;
		has_match[stack] = is_match[profile_innermost(profile, stack)->function] ||
				   (caller != STACK_NONE && has_match[caller]);
		matched += has_match[stack] ? views->by_stack[stack] : 0;
	}
	double share = views->total ? (double)matched / (double)views->total : 0;
	answer_set(views->answer, "matched_share", json_real(share));
	answer_line(views->answer, STYLE_PLAIN, "Stacks with a function that matches have %.1f%% of the cost.",
		    100 * share);
}

static struct error *show_top(const struct stack_views *views)
{
	AUTO(call_rows_deinit) struct call_rows rows = begin_rows(views);
	call_rows_add_children(&rows, &views->flat, NULL);
	if (views->question->search)
		keep_matches(views, &rows);
	if (views->question->by_total)
		call_rows_sort_by_total(&rows);
	call_rows_cut(&rows, 0, views->question->top);
	TRY(call_rows_as_data(&rows, views->answer, "rows", ROWS_LIST));
	return call_rows_as_text(&rows, views->answer, ROWS_LIST);
}

static struct error *show_tree(const struct stack_views *views, enum call_shape shape)
{
	AUTO(call_tree_deinit) struct call_tree tree;
	init_tree(views, &tree, shape, 0);
	const struct stacks_question *question = views->question;
	AUTO(drop_memory)
	bool *selected = call_tree_select(&tree, question->top, question->top ? views->total / SMALLEST_SHARE : 0);
	AUTO(call_rows_deinit) struct call_rows rows = begin_rows(views);
	rows.unfolded = !question->top;
	call_rows_add_tree(&rows, &tree, selected, question->depth);
	TRY(call_rows_as_data(&rows, views->answer, "rows", ROWS_TREE));
	return call_rows_as_text(&rows, views->answer, ROWS_TREE);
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

static struct error *find_function(const struct stack_views *views, const struct call_node **ret)
{
	const char *pattern = views->question->function, *assembly = views->question->assembly;
	int best = 0;
	size_t equals = 0;
	for (size_t i = CALL_ROOT + 1; i < views->flat.nodes.count; i++) {
		const struct call_node *node = &views->flat.nodes.items[i];
		int match = match_function(pattern, frame_of(views, node)->place.function);
		if (!match || match < best ||
		    (assembly && strcmp(assembly, frame_of(views, node)->place.assembly) != 0))
			continue;
		equals = match == best ? equals + 1 : 1;
		if (match > best || node->total > (*ret)->total)
			*ret = node;
		best = match;
	}
	if (equals > 1)
		answer_warn(views->answer, "%zu functions match '%s': this is the costliest", equals, pattern);
	if (best)
		return NULL;
	return error_hint(error_not_found("no function in the samples matches '%s'", pattern),
			  "To list them, run: %s --top 0", views->question->command);
}

static void add_neighbours(const struct stack_views *views, struct call_rows *rows, enum call_shape shape,
			   uint32_t function)
{
	AUTO(call_tree_deinit) struct call_tree tree;
	init_tree(views, &tree, shape, function);
	size_t first = rows->list.count;
	call_rows_add_children(rows, &tree, shape == CALLS_CALLERS ? "caller" : "callee");
	call_rows_cut(rows, first, views->question->top);
}

/** A stack counts once towards a line, however often it recurses. */
static struct error *add_lines(const struct stack_views *views, uint32_t function)
{
	const struct profile *profile = views->profile;
	AUTO(call_rows_deinit) struct call_rows rows = begin_rows(views);
	AUTO(map_deinit) struct map places = { 0 };
	AUTO(drop_memory) uint32_t *last_stacks = xcalloc(profile->frames.count + 1, sizeof(uint32_t)); // from 1
	call_row_vec_reserve(&rows.list, 1);
	for (uint32_t stack = 0; stack < profile->stacks.count; stack++) {
		uint64_t cost = views->by_stack[stack];
		for (uint32_t at = stack; cost && at != STACK_NONE; at = profile->stacks.items[at].caller) {
			uint32_t frame = profile->stacks.items[at].frame;
			if (profile->frames.items[frame].function != function || last_stacks[frame] == stack + 1)
				continue;
			if (!last_stacks[frame]) {
				map_put(&places, frame, (uint32_t)rows.list.count);
				call_row_vec_push(&rows.list, (struct call_row){ .frame = frame });
			}
			last_stacks[frame] = stack + 1;
			struct call_row *row = &rows.list.items[map_get(&places, frame)];
			row->self += at == stack ? cost : 0;
			row->total += cost;
			row->variance += views->variances ? views->variances[stack] : 0;
		}
	}
	call_rows_sort_by_total(&rows);
	call_rows_cut(&rows, 0, views->question->top);
	return call_rows_as_data(&rows, views->answer, "lines", ROWS_LIST);
}

static struct error *show_callers(const struct stack_views *views)
{
	AUTO(call_rows_deinit) struct call_rows rows = begin_rows(views);
	const struct call_node *focus = stack_views_costliest(views);
	if (views->question->function)
		TRY(find_function(views, &focus));
	if (focus) {
		add_neighbours(views, &rows, CALLS_CALLERS, frame_of(views, focus)->function);
		call_rows_add(&rows, focus, 0, "function");
		add_neighbours(views, &rows, CALLS_CALLEES, frame_of(views, focus)->function);
	}
	TRY(call_rows_as_data(&rows, views->answer, "rows", ROWS_ROLES));
	if (focus && views->question->wants_json)
		TRY(add_lines(views, frame_of(views, focus)->function));
	return call_rows_as_text(&rows, views->answer, ROWS_ROLES);
}

struct error *stack_views_show(const struct stack_views *views)
{
	if (views->total)
		answer_blank_line(views->answer);
	switch (views->question->view) {
	case VIEW_TOP_DOWN:
		return show_tree(views, CALLS_TOP_DOWN);
	case VIEW_BOTTOM_UP:
		return show_tree(views, CALLS_BOTTOM_UP);
	case VIEW_FLAME:
	case VIEW_FLAME_REVERSE:
		return flame_show(views);
	case VIEW_CALLERS:
		return show_callers(views);
	default:
		return show_top(views);
	}
}

void stack_views_suggest(const struct stack_views *views)
{
	if (!stack_views_costliest(views) || views->question->view == VIEW_CALLERS)
		return;
	AUTO(buffer_deinit) struct buffer command = { 0 };
	buffer_printf(&command, "%s --view callers --function ", views->question->command);
	text_append_shell_word(&command, frame_of(views, stack_views_costliest(views))->place.function);
	answer_suggest(views->answer, buffer_text(&command));
}

#include "query/stack_views.h"

#include <fnmatch.h>

#include "base/big_array.h"

// A tree leaves out what costs less than one part in this many, unless all rows are asked for.
#define SMALLEST_SHARE 200

const char *const stacks_view_names[VIEW_COUNT] = { "top", "top-down", "bottom-up", "callers" };

struct error *stack_views_init(struct stack_views *views, const struct profile *profile, const double *variances,
			       const struct stacks_question *question, struct answer *answer)
{
	*views = (struct stack_views){
		.profile = profile, .question = question, .answer = answer, .variances = variances
	};
	TRY(profile_sum_by_stack(profile, question->cost, &views->by_stack));
	call_tree_init_estimated(&views->flat, profile, views->by_stack, views->variances, CALLS_FLAT, 0);
	call_tree_init_estimated(&views->top_down, profile, views->by_stack, views->variances, CALLS_TOP_DOWN, 0);
	views->total = views->flat.nodes.items[CALL_ROOT].total;
	return NULL;
}

void stack_views_deinit(struct stack_views *views)
{
	big_array_destroy(views->by_stack);
	call_tree_deinit(&views->flat);
	call_tree_deinit(&views->top_down);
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
	return &views->flat.nodes.items[views->flat.nodes.items[CALL_ROOT].first_child];
}

struct error *stack_views_add_hot_path(const struct stack_views *views)
{
	AUTO(u32_vec_deinit) struct u32_vec path = { 0 };
	call_tree_hot_path(&views->top_down, &path);
	AUTO(call_rows_deinit) struct call_rows rows = begin_rows(views);
	VEC_FOR_EACH (node, &path)
		call_rows_add(&rows, &views->top_down.nodes.items[*node], (uint32_t)(node - path.items), NULL);
	TRY(call_rows_as_data(&rows, views->answer, "hot_path", ROWS_TREE));
	if (views->question->view != VIEW_TOP || !path.count)
		return NULL;
	answer_blank_line(views->answer);
	answer_line(views->answer, STYLE_STRONG, "Hot path:");
	return call_rows_as_text(&rows, views->answer, ROWS_TREE);
}

static struct error *show_top(const struct stack_views *views)
{
	AUTO(call_rows_deinit) struct call_rows rows = begin_rows(views);
	call_rows_add_children(&rows, &views->flat, NULL);
	if (views->question->by_total)
		call_rows_sort_by_total(&rows);
	call_rows_cut(&rows, 0, views->question->top);
	TRY(call_rows_as_data(&rows, views->answer, "rows", ROWS_LIST));
	return call_rows_as_text(&rows, views->answer, ROWS_LIST);
}

static struct error *show_tree(const struct stack_views *views, const struct call_tree *tree)
{
	const struct stacks_question *question = views->question;
	AUTO(drop_memory)
	bool *selected = call_tree_select(tree, question->top, question->top ? views->total / SMALLEST_SHARE : 0);
	AUTO(call_rows_deinit) struct call_rows rows = begin_rows(views);
	rows.unfolded = !question->top;
	call_rows_add_tree(&rows, tree, selected, question->depth);
	TRY(call_rows_as_data(&rows, views->answer, "rows", ROWS_TREE));
	return call_rows_as_text(&rows, views->answer, ROWS_TREE);
}

static struct error *show_bottom_up(const struct stack_views *views)
{
	AUTO(call_tree_deinit) struct call_tree tree;
	call_tree_init_estimated(&tree, views->profile, views->by_stack, views->variances, CALLS_BOTTOM_UP, 0);
	return show_tree(views, &tree);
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
	const char *pattern = views->question->function;
	int best = 0;
	size_t equals = 0;
	for (size_t i = CALL_ROOT + 1; i < views->flat.nodes.count; i++) {
		const struct call_node *node = &views->flat.nodes.items[i];
		int match = match_function(pattern, frame_of(views, node)->place.function);
		if (!match || match < best)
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
	call_tree_init_estimated(&tree, views->profile, views->by_stack, views->variances, shape, function);
	size_t first = rows->list.count;
	call_rows_add_children(rows, &tree, shape == CALLS_CALLERS ? "caller" : "callee");
	call_rows_cut(rows, first, views->question->top);
}

static struct error *show_callers(const struct stack_views *views)
{
	AUTO(call_rows_deinit) struct call_rows rows = begin_rows(views);
	const struct call_node *focus = views->total ? stack_views_costliest(views) : NULL;
	if (views->question->function)
		TRY(find_function(views, &focus));
	if (focus) {
		add_neighbours(views, &rows, CALLS_CALLERS, frame_of(views, focus)->function);
		call_rows_add(&rows, focus, 0, "function");
		add_neighbours(views, &rows, CALLS_CALLEES, frame_of(views, focus)->function);
	}
	TRY(call_rows_as_data(&rows, views->answer, "rows", ROWS_ROLES));
	return call_rows_as_text(&rows, views->answer, ROWS_ROLES);
}

struct error *stack_views_show(const struct stack_views *views)
{
	if (views->total)
		answer_blank_line(views->answer);
	switch (views->question->view) {
	case VIEW_TOP_DOWN:
		return show_tree(views, &views->top_down);
	case VIEW_BOTTOM_UP:
		return show_bottom_up(views);
	case VIEW_CALLERS:
		return show_callers(views);
	default:
		return show_top(views);
	}
}

void stack_views_suggest(const struct stack_views *views)
{
	if (!views->total || views->question->view == VIEW_CALLERS)
		return;
	AUTO(buffer_deinit) struct buffer command = { 0 };
	buffer_printf(&command, "%s --view callers --function ", views->question->command);
	text_append_shell_word(&command, frame_of(views, stack_views_costliest(views))->place.function);
	answer_suggest(views->answer, buffer_text(&command));
}

#include "query/stacks.h"

#include <inttypes.h>

#include "query/stack_text.h"

void answer_warn_of_profile(struct answer *answer, const struct profile *profile, enum cost cost)
{
	if (profile->cpu_is_estimated && cost == COST_CPU_TIME)
		answer_warn(answer, "CPU time is estimated: this trace does not say how long each thread ran, as one "
				    "from `heapwhy trace collect` does");
	VEC_FOR_EACH (warning, &profile->warnings)
		answer_warn(answer, "%s", *warning);
}

static void summarise(const struct stack_views *views, const struct profile *profile)
{
	const struct stacks_question *question = views->question;
	struct answer *answer = views->answer;
	bool is_cpu = question->cost == COST_CPU_TIME, estimated = is_cpu && profile->cpu_is_estimated;
	int64_t end = question->to ? MIN(question->to, profile->duration) : profile->duration;
	int64_t span = MAX(end - question->from, 0);
	answer_set(answer, "kind", json_text("cpu"));
	answer_set(answer, "time", json_text(is_cpu ? "cpu" : "wall"));
	answer_set(answer, "view", json_text(stacks_view_names[question->view]));
	answer_set(answer, "seconds", json_nanoseconds(views->total));
	answer_set(answer, "estimated", json_boolean(estimated));
	answer_set(answer, "duration_seconds", json_nanoseconds(span));
	answer_set(answer, "overhead_seconds",
		   profile->cpu_is_estimated ? json_null() : json_nanoseconds(profile->overhead));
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
		   text_duration((int64_t)views->total).text, is_cpu ? "CPU time" : "wall time");
	answer_say(answer, STYLE_PLAIN, "%s in %s", is_cpu ? "" : ", summed over the threads,",
		   text_duration(span).text);
	if (span != profile->duration)
		answer_say(answer, STYLE_PLAIN, ", starting at %s", text_duration(question->from).text);
	if (is_cpu && !estimated && span > 0)
		answer_say(answer, STYLE_PLAIN, " (%.2f cores)", (double)views->total / (double)span);
	const struct call_node *first = stack_views_costliest(views);
	if (!first) {
		answer_line(answer, STYLE_PLAIN, ".");
		return;
	}
	const struct frame *place = &views->profile->frames.items[first->frame].place;
	answer_say(answer, STYLE_PLAIN, ". %.0f%% of it is in ", 100.0 * (double)first->self / (double)views->total);
	answer_say(answer, STYLE_STRONG, "%s", place->function);
	if (place->file)
		answer_say(answer, STYLE_PLAIN, ", most at %s:%" PRIu32, frame_file_name(place), place->line);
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

static void add_stacks(const struct stack_views *views)
{
	const struct profile *profile = views->profile;
	AUTO(ranked_stack_vec_deinit) struct ranked_stack_vec ranks = { 0 };
	for (uint32_t stack = 0; stack < profile->stacks.count; stack++)
		if (views->by_stack[stack])
			ranked_stack_vec_push(&ranks, (struct ranked_stack){ views->by_stack[stack], stack });
	ranked_stack_vec_sort(&ranks, compare_stacks);
	size_t omitted = views->question->top ? ranks.count - MIN(views->question->top, ranks.count) : 0;
	ranks.count -= omitted;

	json_t *stacks = json_array();
	VEC_FOR_EACH (rank, &ranks)
		json_array_append_new(stacks, json_pack("{so so}", "seconds", json_nanoseconds(rank->cost), "frames",
							stack_as_json(profile, rank->stack)));
	answer_set(views->answer, "stacks", stacks);
	if (omitted)
		answer_set(views->answer, "stacks_omitted", json_integer((json_int_t)omitted));
}

struct error *query_stacks(const struct profile *profile, const struct stacks_question *question, struct answer *answer)
{
	AUTO(stack_views_deinit) struct stack_views views = { 0 };
	TRY(stack_views_init(&views, profile, NULL, question, answer));
	summarise(&views, profile);
	if (question->wants_json && !question->is_brief)
		add_stacks(&views);
	TRY(stack_views_show(&views));
	TRY(stack_views_add_hot_path(&views));
	stack_views_suggest(&views);
	return NULL;
}

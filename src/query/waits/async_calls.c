#include "query/waits/stack_tree.h"
#include "query/waits/threads.h"
#include "query/waits/wait_report.h"

static struct stack_group describe_group(struct wait_story *story, const struct async_stacks *stacks,
					 const struct async_group *group)
{
	struct stack_group shown = {
		.count = group->count,
		.state = wait_story_state(story, group->call),
		.description = async_group_tell(story, group, 0),
		.stuck = group->stuck,
		.json = json_object(),
	};

	async_stacks_get_frames(stacks, group->call, &shown.frames);
	json_t *object = wait_object_as_json(story, group->call);
	if (object && !group->same_object)
		json_object_update_new(object, json_pack("{s:n, s:n, s:n}", "address", "name", "owner_thread"));
	if (object)
		json_object_set_new(shown.json, "waits_for", object);
	return shown;
}

static void summarise(const struct subject *subject, const struct async_stacks *stacks, struct answer *answer)
{
	answer_set(answer, "calls", json_integer(stacks->call_count));
	answer_set(answer, "stuck_calls", json_integer(stacks->stuck_count));
	if (!stacks->call_count) {
		answer_line(answer, STYLE_PLAIN, "No async method is suspended.");
		return;
	}
	answer_say(answer, STYLE_PLAIN, "%s unfinished async call%s in %s stack%s. ",
		   text_count(stacks->call_count).text, text_plural(stacks->call_count),
		   text_count(stacks->stack_count).text, text_plural(stacks->stack_count));
	if (stacks->stuck_count)
		answer_line(answer, STYLE_BAD, "%s will never resume.", text_count(stacks->stuck_count).text);
	else
		answer_line(answer, STYLE_GOOD, "None is known to be stuck.");
	if (!subject->snapshot->threads.known)
		answer_warn(answer, "%s has no threads, and so no source lines", subject->source);
}

struct error *query_async_calls(const struct subject *subject, const struct threads_question *question,
				struct answer *answer)
{
	AUTO(wait_graph_deinit) struct wait_graph graph = { 0 };
	AUTO(wait_story_deinit) struct wait_story story = { 0 };
	AUTO(async_stacks_deinit) struct async_stacks stacks = { 0 };
	TRY(wait_report_open(&graph, &story, subject, answer));
	TRY(async_stacks_init(&stacks, story.graph));
	size_t count = question->top ? MIN(question->top, stacks.group_count) : stacks.group_count;
	size_t told = async_faults_prepare(&story, &stacks, count);
	TRY(object_names_find(&story.names, &story.graph->heap));

	summarise(subject, &stacks, answer);
	AUTO(wait_faults_deinit) struct wait_fault_vec faults = { 0 };
	async_faults_find(&story, &stacks, told, &faults);
	VEC_FOR_EACH (fault, &faults)
		wait_report_add_fault(&story, fault, answer);
	wait_report_show_pool(&story, answer);
	AUTO(stack_groups_deinit) struct stack_group_vec shown = { 0 };
	for (size_t i = 0; i < count; i++)
		stack_group_vec_push(&shown, describe_group(&story, &stacks, &stacks.groups[i]));
	return answer_show_stacks(
		answer, &shown,
		&(struct stack_tree_options){ "Stacks", stacks.group_count - count, question->all_frames });
}

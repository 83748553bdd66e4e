#include "query/waits/stack_tree.h"
#include "query/waits/threads.h"
#include "query/waits/wait_story.h"

#define MOST_FINDINGS 10
#define MOST_TOLD 10000

static const char *tell(struct wait_story *story, const struct async_group *group, unsigned how)
{
	const char *told = wait_story_tell(story, group->call, how | (group->same_object ? 0 : TELL_GENERAL));
	uint32_t cause = waiter_cause(&story->graph, group->call);
	bool names_one = object_names_get(&story->names, wait_story_object(story, group->call)) ||
			 (cause != WAITER_NONE && story->graph.waiters[cause].next != WAITER_NONE);
	if (!group->same_object && names_one)
		told = string_pool_format(&story->answer->strings, "%s, or the like", told);
	// The reason is in the chain, unless it is only that everything in the chain is garbage.
	if (story->graph.waiters[group->call].abandoned && (cause == WAITER_NONE || !story->graph.waiters[cause].stuck))
		return string_pool_format(&story->answer->strings, "%s, but no root reaches either", told);
	return told;
}

static void add_finding(struct wait_story *story, const struct async_group *group)
{
	const struct waiter *call = &story->graph.waiters[group->call];
	uint32_t cause = waiter_cause(&story->graph, group->call);
	enum waiter_kind kind = cause == WAITER_NONE ? WAITER_OTHER : story->graph.waiters[cause].kind;
	const char *advice = "Whatever awaits this waits for good too.";
	if (kind == WAITER_DISPOSED_SEMAPHORE)
		advice = "Dispose() drops a semaphore's waiters without waking them. Let them in first, or do not "
			 "dispose it.";
	else if (kind == WAITER_ORPHAN)
		advice = "Its TaskCompletionSource was dropped. Complete or cancel it on every path.";
	else if (call->in_cycle)
		advice = "These wait for each other in a cycle.";
	const struct frame *frame = &story->graph.calls.items[call->frame];
	bool several = group->count > 1;
	const char *title = string_pool_format(&story->answer->strings, "%s call%s of %s will never resume: %s %s.",
					       text_count(group->count).text, text_plural(group->count),
					       wait_story_place(story, frame), several ? "they" : "it",
					       tell(story, group, several ? TELL_PLURAL : 0));
	json_t *finding = wait_story_add_finding(story, "never-resumes", title, advice, NULL);
	json_object_set_new(finding, "count", json_integer(group->count));
	json_object_set_new(finding, "frame", frame_as_json(frame));
}

/** Of the first @count groups. Those that differ only in their callers are one finding. */
static void add_findings(struct wait_story *story, const struct async_stacks *stacks, size_t count)
{
	struct async_group merged[MOST_FINDINGS];
	const char *told[MOST_FINDINGS];
	size_t merged_count = 0;
	const struct waiter *waiters = story->graph.waiters;
	for (const struct async_group *group = stacks->groups; group < stacks->groups + count && group->stuck;
	     group++) {
		const char *own = tell(story, group, 0);
		size_t same = 0;
		while (same < merged_count &&
		       (told[same] != own || waiters[merged[same].call].frame != waiters[group->call].frame))
			same++;
		if (same < merged_count) {
			merged[same].count += group->count;
		} else if (merged_count < MOST_FINDINGS) {
			told[merged_count] = own;
			merged[merged_count++] = *group;
		}
	}
	for (size_t i = 0; i < merged_count; i++)
		add_finding(story, &merged[i]);
}

static struct stack_group describe_group(struct wait_story *story, const struct async_stacks *stacks,
					 const struct async_group *group)
{
	struct stack_group shown = {
		.count = group->count,
		.state = wait_story_state(story, group->call),
		.description = tell(story, group, 0),
		.stuck = group->stuck,
		.json = json_object(),
	};

	async_stacks_get_frames(stacks, group->call, &shown.frames);
	json_t *object = wait_story_json(story, group->call);
	if (object && !group->same_object)
		json_object_update_new(object, json_pack("{s:n, s:n, s:n}", "address", "name", "owner_thread"));
	if (object)
		json_object_set_new(shown.json, "waits_for", object);
	return shown;
}

static void summarise(struct wait_story *story, const struct async_stacks *stacks)
{
	struct answer *answer = story->answer;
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
	if (!story->subject->snapshot->threads.known)
		answer_warn(answer, "%s has no threads, and so no source lines", story->subject->source);
}

struct error *query_async_calls(const struct subject *subject, const struct threads_question *question,
				struct answer *answer)
{
	AUTO(wait_story_deinit) struct wait_story story = { 0 };
	AUTO(async_stacks_deinit) struct async_stacks stacks = { 0 };
	TRY(wait_story_init(&story, subject, answer));
	TRY(async_stacks_init(&stacks, &story.graph));
	size_t count = question->top ? MIN(question->top, stacks.group_count) : stacks.group_count;
	size_t told = count;
	while (told < MIN(stacks.group_count, MOST_TOLD) && stacks.groups[told].stuck)
		told++;
	for (size_t i = 0; i < told; i++)
		wait_story_prepare(&story, stacks.groups[i].call);
	TRY(object_names_find(&story.names, &story.graph.heap));

	summarise(&story, &stacks);
	add_findings(&story, &stacks, told);
	wait_story_show_pool(&story);
	AUTO(stack_groups_deinit) struct stack_group_vec shown = { 0 };
	for (size_t i = 0; i < count; i++)
		stack_group_vec_push(&shown, describe_group(&story, &stacks, &stacks.groups[i]));
	return answer_show_stacks(
		answer, &shown,
		&(struct stack_tree_options){ "Stacks", stacks.group_count - count, question->all_frames });
}

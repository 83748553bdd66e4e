#include "analysis/waits/wait_faults.h"
#include "base/short_text.h"

#define MOST_FAULTS 10
#define MOST_TOLD 10000

const char *async_group_tell(struct wait_story *story, const struct async_group *group, unsigned how)
{
	const char *told = wait_story_tell(story, group->call, how | (group->same_object ? 0 : TELL_GENERAL));
	uint32_t cause = waiter_cause(story->graph, group->call);
	bool names_one = object_names_get(&story->names, wait_story_object(story, group->call)) ||
			 (cause != WAITER_NONE && story->graph->waiters[cause].next != WAITER_NONE);
	if (!group->same_object && names_one)
		told = string_pool_format(story->strings, "%s, or the like", told);
	// The reason is in the chain, unless it is only that everything in the chain is garbage.
	if (story->graph->waiters[group->call].abandoned &&
	    (cause == WAITER_NONE || !story->graph->waiters[cause].stuck))
		return string_pool_format(story->strings, "%s, but no root reaches either", told);
	return told;
}

static struct wait_fault describe_group(struct wait_story *story, const struct async_group *group)
{
	const struct waiter *call = &story->graph->waiters[group->call];
	uint32_t cause = waiter_cause(story->graph, group->call);
	enum waiter_kind kind = cause == WAITER_NONE ? WAITER_OTHER : story->graph->waiters[cause].kind;
	const char *advice = "Whatever awaits this waits for good too.";
	if (kind == WAITER_DISPOSED_SEMAPHORE)
		advice = "Dispose() drops a semaphore's waiters without waking them. Let them in first, or do not "
			 "dispose it.";
	else if (kind == WAITER_ORPHAN)
		advice = "Its TaskCompletionSource was dropped. Complete or cancel it on every path.";
	else if (call->in_cycle)
		advice = "These wait for each other in a cycle.";
	const struct frame *frame = &story->graph->calls.items[call->frame];
	bool several = group->count > 1;
	const char *title = string_pool_format(story->strings, "%s call%s of %s will never resume: %s %s",
					       text_count(group->count).text, text_plural(group->count),
					       wait_story_place(story, frame), several ? "they" : "it",
					       async_group_tell(story, group, several ? TELL_PLURAL : 0));
	return (struct wait_fault){ FAULT_NEVER_RESUMES,   title,         advice, .calls = group->count,
				    .waiter = group->call, .frame = frame };
}

size_t async_faults_prepare(struct wait_story *story, const struct async_stacks *stacks, size_t count)
{
	while (count < MIN(stacks->group_count, MOST_TOLD) && stacks->groups[count].stuck)
		count++;
	for (size_t i = 0; i < count; i++)
		wait_story_prepare(story, stacks->groups[i].call);
	return count;
}

/** Groups that differ only in their callers are one fault. */
void async_faults_find(struct wait_story *story, const struct async_stacks *stacks, size_t count,
		       struct wait_fault_vec *faults)
{
	struct async_group merged[MOST_FAULTS];
	const char *told[MOST_FAULTS];
	size_t merged_count = 0;
	const struct waiter *waiters = story->graph->waiters;
	for (const struct async_group *group = stacks->groups; group < stacks->groups + count && group->stuck;
	     group++) {
		const char *own = async_group_tell(story, group, 0);
		size_t same = 0;
		while (same < merged_count &&
		       (told[same] != own || waiters[merged[same].call].frame != waiters[group->call].frame))
			same++;
		if (same < merged_count) {
			merged[same].count += group->count;
		} else if (merged_count < MOST_FAULTS) {
			told[merged_count] = own;
			merged[merged_count++] = *group;
		}
	}
	for (size_t i = 0; i < merged_count; i++)
		wait_fault_vec_push(faults, describe_group(story, &merged[i]));
}

#include "analysis/waits/wait_story.h"

#include "analysis/type_name.h"
#include "base/short_text.h"

#define MOST_STEPS 24
#define MOST_SKIPPED_CALLS 4096

bool wait_story_can_read(const struct snapshot *snapshot)
{
	const unsigned needed = PART_SLOTS | PART_ADDRESSES | PART_VALUES;
	bool has_fields = false;
	VEC_FOR_EACH (type, &snapshot->types)
		has_fields |= type->fields.count != 0;
	bool has_only_stacks = snapshot->threads.known && !snapshot->graph.node_count;
	return (snapshot->graph.parts & needed) == needed && (has_fields || has_only_stacks);
}

struct error *wait_story_init(struct wait_story *story, const struct wait_graph *graph, struct string_pool *strings)
{
	*story = (struct wait_story){ .graph = graph, .strings = strings };
	return thread_pool_init(&story->pool, graph);
}

void wait_story_deinit(struct wait_story *story)
{
	object_names_deinit(&story->names);
	thread_pool_deinit(&story->pool);
}

/** The waiters that a story names, in order. If it comes back to one of them, that is the last too. */
struct chain {
	uint32_t steps[MOST_STEPS];
	unsigned count;
	bool closes;
};

/** Of a run of async calls, the first and the last are enough. */
static uint32_t next_step(const struct wait_graph *graph, uint32_t at)
{
	uint32_t next = waiter_cause(graph, at);
	for (unsigned i = 0; i < MOST_SKIPPED_CALLS && graph->waiters[at].kind == WAITER_CALL && next != WAITER_NONE;
	     i++) {
		uint32_t after = waiter_cause(graph, next);
		if (graph->waiters[next].kind != WAITER_CALL || graph->waiters[next].in_cycle || after == WAITER_NONE ||
		    graph->waiters[after].kind != WAITER_CALL)
			break;
		next = after;
	}
	return next;
}

static struct chain follow(const struct wait_graph *graph, uint32_t start)
{
	struct chain chain = { 0 };
	for (uint32_t at = start; at != WAITER_NONE && chain.count < MOST_STEPS && !chain.closes;
	     at = next_step(graph, at)) {
		for (unsigned i = 0; i < chain.count; i++)
			chain.closes |= chain.steps[i] == at;
		chain.steps[chain.count++] = at;
	}
	return chain;
}

static bool has_name_of_its_own(const struct wait_graph *graph, uint32_t index)
{
	const struct waiter *waiter = &graph->waiters[index];
	if (waiter->kind == WAITER_THREAD)
		return graph->threads[index].how.activity != ACTIVITY_TASK &&
		       graph->threads[index].how.activity != ACTIVITY_JOIN;
	return waiter->semaphore != NODE_NONE || (waiter->kind >= WAITER_CHANNEL && waiter->kind <= WAITER_OTHER);
}

void wait_story_prepare(struct wait_story *story, uint32_t waiter)
{
	struct chain chain = follow(story->graph, waiter);
	for (unsigned i = 0; i < chain.count; i++)
		if (has_name_of_its_own(story->graph, chain.steps[i]))
			object_names_want(&story->names, waiter_object(&story->graph->waiters[chain.steps[i]]));
}

bool wait_story_is_certain(const struct wait_story *story, uint32_t waiter)
{
	struct chain chain = follow(story->graph, waiter);
	for (unsigned i = 0; i < chain.count; i++)
		if (chain.steps[i] < story->graph->thread_count && story->graph->waiters[chain.steps[i]].doubtful)
			return false;
	return true;
}

const char *wait_story_place(struct wait_story *story, const struct frame *frame)
{
	if (!frame->file)
		return string_pool_add(story->strings, frame->function);
	return string_pool_format(story->strings, "%s (%s:%u)", frame->function, frame_file_name(frame), frame->line);
}

const char *wait_story_thread(struct wait_story *story, uint32_t thread)
{
	const char *name = story->graph->threads[thread].name;
	uint32_t id = wait_graph_thread(story->graph, thread)->id;
	return name && *name ? string_pool_format(story->strings, "thread %u \"%s\"", id, name)
			     : string_pool_format(story->strings, "thread %u", id);
}

struct teller {
	struct wait_story *story;
	const struct wait_graph *graph;
	struct buffer text;
	unsigned how;
};

/** "the lock static Shop.Gate". @noun is NULL for the name of the object's type. */
static void tell_object(struct teller *teller, const char *noun, const struct waiter *waiter)
{
	const struct snapshot *snapshot = teller->graph->heap.snapshot;
	uint32_t node = waiter_object(waiter);
	const char *name = object_names_get(&teller->story->names, node);
	AUTO(buffer_deinit) struct buffer type = { 0 };
	type_name_append_short(&type, snapshot_type_of(snapshot, node)->name);
	buffer_printf(&teller->text, "%sthe %s", waiter->doubtful ? "what is probably " : "",
		      noun ? noun : buffer_text(&type));
	if (name)
		buffer_printf(&teller->text, " %s", name);
	else if (noun)
		buffer_printf(&teller->text, " on one %s", buffer_text(&type));
	if (!name && (noun || !(teller->how & TELL_GENERAL)))
		buffer_printf(&teller->text, " at %s", text_address(graph_address(&snapshot->graph, node)).text);
}

static const struct {
	const char *state;
	const char *singular, *plural;
	const char *noun;    // for its object, or NULL for the type's name
	const char *unknown; // in place of an object that was not found
} activities[ACTIVITY_COUNT] = {
	[ACTIVITY_RUNNING] = { "running", "is running", "are running", NULL, NULL },
	[ACTIVITY_NATIVE] = { "native", "is in native code", "are in native code", NULL, NULL },
	[ACTIVITY_IDLE] = { "idle", "is idle", "are idle", NULL, NULL },
	[ACTIVITY_SLEEP] = { "sleep", "sleeps", "sleep", NULL, NULL },
	[ACTIVITY_MONITOR] = { "lock", "waits at ", "wait at ", "lock", "a lock" },
	[ACTIVITY_LOCK] = { "lock", "waits at ", "wait at ", "lock", "a lock" },
	[ACTIVITY_READ_LOCK] = { "lock", "waits to read under ", "wait to read under ", "lock", "a lock" },
	[ACTIVITY_WRITE_LOCK] = { "lock", "waits to write under ", "wait to write under ", "lock", "a lock" },
	[ACTIVITY_TASK] = { "task", "waits for ", "wait for ", NULL, "a task" },
	[ACTIVITY_PULSE] = { "wait", "waits for a pulse of ", "wait for a pulse of ", "monitor", "a monitor" },
	[ACTIVITY_SEMAPHORE] = { "wait", "waits for ", "wait for ", NULL, "a SemaphoreSlim" },
	[ACTIVITY_EVENT] = { "wait", "waits for ", "wait for ", NULL, "an event" },
	[ACTIVITY_HANDLE] = { "wait", "waits for ", "wait for ", NULL, "a wait handle" },
	[ACTIVITY_COLLECTION] = { "wait", "waits for ", "wait for ", NULL, "a BlockingCollection" },
	[ACTIVITY_JOIN] = { "wait", "waits for the end of ", "wait for the end of ", NULL, "a thread" },
};

/** Says what @thread does, up to where the next step's noun goes. */
static void tell_activity(struct teller *teller, uint32_t thread, bool is_first)
{
	const struct waiter *waiter = &teller->graph->waiters[thread];
	enum thread_activity activity = teller->graph->threads[thread].how.activity;
	buffer_append_text(&teller->text, is_first && teller->how & TELL_PLURAL ? activities[activity].plural
										: activities[activity].singular);
	if ((activity == ACTIVITY_TASK || activity == ACTIVITY_JOIN) && waiter->next != WAITER_NONE) {
		buffer_append_text(&teller->text, waiter->doubtful ? "what is probably " : "");
		return;
	}
	if (waiter->node != NODE_NONE)
		tell_object(teller, activities[activity].noun, waiter);
	else if (activities[activity].unknown)
		buffer_printf(&teller->text, "%s that could not be identified", activities[activity].unknown);
	const struct frame *frame = wait_graph_users_frame(teller->graph, thread);
	if (frame && (!is_first || teller->how & TELL_PLACE))
		buffer_printf(&teller->text, " in %s", wait_story_place(teller->story, frame));

	bool shared = waiter->next != WAITER_NONE && teller->graph->waits[waiter->first_out].next_out != WAIT_NONE;
	if (waiter->next != WAITER_NONE)
		buffer_append_text(&teller->text, shared ? ", one of whose owners is " : ", whose owner is ");
	else if (waiter->abandoned)
		buffer_append_text(&teller->text, ", whose owner has ended without releasing it");
	else if (activity_is_lock(activity) && waiter->node != NODE_NONE)
		buffer_append_text(&teller->text, ", which has no other owner at this moment");
}

static void tell_task(struct teller *teller, const struct waiter *waiter)
{
	static const char *const phrases[WAITER_KIND_COUNT] = {
		[WAITER_ALL] = "a Task.WhenAll that is about to finish",
		[WAITER_ANY] = "a Task.WhenAny that is about to finish",
		[WAITER_LINK] = "a task that stands for another",
		[WAITER_LIMIT] = "a time-out or cancellation",
		[WAITER_RUNNING] = "a task that runs on a thread that could not be identified",
		[WAITER_QUEUED] = "a task that is queued and has no thread yet",
		[WAITER_UNSTARTED] = "a task that has not been started",
		[WAITER_FINISHED] = "a task that has finished, and only needs a thread to go on",
		[WAITER_DELAY] = "a Task.Delay",
		[WAITER_SEMAPHORE] = "a SemaphoreSlim that is letting it in",
		[WAITER_PROMISE] = "a task that other code must complete",
		[WAITER_ENDLESS_DELAY] = "a Task.Delay without end or cancellation",
		[WAITER_DISPOSED_SEMAPHORE] = "a SemaphoreSlim that has been disposed",
		[WAITER_ORPHAN] = "a task that nothing is left to complete",
		[WAITER_CHANNEL] = "a channel",
	};
	const char *name = object_names_get(&teller->story->names, waiter_object(waiter));
	const char *action = sync_action_name(&teller->graph->heap, waiter->node);
	if (waiter->kind == WAITER_OTHER || (waiter->kind == WAITER_SEMAPHORE && waiter->semaphore != NODE_NONE)) {
		tell_object(teller, NULL, waiter);
		return;
	}
	buffer_append_text(&teller->text, phrases[waiter->kind]);
	if (name || action)
		buffer_printf(&teller->text, " (%s%s)", waiter->doubtful ? "probably " : "", name ? name : action);
}

static void tell_call(struct teller *teller, const struct waiter *call, bool is_first)
{
	const char *ending = is_first && teller->how & TELL_PLURAL ? "" : "s";
	if (call->kind == WAITER_RUNNING)
		buffer_printf(&teller->text, "run%s%s", ending, call->next == WAITER_NONE ? " on some thread" : " on ");
	else if (call->next == WAITER_NONE)
		buffer_printf(&teller->text, "await%s something that is no object, such as Task.Yield", ending);
	else
		buffer_printf(&teller->text, "await%s ", ending);
}

/** Names step @i as the object of the step before it. Tells whether a predicate of its own follows. */
static bool introduce(struct teller *teller, const struct chain *chain, unsigned i)
{
	const struct waiter *waiter = &teller->graph->waiters[chain->steps[i]];
	const struct waiter *before = &teller->graph->waiters[chain->steps[i - 1]];
	bool ends = chain->closes && i + 1 == chain->count;
	if (waiter->kind == WAITER_THREAD && before->kind == WAITER_RUNNING && !waiter_is_call(before)) {
		if (ends || !(teller->how & TELL_GENERAL))
			buffer_printf(&teller->text, "runs on %s%s", wait_story_thread(teller->story, chain->steps[i]),
				      ends ? "" : " and ");
		return !ends;
	}
	if (waiter->kind == WAITER_THREAD) {
		bool vague = before->kind == WAITER_RUNNING && teller->how & TELL_GENERAL && !ends;
		buffer_append_text(&teller->text,
				   vague ? "a thread" : wait_story_thread(teller->story, chain->steps[i]));
	} else if (waiter_is_call(waiter)) {
		buffer_printf(&teller->text, "the async call %s",
			      wait_story_place(teller->story, &teller->graph->calls.items[waiter->frame]));
	} else {
		if (waiter->kind == WAITER_RUNNING && waiter->next != WAITER_NONE)
			buffer_append_text(&teller->text, ends ? "that same task" : "a task that ");
		else
			tell_task(teller, waiter);
		return false;
	}
	buffer_append_text(&teller->text, ends ? "" : ", which ");
	return !ends;
}

const char *wait_story_tell(struct wait_story *story, uint32_t waiter, unsigned how)
{
	struct teller teller = { .story = story, .graph = story->graph, .how = how };
	struct chain chain = follow(story->graph, waiter);
	for (unsigned i = 0; i < chain.count; i++) {
		uint32_t at = chain.steps[i];
		if (i && !introduce(&teller, &chain, i))
			continue;
		if (at < story->graph->thread_count)
			tell_activity(&teller, at, !i);
		else if (waiter_is_call(&story->graph->waiters[at]))
			tell_call(&teller, &story->graph->waiters[at], !i);
	}
	if (!chain.closes && chain.count == MOST_STEPS &&
	    next_step(story->graph, chain.steps[MOST_STEPS - 1]) != WAITER_NONE)
		buffer_append_text(&teller.text, "(and so on)");
	const char *told = string_pool_add(story->strings, buffer_text(&teller.text));
	buffer_deinit(&teller.text);
	return told;
}

const char *wait_story_state(const struct wait_story *story, uint32_t waiter)
{
	const struct wait_graph *graph = story->graph;
	if (waiter < graph->thread_count)
		return activities[graph->threads[waiter].how.activity].state;
	if (graph->waiters[waiter].kind == WAITER_RUNNING)
		return "running";
	uint32_t cause = waiter_cause(graph, waiter);
	switch (cause == WAITER_NONE ? WAITER_OTHER : graph->waiters[cause].kind) {
	case WAITER_DELAY:
	case WAITER_ENDLESS_DELAY:
		return "sleep";
	case WAITER_SEMAPHORE:
	case WAITER_DISPOSED_SEMAPHORE:
	case WAITER_CHANNEL:
	case WAITER_OTHER:
		return "wait";
	default:
		return "task";
	}
}

uint32_t wait_story_holder(const struct wait_story *story, uint32_t waiter)
{
	const struct wait_graph *graph = story->graph;
	if (waiter < graph->thread_count && graph->threads[waiter].how.activity != ACTIVITY_TASK)
		return waiter;
	return graph->waiters[waiter].kind == WAITER_RUNNING ? WAITER_NONE : waiter_cause(graph, waiter);
}

uint32_t wait_story_object(const struct wait_story *story, uint32_t waiter)
{
	uint32_t holder = wait_story_holder(story, waiter);
	return holder == WAITER_NONE ? NODE_NONE : waiter_object(&story->graph->waiters[holder]);
}

#include "capture/recorder/recorded.h"

#include "base/clock.h"
#include "capture/targets.h"

// A snapshot stops the agent too, and must not hold up the tick.
#define TICK_PATIENCE (100 * MILLISECOND)
#define PATIENCE (3 * SECOND)
#define LEAST_CALM_AGE (15 * SECOND) // enough for a verdict
#define TICKS_SKIPPED_WHEN_CALM 4

struct recorded *recorded_create(struct process *process, const struct recorder_options *options)
{
	struct recorded *recorded = xcalloc(1, sizeof(*recorded));
	recorded->process = process;
	recorded->options = options;
	recorded->activity = activity_create(
		&(struct process_identity){ (uint32_t)process->pid, process->started_at, process->name, "" });
	recorded->activity->started_at = clock_wall();
	recorded->began = clock_now();
	recorded->next_tick = recorded->began;
	recorded->witness = oom_witness_create(process);
	if (options->is_frugal)
		oom_witness_be_frugal(recorded->witness);
	recorded->vitals = vitals_create(process, recorded->activity, recorded->began, options->is_frugal);
	return recorded;
}

static void release_sources(struct recorded *recorded)
{
	agent_feed_destroy(TAKE(recorded->feed));
	event_sampler_destroy(TAKE(recorded->sampler));
	vitals_destroy(TAKE(recorded->vitals));
}

void recorded_destroy(struct recorded *recorded)
{
	if (!recorded)
		return;
	release_sources(recorded);
	oom_witness_destroy(recorded->witness);
	mark_vec_deinit(&recorded->marks);
	activity_destroy(recorded->activity);
	process_destroy(recorded->process);
	free(recorded);
}

struct error *recorded_use_agent(struct recorded *recorded)
{
	struct agent_link *link = NULL;
	TRY(agent_link_open(recorded->process, recorded->options->no_native ? 0 : AGENT_NATIVE, &link));
	recorded->feed = agent_feed_create(link, recorded->process, recorded->options, recorded->activity);
	agent_feed_catch_up(recorded->feed, PATIENCE);
	return NULL;
}

void recorded_use_events(struct recorded *recorded, struct error *reason)
{
	if (reason && runtime_form_of(recorded->process) == RUNTIME_NATIVE_AOT)
		activity_warn(recorded->activity,
			      "a Native AOT program's managed allocations have no stacks, and the agent "
			      "sees its native ones only under `heapwhy run`");
	else if (reason)
		activity_warn(recorded->activity, "the agent could not be used: %s", reason->message);
	error_destroy(reason);
	AUTO(drop_error)
	struct error *error = event_sampler_start(recorded->process, recorded->activity, &recorded->options->capture,
						  &recorded->sampler);
	if (error)
		activity_warn(recorded->activity, "no managed allocations are recorded: %s", error->message);
}

void recorded_note_runtime(struct recorded *recorded)
{
	struct runtime runtime;
	recorded->runs_dotnet = true;
	if (!error_discard(process_refresh_mappings(recorded->process)) &&
	    target_identify_runtime(recorded->process, &runtime))
		recorded->activity->process.runtime =
			string_pool_add(&recorded->activity->stacks->strings, runtime.version);
}

static uint32_t agent_facts(const struct recorded *recorded)
{
	return recorded->feed ? agent_feed_facts(recorded->feed) : 0;
}

bool recorded_has_runtime(const struct recorded *recorded)
{
	return recorded->runs_dotnet && (!recorded->feed || recorded->sampler ||
					 agent_facts(recorded) & (AGENT_HAS_RUNTIME | AGENT_HAS_STOPPED));
}

bool recorded_poll(struct recorded *recorded)
{
	bool has_ended = oom_witness_poll(recorded->witness);
	if (recorded->feed)
		agent_feed_poll(recorded->feed);
	if (recorded->sampler)
		event_sampler_poll(recorded->sampler);
	if (has_ended || agent_facts(recorded) & AGENT_IS_EXITING)
		return true;
	vitals_poll(recorded->vitals, recorded_has_runtime(recorded));
	return false;
}

static struct error *put_tick(struct recorded *recorded, struct tick_sink *sink, bool is_last)
{
	AUTO(tick_deinit) struct tick tick = { .time = clock_now() - recorded->began, .marks = recorded->marks };
	recorded->marks = (struct mark_vec){ 0 };
	vitals_read(recorded->vitals, &tick);
	if (recorded->feed)
		agent_feed_report(recorded->feed, &tick, is_last);
	if (recorded->sampler)
		event_sampler_report(recorded->sampler, &tick);
	// An exiting process has waited for its last reading, and need not wait for the sink.
	if (is_last)
		release_sources(recorded);
	return sink->put(sink, recorded->activity, &tick);
}

bool recorded_is_calm(const struct recorded *recorded)
{
	return oom_witness_is_calm(recorded->witness) && clock_now() - recorded->began >= LEAST_CALM_AGE;
}

bool recorded_tick_is_due(const struct recorded *recorded)
{
	return clock_now() >= recorded->next_tick + (recorded_is_calm(recorded) ? TICKS_SKIPPED_WHEN_CALM * SECOND : 0);
}

struct error *recorded_tick(struct recorded *recorded, struct tick_sink *sink)
{
	if (recorded->feed)
		agent_feed_catch_up(recorded->feed, TICK_PATIENCE);
	struct error *error = put_tick(recorded, sink, false);
	recorded->next_tick = clock_now() + SECOND - (clock_now() - recorded->began) % SECOND;
	return error;
}

struct error *recorded_finish(struct recorded *recorded, struct tick_sink *sink)
{
	if (recorded->feed)
		agent_feed_stop(recorded->feed, PATIENCE);
	if (recorded->sampler)
		event_sampler_stop(recorded->sampler);
	vitals_stop(recorded->vitals);
	return put_tick(recorded, sink, true);
}

void recorded_mark_end(const struct process_end *end, int64_t began, struct mark_vec *marks)
{
	int64_t time = MAX(end->time - began, 0);
	if (end->oom)
		mark_vec_push(marks, (struct mark){ MARK_OOM_KILL, time, 0, (int64_t)end->limit, end->doubt });
	mark_vec_push(marks, (struct mark){ MARK_EXIT, time, 0, end->exit_code, "" });
}

static uint32_t copy_stack(const struct profile *from, uint32_t stack, struct profile *to)
{
	AUTO(u32_vec_deinit) struct u32_vec frames = { 0 };
	profile_list_frames(from, stack, &frames);
	uint32_t copy = STACK_NONE;
	while (frames.count) {
		const struct profile_frame *frame = &from->frames.items[frames.items[--frames.count]];
		copy = profile_add_stack(to, copy, profile_add_frame(to, &frame->place, frame->parameters));
	}
	return copy;
}

void recorded_name_origins(struct recorded *recorded, struct snapshot *snapshot)
{
	struct origins *origins = &snapshot->origins;
	size_t count = origins->list.count;
	origins->list.count = 0;
	agent_feed_catch_up(recorded->feed, PATIENCE);
	const struct account_facts facts = agent_feed_account(recorded->feed, ACCOUNT_MANAGED);
	if (!facts.has_lifetimes || agent_facts(recorded) & AGENT_HAS_STOPPED)
		return;
	origins->stacks = profile_create((enum cost[]){ COST_LIVE_BYTES }, 0);
	origins->sample_interval = facts.sample_interval;
	origins->is_biased = facts.is_biased;
	origins->from_start = facts.from_start;
	AUTO(map_deinit) struct map copies = { 0 };
	for (size_t i = 0; i < count; i++) {
		struct origin origin = origins->list.items[i];
		uint32_t *copy = map_entry(&copies, origin.stack);
		if (*copy == MAP_ABSENT)
			*copy = copy_stack(recorded->activity->stacks,
					   agent_feed_stack_of(recorded->feed, origin.stack), origins->stacks);
		origin.stack = *copy;
		if (origin.stack != STACK_NONE)
			origins->list.items[origins->list.count++] = origin;
	}
}

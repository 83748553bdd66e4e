// Makes a profile and an activity of a trace, and checks what the model promises of them.
#include "base/fuzz.h"
#include "formats/trace_activity.h"

static void require(bool holds)
{
	if (!holds)
		abort();
}

static void check(const struct profile *profile)
{
	for (size_t i = 0; i < profile->stacks.count; i++) {
		const struct profile_stack *stack = &profile->stacks.items[i];
		require(stack->frame < profile->frames.count && (stack->caller == STACK_NONE || stack->caller < i));
	}
	require(profile->values.count == profile->samples.count * profile->cost_count);
	VEC_FOR_EACH (sample, &profile->samples) {
		require(sample->stack < profile->stacks.count && sample->thread < profile->threads.count);
		require(sample->time >= 0 && sample->duration > 0);
		if (sample > profile->samples.items)
			require(sample[-1].thread < sample->thread ||
				(sample[-1].thread == sample->thread &&
				 sample[-1].time + sample[-1].duration <= sample->time));
	}
}

struct tick_checker {
	struct tick_sink sink;
	int64_t time;
};

static struct error *check_tick(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	struct tick_checker *checker = CONTAINER_OF(sink, struct tick_checker, sink);
	require(tick->time > checker->time);
	checker->time = tick->time;
	VEC_FOR_EACH (reading, &tick->readings)
		require(reading->series < activity->series.count);
	VEC_FOR_EACH (mark, &tick->marks)
		require(mark->time <= tick->time && mark->duration >= 0);
	VEC_FOR_EACH (change, &tick->changes) {
		require(change->site < activity->sites.count && change->values[MEASURE_ALLOCATED_BYTES] >= 0);
		require(activity->sites.items[change->site].stack < activity->stacks->stacks.count);
	}
	return NULL;
}

static void read_activity(const uint8_t *data, size_t size)
{
	AUTO(drop_trace_decoder) struct trace_decoder *decoder = trace_decoder_create(NULL, NULL, NULL);
	AUTO(drop_trace_activity) struct trace_activity *reader = trace_activity_create(decoder, true);
	struct nettrace_sink sink = trace_activity_sink(reader);
	AUTO(drop_nettrace) struct nettrace *trace = nettrace_create("input", &sink);
	if (!error_discard(nettrace_feed(trace, data, size)))
		error_discard(nettrace_finish(trace));
	struct tick_checker checker = { .sink.put = check_tick };
	AUTO(drop_activity) struct activity *activity = NULL;
	require(!trace_activity_finish(reader, nettrace_summary(trace), &checker.sink, &activity));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_activity(data, size);
	AUTO(drop_trace_decoder) struct trace_decoder *decoder = trace_decoder_create(NULL, NULL, NULL);
	struct nettrace_sink sink = trace_decoder_sink(decoder);
	AUTO(drop_nettrace) struct nettrace *trace = nettrace_create("input", &sink);
	if (!error_discard(nettrace_feed(trace, data, size)))
		error_discard(nettrace_finish(trace));
	AUTO(drop_profile) struct profile *profile = trace_decoder_finish(decoder, nettrace_summary(trace));
	check(profile);
	profile_clip(profile, profile->duration / 3, profile->duration / 2 + 1);
	check(profile);
	return 0;
}

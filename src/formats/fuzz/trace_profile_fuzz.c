// Makes a profile of a trace, and checks what model/profile.h promises of one.
#include "base/fuzz.h"
#include "formats/trace_profile.h"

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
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

#include "model/profile.h"

#include "base/big_array.h"
#include "base/hash.h"
#include "base/wide.h"

struct profile *profile_create(const enum cost *costs, unsigned cost_count)
{
	struct profile *profile = xcalloc(1, sizeof(*profile));
	profile->process_name = "";
	profile->cost_count = cost_count;
	memcpy(profile->costs, costs, cost_count * sizeof(*costs));
	return profile;
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	string_pool_deinit(&profile->strings);
	text_vec_deinit(&profile->warnings);
	profile_frame_vec_deinit(&profile->frames);
	profile_stack_vec_deinit(&profile->stacks);
	profile_thread_vec_deinit(&profile->threads);
	profile_sample_vec_deinit(&profile->samples);
	u64_vec_deinit(&profile->values);
	map_deinit(&profile->function_ids);
	map_deinit(&profile->frame_ids);
	map_deinit(&profile->stack_ids);
	free(profile);
}

void profile_warn(struct profile *profile, const char *format, ...)
{
	AUTO(drop_memory) char *text = FORMATTED(format);
	text_vec_push(&profile->warnings, string_pool_add(&profile->strings, text));
}

static uint32_t function_id(struct profile *profile, const struct frame *place)
{
	uint64_t name = string_pool_id(&profile->strings, place->function, strlen(place->function));
	uint64_t assembly = string_pool_id(&profile->strings, place->assembly, strlen(place->assembly));
	uint32_t *id = map_entry(&profile->function_ids, name << 32 | assembly);
	if (*id == MAP_ABSENT)
		*id = profile->function_count++;
	return *id;
}

uint32_t profile_add_frame(struct profile *profile, const struct frame *place, const char *parameters)
{
	struct profile_frame frame = { *place, string_pool_add(&profile->strings, parameters),
				       function_id(profile, place) };
	frame.place.function = string_pool_add(&profile->strings, place->function);
	frame.place.assembly = string_pool_add(&profile->strings, place->assembly);
	frame.place.file = place->file ? string_pool_add(&profile->strings, place->file) : NULL;

	uint64_t identity[] = { frame.function, (uintptr_t)frame.parameters, (uintptr_t)frame.place.file, place->line };
	for (uint64_t key = hash_bytes(identity, sizeof(identity));; key++) {
		uint32_t *id = map_entry(&profile->frame_ids, key);
		if (*id == MAP_ABSENT) {
			*id = (uint32_t)profile->frames.count;
			profile_frame_vec_push(&profile->frames, frame);
			return *id;
		}
		const struct profile_frame *known = &profile->frames.items[*id];
		if (known->function == frame.function && known->parameters == frame.parameters &&
		    known->place.file == frame.place.file && known->place.line == place->line)
			return *id;
	}
}

uint32_t profile_add_stack(struct profile *profile, uint32_t caller, uint32_t frame)
{
	uint32_t *id = map_entry(&profile->stack_ids, (uint64_t)caller << 32 | frame);
	if (*id == MAP_ABSENT) {
		*id = (uint32_t)profile->stacks.count;
		profile_stack_vec_push(&profile->stacks, (struct profile_stack){ caller, frame });
	}
	return *id;
}

void profile_add_sample(struct profile *profile, const struct profile_sample *sample, const uint64_t *values)
{
	profile_sample_vec_push(&profile->samples, *sample);
	for (unsigned i = 0; i < profile->cost_count; i++)
		u64_vec_push(&profile->values, values[i]);
}

bool profile_has_cost(const struct profile *profile, enum cost cost)
{
	for (unsigned i = 0; i < profile->cost_count; i++)
		if (profile->costs[i] == cost)
			return true;
	return false;
}

uint64_t profile_value(const struct profile *profile, size_t sample, enum cost cost)
{
	for (unsigned i = 0; i < profile->cost_count; i++)
		if (profile->costs[i] == cost)
			return profile->values.items[sample * profile->cost_count + i];
	return 0;
}

uint64_t profile_sum(const struct profile *profile, enum cost cost, size_t first, size_t end)
{
	uint64_t sum = 0;
	for (size_t i = first; i < end; i++)
		sum += profile_value(profile, i, cost);
	return sum;
}

void profile_list_frames(const struct profile *profile, uint32_t stack, struct u32_vec *frames)
{
	frames->count = 0;
	for (; stack != STACK_NONE; stack = profile->stacks.items[stack].caller)
		u32_vec_push(frames, profile->stacks.items[stack].frame);
}

void profile_clip(struct profile *profile, int64_t from, int64_t to)
{
	size_t kept = 0, width = profile->cost_count;
	for (size_t i = 0; i < profile->samples.count; i++) {
		struct profile_sample sample = profile->samples.items[i];
		int64_t whole = sample.duration, start = MAX(sample.time, from), end = MIN(sample.time + whole, to);
		if (whole ? start >= end : sample.time < from || sample.time >= to)
			continue;
		sample.time = start;
		sample.duration = end - start;
		for (size_t cost = 0; cost < width; cost++) {
			uint64_t value = profile->values.items[i * width + cost];
			profile->values.items[kept * width + cost] =
				whole ? wide_scale(value, (uint64_t)sample.duration, (uint64_t)whole) : value;
		}
		profile->samples.items[kept++] = sample;
	}
	profile->samples.count = kept;
	profile->values.count = kept * width;
}

struct error *profile_sum_by_stack(const struct profile *profile, enum cost cost, uint64_t **ret)
{
	TRY(BIG_ARRAY_CREATE(ret, profile->stacks.count + 1));
	for (size_t i = 0; i < profile->samples.count; i++)
		(*ret)[profile->samples.items[i].stack] += profile_value(profile, i, cost);
	return NULL;
}

const struct frame *stack_own_frame(const struct profile *profile, uint32_t stack)
{
	for (uint32_t at = stack; at != STACK_NONE; at = profile->stacks.items[at].caller)
		if (!profile_innermost(profile, at)->place.in_framework)
			return &profile_innermost(profile, at)->place;
	return &profile_innermost(profile, stack)->place;
}

uint32_t stack_copier_copy(struct stack_copier *copier, uint32_t stack)
{
	struct u32_vec *pending = &copier->pending;
	for (; stack != STACK_NONE && map_get(&copier->copies, stack) == MAP_ABSENT;
	     stack = copier->from->stacks.items[stack].caller)
		u32_vec_push(pending, stack);
	uint32_t copy = stack == STACK_NONE ? STACK_NONE : map_get(&copier->copies, stack);
	while (pending->count) {
		stack = pending->items[--pending->count];
		const struct profile_frame *frame = profile_innermost(copier->from, stack);
		copy = profile_add_stack(copier->to, copy,
					 profile_add_frame(copier->to, &frame->place, frame->parameters));
		map_put(&copier->copies, stack, copy);
	}
	return copy;
}

void stack_copier_deinit(struct stack_copier *copier)
{
	map_deinit(&copier->copies);
	u32_vec_deinit(&copier->pending);
}

// A stack profile: what each stack cost, on which thread and when.
//
// Stacks share their outer parts: a stack is a frame and the stack that called it. A sample has one value for each
// of the profile's costs, so that one profile holds CPU time and wall time, or bytes and counts.
// Every string belongs to `strings`, comes from the target, and may hold any byte but NUL.
#pragma once

#include "base/error.h"
#include "base/string_pool.h"
#include "model/frame.h"

#define STACK_NONE UINT32_MAX
#define PROFILE_NO_THREAD UINT32_MAX

enum cost {
	COST_CPU_TIME, // nanoseconds
	COST_WALL_TIME,
	COST_LIVE_COUNT,
	COST_LIVE_BYTES,
	COST_ALLOCATED_COUNT,
	COST_ALLOCATED_BYTES,
	COST_PEAK_COUNT,
	COST_PEAK_BYTES,
	COST_TEMPORARY_COUNT,
	COST_PRIVATE_DIRTY, // bytes
	COST_PRIVATE_CLEAN,
	COST_SHARED,
	COST_RESIDENT, // the sum of those three
	COST_KIND_COUNT,
};

static inline bool cost_is_time(enum cost cost)
{
	return cost == COST_CPU_TIME || cost == COST_WALL_TIME;
}

static inline bool cost_is_count(enum cost cost)
{
	return cost == COST_LIVE_COUNT || cost == COST_ALLOCATED_COUNT || cost == COST_PEAK_COUNT ||
	       cost == COST_TEMPORARY_COUNT;
}

static inline bool cost_is_resident(enum cost cost)
{
	return cost >= COST_PRIVATE_DIRTY && cost <= COST_RESIDENT;
}

struct profile_frame {
	struct frame place;
	const char *parameters; // "(int32,class System.String)", or ""
	uint32_t function;      // the same for all lines and overloads of a function; counts from 0
};
DEFINE_VEC(profile_frame_vec, struct profile_frame);

struct profile_stack {
	uint32_t caller; // a lower index, or STACK_NONE
	uint32_t frame;
};
DEFINE_VEC(profile_stack_vec, struct profile_stack);

struct profile_thread {
	uint64_t id;      // as the target numbers its threads
	const char *name; // or ""
};
DEFINE_VEC(profile_thread_vec, struct profile_thread);

/** Its values are spread evenly over its duration, which is 0 for something that happened at once. */
struct profile_sample {
	int64_t time, duration; // nanoseconds since the profile began
	uint32_t stack;
	uint32_t thread;     // an index into the threads, or PROFILE_NO_THREAD
	bool in_native_code; // below the innermost frame, running or waiting
	const char *type;    // of what was allocated, or NULL. No two samples have the same stack and type
};
DEFINE_VEC(profile_sample_vec, struct profile_sample);

struct profile {
	struct string_pool strings;
	const char *process_name; // or ""
	uint32_t pid;
	int64_t started_at, duration; // nanoseconds since 1970, or 0 if unknown; nanoseconds

	enum cost costs[COST_KIND_COUNT];
	unsigned cost_count;
	bool cpu_is_estimated;     // the source did not say how long each thread ran
	int64_t overhead;          // CPU time of the threads that did the tracing, which no sample has
	uint64_t observations;     // how many stacks were taken; equal neighbours share a sample
	uint64_t lost_events;      // a lower bound
	uint64_t unresolved_count; // distinct addresses without a name
	struct text_vec warnings;  // whatever makes this profile incomplete

	struct profile_frame_vec frames;
	uint32_t function_count;
	struct profile_stack_vec stacks;
	struct profile_thread_vec threads;
	struct profile_sample_vec samples; // those of one thread are together, in order of time, and do not overlap
	struct u64_vec values;             // cost_count for each sample

	// Private:
	struct map function_ids, frame_ids, stack_ids;
};

struct profile *profile_create(const enum cost *costs, unsigned cost_count);
/** Accepts NULL. */
void profile_destroy(struct profile *profile);

static inline void drop_profile(struct profile **profile)
{
	profile_destroy(*profile);
}

PRINTF_LIKE(2) void profile_warn(struct profile *profile, const char *format, ...);

/** These two return the index of an equal one if there is one. Strings are copied. */
uint32_t profile_add_frame(struct profile *profile, const struct frame *place, const char *parameters);
uint32_t profile_add_stack(struct profile *profile, uint32_t caller, uint32_t frame);

/** @values are in the order of the profile's costs. */
void profile_add_sample(struct profile *profile, const struct profile_sample *sample, const uint64_t *values);

bool profile_has_cost(const struct profile *profile, enum cost cost);

/** 0 for a cost that the profile does not have. */
uint64_t profile_value(const struct profile *profile, size_t sample, enum cost cost);

/** Of the samples from @first until @end. */
uint64_t profile_sum(const struct profile *profile, enum cost cost, size_t first, size_t end);

static inline const struct profile_frame *profile_innermost(const struct profile *profile, uint32_t stack)
{
	return &profile->frames.items[profile->stacks.items[stack].frame];
}

/** Replaces @frames by those of @stack, innermost first. */
void profile_list_frames(const struct profile *profile, uint32_t stack, struct u32_vec *frames);

/** Keeps only what happened from @from until @to. A sample that lies across either keeps its share. */
void profile_clip(struct profile *profile, int64_t from, int64_t to);

/** The @cost of each stack, over all threads and times, in a big array that the caller owns. */
MUST_USE struct error *profile_sum_by_stack(const struct profile *profile, enum cost cost, uint64_t **ret);

/** Of the frames of @stack, the innermost that is not the framework's, or else the innermost. */
const struct frame *stack_own_frame(const struct profile *profile, uint32_t stack);

/** Copies stacks from one profile to another. The caller sets the first two. */
struct stack_copier {
	const struct profile *from;
	struct profile *to;
	struct map copies;
	struct u32_vec pending;
};

uint32_t stack_copier_copy(struct stack_copier *copier, uint32_t stack);
void stack_copier_deinit(struct stack_copier *copier);

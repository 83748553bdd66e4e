// The logical stacks of async methods, merged.
//
// A stack starts at a method that awaits no other, and goes on through those that await it. A task with several
// awaiters ends its stack, and each of them starts one of its own. So every call is in some stack, none is followed
// twice, and the work is linear in the number of calls.
#pragma once

#include "analysis/waits/wait_graph.h"

struct async_group {
	uint64_t key;
	uint32_t count;
	uint32_t call; // the innermost waiter of one of its stacks
	bool stuck;
	bool same_object; // all of them await the same one
};

struct async_stacks {
	const struct wait_graph *graph;
	struct async_group *groups; // the stuck ones first, then by count
	uint32_t group_count;
	uint32_t stack_count, call_count, stuck_count;
	uint32_t *caller; // by waiter: the next in its stack, or WAITER_NONE
};

/** @stacks may be deinitialised whether or not this succeeds. */
MUST_USE struct error *async_stacks_init(struct async_stacks *stacks, const struct wait_graph *graph);
void async_stacks_deinit(struct async_stacks *stacks);

/** Appends the frames of the stack that starts at @call, innermost first. */
void async_stacks_get_frames(const struct async_stacks *stacks, uint32_t call, struct frame_vec *frames);

/** What waiter @index waits for, past the tasks that only pass a wait on; or WAITER_NONE. */
uint32_t waiter_cause(const struct wait_graph *graph, uint32_t index);

/** The object that stands for @waiter: its semaphore if it has one, or else itself. */
static inline uint32_t waiter_object(const struct waiter *waiter)
{
	return waiter->semaphore != NODE_NONE ? waiter->semaphore : waiter->node;
}

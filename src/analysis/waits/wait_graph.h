// Who waits for whom: one graph of threads, unfinished tasks and suspended async methods.
//
// An edge leads from a waiter to what must finish, or let go of a lock, before the waiter can go on. Whatever cannot go
// on however the rest of the program runs is *stuck*: it is in a cycle, at a dead end, or behind one of those.
#pragma once

#include "analysis/waits/sync_heap.h"

#define WAITER_NONE UINT32_MAX
#define WAIT_NONE UINT32_MAX

enum waiter_kind {
	WAITER_THREAD,
	WAITER_CALL, // a suspended async method
	WAITER_ALL,
	WAITER_ANY,
	WAITER_LINK,  // passes a wait on
	WAITER_LIMIT, // the same, until a time-out or cancellation
	WAITER_RUNNING,
	WAITER_QUEUED,
	WAITER_UNSTARTED,
	WAITER_FINISHED,
	WAITER_DELAY,
	WAITER_SEMAPHORE,
	WAITER_CHANNEL,
	WAITER_PROMISE, // a task that other code completes
	WAITER_OTHER,
	WAITER_ENDLESS_DELAY, // meant to last, like an endless sleep, and so no fault
			      // Dead ends:
	WAITER_DISPOSED_SEMAPHORE,
	WAITER_ORPHAN, // a promise that only its awaiters refer to
	WAITER_KIND_COUNT,
};

struct waiter {
	uint32_t node;      // for a thread, the object that it waits for, or NODE_NONE
	uint32_t frame;     // of an async method, an index into the graph's `calls`; otherwise MAP_ABSENT
	uint32_t semaphore; // the node of the one that it queues for, or NODE_NONE
	uint32_t first_out, first_in;
	uint32_t next; // of those that it waits for, the one that explains most; or WAITER_NONE
	enum waiter_kind kind : 8;
	bool doubtful : 1;  // its object is the likeliest of several
	bool abandoned : 1; // an async method that no root reaches, or a thread at a lock whose owner has ended
	bool stuck : 1;
	bool in_cycle : 1; // following `next` comes back to it
};

static inline bool waiter_passes_wait_on(const struct waiter *waiter)
{
	return waiter->kind >= WAITER_ALL && waiter->kind <= WAITER_LIMIT;
}

/** Whether it is an async method, be that suspended or running. */
static inline bool waiter_is_call(const struct waiter *waiter)
{
	return waiter->frame != MAP_ABSENT;
}

struct wait {
	uint32_t from, to;
	uint32_t next_out, next_in;
};

struct thread_wait {
	struct known_wait how;
	const char *name; // or NULL
	// The user's method of the task that it runs, if the JIT inlined that into the framework; else no function.
	struct frame inlined;
	uint32_t inlined_at; // how many of the thread's frames are inside it
};

struct wait_graph {
	struct sync_heap heap;
	struct string_pool strings;
	struct waiter *waiters; // the snapshot's threads come first, in its order
	struct wait *waits;
	uint32_t waiter_count, wait_count, thread_count;
	struct thread_wait *threads;
	struct frame_vec calls; // the places where async methods are
	struct u32_vec cycles;  // of each cycle that is stuck, its first waiter: a thread, if it has one

	// Private:
	uint32_t *waiter_by_node; // one more than the waiter, or 0
	uint32_t waiter_capacity, wait_capacity;
};

/**
 * @snapshot needs PART_ALL, and may lack threads. @live has its live objects, or is NULL if they are not known yet.
 * @graph may be deinitialised whether or not this succeeds.
 */
MUST_USE struct error *wait_graph_init(struct wait_graph *graph, const struct snapshot *snapshot, const uint64_t *live);
void wait_graph_deinit(struct wait_graph *graph);

static inline uint32_t wait_graph_waiter_of(const struct wait_graph *graph, uint32_t node)
{
	return node == NODE_NONE ? WAITER_NONE : graph->waiter_by_node[node] - 1;
}

static inline const struct managed_thread *wait_graph_thread(const struct wait_graph *graph, uint32_t thread)
{
	return &graph->heap.snapshot->threads.threads.items[thread];
}

static inline const struct frame *wait_graph_frames(const struct wait_graph *graph, uint32_t thread)
{
	const struct managed_thread *managed = wait_graph_thread(graph, thread);
	return managed->frame_count ? &graph->heap.snapshot->threads.frames.items[managed->first_frame] : NULL;
}

/** Appends a thread's frames, innermost first, with the inlined one in its place. */
void wait_graph_list_frames(const struct wait_graph *graph, uint32_t thread, struct frame_vec *frames);

/** The innermost of a thread's frames in the user's code, which may be the inlined one; or NULL. */
const struct frame *wait_graph_users_frame(const struct wait_graph *graph, uint32_t thread);

static inline bool activity_is_lock(enum thread_activity activity)
{
	return activity >= ACTIVITY_MONITOR && activity <= ACTIVITY_WRITE_LOCK;
}

static inline bool activity_is_blocked(enum thread_activity activity)
{
	return activity >= ACTIVITY_SLEEP;
}

// For the files that build the graph.
MUST_USE struct error *wait_graph_add_waiter(struct wait_graph *graph, enum waiter_kind kind, uint32_t node,
					     uint32_t *ret);
MUST_USE struct error *wait_graph_add_wait(struct wait_graph *graph, uint32_t from, uint32_t to);
MUST_USE struct error *wait_graph_add_tasks(struct wait_graph *graph);
MUST_USE struct error *wait_graph_tie_threads(struct wait_graph *graph);

// The thread pool: its size, what its threads do, and what is in its queues.
#pragma once

#include "analysis/waits/wait_graph.h"

struct queued_work {
	uint64_t count;
	const char *name; // the method that will run, or else the item's type
};
DEFINE_VEC(queued_work_vec, struct queued_work);

struct thread_pool {
	bool exists; // a program that never used it has none
	uint32_t threads, least_threads, most_threads;
	uint32_t idle, blocked; // 0 if the snapshot has no threads
	uint64_t queued;
	struct queued_work_vec queue; // most first
	bool starved;                 // work is queued, and most threads are blocked
};

/** Its strings last as long as @graph. */
MUST_USE struct error *thread_pool_init(struct thread_pool *pool, const struct wait_graph *graph);
void thread_pool_deinit(struct thread_pool *pool);

/** By their stacks alone, which costs far less than a wait graph. */
uint32_t thread_pool_count_blocked(const struct snapshot_threads *threads);

bool thread_is_pool_worker(const struct wait_graph *graph, uint32_t thread);

static inline bool thread_is_blocked_worker(const struct wait_graph *graph, uint32_t thread)
{
	return thread_is_pool_worker(graph, thread) && activity_is_blocked(graph->threads[thread].how.activity);
}

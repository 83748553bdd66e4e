// What is wrong with the threads and the async calls of a snapshot, in words.
#pragma once

#include "analysis/waits/wait_story.h"

enum wait_fault_kind {
	FAULT_DEADLOCK,
	FAULT_STARVATION,
	FAULT_BLOCKED_POOL, // it has grown, and so keeps its queue empty
	FAULT_STUCK_THREADS,
	FAULT_BLOCKED_FINALIZER,
	FAULT_CONTENDED_LOCK,
	FAULT_NEVER_RESUMES,
	FAULT_KIND_COUNT,
};

/** "deadlock", "starvation" and so on. */
extern const char *const wait_fault_names[FAULT_KIND_COUNT];

struct wait_fault {
	enum wait_fault_kind kind;
	const char *title; // without its last full stop
	const char *advice;
	struct u32_vec threads;    // indices
	uint32_t behind;           // other threads that wait for them
	uint32_t calls;            // async ones
	uint32_t waiter;           // the thread or call that stands for them all
	const struct frame *frame; // where that waits, in the user's code; or NULL
};
DEFINE_VEC(wait_fault_vec, struct wait_fault);

void wait_faults_deinit(struct wait_fault_vec *faults);

/** Appends those of threads, worst first. Every thread's chain must have been prepared. */
void thread_faults_find(struct wait_story *story, struct wait_fault_vec *faults);

/** Prepares the chains of the first @count groups and of the stuck ones after them. Returns how many that is. */
size_t async_faults_prepare(struct wait_story *story, const struct async_stacks *stacks, size_t count);

/** Appends those of the first @count groups, whose chains must have been prepared. */
void async_faults_find(struct wait_story *story, const struct async_stacks *stacks, size_t count,
		       struct wait_fault_vec *faults);

/** As wait_story_tell(), for all calls of @group. */
const char *async_group_tell(struct wait_story *story, const struct async_group *group, unsigned how);

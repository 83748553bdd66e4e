// What a snapshot keeps of the runtime's threads, its locks, and the places where async methods wait.
#pragma once

#include "model/frame.h"

enum thread_flag {
	THREAD_BACKGROUND = 1 << 0,
	THREAD_POOL_WORKER = 1 << 1,
	THREAD_FINALIZER = 1 << 2,
	THREAD_COOPERATIVE = 1 << 3, // running managed code, or the runtime's own on its behalf
	THREAD_IN_SYSTEM_CALL = 1 << 4,
	THREAD_STACK_INCOMPLETE = 1 << 5,
};

struct managed_thread {
	uint32_t id;         // the operating system's, in the target's pid namespace
	uint32_t managed_id; // Environment.CurrentManagedThreadId, which is how locks name their owner
	uint32_t flags;
	uint32_t exception;                // the node of the one being thrown or handled, or NODE_NONE
	uint32_t first_frame, frame_count; // innermost first; managed frames only
};
DEFINE_VEC(managed_thread_vec, struct managed_thread);

/** An object that a frame refers to. */
struct frame_reference {
	uint32_t frame, node;
	bool conservative; // a word in the frame that points into the object, and may be stale
};
DEFINE_VEC(frame_reference_vec, struct frame_reference);

/** An object that is locked with Monitor. Threads that wait for it refer to it from their innermost frames. */
struct monitor {
	uint32_t node;
	uint32_t owner; // a managed_id
	uint32_t waiter_count;
};
DEFINE_VEC(monitor_vec, struct monitor);

/** Where an async method is suspended while its state machine's <>1__state is `state`. */
struct await_site {
	const char *state_machine; // the type's name, as in the snapshot's types and their type arguments
	int32_t state;
	struct frame frame;
};
DEFINE_VEC(await_site_vec, struct await_site);

struct snapshot_threads {
	bool known; // false for a source that has no threads, and without PART_THREADS
	struct managed_thread_vec threads;
	struct frame_vec frames;
	struct text_vec parameters;            // by frame, or empty: "(Int32, System.String ByRef)", or "" if unknown
	struct frame_reference_vec references; // by frame
	struct monitor_vec monitors;
	struct await_site_vec await_sites; // only of methods that have a PDB
};

void snapshot_threads_deinit(struct snapshot_threads *threads);

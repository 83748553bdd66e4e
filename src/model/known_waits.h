// All that heapwhy knows of how .NET's library waits: the private fields of tasks, locks and the thread pool, and the
// methods that block. tests/e2e/test_threads.py checks both tables against each supported runtime.
#pragma once

#include "model/frame.h"
#include "model/type.h"

enum sync_kind {
	SYNC_NONE,
	// Subclasses of Task:
	SYNC_TASK,
	SYNC_CALL, // holds the state machine of an async method
	SYNC_WHEN_ALL,
	SYNC_WHEN_ANY,
	SYNC_WRAPPER, // finishes when another task, or its source, does
	SYNC_LIMIT,   // the same, or on a time-out or cancellation
	SYNC_DELAY,
	SYNC_CANCELLABLE_DELAY,
	SYNC_SEMAPHORE_WAITER,
	// Others:
	SYNC_POOLED_CALL,
	SYNC_STATE_MACHINE, // as a class: of an iterator, or from a Debug build
	SYNC_COMPLETION_SOURCE,
	SYNC_CONTINUE_WITH,
	SYNC_CONTINUATION_LIST,
	SYNC_TASK_EVENT, // what a thread in Task.Wait or WaitAll blocks on
	SYNC_CHANNEL_OPERATION,
	SYNC_EVENT,
	SYNC_WAIT_HANDLE,
	SYNC_SEMAPHORE,
	SYNC_FLAG,
	SYNC_LOCK,
	SYNC_READER_WRITER_LOCK,
	SYNC_READER_COUNT,
	SYNC_BLOCKING_COLLECTION,
	SYNC_THREAD,
	SYNC_EXCEPTION,
	SYNC_POOL,
	SYNC_POOL_QUEUES,
	SYNC_SHARED_QUEUE,
	SYNC_QUEUE_SEGMENT,
	SYNC_LOCAL_QUEUE,
	SYNC_WORK_ITEM,
};

static inline bool sync_kind_is_task(enum sync_kind kind)
{
	return kind >= SYNC_TASK && kind <= SYNC_SEMAPHORE_WAITER;
}

/** What a field means. Each kind has a few of them. */
enum sync_field {
	SYNC_STATE, // a task's flags, a flag's value, or the counts of the pool
	SYNC_ACTION,
	SYNC_CONTINUATION,
	SYNC_AWAIT_STATE, // of a state machine
	SYNC_INNER,       // the object or array that it wraps
	SYNC_NEXT,
	SYNC_ID,
	SYNC_OWNER,
	SYNC_UPGRADER,
	SYNC_COUNT,
	SYNC_MOST,
	SYNC_TEXT,
	SYNC_FIELD_COUNT,
};

struct sync_type {
	enum sync_kind kind;
	const char *missing; // a field that its kind should have and that it lacks, or NULL
	const struct field *fields[SYNC_FIELD_COUNT];
};

/** What @type, one of @types, is, also by its base classes. */
struct sync_type known_sync_type(const struct type_vec *types, const struct type *type);

/** Whether @field is one of those states and ids, which hold no user data. */
bool known_sync_field_is_safe(const struct type_vec *types, const struct type *type, const struct field *field);

/** Whether @field, of a state machine or the task that holds one, is part of an awaiter. */
bool known_field_is_awaiter(const char *field);

/** Whether the framework may complete a task through @field: it is a continuation, or part of a method builder. */
bool known_field_completes_task(const char *field);

// A task's SYNC_STATE.
#define TASK_STARTED 0x10000
#define TASK_DELEGATE_INVOKED 0x20000
#define TASK_FINISHED 0x1600000 // faulted, cancelled or run to completion
#define TASK_WAITING_FOR_ACTIVATION 0x2000000

/** A state machine's SYNC_AWAIT_STATE while it runs. From 0 up, it counts the method's awaits. */
#define AWAIT_STATE_RUNNING (-1)

/** From the pool's SYNC_STATE. */
#define POOL_THREAD_COUNT(state) ((uint16_t)((state) >> 16))

#define KNOWN_CURRENT_TASK_ROOT "thread static System.Threading.Tasks.Task.t_currentTask"
#define KNOWN_READER_COUNTS_ROOT "thread static System.Threading.ReaderWriterLockSlim.t_rwc"

/** What a thread is doing. */
enum thread_activity {
	ACTIVITY_RUNNING,
	ACTIVITY_NATIVE,
	ACTIVITY_IDLE,
	ACTIVITY_SLEEP,
	ACTIVITY_MONITOR,
	ACTIVITY_LOCK,
	ACTIVITY_READ_LOCK,
	ACTIVITY_WRITE_LOCK,
	ACTIVITY_TASK,
	ACTIVITY_PULSE,
	ACTIVITY_SEMAPHORE,
	ACTIVITY_EVENT,
	ACTIVITY_HANDLE,
	ACTIVITY_COLLECTION,
	ACTIVITY_JOIN,
	ACTIVITY_COUNT,
};

struct known_wait {
	enum thread_activity activity;
	uint32_t frame_count; // of the innermost frames, how many belong to the wait
	bool may_time_out;    // the method's name says so. Others may have a time-out too
};

/** What a thread with these @frames, innermost first, does while it runs no managed code. */
struct known_wait known_wait_of(const struct frame *frames, size_t count);

/** Whether the runtime made the method of @frame, to call native code. */
bool known_frame_is_stub(const struct frame *frame);

/** Whether the user wrote the method of @frame: it is neither the framework's, nor emitted at run time. */
bool known_frame_is_users(const struct frame *frame);

/** Whether @frame can make the runtime run a static constructor, or wait for one, with no frame in between. */
bool known_frame_may_initialize(const struct frame *frame);

/** Whether @frame resumes the async method that it refers to. */
bool known_frame_resumes_call(const struct frame *frame);

/** Whether @frame executes the task that it refers to. */
bool known_frame_runs_task(const struct frame *frame);

/** Whether @frame is the loop of a pool thread that runs work items, as the pool's other threads do not. */
bool known_frame_is_pool_worker(const struct frame *frame);

/** Whether @frame only starts a thread or passes a call on, and so says nothing of its purpose. */
bool known_frame_is_plumbing(const struct frame *frame);

/** By its namespace, where a snapshot has no type: for a delegate's method, or a state machine that is a struct. */
bool known_name_is_frameworks(const char *type_name);

/** Appends @name without type arguments. The brackets of the compiler's own names, as in "<Run>d__3", stay. */
void known_append_bare_name(struct buffer *text, const char *name);

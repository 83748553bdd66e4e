#include "model/known_waits.h"

#define THREADING "System.Threading."
#define TASKS THREADING "Tasks."
#define COMPILER "System.Runtime.CompilerServices."
#define CONCURRENT "System.Collections.Concurrent."

#define AWAIT_STATE "<>1__state"
#define MACHINE "StateMachine"

struct type_row {
	const char *name; // without type arguments, unless they matter
	enum sync_kind kind;
	const char *fields[SYNC_FIELD_COUNT]; // besides those of base classes
};

// clang-format off
static const struct type_row type_rows[] = {
	{ TASKS "Task", SYNC_TASK,
	  { [SYNC_STATE] = "m_stateFlags", [SYNC_ACTION] = "m_action", [SYNC_CONTINUATION] = "m_continuationObject" } },
	{ COMPILER "AsyncTaskMethodBuilder+AsyncStateMachineBox", SYNC_CALL, { 0 } },
	{ TASKS "Task+WhenAllPromise", SYNC_WHEN_ALL, { 0 } },
	{ TASKS "Task+TwoTaskWhenAnyPromise", SYNC_WHEN_ANY, { 0 } },
	{ TASKS "TaskFactory+CompleteOnInvokePromise", SYNC_WHEN_ANY, { 0 } },
	{ TASKS "UnwrapPromise", SYNC_WRAPPER, { 0 } },
	{ TASKS "ValueTask+ValueTaskSourceAsTask", SYNC_WRAPPER, { [SYNC_INNER] = "_source" } },
	{ TASKS "Task+CancellationPromise", SYNC_LIMIT, { 0 } },
	{ TASKS "Task+DelayPromise", SYNC_DELAY, { [SYNC_INNER] = "_timer" } },
	{ TASKS "Task+DelayPromiseWithCancellation", SYNC_CANCELLABLE_DELAY, { 0 } },
	{ THREADING "SemaphoreSlim+TaskNode", SYNC_SEMAPHORE_WAITER, { [SYNC_NEXT] = "Next" } },

	{ COMPILER "PoolingAsyncValueTaskMethodBuilder+StateMachineBox", SYNC_POOLED_CALL, { 0 } },
	{ TASKS "TaskCompletionSource", SYNC_COMPLETION_SOURCE, { [SYNC_INNER] = "_task" } },
	{ TASKS "ContinueWithTaskContinuation", SYNC_CONTINUE_WITH, { [SYNC_INNER] = "m_task" } },
	{ "System.Collections.Generic.List<System.Object>", SYNC_CONTINUATION_LIST, { [SYNC_INNER] = "_items" } },
	{ TASKS "Task+SetOnInvokeMres", SYNC_TASK_EVENT, { 0 } },
	{ TASKS "Task+SetOnCountdownMres", SYNC_TASK_EVENT, { 0 } },
	{ THREADING "Channels.AsyncOperation", SYNC_CHANNEL_OPERATION, { 0 } },

	{ THREADING "ManualResetEventSlim", SYNC_EVENT, { 0 } },
	{ THREADING "WaitHandle", SYNC_WAIT_HANDLE, { [SYNC_INNER] = "_waitHandle" } },
	{ THREADING "SemaphoreSlim", SYNC_SEMAPHORE, { [SYNC_NEXT] = "m_asyncHead", [SYNC_INNER] = "m_lockObjAndDisposed" } },
	{ COMPILER "StrongBox<System.Boolean>", SYNC_FLAG, { [SYNC_STATE] = "Value" } },
	// This owner is the operating system's id. All others are managed ids.
	{ THREADING "Lock", SYNC_LOCK, { [SYNC_OWNER] = "_owningThreadId" } },
	{ THREADING "ReaderWriterLockSlim", SYNC_READER_WRITER_LOCK,
	  { [SYNC_ID] = "_lockID", [SYNC_OWNER] = "_writeLockOwnerId", [SYNC_UPGRADER] = "_upgradeLockOwnerId" } },
	{ THREADING "ReaderWriterCount", SYNC_READER_COUNT,
	  { [SYNC_ID] = "lockID", [SYNC_COUNT] = "readercount", [SYNC_NEXT] = "next" } },
	{ CONCURRENT "BlockingCollection", SYNC_BLOCKING_COLLECTION, { 0 } },
	{ THREADING "Thread", SYNC_THREAD, { [SYNC_ID] = "_managedThreadId", [SYNC_TEXT] = "_name" } },
	{ "System.Exception", SYNC_EXCEPTION, { [SYNC_TEXT] = "_message" } },

	{ THREADING "PortableThreadPool", SYNC_POOL,
	  { [SYNC_STATE] = "_separated.counts._data", [SYNC_COUNT] = "_minThreads", [SYNC_MOST] = "_maxThreads" } },
	{ THREADING "ThreadPoolWorkQueue", SYNC_POOL_QUEUES, { [SYNC_INNER] = "workItems" } },
	{ CONCURRENT "ConcurrentQueue", SYNC_SHARED_QUEUE, { [SYNC_NEXT] = "_head" } },
	{ CONCURRENT "ConcurrentQueueSegment", SYNC_QUEUE_SEGMENT, { [SYNC_INNER] = "_slots", [SYNC_NEXT] = "_nextSegment" } },
	{ THREADING "ThreadPoolWorkQueue+WorkStealingQueue", SYNC_LOCAL_QUEUE, { [SYNC_INNER] = "m_array" } },
	{ THREADING "QueueUserWorkItemCallback", SYNC_WORK_ITEM, { [SYNC_ACTION] = "_callback" } },
	{ THREADING "QueueUserWorkItemCallbackDefaultContext", SYNC_WORK_ITEM, { [SYNC_ACTION] = "_callback" } },
};
// clang-format on

void known_append_bare_name(struct buffer *text, const char *name)
{
	size_t depth = 0;
	bool generated = false;
	for (const char *at = name; *at; at++) {
		if (*at == '<' && !depth++)
			generated = at == name || at[-1] == '+' || at[-1] == '.';
		if (!depth || generated)
			buffer_append_u8(text, (uint8_t)*at);
		depth -= *at == '>' && depth;
	}
}

bool known_name_is_frameworks(const char *type_name)
{
	return starts_with(type_name, "System.") || starts_with(type_name, "Microsoft.");
}

static const struct type_row *find_type_row(const struct type *type)
{
	if (!starts_with(type->name, "System.") || type->shape != SHAPE_OBJECT)
		return NULL;
	AUTO(buffer_deinit) struct buffer bare = { 0 };
	known_append_bare_name(&bare, type->name);
	const char *bare_name = buffer_text(&bare);
	for (size_t i = 0; i < ARRAY_LENGTH(type_rows); i++)
		if (strcmp(type_rows[i].name, bare_name) == 0 || strcmp(type_rows[i].name, type->name) == 0)
			return &type_rows[i];
	return NULL;
}

/** A state machine is a struct inside its holder, or an object that the holder refers to. */
static void find_state_machine(const struct type *type, struct sync_type *sync)
{
	sync->fields[SYNC_AWAIT_STATE] = type_find_field(type, MACHINE "." AWAIT_STATE);
	sync->fields[SYNC_INNER] = type_find_field(type, MACHINE);
	if (sync->fields[SYNC_AWAIT_STATE] || sync->fields[SYNC_INNER])
		return;
	// A pooled builder also has a sentinel, which holds none.
	if (sync->kind == SYNC_POOLED_CALL)
		sync->kind = SYNC_NONE;
	else
		sync->missing = MACHINE;
}

struct sync_type known_sync_type(const struct type_vec *types, const struct type *type)
{
	struct sync_type sync = { .fields[SYNC_AWAIT_STATE] = type_find_field(type, AWAIT_STATE) };
	if (sync.fields[SYNC_AWAIT_STATE]) {
		sync.kind = SYNC_STATE_MACHINE;
		return sync;
	}
	for (const struct type *base = type; base;
	     base = base->parent < types->count ? &types->items[base->parent] : NULL) {
		const struct type_row *row = find_type_row(base);
		if (row && sync.kind == SYNC_NONE)
			sync.kind = row->kind;
		for (size_t i = 0; row && i < SYNC_FIELD_COUNT; i++) {
			// A subclass may have a field of the same name, but the library's own comes first.
			if (row->fields[i] && !(sync.fields[i] = type_find_field(type, row->fields[i])))
				sync.missing = row->fields[i];
		}
	}
	if (sync.kind == SYNC_CALL || sync.kind == SYNC_POOLED_CALL)
		find_state_machine(type, &sync);
	return sync;
}

bool known_sync_field_is_safe(const struct type_vec *types, const struct type *type, const struct field *field)
{
	struct sync_type sync = known_sync_type(types, type);
	for (size_t i = 0; i < SYNC_FIELD_COUNT; i++)
		if (sync.fields[i] == field)
			return field->kind != VALUE_REFERENCE;
	return false;
}

bool known_field_is_awaiter(const char *field)
{
	return starts_with(field, "<>u__") || starts_with(field, MACHINE ".<>u__");
}

bool known_field_completes_task(const char *field)
{
	return strstr(field, "m_task") || strcmp(field, "m_continuationObject") == 0 ||
	       strcmp(field, "m_stateObject") == 0;
}

struct method_row {
	const char *start; // of the name without type arguments
	enum thread_activity activity;
	bool may_time_out;
};

// The first row that matches decides. ACTIVITY_RUNNING marks a method that calls other work: its callers say nothing
// of what that work waits for.
static const struct method_row method_rows[] = {
	{ THREADING "ExecutionContext.Run", ACTIVITY_RUNNING, false },
	{ THREADING "ThreadPoolWorkQueue.Dispatch", ACTIVITY_RUNNING, false },
	{ TASKS "Task.Execute", ACTIVITY_RUNNING, false },
	{ TASKS "Task.RunContinuations", ACTIVITY_RUNNING, false },

	{ THREADING "Thread.Sleep", ACTIVITY_SLEEP, false },
	{ THREADING "Thread.Join", ACTIVITY_JOIN, false },
	{ THREADING "Monitor.Enter", ACTIVITY_MONITOR, false },
	{ THREADING "Monitor.ReliableEnterTimeout", ACTIVITY_MONITOR, true },
	{ THREADING "Monitor.ReliableEnter", ACTIVITY_MONITOR, false },
	{ THREADING "Monitor.TryEnter", ACTIVITY_MONITOR, true },
	{ THREADING "Monitor.Wait", ACTIVITY_PULSE, false },
	{ THREADING "Monitor.ObjWait", ACTIVITY_PULSE, false },
	// Older recordings have these names for the calls into the runtime, which inlining can leave alone.
	{ THREADING "Monitor.__PInvoke", ACTIVITY_PULSE, false },
	{ THREADING "Thread.__PInvoke", ACTIVITY_JOIN, false },
	{ THREADING "Lock.TryEnterSlow", ACTIVITY_LOCK, false },
	{ THREADING "Lock.TryEnter", ACTIVITY_LOCK, true },
	{ THREADING "Lock.Enter", ACTIVITY_LOCK, false },
	{ THREADING "ReaderWriterLockSlim.TryEnterWriteLock", ACTIVITY_WRITE_LOCK, false },
	{ THREADING "ReaderWriterLockSlim.TryEnter", ACTIVITY_READ_LOCK, false },
	{ THREADING "SemaphoreSlim.Wait", ACTIVITY_SEMAPHORE, false },
	{ THREADING "ManualResetEventSlim.Wait", ACTIVITY_EVENT, false },
	{ THREADING "WaitHandle.Wait", ACTIVITY_HANDLE, false },
	{ THREADING "WaitHandle.SignalAndWait", ACTIVITY_HANDLE, false },
	{ CONCURRENT "BlockingCollection.Try", ACTIVITY_COLLECTION, false },
	{ TASKS "Task.SpinThenBlockingWait", ACTIVITY_TASK, false },
	{ TASKS "Task.InternalWait", ACTIVITY_TASK, false },
	{ TASKS "Task.WaitAll", ACTIVITY_TASK, false },
	{ TASKS "Task.WaitAny", ACTIVITY_TASK, false },

	{ THREADING "PortableThreadPool+", ACTIVITY_IDLE, false },
	{ THREADING "TimerQueue.TimerThread", ACTIVITY_IDLE, false },
	{ "System.Net.Sockets.SocketAsyncEngine.EventLoop", ACTIVITY_IDLE, false },
	{ "System.Diagnostics.Tracing.CounterGroup.PollForValues", ACTIVITY_IDLE, false },
	{ "System.IO.FileSystemWatcher+", ACTIVITY_IDLE, false },
	{ "Microsoft.Extensions.Logging.Console.ConsoleLoggerProcessor.TryDequeue", ACTIVITY_IDLE, false },
	{ "Microsoft.AspNetCore.Server.Kestrel.Core.Internal.Infrastructure.Heartbeat.TimerLoop", ACTIVITY_IDLE,
	  false },
};

static const struct method_row *find_method_row(const struct frame *frame)
{
	AUTO(buffer_deinit) struct buffer bare = { 0 };
	known_append_bare_name(&bare, frame->function);
	for (size_t i = 0; i < ARRAY_LENGTH(method_rows); i++)
		if (starts_with(buffer_text(&bare), method_rows[i].start))
			return &method_rows[i];
	return NULL;
}

bool known_frame_is_stub(const struct frame *frame)
{
	return starts_with(frame->function, "ILStubClass.");
}

bool known_frame_is_users(const struct frame *frame)
{
	return !frame->in_framework && !known_frame_is_stub(frame) && !starts_with(frame->function, "DynamicClass.");
}

// Waits are built on each other, as Task.Wait is on an event and that on Monitor.Wait. The outermost is the one meant.
struct known_wait known_wait_of(const struct frame *frames, size_t count)
{
	struct known_wait wait = { .activity = count ? ACTIVITY_NATIVE : ACTIVITY_IDLE };
	for (uint32_t i = 0; i < count && (frames[i].in_framework || known_frame_is_stub(&frames[i])); i++) {
		const struct method_row *row = find_method_row(&frames[i]);
		if (row && row->activity == ACTIVITY_RUNNING)
			break;
		if (row)
			wait = (struct known_wait){ row->activity, i + 1, row->may_time_out };
	}
	return wait;
}

bool known_frame_may_initialize(const struct frame *frame)
{
	return known_frame_is_users(frame) || starts_with(frame->function, COMPILER "InitHelpers.") ||
	       starts_with(frame->function, COMPILER "StaticsHelpers.");
}

bool known_frame_resumes_call(const struct frame *frame)
{
	return frame->in_framework && strstr(frame->function, "StateMachineBox");
}

bool known_frame_runs_task(const struct frame *frame)
{
	return known_frame_resumes_call(frame) ||
	       (frame->in_framework && starts_with(frame->function, TASKS "Task.Execute"));
}

bool known_frame_is_pool_worker(const struct frame *frame)
{
	return starts_with(frame->function, THREADING "PortableThreadPool+WorkerThread.") ||
	       starts_with(frame->function, THREADING "ThreadPoolWorkQueue.Dispatch");
}

bool known_frame_is_plumbing(const struct frame *frame)
{
	return starts_with(frame->function, THREADING "Thread.Start") ||
	       starts_with(frame->function, THREADING "Thread+StartHelper") ||
	       starts_with(frame->function, THREADING "ExecutionContext.") ||
	       starts_with(frame->function, TASKS "Task.InnerInvoke");
}

// The events that a CPU profile is made of: the runtime's, and those that `trace collect` adds.
#pragma once

#include "eventpipe/nettrace_fields.h"

#define PROVIDER_HEAPWHY "Heapwhy"

/** The ids of our events. Their fields are in trace_events.c, and may only be added to. */
enum own_event {
	OWN_THREAD_TIME = 1,
	OWN_THREAD_NAME,
	OWN_SOURCE_LINE,
	OWN_EVENT_END,
};

/** Our events are about no thread: dotnet-trace would take them for that thread's stack samples. */
#define OWN_EVENT_THREAD UINT64_MAX

/** What .NET 8 and later call the threads that sample and stream. */
#define TRACING_THREAD ".NET EventPipe"
/** Our name for one without its own that began with the session. Unless it runs managed code, it is one of those. */
#define UNNAMED_NEW_THREAD "(unnamed)"

const struct nettrace_kind *own_event_kind(enum own_event id);

#define KEYWORDS_LOADER_JIT_AND_IL_MAPS 0x20018 // at the verbose level

// The runtime describes none of its events, so these are known by their ids (ClrEtwAll.man of dotnet/runtime).
enum runtime_event {
	RUNTIME_METHOD_LOAD = 143,
	RUNTIME_METHOD_UNLOAD = 144,
	RUNTIME_MODULE_LOAD = 152,
	RUNTIME_MODULE_UNLOAD = 153,
	RUNTIME_STARTED = 187,
	RUNTIME_IL_MAP = 190,
};

/** Each kind exists for the start of a trace and for its end. */
enum rundown_event {
	RUNDOWN_METHOD_AT_START = 143,
	RUNDOWN_METHOD_AT_END = 144,
	RUNDOWN_IL_MAP_AT_START = 149,
	RUNDOWN_IL_MAP_AT_END = 150,
	RUNDOWN_MODULE_AT_START = 153,
	RUNDOWN_MODULE_AT_END = 154,
	RUNDOWN_RUNTIME_INFORMATION = 187,
};

struct trace_version {
	unsigned major, minor;
};

/** From the payload of a RUNDOWN_RUNTIME_INFORMATION or a RUNTIME_STARTED. */
struct trace_version trace_read_version(struct reader *r);

enum trace_tag {
	TRACE_OTHER,
	TRACE_SAMPLE,
	TRACE_PROCESS,
	TRACE_RUNTIME_VERSION,
	TRACE_METHOD_FROM_NOW,
	TRACE_METHOD_UNTIL_NOW,
	TRACE_METHOD_GONE,
	TRACE_MAP_OF_LAST_METHOD,
	TRACE_MAP_OF_NEXT_METHOD,
	TRACE_MODULE,
	TRACE_THREAD_TIME,
	TRACE_THREAD_NAME,
	TRACE_SOURCE_LINE,
};

/** For a sink's `kind`: sets the kind's tag to a trace_tag. */
void trace_tag_kind(void *context, struct nettrace_kind *kind);

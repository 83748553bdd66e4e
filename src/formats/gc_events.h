// The events of the GC. The runtime describes none of them, so they are known by their ids (ClrEtwAll.man of
// dotnet/runtime).
#pragma once

#include "eventpipe/nettrace.h"

#define KEYWORD_GC 0x1
#define KEYWORD_GC_MOVEMENT 0x400000

enum gc_event {
	GC_EVENT_START = 1,
	GC_EVENT_END = 2,
	GC_EVENT_HEAP_SIZES = 4,
	GC_EVENT_RESUMING = 7,
	GC_EVENT_SUSPENDED = 8,
	GC_EVENT_SUSPENDING = 9,
	GC_EVENT_TYPES = 15,
	GC_EVENT_ROOTS = 16,
	GC_EVENT_DEPENDENTS = 17,
	GC_EVENT_NODES = 18,
	GC_EVENT_EDGES = 19,
	GC_EVENT_SURVIVORS = 21,
	GC_EVENT_MOVES = 22,
	GC_EVENT_BOUNDS = 23,
	GC_EVENT_STATICS = 38,
};

/** Why threads are suspended. There are reasons besides these. */
enum gc_suspension {
	SUSPENSION_FOR_GC = 1,
	SUSPENSION_IN_BACKGROUND_GC = 6,
};

enum gc_type {
	GC_BLOCKING,
	GC_BACKGROUND,
	GC_FOREGROUND, // a blocking one during a background one
};

#define GC_OLDEST_GENERATION 2

struct gc_start {
	uint32_t number, generation, reason, type;
};

static inline struct gc_start gc_read_start(struct reader *r)
{
	struct gc_start start;
	reader_copy(r, &start, sizeof(start));
	return start;
}

static inline bool gc_is_runtime_kind(const struct nettrace_kind *kind)
{
	return strcmp(kind->provider, PROVIDER_RUNTIME) == 0;
}

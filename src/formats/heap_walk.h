// The heap walk in a trace, as a snapshot. A runtime walks its heap, in a GC that it forces, when a session asks for
// HEAP_WALK_KEYWORDS at the verbose level. An edge does not name its source, so one lost event would shift all later
// ones: loss is an error.
#pragma once

#include "eventpipe/nettrace.h"
#include "model/block.h"
#include "symbols/symbols.h"

#define HEAP_WALK_KEYWORDS 0x1980001

/** The events that a walk is read from. */
enum heap_event {
	HEAP_EVENT_OTHER,
	HEAP_EVENT_GC_START,
	HEAP_EVENT_GC_END,
	HEAP_EVENT_NODES, // these four are numbered
	HEAP_EVENT_EDGES,
	HEAP_EVENT_ROOTS,
	HEAP_EVENT_DEPENDENTS,
	HEAP_EVENT_STATICS,
	HEAP_EVENT_TYPES,
	HEAP_EVENT_MODULE,
};

/** For a nettrace_sink's `kind`: sets the tag to a heap_event. */
void heap_walk_tag(void *context, struct nettrace_kind *kind);

struct heap_walk_input {
	int fd;           // a whole .nettrace, which is read several times
	const char *name; // for messages
	// The events leave out the class around a nested type, which its assembly can tell. May be NULL.
	symbols_opener *open;
	void *context;
	// For a type that the events do not name: its name or NULL. May be NULL.
	const char *(*name_type)(void *namer, uint64_t id, bool *is_framework);
	void *namer;
	const char *loss_hint;                  // what to do about lost events, or NULL for a trace from elsewhere
	const struct process_identity *process; // or NULL for what the trace tells
	uint64_t resident_bytes, limit_bytes;
};

/** Sends the graph of the first walk to @sink and gives the rest of the snapshot. */
MUST_USE struct error *heap_walk_send(const struct heap_walk_input *input, struct block_sink *sink,
				      struct snapshot **ret);

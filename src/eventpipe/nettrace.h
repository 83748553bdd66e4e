// A streaming reader of nettrace, versions 4 to 6. Bytes go in, in pieces of any size; events come out through a sink.
// The format is described in NetTraceFormat.md and NetTraceFormat_v5.md of microsoft/perfview.
#pragma once

#include "base/error.h"
#include "base/reader.h"
#include "base/string_pool.h"

#define PROVIDER_RUNTIME "Microsoft-Windows-DotNETRuntime"
#define PROVIDER_RUNDOWN "Microsoft-Windows-DotNETRuntimeRundown"
#define PROVIDER_SAMPLER "Microsoft-DotNETCore-SampleProfiler"
#define PROVIDER_EVENTPIPE "Microsoft-DotNETCore-EventPipe"
#define PROVIDER_METRICS "System.Diagnostics.Metrics"

enum event_level {
	EVENT_LEVEL_CRITICAL = 1,
	EVENT_LEVEL_INFORMATIONAL = 4,
	EVENT_LEVEL_VERBOSE = 5,
};

/** A runtime keeps only so many of the innermost frames. */
#define NETTRACE_DEEPEST_STACK 100

/** What a trace says of itself, and what has been seen of it so far. */
struct nettrace_summary {
	unsigned version;      // 4 to 6; 0 until the header has come
	unsigned pointer_size; // 4 or 8
	uint32_t pid, cpus;    // 0 if not given
	int64_t sample_period; // nanoseconds; 0 if not given
	int64_t started_at;    // nanoseconds since 1970
	int64_t start_ticks, ticks_per_second;
	int64_t first_ticks, last_ticks; // of the earliest and the latest event
	uint64_t events;
	uint64_t lost;           // dropped by the writer, as gaps in the sequence numbers show
	uint64_t bytes;          // up to the end of the last whole block
	uint64_t stray_bytes;    // after the end mark
	uint64_t missing_stacks; // events that name a stack which the trace lacks
	bool complete;           // the end mark has come
};

/** Nanoseconds from the start of the trace to @ticks. */
int64_t nettrace_time(const struct nettrace_summary *trace, int64_t ticks);

struct nettrace_field;

/** One kind of event. It lasts as long as the reader. Several may have the same provider and id. */
struct nettrace_kind {
	uint32_t index; // from 0 in order of arrival, for the sink's own tables
	uint32_t id, version, level, opcode;
	uint64_t keywords;
	const char *provider;
	const char *name;                    // "" for the runtime's own events
	const struct nettrace_field *fields; // see nettrace_fields.h; the runtime's own events describe none
	size_t field_count;
	int tag;          // the sink's own, set by its `kind` function
	bool skips_order; // that function may set it too, so that these events are not held back for `in_time_order`
};

/** It and what it points to last for the call only. */
struct nettrace_event {
	const struct nettrace_kind *kind;
	int64_t ticks;
	uint64_t thread;  // the system's id of the thread that it is about, in the target's pid namespace
	uint32_t pid;     // a trace of version 6 can hold several processes
	uint32_t version; // the kind's, unless a label overrides it
	const uint8_t *payload;
	uint32_t payload_size;
	uint32_t depth;
	const uint64_t *stack; // code addresses, innermost first
	uint64_t stack_key;    // within one trace, equal keys mean equal stacks (but not the reverse); 0 is no stack
	uint64_t offset;       // of the payload in the stream, for messages
	const struct nettrace_summary *trace;
};

static inline struct reader nettrace_payload(const struct nettrace_event *event)
{
	return reader_over(event->payload, event->payload_size);
}

static inline uint64_t nettrace_read_pointer(const struct nettrace_event *event, struct reader *r)
{
	return event->trace->pointer_size == 4 ? reader_u32(r) : reader_u64(r);
}

enum nettrace_block_kind { // as version 6 numbers them
	NETTRACE_END,
	NETTRACE_HEADER,
	NETTRACE_EVENTS,
	NETTRACE_METADATA,
	NETTRACE_SEQUENCE_POINT,
	NETTRACE_STACKS,
	NETTRACE_THREADS,
	NETTRACE_REMOVED_THREADS,
	NETTRACE_LABELS,
	NETTRACE_UNKNOWN_BLOCK,
};

/** The `whole` parts of all blocks, put together, are the stream. */
struct nettrace_block {
	enum nettrace_block_kind kind;
	const uint8_t *whole, *body;
	size_t whole_size, body_size;
	uint64_t offset; // of `whole` in the stream
	const struct nettrace_summary *trace;
};

/** Any function may be NULL. An error from one ends the reading and is passed on. */
struct nettrace_sink {
	void *context;
	/** A new kind, before its first event. Compare names here and set `tag`, so that `event` need not. */
	void (*kind)(void *context, struct nettrace_kind *kind);
	struct error *(*event)(void *context, const struct nettrace_event *event);
	/** A block that has been read and found sound, for nettrace_writer_copy(). */
	struct error *(*block)(void *context, const struct nettrace_block *block);
	/** Without it events come as they are stored: in order for each writing thread, faster, and never held back. */
	bool in_time_order;
};

struct nettrace;

/** @name is for messages. Both arguments are copied. */
NEVER_NULL struct nettrace *nettrace_create(const char *name, const struct nettrace_sink *sink);
/** Accepts NULL. */
void nettrace_destroy(struct nettrace *trace);

static inline void drop_nettrace(struct nettrace **trace)
{
	nettrace_destroy(*trace);
}

/** Takes the next bytes of the stream. Damage is an error that gives its offset; feed no more after an error. */
MUST_USE struct error *nettrace_feed(struct nettrace *trace, const void *bytes, size_t size);

/** No more bytes will come: delivers what was held back. A stream that is cut off after its header is no error. */
MUST_USE struct error *nettrace_finish(struct nettrace *trace);

/** Feeds a whole regular file, and finishes. */
MUST_USE struct error *nettrace_read_file(struct nettrace *trace, int fd);

const struct nettrace_summary *nettrace_summary(const struct nettrace *trace);

/** Adds a sentence for each thing that makes a finished trace incomplete: lost events, a missing end. */
void nettrace_warnings(const struct nettrace_summary *trace, struct string_pool *pool, struct text_vec *warnings);

bool nettrace_recognise(int fd);

// What the files of the nettrace reader share.
#pragma once

#include "eventpipe/nettrace_fields.h"

#define NETTRACE_MAGIC "Nettrace"
#define SERIALIZER_MAGIC "!FastSerialization.1"
#define EVENT_BLOCK_HEADER_SIZE 20
#define EVENT_BLOCK_COMPRESSED 1
#define GUID_SIZE 16

/** Versions 4 and 5 wrap each block as a serialized object. */
enum object_tag {
	TAG_NULL = 1,
	TAG_BEGIN = 5,
	TAG_END = 6
};

/** The first byte of a compressed event header tells which fields differ from the last event's. */
enum header_flags {
	HAS_KIND = 1,
	HAS_SEQUENCE = 2,
	HAS_THREAD = 4,
	HAS_STACK = 8,
	HAS_ACTIVITY = 16, // in version 6, a list of labels
	HAS_RELATED_ACTIVITY = 32,
	IS_SORTED = 64,
	HAS_SIZE = 128,
};

struct stored_stack {
	size_t start; // in `frames`
	uint32_t depth;
	uint64_t key;
};
DEFINE_VEC(stored_stack_vec, struct stored_stack);

struct trace_thread {
	uint64_t id;
	uint32_t pid;
	uint32_t sequence; // of the last event that it wrote
};
DEFINE_VEC(trace_thread_vec, struct trace_thread);
DEFINE_VEC(kind_vec, struct nettrace_kind *);

struct event_run;
DEFINE_VEC(run_vec, struct event_run *);

struct event_order {
	struct run_vec runs;      // a binary heap, by their first events
	struct event_run *newest; // or NULL
	size_t held_bytes;
};

struct nettrace {
	char *name;
	struct nettrace_sink sink;
	struct nettrace_summary summary;
	struct buffer pending; // the start of a block that has not all come
	bool finished;

	struct string_pool names;
	struct kind_vec kinds;
	struct map kind_by_id;

	struct trace_thread_vec threads;
	struct map thread_by_key; // the key is a thread's id, or in version 6 its index

	// These last until the next sequence point:
	struct u64_vec frames;
	struct stored_stack_vec stacks;
	struct map stack_by_id;
	struct map version_by_labels;
	uint64_t stacks_seen;

	struct event_order order;
};

/** A block's body, and where it lies in the stream. */
struct block_reader {
	struct reader r;
	uint64_t offset;
	bool is_partial; // the stream ends inside it
};

NEVER_NULL struct error *nettrace_damage(const struct nettrace *trace, uint64_t offset, const char *what);

/** A string of version 6: a length, then UTF-8. */
static inline struct reader read_counted_bytes(struct reader *r)
{
	size_t size = reader_checked_count(r, reader_varint(r), 1);
	const uint8_t *bytes = reader_bytes(r, size);
	return reader_over(bytes ? bytes : (const uint8_t *)"", size);
}

static inline int64_t read_signed_varint(struct reader *r)
{
	uint64_t value = reader_varint(r);
	return (int64_t)(value >> 1 ^ -(value & 1));
}

// nettrace_metadata.c. False if the record is damaged.
bool metadata_read_v4(struct nettrace *trace, struct reader record);
bool metadata_read_v6(struct nettrace *trace, struct reader row);

// nettrace_events.c
MUST_USE struct error *read_event_block(struct nettrace *trace, const struct block_reader *block);
MUST_USE struct error *read_metadata_block(struct nettrace *trace, const struct block_reader *block);

// nettrace_tables.c. Damage leaves @r failed.
struct trace_thread *trace_thread_of(struct nettrace *trace, uint64_t key);
void read_stack_block(struct nettrace *trace, struct reader *r);
void read_sequence_point(struct nettrace *trace, struct reader *r);
void read_thread_block(struct nettrace *trace, struct reader *r);
void read_removed_threads(struct nettrace *trace, struct reader *r);
void read_label_block(struct nettrace *trace, struct reader *r);

// nettrace_order.c
MUST_USE struct error *order_add(struct nettrace *trace, const struct nettrace_event *event, bool is_sorted);
MUST_USE struct error *order_release(struct nettrace *trace, int64_t up_to_ticks);
void order_deinit(struct event_order *order);

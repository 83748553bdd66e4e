// Where a target's memory goes during the pause: into our own memory, or through a small window into a scratch file.
#pragma once

#include "base/file.h"
#include "capture/options.h"
#include "clr/large_bodies.h"
#include "model/snapshot.h"
#include "process/image.h"
#include "process/live_memory.h"

struct heap_copy {
	enum snapshot_mode mode;
	uint64_t capacity; // 0 until it is prepared
	// Private:
	uint8_t *memory; // SNAPSHOT_COPY
	int file;        // SNAPSHOT_STREAM
	uint64_t cacheable_bytes;
	uint8_t *windows;
	struct mapped_file mapped;
	struct copied_range *ranges;
	size_t range_count;
	uint64_t size;
	struct large_body_vec bodies;
	uint64_t *unreadable, *left_out; // bitsets, by page of the copy
};
#define HEAP_COPY_NONE ((struct heap_copy){ .file = -1 })

/** Makes room for @expected bytes and somewhat more, so that the pause need not wait for any. */
MUST_USE struct error *heap_copy_prepare(struct heap_copy *copy, enum capture_mode mode, uint64_t expected);

/** Lays out the pages that @ranges touch, in any order and overlapping, and returns how many bytes they take. */
uint64_t heap_copy_plan(struct heap_copy *copy, struct range_vec *ranges);

/**
 * Copies what was planned, which must fit and include the segments of @state, on all cores. Leaves out the
 * large_bodies.h. Fails with ERROR_TIMEOUT after @deadline.
 */
MUST_USE struct error *heap_copy_take(struct heap_copy *copy, const struct runtime_state *state,
				      struct live_memory *from, int64_t deadline);

/** After the pause, copies the bodies of arrays as they are by then. One that has gone is made unlike any other. */
MUST_USE struct error *heap_copy_complete(struct heap_copy *copy, struct live_memory *from);

/** Adds what was copied to @image, which must be empty, and may be used until @copy next changes. */
MUST_USE struct error *heap_copy_show(struct heap_copy *copy, struct image *image);

void heap_copy_deinit(struct heap_copy *copy);

// What a recording holds and where, found from the chunks' headers alone, and what it has lost.
#pragma once

#include "base/string_pool.h"
#include "formats/chunk.h"

DEFINE_VEC(chunk_vec, struct chunk);

/** The chunks of one snapshot. */
struct chunk_group {
	struct chunk_vec chunks; // those of known kinds; once committed, by kind, index and piece
	uint64_t offset;
	uint64_t required_chunks;
	bool committed, abandoned;
	bool too_new;        // it needs a chunk that this version does not understand
	bool has_newer_part; // an optional one, which is left out of `chunks`
};
DEFINE_VEC(chunk_group_vec, struct chunk_group);

struct recording_index {
	struct chunk_group_vec snapshots;
	struct chunk_vec ticks;    // the chunks of the last activity, in the file's order
	struct string_pool losses; // one phrase each
	bool lost_last_snapshot;   // an incomplete one follows all of `snapshots`, or damage that may hide one
	bool too_new;              // some snapshot, tick or segment is
};

/** Cannot fail: what is unreadable is a loss. */
void recording_index_init(struct recording_index *index, int fd, uint64_t file_size);
void recording_index_deinit(struct recording_index *index);

/** The first piece of a record, or NULL. */
const struct chunk *chunk_group_find(const struct chunk_group *group, enum chunk_kind kind, uint32_t index);

// The frame around every byte of a recording. docs/recording-format.md is the specification.
// A record (a table, or one part of a block) is cut into chunks, so that neither side handles much at a time.
#pragma once

#include "base/buffer.h"

#define CHUNK_MARKER "\x89HWY\r\n\x1a\n"
#define CHUNK_MARKER_SIZE 8
#define CHUNK_HEADER_SIZE 48
#define CHUNK_MAX_RAW (1 * MIB)
#define CHUNK_MAX_STORED (CHUNK_MAX_RAW + 64 * KIB)
#define RECORD_MAX_SIZE (256 * MIB)

/** Files store these numbers: add to the end only. */
enum chunk_kind {
	CHUNK_SEGMENT = 1,
	CHUNK_COMMIT,
	CHUNK_ABANDON,
	CHUNK_FACTS,
	CHUNK_TYPES,
	CHUNK_ROOTS,
	CHUNK_NAMES,
	CHUNK_GRAPH,
	CHUNK_SLOTS,
	CHUNK_ADDRESSES,
	CHUNK_VALUES,
	CHUNK_THREADS,
	CHUNK_ACTIVITY,
	CHUNK_SITES,
	CHUNK_TOTALS,
	CHUNK_CHANGES,
	CHUNK_TICK,
	CHUNK_ORIGINS,
	CHUNK_IDENTITY,
	CHUNK_MEMORY,
	CHUNK_KIND_END,
};

/** The version that is written. Earlier ones, from 1, are read too: values of version 1 have every hash. */
static inline uint8_t chunk_newest_version(enum chunk_kind kind)
{
	return kind == CHUNK_VALUES ? 2 : 1;
}

enum chunk_flag {
	CHUNK_MUST_UNDERSTAND = 1 << 0,
	CHUNK_CONTINUED = 1 << 1, // the record has another piece
};

struct chunk {
	uint64_t offset; // of the header in its file; not stored
	uint64_t group;  // the snapshot or activity that it belongs to, or 0 for the segment as a whole
	uint64_t body_checksum;
	uint32_t index; // the block or tick, for kinds that have one
	uint32_t piece;
	uint32_t stored_size, raw_size;
	uint16_t kind;
	uint8_t version, flags;
};

static inline bool chunk_is_known(const struct chunk *chunk)
{
	return chunk->kind >= CHUNK_SEGMENT && chunk->kind < CHUNK_KIND_END && chunk->version &&
	       chunk->version <= chunk_newest_version(chunk->kind);
}

static inline bool chunk_is_of_activity(const struct chunk *chunk)
{
	return chunk->kind >= CHUNK_ACTIVITY && chunk->kind <= CHUNK_TICK;
}

static inline uint64_t chunk_end(const struct chunk *chunk)
{
	return chunk->offset + CHUNK_HEADER_SIZE + chunk->stored_size;
}

/** For messages: "types", "field values". */
const char *chunk_kind_name(enum chunk_kind kind);

void chunk_append_header(const struct chunk *chunk, struct buffer *bytes);

/** False unless an undamaged header lies at @offset. */
bool chunk_read_header(int fd, uint64_t offset, struct chunk *ret);

/** Spares a pass over small chunks a read for each. Zeroed, it is empty. */
struct header_window {
	uint64_t offset;
	size_t size;
	uint8_t bytes[16 * KIB];
};

/** False unless an undamaged header follows the body of @before. */
bool chunk_read_next_header(int fd, const struct chunk *before, struct header_window *window, struct chunk *ret);

/** The first undamaged header that starts at or after @from and before @end. */
bool chunk_find_header(int fd, uint64_t from, uint64_t end, struct chunk *ret);

/** Replaces @body by the stored bytes. False if they are cut short or damaged. */
bool chunk_read_body(int fd, const struct chunk *chunk, struct buffer *body);

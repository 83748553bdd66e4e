// Records: runs of bytes, stored as one or more compressed chunks.
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "base/reader.h"
#include "formats/chunk.h"

/** Where the chunks of any number of record writers meet. */
struct chunk_output {
	int fd;
	char *name;
	pthread_mutex_t lock;
	_Atomic uint64_t size;
	_Atomic int failure;      // the errno of the last write that failed, or 0
	uint64_t group;           // that record_begin() gives
	uint64_t required_chunks; // must-understand ones written since the caller last cleared this
};

/** For one thread, and one record at a time. A zeroed writer is ready. Failure is sticky until record_end(). */
struct record_writer {
	struct buffer bytes; // append to this, and call record_drain() now and then
	uint64_t size;       // of the record, once it has ended
	// Private:
	struct chunk_output *output;
	struct chunk next;
	struct buffer header, packed;
	struct ZSTD_CCtx_s *compressor;
	struct error *error;
};

void record_begin(struct record_writer *writer, struct chunk_output *output, enum chunk_kind kind, uint32_t index);
void record_begin_in_group(struct record_writer *writer, struct chunk_output *output, enum chunk_kind kind,
			   uint32_t index, uint64_t group);

/** Unlike any other, so that files that were joined or spliced never mix their chunks. */
uint64_t chunk_output_new_group(const struct chunk_output *output);

/** Writes a chunk if enough bytes have gathered. */
void record_drain(struct record_writer *writer);

/** Appends any amount, without holding it all. */
void record_append(struct record_writer *writer, const uint8_t *bytes, size_t size);

MUST_USE struct error *record_end(struct record_writer *writer);
void record_writer_deinit(struct record_writer *writer);

/** For one thread. A zeroed reader is ready. */
struct record_reader {
	struct buffer bytes, packed;
	struct ZSTD_DCtx_s *decompressor;
};

/**
 * Unpacks the record whose pieces start at @first and follow in order, before @end. *@ret lasts until the next call.
 * The chunks must be of a known kind.
 */
MUST_USE struct error *record_read(struct record_reader *reader, int fd, const struct chunk *first,
				   const struct chunk *end, struct reader *ret);
void record_reader_deinit(struct record_reader *reader);

#include "formats/record.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"

// Small enough for the cache, and for 16 writers to stay within 20 MiB together.
#define PIECE_SIZE (128 * KIB)
#define COMPRESSION_LEVEL 1
// Columns repeat at short distances. A table that fits the first cache is a fifth faster, and costs 3% in size.
#define MATCH_TABLE_BITS 11
#define SHORTEST_MATCH 7
#define WRITEBACK_STEP (8 * MIB)

static bool is_required(enum chunk_kind kind)
{
	return kind <= CHUNK_GRAPH && kind != CHUNK_ABANDON;
}

uint64_t chunk_output_new_group(const struct chunk_output *output)
{
	const uint64_t seed[] = { (uint64_t)clock_wall(), (uint64_t)getpid(), (uint64_t)gettid(), output->size };
	return hash_bytes(seed, sizeof(seed)) | 1;
}

void record_begin(struct record_writer *writer, struct chunk_output *output, enum chunk_kind kind, uint32_t index)
{
	record_begin_in_group(writer, output, kind, index, output->group);
}

void record_begin_in_group(struct record_writer *writer, struct chunk_output *output, enum chunk_kind kind,
			   uint32_t index, uint64_t group)
{
	writer->output = output;
	writer->size = writer->bytes.size = 0;
	writer->next = (struct chunk){
		.kind = kind,
		.version = chunk_newest_version(kind),
		.flags = is_required(kind) ? CHUNK_MUST_UNDERSTAND : 0,
		.group = group,
		.index = index,
	};
}

static struct error *emit(struct chunk_output *output, const struct chunk *chunk, const struct buffer *bytes)
{
	pthread_mutex_lock(&output->lock);
	struct error *error = file_write_all(output->fd, bytes->data, bytes->size, output->name);
	bool crossed_step = output->size / WRITEBACK_STEP != (output->size + bytes->size) / WRITEBACK_STEP;
	output->size += bytes->size;
	if (error)
		output->failure = error->os_code ?: EIO;
	if (chunk->flags & CHUNK_MUST_UNDERSTAND)
		output->required_chunks++;
	pthread_mutex_unlock(&output->lock);
	// Dirty pages count against a cgroup, and would delay the final flush. On a pipe this fails, harmlessly.
	if (crossed_step)
		sync_file_range(output->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
	return error;
}

static ZSTD_CCtx *create_compressor(void)
{
	ZSTD_CCtx *compressor = ZSTD_createCCtx();
	if (compressor) {
		ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
		ZSTD_CCtx_setParameter(compressor, ZSTD_c_hashLog, MATCH_TABLE_BITS);
		ZSTD_CCtx_setParameter(compressor, ZSTD_c_minMatch, SHORTEST_MATCH);
	}
	return compressor;
}

static struct error *pack_and_emit(struct record_writer *writer, struct chunk chunk, const uint8_t *bytes)
{
	if (writer->size > RECORD_MAX_SIZE)
		return error_hint(error_unsupported("writing %s: its %s take more than a recording can hold",
						    writer->output->name, chunk_kind_name(chunk.kind)),
				  "Ask the process or a core itself, or record without --exact and --track-objects.");
	if (!writer->compressor && !(writer->compressor = create_compressor()))
		return error_os(ENOMEM, "writing %s", writer->output->name);
	size_t room = ZSTD_compressBound(chunk.raw_size);
	writer->packed.size = writer->header.size = 0;
	uint8_t *body = buffer_reserve(&writer->packed, CHUNK_HEADER_SIZE + room) + CHUNK_HEADER_SIZE;
	size_t size = ZSTD_compress2(writer->compressor, body, room, bytes, chunk.raw_size);
	if (ZSTD_isError(size))
		return error_create(ERROR_NOMEM, "writing %s: %s", writer->output->name, ZSTD_getErrorName(size));

	chunk.stored_size = (uint32_t)size;
	chunk.body_checksum = hash_bytes(body, size);
	chunk_append_header(&chunk, &writer->header);
	memcpy(writer->packed.data, writer->header.data, CHUNK_HEADER_SIZE);
	writer->packed.size = CHUNK_HEADER_SIZE + size;
	return emit(writer->output, &chunk, &writer->packed);
}

static void write_piece(struct record_writer *writer, const uint8_t *bytes, size_t size, bool continued)
{
	struct chunk chunk = writer->next;
	chunk.raw_size = (uint32_t)size;
	chunk.flags |= continued ? CHUNK_CONTINUED : 0;
	writer->next.piece++;
	writer->size += size;
	if (!writer->error)
		writer->error = pack_and_emit(writer, chunk, bytes);
}

void record_drain(struct record_writer *writer)
{
	struct buffer *bytes = &writer->bytes;
	if (bytes->size <= PIECE_SIZE)
		return;
	size_t done = 0;
	for (; bytes->size - done > PIECE_SIZE; done += PIECE_SIZE)
		write_piece(writer, bytes->data + done, PIECE_SIZE, true);
	bytes->size -= done;
	memmove(bytes->data, bytes->data + done, bytes->size);
}

void record_append(struct record_writer *writer, const uint8_t *bytes, size_t size)
{
	for (size_t done = 0; done < size; done += PIECE_SIZE) {
		size_t step = MIN(size - done, PIECE_SIZE);
		if (!writer->bytes.size && step < size - done) {
			write_piece(writer, bytes + done, step, true);
		} else {
			buffer_append(&writer->bytes, bytes + done, step);
			record_drain(writer);
		}
	}
}

struct error *record_end(struct record_writer *writer)
{
	record_drain(writer);
	write_piece(writer, writer->bytes.data, writer->bytes.size, false);
	return TAKE(writer->error);
}

void record_writer_deinit(struct record_writer *writer)
{
	buffer_deinit(&writer->bytes);
	buffer_deinit(&writer->header);
	buffer_deinit(&writer->packed);
	ZSTD_freeCCtx(TAKE(writer->compressor));
	error_destroy(TAKE(writer->error));
}

static uint64_t stated_size(const struct chunk *first, const struct chunk *end)
{
	uint64_t size = first->raw_size;
	for (const struct chunk *chunk = first; chunk + 1 < end && chunk->flags & CHUNK_CONTINUED; chunk++)
		size += chunk[1].raw_size;
	return size;
}

static bool unpack_piece(struct record_reader *reader, int fd, const struct chunk *chunk)
{
	if (!chunk_read_body(fd, chunk, &reader->packed))
		return false;
	uint8_t *raw = buffer_reserve(&reader->bytes, chunk->raw_size);
	reader->bytes.size += chunk->raw_size;
	return ZSTD_decompressDCtx(reader->decompressor, raw, chunk->raw_size, reader->packed.data,
				   reader->packed.size) == chunk->raw_size;
}

struct error *record_read(struct record_reader *reader, int fd, const struct chunk *first, const struct chunk *end,
			  struct reader *ret)
{
	const char *what = chunk_kind_name(first->kind);
	if (stated_size(first, end) > RECORD_MAX_SIZE)
		return error_corrupt("its %s take more than %d MiB, which no recording's do", what,
				     (int)(RECORD_MAX_SIZE / MIB));
	if (!reader->decompressor && !(reader->decompressor = ZSTD_createDCtx()))
		return error_os(ENOMEM, "unpacking its %s", what);
	reader->bytes.size = 0;
	for (const struct chunk *chunk = first; chunk < end; chunk++) {
		if (chunk->kind != first->kind || chunk->index != first->index ||
		    chunk->piece != (size_t)(chunk - first))
			break;
		if (!unpack_piece(reader, fd, chunk))
			return error_corrupt("its %s are damaged between bytes %" PRIu64 " and %" PRIu64, what,
					     chunk->offset, chunk_end(chunk));
		if (!(chunk->flags & CHUNK_CONTINUED)) {
			*ret = reader_over(reader->bytes.data, reader->bytes.size);
			return NULL;
		}
	}
	return error_corrupt("some of its %s are missing", what);
}

void record_reader_deinit(struct record_reader *reader)
{
	buffer_deinit(&reader->bytes);
	buffer_deinit(&reader->packed);
	ZSTD_freeDCtx(TAKE(reader->decompressor));
}

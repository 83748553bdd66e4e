#include "formats/chunk.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/reader.h"

#define CHECKED_SIZE (CHUNK_HEADER_SIZE - sizeof(uint32_t))
#define SEARCH_WINDOW (16 * KIB)

const char *chunk_kind_name(enum chunk_kind kind)
{
	static const char *const names[CHUNK_KIND_END] = {
		[CHUNK_SEGMENT] = "header details",
		[CHUNK_COMMIT] = "closing bytes",
		[CHUNK_ABANDON] = "closing bytes",
		[CHUNK_FACTS] = "totals",
		[CHUNK_TYPES] = "types",
		[CHUNK_ROOTS] = "roots",
		[CHUNK_NAMES] = "names",
		[CHUNK_GRAPH] = "objects",
		[CHUNK_SLOTS] = "fields of references",
		[CHUNK_ADDRESSES] = "addresses",
		[CHUNK_VALUES] = "field values",
		[CHUNK_THREADS] = "threads",
		[CHUNK_ACTIVITY] = "details of the process",
		[CHUNK_SITES] = "stacks",
		[CHUNK_TOTALS] = "totals by stack",
		[CHUNK_CHANGES] = "changes by stack",
		[CHUNK_TICK] = "readings",
		[CHUNK_ORIGINS] = "allocation stacks",
		[CHUNK_IDENTITY] = "object identities",
		[CHUNK_MEMORY] = "resident pages",
	};
	return names[kind];
}

void chunk_append_header(const struct chunk *chunk, struct buffer *bytes)
{
	size_t start = bytes->size;
	buffer_append(bytes, CHUNK_MARKER, CHUNK_MARKER_SIZE);
	buffer_append_u16(bytes, chunk->kind);
	buffer_append_u8(bytes, chunk->version);
	buffer_append_u8(bytes, chunk->flags);
	buffer_append_u32(bytes, chunk->index);
	buffer_append_u64(bytes, chunk->group);
	buffer_append_u64(bytes, chunk->body_checksum);
	buffer_append_u32(bytes, chunk->piece);
	buffer_append_u32(bytes, chunk->stored_size);
	buffer_append_u32(bytes, chunk->raw_size);
	buffer_append_u32(bytes, (uint32_t)hash_bytes(bytes->data + start, CHECKED_SIZE));
}

static bool parse_header(const uint8_t *bytes, size_t size, uint64_t offset, struct chunk *ret)
{
	struct reader r = reader_over(bytes, size);
	const uint8_t *marker = reader_bytes(&r, CHUNK_MARKER_SIZE);
	ret->offset = offset;
	ret->kind = reader_u16(&r);
	ret->version = reader_u8(&r);
	ret->flags = reader_u8(&r);
	ret->index = reader_u32(&r);
	ret->group = reader_u64(&r);
	ret->body_checksum = reader_u64(&r);
	ret->piece = reader_u32(&r);
	ret->stored_size = reader_u32(&r);
	ret->raw_size = reader_u32(&r);
	uint32_t checksum = reader_u32(&r);
	return !r.failed && memcmp(marker, CHUNK_MARKER, CHUNK_MARKER_SIZE) == 0 &&
	       checksum == (uint32_t)hash_bytes(bytes, CHECKED_SIZE) && ret->stored_size <= CHUNK_MAX_STORED &&
	       ret->raw_size <= CHUNK_MAX_RAW;
}

bool chunk_read_header(int fd, uint64_t offset, struct chunk *ret)
{
	uint8_t bytes[CHUNK_HEADER_SIZE];
	return parse_header(bytes, file_read_at(fd, bytes, sizeof(bytes), offset), offset, ret);
}

bool chunk_read_next_header(int fd, const struct chunk *before, struct header_window *window, struct chunk *ret)
{
	uint64_t offset = chunk_end(before);
	if (offset < window->offset || offset + CHUNK_HEADER_SIZE > window->offset + window->size) {
		bool is_dense = before->stored_size < sizeof(window->bytes) / 4;
		window->offset = offset;
		window->size =
			file_read_at(fd, window->bytes, is_dense ? sizeof(window->bytes) : CHUNK_HEADER_SIZE, offset);
	}
	size_t at = (size_t)(offset - window->offset);
	return parse_header(window->bytes + at, window->size - at, offset, ret);
}

bool chunk_find_header(int fd, uint64_t from, uint64_t end, struct chunk *ret)
{
	// Windows overlap by a header, so that each one lies whole in the window where it starts.
	uint8_t window[SEARCH_WINDOW + CHUNK_HEADER_SIZE];
	for (; from < end; from += SEARCH_WINDOW) {
		size_t size = file_read_at(fd, window, sizeof(window), from);
		size_t starts = MIN(MIN(size, SEARCH_WINDOW), end - from);
		for (size_t at = 0; at < starts; at++) {
			const uint8_t *marker = memmem(window + at, size - at, CHUNK_MARKER, CHUNK_MARKER_SIZE);
			at = marker ? (size_t)(marker - window) : starts;
			if (at < starts && parse_header(marker, size - at, from + at, ret))
				return true;
		}
	}
	return false;
}

bool chunk_read_body(int fd, const struct chunk *chunk, struct buffer *body)
{
	body->size = 0;
	uint8_t *bytes = buffer_reserve(body, chunk->stored_size);
	body->size = file_read_at(fd, bytes, chunk->stored_size, chunk->offset + CHUNK_HEADER_SIZE);
	return body->size == chunk->stored_size && hash_bytes(bytes, body->size) == chunk->body_checksum;
}

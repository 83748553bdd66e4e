// The bounded reader, for all bytes from a target or a file. Numbers are little-endian.
// Failure is sticky and gives zeros, so a record costs one check of `failed`, made before its values are used.
#pragma once

#include "base/common.h"

struct reader {
	const uint8_t *data;
	size_t size, pos; // after a failure, pos stays on the bad field
	bool failed;
};

static inline struct reader reader_over(const void *data, size_t size)
{
	return (struct reader){ .data = data, .size = size };
}

static inline size_t reader_left(const struct reader *r)
{
	return r->failed ? 0 : r->size - r->pos;
}

static inline const uint8_t *reader_bytes(struct reader *r, size_t count)
{
	if (UNLIKELY(r->failed || count > r->size - r->pos)) {
		r->failed = true;
		return NULL;
	}
	r->pos += count;
	return r->data + (r->pos - count);
}

static inline void reader_seek(struct reader *r, uint64_t pos)
{
	if (pos > r->size)
		r->failed = true;
	else if (!r->failed)
		r->pos = pos;
}

/** The next @size bytes as a reader of their own, which has failed if they are not there. */
static inline struct reader reader_part(struct reader *r, size_t size)
{
	const uint8_t *bytes = reader_bytes(r, size);
	return r->failed ? (struct reader){ .failed = true } : reader_over(bytes, size);
}

/** The same for those from @offset on. */
static inline struct reader reader_slice(struct reader whole, uint64_t offset, size_t size)
{
	reader_seek(&whole, offset);
	return reader_part(&whole, size);
}

static inline void reader_copy(struct reader *r, void *destination, size_t count)
{
	const uint8_t *bytes = reader_bytes(r, count);
	if (bytes)
		memcpy(destination, bytes, count);
	else
		memset(destination, 0, count);
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they lie");

#define DEFINE_READER_NUMBER(bits)                                    \
	static inline uint##bits##_t reader_u##bits(struct reader *r) \
	{                                                             \
		uint##bits##_t value;                                 \
		reader_copy(r, &value, sizeof(value));                \
		return value;                                         \
	}
DEFINE_READER_NUMBER(8)
DEFINE_READER_NUMBER(16)
DEFINE_READER_NUMBER(32)
DEFINE_READER_NUMBER(64)

/** LEB128: seven bits a byte, lowest first. */
static inline uint64_t reader_varint(struct reader *r)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = reader_u8(r);
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return r->failed ? 0 : value;
	}
	r->failed = true;
	return 0;
}

/** Passes @count on if that many items of at least @item_size bytes can follow; otherwise fails and gives 0. */
static inline size_t reader_checked_count(struct reader *r, uint64_t count, size_t item_size)
{
	if (count <= reader_left(r) / item_size)
		return count;
	r->failed = true;
	return 0;
}

/** A string that ends in NUL, in place; "" after a failure. */
static inline const char *reader_c_string(struct reader *r)
{
	size_t left = reader_left(r);
	const uint8_t *bytes = reader_bytes(r, left ? strnlen((const char *)r->data + r->pos, left) + 1 : 1);
	return bytes ? (const char *)bytes : "";
}

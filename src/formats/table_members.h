// The strings and numbers of which a recording's tables are made.
#pragma once

#include "base/reader.h"
#include "model/snapshot.h"

static inline void append_string(struct buffer *bytes, const char *text)
{
	buffer_append(bytes, text, strlen(text) + 1);
}

static inline const char *read_string(struct reader *r, struct snapshot *snapshot)
{
	return string_pool_add(&snapshot->strings, reader_c_string(r));
}

static inline uint32_t read_below(struct reader *r, uint64_t limit)
{
	uint64_t number = reader_varint(r);
	r->failed |= number >= limit;
	return r->failed ? 0 : (uint32_t)number;
}

static inline uint32_t read_u32(struct reader *r)
{
	return read_below(r, (uint64_t)UINT32_MAX + 1);
}

static inline size_t read_count(struct reader *r)
{
	return reader_checked_count(r, reader_varint(r), 1);
}

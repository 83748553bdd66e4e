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

/** 0, -1, 1, -2 ... are stored as 0, 1, 2, 3 ... */
static inline void append_signed(struct buffer *bytes, int64_t value)
{
	buffer_append_varint(bytes, (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0));
}

static inline int64_t read_signed(struct reader *r)
{
	uint64_t number = reader_varint(r);
	return (int64_t)(number >> 1 ^ -(number & 1));
}

/** A negative time reads as unknown, so that the difference of two cannot overflow. */
static inline int64_t read_time(struct reader *r)
{
	uint64_t time = reader_varint(r);
	return time > INT64_MAX ? 0 : (int64_t)time;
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

#define FRAME_IN_FRAMEWORK 1u
#define FRAME_HAS_LINE 2u

static inline void append_frame(struct buffer *bytes, const struct frame *frame)
{
	buffer_append_varint(bytes,
			     (frame->in_framework ? FRAME_IN_FRAMEWORK : 0) | (frame->file ? FRAME_HAS_LINE : 0));
	append_string(bytes, frame->function);
	append_string(bytes, frame->assembly);
	if (frame->file) {
		append_string(bytes, frame->file);
		buffer_append_varint(bytes, frame->line);
	}
}

static inline struct frame read_frame(struct reader *r, struct string_pool *strings)
{
	uint64_t flags = reader_varint(r);
	struct frame frame = { .in_framework = flags & FRAME_IN_FRAMEWORK };
	frame.function = string_pool_add(strings, reader_c_string(r));
	frame.assembly = string_pool_add(strings, reader_c_string(r));
	if (flags & FRAME_HAS_LINE) {
		frame.file = string_pool_add(strings, reader_c_string(r));
		frame.line = read_u32(r);
	}
	return frame;
}

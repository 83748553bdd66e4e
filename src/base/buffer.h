// Growable bytes, for building text and binary records. A zeroed buffer is empty and ready.
#pragma once

#include "base/common.h"

struct buffer {
	uint8_t *data;
	size_t size, capacity;
};

void buffer_grow(struct buffer *buffer, size_t extra);

/** Makes room for @extra more bytes and returns where they go. The caller adds what it wrote to `size`. */
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t extra)
{
	if (UNLIKELY(extra >= buffer->capacity - buffer->size))
		buffer_grow(buffer, extra);
	return buffer->data + buffer->size;
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t count)
{
	if (!count)
		return;
	memcpy(buffer_reserve(buffer, count), bytes, count);
	buffer->size += count;
}

static inline void buffer_append_text(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

#define DEFINE_BUFFER_NUMBER(bits)                                                            \
	static inline void buffer_append_u##bits(struct buffer *buffer, uint##bits##_t value) \
	{                                                                                     \
		buffer_append(buffer, &value, sizeof(value));                                 \
	}
DEFINE_BUFFER_NUMBER(8)
DEFINE_BUFFER_NUMBER(16)
DEFINE_BUFFER_NUMBER(32)
DEFINE_BUFFER_NUMBER(64)

void buffer_append_varint(struct buffer *buffer, uint64_t value);
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);

/** Appends @units of UTF-16LE as UTF-8. NUL and lone surrogates become U+FFFD. */
void buffer_append_utf16(struct buffer *buffer, const void *utf16, size_t units);

/** The contents as a C string, until the buffer next changes. */
const char *buffer_text(struct buffer *buffer);

/** Hands the contents over as a C string to free(), and leaves the buffer empty. */
char *buffer_take_text(struct buffer *buffer);

void buffer_deinit(struct buffer *buffer);

#include "base/buffer.h"

#include "base/reader.h"

#define REPLACEMENT_CHARACTER 0xfffdu

void buffer_grow(struct buffer *buffer, size_t extra)
{
	buffer->capacity = MAX(buffer->size + extra + 64, buffer->capacity * 2);
	buffer->data = xreallocarray(buffer->data, buffer->capacity, 1);
}

void buffer_append_varint(struct buffer *buffer, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		buffer_append_u8(buffer, (uint8_t)(value | 0x80));
	buffer_append_u8(buffer, (uint8_t)value);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	AUTO(drop_memory) char *text = FORMATTED(format);
	buffer_append_text(buffer, text);
}

static void append_code_point(struct buffer *buffer, uint32_t code)
{
	static const uint8_t lead_bits[] = { 0x00, 0xc0, 0xe0, 0xf0 };
	unsigned trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	buffer_append_u8(buffer, (uint8_t)(lead_bits[trailing] | code >> (6 * trailing)));
	while (trailing--)
		buffer_append_u8(buffer, (uint8_t)(0x80 | (code >> (6 * trailing) & 0x3f)));
}

void buffer_append_utf16(struct buffer *buffer, const void *utf16, size_t units)
{
	struct reader r = reader_over(utf16, units * 2);
	while (reader_left(&r)) {
		uint32_t code = reader_u16(&r);
		struct reader ahead = r;
		uint32_t next = reader_u16(&ahead);
		if ((code & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
			code = 0x10000 + ((code & 0x3ff) << 10 | (next & 0x3ff));
			r = ahead;
		} else if (!code || (code & 0xf800) == 0xd800) {
			code = REPLACEMENT_CHARACTER;
		}
		append_code_point(buffer, code);
	}
}

const char *buffer_text(struct buffer *buffer)
{
	*buffer_reserve(buffer, 1) = 0;
	return (const char *)buffer->data;
}

char *buffer_take_text(struct buffer *buffer)
{
	char *text = (char *)buffer_text(buffer);
	*buffer = (struct buffer){ 0 };
	return text;
}

void buffer_deinit(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

// The payloads of events that describe their own fields, as those of an EventSource do.
#pragma once

#include "base/buffer.h"
#include "eventpipe/nettrace.h"

enum nettrace_type {
	NETTRACE_OBJECT = 1,
	NETTRACE_BOOL32 = 3,
	NETTRACE_UTF16_UNIT,
	NETTRACE_I8,
	NETTRACE_U8,
	NETTRACE_I16,
	NETTRACE_U16,
	NETTRACE_I32,
	NETTRACE_U32,
	NETTRACE_I64,
	NETTRACE_U64,
	NETTRACE_F32,
	NETTRACE_F64,
	NETTRACE_DECIMAL,
	NETTRACE_DATE_TIME,
	NETTRACE_GUID,
	NETTRACE_STRING,
	NETTRACE_ARRAY,
	NETTRACE_VARINT,
	NETTRACE_VARUINT,
	NETTRACE_FIXED_ARRAY,
	NETTRACE_UTF8_UNIT,
	NETTRACE_RELATIVE_ARRAY,
	NETTRACE_ABSOLUTE_ARRAY,
	NETTRACE_BOOL8,
};

/** A kind's fields are a tree in preorder: an object is followed by its members, an array by its element. */
struct nettrace_field {
	const char *name;
	enum nettrace_type type;
	uint32_t inner;  // how many of the following fields are inside this one
	uint32_t length; // of a NETTRACE_FIXED_ARRAY
};

struct nettrace_value {
	const char *name; // the innermost field's; an array's elements have the array's
	enum nettrace_type type;
	int64_t integer;  // of whole numbers and bools; an unsigned one keeps its bits
	double number;    // of all numbers
	const char *text; // strings, GUIDs and arrays of characters as UTF-8; NULL for numbers
	size_t text_offset;
};
DEFINE_VEC(nettrace_value_vec, struct nettrace_value);

/** The leaves of one payload, in order. A zeroed one is ready, and is meant to be used again for each event. */
struct nettrace_values {
	struct nettrace_value_vec list;
	struct buffer texts;
};

/** Replaces @values. False if the payload is shorter than its fields say; those that fit are there. */
bool nettrace_decode(const struct nettrace_event *event, struct nettrace_values *values);
void nettrace_values_deinit(struct nettrace_values *values);

/** The first value called @name, at any depth, or NULL. */
const struct nettrace_value *nettrace_value(const struct nettrace_values *values, const char *name);
/** "" and 0 where there is no such value. */
const char *nettrace_text(const struct nettrace_values *values, const char *name);
double nettrace_number(const struct nettrace_values *values, const char *name);

/** Appends a value of any type as text: 12, 0.5, True. */
void nettrace_value_print(const struct nettrace_value *value, struct buffer *text);

/** Appends a UTF-16 string that ends in NUL to @text, as UTF-8. A NULL @text skips it. */
void nettrace_read_string(struct reader *r, struct buffer *text);

/** The reverse. Broken UTF-8 becomes U+FFFD. */
void nettrace_append_string(struct buffer *payload, const char *text);

#include <inttypes.h>

#include "eventpipe/nettrace_state.h"

#define NO_TEXT SIZE_MAX
#define REPLACEMENT_CHARACTER 0xfffd
// Arrays of empty objects, or many that share their bytes, would otherwise make endless work of a small payload.
#define STEPS_PER_BYTE 40

struct decoder {
	const struct nettrace_event *event;
	struct nettrace_values *values;
	size_t steps_left;
	bool has_narrow_bools, met_bool;
};

void nettrace_read_string(struct reader *r, struct buffer *text)
{
	size_t start = r->pos;
	while (reader_u16(r))
		continue;
	if (text && !r->failed)
		buffer_append_utf16(text, r->data + start, (r->pos - start) / 2 - 1);
}

static uint32_t next_character(const uint8_t **text)
{
	uint32_t code = *(*text)++;
	if (code < 0x80)
		return code;
	unsigned more = code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : code >= 0xc2 ? 1 : 0;
	if (!more)
		return REPLACEMENT_CHARACTER;
	for (code &= 0x3f >> more; more && (**text & 0xc0) == 0x80; more--)
		code = code << 6 | (*(*text)++ & 0x3f);
	return more || code < 0x80 || code > 0x10ffff ? REPLACEMENT_CHARACTER : code;
}

void nettrace_append_string(struct buffer *payload, const char *text)
{
	for (const uint8_t *at = (const uint8_t *)text; *at;) {
		uint32_t code = next_character(&at);
		if (code > 0xffff) {
			buffer_append_u16(payload, 0xd800 + ((code - 0x10000) >> 10));
			code = 0xdc00 + (code & 0x3ff);
		}
		buffer_append_u16(payload, code);
	}
	buffer_append_u16(payload, 0);
}

static void add_signed(struct nettrace_value *value, int64_t number)
{
	value->integer = number;
	value->number = (double)number;
}

static void add_unsigned(struct nettrace_value *value, uint64_t number)
{
	value->integer = (int64_t)number;
	value->number = (double)number;
}

/** As System.Decimal lies in memory: the scale and sign, then 96 bits of digits. */
static double read_decimal(struct reader *r)
{
	uint32_t flags = reader_u32(r);
	double number = reader_u32(r) * 0x1p64;
	number += (double)reader_u64(r);
	double divisor = 1;
	for (unsigned scale = flags >> 16 & 0xff; scale; scale--)
		divisor *= 10;
	return (flags >> 31 ? -number : number) / divisor;
}

static void read_number(struct reader *r, struct nettrace_value *value)
{
	float single;
	switch (value->type) {
	case NETTRACE_I8:
		add_signed(value, (int8_t)reader_u8(r));
		break;
	case NETTRACE_I16:
		add_signed(value, (int16_t)reader_u16(r));
		break;
	case NETTRACE_I32:
		add_signed(value, (int32_t)reader_u32(r));
		break;
	case NETTRACE_I64:
	case NETTRACE_DATE_TIME: // a FILETIME, as runtimes write it and TraceEvent reads it
		add_signed(value, (int64_t)reader_u64(r));
		break;
	case NETTRACE_VARINT:
		add_signed(value, read_signed_varint(r));
		break;
	case NETTRACE_U8:
	case NETTRACE_BOOL8:
		add_unsigned(value, reader_u8(r));
		break;
	case NETTRACE_U16:
		add_unsigned(value, reader_u16(r));
		break;
	case NETTRACE_U32:
	case NETTRACE_BOOL32:
		add_unsigned(value, reader_u32(r));
		break;
	case NETTRACE_U64:
		add_unsigned(value, reader_u64(r));
		break;
	case NETTRACE_VARUINT:
		add_unsigned(value, reader_varint(r));
		break;
	case NETTRACE_F32:
		reader_copy(r, &single, sizeof(single));
		value->number = single;
		break;
	case NETTRACE_F64:
		reader_copy(r, &value->number, sizeof(value->number));
		break;
	case NETTRACE_DECIMAL:
		value->number = read_decimal(r);
		break;
	default:
		r->failed = true;
	}
}

static void read_guid(struct reader *r, struct buffer *text)
{
	buffer_printf(text, "%08x", reader_u32(r));
	buffer_printf(text, "-%04x", reader_u16(r));
	buffer_printf(text, "-%04x", reader_u16(r));
	for (unsigned i = 0; i < 8; i++)
		buffer_printf(text, i == 0 || i == 2 ? "-%02x" : "%02x", reader_u8(r));
}

static size_t unit_size(enum nettrace_type type)
{
	return type == NETTRACE_UTF16_UNIT ? 2 : type == NETTRACE_UTF8_UNIT;
}

/** The text ends at any NUL, since arrays of a fixed size are padded with them. */
static void read_units(struct reader *r, enum nettrace_type type, size_t count, struct buffer *text)
{
	struct reader units = reader_part(r, count * unit_size(type));
	size_t length = 0;
	while (type == NETTRACE_UTF8_UNIT ? reader_u8(&units) : reader_u16(&units))
		length++;
	if (type == NETTRACE_UTF8_UNIT)
		buffer_append(text, units.data, length);
	else
		buffer_append_utf16(text, units.data, length);
}

/** Adds one value; @units is for characters, of which an array makes one text. */
static void read_leaf(struct decoder *decoder, struct reader *r, const struct nettrace_field *field, size_t units)
{
	struct buffer *texts = &decoder->values->texts;
	struct nettrace_value value = { .name = field->name, .type = field->type, .text_offset = texts->size };
	decoder->met_bool |= field->type == NETTRACE_BOOL32;
	if (field->type == NETTRACE_BOOL32 && decoder->has_narrow_bools)
		value.type = NETTRACE_BOOL8;
	if (field->type == NETTRACE_STRING) {
		nettrace_read_string(r, texts);
	} else if (field->type == NETTRACE_GUID) {
		read_guid(r, texts);
	} else if (unit_size(field->type)) {
		read_units(r, field->type, units, texts);
		decoder->steps_left -= MIN(units, decoder->steps_left);
	} else {
		value.text_offset = NO_TEXT;
		read_number(r, &value);
	}
	if (value.text_offset != NO_TEXT)
		buffer_append_u8(texts, 0);
	if (!r->failed)
		nettrace_value_vec_push(&decoder->values->list, value);
}

static void read_value(struct decoder *decoder, struct reader *r, const struct nettrace_field *field);

static void read_members(struct decoder *decoder, struct reader *r, const struct nettrace_field *fields, size_t count)
{
	for (size_t i = 0; i < count && !r->failed; i += 1 + fields[i].inner)
		read_value(decoder, r, &fields[i]);
}

static void read_elements(struct decoder *decoder, struct reader *r, const struct nettrace_field *element, size_t count)
{
	if (unit_size(element->type))
		read_leaf(decoder, r, element, count);
	else
		for (; count && !r->failed; count--)
			read_value(decoder, r, element);
}

/** The field holds the place and the size in bytes of elements that lie elsewhere in the payload. */
static void read_distant_array(struct decoder *decoder, struct reader *r, const struct nettrace_field *field)
{
	size_t place = reader_u16(r);
	size_t size = reader_u16(r);
	if (r->failed)
		return;
	struct reader payload = nettrace_payload(decoder->event);
	if (field->type == NETTRACE_RELATIVE_ARRAY)
		place += (size_t)(r->data + r->pos - payload.data);
	reader_seek(&payload, place);
	struct reader elements = reader_part(&payload, size);
	const struct nettrace_field *element = field + 1;
	if (unit_size(element->type))
		read_leaf(decoder, &elements, element, size / unit_size(element->type));
	else
		while (reader_left(&elements))
			read_value(decoder, &elements, element);
	r->failed = elements.failed;
}

static void read_value(struct decoder *decoder, struct reader *r, const struct nettrace_field *field)
{
	if (!decoder->steps_left) {
		r->failed = true;
		return;
	}
	decoder->steps_left--;
	switch (field->type) {
	case NETTRACE_OBJECT:
		read_members(decoder, r, field + 1, field->inner);
		break;
	case NETTRACE_ARRAY:
		read_elements(decoder, r, field + 1, reader_u16(r));
		break;
	case NETTRACE_FIXED_ARRAY:
		read_elements(decoder, r, field + 1, field->length);
		break;
	case NETTRACE_RELATIVE_ARRAY:
	case NETTRACE_ABSOLUTE_ARRAY:
		read_distant_array(decoder, r, field);
		break;
	default:
		read_leaf(decoder, r, field, 1);
	}
}

/** Gives the reader as it stands after the last field. */
static struct reader read_payload(struct decoder *decoder, bool has_narrow_bools)
{
	const struct nettrace_kind *kind = decoder->event->kind;
	struct reader r = nettrace_payload(decoder->event);
	decoder->has_narrow_bools = has_narrow_bools;
	decoder->steps_left = kind->field_count + r.size * STEPS_PER_BYTE;
	decoder->values->list.count = decoder->values->texts.size = 0;
	read_members(decoder, &r, kind->fields, kind->field_count);
	return r;
}

static bool fits_exactly(struct reader r)
{
	return !r.failed && r.pos == r.size;
}

bool nettrace_decode(const struct nettrace_event *event, struct nettrace_values *values)
{
	struct decoder decoder = { .event = event, .values = values };
	struct reader r = read_payload(&decoder, false);
	// EventSource.Write() describes a bool as four bytes, and writes one.
	if (decoder.met_bool && !fits_exactly(r)) {
		r = read_payload(&decoder, true);
		if (!fits_exactly(r))
			r = read_payload(&decoder, false);
	}
	VEC_FOR_EACH (value, &values->list)
		if (value->text_offset != NO_TEXT)
			value->text = (const char *)values->texts.data + value->text_offset;
	return !r.failed;
}

void nettrace_values_deinit(struct nettrace_values *values)
{
	nettrace_value_vec_deinit(&values->list);
	buffer_deinit(&values->texts);
}

const struct nettrace_value *nettrace_value(const struct nettrace_values *values, const char *name)
{
	VEC_FOR_EACH (value, &values->list)
		if (strcmp(value->name, name) == 0)
			return value;
	return NULL;
}

const char *nettrace_text(const struct nettrace_values *values, const char *name)
{
	const struct nettrace_value *value = nettrace_value(values, name);
	return value && value->text ? value->text : "";
}

double nettrace_number(const struct nettrace_values *values, const char *name)
{
	const struct nettrace_value *value = nettrace_value(values, name);
	return value ? value->number : 0;
}

void nettrace_value_print(const struct nettrace_value *value, struct buffer *text)
{
	if (value->text)
		buffer_append_text(text, value->text);
	else if (value->type == NETTRACE_BOOL32 || value->type == NETTRACE_BOOL8)
		buffer_append_text(text, value->integer ? "True" : "False");
	else if (value->type == NETTRACE_F32)
		buffer_printf(text, "%.7g", value->number);
	else if (value->type == NETTRACE_F64 || value->type == NETTRACE_DECIMAL)
		buffer_printf(text, "%.15g", value->number);
	else if (value->type == NETTRACE_U64 || value->type == NETTRACE_VARUINT)
		buffer_printf(text, "%" PRIu64, (uint64_t)value->integer);
	else
		buffer_printf(text, "%" PRId64, value->integer);
}

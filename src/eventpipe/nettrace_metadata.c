// The records that describe each kind of event. Fields that we cannot follow are left out: the events still count.
#include "eventpipe/nettrace_state.h"

#define DEEPEST_FIELD 32

enum {
	TAG_OPCODE = 1,
	TAG_FIELDS = 2
};
enum {
	OPTION_OPCODE = 1,
	OPTION_KEYWORDS = 3,
	OPTION_MESSAGE,
	OPTION_DESCRIPTION,
	OPTION_PROPERTY,
	OPTION_GUID
};
enum {
	OPTION_LEVEL = 8,
	OPTION_VERSION
};

/** Version 5 added a second list of fields, in a tag, for those with arrays. */
enum layout {
	LAYOUT_V4,
	LAYOUT_V5,
	LAYOUT_V6
};

DEFINE_VEC(field_vec, struct nettrace_field);

struct field_parser {
	struct nettrace *trace;
	enum layout layout;
	struct field_vec fields;
};

static const char *read_name(struct nettrace *trace, struct reader *r)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (trace->summary.version >= 6) {
		struct reader bytes = read_counted_bytes(r);
		buffer_append(&text, bytes.data, bytes.size);
	} else {
		nettrace_read_string(r, &text);
	}
	return string_pool_add(&trace->names, buffer_text(&text));
}

static bool read_fields(struct field_parser *parser, struct reader *r, unsigned depth);

static bool read_type(struct field_parser *parser, struct reader *r, const char *name, unsigned depth)
{
	uint32_t type = parser->layout == LAYOUT_V6 ? reader_u8(r) : reader_u32(r);
	uint32_t last_type = parser->layout == LAYOUT_V6   ? NETTRACE_BOOL8
			     : parser->layout == LAYOUT_V5 ? NETTRACE_ARRAY
							   : NETTRACE_STRING;
	if (depth > DEEPEST_FIELD || type > last_type || (type < NETTRACE_BOOL32 && type != NETTRACE_OBJECT))
		return false;
	size_t index = parser->fields.count;
	field_vec_push(&parser->fields, (struct nettrace_field){ .name = name, .type = type });
	bool is_array = type == NETTRACE_ARRAY || type == NETTRACE_FIXED_ARRAY || type == NETTRACE_RELATIVE_ARRAY ||
			type == NETTRACE_ABSOLUTE_ARRAY;
	if (type == NETTRACE_OBJECT ? !read_fields(parser, r, depth + 1)
				    : is_array && !read_type(parser, r, name, depth + 1))
		return false;
	struct nettrace_field *field = &parser->fields.items[index];
	field->inner = (uint32_t)(parser->fields.count - index - 1);
	if (type == NETTRACE_FIXED_ARRAY)
		field->length = reader_u16(r);
	return !r->failed;
}

static bool read_field(struct field_parser *parser, struct reader *r, unsigned depth)
{
	if (parser->layout == LAYOUT_V4) {
		size_t index = parser->fields.count;
		if (!read_type(parser, r, "", depth))
			return false;
		parser->fields.items[index].name = read_name(parser->trace, r);
		return !r->failed;
	}
	// Version 5 counts the size as part of the field.
	struct reader field = reader_part(r, parser->layout == LAYOUT_V6 ? reader_u16(r) : reader_u32(r) - 4);
	const char *name = read_name(parser->trace, &field);
	return read_type(parser, &field, name, depth);
}

static bool read_fields(struct field_parser *parser, struct reader *r, unsigned depth)
{
	size_t count = reader_checked_count(r, parser->layout == LAYOUT_V6 ? reader_u16(r) : reader_u32(r), 1);
	bool understood = true;
	// In version 6 more follows the list, and the sizes let us reach it.
	for (; count && !r->failed && (understood || parser->layout == LAYOUT_V6); count--)
		understood &= read_field(parser, r, depth);
	return understood && !r->failed;
}

static bool set_fields(struct nettrace *trace, struct nettrace_kind *kind, struct reader *r, enum layout layout)
{
	struct field_parser parser = { .trace = trace, .layout = layout };
	bool understood = read_fields(&parser, r, 0);
	if (!understood)
		field_vec_deinit(&parser.fields);
	free((void *)kind->fields);
	kind->fields = parser.fields.items;
	kind->field_count = parser.fields.count;
	return understood;
}

/** The reader owns it from the start, whatever happens to the rest of the record. */
static struct nettrace_kind *add_kind(struct nettrace *trace)
{
	struct nettrace_kind *kind = xcalloc(1, sizeof(*kind));
	kind->index = (uint32_t)trace->kinds.count;
	kind_vec_push(&trace->kinds, kind);
	return kind;
}

static void announce(struct nettrace *trace, uint32_t id, struct nettrace_kind *kind)
{
	map_put(&trace->kind_by_id, id, kind->index);
	if (trace->sink.kind)
		trace->sink.kind(trace->sink.context, kind);
}

static void read_tags(struct nettrace *trace, struct nettrace_kind *kind, struct reader *r)
{
	while (reader_left(r)) {
		size_t size = reader_u32(r);
		unsigned tag = reader_u8(r);
		struct reader body = reader_part(r, size);
		if (tag == TAG_OPCODE)
			kind->opcode = reader_u8(&body);
		else if (tag == TAG_FIELDS)
			set_fields(trace, kind, &body, LAYOUT_V5);
	}
}

bool metadata_read_v4(struct nettrace *trace, struct reader record)
{
	struct nettrace_kind *kind = add_kind(trace);
	uint32_t id = reader_u32(&record);
	kind->provider = read_name(trace, &record);
	kind->id = reader_u32(&record);
	kind->name = read_name(trace, &record);
	kind->keywords = reader_u64(&record);
	kind->version = reader_u32(&record);
	kind->level = reader_u32(&record);
	if (record.failed)
		return false;
	if (set_fields(trace, kind, &record, LAYOUT_V4))
		read_tags(trace, kind, &record);
	announce(trace, id, kind);
	return true;
}

static void read_options(struct nettrace_kind *kind, struct reader r)
{
	while (reader_left(&r)) {
		switch (reader_u8(&r)) {
		case OPTION_OPCODE:
			kind->opcode = reader_u8(&r);
			break;
		case OPTION_KEYWORDS:
			kind->keywords = reader_u64(&r);
			break;
		case OPTION_PROPERTY:
			read_counted_bytes(&r);
			read_counted_bytes(&r);
			break;
		case OPTION_MESSAGE:
		case OPTION_DESCRIPTION:
			read_counted_bytes(&r);
			break;
		case OPTION_GUID:
			reader_bytes(&r, GUID_SIZE);
			break;
		case OPTION_LEVEL:
			kind->level = reader_u8(&r);
			break;
		case OPTION_VERSION:
			kind->version = reader_u8(&r);
			break;
		default: // from a later minor version, and of unknown size
			return;
		}
	}
}

bool metadata_read_v6(struct nettrace *trace, struct reader row)
{
	struct nettrace_kind *kind = add_kind(trace);
	uint32_t id = (uint32_t)reader_varint(&row);
	kind->provider = read_name(trace, &row);
	kind->id = (uint32_t)reader_varint(&row);
	kind->name = read_name(trace, &row);
	set_fields(trace, kind, &row, LAYOUT_V6);
	read_options(kind, reader_part(&row, reader_u16(&row)));
	if (row.failed)
		return false;
	announce(trace, id, kind);
	return true;
}

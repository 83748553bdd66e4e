#include "symbols/nesting.h"

#define MOST_NESTING 32

static const char *type_text(const struct metadata *metadata, uint32_t type, unsigned column)
{
	return metadata_string(metadata, metadata_cell(metadata, TABLE_TYPE_DEF, type, column));
}

/** A row of the TypeDef table, or 0. */
static uint32_t outer_type_of(const struct metadata *metadata, uint32_t type)
{
	uint32_t row = metadata_lower_bound(metadata, TABLE_NESTED_CLASS, NESTED_INNER, type);
	bool is_nested = metadata_cell(metadata, TABLE_NESTED_CLASS, row, NESTED_INNER) == type;
	return is_nested ? metadata_cell(metadata, TABLE_NESTED_CLASS, row, NESTED_OUTER) : 0;
}

void nesting_append_outer_types(const struct metadata *metadata, uint32_t token, const char *name, struct buffer *text)
{
	uint32_t type = metadata_row_of(token, TABLE_TYPE_DEF);
	const char *own_name = type_text(metadata, type, TYPE_NAME);
	size_t length = strlen(own_name);
	if (!length || strncmp(name, own_name, length) != 0 || (name[length] && name[length] != '['))
		return;

	uint32_t outer[MOST_NESTING];
	size_t depth = 0;
	while (depth < MOST_NESTING && (type = outer_type_of(metadata, type)))
		outer[depth++] = type;
	while (depth--) {
		const char *space = type_text(metadata, outer[depth], TYPE_NAMESPACE);
		buffer_printf(text, "%s%s%s+", space, *space ? "." : "", type_text(metadata, outer[depth], TYPE_NAME));
	}
}

const char *nesting_append_type_of_method(const struct metadata *metadata, uint32_t row, struct buffer *text)
{
	uint32_t type = metadata_type_of_method(metadata, row);
	const char *name = type_text(metadata, type, TYPE_NAME), *space = type_text(metadata, type, TYPE_NAMESPACE);
	nesting_append_outer_types(metadata, metadata_token(TABLE_TYPE_DEF, type), name, text);
	buffer_printf(text, "%s%s%s", space, *space ? "." : "", name);
	return metadata_string(metadata, metadata_cell(metadata, TABLE_METHOD_DEF, row, METHOD_NAME));
}

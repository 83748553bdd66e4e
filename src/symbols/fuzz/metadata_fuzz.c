// An assembly's metadata: every table, and whatever its cells may lead to.
#include "base/fuzz.h"
#include "symbols/event_names.h"
#include "symbols/nesting.h"

#define ROWS_TRIED 24

static void read_row(const struct metadata *metadata, unsigned table, uint32_t row)
{
	for (unsigned column = 0; column < METADATA_MOST_COLUMNS; column++) {
		uint32_t cell = metadata_cell(metadata, table, row, column);
		struct reader blob = metadata_blob(metadata, cell);
		metadata_read_signed(&blob);
		metadata_guid(metadata, cell);
		metadata_string(metadata, cell);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct metadata metadata;
	if (error_discard(metadata_init(&metadata, reader_over(data, size))))
		return 0;
	for (unsigned table = 0; table < TABLE_COUNT; table++) {
		read_row(&metadata, table, 1);
		read_row(&metadata, table, metadata.tables[table].row_count);
	}
	AUTO(buffer_deinit) struct buffer text = { 0 };
	for (uint32_t row = 0; row < ROWS_TRIED; row++) {
		const char *name = metadata_string(&metadata, metadata_cell(&metadata, TABLE_TYPE_DEF, row, TYPE_NAME));
		nesting_append_outer_types(&metadata, TABLE_TYPE_DEF << 24 | row, name, &text);
		event_names_append_type(&text, name, "");
	}
	return 0;
}

#include "symbols/metadata.h"

// The bits of the table stream's HeapSizes.
#define WIDE_STRINGS 0x01
#define WIDE_GUIDS 0x02
#define WIDE_BLOBS 0x04
#define EXTRA_DATA 0x40

enum column {
	COLUMN_NONE,
	COLUMN_U16,
	COLUMN_U32,
	COLUMN_STRING,
	COLUMN_GUID,
	COLUMN_BLOB,
	COLUMN_RESOLUTION_SCOPE,
	COLUMN_TYPE_DEF_OR_REF,
	COLUMN_HAS_CUSTOM_DEBUG,
	COLUMN_FIRST_ROW, // plus a table's id
};
#define ROW_OF(table) (COLUMN_FIRST_ROW + (table))

static const uint8_t schemas[TABLE_COUNT][METADATA_MOST_COLUMNS] = {
	[TABLE_MODULE] = { COLUMN_U16, COLUMN_STRING, COLUMN_GUID, COLUMN_GUID, COLUMN_GUID },
	[TABLE_TYPE_REF] = { COLUMN_RESOLUTION_SCOPE, COLUMN_STRING, COLUMN_STRING },
	[TABLE_TYPE_DEF] = { COLUMN_U32, COLUMN_STRING, COLUMN_STRING, COLUMN_TYPE_DEF_OR_REF, ROW_OF(TABLE_FIELD),
			     ROW_OF(TABLE_METHOD_DEF) },
	[TABLE_FIELD_PTR] = { ROW_OF(TABLE_FIELD) },
	[TABLE_FIELD] = { COLUMN_U16, COLUMN_STRING, COLUMN_BLOB },
	[TABLE_METHOD_PTR] = { ROW_OF(TABLE_METHOD_DEF) },
	[TABLE_METHOD_DEF] = { COLUMN_U32, COLUMN_U16, COLUMN_U16, COLUMN_STRING, COLUMN_BLOB, ROW_OF(TABLE_PARAM) },
	[TABLE_DOCUMENT] = { COLUMN_BLOB, COLUMN_GUID, COLUMN_BLOB, COLUMN_GUID },
	[TABLE_METHOD_DEBUG] = { ROW_OF(TABLE_DOCUMENT), COLUMN_BLOB },
	[TABLE_LOCAL_SCOPE] = { ROW_OF(TABLE_METHOD_DEF), ROW_OF(TABLE_IMPORT_SCOPE), ROW_OF(TABLE_LOCAL_VARIABLE),
				ROW_OF(TABLE_LOCAL_CONSTANT), COLUMN_U32, COLUMN_U32 },
	[TABLE_LOCAL_VARIABLE] = { COLUMN_U16, COLUMN_U16, COLUMN_STRING },
	[TABLE_LOCAL_CONSTANT] = { COLUMN_STRING, COLUMN_BLOB },
	[TABLE_IMPORT_SCOPE] = { ROW_OF(TABLE_IMPORT_SCOPE), COLUMN_BLOB },
	[TABLE_STATE_MACHINE] = { ROW_OF(TABLE_METHOD_DEF), ROW_OF(TABLE_METHOD_DEF) },
	[TABLE_CUSTOM_DEBUG] = { COLUMN_HAS_CUSTOM_DEBUG, COLUMN_GUID, COLUMN_BLOB },
};

// The tables that each kind of coded index can point into.
static const uint8_t resolution_scopes[] = { 0x00, 0x1a, 0x23, 0x01 };
static const uint8_t types_def_or_ref[] = { 0x02, 0x01, 0x1b };
static const uint8_t custom_debug_parents[] = { 0x06, 0x04, 0x01, 0x02, 0x08, 0x09, 0x0a, 0x00, 0x0e,
						0x17, 0x14, 0x11, 0x1a, 0x1b, 0x20, 0x23, 0x26, 0x27,
						0x28, 0x2a, 0x2c, 0x2b, 0x30, 0x32, 0x33, 0x34, 0x35 };

/** The bytes of an index into any of @tables. Its lowest bits say which. */
static unsigned index_size(const struct metadata *metadata, const uint8_t *tables, size_t count)
{
	unsigned tag_bits = 0;
	while ((size_t)1 << tag_bits < count)
		tag_bits++;
	for (size_t i = 0; i < count; i++)
		if (metadata->tables[tables[i]].row_count >> (16 - tag_bits))
			return 4;
	return 2;
}

static unsigned column_size(const struct metadata *metadata, unsigned column, unsigned heap_sizes)
{
	switch (column) {
	case COLUMN_NONE:
		return 0;
	case COLUMN_U16:
		return 2;
	case COLUMN_U32:
		return 4;
	case COLUMN_STRING:
		return heap_sizes & WIDE_STRINGS ? 4 : 2;
	case COLUMN_GUID:
		return heap_sizes & WIDE_GUIDS ? 4 : 2;
	case COLUMN_BLOB:
		return heap_sizes & WIDE_BLOBS ? 4 : 2;
	case COLUMN_RESOLUTION_SCOPE:
		return index_size(metadata, resolution_scopes, sizeof(resolution_scopes));
	case COLUMN_TYPE_DEF_OR_REF:
		return index_size(metadata, types_def_or_ref, sizeof(types_def_or_ref));
	case COLUMN_HAS_CUSTOM_DEBUG:
		return index_size(metadata, custom_debug_parents, sizeof(custom_debug_parents));
	default:
		return index_size(metadata, &(uint8_t){ column - COLUMN_FIRST_ROW }, 1);
	}
}

static void read_row_counts(struct metadata *metadata, struct reader *r, uint64_t present)
{
	for (unsigned id = 0; id < TABLE_COUNT; id++)
		if (present >> id & 1)
			metadata->tables[id].row_count = reader_u32(r);
}

static struct error *read_tables(struct metadata *metadata, struct reader *r)
{
	reader_bytes(r, 6); // reserved, and the version
	unsigned heap_sizes = reader_u8(r);
	reader_u8(r);
	uint64_t present = reader_u64(r);
	reader_u64(r); // which are sorted
	read_row_counts(metadata, r, present);
	if (heap_sizes & EXTRA_DATA)
		reader_u32(r);

	// The tables lie end to end, so none can be found past the first whose columns are not listed.
	for (unsigned id = 0; id < TABLE_COUNT; id++) {
		struct metadata_table *table = &metadata->tables[id];
		if (!(present >> id & 1) || !table->row_count)
			continue;
		if (schemas[id][0] == COLUMN_NONE)
			break;
		for (unsigned i = 0; i < METADATA_MOST_COLUMNS; i++)
			table->column_at[i + 1] =
				table->column_at[i] + column_size(metadata, schemas[id][i], heap_sizes);
		size_t size = (size_t)table->row_count * table->column_at[METADATA_MOST_COLUMNS];
		table->bytes = reader_over(reader_bytes(r, size), size);
	}
	return r->failed ? error_corrupt("the metadata's tables are cut short at byte %zu of their stream", r->pos)
			 : NULL;
}

/** A PDB has the sizes of its assembly's tables, since they decide how wide its references to them are. */
static struct error *read_pdb_stream(struct metadata *metadata, struct reader *r)
{
	metadata->pdb_id = reader_bytes(r, METADATA_PDB_ID_SIZE);
	reader_u32(r); // the entry point
	read_row_counts(metadata, r, reader_u64(r));
	return r->failed ? error_corrupt("the #Pdb stream is cut short at its byte %zu", r->pos) : NULL;
}

struct error *metadata_init(struct metadata *metadata, struct reader bytes)
{
	*metadata = (struct metadata){ 0 };
	struct reader r = bytes;
	if (reader_u32(&r) != METADATA_SIGNATURE)
		return error_corrupt("the metadata's signature is missing");
	reader_bytes(&r, 8);
	reader_bytes(&r, reader_u32(&r)); // the version's name
	reader_u16(&r);

	struct reader tables = { .failed = true };
	for (unsigned left = reader_u16(&r); left; left--) {
		size_t header_at = r.pos;
		uint32_t offset = reader_u32(&r);
		struct reader stream = metadata_slice(bytes, offset, reader_u32(&r));
		const char *name = reader_c_string(&r);
		reader_seek(&r, align_up(r.pos, 4));
		if (r.failed || stream.failed)
			return error_corrupt("the stream listed at byte %zu of the metadata is cut short", header_at);
		if (strcmp(name, "#~") == 0 || strcmp(name, "#-") == 0)
			tables = stream;
		else if (strcmp(name, "#GUID") == 0)
			metadata->guids = stream;
		else if (strcmp(name, "#Blob") == 0)
			metadata->blobs = stream;
		else if (strcmp(name, "#Pdb") == 0)
			TRY(read_pdb_stream(metadata, &stream));
	}
	if (tables.failed)
		return error_corrupt("the metadata's header, which ends at byte %zu, lists no tables", r.pos);
	return read_tables(metadata, &tables);
}

uint32_t metadata_cell(const struct metadata *metadata, enum metadata_table_id table, uint32_t row, unsigned column)
{
	const uint8_t *at = metadata->tables[table].column_at;
	struct reader r = metadata->tables[table].bytes;
	if (!row)
		return 0;
	reader_seek(&r, (uint64_t)(row - 1) * at[METADATA_MOST_COLUMNS] + at[column]);
	return at[column + 1] - at[column] == 2 ? reader_u16(&r) : reader_u32(&r);
}

struct reader metadata_blob(const struct metadata *metadata, uint32_t index)
{
	struct reader r = metadata->blobs;
	if (!index)
		return reader_over("", 0);
	reader_seek(&r, index);
	uint32_t size = metadata_read_unsigned(&r);
	return metadata_slice(r, r.pos, size);
}

const uint8_t *metadata_guid(const struct metadata *metadata, uint32_t index)
{
	if (!index)
		return NULL;
	return metadata_slice(metadata->guids, (uint64_t)(index - 1) * METADATA_GUID_SIZE, METADATA_GUID_SIZE).data;
}

uint32_t metadata_read_unsigned(struct reader *r)
{
	uint32_t value = reader_u8(r);
	if (value < 0x80)
		return value;
	r->failed |= value >= 0xe0;
	unsigned more = value < 0xc0 ? 1 : 3;
	for (value &= 0x3f; more; more--)
		value = value << 8 | reader_u8(r);
	return r->failed ? 0 : value;
}

int32_t metadata_read_signed(struct reader *r)
{
	// The number is rotated within its 7, 14 or 29 bits, so that the sign comes lowest.
	size_t start = r->pos;
	uint32_t rotated = metadata_read_unsigned(r);
	size_t size = r->pos - start;
	unsigned sign_bit = size == 1 ? 6 : size == 2 ? 13 : 28;
	return (int32_t)(rotated >> 1) - (int32_t)((rotated & 1) << sign_bit);
}

#include "symbols/metadata.h"

// The bits of the table stream's HeapSizes.
#define WIDE_STRINGS 0x01
#define WIDE_GUIDS 0x02
#define WIDE_BLOBS 0x04
#define EXTRA_DATA 0x40

// The kinds of column. Those from FIRST_CODED on are coded indices, which point into one of several tables.
enum column {
	NO_COLUMN,
	U16,
	U32,
	STRING,
	GUID,
	BLOB,
	FIRST_CODED,
	RESOLUTION_SCOPE = FIRST_CODED,
	TYPE_DEF_OR_REF,
	MEMBER_REF_PARENT,
	HAS_CONSTANT,
	HAS_ATTRIBUTE,
	ATTRIBUTE_TYPE,
	HAS_MARSHAL,
	HAS_SECURITY,
	HAS_SEMANTICS,
	METHOD_DEF_OR_REF,
	MEMBER_FORWARDED,
	IMPLEMENTATION,
	TYPE_OR_METHOD_DEF,
	HAS_CUSTOM_DEBUG,
	FIRST_ROW, // plus a table's id
};
#define ROW(table) (FIRST_ROW + (table))

// clang-format off
static const uint8_t schemas[TABLE_COUNT][METADATA_MOST_COLUMNS] = {
	[0x00] = { U16, STRING, GUID, GUID, GUID }, // Module
	[0x01] = { RESOLUTION_SCOPE, STRING, STRING }, // TypeRef
	[0x02] = { U32, STRING, STRING, TYPE_DEF_OR_REF, ROW(0x04), ROW(0x06) }, // TypeDef
	[0x03] = { ROW(0x04) }, // FieldPtr
	[0x04] = { U16, STRING, BLOB }, // Field
	[0x05] = { ROW(0x06) }, // MethodPtr
	[0x06] = { U32, U16, U16, STRING, BLOB, ROW(0x08) }, // MethodDef
	[0x08] = { U16, U16, STRING }, // Param
	[0x09] = { ROW(0x02), TYPE_DEF_OR_REF }, // InterfaceImpl
	[0x0a] = { MEMBER_REF_PARENT, STRING, BLOB }, // MemberRef
	[0x0b] = { U16, HAS_CONSTANT, BLOB }, // Constant
	[0x0c] = { HAS_ATTRIBUTE, ATTRIBUTE_TYPE, BLOB }, // CustomAttribute
	[0x0d] = { HAS_MARSHAL, BLOB }, // FieldMarshal
	[0x0e] = { U16, HAS_SECURITY, BLOB }, // DeclSecurity
	[0x0f] = { U16, U32, ROW(0x02) }, // ClassLayout
	[0x10] = { U32, ROW(0x04) }, // FieldLayout
	[0x11] = { BLOB }, // StandAloneSig
	[0x12] = { ROW(0x02), ROW(0x14) }, // EventMap
	[0x14] = { U16, STRING, TYPE_DEF_OR_REF }, // Event
	[0x15] = { ROW(0x02), ROW(0x17) }, // PropertyMap
	[0x17] = { U16, STRING, BLOB }, // Property
	[0x18] = { U16, ROW(0x06), HAS_SEMANTICS }, // MethodSemantics
	[0x19] = { ROW(0x02), METHOD_DEF_OR_REF, METHOD_DEF_OR_REF }, // MethodImpl
	[0x1a] = { STRING }, // ModuleRef
	[0x1b] = { BLOB }, // TypeSpec
	[0x1c] = { U16, MEMBER_FORWARDED, STRING, ROW(0x1a) }, // ImplMap
	[0x1d] = { U32, ROW(0x04) }, // FieldRVA
	[0x20] = { U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING }, // Assembly
	[0x23] = { U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB }, // AssemblyRef
	[0x26] = { U32, STRING, BLOB }, // File
	[0x27] = { U32, U32, STRING, STRING, IMPLEMENTATION }, // ExportedType
	[0x28] = { U32, U32, STRING, IMPLEMENTATION }, // ManifestResource
	[0x29] = { ROW(0x02), ROW(0x02) }, // NestedClass
	[0x2a] = { U16, U16, TYPE_OR_METHOD_DEF, STRING }, // GenericParam
	[0x2b] = { METHOD_DEF_OR_REF, BLOB }, // MethodSpec
	[0x30] = { BLOB, GUID, BLOB, GUID }, // Document
	[0x31] = { ROW(0x30), BLOB }, // MethodDebugInformation
	[0x32] = { ROW(0x06), ROW(0x35), ROW(0x33), ROW(0x34), U32, U32 }, // LocalScope
	[0x33] = { U16, U16, STRING }, // LocalVariable
	[0x34] = { STRING, BLOB }, // LocalConstant
	[0x35] = { ROW(0x35), BLOB }, // ImportScope
	[0x36] = { ROW(0x06), ROW(0x06) }, // StateMachineMethod
	[0x37] = { HAS_CUSTOM_DEBUG, GUID, BLOB }, // CustomDebugInformation
};

#define ATTRIBUTE_PARENTS \
	0x06, 0x04, 0x01, 0x02, 0x08, 0x09, 0x0a, 0x00, 0x0e, 0x17, 0x14, \
	0x11, 0x1a, 0x1b, 0x20, 0x23, 0x26, 0x27, 0x28, 0x2a, 0x2c, 0x2b
#define TABLES(...) { (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }) }

static const struct {
	const uint8_t *tables;
	size_t count;
} coded_indices[FIRST_ROW] = {
	[RESOLUTION_SCOPE] = TABLES(0x00, 0x1a, 0x23, 0x01),
	[TYPE_DEF_OR_REF] = TABLES(0x02, 0x01, 0x1b),
	[MEMBER_REF_PARENT] = TABLES(0x02, 0x01, 0x1a, 0x06, 0x1b),
	[HAS_CONSTANT] = TABLES(0x04, 0x08, 0x17),
	[HAS_ATTRIBUTE] = TABLES(ATTRIBUTE_PARENTS),
	[ATTRIBUTE_TYPE] = TABLES(0x06, 0x06, 0x06, 0x0a, 0x0a), // three of its five tags are unused
	[HAS_MARSHAL] = TABLES(0x04, 0x08),
	[HAS_SECURITY] = TABLES(0x02, 0x06, 0x20),
	[HAS_SEMANTICS] = TABLES(0x14, 0x17),
	[METHOD_DEF_OR_REF] = TABLES(0x06, 0x0a),
	[MEMBER_FORWARDED] = TABLES(0x04, 0x06),
	[IMPLEMENTATION] = TABLES(0x26, 0x23, 0x27),
	[TYPE_OR_METHOD_DEF] = TABLES(0x02, 0x06),
	[HAS_CUSTOM_DEBUG] = TABLES(ATTRIBUTE_PARENTS, 0x30, 0x32, 0x33, 0x34, 0x35),
};
// clang-format on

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
	case NO_COLUMN:
		return 0;
	case U16:
		return 2;
	case U32:
		return 4;
	case STRING:
		return heap_sizes & WIDE_STRINGS ? 4 : 2;
	case GUID:
		return heap_sizes & WIDE_GUIDS ? 4 : 2;
	case BLOB:
		return heap_sizes & WIDE_BLOBS ? 4 : 2;
	case FIRST_CODED ... FIRST_ROW - 1:
		return index_size(metadata, coded_indices[column].tables, coded_indices[column].count);
	default:
		return index_size(metadata, &(uint8_t){ column - FIRST_ROW }, 1);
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
		if (schemas[id][0] == NO_COLUMN)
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
		struct reader stream = reader_slice(bytes, offset, reader_u32(&r));
		const char *name = reader_c_string(&r);
		reader_seek(&r, align_up(r.pos, 4));
		if (r.failed || stream.failed)
			return error_corrupt("the stream listed at byte %zu of the metadata is cut short", header_at);
		if (strcmp(name, "#~") == 0 || strcmp(name, "#-") == 0)
			tables = stream;
		else if (strcmp(name, "#Strings") == 0)
			metadata->strings = stream;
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

uint32_t metadata_lower_bound(const struct metadata *metadata, enum metadata_table_id table, unsigned column,
			      uint32_t value)
{
	uint32_t row = 1;
	for (uint32_t end = metadata->tables[table].bytes.size ? metadata->tables[table].row_count + 1 : 1;
	     row < end;) {
		uint32_t middle = row + (end - row) / 2;
		if (metadata_cell(metadata, table, middle, column) < value)
			row = middle + 1;
		else
			end = middle;
	}
	return row;
}

const char *metadata_string(const struct metadata *metadata, uint32_t index)
{
	struct reader r = metadata->strings;
	reader_seek(&r, index);
	return reader_c_string(&r);
}

struct reader metadata_blob(const struct metadata *metadata, uint32_t index)
{
	struct reader r = metadata->blobs;
	if (!index)
		return reader_over("", 0);
	reader_seek(&r, index);
	uint32_t size = metadata_read_unsigned(&r);
	return reader_slice(r, r.pos, size);
}

const uint8_t *metadata_guid(const struct metadata *metadata, uint32_t index)
{
	if (!index)
		return NULL;
	return reader_slice(metadata->guids, (uint64_t)(index - 1) * METADATA_GUID_SIZE, METADATA_GUID_SIZE).data;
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

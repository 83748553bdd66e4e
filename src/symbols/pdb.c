#include "symbols/pdb.h"

#include <limits.h>
#include <sha2.h>

#define WINDOWS_PDB_SIGNATURE "Microsoft C/C++ "
#define HIDDEN_LINE 0xfeefee
#define POINT_LIMIT 0x20000000 // of lines and IL offsets
#define PARENT_TAG_BITS 5      // the tag of a method is 0

// The columns that are read.
#define DOCUMENT_NAME 0
#define METHOD_DOCUMENT 0
#define METHOD_POINTS 1
#define CUSTOM_PARENT 0
#define CUSTOM_KIND 1
#define CUSTOM_VALUE 2

// 54FD2AC5-E925-401A-9C2A-F94F171072F8
static const uint8_t async_stepping_kind[METADATA_GUID_SIZE] = { 0xc5, 0x2a, 0xfd, 0x54, 0x25, 0xe9, 0x1a, 0x40,
								 0x9c, 0x2a, 0xf9, 0x4f, 0x17, 0x10, 0x72, 0xf8 };

struct error *pdb_init(struct pdb *pdb, struct reader bytes)
{
	const uint8_t *start = reader_slice(bytes, 0, strlen(WINDOWS_PDB_SIGNATURE)).data;
	if (start && memcmp(start, WINDOWS_PDB_SIGNATURE, strlen(WINDOWS_PDB_SIGNATURE)) == 0)
		return error_unsupported("it is a Windows PDB");
	pdb->bytes = bytes;
	TRY(metadata_init(&pdb->metadata, bytes));
	return pdb->metadata.pdb_id ? NULL : error_corrupt("it has no #Pdb stream");
}

/** The compiler hashes the file before it writes the id. */
static bool has_checksum(const struct pdb *pdb, const uint8_t *checksum)
{
	static const uint8_t blank_id[METADATA_PDB_ID_SIZE];
	size_t id_at = (size_t)(pdb->metadata.pdb_id - pdb->bytes.data);
	size_t rest_at = id_at + sizeof(blank_id);
	uint8_t actual[SHA256_DIGEST_LENGTH];
	SHA2_CTX hash;
	SHA256Init(&hash);
	SHA256Update(&hash, pdb->bytes.data, id_at);
	SHA256Update(&hash, blank_id, sizeof(blank_id));
	SHA256Update(&hash, pdb->bytes.data + rest_at, pdb->bytes.size - rest_at);
	SHA256Final(actual, &hash);
	return memcmp(actual, checksum, sizeof(actual)) == 0;
}

/** How many rows of @table the file really holds. */
static uint32_t rows_present(const struct pdb *pdb, enum metadata_table_id id)
{
	const struct metadata_table *table = &pdb->metadata.tables[id];
	return table->bytes.size ? table->row_count : 0;
}

static struct error *damaged_row(const struct pdb *pdb, enum metadata_table_id id, uint32_t row, const char *what)
{
	const struct metadata_table *table = &pdb->metadata.tables[id];
	size_t table_at = (size_t)(table->bytes.data - pdb->bytes.data);
	return error_corrupt("the row at byte %zu leads to bad %s",
			     table_at + (size_t)(row - 1) * table->column_at[METADATA_MOST_COLUMNS], what);
}

struct error *pdb_verify(const struct pdb *pdb, const uint8_t *checksum)
{
	if (checksum)
		return has_checksum(pdb, checksum) ? NULL
						   : error_corrupt("its checksum is not the one in the assembly");

	AUTO(buffer_deinit) struct buffer name = { 0 };
	for (uint32_t row = 1; row <= rows_present(pdb, TABLE_DOCUMENT); row++, name.size = 0)
		if (!pdb_append_document_name(pdb, row, &name))
			return damaged_row(pdb, TABLE_DOCUMENT, row, "file names");
	for (uint32_t row = 1; row <= rows_present(pdb, TABLE_METHOD_DEBUG); row++) {
		struct sequence_cursor cursor = pdb_sequence_points(pdb, row);
		while (sequence_cursor_next(&cursor))
			;
		if (cursor.blob.failed)
			return damaged_row(pdb, TABLE_METHOD_DEBUG, row, "sequence points");
	}
	return NULL;
}

struct sequence_cursor pdb_sequence_points(const struct pdb *pdb, uint32_t method)
{
	const struct metadata *metadata = &pdb->metadata;
	struct sequence_cursor cursor = {
		.blob = metadata_blob(metadata, metadata_cell(metadata, TABLE_METHOD_DEBUG, method, METHOD_POINTS)),
		.point.document = metadata_cell(metadata, TABLE_METHOD_DEBUG, method, METHOD_DOCUMENT),
		.document_count = rows_present(pdb, TABLE_DOCUMENT),
		.last_line = -1,
	};
	if (reader_left(&cursor.blob))
		metadata_read_unsigned(&cursor.blob); // the signature of its locals
	if (reader_left(&cursor.blob) && !cursor.point.document)
		cursor.point.document = metadata_read_unsigned(&cursor.blob);
	return cursor;
}

/** Reads the part of a record after its IL offset. Gives 0 for a hidden point. */
static uint32_t read_line(struct sequence_cursor *cursor)
{
	struct reader *r = &cursor->blob;
	uint32_t line_span = metadata_read_unsigned(r);
	uint32_t column_span = metadata_read_unsigned(r); // signed if there are several lines, but as long either way
	if (!line_span && !column_span)
		return 0;
	if (cursor->last_line < 0)
		cursor->last_line = metadata_read_unsigned(r);
	else
		cursor->last_line += metadata_read_signed(r);
	metadata_read_unsigned(r); // the column
	r->failed |= cursor->last_line < 0 || cursor->last_line >= POINT_LIMIT;
	return cursor->last_line == HIDDEN_LINE ? 0 : (uint32_t)cursor->last_line;
}

bool sequence_cursor_next(struct sequence_cursor *cursor)
{
	struct reader *r = &cursor->blob;
	struct sequence_point *point = &cursor->point;
	while (reader_left(r)) {
		uint32_t step = metadata_read_unsigned(r);
		if (!step && cursor->started) {
			point->document = metadata_read_unsigned(r);
			continue;
		}
		cursor->started = true;
		point->il_offset += step;
		point->line = read_line(cursor);
		r->failed |=
			point->il_offset >= POINT_LIMIT || !point->document || point->document > cursor->document_count;
		return !r->failed;
	}
	return false;
}

bool pdb_append_document_name(const struct pdb *pdb, uint32_t document, struct buffer *text)
{
	const struct metadata *metadata = &pdb->metadata;
	struct reader r = metadata_blob(metadata, metadata_cell(metadata, TABLE_DOCUMENT, document, DOCUMENT_NAME));
	size_t start = text->size;
	uint8_t separator = reader_u8(&r);
	while (reader_left(&r)) {
		struct reader part = metadata_blob(metadata, metadata_read_unsigned(&r));
		if (part.failed || text->size - start + part.size > 4 * PATH_MAX)
			return false;
		buffer_append(text, part.data, part.size);
		if (separator && reader_left(&r))
			buffer_append_u8(text, separator);
	}
	return !r.failed;
}

/** The custom information of @kind for @method, or an empty blob. The table is sorted by parent. */
static struct reader find_custom_information(const struct pdb *pdb, uint32_t method, const uint8_t *kind)
{
	const struct metadata *metadata = &pdb->metadata;
	uint32_t parent = method << PARENT_TAG_BITS;
	uint32_t row = metadata_lower_bound(metadata, TABLE_CUSTOM_DEBUG, CUSTOM_PARENT, parent);
	for (; parent && metadata_cell(metadata, TABLE_CUSTOM_DEBUG, row, CUSTOM_PARENT) == parent; row++) {
		const uint8_t *guid =
			metadata_guid(metadata, metadata_cell(metadata, TABLE_CUSTOM_DEBUG, row, CUSTOM_KIND));
		if (guid && memcmp(guid, kind, METADATA_GUID_SIZE) == 0)
			return metadata_blob(metadata, metadata_cell(metadata, TABLE_CUSTOM_DEBUG, row, CUSTOM_VALUE));
	}
	return (struct reader){ 0 };
}

void pdb_list_yield_offsets(const struct pdb *pdb, uint32_t method, struct u32_vec *offsets)
{
	struct reader r = find_custom_information(pdb, method, async_stepping_kind);
	reader_u32(&r); // the catch handler
	while (reader_left(&r)) {
		uint32_t yield_offset = reader_u32(&r);
		reader_u32(&r); // where it resumes, and in which method
		metadata_read_unsigned(&r);
		if (!r.failed)
			u32_vec_push(offsets, yield_offset);
	}
}

// The physical layout of .NET metadata (ECMA-335 II.24), which assemblies and Portable PDBs share.
// The tables up to MethodSpec and those of a PDB can be read. Everything points into the caller's bytes.
#pragma once

#include "base/error.h"
#include "base/reader.h"

#define METADATA_SIGNATURE 0x424a5342u // "BSJB"
#define METADATA_GUID_SIZE 16
#define METADATA_PDB_ID_SIZE 20
#define METADATA_MOST_COLUMNS 9

enum metadata_table_id {
	TABLE_MODULE = 0x00,
	TABLE_TYPE_REF = 0x01,
	TABLE_TYPE_DEF = 0x02,
	TABLE_METHOD_PTR = 0x05,
	TABLE_METHOD_DEF = 0x06,
	TABLE_MEMBER_REF = 0x0a,
	TABLE_TYPE_SPEC = 0x1b,
	TABLE_NESTED_CLASS = 0x29,
	TABLE_METHOD_SPEC = 0x2b,
	TABLE_DOCUMENT = 0x30,
	TABLE_METHOD_DEBUG = 0x31,
	TABLE_CUSTOM_DEBUG = 0x37,
	TABLE_COUNT = 64,
};

/** The columns of an assembly's tables that are read. */
enum metadata_column {
	MODULE_ID = 2,
	TYPE_NAME = 1, // of TypeDef and TypeRef
	TYPE_NAMESPACE = 2,
	TYPE_FIRST_METHOD = 5,
	METHOD_RVA = 0,
	METHOD_IMPLEMENTATION = 1,
	METHOD_FLAGS = 2,
	METHOD_NAME = 3,
	MEMBER_PARENT = 0,
	MEMBER_NAME = 1,
	NESTED_INNER = 0,
	NESTED_OUTER = 1,
};

struct metadata_table {
	struct reader bytes; // empty if the table cannot be read
	uint32_t row_count;
	uint8_t column_at[METADATA_MOST_COLUMNS + 1]; // the last is the size of a row
};

struct metadata {
	struct reader strings, guids, blobs;
	const uint8_t *pdb_id; // NULL except in a PDB
	struct metadata_table tables[TABLE_COUNT];
};

MUST_USE struct error *metadata_init(struct metadata *metadata, struct reader bytes);

/** Rows count from 1, and columns from 0. Gives 0 for a row that is not there. */
uint32_t metadata_cell(const struct metadata *metadata, enum metadata_table_id table, uint32_t row, unsigned column);

/** In a table that is sorted by @column: the first row that has at least @value there, or the one after the last. */
uint32_t metadata_lower_bound(const struct metadata *metadata, enum metadata_table_id table, unsigned column,
			      uint32_t value);

/** The row that @token names in @table, or 0. */
static inline uint32_t metadata_row_of(uint32_t token, enum metadata_table_id table)
{
	return token >> 24 == table ? token & 0xffffff : 0;
}

static inline uint32_t metadata_token(enum metadata_table_id table, uint32_t row)
{
	return (uint32_t)table << 24 | (row & 0xffffff);
}

/** The row of the TypeDef table that declares row @method of the MethodDef table. */
static inline uint32_t metadata_type_of_method(const struct metadata *metadata, uint32_t method)
{
	return metadata_lower_bound(metadata, TABLE_TYPE_DEF, TYPE_FIRST_METHOD, method + 1) - 1;
}

/** "" for a bad index. */
const char *metadata_string(const struct metadata *metadata, uint32_t index);

/** A bad index gives a reader that has failed. */
struct reader metadata_blob(const struct metadata *metadata, uint32_t index);

/** NULL for a bad index. */
const uint8_t *metadata_guid(const struct metadata *metadata, uint32_t index);

/** The compressed integers of II.23.2. */
uint32_t metadata_read_unsigned(struct reader *r);
int32_t metadata_read_signed(struct reader *r);

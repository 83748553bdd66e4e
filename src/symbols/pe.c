#include "symbols/pe.h"

#include <errno.h>

#define ZLIB_CONST
#include <zlib.h>

#define DOS_SIGNATURE 0x5a4d // "MZ"
#define PE_SIGNATURE 0x4550  // "PE\0\0"
#define PE_OFFSET_AT 0x3c
#define MAGIC_PE32_PLUS 0x20b
#define DIRECTORIES_AT_PE32 96
#define DIRECTORIES_AT_PE32_PLUS 112
#define DIRECTORY_DEBUG 6
#define DIRECTORY_CLI 14
#define SECTION_SIZE 40

// The debug directory, as in the runtime's docs/design/specs/PE-COFF.md.
#define DEBUG_ENTRY_SIZE 28
#define DEBUG_CODE_VIEW 2
#define DEBUG_EMBEDDED_PDB 17
#define DEBUG_PDB_CHECKSUM 19
#define CODE_VIEW_SIGNATURE 0x53445352u // "RSDS"
#define CODE_VIEW_PORTABLE 0x504d       // as the minor version
#define EMBEDDED_SIGNATURE 0x4244504du  // "MPDB"
#define DEFLATE_BEST_RATIO 1032

#define IL_FORMAT_MASK 3
#define IL_FORMAT_TINY 2
#define IL_FORMAT_FAT 3

struct reader pe_bytes_from(const struct pe_file *pe, uint32_t rva)
{
	for (struct reader r = pe->sections; reader_left(&r); reader_bytes(&r, 16)) {
		reader_bytes(&r, 12); // the name, and the size in memory
		uint32_t start = reader_u32(&r);
		uint32_t size = reader_u32(&r);
		uint64_t offset = reader_u32(&r);
		if (rva >= start && rva - start < size)
			return reader_slice(pe->bytes, offset + (rva - start), size - (rva - start));
	}
	return (struct reader){ .failed = true };
}

/** Follows the address and size that lie at @offset of @table. */
static struct reader follow_directory(const struct pe_file *pe, struct reader table, size_t offset)
{
	reader_seek(&table, offset);
	uint32_t rva = reader_u32(&table);
	uint32_t size = reader_u32(&table);
	return size ? reader_slice(pe_bytes_from(pe, rva), 0, size) : (struct reader){ .failed = table.failed };
}

static void read_code_view(struct pe_file *pe, struct reader *data)
{
	if (reader_u32(data) != CODE_VIEW_SIGNATURE)
		return;
	pe->pdb_guid = reader_bytes(data, METADATA_GUID_SIZE);
	reader_u32(data); // the age
	pe->pdb_path = reader_c_string(data);
}

static struct error *read_debug_directory(struct pe_file *pe, struct reader r)
{
	bool is_portable = false;
	while (reader_left(&r) >= DEBUG_ENTRY_SIZE) {
		size_t entry_at = (size_t)(r.data - pe->bytes.data) + r.pos;
		reader_bytes(&r, 10);
		uint16_t minor_version = reader_u16(&r);
		uint32_t type = reader_u32(&r);
		uint32_t size = reader_u32(&r);
		reader_u32(&r);
		struct reader data = reader_slice(pe->bytes, reader_u32(&r), size);
		// ReadyToRun puts an entry for its native code before the compiler's own.
		if (type == DEBUG_CODE_VIEW && !is_portable) {
			read_code_view(pe, &data);
			is_portable = minor_version == CODE_VIEW_PORTABLE;
		} else if (type == DEBUG_EMBEDDED_PDB) {
			pe->embedded_pdb = data;
		} else if (type == DEBUG_PDB_CHECKSUM && strcmp(reader_c_string(&data), "SHA256") == 0) {
			pe->pdb_checksum = reader_bytes(&data, PE_CHECKSUM_SIZE);
		}
		if (data.failed)
			return error_corrupt("the debug entry at byte %zu is cut short", entry_at);
	}
	if (!is_portable)
		pe->pdb_checksum = NULL;
	return NULL;
}

struct error *pe_init(struct pe_file *pe, struct reader bytes)
{
	*pe = (struct pe_file){ .bytes = bytes };
	struct reader r = bytes;
	bool is_dos = reader_u16(&r) == DOS_SIGNATURE;
	reader_seek(&r, PE_OFFSET_AT);
	reader_seek(&r, reader_u32(&r));
	if (!is_dos || reader_u32(&r) != PE_SIGNATURE)
		return error_corrupt("it is not an assembly");
	pe->machine = reader_u16(&r);
	size_t section_count = reader_u16(&r);
	reader_bytes(&r, 12);
	size_t header_size = reader_u16(&r);
	reader_u16(&r);
	struct reader header = reader_slice(r, r.pos, header_size);
	pe->sections = reader_slice(r, r.pos + header_size, section_count * SECTION_SIZE);

	size_t directories = reader_u16(&header) == MAGIC_PE32_PLUS ? DIRECTORIES_AT_PE32_PLUS : DIRECTORIES_AT_PE32;
	struct reader debug = follow_directory(pe, header, directories + 8 * DIRECTORY_DEBUG);
	struct reader cli = follow_directory(pe, header, directories + 8 * DIRECTORY_CLI);
	pe->metadata = follow_directory(pe, cli, 8);
	pe->native_header = follow_directory(pe, cli, 64);
	if (debug.failed || pe->metadata.failed)
		return error_corrupt("the header at byte %zu points outside the file, or to no .NET metadata", r.pos);
	return read_debug_directory(pe, debug);
}

struct error *pe_unpack_embedded_pdb(const struct pe_file *pe, struct buffer *pdb)
{
	struct reader r = pe->embedded_pdb;
	size_t start = (size_t)(r.data - pe->bytes.data);
	uint32_t signature = reader_u32(&r);
	uint32_t size = reader_u32(&r);
	if (r.failed || signature != EMBEDDED_SIGNATURE || size > INT32_MAX ||
	    size / DEFLATE_BEST_RATIO > reader_left(&r))
		return error_corrupt("bad header at byte %zu", start);

	pdb->size = 0;
	z_stream stream = { .next_in = r.data + r.pos, .avail_in = (uInt)reader_left(&r) };
	if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
		return error_os(ENOMEM, "unpacking it");
	stream.next_out = buffer_reserve(pdb, size);
	stream.avail_out = size;
	bool complete = inflate(&stream, Z_FINISH) == Z_STREAM_END && !stream.avail_out;
	inflateEnd(&stream);
	if (!complete)
		return error_corrupt("bad compressed data before byte %zu", start + r.pos + (size_t)stream.total_in);
	pdb->size = size;
	return NULL;
}

struct reader pe_method_il(const struct pe_file *pe, const struct metadata *metadata, uint32_t method)
{
	struct reader r = pe_bytes_from(pe, metadata_cell(metadata, TABLE_METHOD_DEF, method, METHOD_RVA));
	unsigned first = reader_u8(&r);
	if ((first & IL_FORMAT_MASK) == IL_FORMAT_TINY)
		return reader_slice(r, 1, first >> 2);
	size_t header_words = reader_u8(&r) >> 4;
	reader_u16(&r); // the stack's depth
	uint32_t size = reader_u32(&r);
	r.failed |= (first & IL_FORMAT_MASK) != IL_FORMAT_FAT;
	return reader_slice(r, header_words * 4, size);
}

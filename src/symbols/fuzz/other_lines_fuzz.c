// The IL, signatures and sequence points of an assembly's methods, and the text that is made of them.
#include "base/fuzz.h"
#include "symbols/other_lines.h"

#define ROWS_TRIED 64
#define OFFSETS_TRIED 48
#define OFFSET_STEP 7
#define LONGEST_TEXT 256

static void read_as_text(const uint8_t *data, size_t size)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	buffer_append(&text, data, MIN(size, LONGEST_TEXT));
	other_lines_of_type(buffer_text(&text), buffer_text(&text));
	other_lines_of_call(buffer_text(&text), buffer_text(&text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_as_text(data, size);
	struct pe_file pe;
	struct metadata metadata;
	struct pdb pdb;
	AUTO(buffer_deinit) struct buffer pdb_bytes = { 0 };
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (error_discard(pe_init(&pe, reader_over(data, size))) ||
	    error_discard(metadata_init(&metadata, pe.metadata)) || !pe.embedded_pdb.size ||
	    error_discard(pe_unpack_embedded_pdb(&pe, &pdb_bytes)) ||
	    error_discard(pdb_init(&pdb, reader_over(pdb_bytes.data, pdb_bytes.size))))
		return 0;
	for (uint32_t row = 0; row < ROWS_TRIED; row++) {
		for (uint32_t offset = row % OFFSET_STEP; offset < OFFSETS_TRIED; offset += OFFSET_STEP) {
			text.size = 0;
			other_lines_append(&pe, &metadata, &pdb, row,
					   (struct code_position){ offset, offset + row % 32, offset % 16 }, &text);
			other_lines_of_type(buffer_text(&text), "System.Byte[]");
		}
	}
	return 0;
}

// A Portable PDB with no checksum to stop it at the door, as when only a trace names it.
#include "base/fuzz.h"
#include "symbols/pdb.h"

#define ROWS_TRIED 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct pdb pdb;
	if (error_discard(pdb_init(&pdb, reader_over(data, size))))
		return 0;
	bool is_sound = !error_discard(pdb_verify(&pdb, NULL));
	AUTO(buffer_deinit) struct buffer name = { 0 };
	AUTO(u32_vec_deinit) struct u32_vec offsets = { 0 };
	for (uint32_t method = 0; method < ROWS_TRIED; method++) {
		struct sequence_cursor cursor = pdb_sequence_points(&pdb, method);
		for (; sequence_cursor_next(&cursor); name.size = 0)
			if (!pdb_append_document_name(&pdb, cursor.point.document, &name) && is_sound)
				abort();
		if (cursor.blob.failed && is_sound)
			abort();
		pdb_list_yield_offsets(&pdb, method, &offsets);
	}
	return 0;
}

// The tables of precompiled code in an assembly.
#include "base/fuzz.h"
#include "symbols/ready_to_run.h"

#define ROWS_TRIED 64
#define SEEDS_CODE_START 0x10200
#define SEEDS_CODE_END 0x12e00
#define DOS_HEADER "MZ\x90"
#define CODE_ALIGNMENT 16

static void try_code(struct ready_to_run code, size_t size)
{
	for (uint32_t row = 0; row < ROWS_TRIED; row++)
		ready_to_run_base(&code, row, (uint64_t)row * CODE_ALIGNMENT, size % 251);
	struct code_position position;
	for (uint32_t rva = SEEDS_CODE_START; rva < SEEDS_CODE_END; rva += CODE_ALIGNMENT)
		ready_to_run_position(&code, rva, rva % 251, &position);
	ready_to_run_code_at(&code, 1024, size / 2, &(struct precompiled_code){ 0 });
}

/** The input is an assembly, and then perhaps its composite image. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct pe_file pe, composite;
	if (error_discard(pe_init(&pe, reader_over(data, size))))
		return 0;
	try_code(ready_to_run_of(&pe), size);
	struct metadata metadata;
	const uint8_t *second = memmem(data + 1, size - 1, DOS_HEADER, sizeof(DOS_HEADER) - 1);
	if (second && ready_to_run_composite_name(&pe) && !error_discard(metadata_init(&metadata, pe.metadata)) &&
	    !error_discard(pe_init(&composite, reader_over(second, size - (size_t)(second - data)))))
		try_code(ready_to_run_part_of(&composite, &metadata), size);
	return 0;
}

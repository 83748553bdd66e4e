// The tables of precompiled code in an assembly.
#include "base/fuzz.h"
#include "symbols/ready_to_run.h"

#define ROWS_TRIED 64
#define SEEDS_CODE_START 0x10200
#define SEEDS_CODE_END 0x12e00
#define CODE_ALIGNMENT 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct pe_file pe;
	if (error_discard(pe_init(&pe, (struct reader){ .data = data, .size = size })))
		return 0;
	for (uint32_t row = 0; row < ROWS_TRIED; row++)
		ready_to_run_base(&pe, row, (uint64_t)row * CODE_ALIGNMENT);
	struct code_position position;
	for (uint32_t rva = SEEDS_CODE_START; rva < SEEDS_CODE_END; rva += CODE_ALIGNMENT)
		ready_to_run_position(&pe, rva, rva % 251, &position);
	ready_to_run_code_at(&pe, 1024, size / 2, &(struct precompiled_code){ 0 });
	return 0;
}

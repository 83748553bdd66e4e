// An assembly, through the whole look-up: its headers, its embedded PDB, and its IL.
#include "base/fuzz.h"
#include "symbols/symbols.h"

#define ROWS_TRIED 64

static int open_input(void *context, const char *path)
{
	return strcmp(path, "/app/input.dll") == 0 ? dup(*(const int *)context) : -1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(drop_fd) int fd = fuzz_file_create(data, size);
	AUTO(drop_symbols) struct symbols *symbols = symbols_create(open_input, &fd, NULL);
	AUTO(await_line_vec_deinit) struct await_line_vec awaits = { 0 };
	struct assembly_symbols *assembly = symbols_of_assembly(symbols, "/app/input.dll", NULL);
	if (assembly && symbols_warnings(symbols)->count)
		abort();
	for (uint32_t row = 0; row < ROWS_TRIED; row++) {
		struct source_line source;
		if (symbols_line_at(assembly, 0x06000000 | row, row, &source) && !source.line)
			abort();
		symbols_first_line(assembly, 0x06000000 | row, &source);
		symbols_list_awaits(assembly, 0x02000000 | row, &awaits);
	}
	return 0;
}

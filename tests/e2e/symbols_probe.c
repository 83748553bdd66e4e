// Asks src/symbols questions, for test_symbols.py:  symbols_probe ASSEMBLY FOLDER|- [GUID PDB_PATH]
// Each line of input is a method's token and an IL offset, or a type's token and 0. Each gets one line in answer.
#include <fcntl.h>
#include <stdio.h>

#include "symbols/symbols.h"

static int open_here(void *context, const char *path)
{
	(void)context;
	return open(path, O_RDONLY | O_CLOEXEC);
}

static void answer(struct assembly_symbols *assembly, uint32_t token, uint32_t il_offset)
{
	AUTO(await_line_vec_deinit) struct await_line_vec awaits = { 0 };
	struct source_line source;
	if (symbols_line_at(assembly, token, il_offset, &source))
		printf("%u %s", source.line, source.file);
	symbols_list_awaits(assembly, token, &awaits);
	VEC_FOR_EACH (await, &awaits)
		printf("%d %u %s\t", await->state, await->source.line, await->source.file);
	putchar('\n');
}

int main(int argc, char **argv)
{
	struct pdb_reference expected = { .path = argv[argc - 1] };
	for (size_t i = 0; argc == 5 && i < PDB_GUID_SIZE; i++)
		expected.guid[i] = (uint8_t)strtoul((char[]){ argv[3][2 * i], argv[3][2 * i + 1], 0 }, NULL, 16);
	AUTO(drop_symbols)
	struct symbols *symbols = symbols_create(open_here, NULL, strcmp(argv[2], "-") ? argv[2] : NULL);
	for (char line[64], *rest; fgets(line, sizeof(line), stdin);) {
		uint32_t token = (uint32_t)strtoul(line, &rest, 10);
		answer(symbols_of_assembly(symbols, argv[1], argc == 5 ? &expected : NULL), token,
		       (uint32_t)strtoul(rest, NULL, 10));
	}
	VEC_FOR_EACH (warning, symbols_warnings(symbols))
		fprintf(stderr, "%s\n", *warning);
	return 0;
}

#include "symbols/elf_symbols.h"

static void add_table(struct elf_symbol_vec *symbols, Elf *elf, Elf_Data *table, size_t names)
{
	GElf_Sym symbol;
	for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
		const char *name = elf_strptr(elf, names, symbol.st_name);
		// The method tables of Native AOT have neither a kind nor a size.
		bool is_table = GELF_ST_TYPE(symbol.st_info) == STT_NOTYPE && name && starts_with(name, "_ZTV");
		symbol.st_size += is_table;
		if ((GELF_ST_TYPE(symbol.st_info) != STT_FUNC && !is_table) || symbol.st_shndx == SHN_UNDEF ||
		    !symbol.st_size)
			continue;
		if (name && *name)
			elf_symbol_vec_push(symbols, (struct elf_symbol){ symbol.st_value,
									  symbol.st_value + symbol.st_size, name });
	}
}

void elf_symbols_add(struct elf_symbol_vec *symbols, Elf *elf)
{
	GElf_Shdr header;
	GElf_Ehdr file;
	size_t first = symbols->count;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
			add_table(symbols, elf, elf_getdata(section, NULL), header.sh_link);
	if (!gelf_getehdr(elf, &file) || file.e_machine != EM_ARM)
		return;
	// The lowest bit only tells that the code is Thumb.
	for (size_t i = first; i < symbols->count; i++) {
		symbols->items[i].end -= symbols->items[i].start & 1;
		symbols->items[i].start &= ~(uint64_t)1;
	}
}

/** malloc comes before __libc_malloc, and fopen before fopen64. */
static int compare_symbols(const void *a, const void *b)
{
	const struct elf_symbol *first = a, *second = b;
	if (first->start != second->start)
		return COMPARE(first->start, second->start);
	int order = COMPARE(strspn(first->name, "_"), strspn(second->name, "_"));
	if (!order)
		order = COMPARE(strcspn(first->name, "@"), strcspn(second->name, "@"));
	return order ? order : strcmp(first->name, second->name);
}

void elf_symbols_sort(struct elf_symbol_vec *symbols)
{
	elf_symbol_vec_sort(symbols, compare_symbols);
	size_t kept = 0;
	VEC_FOR_EACH (symbol, symbols)
		if (!kept || symbols->items[kept - 1].start != symbol->start)
			symbols->items[kept++] = *symbol;
	symbols->count = kept;
}

const char *elf_symbols_find(const struct elf_symbol_vec *symbols, uint64_t address)
{
	const struct elf_symbol *symbol = VEC_FLOOR(symbols, address);
	return symbol && address < symbol->end ? symbol->name : NULL;
}

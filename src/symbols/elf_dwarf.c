#include "symbols/elf_dwarf.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <zstd.h>

#include "base/buffer.h"
#include "base/vec.h"
#include "symbols/elf_search.h"
#include "symbols/native_names.h"

#define COMPRESSED_BY_ZSTD 2 // ELFCOMPRESS_ZSTD, which older headers lack
#define MOST_NESTING 256

/** Code that belongs to a unit or a function. */
struct code_range {
	uint64_t start, end;
	uint64_t owner; // the index of the unit, or the offset of the function's entry
};
DEFINE_VEC(code_range_vec, struct code_range);

struct unit {
	Dwarf_Die entry;
	bool is_indexed;
	struct code_range_vec functions;
};
DEFINE_VEC(unit_vec, struct unit);
DEFINE_VEC(entry_vec, Dwarf_Die);

struct elf_dwarf {
	struct elf_client *client;
	Dwarf *dwarf;
	struct unit_vec units;
	struct code_range_vec ranges; // of units; .debug_aranges is of no use, since clang writes none
};

static bool is_needed(const char *section)
{
	static const char *const needed[] = { "info", "abbrev",      "str",    "line",    "line_str",
					      "addr", "str_offsets", "ranges", "rnglists" };
	for (size_t i = 0; i < ARRAY_LENGTH(needed); i++)
		if (strcmp(section, needed[i]) == 0)
			return true;
	return false;
}

/** libdw before 0.189 knows only zlib, so it is handed the plain bytes. */
static bool unpack_zstd(Elf *elf, Elf_Scn *section, size_t size)
{
	Elf_Data *raw = elf_rawdata(section, NULL);
	Elf_Data *data = elf_getdata(section, NULL);
	size_t skip = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT);
	AUTO(drop_memory) void *plain = malloc(size);
	if (!raw || !data || !plain ||
	    ZSTD_decompress(plain, size, (char *)raw->d_buf + skip, raw->d_size - skip) != size)
		return false;
	raw->d_buf = data->d_buf = TAKE(plain);
	raw->d_size = data->d_size = size;
	raw->d_type = data->d_type = ELF_T_BYTE;
	return true;
}

/** Left to itself, libdw unpacks every section, and drops without a word those that it cannot. */
static bool unpack_sections(Elf *elf)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		GElf_Chdr packing;
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_COMPRESSED))
			continue;
		const char *name = elf_file_section_name(elf, &header);
		if (!starts_with(name, ".debug_"))
			continue;
		if (!is_needed(name + strlen(".debug_"))) {
			header.sh_type = SHT_NOBITS;
			gelf_update_shdr(section, &header);
		} else if (gelf_getchdr(section, &packing) && packing.ch_type == COMPRESSED_BY_ZSTD) {
			if (!unpack_zstd(elf, section, packing.ch_size))
				return false;
			header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
			gelf_update_shdr(section, &header);
		} else if (elf_compress(section, 0, 0) < 0) {
			return false;
		}
	}
	return true;
}

static void complain_of_damage(struct elf_client *client)
{
	elf_complain(client, "its debug information is damaged, or too large for the memory at hand.");
}

static Dwarf *begin(struct elf_client *client, Elf *elf)
{
	Dwarf *dwarf = unpack_sections(elf) ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
	if (!dwarf)
		complain_of_damage(client);
	return dwarf;
}

static bool add_shared_dwarf(struct elf_client *client, Dwarf *dwarf, const char *path)
{
	const char *link = NULL;
	const void *id = NULL;
	ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(dwarf, &link, &id);
	if (id_size <= 0)
		return true;
	struct debug_file file = elf_find_shared_dwarf(client, path, link, (struct build_id){ id, (size_t)id_size });
	free(file.path);
	if (!file.elf) {
		elf_complain(client, "part of its debug information is in %s. Pass that with --symbols DIR.", link);
		return false;
	}
	Dwarf *shared = begin(client, file.elf);
	dwarf_setalt(dwarf, shared);
	return shared != NULL;
}

static void add_ranges(struct code_range_vec *ranges, Dwarf_Die *entry, uint64_t owner)
{
	Dwarf_Addr base, start, end;
	// Linkers move the code that they discard to 0 or 1.
	for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;)
		if (start > 1 && start < end)
			code_range_vec_push(ranges, (struct code_range){ start, end, owner });
}

static const struct code_range *range_at(const struct code_range_vec *ranges, uint64_t address)
{
	const struct code_range *range = VEC_FLOOR(ranges, address);
	return range && address < range->end ? range : NULL;
}

struct elf_dwarf *elf_dwarf_load(struct elf_client *client, Elf *elf, const char *path)
{
	Dwarf *opened = begin(client, elf);
	if (!opened || !add_shared_dwarf(client, opened, path))
		return NULL;
	struct elf_dwarf *dwarf = xcalloc(1, sizeof(*dwarf));
	*dwarf = (struct elf_dwarf){ .client = client, .dwarf = opened };
	Dwarf_CU *unit = NULL;
	Dwarf_Die entry;
	uint8_t type = 0;
	int result;
	while ((result = dwarf_get_units(opened, unit, &unit, NULL, &type, &entry, NULL)) == 0) {
		if (!type)
			break;
		add_ranges(&dwarf->ranges, &entry, dwarf->units.count);
		unit_vec_push(&dwarf->units, (struct unit){ .entry = entry });
	}
	if (result <= 0)
		complain_of_damage(client);
	code_range_vec_sort(&dwarf->ranges, compare_leading_u64);
	return dwarf;
}

static int add_function(Dwarf_Die *function, void *ranges)
{
	add_ranges(ranges, function, dwarf_dieoffset(function));
	return DWARF_CB_OK;
}

/** Appends the function at @address, and each call that is inlined in the one before. */
static void list_calls(struct elf_dwarf *dwarf, struct unit *unit, uint64_t address, struct entry_vec *calls)
{
	if (!unit->is_indexed) {
		unit->is_indexed = true;
		if (dwarf_getfuncs(&unit->entry, add_function, &unit->functions, 0) < 0)
			complain_of_damage(dwarf->client);
		code_range_vec_sort(&unit->functions, compare_leading_u64);
	}
	const struct code_range *function = range_at(&unit->functions, address);
	Dwarf_Die scope;
	if (!function || !dwarf_offdie(dwarf->dwarf, function->owner, &scope))
		return;
	entry_vec_push(calls, scope);
	for (unsigned depth = 0; depth < MOST_NESTING && dwarf_child(&scope, &scope) == 0; depth++) {
		while (dwarf_haspc(&scope, address) <= 0)
			if (dwarf_siblingof(&scope, &scope) != 0)
				return;
		if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
			entry_vec_push(calls, scope);
	}
}

static Dwarf_Die declaration_of(Dwarf_Die entry)
{
	Dwarf_Attribute link;
	Dwarf_Die next;
	for (unsigned i = 0; i < MOST_NESTING; i++) {
		if (!(dwarf_attr(&entry, DW_AT_abstract_origin, &link) ||
		      dwarf_attr(&entry, DW_AT_specification, &link)) ||
		    !dwarf_formref_die(&link, &next))
			break;
		entry = next;
	}
	return entry;
}

/** Appends "Namespace::Class::". An entry does not know its parent, so the way leads down from the unit. */
static void append_scopes(struct buffer *name, Dwarf_Die *entry)
{
	Dwarf_Off wanted = dwarf_dieoffset(entry);
	Dwarf_Die scope, next;
	if (!dwarf_diecu(entry, &scope, NULL, NULL))
		return;
	for (unsigned depth = 0; depth < MOST_NESTING && dwarf_child(&scope, &scope) == 0; depth++) {
		while (dwarf_siblingof(&scope, &next) == 0 && dwarf_dieoffset(&next) <= wanted)
			scope = next;
		if (dwarf_dieoffset(&scope) >= wanted)
			return;
		int tag = dwarf_tag(&scope);
		const char *nameless = tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}";
		if (tag != DW_TAG_lexical_block)
			buffer_printf(name, "%s::", dwarf_diename(&scope) ? dwarf_diename(&scope) : nameless);
	}
}

/** To free(); NULL if it has none. */
static char *name_of(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	const char *symbol = dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
	if (!symbol)
		symbol = dwarf_formstring(dwarf_attr_integrate(function, DW_AT_MIPS_linkage_name, &attribute));
	if (symbol && (starts_with(symbol, "_Z") || starts_with(symbol, "_R")))
		return native_demangle(symbol);

	// GCC gives no symbol for what is local to a file.
	const char *own_name = dwarf_diename(function);
	if (!own_name)
		return NULL;
	struct buffer name = { 0 };
	Dwarf_Die declaration = declaration_of(*function);
	append_scopes(&name, &declaration);
	buffer_append_text(&name, own_name);
	return buffer_take_text(&name);
}

struct source_place {
	const char *file; // or NULL
	uint32_t line;
};

static struct source_place place_at(struct elf_dwarf *dwarf, Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Lines *lines;
	size_t count;
	if (dwarf_getsrclines(unit, &lines, &count) < 0)
		complain_of_damage(dwarf->client);
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	int line = 0;
	if (!row || dwarf_lineno(row, &line) < 0)
		return (struct source_place){ 0 };
	return (struct source_place){ dwarf_linesrc(row, NULL, NULL), (uint32_t)line };
}

static struct source_place place_of_call(Dwarf_Die *unit, Dwarf_Die *call)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;
	if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) < 0 ||
	    dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line) < 0 ||
	    dwarf_getsrcfiles(unit, &files, NULL) < 0)
		return (struct source_place){ 0 };
	return (struct source_place){ dwarf_filesrc(files, file, NULL, NULL), (uint32_t)line };
}

static void put_frame(struct elf_client *client, Dwarf_Die *unit, const char *function, struct source_place place)
{
	Dwarf_Attribute attribute;
	const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
	AUTO(drop_memory) char *whole = NULL;
	if (place.file && *place.file != '/' && folder && *folder == '/')
		whole = xasprintf("%s/%s", folder, place.file);
	client->put_frame(client, function, whole ? whole : place.file, place.line);
}

bool elf_dwarf_find(struct elf_dwarf *dwarf, uint64_t address, const char *function)
{
	const struct code_range *range = range_at(&dwarf->ranges, address);
	if (!range)
		return false;
	struct unit *unit = &dwarf->units.items[range->owner];
	AUTO(entry_vec_deinit) struct entry_vec calls = { 0 };
	list_calls(dwarf, unit, address, &calls);

	struct source_place place = place_at(dwarf, &unit->entry, address);
	for (size_t i = calls.count; i-- > 1;) {
		AUTO(drop_memory) char *inlined = name_of(&calls.items[i]);
		put_frame(dwarf->client, &unit->entry, inlined, place);
		place = place_of_call(&unit->entry, &calls.items[i]);
	}
	AUTO(drop_memory) char *described = !function && calls.count ? name_of(&calls.items[0]) : NULL;
	put_frame(dwarf->client, &unit->entry, function ? function : described, place);
	return true;
}

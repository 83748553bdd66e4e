#include "symbols/elf_search.h"

#include <elfutils/libdwelf.h>
#include <zlib.h>

#include "base/buffer.h"
#include "symbols/folder.h"

#define SYSTEM_FOLDER "/usr/lib/debug"

struct search {
	struct elf_client *client;
	struct build_id id;
	GElf_Word checksum; // of the whole file; counts only without an id
	bool is_shared;     // such a file may hold nothing but strings
	struct debug_file found;
	char *problem; // why the first file that was expected to fit does not
};

/** Why @elf is not the file that is wanted, or NULL. */
static const char *find_fault(const struct search *search, Elf *elf)
{
	if (!elf_file_is_whole(elf))
		return "is damaged";
	struct build_id id = elf_file_build_id(elf);
	size_t size = 0;
	const char *bytes = elf_rawfile(elf, &size);
	bool fits = search->id.size ? id.size == search->id.size && memcmp(id.bytes, search->id.bytes, id.size) == 0
				    : crc32_z(0, (const Bytef *)bytes, size) == search->checksum;
	return fits ? NULL : "is from another build";
}

static bool try_file(struct search *search, int fd, const char *path, bool is_expected)
{
	if (fd < 0)
		return false;
	Elf *elf = elf_file_map(fd);
	const char *fault = find_fault(search, elf);
	if (!fault && (search->is_shared || elf_file_has_dwarf(elf) || elf_file_section(elf, ".symtab"))) {
		// One that has only symbols is kept until a better one turns up.
		elf_end(search->found.elf);
		free(search->found.path);
		search->found = (struct debug_file){ .elf = elf, .path = xstrdup(path) };
		return true;
	}
	if (fault && is_expected && !search->problem)
		search->problem = xasprintf("%s %s", path, fault);
	elf_end(elf);
	return false;
}

static bool is_over(const struct search *search)
{
	return search->found.elf && (search->is_shared || elf_file_has_dwarf(search->found.elf));
}

PRINTF_LIKE(2) static void try_target(struct search *search, const char *format, ...)
{
	AUTO(drop_memory) char *path = FORMATTED(format);
	if (!is_over(search) && try_file(search, search->client->open_in_target(search->client, path), path, true))
		search->found.is_of_system = strstr(path, SYSTEM_FOLDER "/") == path;
}

static void try_folder(struct search *search, const char *name, bool is_expected)
{
	for (uint32_t i = 0; !is_over(search); i++) {
		int fd = -1;
		AUTO(drop_memory) char *path = search->client->open_in_folder(search->client, name, i, &fd);
		if (!path)
			return;
		try_file(search, fd, path, is_expected);
	}
}

static void try_build_id(struct search *search)
{
	if (search->id.size < 2)
		return;
	AUTO(buffer_deinit) struct buffer name = { 0 };
	for (size_t i = 1; i < search->id.size; i++)
		buffer_printf(&name, "%02x", search->id.bytes[i]);
	buffer_append_text(&name, ".debug");
	try_folder(search, buffer_text(&name), true);
	// In a symbol store and in debuginfod's cache, only the folder tells these apart.
	try_folder(search, "_.debug", false);
	try_folder(search, "debuginfo", false);
	try_target(search, SYSTEM_FOLDER "/.build-id/%02x/%s", search->id.bytes[0], buffer_text(&name));
}

static struct debug_file finish(struct search *search)
{
	if (!search->found.elf && search->problem)
		elf_complain(search->client, "%s. Pass the build's own debug file with --symbols DIR.",
			     search->problem);
	free(search->problem);
	return search->found;
}

struct debug_file elf_find_debug_file(struct elf_client *client, Elf *elf, const char *path)
{
	struct search search = { .client = client, .id = elf_file_build_id(elf) };
	const char *link = dwelf_elf_gnu_debuglink(elf, &search.checksum);
	const char *name = symbol_file_name(path);
	int folder_length = (int)(name - path);
	if (link) {
		try_folder(&search, link, true);
		try_target(&search, "%.*s%s", folder_length, path, link);
		try_target(&search, "%.*s.debug/%s", folder_length, path, link);
	}
	if (search.id.size) {
		// Without a link: a copy that was not stripped, or a debug file under one of the usual names.
		static const char *const suffixes[] = { "", ".debug", ".dbg" };
		for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++) {
			AUTO(drop_memory) char *guess = xasprintf("%s%s", name, suffixes[i]);
			try_folder(&search, guess, true);
		}
		try_build_id(&search);
	}
	if (link)
		try_target(&search, SYSTEM_FOLDER "%.*s%s", folder_length, path, link);
	return finish(&search);
}

struct debug_file elf_find_shared_dwarf(struct elf_client *client, const char *path, const char *link,
					struct build_id id)
{
	struct search search = { .client = client, .id = id, .is_shared = true };
	try_folder(&search, symbol_file_name(link), true);
	try_target(&search, "%.*s%s", *link == '/' ? 0 : (int)(symbol_file_name(path) - path), path, link);
	try_build_id(&search);
	return finish(&search);
}

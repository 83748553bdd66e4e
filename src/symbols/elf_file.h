// One ELF file, through libelf. Like all of elf_*, this runs only in the worker (native_worker.h). What is loaded there
// stays until the worker ends.
#pragma once

#include <gelf.h>

#include "base/common.h"

/** How the code in the worker reaches the outside. */
struct elf_client {
	/** A descriptor, or -1. */
	int (*open_in_target)(struct elf_client *client, const char *path);
	/** Opens the file at @index of those called @name in the user's folder. Gives its path to free(), or NULL. */
	char *(*open_in_folder)(struct elf_client *client, const char *name, uint32_t index, int *fd);
	/** The strings may be NULL. */
	void (*put_frame)(struct elf_client *client, const char *function, const char *source, uint32_t line);
	void (*put_problem)(struct elf_client *client, const char *sentence);
};

PRINTF_LIKE(2) void elf_complain(struct elf_client *client, const char *format, ...);

struct build_id {
	const uint8_t *bytes;
	size_t size; // 0 if there is none
};

/** Maps the file and closes @fd. NULL if that fails; the file need not be ELF. */
Elf *elf_file_map(int fd);

/** Whether it is ELF, and is not cut off before the end of its section headers. */
bool elf_file_is_whole(Elf *elf);

struct build_id elf_file_build_id(Elf *elf);

/** The section of that name, if the file holds its contents; or NULL. */
Elf_Scn *elf_file_section(Elf *elf, const char *name);

/** Never NULL. */
const char *elf_file_section_name(Elf *elf, const GElf_Shdr *header);

bool elf_file_has_dwarf(Elf *elf);

/** The address that the file's symbols use for the byte at @offset. */
bool elf_file_address_of(Elf *elf, uint64_t offset, uint64_t *ret);

/** The small ELF file of symbols that Fedora and its relatives pack into .gnu_debugdata; or NULL. */
Elf *elf_file_unpack_symbols(Elf *elf);

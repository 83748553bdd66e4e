// An ELF core file, from createdump, gcore or the kernel.
// A core often leaves out what was mapped from files. That is read from the files, where they can be found.
#pragma once

#include "base/file.h"
#include "process/file_root.h"
#include "process/image.h"
#include "process/mappings.h"

struct core_file {
	struct image image;
	struct mappings mappings; // of files only
	uint32_t pid;
	char command[17];
	int64_t written_at; // nanoseconds since 1970
	struct target_files files;
	struct text_vec missing;   // files that were wanted and are absent, or differ from what the core shows of them
	struct text_vec unchecked; // files that were used, are newer than the core, and could not be compared with it
	// Private:
	struct mapped_file file;
	uint64_t program_headers; // their address
	struct memory mapped_files;
	struct map judged; // by path: whether the file may be used
	const char *open_path;
	int open_file;
};

/** Whether the file starts like an ELF file of any kind. */
bool core_file_recognise(int fd);

/** Whether it is an ELF file, but no core. */
bool core_file_is_program(int fd);

/** The size of a core by its table of contents, for which its start will do. 0 for any other file. */
uint64_t core_file_stated_size(int fd);

/** @name is for messages. The core's files are looked for below @sysroot, if not NULL, and then on this machine. */
MUST_USE struct error *core_file_open(int fd, const char *name, int64_t written_at, const char *sysroot,
				      struct core_file **ret);
/** Accepts NULL. */
void core_file_destroy(struct core_file *core);

static inline void drop_core_file(struct core_file **core)
{
	core_file_destroy(*core);
}

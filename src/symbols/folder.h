// The user's symbols folder: its PDBs and assemblies by name, however deep they lie.
#pragma once

#include "base/error.h"
#include "base/string_pool.h"

struct symbol_folder {
	struct string_pool strings;
	struct text_vec paths; // by file name, whatever its case
};

enum symbol_files {
	SYMBOL_FILES_MANAGED,
	SYMBOL_FILES_ALL, // native debug files may have any name
};

/** @path may be NULL. If it cannot be read, that is added to @warnings; subfolders that cannot are just left out. */
void symbol_folder_init(struct symbol_folder *folder, const char *path, enum symbol_files files,
			struct text_vec *warnings);
void symbol_folder_deinit(struct symbol_folder *folder);

/** Appends the paths of the files called @name. A symbol store has them in lower case, so case is ignored. */
void symbol_folder_find(const struct symbol_folder *folder, const char *name, struct text_vec *paths);

/** What follows the last separator, of Linux or Windows. */
const char *symbol_file_name(const char *path);

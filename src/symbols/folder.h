// The user's symbols folder: its PDBs and assemblies by name, however deep they lie.
#pragma once

#include "base/error.h"
#include "base/string_pool.h"

struct symbol_folder {
	struct string_pool strings;
	struct text_vec paths; // by file name, whatever its case
};

/** Subfolders that cannot be read are left out. */
MUST_USE struct error *symbol_folder_init(struct symbol_folder *folder, const char *path);
/** The same with files of every name, since native debug files may have any. */
MUST_USE struct error *symbol_folder_init_all(struct symbol_folder *folder, const char *path);
void symbol_folder_deinit(struct symbol_folder *folder);

/** Appends the paths of the files called @name. A symbol store has them in lower case, so case is ignored. */
void symbol_folder_find(const struct symbol_folder *folder, const char *name, struct text_vec *paths);

/** What follows the last separator, of Linux or Windows. */
const char *symbol_file_name(const char *path);

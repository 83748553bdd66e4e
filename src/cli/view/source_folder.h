// The folder of --source, and the source files below it.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/vec.h"

struct source_folder {
	char *path; // absolute, without links; NULL until it is open
	int fd;
};

/** A NULL @path is the current folder. If that cannot be opened, no file will be found. */
MUST_USE struct error *source_folder_init(struct source_folder *folder, const char *path);
void source_folder_deinit(struct source_folder *folder);

/** Zeroed, it holds nothing. */
struct source_file {
	char *name;    // below the folder
	bool is_exact; // it is at the very path that was asked for
	struct text_vec lines;

	// Private:
	struct buffer text;
};

/**
 * Reads the file whose path below @folder is the longest end of @path, which may be one of Windows. No link and no ".."
 * leads out of the folder. Deinitialise @file whether or not this succeeds.
 */
MUST_USE struct error *source_file_read(struct source_file *file, const struct source_folder *folder, const char *path);
void source_file_deinit(struct source_file *file);

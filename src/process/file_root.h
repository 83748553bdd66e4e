// Opens files by the names that a target has for them. A root is a descriptor of the target's "/".
#pragma once

#include "base/common.h"

/** Stands for this machine's own root. */
#define FILE_ROOT_OWN (-1)

/**
 * Opens a regular file to read, or gives -1 and errno. Symbolic links cannot lead out of @root, and a device or pipe
 * that the target put at @path is never opened.
 */
int file_root_open(int root, const char *path);

/** An O_PATH descriptor of whatever is at @path below @root, or -1 and errno. */
int file_root_locate(int root, const char *path);

/** Where a target's files are. */
struct target_files {
	int root;
	bool also_own_root;  // for a core, whose root may hold only some of them
	const char *program; // the path of its main program, or NULL
};

/** A single-file app names what is in its bundle by no folder, or by the program's. Those are copied out. */
int target_files_open(const struct target_files *files, const char *path);

// Files: whole reads and writes, mappings, and scratch space.
#pragma once

#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/buffer.h"
#include "base/error.h"

/** Replaces @contents by the whole file, which may be in /proc. */
MUST_USE struct error *file_read_all(const char *path, struct buffer *contents);
MUST_USE struct error *file_read_all_at(int folder, const char *path, struct buffer *contents);

/** Reads until @size bytes, the end or a failure. Returns how many came. */
size_t file_read_at(int fd, void *data, size_t size, uint64_t offset);

/** Sets errno if it fails. */
MUST_USE bool file_write_at(int fd, const void *data, size_t size, uint64_t offset);

/** @name is for the message. */
MUST_USE struct error *file_write_all(int fd, const void *data, size_t size, const char *name);

/** Appends @size bytes of @from, starting at @offset, to @to. @name is for the message. */
MUST_USE struct error *file_copy_range(int from, uint64_t offset, uint64_t size, int to, const char *name);

/** Makes the folder @path and those above it, as `mkdir -p` does. */
MUST_USE struct error *folder_create(const char *path, mode_t mode);

/** Nanoseconds since 1970. */
int64_t file_modified_at(const struct stat *status);

/** Until the last copy of @fd is closed, file_is_being_written() says so to whoever else has opened the file. */
void file_mark_being_written(int fd);
bool file_is_being_written(int fd);

/** Whether the bytes of its files count as memory, as those of a tmpfs do. */
bool file_system_is_memory(const struct statfs *file_system);
/** Whether it is a regular file on such a one. */
bool file_is_in_memory(int fd);

struct mapped_file {
	const uint8_t *data; // NULL for an empty file
	size_t size;
};

/** Maps a regular file to read. The mapping outlives @fd. */
MUST_USE struct error *mapped_file_init(struct mapped_file *file, int fd, const char *name);
void mapped_file_deinit(struct mapped_file *file);

/** As open(). Where the file system has no O_TMPFILE it gets a name after all, and *@path is set to that. */
int file_create_unnamed(const char *folder, char **path);
/** For an O_TMPFILE. It replaces no file, and sets errno if it fails. */
bool file_give_name(int fd, int folder, const char *name);

/**
 * An empty file with no name, in the first of $TMPDIR, /var/tmp, /tmp and the current folder that is writable and on a
 * disk. A tmpfs will not do: its files count as memory.
 */
MUST_USE struct error *scratch_file_create(int *ret);

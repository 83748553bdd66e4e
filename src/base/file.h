// Files: whole reads and writes, mappings, scratch space, and output that appears only once it is complete.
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

/** @name is for the message. */
MUST_USE struct error *file_write_all(int fd, const void *data, size_t size, const char *name);

/** Appends @size bytes of @from, starting at @offset, to @to. @name is for the message. */
MUST_USE struct error *file_copy_range(int from, uint64_t offset, uint64_t size, int to, const char *name);

/** Makes the folder @path and those above it, as `mkdir -p` does. */
MUST_USE struct error *folder_create(const char *path, mode_t mode);

/** @stem with anything but letters, digits, dots and hyphens replaced, to free(). */
NEVER_NULL char *file_name_harmless(const char *stem);

/** "@stem-20261225-093000@extension" with @stem made harmless, and never the name of an existing file. */
NEVER_NULL char *file_name_for_now(const char *stem, const char *extension);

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

/**
 * An empty file with no name, in the first of $TMPDIR, /var/tmp, /tmp and the current folder that is writable and on a
 * disk. A tmpfs will not do: its files count as memory.
 */
MUST_USE struct error *scratch_file_create(int *ret);

/** Where heapwhy keeps what it can make again, to free(); NULL without a home. It may not exist yet. */
char *cache_folder(void);
/** From now on there is none: for a machine that heapwhy only visits. */
void cache_folder_forgo(void);

/** Output in the making. Until it is published, an older file of that name is untouched and a crash leaves nothing. */
struct output_file {
	int fd;               // open to read too, unless is_stream
	bool is_stream;       // standard output, a pipe or a device: written in place
	bool is_new;          // set it, and publishing fails with EEXIST instead of replacing a file
	bool is_diverted;     // a stream that becomes the file on another machine
	char *path;           // may be changed to another in the same folder until it is published
	char *temporary_path; // set only where the file system has no O_TMPFILE
};
#define OUTPUT_FILE_NONE ((struct output_file){ .fd = -1 })

/** A new file has mode 0600. @path "-" is standard output. */
MUST_USE struct error *output_file_init(struct output_file *output, const char *path);
/** Flushes the file to disk and gives it its name. */
MUST_USE struct error *output_file_publish(struct output_file *output);
void output_file_deinit(struct output_file *output);
/** By any name. */
bool output_file_is_standard_output(const struct output_file *output);

/**
 * From now on, output to exactly @path is a stream to @fd. Publishing it writes a byte to @notices: 0 for the first
 * path that was diverted, and so on.
 */
void output_file_divert(const char *path, int fd, int notices);
bool output_file_is_diverted(const char *path);

/** Whether the user can name it to another command afterwards. */
static inline bool output_file_can_reopen(const struct output_file *output)
{
	return !output->is_stream || (output->is_diverted && strcmp(output->path, "-") != 0);
}

// Output that appears only once it is complete.
#pragma once

#include "base/error.h"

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

// The files that a page shows. A request names one by its place, "2", or one of its snapshots, "2:3". It never gives a
// path.
#pragma once

#include "cli/command.h"

struct view_files {
	struct text_vec arguments; // each a SOURCE
	struct capture_options capture;
	const struct live *live; // the recording that is the last of them, or NULL
	const char *last_name;   // in place of that of the last file, or NULL
};

/** Adds @argument, which must outlive @files, if it is a file that can be read more than once. */
MUST_USE struct error *view_files_add(struct view_files *files, const char *argument);
void view_files_deinit(struct view_files *files);

/** The SOURCE that @reference stands for, to free(). */
MUST_USE struct error *view_files_resolve(const struct view_files *files, const char *reference, char **ret);

/** Appends text that changes whenever what the SOURCE @argument holds may have. */
void view_append_version(struct buffer *version, const char *argument);

/** What each file holds, for the route `sources`. */
void view_files_describe(const struct view_files *files, struct answer *answer);

// The names of files and folders.
#pragma once

#include "base/common.h"

/** The part of @path after its last slash. */
const char *path_file_name(const char *path);

/** The part before it, to free(). */
char *path_folder(const char *path);

/** @stem with anything but letters, digits, dots and hyphens replaced, to free(). */
NEVER_NULL char *file_name_harmless(const char *stem);

/** "@stem-20261225-093000@extension" with @stem made harmless, and never the name of an existing file. */
NEVER_NULL char *file_name_for_now(const char *stem, const char *extension);

/** Where heapwhy keeps what it can make again, to free(); NULL without a home. It may not exist yet. */
char *cache_folder(void);
/** From now on there is none: for a machine that heapwhy only visits. */
void cache_folder_forgo(void);

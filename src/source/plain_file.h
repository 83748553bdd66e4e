// Makes whatever a user names into a regular file that is not packed, since every reader needs to seek.
// docs/reference/limits.md says how much a file may unpack to.
#pragma once

#include "base/error.h"

#define PLAIN_FILE_STANDARD_INPUT "-"

/**
 * *@ret is to be read with pread() or mapped, and closed. A pipe is read to its end once, and any thread that opens it
 * again gets the same bytes. @modified_at may be NULL.
 */
MUST_USE struct error *plain_file_open(const char *name, int *ret, int64_t *modified_at);

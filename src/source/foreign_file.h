// Names the files that users bring and heapwhy does not read.
#pragma once

#include "base/error.h"

/** Its first member could pass for a recording whose start is damaged. */
bool foreign_file_is_tar(int fd);

/** Says what the file is, if that can be told, and what to do with it. */
NEVER_NULL struct error *foreign_file_error(int fd, const char *name);

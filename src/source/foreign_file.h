// Names the files that users bring and heapwhy does not read.
#pragma once

#include "base/error.h"

/** Says what the file is, if that can be told, and what to do with it. */
NEVER_NULL struct error *foreign_file_error(int fd, const char *name);

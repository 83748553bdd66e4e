// Files packed with gzip or zstd, as cores often are.
#pragma once

#include "base/error.h"

/**
 * If the regular file *@fd is packed, unpacks it to a scratch file, closes it and puts that in its place. Any other
 * file is left as it is. @name is for messages.
 */
MUST_USE struct error *compressed_unpack(int *fd, const char *name);

// Whatever takes much memory or time runs in a child of the watch, which the OOM killer takes first.
#pragma once

#include <sys/types.h>

#include "base/common.h"

/** As fork(). The child has the standard streams and the descriptors in @kept, and gets SIGTERM if the watch dies. */
pid_t watch_child_fork(const int *kept, size_t count);

/** Zeroed memory that later children share, for munmap(); or NULL. */
void *watch_child_share(size_t size);

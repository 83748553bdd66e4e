// heapwhy's own descriptors.
#pragma once

#include "base/common.h"

/** For a child that goes on without exec(), and would keep its parent's sockets open. Those below @first stay too. */
void descriptors_close_all_but(int first, const int *kept, size_t count);

/** Closes @first and all above it, by system calls alone. */
void descriptors_close_from(int first);

/** Raises the limit on their number as far as it may. */
void descriptors_allow_most(void);

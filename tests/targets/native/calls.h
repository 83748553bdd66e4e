#pragma once

#include <stddef.h>

void call_malloc_family(void);
void call_mmap_family(void);

/** Loads libimages.so unless it is loaded, and has it allocate @bytes unless that is 0. */
void call_plugin(size_t bytes);

// For functions that only prefetch. GCC takes them to have no effect, and drops calls that it has not inlined early.
#pragma once

#define PREFETCHER static inline __attribute__((always_inline))

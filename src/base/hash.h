// The one hash function: XXH3, 64 bits. Recordings store its results, so it can never change.
#pragma once

#include "base/common.h"

uint64_t hash_bytes(const void *data, size_t size);

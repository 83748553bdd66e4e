// Bits in an array of words that the caller owns.
#pragma once

#include "base/common.h"

static inline size_t bitset_words(size_t bits)
{
	return bits / 64 + 1;
}

static inline bool bitset_has(const uint64_t *set, size_t bit)
{
	return set[bit / 64] >> (bit % 64) & 1;
}

static inline void bitset_add(uint64_t *set, size_t bit)
{
	set[bit / 64] |= (uint64_t)1 << (bit % 64);
}

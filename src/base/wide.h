// Products of 128 bits, which the compiler has no type for on a 32-bit processor.
#pragma once

#include <stdint.h>

/** The upper half of @a times @b. */
static inline uint64_t wide_high(uint64_t a, uint64_t b)
{
#ifdef __SIZEOF_INT128__
	return (uint64_t)((unsigned __int128)a * b >> 64);
#else
	uint64_t a_low = (uint32_t)a, a_high = a >> 32, b_low = (uint32_t)b, b_high = b >> 32;
	uint64_t middle = a_high * b_low + (a_low * b_low >> 32);
	return a_high * b_high + (middle >> 32) + ((a_low * b_high + (uint32_t)middle) >> 32);
#endif
}

/** @value times @times over @over, rounded down; UINT64_MAX if it is more than that. */
static inline uint64_t wide_scale(uint64_t value, uint64_t times, uint64_t over)
{
	uint64_t high = wide_high(value, times), low = value * times;
	if (high >= over)
		return UINT64_MAX;
	if (!high)
		return low / over;
	// Long division, in which the quotient moves into `low` as the dividend moves out.
	for (unsigned bit = 0; bit < 64; bit++) {
		uint64_t carry = high >> 63;
		high = high << 1 | low >> 63;
		low <<= 1;
		if (carry || high >= over) {
			high -= over;
			low |= 1;
		}
	}
	return low;
}

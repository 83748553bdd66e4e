// Numbers made readable.
#pragma once

#include "base/common.h"

/** A temporary that lasts until the end of the statement: printf("%s", text_bytes(size).text). */
struct short_text {
	char text[32];
};

struct short_text text_count(uint64_t count);        // "1,234,567"
struct short_text text_bytes(uint64_t bytes);        // "812 B", "1.5 MiB"
struct short_text text_count_change(int64_t change); // "+1,200", "0"
struct short_text text_bytes_change(int64_t change); // "-1.5 MiB", "0 B"
struct short_text text_duration(int64_t duration);   // "85 ms", "1.5 s", "12 min"
struct short_text text_address(uint64_t address);    // "0x7f3a5c001b28"

/** "s" unless @count is 1. */
static inline const char *text_plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

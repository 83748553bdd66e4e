// Numbers as people type them. Each function tells whether all of @text was understood and the result fits.
#pragma once

#include "base/common.h"

bool units_parse_count(const char *text, uint64_t *ret);

/** "250ms", "30s", "1.5m", "1h30m", "2d", "30" (seconds), or "[[dd:]hh:]mm:ss". In nanoseconds. */
bool units_parse_duration(const char *text, int64_t *ret);

/** "4096", "512M", "1.5GiB", "2Gi". K, M, G and T are powers of 1024, however they are spelled. */
bool units_parse_size(const char *text, uint64_t *ret);

/** Hexadecimal, with or without "0x". */
bool units_parse_address(const char *text, uint64_t *ret);

// Columns of 32-bit numbers, rearranged so that a fast compressor does well: the lowest bytes of a run of numbers
// come first, then the next bytes, and high bytes that are zero throughout are left out.
#pragma once

#include "base/vec.h"
#include "formats/record.h"

/** Files store these numbers. */
enum column_coding {
	COLUMN_PLAIN,
	COLUMN_DELTA, // each number's distance from the one before
};

void column_write(struct record_writer *writer, const uint32_t *numbers, size_t count, enum column_coding coding);

/** Replaces @numbers by the next @count and returns them, unless it fails @r. */
const uint32_t *column_read(struct reader *r, size_t count, struct u32_vec *numbers);

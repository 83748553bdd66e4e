// A fuzz target for the recording reader.
//
// Checksums and compression would turn nearly every mutation away at the door, so an input that is no recording is
// taken as a list of bare chunks, which the target frames properly:
//
//	kind, version, flags, group, index, piece (a byte each), size (two bytes), the unpacked body
#pragma once

#include "base/buffer.h"

/** Replaces @recording by the framed form of the bare chunks in @data. */
void recording_fuzz_frame(const uint8_t *data, size_t size, struct buffer *recording);

/** Loads every snapshot and tick, and reads all of it. Returns how many snapshots and ticks with changes there were. */
size_t recording_fuzz(const uint8_t *data, size_t size);

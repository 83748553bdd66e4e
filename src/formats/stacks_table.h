// The frames and stacks of a profile, as bytes of a record. A table may go on where an earlier one stopped.
#pragma once

#include "formats/record.h"
#include "model/profile.h"

/** How many have been written. */
struct stacks_position {
	size_t frames, stacks;
};

/** Appends those from *@position on, and moves it to the end. */
void stacks_table_append(struct record_writer *writer, const struct profile *profile, struct stacks_position *position);

/** By the file's numbers, the profile's. They may differ, since a profile has each frame and stack once. */
struct stacks_numbering {
	struct u32_vec frames, stacks;
};

void stacks_table_read(struct reader *r, struct profile *profile, struct stacks_numbering *numbering);
void stacks_numbering_deinit(struct stacks_numbering *numbering);

/** Reads one of the file's numbers, and gives what @numbers has for it. */
uint32_t read_renumbered(struct reader *r, const struct u32_vec *numbers);

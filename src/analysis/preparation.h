// Fills the memo of a snapshot before questions need it, a step at a time, the most asked for first.
#pragma once

#include "model/snapshot.h"

extern const unsigned preparation_step_count;

/** The most that all steps and the prepared reference trees add to a memo, for each object. */
#define PREPARED_BYTES_PER_OBJECT 84

MUST_USE struct error *prepare_step(const struct snapshot *snapshot, unsigned step);

/** What comparing the two takes. */
MUST_USE struct error *prepare_comparison(const struct snapshot *before, const struct snapshot *after);

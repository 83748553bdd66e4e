// When memory that is no leak is worth a finding. Every process has some garbage, gaps and idle buffers.
#pragma once

#include "analysis/findings/inspection.h"

static inline const struct moment *inspection_now(const struct inspection *inspection)
{
	return &inspection->history->moments[inspection->history->count - 1];
}

/** Whether @bytes are a large part of the process, or of its limit. */
bool memory_matters(const struct inspection *inspection, uint64_t bytes);

/** The least that the running inspector's first note has been lately. What one snapshot alone shows may be passing. */
uint64_t lasting_note(const struct inspection *inspection);

/** That note in each snapshot that has a ledger. Without samples if the snapshots are no series. */
struct trend trend_of_note(const struct inspection *inspection);

/** Whether @trend has the shape of a leak, and has grown enough to show in a coarse measure. */
bool note_keeps_growing(const struct trend *trend);

/** Makes @finding a leak that grows by @trend. */
void finding_make_leak(struct finding *finding, const struct trend *trend);

/** Adds the sentence that says what part of the process and its limit the bytes of @finding are. */
void add_share_as_evidence(struct inspection *inspection, struct finding *finding);

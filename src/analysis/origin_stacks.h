// The stack that allocated a suspect's growth, from the origins of its objects.
#pragma once

#include "analysis/findings/finding.h"

/** How much each line had allocated of each holder's objects in the first snapshot. Zeroed, it is nothing. */
struct origin_baseline {
	struct string_pool functions;
	struct map ids;
	struct u64_vec bytes;
};

void origin_baseline_take(struct origin_baseline *baseline, const struct assigned_heap *heap);
void origin_baseline_deinit(struct origin_baseline *baseline);

/** Whether the objects of @holder are part of the growth of @suspect. */
bool suspect_grows_by(const struct growth *growth, const struct suspect *suspect, uint32_t holder);

/** A stack of the snapshot's origins, or STACK_NONE. Objects that are new since the baseline count first. */
uint32_t origin_stack_of(const struct evidence *evidence, const struct suspect *suspect);

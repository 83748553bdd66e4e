// How sure it is which objects are new, survived or are dead. For the fate of a process, see fate_text.h.
#pragma once

#include "analysis/survival.h"
#include "query/answer.h"

/** Where --only was not given. */
#define FATE_ANY FATE_COUNT

/**
 * Sets the JSON key `identity`, and unless that is "exact" also `estimated` and a warning. @types is as for
 * survival_count_doubtful().
 */
void object_fates_label(const struct survival *survival, const bool *types, struct answer *answer);

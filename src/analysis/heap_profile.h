// A heap as a stack profile, for flame graphs: each "stack" is a path from a root, folded as analysis/holders.h does,
// and costs the objects that hang at its end. Every live object counts once.
#pragma once

#include "model/profile.h"
#include "model/snapshot.h"

#define HEAP_PROFILE_PARTS PART_SLOTS

/** The profile has COST_LIVE_COUNT and COST_LIVE_BYTES. */
MUST_USE struct error *heap_profile_create(const struct snapshot *snapshot, struct profile **ret);

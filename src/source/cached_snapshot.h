// Loads a large snapshot of a recording so that the next command finds its graph and its trees in the user's cache.
#pragma once

#include "formats/recording.h"

/** Sets *@ret to NULL, without an error, if this snapshot is not one for the cache. */
MUST_USE struct error *cached_snapshot_load(const struct recording *recording, size_t index, unsigned parts,
					    struct snapshot **ret);

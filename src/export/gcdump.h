// Writes a snapshot as a .gcdump, the heap format of PerfView and dotnet-gcdump.
// It holds the live objects with their types, sizes, addresses and references, but no field names and no values.
// Roots become nodes of size 0: [.NET Roots], below it [static vars], below that [static var Shop.Customers].
#pragma once

#include "model/snapshot.h"

#define GCDUMP_PARTS PART_ADDRESSES

struct gcdump_totals {
	uint64_t objects, bytes;
	uint64_t shrunken_objects; // of 2 GiB or more, which the format can only show as just under that
};

/** Does not seek. @name is for messages. */
MUST_USE struct error *gcdump_write(const struct snapshot *snapshot, int fd, const char *name,
				    struct gcdump_totals *ret);

// Which types have reference trees that take long to work out.
#pragma once

#include "model/snapshot.h"

/**
 * The names of at most @most types whose cost is @least_cost or more, the costliest first. They belong to @snapshot.
 *
 * A type's cost is the references from and to its live objects. For one that retains much, such as a single cache, it
 * is that share of the heap's references, if those are more.
 */
MUST_USE struct error *find_costly_types(const struct snapshot *snapshot, uint64_t least_cost, size_t most,
					 struct text_vec *ret);

// Where the static fields of types lie: the part of statics that differs between runtimes.
#pragma once

#include "clr/heap.h"

/** The statics of one type, or its thread statics on one thread. */
struct static_base {
	uint64_t method_table;
	struct dac_type type;
	const struct dac_thread *thread; // or NULL
	uint32_t owner;                  // for the caller
	uint64_t address;                // what a field's offset is added to, or 0 if they were never allocated
};
DEFINE_VEC(static_base_vec, struct static_base);

/** Sets each `address`. It may be stale, so check that it points into an array before believing it. */
MUST_USE struct error *static_bases_locate(struct heap *heap, struct static_base_vec *bases);

// Which types refer to which, among the live objects, and by how many fields. Types of one name count as one.
// It lets a walk along references stop looking for what the heap does not have. Read-only once built.
#pragma once

#include "base/map.h"
#include "model/snapshot.h"

enum link_flag {
	LINK_TO_ANY = 1 << 0,
	LINK_CHAIN = 1 << 1,      // it refers to its own name, as in a linked list
	LINK_TO_CHAIN = 1 << 2,   // it refers to such a type
	LINK_FROM_CHAIN = 1 << 3, // such a type refers to it
};

struct type_links {
	struct memo_entry *loan;
	uint32_t *namesake;      // by type: the first one of its name
	uint8_t *flags;          // by type
	uint32_t *live_count;    // by namesake
	struct map field_counts; // by two namesakes
};

/** @live is from snapshot_mark_live(). @links may be deinitialised whether or not this succeeds. */
MUST_USE struct error *type_links_init(struct type_links *links, const struct snapshot *snapshot, const uint64_t *live);
void type_links_deinit(struct type_links *links);

/** How many fields, each a type and a holder_slot_of(), lead from objects named as @from to those named as @to. */
uint32_t type_links_count_fields(const struct type_links *links, uint32_t from, uint32_t to);

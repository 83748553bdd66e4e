// The references backwards, as sparse rows by node. Read-only once built.
#pragma once

#include "model/snapshot.h"

struct referrers {
	struct memo_entry *loan;
	uint32_t *start, *nodes;
};

/** @referrers may be deinitialised whether or not this succeeds. */
MUST_USE struct error *referrers_init(struct referrers *referrers, const struct snapshot *snapshot);
void referrers_deinit(struct referrers *referrers);

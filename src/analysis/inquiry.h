// Turns the growers of a history into suspects, of which one may have several holders.
#pragma once

#include "analysis/co_holders.h"
#include "analysis/history.h"

struct inquiry {
	struct growth growth;
	const struct census *last;
	struct suspect_vec suspects; // those that grew most first
	// Private:
	struct co_holder_vec co_holders;
	bool *is_reported; // by grower
};

/** @inquiry is zeroed, and @heap is the last of @history. @test and @explained are as for growth_find(). */
MUST_USE struct error *inquiry_init(struct inquiry *inquiry, struct history *history, const struct assigned_heap *heap,
				    enum growth_test test, const struct growth *explained);
void inquiry_deinit(struct inquiry *inquiry);

void inquiry_put_undecided_first(struct inquiry *inquiry);

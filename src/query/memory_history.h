// `memory` over the time of a recording: the ledger of each snapshot, or without snapshots the readings of each second.
#pragma once

#include "analysis/ledger.h"
#include "analysis/timeline.h"
#include "query/answer.h"

struct ledger_page {
	size_t number; // N of FILE:N
	int64_t taken_at;
	uint64_t resident, rows[LEDGER_ROW_COUNT];
	uint64_t container; // 0 if there is none
};
DEFINE_VEC(ledger_page_vec, struct ledger_page);

/** @snapshot needs LEDGER_PARTS and a memory map. */
MUST_USE struct error *ledger_pages_add(struct ledger_page_vec *pages, const struct snapshot *snapshot, size_t number);

/** The key `snapshots`, and a table for text and one for CSV. It takes two pages or more, the oldest first. */
MUST_USE struct error *query_ledger_pages(const struct ledger_page_vec *pages, struct answer *answer);

/** The whole answer for a recording without snapshots, which @source opens. */
MUST_USE struct error *query_memory_readings(const struct timeline *timeline, const char *source,
					     struct answer *answer);

// The sums of the mmap account by site, and how they have changed since the last tick. A zeroed ledger is ready.
#pragma once

#include "model/activity.h"
#include "process/pagemap.h"

struct ledger_row {
	uint32_t site;
	int64_t sums[MEASURE_COUNT], reported[MEASURE_COUNT];
	uint64_t peak_number; // that the two PEAK sums were saved for. Since any later peak, nothing has changed
	struct residency reading;
};
DEFINE_VEC(ledger_row_vec, struct ledger_row);

struct mapping_ledger {
	struct ledger_row_vec rows;
	struct map row_of_site;
	int64_t live, peak; // bytes of all rows: now, and at most in this tick
	uint64_t peak_number;
};

/** The index of the row for @site. */
uint32_t mapping_ledger_row(struct mapping_ledger *ledger, uint32_t site);

/** Changes what is live. What is added also counts as allocated. */
void mapping_ledger_change(struct mapping_ledger *ledger, uint32_t row, int64_t bytes, int64_t count);

/** Call it whenever the changes so far add up to a state that the process was in. */
void mapping_ledger_note_peak(struct mapping_ledger *ledger);

/** A reading clears each row's `reading`, adds to them, and then accepts them if all went well. */
void mapping_ledger_clear_readings(struct mapping_ledger *ledger);
void mapping_ledger_accept_readings(struct mapping_ledger *ledger, double share_of_real);

void mapping_ledger_report(struct mapping_ledger *ledger, struct site_change_vec *changes);

void mapping_ledger_deinit(struct mapping_ledger *ledger);

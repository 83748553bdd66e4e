#include "capture/recorder/mapping_ledger.h"

uint32_t mapping_ledger_row(struct mapping_ledger *ledger, uint32_t site)
{
	uint32_t *row = map_entry(&ledger->row_of_site, site);
	if (*row == MAP_ABSENT) {
		*row = (uint32_t)ledger->rows.count;
		ledger_row_vec_push(&ledger->rows, (struct ledger_row){ .site = site });
	}
	return *row;
}

static void save_peak(const struct mapping_ledger *ledger, struct ledger_row *row)
{
	if (row->peak_number == ledger->peak_number)
		return;
	row->peak_number = ledger->peak_number;
	row->sums[MEASURE_PEAK_BYTES] = row->sums[MEASURE_LIVE_BYTES];
	row->sums[MEASURE_PEAK_COUNT] = row->sums[MEASURE_LIVE_COUNT];
}

void mapping_ledger_change(struct mapping_ledger *ledger, uint32_t row, int64_t bytes, int64_t count)
{
	save_peak(ledger, &ledger->rows.items[row]);
	int64_t *sums = ledger->rows.items[row].sums;
	sums[MEASURE_LIVE_BYTES] += bytes;
	sums[MEASURE_LIVE_COUNT] += count * COUNT_ONE;
	sums[MEASURE_ALLOCATED_BYTES] += MAX(bytes, 0);
	sums[MEASURE_ALLOCATED_COUNT] += MAX(count, 0) * COUNT_ONE;
	ledger->live += bytes;
}

static void mark_peak(struct mapping_ledger *ledger)
{
	ledger->peak = ledger->live;
	ledger->peak_number++;
}

void mapping_ledger_note_peak(struct mapping_ledger *ledger)
{
	if (ledger->live > ledger->peak)
		mark_peak(ledger);
}

void mapping_ledger_clear_readings(struct mapping_ledger *ledger)
{
	VEC_FOR_EACH (row, &ledger->rows)
		row->reading = (struct residency){ 0 };
}

void mapping_ledger_accept_readings(struct mapping_ledger *ledger, double share_of_real)
{
	// Each row gets whole pages, and what is left over goes on to the next.
	uint64_t doubtful = 0, given = 0;
	VEC_FOR_EACH (row, &ledger->rows) {
		doubtful += row->reading.doubtful;
		uint64_t real =
			align_down((uint64_t)((double)doubtful * share_of_real), (uint64_t)getpagesize()) - given;
		given += real;
		row->sums[MEASURE_PRIVATE_DIRTY] = (int64_t)row->reading.private_dirty;
		row->sums[MEASURE_PRIVATE_CLEAN] = (int64_t)row->reading.private_clean;
		row->sums[MEASURE_SHARED] = (int64_t)(row->reading.shared + real);
	}
}

void mapping_ledger_report(struct mapping_ledger *ledger, struct site_change_vec *changes)
{
	VEC_FOR_EACH (row, &ledger->rows) {
		save_peak(ledger, row);
		row->reported[MEASURE_PEAK_BYTES] = row->sums[MEASURE_LIVE_BYTES];
		row->reported[MEASURE_PEAK_COUNT] = row->sums[MEASURE_LIVE_COUNT];
		struct site_change change = { .site = row->site };
		bool any = false;
		for (size_t i = 0; i < MEASURE_COUNT; i++) {
			change.values[i] = row->sums[i] - row->reported[i];
			row->reported[i] = row->sums[i];
			any |= change.values[i] != 0;
		}
		if (any)
			site_change_vec_push(changes, change);
	}
	mark_peak(ledger);
}

void mapping_ledger_deinit(struct mapping_ledger *ledger)
{
	ledger_row_vec_deinit(&ledger->rows);
	map_deinit(&ledger->row_of_site);
}

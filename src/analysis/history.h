// What a diagnosis keeps of each snapshot of a process, so that only one need be loaded at a time.
#pragma once

#include "analysis/findings/inspectors.h"
#include "analysis/ledger.h"
#include "analysis/origin_stacks.h"

/** The totals of one snapshot. */
struct moment {
	int64_t taken_at, pause; // the pause is that of all its stops
	uint32_t stop_count;
	uint32_t thread_count; // of those that have roots
	uint64_t live_bytes, dead_bytes, resident_bytes, limit_bytes;
	enum snapshot_mode mode;
	bool is_unsound; // many of its references lead nowhere
	unsigned has;    // which of the needs of inspectors it met

	// Zero without a memory map.
	uint64_t rows[LEDGER_ROW_COUNT];
	uint64_t container_used, charges[CHARGE_COUNT];
	struct gc_limit gc_limit;
	uint64_t machine_total, machine_available, descriptors, descriptor_limit;

	uint64_t notes[INSPECTOR_COUNT + 1][INSPECTOR_NOTES];
};

/** A number at each snapshot. */
struct count_series {
	unsigned count;
	uint64_t counts[TREND_MOST_SAMPLES];
};
DEFINE_VEC(count_series_vec, struct count_series);

/** What is kept of the snapshots so far. A zeroed history is empty and ready. */
struct history {
	struct holder_tree tree;
	struct sample samples[TREND_MOST_SAMPLES];
	struct moment moments[TREND_MOST_SAMPLES];
	unsigned count;
	struct process_identity process; // of the last snapshot
	bool mixes_processes, is_out_of_order;
	bool some_have_fields, some_lack_fields;
	struct origin_baseline baseline;
	struct string_pool counted_names; // see counting.h
	struct count_series_vec counted;  // by the id of the name
	struct string_pool strings;
};

/** Assigns the objects of @heap and adds its sample and moment. Fills the zeroed @ledger, if it has a memory map. */
MUST_USE struct error *history_take_sample(struct history *history, struct assigned_heap *heap, struct ledger *ledger);

/** The time from the first snapshot to the last, or 0 if it is not known. */
int64_t history_window(const struct history *history);

void history_deinit(struct history *history);

// Writes the ticks of an activity, each with what it newly refers to. For one thread at a time.
//
// Changes mean nothing without all before them. So now and then a tick restates every site and its totals, and a reader
// that has lost something goes on from there.
#pragma once

#include "formats/activity_tables.h"

/** A zeroed writer is ready. */
struct activity_writer {
	const struct activity *activity; // of the last tick; only ever compared
	uint32_t pid;
	bool must_restate; // set it, and the next tick needs none before it
	struct record_writer record;

	// Private:
	uint64_t group;
	int64_t started_at, time;
	uint32_t next_tick, restated_at;
	struct buffer details; // as last written
	struct sites_position position;
	struct site_change_vec totals;
	int64_t held[ACCOUNT_COUNT];
	uint64_t site_bytes, change_bytes; // unpacked, since it last restated
};

/** Whether the last tick was of @activity. */
bool activity_writer_follows(const struct activity_writer *writer, const struct activity *activity);

MUST_USE struct error *activity_writer_put(struct activity_writer *writer, struct chunk_output *output,
					   const struct activity *activity, const struct tick *tick);
void activity_writer_deinit(struct activity_writer *writer);

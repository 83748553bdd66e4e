// The records of an activity, as bytes. Each table's two directions stand side by side; a reader's `failed` is the
// verdict.
#pragma once

#include "formats/stacks_table.h"
#include "model/activity.h"

/** In a tick's record: a record of @kind comes before it. */
#define TICK_HAS(kind) (1u << ((kind)-CHUNK_ACTIVITY))

/** By the file's numbers, the activity's. */
struct activity_numbering {
	struct stacks_numbering stacks;
	struct u32_vec sites, series;
};

void activity_numbering_deinit(struct activity_numbering *numbering);

/** The process, the facts of the accounts, the series and the warnings. Reading updates @activity. */
void activity_tables_append_details(struct buffer *bytes, const struct activity *activity);
void activity_tables_read_details(struct reader *r, struct activity *activity, struct activity_numbering *numbering);

/** How many have been written. */
struct sites_position {
	struct stacks_position stacks;
	size_t sites;
};

/** Appends the frames, stacks and sites from *@position on, and moves it to the end. */
void activity_tables_append_sites(struct record_writer *writer, const struct activity *activity,
				  struct sites_position *position);
void activity_tables_read_sites(struct reader *r, struct activity *activity, struct activity_numbering *numbering);

/** Those that are all zero are left out. Reading replaces @changes. */
void activity_tables_append_changes(struct record_writer *writer, const struct site_change_vec *changes);
void activity_tables_read_changes(struct reader *r, const struct activity_numbering *numbering,
				  struct site_change_vec *changes);

/** All of a tick but its changes. Reading leaves out the readings of series that are not known. */
void activity_tables_append_tick(struct buffer *bytes, const struct tick *tick, const int64_t held[ACCOUNT_COUNT]);
void activity_tables_read_tick(struct reader *r, struct activity *activity, const struct activity_numbering *numbering,
			       struct tick *tick);

/** The nanoseconds of an activity. There is room to add and subtract a few. */
int64_t activity_tables_read_time(struct reader *r);

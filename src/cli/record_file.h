// The file or pipe that a recording goes to. A file gets its name as soon as it is readable, and is appended to from
// then on. Under a size limit it is a series of segments, and is now and then replaced by a copy without the oldest.
#pragma once

#include "model/activity.h"
#include "model/block.h"

struct record_file;

/** @path NULL is a name from the process and the time. @max_size 0 is no limit. */
MUST_USE struct error *record_file_open(const char *path, uint64_t max_size, struct record_file **ret);
/** Accepts NULL. */
void record_file_destroy(struct record_file *file);

/** For the recorder's thread. */
struct tick_sink *record_file_ticks(struct record_file *file);

/** Chooses the name, if none was given. */
void record_file_name_after(struct record_file *file, const char *process_name, pid_t pid);

/** Gives the sink for one snapshot. */
MUST_USE struct error *record_file_begin_snapshot(struct record_file *file, struct block_sink **ret);
/** Stores the snapshot if it @is_whole, and else gives it up. Fails only if the recording cannot go on. */
MUST_USE struct error *record_file_end_snapshot(struct record_file *file, bool is_whole);

/** Gives the file its name, and keeps it within its size. Call it often, from the first tick to after the last. */
MUST_USE struct error *record_file_tend(struct record_file *file);

/** Flushes it to the disk. */
MUST_USE struct error *record_file_finish(struct record_file *file);

struct record_file_facts {
	const char *path;  // until the next record_file_tend()
	const char *label; // for people: the path, or "standard output"
	bool is_stream;
	bool can_reopen;         // also a stream that --via makes a file of
	bool is_in_memory;       // on a tmpfs
	bool is_standard_output; // by any name
	bool is_readable;        // it has its name, and something in it
	bool is_full;            // a stream that has reached its size
	bool has_dropped;
	uint64_t size;
	size_t snapshot_count; // of those that it still holds
	size_t oversize_count; // snapshots that were dropped since each alone was above the limit
};

struct record_file_facts record_file_facts(const struct record_file *file);

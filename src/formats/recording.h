// Reads a recording (docs/recording-format.md). No byte of it is trusted, and damage costs only what it touches.
#pragma once

#include "model/activity.h"
#include "model/block.h"
#include "model/fate.h"

struct recording;

/** Judges by content alone. Nothing here moves a descriptor's position. */
bool recording_recognise(int fd);

/** Fails if the regular file has neither a snapshot nor a tick. Keeps its own copies of @fd and @name. */
MUST_USE struct error *recording_open(int fd, const char *name, struct recording **ret);
/** Accepts NULL. */
void recording_destroy(struct recording *recording);

static inline void drop_recording(struct recording **recording)
{
	recording_destroy(*recording);
}

/** Those that were committed and are still whole. */
size_t recording_snapshot_count(const struct recording *recording);
/** Whether a later one than those is incomplete, or may have been where the file is cut short or damaged. */
bool recording_lost_last_snapshot(const struct recording *recording);

/**
 * Sends the graph of snapshot @index, from 0, to @sink, reading only the parts that it wants. What the recording has
 * lost to damage is added to the snapshot's warnings. As with any producer, the contents of blocks are for the sink to
 * check.
 */
MUST_USE struct error *recording_send(const struct recording *recording, size_t index, struct block_sink *sink,
				      struct snapshot **ret);

/** Snapshot @index with its process, time and totals, and nothing else. That takes no time. */
MUST_USE struct error *recording_load_facts(const struct recording *recording, size_t index, struct snapshot **ret);

/** The same with its tables and the @parts that are tables too. Its graph has a size and parts, but no arrays. */
MUST_USE struct error *recording_load_tables(const struct recording *recording, size_t index, unsigned parts,
					     struct snapshot **ret);

/**
 * PART_SLOTS or PART_ADDRESSES alone, in a big array that the caller owns, for a graph that an earlier load has found
 * to have these @count @blocks.
 */
MUST_USE struct error *recording_load_column(const struct recording *recording, size_t index, enum graph_part part,
					     const struct block_size *blocks, size_t count, uint32_t **ret);

/** A hash of the checksums of all chunks of snapshot @index, which must be there. */
uint64_t recording_fingerprint(const struct recording *recording, size_t index);

bool recording_has_activity(const struct recording *recording);

/**
 * Gives the ticks of the last process to @sink, one at a time. Unless it is @with_changes, they have none, and the
 * activity has no sites. What is lost to damage is among the warnings of *@ret, the activity that the sink saw.
 */
MUST_USE struct error *recording_read_activity(const struct recording *recording, bool with_changes,
					       struct tick_sink *sink, struct activity **ret);

/** How its last process ended, by reading all of its ticks. Zeroed, if it has none that can be read. */
struct fate recording_read_fate(const struct recording *recording);

/** Checks every checksum of a file that was just written, without unpacking it. Any damage is an error. */
MUST_USE struct error *recording_verify(int fd, const char *name);

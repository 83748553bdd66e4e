// Writes a recording (docs/recording-format.md). It never seeks, so the output may be a pipe.
//
//	AUTO(drop_recording_writer) struct recording_writer *writer = recording_writer_create(fd, name);
//	TRY(source_send(source, index, recording_writer_sink(writer), &snapshot));
//	TRY(recording_writer_commit(writer));
//
// Sending and committing may be repeated, for more snapshots in the same recording. All of that is for one thread;
// another may give ticks meanwhile.
#pragma once

#include "model/activity.h"
#include "model/block.h"

struct recording_writer;

/** Writes nothing yet. @fd stays the caller's and must outlive the writer. @name is for messages. */
NEVER_NULL struct recording_writer *recording_writer_create(int fd, const char *name);
/** Accepts NULL. */
void recording_writer_destroy(struct recording_writer *writer);

static inline void drop_recording_writer(struct recording_writer **writer)
{
	recording_writer_destroy(*writer);
}

/** It wants PART_ALL, and never waits for an earlier block. */
struct block_sink *recording_writer_sink(struct recording_writer *writer);

/** Writes the rest of the snapshot that the sink was given, which must still exist. Only now does it count. */
MUST_USE struct error *recording_writer_commit(struct recording_writer *writer);

/**
 * Gives up a snapshot that was begun and not committed, if there is one, so that readers do not report its loss.
 * Fails if any write so far has, which tells a full disk from a snapshot that could not be taken.
 */
MUST_USE struct error *recording_writer_abandon(struct recording_writer *writer);

/** Each tick is written at once. The tick of another activity starts a new segment. */
struct tick_sink *recording_writer_ticks(struct recording_writer *writer);

/**
 * What is written from now on goes to @fd, which may be the one so far, and is a recording by itself: what came before
 * may be dropped. *@start is the size until now. Call it between snapshots, from their thread.
 */
MUST_USE struct error *recording_writer_begin_segment(struct recording_writer *writer, int fd, uint64_t *start);

/** The bytes written so far, to all descriptors. For any thread. */
uint64_t recording_writer_size(const struct recording_writer *writer);

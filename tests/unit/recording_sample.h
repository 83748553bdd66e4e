// A small snapshot that uses every feature of the recording format, and helpers to store, load and compare it.
#pragma once

#include "base/buffer.h"
#include "formats/recording.h"
#include "formats/recording_writer.h"
#include "synthetic.h"

/** Without a graph: recording_sample_send() has that. */
struct snapshot *recording_sample_create(void);

/** Calls begin(), then puts the blocks, last first. */
void recording_sample_send(struct snapshot *sample, struct block_sink *sink);

/** Appends a recording of @count samples, whose pauses are 1, 2, 3 ... ms. */
void recording_sample_write(size_t count, struct buffer *bytes);

/** A file in memory. */
int memory_file_create(const void *data, size_t size);
void memory_file_read(int fd, struct buffer *bytes);

MUST_USE struct error *recording_load(const struct recording *recording, size_t index, unsigned parts,
				      struct snapshot **ret);

/** Every member of a snapshot and of its graph, as text to free(). */
char *snapshot_spell_out(const struct snapshot *snapshot);

/** Fails the test unless there is an error whose message contains @text and that has a hint. Frees it. */
void assert_error_says(struct error *error, enum error_kind kind, const char *text);

// Copies a runtime's stream to a file block by block, and merges events of our own into it. They get a capture thread
// and metadata ids that no runtime uses, and are placed so that the format's promises about time order still hold.
#pragma once

#include "eventpipe/nettrace_fields.h"

struct nettrace_writer;

/** Writes to @fd without seeking, and does not close it. @name is for messages. */
NEVER_NULL struct nettrace_writer *nettrace_writer_create(int fd, const char *name);
/** Accepts NULL. */
void nettrace_writer_destroy(struct nettrace_writer *writer);

static inline void drop_nettrace_writer(struct nettrace_writer **writer)
{
	nettrace_writer_destroy(*writer);
}

/** Call it from a sink's `block` function. The end mark is left for nettrace_writer_finish(). */
MUST_USE struct error *nettrace_writer_copy(struct nettrace_writer *writer, const struct nettrace_block *block);

/** Declares a kind of our own, whose fields are numbers, GUIDs or strings. Gives its handle. */
uint32_t nettrace_writer_define(struct nettrace_writer *writer, const struct nettrace_kind *kind);

/**
 * Queues an event about @thread. @ticks must not fall from call to call. On Linux a runtime's ticks are clock_now() in
 * its time namespace. Only a stream of version 4 or 5, which is what sessions ask for, takes added events.
 */
void nettrace_writer_add(struct nettrace_writer *writer, uint32_t handle, uint64_t thread, int64_t ticks,
			 const void *payload, size_t size);

/** Writes what is still queued, and the end mark: also after a stream that was cut off, so that any reader opens it. */
MUST_USE struct error *nettrace_writer_finish(struct nettrace_writer *writer);

uint64_t nettrace_writer_bytes(const struct nettrace_writer *writer);

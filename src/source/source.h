// Opens a SOURCE argument (a live process, a core, a recording, a trace) and gives what it holds.
#pragma once

#include "capture/options.h"
#include "eventpipe/nettrace.h"
#include "model/block.h"

struct recording;
struct source;

/** Sets the memory budget and the thread count from heapwhy's own cgroup. main() calls it once. */
void source_fit_to_machine(void);

/** @argument is a file, FILE:N, a pid, a process name or a container id; NULL is the only .NET process. */
MUST_USE struct error *source_open(const char *argument, const struct capture_options *options, struct source **ret);
/** Accepts NULL. */
void source_destroy(struct source *source);

static inline void drop_source(struct source **source)
{
	source_destroy(*source);
}

/** An argument that opens this source again, for commands that we suggest: the pid, or the file as it was given. */
const char *source_argument(const struct source *source);

bool source_is_live(const struct source *source);

/** Whether @path is the very file that it reads. */
bool source_is_file_at(const struct source *source, const char *path);

/** All of a recording's, which may be 0; or 1 for FILE:N, a core or a live process. */
size_t source_snapshot_count(const struct source *source);

#define SOURCE_LAST SIZE_MAX

/** Snapshot @index, from 0, with the graph_parts in @parts. A live process gives a fresh one at each call. */
MUST_USE struct error *source_load(struct source *source, size_t index, unsigned parts, struct snapshot **ret);

/** The last one, or that of FILE:N, through the cache of cached_snapshot.h. */
MUST_USE struct error *source_load_for_questions(struct source *source, unsigned parts, struct snapshot **ret);

/** As source_load(), but the graph goes to @sink. */
MUST_USE struct error *source_send(struct source *source, size_t index, struct block_sink *sink, struct snapshot **ret);

/** Whether it is FILE:N. */
bool source_names_snapshot(const struct source *source);

/** Of a recording only: snapshot @index with its process, time and totals, and nothing else. */
MUST_USE struct error *source_load_facts(struct source *source, size_t index, struct snapshot **ret);

/** NULL if it is anything else. See also activity_source.h. */
const struct recording *source_recording(const struct source *source);

/** Whether it is a .nettrace. */
bool source_is_trace(const struct source *source);
bool source_is_core(const struct source *source);
/** Those that it was opened with. A change counts from the next load on. */
struct capture_options *source_options(struct source *source);

/** Reads a .nettrace from its start, any number of times. Any other source fails, saying that it has no events. */
MUST_USE struct error *source_read_trace(struct source *source, const struct nettrace_sink *sink,
					 struct nettrace_summary *summary);

// The recordings that `watch` keeps of one target: that of the present process, within half of the size, and in the
// other half those of earlier ones, above all of those that ran out of memory.
//
// In a folder, each process has a file. With one named file, that holds the present process until one is killed; later
// ones go to a second file beside it, which takes its place when that process too is killed.
// A fleet counts as one target, whatever the names of its programs. Its files have an ending of their own.
#pragma once

#include "model/fate.h"
#include "process/process.h"

/** How much a recording is worth keeping. */
enum worth {
	WORTH_LITTLE, // the process ended in good order, or outlived it
	WORTH_SOME,   // it was killed or failed, or that is not known
	WORTH_MOST,   // it ran out of memory
};

/** The caller sets the first three, and after watch_store_prepare() the fourth. */
struct watch_store {
	const char *folder, *file; // one of them is NULL
	bool is_of_fleet;
	uint64_t max_size;
	bool is_in_memory;
	enum worth worth_of_file;
	pid_t unfinished; // the process that has outlived the recording in `file`, or 0
};

/** Makes the folder or looks into the file, and checks that it can be written to. */
MUST_USE struct error *watch_store_prepare(struct watch_store *store);

static inline uint64_t watch_store_file_size(const struct watch_store *store)
{
	return store->max_size / 2;
}

/** Where to record @process, to free(). In a folder, an empty file holds the name meanwhile. */
NEVER_NULL char *watch_store_path_for(struct watch_store *store, const struct process *process);
/** Nothing was recorded to that @path. */
void watch_store_release(const struct watch_store *store, const char *path);

/** Removes ended recordings of programs called @name, also an earlier watch's, to fit the share of so many @targets. */
void watch_store_make_room(const struct watch_store *store, const char *name, size_t targets);

/** The recording at *@path is complete. That may be replaced by its new name. */
void watch_store_keep(struct watch_store *store, pid_t pid, char **path, const struct fate *fate);

/** By reading all of its ticks. Zeroed, if it is no such recording. */
struct fate watch_store_read_fate(const char *path);

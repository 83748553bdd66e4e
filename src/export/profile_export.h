// Stack profiles in the formats of other tools. Each writer is in a file of its own.
#pragma once

#include "base/buffer.h"
#include "model/profile.h"

struct profile_export {
	const struct profile *profile;
	enum cost cost; // the one to write, or to show first where a format holds them all
	int fd;
	const char *name; // of the file
	struct buffer out;
	// For pprof, or NULL. A sample's thread is then an index into these, each of which has keys and values in turn.
	const struct text_vec *label_sets;
};

void profile_export_deinit(struct profile_export *export);

typedef struct error *profile_writer(struct profile_export *export);

/** All costs, with lines, and threads as labels. For `go tool pprof`, Pyroscope and Parca. */
MUST_USE struct error *pprof_write(struct profile_export *export);
/** A line for each stack: "outer;inner 123". Times are microseconds. For flamegraph.pl and its kin. */
MUST_USE struct error *folded_write(struct profile_export *export);
/** Weighed stacks: of all threads together, then of each. */
MUST_USE struct error *speedscope_write(struct profile_export *export);

// These two show what each thread did when, laid out as dotnet-trace does.
MUST_USE struct error *speedscope_write_timeline(struct profile_export *export);
MUST_USE struct error *chromium_write(struct profile_export *export);

// For the writers.

/** Writes `out` to the file and empties it, if it has grown large or if @last. */
MUST_USE struct error *profile_export_flush(struct profile_export *export, bool last);

/** The index after the last sample of the thread that sample @first belongs to. */
size_t profile_thread_end(const struct profile *profile, size_t first);

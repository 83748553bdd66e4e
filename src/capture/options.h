// What the user can choose about a capture. Zeroed options are the defaults.
#pragma once

#include "base/common.h"

enum capture_mode {
	CAPTURE_AUTO,
	CAPTURE_COPY,
	CAPTURE_STREAM,
	CAPTURE_DUMP,
	CAPTURE_EVENTS,
};

struct capture_options {
	enum capture_mode mode;
	int64_t max_pause; // nanoseconds; 0 is 5 s
	bool redact;
	bool no_agent;            // it is not loaded, for a recording or to get past Yama
	bool files_only;          // a SOURCE never means a process
	bool output_is_memory;    // the sink writes to a tmpfs
	bool threads_only;        // copy no heap: the snapshot has threads and frames, and an empty graph
	bool needs_dac;           // the question is of threads or residency, so heap events cannot stand in
	bool is_unattended;       // `auto` never forces a GC
	const char *symbols;      // a folder with PDBs, or NULL
	const char *sysroot;      // where a core's files are, or NULL for this machine's root
	const char *dac;          // or NULL for the one beside the target's runtime
	struct object_tags *tags; // a recorder's, or NULL
};

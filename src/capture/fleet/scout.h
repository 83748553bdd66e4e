// Notices the .NET processes that start on a machine, at a cost that a node with thousands of processes can bear.
//
// Only a memory map tells a .NET process, and that is slow to read. So a look lists /proc, and reads the map of a
// process only if it has several threads, and is new or has changed their number, as a script does when it becomes the
// app.
#pragma once

#include "process/process.h"

struct scouted {
	uint64_t pid, inode; // of its folder, which tells it from an earlier process of that pid
	int64_t first_seen, next_look;
	uint64_t threads;
	bool is_reported, is_hidden;
};
DEFINE_VEC(scouted_vec, struct scouted);
DEFINE_VEC(process_vec, struct process *);

/** A zeroed scout has seen nothing. */
struct scout {
	size_t hidden; // .NET processes that we may not look at
	// Private:
	struct scouted_vec known; // by pid
};

/** Appends those that have started their runtime since the last call. The caller owns them. One may come again. */
void scout_look(struct scout *scout, struct process_vec *found);

void scout_deinit(struct scout *scout);

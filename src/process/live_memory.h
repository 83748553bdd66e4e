// Reads the memory of a running process without making it any larger.
// Reading a mapped page that the process has not touched would fault it in, with its neighbours, and add megabytes of
// metadata to the target's resident set. So such pages are read from their file instead.
#pragma once

#include <sys/uio.h>

#include "process/memory.h"
#include "process/process.h"

struct live_memory {
	struct memory memory;
	// Private:
	const struct process *process;
	int mem, pagemap;
	bool has_vm_readv;
	uint64_t open_id; // of the last file that was wanted, by its path and inode
	int open_file;
};
#define LIVE_MEMORY_NONE ((struct live_memory){ .mem = -1, .pagemap = -1, .open_file = -1 })

/** @process must outlive @memory. */
MUST_USE struct error *live_memory_init(struct live_memory *memory, const struct process *process);
void live_memory_deinit(struct live_memory *memory);

/**
 * The fast way, which any number of threads may use at once. Copies @ranges of the process, at most IOV_MAX, one after
 * another to @data, and returns how many bytes came before the first unreadable page.
 */
size_t live_memory_gather(const struct live_memory *memory, const struct iovec *ranges, size_t count, void *data);

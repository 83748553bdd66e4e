// How long each thread of a process has run, read again and again from /proc.
#pragma once

#include "process/process.h"

struct thread_clock {
	uint32_t id, inner_id; // as we number it, and as the process does
	uint64_t cpu;          // nanoseconds since it began
	char name[16];
	uint64_t named_at; // its `cpu` when the name was last read

	// Of the last reading:
	uint64_t cpu_change;
	bool is_renamed;
};
DEFINE_VEC(thread_clock_vec, struct thread_clock);

/** Start with { .process = process }. */
struct thread_clocks {
	const struct process *process;
	struct thread_clock_vec threads; // those alive at the last reading, by id
};

/** Reads all threads. One that is new changes from zero. */
void thread_clocks_read(struct thread_clocks *clocks);
void thread_clocks_deinit(struct thread_clocks *clocks);

/** What to add to clock_now() to get the process's own monotonic clock, which a time namespace may shift. */
int64_t process_clock_offset(const struct process *process);

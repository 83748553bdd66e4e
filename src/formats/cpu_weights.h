// From the runtime's samples, which count sleeping threads like busy ones, to CPU time.
//
// A *run* is a time in which a thread's stack stayed the same. A *window* is a time for which the kernel told how long
// the thread ran. Each window's CPU time is shared among the runs in it, by their lengths and by how busy each keeps a
// thread: managed code fully, a known wait hardly, and other native code as much as all windows together suggest.
// If a thread ran in a gap after a sample of a wait, it was not in that wait, and no sample tells where it was.
// Without windows, a run is taken to be all CPU time or none.
#pragma once

#include "model/profile.h"

struct stack_run {
	int64_t start, end;
	uint32_t stack;
	bool in_native_code;
};
DEFINE_VEC(stack_run_vec, struct stack_run);

struct cpu_window {
	int64_t start, end;
	uint64_t cpu;
};
DEFINE_VEC(cpu_window_vec, struct cpu_window);

/** A time in which the sampler was overdue, as it is while it fails to stop a thread. */
struct sample_gap {
	int64_t start, end;
};
DEFINE_VEC(sample_gap_vec, struct sample_gap);

/** All lists are in order of time, and their items are not empty and do not overlap. */
struct thread_history {
	struct profile_thread identity;
	struct stack_run_vec runs; // with the profile's stacks
	struct cpu_window_vec windows;
	struct sample_gap_vec gaps; // within runs in native code
};

/** Adds the threads, and samples of CPU time and wall time. Windows are used unless `cpu_is_estimated`. */
void cpu_weights_apply(struct profile *profile, const struct thread_history *const *threads, size_t count,
		       unsigned runtime_major);

// A profile as calls that begin and end on each thread, for the formats that show time.
//
// Names are dotnet-trace's: "Assembly!Type.Method(parameters)" below a frame for the process and one for the thread,
// and innermost CPU_TIME for managed code or UNMANAGED_CODE_TIME for native code and waits.
#pragma once

#include "model/profile.h"

struct logged_call {
	uint32_t caller; // or STACK_NONE
	uint32_t name;   // an id in `names`
	const char *assembly;
};
DEFINE_VEC(logged_call_vec, struct logged_call);

struct call_step {
	int64_t time;
	uint32_t call;
	bool begins;
};
DEFINE_VEC(call_step_vec, struct call_step);

struct call_log {
	const struct profile *profile;
	bool bare_names; // without "Assembly!", for a format that has another place for it
	struct string_pool names;
	struct logged_call_vec calls; // of all threads so far

	// Of the thread at hand.
	const struct profile_thread *thread;
	struct call_step_vec steps; // never empty

	// Private:
	size_t next_sample;
	struct map call_ids, frame_names;
	struct u32_vec open, frames;
};

/** Start with { .profile = profile }. Goes on to the next thread that has stacks, or tells that there is none. */
bool call_log_next_thread(struct call_log *log);
void call_log_deinit(struct call_log *log);

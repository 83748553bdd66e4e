// The list of inspectors, in the order in which they run. NAME is a `const struct inspector NAME_inspector`.
#pragma once

// clang-format off
#define FOR_EACH_INSPECTOR(X) \
	X(blocked_finalizer) \
	X(stuck_load_context) \
	X(thread_growth) \
	X(descriptors) \
	X(descriptor_readings) \
	X(unclosed_sockets) \
	X(hangs) \
	X(undisposed_native) \
	X(malloc_arenas) \
	X(idle_pool) \
	X(fragmentation) \
	X(gc_slack) \
	X(tmpfs_files) \
	X(other_processes) \
	X(out_of_memory) /* after all that it may point at */ \
	/* Waste is last, since it leaves out what others explain. */ \
	X(duplicate_strings) \
	X(sparse_collections) \
	X(boxing) \
	X(undisposed) \
	X(large_churn) \
	X(gc_time)
// clang-format on

#define INSPECTOR_ID(name) INSPECTOR_##name,
enum {
	FOR_EACH_INSPECTOR(INSPECTOR_ID) INSPECTOR_COUNT
};

#define INSPECTOR_NOTES 4 // numbers that each may keep of a snapshot

// Where a process's memory was at a snapshot: its address space cut up by use, its malloc arenas, and its container.
// These are measurements. analysis/ledger.h adds them up.
#pragma once

#include "model/frame.h"

/** No size or address here exceeds it. */
#define MEMORY_MAP_MOST_BYTES ((uint64_t)1 << 57)

/** Files store these numbers: add to the end only. */
enum memory_use {
	USE_UNKNOWN,
	USE_GC_OBJECTS, // with the gaps between them. The detail is an enum generation
	USE_GC_UNUSED,  // after the last object. The detail is GENERATION_UNKNOWN for a region that is in none
	USE_GC_BOOKKEEPING,
	USE_LOADER_HEAP,
	USE_JIT_CODE,
	USE_STACK,         // the detail is the thread's id
	USE_MALLOC_ARENA,  // the detail is an index into the arenas
	USE_MALLOC_MAPPED, // a block so large that it has a mapping of its own
	USE_ASSEMBLY,
	USE_LIBRARY,
	USE_FILE,
	USE_SHARED_MEMORY,
	USE_AGENT,
	USE_COUNT,
};

/** A part of one mapping. */
struct memory_region {
	uint64_t start, end;
	uint64_t resident;
	const char *path; // of its file or its library, or such as "[heap]"; or ""
	enum memory_use use;
	uint32_t detail;
};
DEFINE_VEC(memory_region_vec, struct memory_region);

struct address_range {
	uint64_t start, end;
};
DEFINE_VEC(address_range_vec, struct address_range);

/** One of glibc's, of which the first is the main arena; or all that musl has, but for its large blocks. */
struct malloc_arena {
	uint64_t address;
	uint64_t threads;     // that allocate from it
	uint64_t size;        // what it has from the system, resident or not
	uint64_t free;        // of that size
	uint64_t free_chunks; // in how many pieces
	uint64_t free_resident;
	uint64_t top_resident; // the part of that at the arena's end
};
DEFINE_VEC(malloc_arena_vec, struct malloc_arena);

/** What a cgroup is charged for. Files store these numbers: add to the end only. */
enum charge {
	CHARGE_OWN_PRIVATE,
	CHARGE_OWN_SHARED,
	CHARGE_OTHER_PROCESSES,
	CHARGE_PAGE_CACHE,
	CHARGE_TMPFS,
	CHARGE_KERNEL,
	CHARGE_SOCKETS,
	CHARGE_COUNT,
};

struct container_process {
	const char *name;
	uint64_t anonymous;
	uint32_t pid;
};
DEFINE_VEC(container_process_vec, struct container_process);

/** One that the process can see. Its files may be charged to other cgroups too. */
struct tmpfs_mount {
	const char *path;
	uint64_t used, size;
};
DEFINE_VEC(tmpfs_mount_vec, struct tmpfs_mount);

struct container_memory {
	unsigned cgroup_version; // 0 for a process that is in no container and under no limit
	uint64_t limit;          // 0 if there is none
	uint64_t used;
	uint64_t idle_cache; // the part of the page cache that the kernel drops first
	uint64_t charges[CHARGE_COUNT];
	struct container_process_vec others;
	struct tmpfs_mount_vec mounts;
};

/** Files store these numbers: add to the end only. */
enum gc_limit_source {
	GC_LIMIT_NONE,
	GC_LIMIT_ENVIRONMENT,
	GC_LIMIT_RUNTIMECONFIG,
	GC_LIMIT_CONTAINER,
	GC_LIMIT_SOURCE_COUNT,
};

struct gc_limit {
	uint64_t bytes;
	enum gc_limit_source source;
};

#define DESCRIPTOR_SOCKET "socket"

struct descriptor_group {
	const char *target; // a path, DESCRIPTOR_SOCKET, "pipe", or a kind such as "eventfd"
	uint64_t count;
};
DEFINE_VEC(descriptor_group_vec, struct descriptor_group);

/** Whether @target is a file that the runtime keeps open for an assembly that it has loaded. */
bool descriptor_is_assembly(const char *target);

/** Threads that the runtime does not know, and that began in the same function. */
struct native_thread_group {
	struct frame start; // its library is "" if unknown, and its function too, or if the threads are few
	uint64_t offset;    // in that library
	uint64_t count;
};
DEFINE_VEC(native_thread_group_vec, struct native_thread_group);

/** What else a process can run out of. */
struct resources {
	bool known; // false for an older recording
	uint64_t machine_total, machine_available;
	uint64_t descriptor_limit; // 0 if there is none
	struct descriptor_group_vec descriptors;
	struct native_thread_group_vec native_threads;
};

/** Its strings are the snapshot's. */
struct memory_map {
	bool known;        // false for a core, a .gcdump, an older recording, or if PART_MEMORY was not asked for
	uint64_t resident; // at least that of all regions
	uint64_t swapped;
	struct memory_region_vec regions; // by address
	struct address_range_vec holes;   // by address: the parts of USE_GC_OBJECTS regions that are not resident
	struct malloc_arena_vec arenas;
	struct gc_limit gc_limit;
	struct container_memory container;
	struct resources resources;
	struct text_vec warnings; // whatever makes this map incomplete, or is the reason that there is none
};

void memory_map_deinit(struct memory_map *map);

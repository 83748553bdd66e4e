// The functions that stand in for the C library's. When the agent is preloaded, the loader binds calls to them; after
// an attach, patches.c does.
#pragma once

#include <stdbool.h>

/** Finds the functions to pass calls on to. False if that cannot be done safely. */
bool hooks_resolve(void);

/** Whether the loaded file of that name holds the runtime. The program's name is "" to glibc, and its path to musl. */
bool hooks_is_runtime_file(const char *name);

/** A hook, and what it calls. */
struct hook {
	void *hook, *real;
};

/** The process's allocator may not be the C library's, which DllImport("libc") gets. They must not be mixed. */
enum allocator {
	ALLOCATOR_DEFAULT,
	ALLOCATOR_LIBC,
	ALLOCATOR_COUNT,
};

/** False if the function @name has no hook. */
bool hooks_find(const char *name, struct hook ret[ALLOCATOR_COUNT]);

// operators.c: an allocator such as jemalloc has its own C++ new and delete, which do not call malloc().

/** Finds those that lie in the same library as malloc(). After hooks_resolve(). */
void operators_resolve(void);
bool operators_exist(void);
/** As hooks_find(). These are never bound by the loader. */
bool operators_find(const char *name, struct hook ret[ALLOCATOR_COUNT]);

// patches.c. Not from a hook of malloc() or mmap().

/** Points the loaded libraries at the hooks. A later call attends to those that have been loaded since. */
void patches_apply(void);
void patches_remove(void);

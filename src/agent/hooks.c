#include "agent/hooks.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/blocks.h"
#include "agent/mappings.h"

#define FOR_ALLOCATOR_FUNCTIONS(X) \
	X(malloc) X(calloc) X(realloc) X(free) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc)
#ifdef __LP64__
#define FOR_MMAP(X) X(mmap)
#else
#define FOR_MMAP(X) X(mmap) X(mmap64)
#endif
#define FOR_OTHER_FUNCTIONS(X) FOR_MMAP(X) X(munmap) X(mremap) X(mprotect) X(sbrk) X(dlclose)
#define DECLARE_POINTER(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses): it is a declarator

struct allocator_functions {
	FOR_ALLOCATOR_FUNCTIONS(DECLARE_POINTER)
};
static struct allocator_functions allocators[ALLOCATOR_COUNT];
static struct {
	FOR_OTHER_FUNCTIONS(DECLARE_POINTER)
} real;

static enum {
	UNRESOLVED,
	RESOLVING,
	RESOLVED
} progress;

// Looking for malloc() may itself allocate. Each block here follows a word with its size.
static _Alignas(16) uint8_t early_memory[4096];
static size_t early_used;

static void *allocate_early(size_t size)
{
	size_t needed = 16 + (size + 15) / 16 * 16;
	if (size > sizeof(early_memory) || needed > sizeof(early_memory) - early_used)
		return NULL;
	uint8_t *block = early_memory + early_used + 16;
	early_used += needed;
	memcpy(block - sizeof(size), &size, sizeof(size));
	return block;
}

static bool is_early(const void *block)
{
	return (uintptr_t)block - (uintptr_t)early_memory < sizeof(early_memory);
}

static void resolve_in(void *scope)
{
	progress = RESOLVING;
#define RESOLVE(name) allocators[ALLOCATOR_DEFAULT].name = dlsym(scope, #name);
	FOR_ALLOCATOR_FUNCTIONS(RESOLVE)
#undef RESOLVE
#define RESOLVE(name) real.name = dlsym(scope, #name);
	FOR_OTHER_FUNCTIONS(RESOLVE)
#undef RESOLVE
	progress = RESOLVED;
}

/** A hook that is called before hooks_resolve() was bound by the loader, while the process has one thread. */
ALWAYS_INLINE bool is_resolved(void)
{
	if (UNLIKELY(progress == UNRESOLVED))
		resolve_in(RTLD_NEXT);
	return progress == RESOLVED;
}

static const char *_Atomic single_file_name;

static int note_single_file(struct dl_phdr_info *program, size_t size, void *unused)
{
	(void)size, (void)unused;
	single_file_name = program->dlpi_name;
	return 1;
}

bool hooks_is_runtime_file(const char *name)
{
	return strstr(name, "/libcoreclr.so") || (single_file_name && strcmp(name, single_file_name) == 0);
}

/** In a program that is not position-independent, a function's address may be a stub that would lead back to us. */
static int is_at_fixed_address(struct dl_phdr_info *program, size_t size, void *answer)
{
	(void)size;
	*(bool *)answer = !program->dlpi_addr;
	return 1;
}

bool hooks_resolve(void)
{
	bool is_fixed = false;
	dl_iterate_phdr(is_at_fixed_address, &is_fixed);
	if (is_fixed && !is_preloaded)
		return false;
	if (progress == UNRESOLVED)
		resolve_in(is_preloaded ? RTLD_NEXT : dlopen(NULL, RTLD_LAZY));
	void *libc = allocators[ALLOCATOR_LIBC].malloc ? NULL : dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
#define RESOLVE(name) allocators[ALLOCATOR_LIBC].name = dlsym(libc, #name);
	if (libc) {
		FOR_ALLOCATOR_FUNCTIONS(RESOLVE)
	}
#undef RESOLVE
	// A single-file app has the runtime in its program.
	if (dlsym(dlopen(NULL, RTLD_LAZY), "DotNetRuntimeInfo"))
		dl_iterate_phdr(note_single_file, NULL);
	dlerror();
	return true;
}

ALWAYS_INLINE void *noted(void *block, size_t size)
{
	blocks_note_allocation(block, size);
	return block;
}

ALWAYS_INLINE void *reallocate(const struct allocator_functions *next, void *old, size_t size)
{
	if (UNLIKELY(!is_resolved() || is_early(old))) {
		void *block = progress == RESOLVED ? next->malloc(size) : allocate_early(size);
		if (block && old)
			memcpy(block, old, MIN(size, ((const size_t *)old)[-1]));
		return block;
	}
	struct lifted_block lifted = { 0 };
	bool is_temporary = old && LOAD(switches.native) && blocks_was_newest(old);
	if (UNLIKELY(old && LOAD(switches.native) && blocks_may_know(old)))
		lifted = blocks_lift(old);
	void *block = next->realloc(old, size);
	if (UNLIKELY(lifted.walker))
		blocks_settle(lifted, block || !size, is_temporary);
	return noted(block, size);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define DEFINE_ALLOCATOR(linkage, prefix, next)                                                                      \
	linkage void *prefix##malloc(size_t size)                                                                    \
	{                                                                                                            \
		return is_resolved() ? noted(next.malloc(size), size) : allocate_early(size);                        \
	}                                                                                                            \
	linkage void *prefix##calloc(size_t count, size_t size)                                                      \
	{                                                                                                            \
		return is_resolved() ? noted(next.calloc(count, size), count * size) : allocate_early(count * size); \
	}                                                                                                            \
	linkage void *prefix##realloc(void *old, size_t size)                                                        \
	{                                                                                                            \
		return reallocate(&next, old, size);                                                                 \
	}                                                                                                            \
	linkage void prefix##free(void *block)                                                                       \
	{                                                                                                            \
		if (!block || UNLIKELY(is_early(block) || !is_resolved()))                                           \
			return;                                                                                      \
		blocks_note_free(block);                                                                             \
		next.free(block);                                                                                    \
	}                                                                                                            \
	linkage int prefix##posix_memalign(void **ret, size_t alignment, size_t size)                                \
	{                                                                                                            \
		int code = is_resolved() ? next.posix_memalign(ret, alignment, size) : ENOMEM;                       \
		noted(code ? NULL : *ret, size);                                                                     \
		return code;                                                                                         \
	}                                                                                                            \
	linkage void *prefix##aligned_alloc(size_t alignment, size_t size)                                           \
	{                                                                                                            \
		return is_resolved() ? noted(next.aligned_alloc(alignment, size), size) : NULL;                      \
	}                                                                                                            \
	linkage void *prefix##memalign(size_t alignment, size_t size)                                                \
	{                                                                                                            \
		return is_resolved() ? noted(next.memalign(alignment, size), size) : NULL;                           \
	}                                                                                                            \
	linkage void *prefix##valloc(size_t size)                                                                    \
	{                                                                                                            \
		return is_resolved() ? noted(next.valloc(size), size) : NULL;                                        \
	}                                                                                                            \
	linkage void *prefix##pvalloc(size_t size)                                                                   \
	{                                                                                                            \
		return is_resolved() && next.pvalloc ? noted(next.pvalloc(size), size) : NULL;                       \
	}
// NOLINTEND(bugprone-macro-parentheses)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved
DEFINE_ALLOCATOR(EXPORTED, , allocators[ALLOCATOR_DEFAULT])
DEFINE_ALLOCATOR(static, libc_, allocators[ALLOCATOR_LIBC])

ALWAYS_INLINE void note_mapping(enum agent_mapping_kind kind, const void *address, size_t size, bool accessible)
{
	if (LOAD(switches.native) && address != MAP_FAILED)
		mappings_note(kind, address, size, accessible, HOOK_FRAME);
	__asm__ volatile(""); // no tail call, which would give up that frame
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define DEFINE_MMAP(name, offset_type)                                                                         \
	EXPORTED void *name(void *wanted, size_t size, int protection, int flags, int fd, offset_type offset)  \
	{                                                                                                      \
		void *address = is_resolved() ? real.name(wanted, size, protection, flags, fd, offset)         \
					      : (void *)syscall(MAP_CALL, wanted, size, protection, flags, fd, \
								(long)(offset / MAP_OFFSET_UNIT));             \
		note_mapping(AGENT_MAP, address, size, protection != PROT_NONE);                               \
		return address;                                                                                \
	}
// NOLINTEND(bugprone-macro-parentheses)
DEFINE_MMAP(mmap, off_t)
#ifdef __LP64__
EXPORTED __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));
#else
DEFINE_MMAP(mmap64, off64_t)
#endif

EXPORTED int munmap(void *address, size_t size)
{
	// First, since another thread may be given the place as soon as it is free.
	if ((uintptr_t)address % page_size() == 0)
		note_mapping(AGENT_UNMAP, address, size, false);
	return is_resolved() ? real.munmap(address, size) : (int)syscall(SYS_munmap, address, size);
}

EXPORTED void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
	va_list arguments;
	va_start(arguments, flags);
	void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : NULL;
	va_end(arguments);
	void *address = is_resolved() ? real.mremap(old, old_size, size, flags, wanted) : MAP_FAILED;
	if (address != MAP_FAILED && !(flags & MREMAP_DONTUNMAP))
		note_mapping(AGENT_UNMAP, old, old_size, false);
	note_mapping(AGENT_MAP, address, size, true);
	return address;
}

EXPORTED int mprotect(void *address, size_t size, int protection)
{
	int result = is_resolved() ? real.mprotect(address, size, protection)
				   : (int)syscall(SYS_mprotect, address, size, protection);
	if (result == 0)
		note_mapping(AGENT_PROTECT, address, size, protection != PROT_NONE);
	return result;
}

EXPORTED void *sbrk(intptr_t change)
{
	char *old_end = is_resolved() ? real.sbrk(change) : MAP_FAILED;
	if (old_end != MAP_FAILED && change > 0)
		note_mapping(AGENT_MAP, old_end, (size_t)change, true);
	else if (old_end != MAP_FAILED && change < 0)
		note_mapping(AGENT_UNMAP, old_end + change, -(size_t)change, false);
	return old_end;
}

EXPORTED int dlclose(void *library)
{
	if (LOAD(switches.native))
		agent_await_names();
	int result = is_resolved() ? real.dlclose(library) : -1;
	tally.code_generation++;
	return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/** Every P/Invoke is bound through the runtime's dlsym(), just after its library was loaded. */
static void *runtime_dlsym(void *library, const char *name)
{
	if (LOAD(switches.native))
		patches_apply();
	void *function = dlsym(library, name);
	struct hook hooks[ALLOCATOR_COUNT];
	if (!function || !LOAD(switches.native) || strcmp(name, "dlsym") == 0 || !hooks_find(name, hooks))
		return function;
	for (unsigned i = 0; i < ALLOCATOR_COUNT; i++)
		if (function == hooks[i].real)
			return hooks[i].hook;
	return function;
}

static bool give(struct hook ret[ALLOCATOR_COUNT], struct hook for_default, struct hook for_libc)
{
	ret[ALLOCATOR_DEFAULT] = for_default;
	ret[ALLOCATOR_LIBC] = for_libc;
	return for_default.real;
}

bool hooks_find(const char *wanted, struct hook ret[ALLOCATOR_COUNT])
{
	if (sizeof(off_t) == sizeof(off64_t) && strcmp(wanted, "mmap64") == 0)
		wanted = "mmap";
#define MATCH(name)                                                                         \
	if (strcmp(wanted, #name) == 0)                                                     \
		return give(ret, (struct hook){ name, allocators[ALLOCATOR_DEFAULT].name }, \
			    (struct hook){ libc_##name, allocators[ALLOCATOR_LIBC].name });
	FOR_ALLOCATOR_FUNCTIONS(MATCH)
#undef MATCH
#define MATCH(name)                     \
	if (strcmp(wanted, #name) == 0) \
		return give(ret, (struct hook){ name, real.name }, (struct hook){ name, real.name });
	FOR_OTHER_FUNCTIONS(MATCH)
#undef MATCH
	const struct hook for_runtime = { runtime_dlsym, dlsym };
	return strcmp(wanted, "dlsym") == 0 && give(ret, for_runtime, for_runtime);
}

#include <dlfcn.h>

#include "agent/blocks.h"
#include "agent/hooks.h"

// Each takes the size or the block first, and at most two more words.
// clang-format off
#define FOR_NEW_WITH(X, size) \
	X(_Znw##size) X(_Znw##size##RKSt9nothrow_t) \
	X(_Znw##size##St11align_val_t) X(_Znw##size##St11align_val_tRKSt9nothrow_t) \
	X(_Zna##size) X(_Zna##size##RKSt9nothrow_t) \
	X(_Zna##size##St11align_val_t) X(_Zna##size##St11align_val_tRKSt9nothrow_t) \
	X(mallocx)
#define FOR_DELETE_WITH(X, size) \
	X(_ZdlPv) X(_ZdlPv##size) X(_ZdlPvRKSt9nothrow_t) X(_ZdlPvSt11align_val_t) X(_ZdlPv##size##St11align_val_t) \
	X(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
	X(_ZdaPv) X(_ZdaPv##size) X(_ZdaPvRKSt9nothrow_t) X(_ZdaPvSt11align_val_t) X(_ZdaPv##size##St11align_val_t) \
	X(_ZdaPvSt11align_val_tRKSt9nothrow_t) \
	X(dallocx) X(sdallocx)
// clang-format on

// The letter for size_t in a mangled name.
#ifdef __LP64__
#define FOR_NEW(X) FOR_NEW_WITH(X, m)
#define FOR_DELETE(X) FOR_DELETE_WITH(X, m)
#else
#define FOR_NEW(X) FOR_NEW_WITH(X, j)
#define FOR_DELETE(X) FOR_DELETE_WITH(X, j)
#endif

#define DEFINE_NEW(name)                                                  \
	static void *(*real##name)(size_t size, long second, long third); \
	static void *hook##name(size_t size, long second, long third)     \
	{                                                                 \
		void *block = real##name(size, second, third);            \
		blocks_note_allocation(block, size);                      \
		return block;                                             \
	}
#define DEFINE_DELETE(name)                                              \
	static void (*real##name)(void *block, long second, long third); \
	static void hook##name(void *block, long second, long third)     \
	{                                                                \
		blocks_note_free(block);                                 \
		real##name(block, second, third);                        \
	}
FOR_NEW(DEFINE_NEW)
FOR_DELETE(DEFINE_DELETE)

#define ROW(name) { #name, hook##name, (void **)&real##name },
static const struct {
	const char *name;
	void *hook, **real;
} rows[] = { FOR_NEW(ROW) FOR_DELETE(ROW) };

static bool exist;

void operators_resolve(void)
{
	struct hook hooks[ALLOCATOR_COUNT];
	Dl_info allocator, library;
	if (!hooks_find("malloc", hooks) || !dladdr(hooks[ALLOCATOR_DEFAULT].real, &allocator))
		return;
	void *program = dlopen(NULL, RTLD_LAZY);
	for (size_t i = 0; i < LENGTH(rows); i++) {
		void *function = dlsym(program, rows[i].name);
		if (function && dladdr(function, &library) && library.dli_fbase == allocator.dli_fbase) {
			*rows[i].real = function;
			exist = true;
		}
	}
	dlerror(); // the program would take our failed look-ups for its own
}

bool operators_exist(void)
{
	return exist;
}

bool operators_find(const char *name, struct hook ret[ALLOCATOR_COUNT])
{
	for (size_t i = 0; exist && i < LENGTH(rows); i++) {
		if (*rows[i].real && strcmp(name, rows[i].name) == 0) {
			ret[ALLOCATOR_DEFAULT] = ret[ALLOCATOR_LIBC] = (struct hook){ rows[i].hook, *rows[i].real };
			return true;
		}
	}
	return false;
}

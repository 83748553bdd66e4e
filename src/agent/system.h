// Memory, locks and waiting, by system calls alone: the agent runs inside malloc() and must not call it.
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "agent/cpu.h"

#define EXPORTED __attribute__((visibility("default")))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define WORD sizeof(uintptr_t)
#define PAGE ((uintptr_t)4096) // the smallest

#ifdef SYS_mmap2
#define MAP_CALL SYS_mmap2
#define MAP_OFFSET_UNIT 4096
#else
#define MAP_CALL SYS_mmap
#define MAP_OFFSET_UNIT 1
#endif

#define SYSTEM_CALL(...) SYSTEM_CALL_(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define SYSTEM_CALL_(number, a, b, c, d, e, f, ...) \
	system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_acquire)
#define STORE(variable, value) atomic_store_explicit(&(variable), value, memory_order_release)

/** The top @bits of a hash of @key. */
static inline uint32_t hash_to_bits(uint64_t key, unsigned bits)
{
	return (uint32_t)((key * 0x9E3779B97F4A7C15u) >> (64 - bits));
}

static inline uintptr_t word_at(uintptr_t address)
{
	return *(const uintptr_t *)address;
}

static inline uintptr_t page_size(void)
{
	return LARGEST_PAGE == PAGE ? PAGE : getauxval(AT_PAGESZ);
}

/** mmap(), from the start of the file. NULL on failure. */
void *pages_map(void *wanted, size_t size, int protection, int flags, long fd);
/** fallocate(), from the start of the file. */
bool file_reserve(long fd, size_t size);

/** Zeroed, and resident only once touched. A forked child does not get it. NULL on failure. */
void *pages_create(size_t size);
/** @pages may be NULL. On failure it gives NULL and leaves them as they are. */
void *pages_resize(void *pages, size_t size, size_t new_size);
/** Accepts NULL. */
void pages_destroy(void *pages, size_t size);

bool is_readable(uintptr_t address);

/** Sleeps while *@word is @value, for at most @milliseconds, or for ever if that is 0. False if the time ran out. */
bool futex_wait(_Atomic uint32_t *word, uint32_t value, long milliseconds);
void futex_wake(_Atomic uint32_t *word);

void sleep_a_millisecond(void);

/** Zeroed, it is free. Whoever holds one must not wait for anything outside the agent's control. */
struct lock {
	_Atomic uint32_t word;
};

/** False if this thread holds it already, as when a signal handler allocates. */
__attribute__((warn_unused_result)) bool lock_take(struct lock *lock);
void lock_release(struct lock *lock);

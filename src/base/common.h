// What every file uses: integer types, self-releasing variables, and small allocations.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
/** -1, 0 or 1, for qsort(). */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

/** Runs @fn on the variable's address when it goes out of scope. */
#define AUTO(fn) __attribute__((cleanup(fn)))
/** Moves a pointer out of an AUTO variable. */
#define TAKE(pointer)                           \
	({                                      \
		__auto_type taken_ = (pointer); \
		(pointer) = NULL;               \
		taken_;                         \
	})

static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}

static inline void drop_fd(int *fd)
{
	if (*fd >= 0)
		close(take_fd(fd));
}

/** For a variable of any pointer type that holds memory from malloc(). */
static inline void drop_memory(void *variable)
{
	free(*(void **)variable);
}

static inline bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

/** @alignment is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
	return (value + alignment - 1) & ~(alignment - 1);
}

static inline uint64_t align_down(uint64_t value, uint64_t alignment)
{
	return value & ~(alignment - 1);
}

// These never return NULL: out of memory, they print a message and exit with 1. That is safe at any moment, since
// heapwhy's death resumes the target and unfinished files have no name. Whatever grows with the heap under study
// belongs in base/big_array.h instead.
#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *memory, size_t count, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t length);
NEVER_NULL PRINTF_LIKE(1) char *xasprintf(const char *format, ...);
NEVER_NULL char *xvasprintf(const char *format, va_list arguments);

/** In a PRINTF_LIKE function: the text of its @format and arguments, to free(). */
#define FORMATTED(format)                                     \
	({                                                    \
		va_list arguments_;                           \
		va_start(arguments_, format);                 \
		char *text_ = xvasprintf(format, arguments_); \
		va_end(arguments_);                           \
		text_;                                        \
	})

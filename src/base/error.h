// Errors say what failed, where, and what to try.
// A function returns NULL on success. Its caller returns, wraps or frees an error; only main() prints one.
#pragma once

#include "base/common.h"

enum error_kind {
	ERROR_OS,
	ERROR_NOMEM,
	ERROR_CORRUPT,
	ERROR_UNSUPPORTED,
	ERROR_TIMEOUT,
	ERROR_NOT_FOUND,
	ERROR_OPAQUE_HEAP, // by the kind of the target, only its runtime can list its heap
	ERROR_USAGE,       // exit code 2; all others give 1
};

struct error {
	enum error_kind kind;
	int os_code;   // errno, for ERROR_OS
	char *message; // "reading app.core: note cut short at byte 812"; may hold text from a target
	char *hint;    // the user's next step, or NULL
};

#define TRY(call)                                \
	do {                                     \
		struct error *failure_ = (call); \
		if (failure_)                    \
			return failure_;         \
	} while (0)

NEVER_NULL PRINTF_LIKE(2) struct error *error_create(enum error_kind kind, const char *format, ...);
#define error_corrupt(...) error_create(ERROR_CORRUPT, __VA_ARGS__)
#define error_unsupported(...) error_create(ERROR_UNSUPPORTED, __VA_ARGS__)
#define error_not_found(...) error_create(ERROR_NOT_FOUND, __VA_ARGS__)
#define error_opaque_heap(...) error_create(ERROR_OPAQUE_HEAP, __VA_ARGS__)
#define error_usage(...) error_create(ERROR_USAGE, __VA_ARGS__)

/** Appends the text of @code to the message. A full disk gets its hint here. */
NEVER_NULL PRINTF_LIKE(2) struct error *error_os(int code, const char *format, ...);

/** Sets the hint unless a deeper caller, who knew more, already has. NULL passes through. */
MUST_USE PRINTF_LIKE(2) struct error *error_hint(struct error *error, const char *format, ...);

/** Puts @sentence before its hint. */
MUST_USE struct error *error_add_to_hint(struct error *error, const char *sentence);

/** Puts "<format>: " before the message. NULL passes through. */
MUST_USE PRINTF_LIKE(2) struct error *error_wrap(struct error *error, const char *format, ...);

/** The message and the hint on one line, to free(). */
NEVER_NULL char *error_text(const struct error *error);

/** Whether it comes from a lack of rights. Accepts NULL. */
bool error_is_denial(const struct error *error);

void error_destroy(struct error *error);

static inline void drop_error(struct error **error)
{
	error_destroy(*error);
}

/** For a failure that has a fallback: frees @error and tells whether there was one. */
static inline bool error_discard(struct error *error)
{
	bool failed = error != NULL;
	error_destroy(error);
	return failed;
}

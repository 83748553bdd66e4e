// Where bytes from the far side leave heapwhy. That side is trusted no more than a target is, so its text is made
// harmless here again.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct outlet {
	int fd; // the caller's
	const char *name;
	bool is_raw;         // for a recording, or for the output of a launched program into a pipe
	const char *program; // what VIA_PLACEHOLDER becomes, or NULL
	bool is_in_line;     // the last byte was no newline

	// Private:
	struct buffer held, ready;
	size_t written;
};

/** Holds back what may be the start of a character or of the placeholder. */
void outlet_put(struct outlet *outlet, const void *bytes, size_t size);
/** Nothing more comes. */
void outlet_end(struct outlet *outlet);

/** Writes as much as the reader takes at once, so that a pager does not stall the link. A failure drops the rest. */
MUST_USE struct error *outlet_flush(struct outlet *outlet);
/** Waits for the reader. */
MUST_USE struct error *outlet_drain(struct outlet *outlet);

static inline bool outlet_is_busy(const struct outlet *outlet)
{
	return outlet->ready.size;
}

void outlet_deinit(struct outlet *outlet);

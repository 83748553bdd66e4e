// Profiles, and what else is read from a file's stacks, kept between the questions of a page. Any thread may borrow.
#pragma once

#include "base/error.h"

struct profile_shelf;

NEVER_NULL struct profile_shelf *profile_shelf_create(void);
/** Accepts NULL. Nothing may be on loan. */
void profile_shelf_destroy(struct profile_shelf *shelf);

struct loader {
	struct error *(*load)(const void *context, void **ret); // sets *ret only if it succeeds
	void (*destroy)(void *item);
	const void *context;
};

/** Zeroed, it holds nothing. */
struct loan {
	const void *item;

	// Private:
	struct profile_shelf *shelf;
	void (*destroy)(void *item);
};

/**
 * What @loader makes of the file @argument as it is now. @aspect tells it from all else that is made of that file.
 * It is loaded once, however many ask. With a NULL @shelf it is loaded for this loan alone.
 */
MUST_USE struct error *loan_init(struct loan *loan, struct profile_shelf *shelf, const char *argument,
				 const char *aspect, const struct loader *loader);
void loan_deinit(struct loan *loan);

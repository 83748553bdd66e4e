// What has been read from a file, kept between the questions of a page. Any thread may borrow.
#pragma once

#include "base/error.h"

struct shelf;

/** Asked before each load, of the @oldest of the @idle items that nobody has borrowed, until one may stay. */
typedef bool shelf_policy(const void *oldest, size_t idle);

NEVER_NULL struct shelf *shelf_create(shelf_policy *may_stay);
/** Accepts NULL. Nothing may be on loan. */
void shelf_destroy(struct shelf *shelf);

struct loader {
	struct error *(*load)(const void *context, void **ret); // sets *ret only if it succeeds
	void (*destroy)(void *item);
	const void *context;
};

/** Zeroed, it holds nothing. */
struct loan {
	void *item; // others may be reading it

	// Private:
	struct shelf *shelf;
	void (*destroy)(void *item);
};

/**
 * What @loader makes of the file @argument as it is now. @aspect tells it from all else that is made of that file.
 * It is loaded once, however many ask. With a NULL @shelf it is loaded for this loan alone.
 */
MUST_USE struct error *loan_init(struct loan *loan, struct shelf *shelf, const char *argument, const char *aspect,
				 const struct loader *loader);
/** The loaded item that was asked for last, or for a @rank of 1 the one before; or nothing. Their order stays. */
struct loan loan_of_recent(struct shelf *shelf, size_t rank);
void loan_deinit(struct loan *loan);

// Lets long work notice that the memory which it counted on has gone, and give up while there is time.
#pragma once

#include "base/error.h"

struct budget_guard {
	/** Called very often, from any thread of the work. An error ends the work. */
	struct error *(*check)(struct budget_guard *guard);
};

/** For the work of the calling thread, with its parallel loops. NULL is none. */
void budget_guard_set(struct budget_guard *guard);
struct budget_guard *budget_guard_current(void);

/** Accepts NULL. */
static inline MUST_USE struct error *budget_guard_check(struct budget_guard *guard)
{
	return guard ? guard->check(guard) : NULL;
}

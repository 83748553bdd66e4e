// Snapshots that stay loaded between the questions of a page. Any thread may borrow one.
//
// Each has a memo. A thread in the background fills those of the two that were borrowed last, while memory is ample.
#pragma once

#include "source/source.h"

struct shelf;

NEVER_NULL struct shelf *shelf_create(void);
/** Accepts NULL. Nothing may be on loan. */
void shelf_destroy(struct shelf *shelf);

/** The last snapshot of the file @argument, with all its parts. It is loaded once, however many ask. */
MUST_USE struct error *shelf_borrow(struct shelf *shelf, const char *argument, const struct capture_options *options,
				    struct snapshot **ret);
/** Accepts NULL. */
void shelf_give_back(struct shelf *shelf, const struct snapshot *snapshot);

// Snapshots that stay loaded between the questions of a page. Any thread may borrow one.
//
// Each has a memo. A thread in the background fills those of the two that were borrowed last, while memory is ample.
#pragma once

#include "cli/view/shelf.h"
#include "source/source.h"

struct snapshot_shelf;

NEVER_NULL struct snapshot_shelf *snapshot_shelf_create(void);
/** Accepts NULL. Nothing may be on loan. */
void snapshot_shelf_destroy(struct snapshot_shelf *snapshots);

/** The last snapshot of the file @argument, with all its parts. It lasts as long as @loan. */
MUST_USE struct error *snapshot_shelf_borrow(struct snapshot_shelf *snapshots, const char *argument,
					     const struct capture_options *options, struct loan *loan,
					     struct snapshot **ret);

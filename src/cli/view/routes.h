// Answers a page's requests by running the commands themselves, so that a route gives what its command's --json does.
#pragma once

#include "cli/view/files.h"
#include "cli/view/shelf.h"
#include "cli/view/snapshot_shelf.h"
#include "cli/view/source_folder.h"
#include "server/request.h"

struct view {
	struct view_files files;
	struct snapshot_shelf *snapshots;
	struct shelf *profiles;       // and what else is read from a file's stacks
	struct source_folder sources; // the route `lines` finds nothing until it is opened
};

void view_init(struct view *view, const struct capture_options *capture);
void view_deinit(struct view *view);

/** On any thread. Appends a JSON object. */
MUST_USE struct error *view_answer(const struct view *view, const struct request *request, struct buffer *json);

/** As a backend's version(). */
NEVER_NULL char *view_version(const struct view *view, const struct request *request);

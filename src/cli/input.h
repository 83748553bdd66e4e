// A SOURCE as a snapshot to ask about: loaded for a command, or borrowed for a request of the page.
#pragma once

#include "cli/command.h"
#include "cli/view/shelf.h"

/** A snapshot with the source that it came from. Zeroed, it holds nothing. */
struct input {
	struct source *source; // a borrowed snapshot may come without it
	struct snapshot *snapshot;
	struct subject subject; // the two, for a query
	struct loan loan;       // of the snapshot, if that is borrowed
};

/** Opens the SOURCE @argument, which may be NULL, and loads its last snapshot with the graph_parts in @parts. */
MUST_USE struct error *input_load(struct input *input, const struct arguments *arguments, const char *argument,
				  unsigned parts);
/** The second half of that, for an input whose `source` is open. */
MUST_USE struct error *input_load_snapshot(struct input *input, const struct arguments *arguments, unsigned parts);
void input_deinit(struct input *input);

/** For --only. It suggests the question that counts alone can answer; @after and @type may be NULL. */
NEVER_NULL struct error *error_no_identity(const char *before, const char *after, const char *type);

// What a command line with --via comes to: the line for the far end, and the files that come back.
// This end names every file. The far end only fills them, so it cannot write anywhere else.
#pragma once

#include "cli/command.h"
#include "cli/via/link.h"

struct via_file_plan {
	const char *path;
	const char *far_path; // what the far command takes it for
	enum via_content content;
	bool is_new; // we chose the name
};

struct via_plan {
	struct text_vec words; // with the program's name
	struct via_file_plan files[VIA_MOST_FILES];
	size_t file_count;
	unsigned flags; // via_flags
	enum via_keys keys;
	bool takes_input;
	bool shares_output;  // with a launched program
	const char *program; // how a suggested command starts, as it stands in the answer; or NULL
	struct string_pool strings;
};

/** Refuses what cannot work over a link. Deinitialise it either way. */
MUST_USE struct error *via_plan_init(struct via_plan *plan, const struct arguments *arguments);
void via_plan_deinit(struct via_plan *plan);

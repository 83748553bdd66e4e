// A file that the far end fills. It replaces an older one when the far end says so and it proves readable here.
#pragma once

#include "base/file.h"
#include "base/output_file.h"
#include "cli/via/outlet.h"
#include "cli/via/plan.h"

struct inbox {
	enum via_content content;
	struct output_file output;
	struct outlet outlet;
	bool is_published;
	bool is_standard_output; // by any name
	uint64_t size;
};
#define INBOX_NONE ((struct inbox){ .output = OUTPUT_FILE_NONE })

/** @program is as for an outlet. */
MUST_USE struct error *inbox_init(struct inbox *inbox, const struct via_file_plan *plan, const char *program);
void inbox_deinit(struct inbox *inbox);

/** A recording goes on growing afterwards. */
MUST_USE struct error *inbox_publish(struct inbox *inbox);
/** Flushes it to the disk, if it was published. */
MUST_USE struct error *inbox_finish(struct inbox *inbox);

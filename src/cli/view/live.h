// A running process that the page shows. A child records it to a file, and the page reads that file as it grows.
#pragma once

#include "cli/record_options.h"

struct live;

/** Waits until the file is readable. It forks, so no thread may have been started. @target is a pid. */
MUST_USE struct error *live_begin(const struct record_plan *plan, const char *target, struct live **ret);
/** Accepts NULL. */
void live_destroy(struct live *live);

const char *live_path(const struct live *live);

/** Call it often. It does not wait. */
void live_step(struct live *live);

MUST_USE struct error *live_ask_snapshot(struct live *live);

/** Ends the recording, if that is still to do, and gives what made it fail. The process runs on. */
MUST_USE struct error *live_finish(struct live *live);

/** On any thread: how the recording goes, as docs/reference/web.md has it. */
json_t *live_describe(const struct live *live);

// How `why` watches a live process.
#pragma once

#include "cli/why_investigation.h"

/** Watches the command after "--", or else the process that the first operand means. */
MUST_USE struct error *investigation_watch(struct investigation *why);

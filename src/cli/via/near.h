// --via: runs a command on another machine as if it ran here. Its files, output and exit code come back, and signals,
// keys and input go there. docs/architecture.md has the steps.
#pragma once

#include "cli/command.h"

/** Sets command_exit_code to the far command's. That has printed its own error, so this fails only for the link. */
MUST_USE struct error *via_run(const struct arguments *arguments);

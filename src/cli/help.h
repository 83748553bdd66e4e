// --help and --version, made from the command and option tables.
#pragma once

#include "cli/command.h"

/** The help of @command, or for NULL the list of commands. */
MUST_USE struct error *help_print(const struct command *command);
MUST_USE struct error *help_print_version(void);

// Where a command's answer and files go: -o and the standard streams.
#pragma once

#include "base/file.h"
#include "base/output_file.h"
#include "cli/command.h"

/** Writes @answer as --json, --csv and -o ask, and its warnings to standard error. */
MUST_USE struct error *command_print(const struct arguments *arguments, const struct answer *answer);

/** The same, for a command whose -o names something else. It goes to standard output, or if -o took that, to error. */
MUST_USE struct error *command_report(const struct arguments *arguments, const struct answer *answer);

/** Whether -o took standard output. */
bool arguments_output_is_standard(const struct arguments *arguments);
/** Refuses a @path that names a source or cannot be written, before a target is paused for nothing. Accepts NULL. */
MUST_USE struct error *arguments_check_output(const struct arguments *arguments, const char *option, const char *path);
/** Refuses to write @what, such as "a core", to a terminal. */
MUST_USE struct error *output_check_binary(const struct output_file *output, const char *what);

/** For people: @path, or for "-" "standard output". */
const char *output_label(const char *path);
/** @path from the root, to free(). "-" stays as it is. */
NEVER_NULL char *output_full_path(const char *path);
bool output_is_pipe_or_device(const char *path);

// The option table, and the parser that turns a command line into `struct arguments`.
#pragma once

#include "cli/command.h"

/** The options of @command, its own first: number @index, or NULL after the last. */
const struct option_row *command_option(const struct command *command, size_t index);

/** The same, of the options that are no command's own. */
const struct option_row *common_option(size_t index);

/** Whether @list, long names between spaces or NULL, has @row. */
bool option_is_listed(const char *list, const struct option_row *row);

/** The value of the command's text option with the long @name, be it a common one or its own; or NULL. */
const char *arguments_text(const struct arguments *arguments, const char *name);

/** The first spelling of the option's name, for "%.*s". */
#define OPTION_NAME(row) (int)strcspn((row)->name, "|"), (row)->name

/** The word that chooses @command: "collect" for "trace collect". */
const char *command_word(const struct command *command);

/** The command called @name, or with a @tool its subcommand; or a usage error. */
MUST_USE struct error *command_find(const struct command *tool, const char *name, const struct command **ret);

/** Options may stand anywhere before "--". `command` stays NULL if the line names none. Deinitialise it either way. */
MUST_USE struct error *arguments_parse(struct arguments *arguments, int argc, char **argv);
/** The same for the @words, up to NULL, that follow the name of @command, which need not be in the table. */
MUST_USE struct error *arguments_parse_for(struct arguments *arguments, const struct command *command, char **words);
void arguments_deinit(struct arguments *arguments);

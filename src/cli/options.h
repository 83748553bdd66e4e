// The option table, and the parser that turns a command line into `struct arguments`.
#pragma once

#include "cli/command.h"

enum option_kind {
	OPTION_FLAG,     // bool
	OPTION_TEXT,     // const char *, never empty
	OPTION_COUNT,    // uint64_t
	OPTION_DURATION, // int64_t, above 0
	OPTION_SIZE,     // uint64_t
};

struct option_row {
	const char *name;
	const char *value_name; // NULL for a flag
	enum option_kind kind;
	size_t offset; // in struct arguments
	const char *help;
	char letter;
};

extern const struct option_row option_rows[];
extern const size_t option_row_count;

bool command_takes(const struct command *command, const struct option_row *option);

/** The command called @name, or a usage error. */
MUST_USE struct error *command_find(const char *name, const struct command **ret);

/** Options may stand anywhere before "--". `command` stays NULL if the line names none. Deinitialise it either way. */
MUST_USE struct error *arguments_parse(struct arguments *arguments, int argc, char **argv);
void arguments_deinit(struct arguments *arguments);

// The command line: what a command is, and what it is given. Its source and its answer go through input.h and output.h.
// To add one, define its `struct command` in cmd_NAME.c and add a row to commands.c. Options are rows of options.c.
// The commands that stand in for Microsoft's tools have subcommands and options of their own: see tool.h.
#pragma once

#include "query/subject.h"
#include "source/source.h"

#define DEFAULT_TOP 20

enum option_kind {
	OPTION_FLAG,     // bool
	OPTION_TEXT,     // const char *, never empty
	OPTION_COUNT,    // uint64_t
	OPTION_DURATION, // int64_t, above 0
	OPTION_SIZE,     // uint64_t
	OPTION_LIST,     // struct text_vec, with an item for each time that it is given
};

struct option_row {
	const char *name;       // "diagnostic-port|dport" has two spellings
	const char *value_name; // NULL for a flag
	enum option_kind kind;
	size_t offset; // in struct arguments, or for one of a command's `own_options` in its own struct
	const char *help;
	char letter;
};

/** For a command that answers a request of the web page. */
struct page_question {
	struct snapshot_shelf *snapshots;
	struct shelf *profiles;
	int reply; // takes its answer
};

/** An option that was not given is zero, but for `top` and `resume_runtime`. */
struct arguments {
	const struct command *command;
	const struct command *tool;       // what `command` is a subcommand of, or a tool that lacks one; or NULL
	void *own;                        // the values of the command's `own_options`
	char **words;                     // the whole line, up to NULL; NULL for a page's question
	struct text_vec given;            // see arguments_given()
	struct text_vec operands;         // see arguments_operand()
	char **launch;                    // the words after "--", up to NULL, for a command that `launches`; or NULL
	const struct page_question *page; // or NULL

	bool help, version;
	bool json, csv;
	uint64_t top; // 0 is all rows
	const char *output, *format;
	const char *type, *baseline, *by, *sort, *only, *through;
	struct text_vec within;
	bool dead, incoming, show_values;
	uint64_t depth;
	int64_t duration;
	const char *mode; // already parsed into `capture`
	struct capture_options capture;
	const char *via, *via_heapwhy;
	int64_t via_timeout;

	uint64_t process_id;
	const char *process_name, *diagnostic_port, *dsrouter;
	bool resume_runtime, show_child_io;
};

enum via_content {
	VIA_ANSWER, // text, JSON or CSV
	VIA_TEXT,   // in another tool's format
	VIA_BINARY,
	VIA_SNAPSHOT,
	VIA_RECORDING,
};

enum via_keys {
	VIA_NO_KEYS,
	VIA_KEY_ENDS,   // q or Enter
	VIA_RECORD_KEYS // s and q
};

/** What --via has to know of a command. Zeroed, it is a question: its -o takes the answer. */
struct via_manner {
	enum via_content content; // of its -o
	enum via_keys keys;
	const char *extension; // of a file that is written without -o too
};

// For a command's `options`.
#define OPTIONS_VIA " via via-heapwhy via-timeout " // see its `via`
#define OPTIONS_HEAP " mode max-pause no-agent redact sysroot dac symbols "
#define OPTIONS_CAPTURE OPTIONS_HEAP OPTIONS_VIA
#define OPTIONS_ANSWER " json output "
#define OPTIONS_TABLE " top csv" OPTIONS_ANSWER

struct command {
	const char *name;     // of a subcommand, both words: "trace collect"
	const char *usage;    // what follows the name: "[SOURCE] --type T"
	const char *summary;  // one line, without a full stop
	const char *details;  // more for --help, in lines that each end in a newline; or NULL
	const char *options;  // the long names of those that it takes, between spaces
	const char *required; // the same, of those that it must have; or NULL
	unsigned least_operands, most_operands;
	bool launches;
	struct via_manner via;
	struct error *(*run)(const struct arguments *arguments);

	// Options that no other command has, or that mean something else here. They hide common ones of the same name
	// or letter, and are stored in a copy of `own_defaults`. See OWN_OPTIONS().
	const struct option_row *own_options;
	size_t own_option_count;
	const void *own_defaults;
	size_t own_size;

	// A tool has these, and no `run`.
	const struct command *const *subcommands;    // up to NULL
	int (*exit_code)(const struct error *error); // of a subcommand that ran and failed
};

/** For a command's initialiser. @rows is an array, and @defaults the struct that their offsets are in. */
#define OWN_OPTIONS(rows, defaults)                                                                 \
	.own_options = (rows), .own_option_count = ARRAY_LENGTH(rows), .own_defaults = &(defaults), \
	.own_size = sizeof(defaults)

/** In the order of --help, up to NULL. */
extern const struct command *const commands[];

/** Operand @index, or NULL if there are not that many. */
static inline const char *arguments_operand(const struct arguments *arguments, size_t index)
{
	return index < arguments->operands.count ? arguments->operands.items[index] : NULL;
}

/** Whether the option with the long @name was on the command line. */
bool arguments_given(const struct arguments *arguments, const char *name);

/** The index of @value, in any case, among @count @choices, or a usage error. NULL leaves *@ret as it is. */
MUST_USE struct error *arguments_choose(const char *option, const char *value, const char *const *choices, size_t count,
					unsigned *ret);

/** What heapwhy exits with: 0, unless it passes on the code of a child. An error makes 1 of 0. */
extern int command_exit_code;

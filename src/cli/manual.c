#include "cli/manual.h"

#include "cli/options.h"

// clang-format off
static const char opening[] =
	".TH HEAPWHY 1 \"\" \"heapwhy " HEAPWHY_VERSION "\"\n"
	".nh\n"
	".ad l\n"
	".SH NAME\n"
	"heapwhy \\- tell why a .NET process uses the memory it does\n"
	".SH SYNOPSIS\n"
	".B heapwhy\n"
	"COMMAND [SOURCE] [OPTIONS]\n"
	".SH DESCRIPTION\n"
	"heapwhy is a memory profiler for .NET on Linux.\n"
	"It tells what grows, which field holds it, and which line allocated it.\n"
	"The target needs no SDK or restart.\n"
	"Start with\n"
	".BR \"heapwhy why PID\" .\n"
	".PP\n"
	"A TARGET is a pid, a process name or a container id.\n"
	"Left out, it is the only .NET process.\n"
	"A SOURCE is a TARGET or a file: a recording, a core, a .gcdump or a .nettrace.\n"
	"FILE:N is snapshot N of a recording.\n"
	"A duration reads like 30s, 5m or 00:00:30, and a size like 512M or 2GiB.\n";

static const char closing[] =
	".SH EXIT STATUS\n"
	".TP\n.B 0\nDone, whatever the verdict.\n"
	".TP\n.B 1\nFailed. Standard error has the cause and the next step.\n"
	".TP\n.B 2\nWrong usage.\n"
	".TP\n.B 3\nThe command check found a breach.\n"
	".PP\n"
	"The command run passes on the code of its program.\n"
	"The commands that stand in for Microsoft's tools have the codes of those.\n"
	".SH ENVIRONMENT\n"
	".TP\n.B NO_COLOR\nTurns colour off.\n"
	".TP\n.B TMPDIR\nWhere large temporary files go. It has to be on a disk.\n"
	".TP\n.B XDG_CACHE_HOME\nWhere the agent and the analyses of large snapshots are kept. The default is .cache in the home folder.\n"
	".TP\n.B HEAPWHY_CACHE\nWith the value off, no analyses are kept.\n"
	".SH SEE ALSO\n"
	"The guides in share/doc/heapwhy, under the same prefix as this page. Start with README.md.\n";
// clang-format on

/** Lines of it must come out as text, and its options and quotes as they are typed. */
static void append_text(struct buffer *page, const char *text)
{
	static const char *const escapes[] = { ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['`'] = "\\(ga",
					       ['"'] = "\\(dq", ['~'] = "\\(ti", ['^'] = "\\(ha" };
	for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
		if (*at == '.' && page->data[page->size - 1] == '\n')
			buffer_append_text(page, "\\&");
		if (*at < ARRAY_LENGTH(escapes) && escapes[*at])
			buffer_append_text(page, escapes[*at]);
		else
			buffer_append_u8(page, *at);
	}
}

/** @before and @after are markup. */
static void append_between(struct buffer *page, const char *before, const char *text, const char *after)
{
	buffer_append_text(page, before);
	append_text(page, text);
	buffer_append_text(page, after);
}

static void append_name(struct buffer *page, const struct option_row *row)
{
	AUTO(drop_memory) char *name = xasprintf("--%.*s", OPTION_NAME(row));
	append_between(page, "\\fB", name, "\\fR");
}

static void append_option(struct buffer *page, const struct option_row *row)
{
	buffer_append_text(page, ".TP\n");
	if (row->letter)
		buffer_printf(page, "\\fB\\-%c\\fR, ", row->letter);
	append_name(page, row);
	if (row->value_name)
		append_between(page, " \\fI", row->value_name, "\\fR");
	append_between(page, "\n", row->help, "\n");
}

static bool is_common(const struct option_row *row)
{
	const struct option_row *common = NULL;
	for (size_t i = 0; (common = common_option(i)) && common != row;)
		i++;
	return common;
}

static void append_command(struct buffer *page, const struct command *command)
{
	append_between(page, ".SS \"heapwhy ", command->name, *command->usage ? " " : "");
	append_between(page, "", command->usage, "\"\n");
	append_between(page, "", command->summary, ".\n");
	if (command->details)
		append_between(page, ".PP\n", command->details, "");
	if (command->subcommands)
		return;
	const struct option_row *row = NULL;
	bool has_common = false;
	for (size_t i = 0; (row = command_option(command, i)); i++) {
		if (!is_common(row)) {
			append_option(page, row);
		} else if (!option_is_listed("help version", row)) {
			buffer_append_text(page, has_common ? ",\n" : ".PP\nCommon options:\n");
			append_name(page, row);
			has_common = true;
		}
	}
	buffer_append_text(page, has_common ? ".\n" : "");
}

void manual_append(struct buffer *page)
{
	buffer_append_text(page, opening);
	buffer_append_text(page, ".SH COMMANDS\n");
	for (const struct command *const *command = commands; *command; command++) {
		append_command(page, *command);
		for (const struct command *const *sub = (*command)->subcommands; sub && *sub; sub++)
			append_command(page, *sub);
	}
	buffer_append_text(page, ".SH COMMON OPTIONS\nEach command above lists those that it takes.\n");
	const struct option_row *row = NULL;
	for (size_t i = 0; (row = common_option(i)); i++)
		append_option(page, row);
	buffer_append_text(page, closing);
}

#include "cli/help.h"

#include "base/file.h"
#include "cli/manual.h"
#include "cli/options.h"
#include "cli/output.h"

static void add_lines(struct answer *answer, const char *lines)
{
	while (*lines) {
		int length = (int)strcspn(lines, "\n");
		answer_line(answer, STYLE_PLAIN, "%.*s", length, lines);
		lines += length + (lines[length] != 0);
	}
}

static void add_heading(struct answer *answer, const char *heading)
{
	answer_blank_line(answer);
	answer_line(answer, STYLE_STRONG, "%s", heading);
}

static void list_commands(struct answer *answer, const struct command *const *list)
{
	int width = 10;
	for (const struct command *const *command = list; *command; command++)
		width = MAX(width, (int)strlen(command_word(*command)));
	add_heading(answer, "Commands:");
	for (const struct command *const *command = list; *command; command++)
		answer_line(answer, STYLE_PLAIN, "  %-*s %s", width, command_word(*command), (*command)->summary);
}

static char *option_form(const struct option_row *row)
{
	return xasprintf("--%.*s %s", OPTION_NAME(row), row->value_name ? row->value_name : "");
}

static void list_options(struct answer *answer, const struct command *command)
{
	int width = 18;
	const struct option_row *row = NULL;
	for (size_t i = 0; (row = command_option(command, i)); i++) {
		AUTO(drop_memory) char *form = option_form(row);
		width = MAX(width, (int)strlen(form));
	}
	add_heading(answer, "Options:");
	for (size_t i = 0; (row = command_option(command, i)); i++) {
		char letter[] = { '-', row->letter, ',', 0 };
		AUTO(drop_memory) char *form = option_form(row);
		answer_line(answer, STYLE_PLAIN, "  %-3s %-*s %s", row->letter ? letter : "", width, form, row->help);
	}
}

static void describe_all(struct answer *answer)
{
	answer_line(answer, STYLE_PLAIN, "heapwhy tells why a .NET process uses the memory it does.");
	add_heading(answer, "Usage: heapwhy COMMAND [SOURCE] [OPTIONS]");
	list_commands(answer, commands);
	add_lines(
		answer,
		"\n"
		"SOURCE is a pid, a process name, a container id, a core file, a recording, a .nettrace or a .gcdump.\n"
		"FILE:N is snapshot N of a recording. Left out, it is the only .NET process.\n"
		"\n"
		"Start with `heapwhy why PID`. `heapwhy COMMAND --help` lists a command's options.\n");
}

static void describe_command(struct answer *answer, const struct command *command)
{
	answer_line(answer, STYLE_STRONG, "Usage: heapwhy %s %s", command->name, command->usage);
	answer_blank_line(answer);
	answer_line(answer, STYLE_PLAIN, "%s.", command->summary);
	if (command->details) {
		answer_blank_line(answer);
		add_lines(answer, command->details);
	}
	if (command->subcommands)
		list_commands(answer, command->subcommands);
	else
		list_options(answer, command);
}

struct error *help_print(const struct command *command)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	if (command)
		describe_command(&answer, command);
	else
		describe_all(&answer);
	return command_print(&(struct arguments){ 0 }, &answer);
}

struct error *help_print_version(void)
{
	AUTO(answer_deinit) struct answer answer = { 0 };
	answer_line(&answer, STYLE_PLAIN, "heapwhy %s", HEAPWHY_VERSION);
	return command_print(&(struct arguments){ 0 }, &answer);
}

static struct error *print_manual(const struct arguments *arguments)
{
	if (arguments->operands.count)
		return error_usage("--man prints all commands, and takes no name");
	AUTO(buffer_deinit) struct buffer page = { 0 };
	manual_append(&page);
	return file_write_all(STDOUT_FILENO, page.data, page.size, "standard output");
}

static struct error *run(const struct arguments *arguments)
{
	if (*(const bool *)arguments->own)
		return print_manual(arguments);
	const struct command *command = NULL;
	if (arguments->operands.count)
		TRY(command_find(NULL, arguments_operand(arguments, 0), &command));
	if (command && arguments->operands.count > 1 && !command->subcommands)
		return error_usage("'%s' is one argument too many", arguments_operand(arguments, 1));
	if (arguments->operands.count > 1)
		TRY(command_find(command, arguments_operand(arguments, 1), &command));
	return help_print(command);
}

static const bool wants_manual;
static const struct option_row rows[] = {
	{ "man", NULL, OPTION_FLAG, 0, "print the man page, for `man -l -`", 0 },
};

const struct command help_command = {
	.name = "help",
	.usage = "[COMMAND]",
	.summary = "Show the commands, or one command's options",
	.most_operands = 2,
	.run = run,
	OWN_OPTIONS(rows, wants_manual),
};

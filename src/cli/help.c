#include "cli/help.h"

#include "cli/options.h"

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

static void describe_all(struct answer *answer)
{
	answer_line(answer, STYLE_PLAIN, "heapwhy tells why a .NET process uses the memory it does.");
	add_heading(answer, "Usage: heapwhy COMMAND [SOURCE] [OPTIONS]");
	add_heading(answer, "Commands:");
	for (const struct command *const *command = commands; *command; command++)
		answer_line(answer, STYLE_PLAIN, "  %-10s %s", (*command)->name, (*command)->summary);
	add_lines(answer, "\n"
			  "SOURCE is a pid, a process name, a container id, a core file or a recording.\n"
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
	add_heading(answer, "Options:");
	for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++) {
		if (!command_takes(command, row))
			continue;
		char letter[] = { '-', row->letter, ',', 0 };
		AUTO(drop_memory) char *form = xasprintf("--%s %s", row->name, row->value_name ? row->value_name : "");
		answer_line(answer, STYLE_PLAIN, "  %-3s %-18s %s", row->letter ? letter : "", form, row->help);
	}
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

static struct error *run(const struct arguments *arguments)
{
	const struct command *command = NULL;
	if (arguments->operands.count)
		TRY(command_find(arguments_operand(arguments, 0), &command));
	return help_print(command);
}

const struct command help_command = {
	.name = "help",
	.usage = "[COMMAND]",
	.summary = "Show the commands, or one command's options",
	.most_operands = 1,
	.run = run,
};

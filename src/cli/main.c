#include <fcntl.h>
#include <signal.h>

#include "cli/help.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "cli/via/far.h"
#include "cli/via/near.h"
#include "process/child.h"
#include "symbols/native_worker.h"

enum exit_code {
	EXIT_FAILED = 1,
	EXIT_WRONG_USAGE,
};

static void do_nothing(int number)
{
	(void)number;
}

/** A closed pipe and a file size limit become write errors. Unlike SIG_IGN, a handler is not passed on by exec(). */
static void survive_write_signals(void)
{
	struct sigaction action = { .sa_handler = do_nothing, .sa_flags = SA_RESTART };
	sigaction(SIGPIPE, &action, NULL);
	sigaction(SIGXFSZ, &action, NULL);
}

/** Otherwise the first file that we open would become standard output. Writing to these fails, as it should. */
static void occupy_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/", O_RDONLY) < 0)
			return;
}

static void *allocate_for_json(size_t size)
{
	return xreallocarray(NULL, size, 1);
}

static struct error *run(const struct arguments *arguments)
{
	if (arguments->version)
		return help_print_version();
	if (arguments->help)
		return help_print(arguments->command);
	if (!arguments->command)
		return error_hint(error_usage("no command given"),
				  "Start with `heapwhy why PID`. `heapwhy --help` lists the commands.");
	if (arguments->via)
		return via_run(arguments);
	TRY(arguments_check_output(arguments, "-o", arguments->output));
	child_remember_oom_rank();
	source_fit_to_machine();
	return arguments->command->run(arguments);
}

static struct error *with_usage_hint(struct error *error, const struct command *command)
{
	if (!command)
		return error_hint(error, "`heapwhy --help` lists the commands.");
	return error_hint(error, "Usage: heapwhy %s %s%s(--help lists the options)", command->name, command->usage,
			  *command->usage ? " " : "");
}

/** Microsoft's tools give 1 for a line that they cannot parse, and codes of their own for what fails later. */
static int exit_code_of(const struct error *error, const struct command *tool, bool parsed)
{
	if (tool)
		return parsed ? tool->exit_code(error) : EXIT_FAILED;
	return error->kind == ERROR_USAGE ? EXIT_WRONG_USAGE : command_exit_code ?: EXIT_FAILED;
}

int main(int argc, char **argv)
{
	native_worker_serve_if_asked(argc, argv);
	occupy_closed_streams();
	survive_write_signals();
	via_serve_if_asked(&argc, &argv);
	json_set_alloc_funcs(allocate_for_json, free);

	AUTO(arguments_deinit) struct arguments arguments = { 0 };
	AUTO(drop_error) struct error *error = arguments_parse(&arguments, argc, argv);
	bool parsed = !error;
	if (parsed)
		error = run(&arguments);
	terminal_clear_progress();
	if (!error)
		return command_exit_code;
	if (error->kind == ERROR_USAGE)
		error = with_usage_hint(error, arguments.command);
	terminal_print_error(error);
	return exit_code_of(error, arguments.tool, parsed);
}

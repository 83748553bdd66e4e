// In place of dotnet-dump.
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>

#include "base/file.h"
#include "base/file_name.h"
#include "base/output_file.h"
#include "capture/dump_file.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "cli/tool.h"

struct dump_options {
	const char *type;
	bool diag, crash_report;
	struct text_vec commands;
};
static const struct dump_options defaults;

#define AT(member) offsetof(struct dump_options, member)
static const struct option_row collect_options[] = {
	{ "type", "TYPE", OPTION_TEXT, AT(type), "Full (default), Heap, Mini or Triage; the last two hold no heap", 0 },
	{ "diag", NULL, OPTION_FLAG, AT(diag), "have the runtime log the work on its own standard output", 0 },
	{ "crashreport", NULL, OPTION_FLAG, AT(crash_report), "also write FILE" CRASH_REPORT_SUFFIX, 0 },
};
static const struct option_row analyze_options[] = {
	{ "command", "SOS", OPTION_LIST, AT(commands), "an SOS command to find the stand-in for", 'c' },
};

/** Fills in createdump's placeholders, and makes the path absolute. */
static char *output_path(const char *pattern, const struct tool_target *target)
{
	AUTO(buffer_deinit) struct buffer path = { 0 };
	AUTO(drop_memory) char *current = *pattern == '/' || strcmp(pattern, "-") == 0 ? NULL : getcwd(NULL, 0);
	AUTO(string_pool_deinit) struct string_pool pool = { 0 };
	char host[HOST_NAME_MAX + 1] = "";
	gethostname(host, sizeof(host) - 1);
	if (current)
		buffer_printf(&path, "%s/", strcmp(current, "/") == 0 ? "" : current);
	for (const char *at = pattern; *at; at++) {
		int placeholder = *at == '%' && at[1] && strchr("%pdeht", at[1]) ? *++at : 0;
		if (placeholder == 'p' || placeholder == 'd')
			buffer_printf(&path, "%d", target->pid);
		else if (placeholder == 'e')
			buffer_append_text(&path, path_file_name(tool_target_program(&pool, target)));
		else if (placeholder == 'h')
			buffer_append_text(&path, host);
		else if (placeholder == 't')
			buffer_printf(&path, "%jd", (intmax_t)(clock_wall() / SECOND));
		else
			buffer_append_u8(&path, (uint8_t)*at);
	}
	return buffer_take_text(&path);
}

static struct error *copy_to(int fd, struct output_file *output)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_os(errno, "reading the core");
	AUTO(drop_memory) uint8_t *window = xcalloc(1, MIB);
	for (uint64_t done = 0; done < (uint64_t)status.st_size; done += MIB) {
		size_t size = MIN(MIB, (uint64_t)status.st_size - done);
		if (stop_interrupt)
			return error_hint(error_os(EINTR, "writing %s", output->path), "Nothing was kept.");
		if (file_read_at(fd, window, size, done) != size)
			return error_hint(error_corrupt("the core could not be read past byte %ju", (uintmax_t)done),
					  "Try again.");
		TRY(file_write_all(output->fd, window, size, output->path));
	}
	return output_file_publish(output);
}

static struct error *bring_report(const struct dump_file *file, const struct output_file *core)
{
	AUTO(drop_fd) int report = dump_file_open_report(file);
	if (report < 0) {
		terminal_warn("the runtime wrote no crash report; its user may not write to the folder of %s",
			      file->path);
		return NULL;
	}
	AUTO(drop_memory) char *path = xasprintf("%s" CRASH_REPORT_SUFFIX, core->is_stream ? "core" : core->path);
	AUTO(output_file_deinit) struct output_file output = OUTPUT_FILE_NONE;
	TRY(output_file_init(&output, path));
	return copy_to(report, &output);
}

static struct error *write_core(const struct tool_target *target, const char *path, enum ipc_dump_type type,
				unsigned flags)
{
	// The output comes first, so that a mistake there costs the target no pause.
	AUTO(output_file_deinit) struct output_file output = OUTPUT_FILE_NONE;
	TRY(output_file_init(&output, path));
	TRY(output_check_binary(&output, "a core"));
	AUTO(drop_memory) char *folder = xstrdup(output.path);
	AUTO(dump_file_deinit) struct dump_file file = DUMP_FILE_NONE;
	TRY(dump_file_init(&file, target->process, output.is_stream ? NULL : dirname(folder), type));
	TRY(dump_file_fill(&file, target->ipc, type, flags));
	if (!file.is_in_wanted || renameat(file.folder, file.name, file.folder, path_file_name(output.path)) < 0)
		TRY(copy_to(file.fd, &output));
	if (flags & IPC_DUMP_CRASH_REPORT)
		TRY(bring_report(&file, &output));
	terminal_note("The process stood still for up to %s.", text_duration(file.pause).text);
	return NULL;
}

static struct error *collect(const struct arguments *arguments)
{
	static const char *const types[] = { "Mini", "Heap", "Triage", "Full" };
	static const char *const descriptions[] = { "dump", "dump with heap", "triage dump", "full" };
	const struct dump_options *options = arguments->own;
	unsigned index = IPC_DUMP_FULL - IPC_DUMP_MINI;
	TRY(arguments_choose("--type", options->type, types, ARRAY_LENGTH(types), &index));
	enum ipc_dump_type type = IPC_DUMP_MINI + index;
	unsigned flags = (options->diag ? IPC_DUMP_LOG : 0) | (options->crash_report ? IPC_DUMP_CRASH_REPORT : 0);

	AUTO(tool_target_deinit) struct tool_target target = { 0 };
	TRY(tool_target_connect(&target, arguments));
	AUTO(drop_memory) char *usual_name = xasprintf("core_%s", tool_timestamp().text);
	AUTO(drop_memory) char *path = output_path(arguments->output ? arguments->output : usual_name, &target);
	if (!target.process && strcmp(path, "-") == 0)
		return error_hint(
			error_usage("the core cannot be fetched from a process that is not visible from here"),
			"Give -o a path in the target's file system.");
	tool_say(arguments, "Writing %s to %s", descriptions[index], output_label(path));
	if (target.process) {
		TRY(write_core(&target, path, type, flags));
	} else {
		TRY(ipc_dump(target.ipc, path, type, flags, DUMP_TIMEOUT));
		terminal_warn("the process is not visible from here, so the core is in its own file system");
	}
	tool_say(arguments, "Complete");
	return NULL;
}

/** The first row whose words a command has stands in for it. FILE is the core. */
static const struct stand_in {
	const char *sos;      // a command, or several between |, and an option
	const char *question; // the words after "heapwhy"
	const char *gives;
} stand_ins[] = {
	{ "dumpheap -dead", "heap FILE --dead", "unreachable objects by type" },
	{ "dumpheap -stat", "heap FILE", "live objects by type, with retained sizes" },
	{ "dumpheap -type", "objects FILE --type T", "the instances of a type" },
	{ "dumpheap -mt", "objects FILE --type T", "the same: types go by name" },
	{ "dumpheap", "heap FILE", "live objects by type" },
	{ "gcroot|pathto", "paths FILE --type T", "what holds them, merged; `object` has one object's path" },
	{ "dumpobj|do|dumparray|da|dumpvc", "object FILE ADDRESS", "fields, referrers and the path from a root" },
	{ "objsize|gcwhere", "object FILE ADDRESS", "its retained size and generation" },
	{ "eeheap|gcheapstat|dumpgen|dg", "heap FILE --by generation", "the bytes in each generation" },
	{ "gchandles|finalizequeue|fq", "heap FILE --by root", "what each kind of root holds" },
	{ "clrstack|parallelstacks|pstacks|eestack", "threads FILE", "all stacks, merged, with source lines" },
	{ "clrthreads|threads|threadpool|tp", "threads FILE", "each thread's state, and the pool's queue" },
	{ "syncblk|dumplocks", "threads FILE", "locks, their owners and waiters, and deadlocks" },
	{ "dumpasync", "threads FILE --async", "the logical stacks of suspended async methods" },
	{ "printexception|pe|dumpexceptions", "objects FILE --type *Exception", "the exceptions in the heap" },
	{ "timerinfo|ti", "objects FILE --type TimerQueueTimer", "the timers" },
};

static bool has_word(const char *text, const char *separators, const char *word, size_t length)
{
	for (; *text; text += strspn(text, separators)) {
		size_t span = strcspn(text, separators);
		if (span == length && strncasecmp(text, word, length) == 0)
			return true;
		text += span;
	}
	return false;
}

static const struct stand_in *find_stand_in(const char *command)
{
	command += strspn(command, " !");
	for (const struct stand_in *row = stand_ins; row < stand_ins + ARRAY_LENGTH(stand_ins); row++) {
		const char *option = strchr(row->sos, ' ');
		if (has_word(row->sos, "| ", command, strcspn(command, " ")) &&
		    (!option || has_word(command, " ", option + 1, strlen(option + 1))))
			return row;
	}
	return NULL;
}

static void describe(struct answer *answer, const char *sos, const struct stand_in *row, const char *file)
{
	AUTO(buffer_deinit) struct buffer command = { 0 };
	AUTO(drop_memory) char *words = xstrdup(row->question);
	buffer_append_text(&command, "heapwhy");
	for (char *rest = words; rest;) {
		const char *word = strsep(&rest, " ");
		buffer_append_u8(&command, ' ');
		text_append_shell_word(&command, strcmp(word, "FILE") == 0 ? file : word);
	}
	answer_line(answer, STYLE_PLAIN, "%s: %s", sos, row->gives);
	answer_line(answer, STYLE_COMMAND, "    %s", buffer_text(&command));
}

/** It fails, so that a script does not take the advice for the output of SOS. */
static struct error *analyze(const struct arguments *arguments)
{
	const struct dump_options *options = arguments->own;
	const char *file = arguments->operands.count ? arguments_operand(arguments, 0) : "FILE";
	AUTO(answer_deinit) struct answer answer = { 0 };
	VEC_FOR_EACH (command, &options->commands) {
		const struct stand_in *row = find_stand_in(*command);
		if (row)
			describe(&answer, *command, row, file);
		else if (!has_word("exit quit q", " ", *command, strlen(*command)))
			answer_line(&answer, STYLE_PLAIN, "%s: no question stands in for it", *command);
	}
	bool lists_all = !answer.passages.count;
	for (size_t i = 0; lists_all && i < ARRAY_LENGTH(stand_ins); i++)
		describe(&answer, stand_ins[i].sos, &stand_ins[i], file);
	TRY(command_print(arguments, &answer));
	AUTO(drop_memory) char *start = text_command("why", file, NULL);
	return error_hint(error_unsupported("heapwhy has no SOS prompt; its questions read a core directly"),
			  "Start with: %s", start);
}

static const struct command collect_command = {
	.name = "dump collect",
	.usage = "[-p PID] [--type TYPE] [-o FILE]",
	.summary = "Have the runtime write a core of its process",
	.details = "It needs no ptrace. The process stands still until the core is written; `heapwhy snapshot` is much "
		   "quicker.\n"
		   "FILE is where heapwhy runs, also for a target in a container.\n",
	.options = OPTIONS_PORT "output",
	.via = { .content = VIA_BINARY, .extension = ".core" },
	.run = collect,
	OWN_OPTIONS(collect_options, defaults),
};

static const struct command analyze_command = {
	.name = "dump analyze",
	.usage = "[FILE] [-c SOS]...",
	.summary = "Tell which question stands in for each SOS command",
	.most_operands = 1,
	.run = analyze,
	OWN_OPTIONS(analyze_options, defaults),
};

const struct command dump_command = {
	.name = "dump",
	.usage = "COMMAND [OPTIONS]",
	.summary = "Write a core of a process, as dotnet-dump does",
	.subcommands = (const struct command *const[]){ &collect_command, &analyze_command, TOOL_PS("dump"), NULL },
	.exit_code = tool_exit_as_dump,
};

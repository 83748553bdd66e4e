#include "cli/tool.h"

#include <limits.h>

#include "base/file_name.h"
#include "capture/targets.h"
#include "cli/output.h"

enum tool_exit_code {
	TOOL_SESSION_FAILED = 1,
	TOOL_TRACING_FAILED,
	TOOL_WRONG_ARGUMENT,
	TOOL_FAILED = 255,
};

int tool_exit_as_counters(const struct error *error)
{
	return error->kind == ERROR_USAGE ? TOOL_WRONG_ARGUMENT : TOOL_SESSION_FAILED;
}

int tool_exit_as_trace(const struct error *error)
{
	return error->kind == ERROR_USAGE ? TOOL_WRONG_ARGUMENT : TOOL_TRACING_FAILED;
}

int tool_exit_as_dump(const struct error *error)
{
	(void)error;
	return TOOL_FAILED;
}

void tool_say(const struct arguments *arguments, const char *format, ...)
{
	AUTO(drop_memory) char *text = FORMATTED(format);
	AUTO(answer_deinit) struct answer answer = { 0 };
	answer_line(&answer, STYLE_PLAIN, "%s", text);
	// A remark that cannot be shown is no reason to lose what is being collected.
	error_discard(command_report(&(struct arguments){ .output = arguments->output }, &answer));
}

struct short_text tool_timestamp(void)
{
	struct short_text stamp;
	struct tm parts;
	time_t now = time(NULL);
	strftime(stamp.text, sizeof(stamp.text), "%Y%m%d_%H%M%S", localtime_r(&now, &parts));
	return stamp;
}

enum ps_column {
	PS_PID,
	PS_NAME,
	PS_PATH,
	PS_COMMAND_LINE,
	PS_COLUMN_COUNT,
};

const char *tool_program_path(struct string_pool *pool, const struct process *process)
{
	char path[PATH_MAX];
	ssize_t length = readlinkat(process->folder, "exe", path, sizeof(path));
	return string_pool_format(pool, "%.*s", (int)MAX(length, 0), path);
}

static const char *command_line(struct answer *answer, const struct process *process)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	error_discard(process_read_file(process, "cmdline", &text));
	text.size -= text.size && !text.data[text.size - 1];
	for (size_t i = 0; i < text.size; i++)
		text.data[i] = text.data[i] ? text.data[i] : ' ';
	return answer_keep(answer, buffer_text(&text));
}

struct error *tool_ps(const struct arguments *arguments)
{
	TRY(proc_check());
	AUTO(target_list_deinit) struct target_list list;
	target_list_init(&list);
	AUTO(answer_deinit) struct answer answer = { 0 };
	AUTO(text_vec_deinit) struct text_vec cells = { 0 };
	VEC_FOR_EACH (target, &list.targets) {
		const char *path = tool_program_path(&answer.strings, target->process);
		text_vec_push(&cells, string_pool_format(&answer.strings, "%d", target->process->pid));
		text_vec_push(&cells, path_file_name(path));
		text_vec_push(&cells, path);
		text_vec_push(&cells, command_line(&answer, target->process));
	}
	int widths[PS_COLUMN_COUNT] = { 0 };
	for (size_t i = 0; i < cells.count; i++)
		widths[i % PS_COLUMN_COUNT] = MAX(widths[i % PS_COLUMN_COUNT], (int)strlen(cells.items[i]));
	for (size_t i = 0; i < cells.count; i += PS_COLUMN_COUNT) {
		const char **row = cells.items + i;
		answer_line(&answer, STYLE_PLAIN, " %*s  %-*s  %-*s  %s", widths[PS_PID], row[PS_PID], widths[PS_NAME],
			    row[PS_NAME], widths[PS_PATH], row[PS_PATH], row[PS_COMMAND_LINE]);
	}
	if (!cells.count)
		answer_line(&answer, STYLE_PLAIN, "No supported .NET processes were found");
	if (list.hidden)
		answer_warn(&answer, "%zu more run as another user; run heapwhy as root to see them", list.hidden);
	return command_print(arguments, &answer);
}

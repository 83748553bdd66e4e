#include "query/subject.h"

#include "base/clock.h"

void subject_introduce(const struct subject *subject, struct answer *answer)
{
	const struct snapshot *snapshot = subject->snapshot;
	const struct process_identity *process = &snapshot->process;
	if (process->pid)
		answer_say(answer, STYLE_FAINT, "%s%spid %u", process->name, *process->name ? ", " : "", process->pid);
	else
		answer_say(answer, STYLE_FAINT, "%s", *process->name ? process->name : subject->source);
	if (*process->runtime)
		answer_say(answer, STYLE_FAINT, ", .NET %s", process->runtime);
	if (subject->is_live) {
		answer_say(answer, STYLE_FAINT, ", paused for %s", text_duration(snapshot->total_pause).text);
		answer_set(answer, "pause_ms", json_real((double)snapshot->total_pause / MILLISECOND));
	}
	answer_blank_line(answer);
	answer_warn_of(answer, snapshot, NULL);
}

/** Standard input, or what a shell makes of <(...): another command cannot open it by that name. */
static bool is_read_once(const char *source)
{
	return strcmp(source, "-") == 0 || starts_with(source, "-:") || starts_with(source, "/dev/stdin") ||
	       starts_with(source, "/dev/fd/");
}

static char *format_command(const struct subject *subject, const char *command, const char *word, va_list words)
{
	struct buffer line = { 0 };
	const char *source = is_read_once(subject->source) ? "FILE" : subject->source;
	buffer_printf(&line, "%s %s %s", text_program, command, *source == '-' ? "./" : "");
	text_append_shell_word(&line, source);
	for (; word; word = va_arg(words, const char *)) {
		buffer_append_u8(&line, ' ');
		text_append_shell_word(&line, word);
	}
	text_append_option(&line, "--sysroot", subject->sysroot);
	text_append_option(&line, "--dac", subject->dac);
	return buffer_take_text(&line);
}

char *subject_command(const struct subject *subject, const char *command, const char *word, ...)
{
	va_list words;
	va_start(words, word);
	char *line = format_command(subject, command, word, words);
	va_end(words);
	return line;
}

void subject_suggest(const struct subject *subject, struct answer *answer, const char *command, const char *word, ...)
{
	va_list words;
	va_start(words, word);
	AUTO(drop_memory) char *line = format_command(subject, command, word, words);
	va_end(words);
	answer_suggest(answer, line);
}

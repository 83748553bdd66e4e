#include "query/subject.h"

#include "base/clock.h"

void subject_introduce(const struct subject *subject, struct answer *answer)
{
	const struct snapshot *snapshot = subject->snapshot;
	const struct process_identity *process = &snapshot->process;
	answer_say(answer, STYLE_FAINT, "%s%spid %u", process->name, *process->name ? ", " : "", process->pid);
	if (*process->runtime)
		answer_say(answer, STYLE_FAINT, ", .NET %s", process->runtime);
	if (subject->is_live) {
		answer_say(answer, STYLE_FAINT, ", paused for %s", text_duration(snapshot->pause).text);
		answer_set(answer, "pause_ms", json_real((double)snapshot->pause / MILLISECOND));
	}
	answer_blank_line(answer);
	answer_warn_of(answer, snapshot, NULL);
}

static void append_option(struct buffer *line, const char *option, const char *value)
{
	if (!value)
		return;
	buffer_printf(line, " %s ", option);
	text_append_shell_word(line, value);
}

void subject_suggest(const struct subject *subject, struct answer *answer, const char *command, const char *word, ...)
{
	AUTO(buffer_deinit) struct buffer line = { 0 };
	buffer_printf(&line, "heapwhy %s %s", command, *subject->source == '-' ? "./" : "");
	text_append_shell_word(&line, subject->source);
	va_list words;
	va_start(words, word);
	for (; word; word = va_arg(words, const char *)) {
		buffer_append_u8(&line, ' ');
		text_append_shell_word(&line, word);
	}
	va_end(words);
	append_option(&line, "--sysroot", subject->sysroot);
	append_option(&line, "--dac", subject->dac);
	answer_suggest(answer, buffer_text(&line));
}

#include "cli/terminal.h"

#include <sys/ioctl.h>

#include "base/file.h"
#include "query/text.h"

#define ERASE_LINE "\r\033[K"
#define USUAL_COLUMNS 80

static bool progress_shown;
static _Thread_local void (*progress_listener)(const char *text);

bool terminal_can_draw(int fd)
{
	const char *kind = getenv("TERM");
	return isatty(fd) && !(kind && strcmp(kind, "dumb") == 0);
}

bool terminal_has_colour(int fd)
{
	const char *forbidden = getenv("NO_COLOR");
	return terminal_can_draw(fd) && !(forbidden && *forbidden);
}

bool terminal_is_in_background(int fd)
{
	pid_t foreground = tcgetpgrp(fd);
	return foreground >= 0 && foreground != getpgrp();
}

static void write_out(const void *bytes, size_t size)
{
	// There is nowhere left to report a failure.
	error_discard(file_write_all(STDERR_FILENO, bytes, size, "standard error"));
}

void terminal_divert_progress(void (*listener)(const char *text))
{
	progress_listener = listener;
}

void terminal_clear_progress(void)
{
	if (progress_shown)
		write_out(ERASE_LINE, strlen(ERASE_LINE));
	progress_shown = false;
}

/** A line that wraps could not be erased. */
static void cut_to_screen(struct buffer *line)
{
	struct winsize screen = { 0 };
	size_t columns =
		ioctl(STDERR_FILENO, TIOCGWINSZ, &screen) == 0 && screen.ws_col ? screen.ws_col : USUAL_COLUMNS;
	if (line->size < columns)
		return;
	line->size = columns - 1;
	while (line->size && (line->data[line->size] & 0xc0) == 0x80)
		line->size--;
}

void terminal_progress(const char *format, ...)
{
	AUTO(drop_memory) char *text = FORMATTED(format);
	if (progress_listener)
		progress_listener(text);
	// A job in the background must not draw over the prompt.
	if (progress_listener || !terminal_can_draw(STDERR_FILENO) || terminal_is_in_background(STDERR_FILENO))
		return;
	AUTO(buffer_deinit) struct buffer line = { 0 };
	text_append_safe(&line, text);
	buffer_append_text(&line, "...");
	cut_to_screen(&line);
	terminal_clear_progress();
	write_out(line.data, line.size);
	progress_shown = true;
}

static void print_line(const char *label, const char *colour, const char *text)
{
	if (progress_listener)
		return;
	terminal_clear_progress();
	AUTO(buffer_deinit) struct buffer line = { 0 };
	if (*label && terminal_has_colour(STDERR_FILENO))
		buffer_printf(&line, "\033[%sm%s\033[0m", colour, label);
	else
		buffer_append_text(&line, label);
	text_append_safe(&line, text);
	buffer_append_u8(&line, '\n');
	write_out(line.data, line.size);
}

void terminal_warn(const char *format, ...)
{
	AUTO(drop_memory) char *text = FORMATTED(format);
	print_line("warning: ", "1;33", text);
}

void terminal_note(const char *format, ...)
{
	AUTO(drop_memory) char *text = FORMATTED(format);
	print_line("", "0", text);
}

void terminal_print_error(const struct error *error)
{
	print_line("heapwhy: ", "1;31", error->message);
	if (error->hint)
		print_line("  ", "0", error->hint);
}

#include "cli/record_screen.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/clock.h"
#include "base/file.h"
#include "cli/terminal.h"
#include "query/text.h"

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define DOWN_OR_SCROLL "\033D"
#define SCROLL_DOWN_TO "\033[1;%ur"
#define ERASE_BELOW "\033[J"
#define ERASE_LINE "\033[2K"
// Wide characters make a line longer than we count, and one that wrapped could not be erased.
#define NO_WRAP "\033[?7l"
#define WRAP "\033[?7h"

#define FIXED_LINES 3 // the title, the memory and the heading
#define FOOTER_LINES (FIXED_LINES + 3)
#define LEAST_ROWS_FOR_FOOTER (3 * FOOTER_LINES)

static enum screen_layout layout;
static struct winsize size;
static struct buffer shown;
static char eraser[48];
static volatile sig_atomic_t is_shown;

static void add_line(struct buffer *lines, const char *text, bool stands_out)
{
	AUTO(buffer_deinit) struct buffer safe = { 0 };
	text_append_safe(&safe, text);
	size_t end = 0;
	for (size_t column = 0; end < safe.size; end++)
		if ((safe.data[end] & 0xc0) != 0x80 && ++column >= size.ws_col)
			break;
	stands_out = stands_out && terminal_has_colour(STDERR_FILENO);
	buffer_printf(lines, "\r" ERASE_LINE "%s%.*s%s\n", stands_out ? "\033[7m" : "", (int)end, buffer_text(&safe),
		      stands_out ? "\033[0m" : "");
}

static void add_title(struct buffer *lines, const struct screen_contents *contents)
{
	long long seconds = contents->view->time / SECOND;
	AUTO(drop_memory)
	char *title = xasprintf(" %.32s (%d)  %lld:%02lld:%02lld  %zu snapshot%s  %s  %s ", contents->view->name,
				contents->view->pid, seconds / 3600, seconds / 60 % 60, seconds % 60,
				contents->snapshot_count, text_plural(contents->snapshot_count),
				text_bytes(contents->file_size).text, contents->hint);
	add_line(lines, title, true);
}

static void add_memory(struct buffer *lines, const struct tally_view *view)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (view->resident)
		buffer_printf(&text, " resident %s", text_bytes(view->resident).text);
	if (view->heap)
		buffer_printf(&text, "   heap %s   %s GC%s", text_bytes(view->heap).text,
			      text_count(view->gc_count).text, text_plural(view->gc_count));
	if (view->limit)
		buffer_printf(&text, "   container %s of %s", text_bytes(view->container).text,
			      text_bytes(view->limit).text);
	add_line(lines, buffer_text(&text), false);
}

static void add_growers(struct buffer *lines, const struct tally_view *view, size_t count)
{
	add_line(lines,
		 !view->grower_count ? " Nothing is growing."
		 : view->is_sampled  ? " Growing fastest (estimated from a sample):"
				     : " Growing fastest:",
		 false);
	for (size_t i = 0; i < count; i++) {
		AUTO(drop_memory) char *line = i < view->grower_count ? grower_line(&view->growers[i]) : NULL;
		add_line(lines, line ?: "", false);
	}
}

static void place_below(struct buffer *out, const struct buffer *lines, size_t count)
{
	buffer_append_text(out, is_shown ? eraser : "");
	buffer_append_text(out, NO_WRAP);
	buffer_append(out, lines->data, lines->size);
	buffer_append_text(out, "\r" WRAP);
	snprintf(eraser, sizeof(eraser), "\r\033[%zuA" ERASE_BELOW, count);
}

/** The cursor is the child's: it ends where it was, even in the middle of a line. */
static void place_in_footer(struct buffer *out, const struct buffer *lines)
{
	unsigned last_free_row = size.ws_row - FOOTER_LINES;
	if (!is_shown) {
		for (unsigned i = 0; i < FOOTER_LINES; i++)
			buffer_append_text(out, DOWN_OR_SCROLL);
		buffer_printf(out, "\033[%dA", FOOTER_LINES);
	}
	buffer_printf(out, SAVE_CURSOR "\033[0m" SCROLL_DOWN_TO NO_WRAP, last_free_row);
	unsigned row = last_free_row;
	for (size_t at = 0; at < lines->size;) {
		const uint8_t *line = lines->data + at;
		size_t length = (size_t)((const uint8_t *)memchr(line, '\n', lines->size - at) - line);
		buffer_printf(out, "\033[%uH", ++row);
		buffer_append(out, line, length);
		at += length + 1;
	}
	buffer_append_text(out, WRAP RESTORE_CURSOR);
	snprintf(eraser, sizeof(eraser), SAVE_CURSOR SCROLL_DOWN_TO "\033[%uH" ERASE_BELOW RESTORE_CURSOR, size.ws_row,
		 last_free_row + 1);
}

/** A program that reads single keys is likely to draw on the whole screen too. */
static bool is_in_line_mode(void)
{
	struct termios mode;
	return tcgetattr(STDERR_FILENO, &mode) == 0 && (mode.c_lflag & ICANON);
}

static void follow_size(void)
{
	struct winsize now = { 0 };
	ioctl(STDERR_FILENO, TIOCGWINSZ, &now);
	now.ws_col = now.ws_col ?: 80;
	if (now.ws_row == size.ws_row && now.ws_col == size.ws_col)
		return;
	// A resize may have moved the footer to any row below the cursor.
	if (layout == SCREEN_FOOTER)
		snprintf(eraser, sizeof(eraser), SAVE_CURSOR SCROLL_DOWN_TO RESTORE_CURSOR ERASE_BELOW, now.ws_row);
	record_screen_remove();
	size = now;
}

void record_screen_begin(enum screen_layout wanted)
{
	layout = terminal_can_draw(STDERR_FILENO) ? wanted : SCREEN_NONE;
	if (layout == SCREEN_FOOTER)
		(void)atexit(record_screen_remove);
}

void record_screen_draw(const struct screen_contents *contents)
{
	if (layout == SCREEN_NONE || terminal_is_in_background(STDERR_FILENO))
		return;
	if (layout == SCREEN_FOOTER && !is_in_line_mode()) {
		record_screen_end();
		return;
	}
	follow_size();
	size_t rows = size.ws_row ?: 24;
	if (layout == SCREEN_FOOTER ? size.ws_row < LEAST_ROWS_FOR_FOOTER : rows <= FIXED_LINES)
		return;
	size_t growers = layout == SCREEN_FOOTER ? FOOTER_LINES - FIXED_LINES
						 : MIN(contents->view->grower_count, rows - 1 - FIXED_LINES);
	AUTO(buffer_deinit) struct buffer lines = { 0 };
	add_title(&lines, contents);
	add_memory(&lines, contents->view);
	add_growers(&lines, contents->view, growers);
	if (is_shown && strcmp(buffer_text(&lines), buffer_text(&shown)) == 0)
		return;

	AUTO(buffer_deinit) struct buffer out = { 0 };
	if (layout == SCREEN_FOOTER)
		place_in_footer(&out, &lines);
	else
		place_below(&out, &lines, FIXED_LINES + growers);
	is_shown = true;
	// In one write, which the terminal does not mix with the child's.
	error_discard(file_write_all(STDERR_FILENO, out.data, out.size, "standard error"));
	shown.size = 0;
	buffer_append(&shown, lines.data, lines.size);
}

void record_screen_make_way(void)
{
	if (layout == SCREEN_IN_PLACE)
		record_screen_remove();
}

void record_screen_remove(void)
{
	if (is_shown && write(STDERR_FILENO, eraser, strlen(eraser)) < 0)
		layout = SCREEN_NONE;
	is_shown = false;
}

void record_screen_forget(void)
{
	is_shown = false;
}

void record_screen_end(void)
{
	follow_size();
	record_screen_remove();
	layout = SCREEN_NONE;
	buffer_deinit(&shown);
}

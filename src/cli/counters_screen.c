#include "cli/counters_screen.h"

#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/file.h"
#include "cli/stop.h"
#include "cli/terminal.h"

// The alternate screen, no cursor, and no wrapping should the terminal find a line wider than we do.
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[0m\033[?7h\033[?25h\033[?1049l"
#define USUAL_WIDTH 80
#define USUAL_HEIGHT 24
#define TOP_LINES 2 // the title and the headings
#define INTERVALS_UNTIL_SILENT 3

/** Containers rarely set a locale and their terminals speak UTF-8, so only a locale that says otherwise counts. */
static bool locale_lacks_unicode(void)
{
	static const char *const variables[] = { "LC_ALL", "LC_CTYPE", "LANG" };
	for (size_t i = 0; i < ARRAY_LENGTH(variables); i++) {
		const char *locale = getenv(variables[i]);
		if (locale && *locale)
			return !strcasestr(locale, "utf");
	}
	return false;
}

void counters_screen_begin(struct counters_screen *screen, const char *name, pid_t pid, int64_t interval)
{
	screen->title = xasprintf("%s (%d)", name, pid);
	screen->table.ascii = locale_lacks_unicode();
	screen->interval = interval;
	screen->last_reading_at = clock_now();
}

void counters_screen_add(struct counters_screen *screen, const struct counter_reading *reading)
{
	counters_table_add(&screen->table, reading);
	screen->last_reading_at = clock_now();
	screen->outdated |= !screen->paused;
}

static void follow_size(struct counters_screen *screen)
{
	struct winsize size = { 0 };
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	size_t width = size.ws_col ? size.ws_col : USUAL_WIDTH;
	size_t height = size.ws_row ? size.ws_row : USUAL_HEIGHT;
	if (width != screen->width || height != screen->height) {
		screen->outdated = true;
		screen->shown.size = 0;
	}
	screen->width = width;
	screen->height = height;
}

static void follow_keys(struct counters_screen *screen)
{
	size_t page = MAX(screen->height, 2 * TOP_LINES + 1) - 2 * TOP_LINES;
	for (char key = 0; (key = stop_take_key());) {
		if (key == 'p' || key == 'r')
			screen->paused = key == 'p';
		else if (key == 'j' || key == ' ')
			screen->first_row += key == 'j' ? 1 : page;
		else if (key == 'k' || key == 'b')
			screen->first_row -= MIN(screen->first_row, key == 'k' ? 1 : page);
	}
}

static void add_title(const struct counters_screen *screen, struct table_line_vec *lines)
{
	AUTO(buffer_deinit) struct buffer title = { 0 };
	int64_t silence = clock_now() - screen->last_reading_at;
	buffer_printf(&title, "%s  ", screen->title);
	if (screen->paused)
		buffer_append_text(&title, "paused");
	else if (silence > INTERVALS_UNTIL_SILENT * screen->interval)
		buffer_printf(&title, "no values for %d s", (int)(silence / SECOND));
	else
		buffer_append_text(&title, screen->table.series.count ? "running" : "waiting for values");
	if (stop_has_keys())
		buffer_printf(&title, "    %s, q quit", screen->paused ? "r resume" : "p pause");
	table_lines_add(lines, STYLE_STRONG, buffer_text(&title), screen->width);
}

static void append_line(struct buffer *out, const struct table_line *line)
{
	const char *style = line->style == STYLE_STRONG  ? "1"
			    : line->style == STYLE_FAINT ? "2"
			    : line->style == STYLE_BAD   ? "33"
							 : NULL;
	if (style && terminal_has_colour(STDOUT_FILENO))
		buffer_printf(out, "\033[%sm%s\033[0m", style, line->text);
	else
		buffer_append_text(out, line->text);
}

/** Lines past the bottom are dropped. */
static void place_lines(struct buffer *frame, size_t *row, size_t height, const struct table_line *lines, size_t count)
{
	for (size_t i = 0; i < count && *row < height; i++) {
		buffer_printf(frame, "\033[%zu;1H\033[2K", ++*row);
		append_line(frame, &lines[i]);
	}
}

static void compose(struct counters_screen *screen, const struct text_vec *warnings, struct buffer *frame)
{
	AUTO(table_lines_deinit) struct table_line_vec title = { 0 };
	AUTO(table_lines_deinit) struct table_line_vec foot = { 0 };
	add_title(screen, &title);
	for (size_t i = 0; i < MIN(warnings->count, screen->height / 4); i++)
		table_lines_add(&foot, STYLE_BAD, warnings->items[i], screen->width);

	size_t rows = screen->lines.count - 1;
	size_t room = screen->height - MIN(screen->height, TOP_LINES + foot.count);
	room -= rows > room && room > 1;
	screen->first_row = MIN(screen->first_row, rows - MIN(rows, room));
	if (rows > room) {
		AUTO(drop_memory)
		char *place = xasprintf("rows %zu-%zu of %zu; arrows, space and b scroll", screen->first_row + 1,
					screen->first_row + room, rows);
		table_lines_add(&foot, STYLE_FAINT, place, screen->width);
	}
	size_t row = 0;
	place_lines(frame, &row, screen->height, title.items, 1);
	place_lines(frame, &row, screen->height, screen->lines.items, 1);
	place_lines(frame, &row, screen->height, screen->lines.items + 1 + screen->first_row, MIN(rows, room));
	place_lines(frame, &row, screen->height, foot.items, foot.count);
	if (row < screen->height)
		buffer_printf(frame, "\033[%zu;1H\033[J", row + 1);
}

static void lay_out(struct counters_screen *screen)
{
	table_lines_deinit(&screen->lines);
	counters_table_lay_out(&screen->table, screen->width, &screen->lines);
	screen->outdated = false;
}

static struct error *show(const void *bytes, size_t size)
{
	return file_write_all(STDOUT_FILENO, bytes, size, "standard output");
}

struct error *counters_screen_update(struct counters_screen *screen, const struct text_vec *warnings)
{
	if (stop_take_continued())
		screen->entered = false;
	// A job in the background must not draw over the prompt.
	if (terminal_is_in_background(STDOUT_FILENO))
		return NULL;
	if (!screen->entered) {
		stop_set_farewell(LEAVE_SCREEN);
		TRY(show(ENTER_SCREEN, strlen(ENTER_SCREEN)));
		screen->entered = true;
		screen->shown.size = 0;
	}
	follow_size(screen);
	follow_keys(screen);
	if (screen->outdated)
		lay_out(screen);
	AUTO(buffer_deinit) struct buffer frame = { 0 };
	compose(screen, warnings, &frame);
	if (strcmp(buffer_text(&frame), buffer_text(&screen->shown)) == 0)
		return NULL;
	screen->shown.size = 0;
	buffer_append(&screen->shown, frame.data, frame.size);
	return show(frame.data, frame.size);
}

void counters_screen_end(struct counters_screen *screen)
{
	stop_end();
	if (!screen->table.series.count)
		return;
	follow_size(screen);
	lay_out(screen);
	AUTO(buffer_deinit) struct buffer text = { 0 };
	VEC_FOR_EACH (line, &screen->lines) {
		append_line(&text, line);
		buffer_append_u8(&text, '\n');
	}
	// The terminal may be gone, which is then why we end.
	error_discard(show(text.data, text.size));
}

void counters_screen_deinit(struct counters_screen *screen)
{
	counters_table_deinit(&screen->table);
	table_lines_deinit(&screen->lines);
	buffer_deinit(&screen->shown);
	free(screen->title);
}

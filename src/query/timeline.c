#include "query/timeline.h"

#include <math.h>

#include "query/activity_subject.h"
#include "query/fate_text.h"

#define SPARK_WIDTH 32
#define SNAPSHOTS_IN_TEXT 8
#define LEAST_POINTS 3
#define MOST_WHOLE 0x1p62

/** A line in short. */
struct course {
	const struct timeline_line *line;
	double first, last, least, most;
	size_t most_at; // a tick
};
DEFINE_VEC(course_vec, struct course);

static struct course course_of(const struct timeline_line *line)
{
	struct course course = { line, NAN, NAN, NAN, NAN, 0 };
	VEC_FOR_EACH (value, &line->values) {
		if (isnan(*value))
			continue;
		if (isnan(course.first) || *value > course.most) {
			course.most = *value;
			course.most_at = (size_t)(value - line->values.items);
		}
		course.first = isnan(course.first) ? *value : course.first;
		course.least = fmin(course.least, *value);
		course.last = *value;
	}
	return course;
}

/** Memory comes first, from the outside in; counters come last. */
static struct course_vec list_courses(const struct timeline *timeline, bool keeps_order)
{
	const char *const leading[] = {
		SERIES_CONTAINER,
		SERIES_LIMIT,
		SERIES_CONTAINER_OTHERS,
		SERIES_CONTAINER_CACHE,
		SERIES_CONTAINER_TMPFS,
		SERIES_CONTAINER_KERNEL,
		SERIES_CONTAINER_SOCKETS,
		SERIES_RESIDENT,
		SERIES_PEAK_RESIDENT,
		SERIES_ANONYMOUS,
		SERIES_HEAP_LIMIT,
		SERIES_HEAP_COMMITTED,
		SERIES_HEAP,
		SERIES_GEN0,
		SERIES_GEN1,
		SERIES_GEN2,
		SERIES_LARGE,
		SERIES_PINNED,
		timeline_account_line(ACCOUNT_MANAGED),
		timeline_account_line(ACCOUNT_MALLOC),
		timeline_account_line(ACCOUNT_MMAP),
		LINE_GCS,
		LINE_GC_PAUSE,
		SERIES_THREADS,
		SERIES_DESCRIPTORS,
		SERIES_SOCKETS,
		SERIES_ASSEMBLIES,
	};
	struct course_vec courses = { 0 };
	AUTO(map_deinit) struct map listed = { 0 };
	for (size_t i = 0; i < ARRAY_LENGTH(leading) && !keeps_order; i++) {
		const struct timeline_line *line = timeline_find(timeline, leading[i]);
		if (line && map_add(&listed, (uintptr_t)line))
			course_vec_push(&courses, course_of(line));
	}
	VEC_FOR_EACH (line, &timeline->lines)
		if (map_add(&listed, (uintptr_t)line))
			course_vec_push(&courses, course_of(line));
	return courses;
}

static bool is_bytes(const struct timeline_line *line)
{
	return strcmp(line->unit, "bytes") == 0;
}

static int64_t whole(double value)
{
	return (int64_t)fmax(fmin(value, MOST_WHOLE), -MOST_WHOLE);
}

static const char *value_as_text(struct answer *answer, const struct timeline_line *line, double value)
{
	if (value >= 0 && is_bytes(line))
		return string_pool_format(&answer->strings, "%10s", text_bytes(whole(value)).text);
	if (value >= 0 && strcmp(line->name, LINE_GC_PAUSE) == 0)
		return string_pool_format(&answer->strings, "%10s", text_duration(whole(value * SECOND)).text);
	if (value >= 1000 && value < MOST_WHOLE)
		return string_pool_format(&answer->strings, "%10s", text_count(whole(round(value))).text);
	return string_pool_format(&answer->strings, "%10.4g", value);
}

/** Each character is the highest value of its time, on a scale from zero, so that noise looks small. */
static const char *sparkline(struct answer *answer, const struct timeline *timeline, const struct course *course)
{
	static const char *const bars[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	const size_t steps = ARRAY_LENGTH(bars) - 1, count = timeline->times.count;
	const uint64_t *times = timeline->times.items;
	double highs[SPARK_WIDTH], span = (double)(times[count - 1] - times[0]) + 1, bottom = fmin(course->least, 0);
	for (size_t i = 0; i < SPARK_WIDTH; i++)
		highs[i] = NAN;
	for (size_t tick = 0; tick < count; tick++) {
		size_t at =
			count <= SPARK_WIDTH ? tick : (size_t)((double)(times[tick] - times[0]) / span * SPARK_WIDTH);
		at = MIN(at, SPARK_WIDTH - 1);
		highs[at] = fmax(highs[at], course->line->values.items[tick]);
	}
	AUTO(buffer_deinit) struct buffer text = { 0 };
	for (size_t i = 0; i < MIN(count, SPARK_WIDTH); i++) {
		double height = fmin(fmax((highs[i] - bottom) / (course->most - bottom), 0), 1);
		buffer_append_text(&text, isnan(highs[i]) ? " " : bars[lround(height * (double)steps)]);
	}
	return answer_keep(answer, buffer_text(&text));
}

static bool is_worth_showing(const struct course *course, const struct timeline_question *question)
{
	const char *name = course->line->name;
	bool is_in_summary = strcmp(name, SERIES_LIMIT) == 0 || strcmp(name, SERIES_PEAK_RESIDENT) == 0 ||
			     strcmp(name, SERIES_HEAP_LIMIT) == 0;
	return question->by || !question->top || (!is_in_summary && (course->least != 0 || course->most != 0));
}

static struct error *add_sparklines(const struct timeline *timeline, const struct course_vec *courses,
				    const struct timeline_question *question, struct answer *answer)
{
	static const struct column columns[] = {
		{ NULL, "     First", COLUMN_TEXT }, { NULL, "      Last", COLUMN_TEXT },
		{ NULL, "   Highest", COLUMN_TEXT }, { NULL, "Course", COLUMN_TEXT },
		{ NULL, "Name", COLUMN_TEXT },
	};
	size_t count = 0, row = 0;
	VEC_FOR_EACH (course, courses)
		count += is_worth_showing(course, question);
	if (count)
		answer_blank_line(answer);
	struct table *table = NULL;
	TRY(answer_add_table(answer, &(struct table_layout){ TABLE_COLUMNS(columns), .not_in_csv = true }, count,
			     question->by ? 0 : question->top, &table));
	VEC_FOR_EACH (course, courses) {
		const struct timeline_line *line = course->line;
		if (!is_worth_showing(course, question) || row == table->row_count)
			continue;
		bool shows_unit = *line->unit && !is_bytes(line) && strcmp(line->name, LINE_GC_PAUSE) != 0;
		TABLE_SET_ROW(
			table, row++, { .text = value_as_text(answer, line, course->first) },
			{ .text = value_as_text(answer, line, course->last) },
			{ .text = value_as_text(answer, line, course->most) },
			{ .text = sparkline(answer, timeline, course) },
			{ .text = shows_unit ? string_pool_format(&answer->strings, "%s (%s)", line->name, line->unit)
					     : line->name });
	}
	return NULL;
}

/** What a tick's sizes come to. Lines by function or type add up, and the others are parts of the resident set. */
static double weight_of(const struct timeline *timeline, const struct timeline_line *resident, size_t tick)
{
	if (resident)
		return fmax(resident->values.items[tick], 0);
	double sum = 0;
	VEC_FOR_EACH (line, &timeline->lines)
		sum += is_bytes(line) ? fmax(line->values.items[tick], 0) : 0;
	return sum;
}

/** One row for the ticks from @start to before @end. Its sizes are of one tick, so that they still add up. */
static void merge_ticks(const struct timeline *timeline, const struct course_vec *courses,
			const struct timeline_line *resident, size_t start, size_t end, union cell *row)
{
	size_t fullest = start;
	for (size_t tick = start + 1; tick < end; tick++)
		if (weight_of(timeline, resident, tick) >= weight_of(timeline, resident, fullest))
			fullest = tick;
	row[0].number = (int64_t)timeline->times.items[fullest];
	for (size_t i = 0; i < courses->count; i++) {
		const struct timeline_line *line = courses->items[i].line;
		double value = line->values.items[fullest];
		bool takes_highest = !is_bytes(line) || isnan(value);
		for (size_t tick = start; tick < end && takes_highest; tick++)
			value = fmax(value, line->values.items[tick]);
		row[i + 1].real = value;
	}
}

/** The first of @count ticks in @row of @rows. The first and the last tick keep a row of their own. */
static size_t first_tick_of(size_t row, size_t rows, size_t count)
{
	return rows == count || !row ? row : row == rows ? count : 1 + (row - 1) * (count - 2) / (rows - 2);
}

static struct error *add_ticks(const struct timeline *timeline, const struct course_vec *courses,
			       const struct timeline_question *question, struct column *columns, struct answer *answer)
{
	AUTO(map_deinit) struct map keys = { 0 };
	columns[0] = (struct column){ answer_unique_key(answer, &keys, "seconds"), NULL, COLUMN_SECONDS };
	for (size_t i = 0; i < courses->count; i++)
		columns[i + 1] = (struct column){ answer_unique_key(answer, &keys, courses->items[i].line->name), NULL,
						  COLUMN_REAL };
	const struct table_layout layout = {
		.key = "ticks", .columns = columns, .column_count = courses->count + 1, .not_in_text = true
	};
	struct table *table = NULL;
	size_t count = timeline->times.count;
	size_t rows = question->points ? MIN(MAX(question->points, LEAST_POINTS), count) : count;
	TRY(answer_add_table(answer, &layout, rows, 0, &table));
	const struct timeline_line *resident = question->by ? NULL : timeline_find(timeline, SERIES_RESIDENT);
	for (size_t row = 0; row < rows; row++)
		merge_ticks(timeline, courses, resident, first_tick_of(row, rows, count),
			    first_tick_of(row + 1, rows, count), table_row(table, row));
	if (rows < count)
		answer_set(answer, "ticks_merged", json_integer((json_int_t)count));
	return NULL;
}

static struct error *add_series(const struct course_vec *courses, const struct column *of_ticks, struct answer *answer)
{
	static const struct column columns[] = {
		{ "name", NULL, COLUMN_TEXT }, { "unit", NULL, COLUMN_TEXT }, { "first", NULL, COLUMN_REAL },
		{ "last", NULL, COLUMN_REAL }, { "min", NULL, COLUMN_REAL },  { "max", NULL, COLUMN_REAL },
	};
	struct table *table = NULL;
	TRY(answer_add_table(answer,
			     &(struct table_layout){ .key = "series", TABLE_COLUMNS(columns), .not_in_text = true },
			     courses->count, 0, &table));
	for (size_t i = 0; i < courses->count; i++) {
		const struct course *course = &courses->items[i];
		TABLE_SET_ROW(table, i, { .text = of_ticks[i + 1].key }, { .text = course->line->unit },
			      { .real = course->first }, { .real = course->last }, { .real = course->least },
			      { .real = course->most });
	}
	return NULL;
}

static struct course find_course(const struct timeline *timeline, const char *name)
{
	static const struct timeline_line empty;
	return course_of(timeline_find(timeline, name) ?: &empty);
}

static void summarise_memory(const struct timeline *timeline, struct answer *answer)
{
	struct course resident = find_course(timeline, SERIES_RESIDENT);
	struct course high_water = find_course(timeline, SERIES_PEAK_RESIDENT),
		      limit = find_course(timeline, SERIES_LIMIT);
	// The kernel's mark also sees what lies between two readings, but it may date from before the first.
	bool is_from_start = !timeline->range.start && timeline->activity->accounts[ACCOUNT_MMAP].from_start;
	bool uses_mark = high_water.last > resident.most && (is_from_start || high_water.last > high_water.first);
	const struct course *peak = uses_mark ? &high_water : &resident;
	answer_set(answer, "peak_resident", peak->most > 0 ? json_integer(whole(peak->most)) : json_null());
	if (!(resident.least >= 0))
		return;
	answer_say(answer, STYLE_STRONG, "Resident memory went from %s to %s", text_bytes(whole(resident.first)).text,
		   text_bytes(whole(resident.last)).text);
	answer_say(answer, STYLE_PLAIN, ", with a peak of %s at %s", text_bytes(whole(peak->most)).text,
		   text_moment((int64_t)timeline->times.items[peak->most_at]).text);
	if (limit.last > 0)
		answer_say(answer, STYLE_PLAIN, ". The limit is %s", text_bytes(whole(limit.last)).text);
	double heap_limit = find_course(timeline, SERIES_HEAP_LIMIT).last;
	if (heap_limit > 0)
		answer_say(answer, STYLE_PLAIN, ". The GC's hard limit is %s", text_bytes(whole(heap_limit)).text);
	answer_line(answer, STYLE_PLAIN, ".");
}

static struct error *add_gcs(const struct timeline *timeline, struct answer *answer)
{
	static const struct column columns[] = {
		{ "seconds", NULL, COLUMN_SECONDS },
		{ "generation", NULL, COLUMN_ID },
		{ "kind", NULL, COLUMN_TEXT },
		{ "reason", NULL, COLUMN_TEXT },
		{ "pause_seconds", NULL, COLUMN_SECONDS },
	};
	const struct gc_totals *gc = &timeline->gc;
	struct table *table = NULL;
	TRY(answer_add_table(answer,
			     &(struct table_layout){ .key = "gcs", TABLE_COLUMNS(columns), .not_in_text = true },
			     timeline->gcs.count, 0, &table));
	table->omitted = gc->count - timeline->gcs.count;
	struct mark longest = { 0 };
	VEC_FOR_EACH (mark, &timeline->gcs) {
		TABLE_SET_ROW(table, mark - timeline->gcs.items, { mark->time }, { mark->value },
			      { .text = mark->kind == MARK_GC ? "blocking" : "background" }, { .text = mark->text },
			      { mark->duration });
		longest = mark->duration >= longest.duration ? *mark : longest;
	}
	answer_set(answer, "gc",
		   json_pack("{sI sI sI sI sI sf so}", "count", (json_int_t)gc->count, "gen0",
			     (json_int_t)gc->by_generation[0], "gen1", (json_int_t)gc->by_generation[1], "gen2",
			     (json_int_t)gc->by_generation[2], "background", (json_int_t)gc->background,
			     "pause_seconds", gc->pause / SECOND, "longest_pause_seconds",
			     json_nanoseconds(longest.duration)));
	if (!gc->count)
		return NULL;
	answer_line(answer, STYLE_PLAIN,
		    "%s GC%s (%s gen0, %s gen1, %s gen2) paused it for %s, the longest for %s at %s.",
		    text_count(gc->count).text, text_plural(gc->count), text_count(gc->by_generation[0]).text,
		    text_count(gc->by_generation[1]).text, text_count(gc->by_generation[2]).text,
		    text_duration(whole(gc->pause)).text, text_duration(longest.duration).text,
		    text_moment(longest.time).text);
	return NULL;
}

static struct error *add_snapshots(const struct mark_vec *snapshots, struct answer *answer)
{
	static const struct column columns[] = {
		{ "number", NULL, COLUMN_ID },
		{ "seconds", NULL, COLUMN_SECONDS },
		{ "pause_seconds", NULL, COLUMN_SECONDS },
	};
	struct table *table = NULL;
	TRY(answer_add_table(answer,
			     &(struct table_layout){ .key = "snapshots", TABLE_COLUMNS(columns), .not_in_text = true },
			     snapshots->count, 0, &table));
	for (size_t i = 0; i < snapshots->count; i++) {
		const struct mark *mark = &snapshots->items[i];
		TABLE_SET_ROW(table, i, { mark->value }, { mark->time }, { mark->duration });
		if (i + 1 < SNAPSHOTS_IN_TEXT || i + 1 == snapshots->count)
			answer_say(answer, STYLE_PLAIN, "%s%jd at %s",
				   !i                      ? "Snapshot "
				   : i < SNAPSHOTS_IN_TEXT ? ", "
							   : " ... ",
				   (intmax_t)mark->value, text_moment(mark->time).text);
	}
	if (snapshots->count)
		answer_line(answer, STYLE_PLAIN, ".");
	return NULL;
}

static struct error *add_libraries(const struct mark_vec *marks, struct answer *answer)
{
	static const struct column columns[] = {
		{ "seconds", NULL, COLUMN_SECONDS },
		{ "event", NULL, COLUMN_TEXT },
		{ "path", NULL, COLUMN_TEXT },
	};
	struct table *table = NULL;
	TRY(answer_add_table(answer,
			     &(struct table_layout){ .key = "libraries", TABLE_COLUMNS(columns), .not_in_text = true },
			     marks->count, 0, &table));
	const struct mark *last = NULL;
	size_t loaded = 0;
	VEC_FOR_EACH (mark, marks) {
		bool is_load = mark->kind == MARK_LIBRARY_LOADED;
		TABLE_SET_ROW(table, mark - marks->items, { mark->time }, { .text = is_load ? "loaded" : "unloaded" },
			      { .text = mark->text });
		loaded += is_load;
		last = is_load ? mark : last;
	}
	if (!marks->count)
		return NULL;
	answer_say(answer, STYLE_PLAIN, "Libraries: %zu loaded, %zu unloaded", loaded, marks->count - loaded);
	if (last)
		answer_say(answer, STYLE_PLAIN, "; the last to load was %s at %s", basename(last->text),
			   text_moment(last->time).text);
	answer_line(answer, STYLE_PLAIN, ".");
	return NULL;
}

static struct error *add_events(const struct timeline *timeline, const struct timeline_question *question,
				struct answer *answer)
{
	summarise_memory(timeline, answer);
	TRY(add_gcs(timeline, answer));
	TRY(add_snapshots(&question->snapshots, answer));
	TRY(add_libraries(&timeline->libraries, answer));
	bool has_code = timeline->has_exit && timeline->exit_code >= 0;
	answer_set(answer, "exited", json_boolean(timeline->has_exit));
	answer_set(answer, "exit_code", has_code ? json_integer(timeline->exit_code) : json_null());
	struct fate fate = fate_of(&timeline->fate, timeline->activity);
	if (timeline->range.to && fate.time > timeline->range.to)
		fate.kind = FATE_UNKNOWN;
	answer_tell_out_of_memory(answer, &fate);
	if (has_code)
		answer_line(answer, STYLE_PLAIN, "The process exited with code %jd.", (intmax_t)timeline->exit_code);
	else if (timeline->has_exit)
		answer_line(answer, STYLE_PLAIN, "The process exited.");
	json_t *estimates = json_array();
	for (enum account account = 0; account < ACCOUNT_COUNT; account++)
		if (timeline->activity->accounts[account].sample_interval &&
		    timeline_find(timeline, timeline_account_line(account)))
			json_array_append_new(estimates, json_string(timeline_account_line(account)));
	answer_set(answer, "estimated_series", estimates);
	return NULL;
}

static void introduce_groups(const struct timeline *timeline, const struct timeline_question *question,
			     struct answer *answer)
{
	enum account account = question->account;
	answer_set(answer, "by", json_text(question->by));
	answer_set(answer, "kind", json_text(account_name(account)));
	activity_qualify(timeline->activity, account, answer);
	answer_line(answer, STYLE_STRONG, "%s %s memory by %s%s%s", account == ACCOUNT_MMAP ? "Resident" : "Live",
		    account_name(account), question->by,
		    timeline->activity->accounts[account].sample_interval ? ", estimated" : "",
		    timeline->lines.count ? ":" : ": none.");
}

/** The account that grew most. Mappings also hold the other two, so they count only if neither did. */
static enum account most_grown(const struct timeline *timeline)
{
	double growth[ACCOUNT_COUNT];
	for (enum account account = 0; account < ACCOUNT_COUNT; account++) {
		struct course course = find_course(timeline, timeline_account_line(account));
		growth[account] = course.last - (timeline->range.start ? course.first : 0);
	}
	if (growth[ACCOUNT_MANAGED] > 0 || growth[ACCOUNT_MALLOC] > 0)
		return growth[ACCOUNT_MANAGED] == fmax(growth[ACCOUNT_MANAGED], growth[ACCOUNT_MALLOC])
			       ? ACCOUNT_MANAGED
			       : ACCOUNT_MALLOC;
	return growth[ACCOUNT_MMAP] > 0 ? ACCOUNT_MMAP : ACCOUNT_COUNT;
}

struct error *query_timeline(const struct timeline *timeline, const struct timeline_question *question,
			     struct answer *answer)
{
	activity_introduce(timeline->activity, &timeline->range, answer);
	answer_set(answer, "started_at", json_nanoseconds(timeline->activity->started_at));
	AUTO(course_vec_deinit) struct course_vec courses = list_courses(timeline, question->by);
	AUTO(drop_memory) struct column *columns = xcalloc(courses.count + 1, sizeof(*columns));
	TRY(add_ticks(timeline, &courses, question, columns, answer));
	TRY(add_series(&courses, columns, answer));
	if (question->by)
		introduce_groups(timeline, question, answer);
	else
		TRY(add_events(timeline, question, answer));
	TRY(add_sparklines(timeline, &courses, question, answer));

	const struct subject subject = { .source = question->source };
	enum account account = question->by ? question->account : most_grown(timeline);
	if (question->by)
		subject_suggest(&subject, answer, "stacks", "--kind", account_name(account), NULL);
	else if (json_is_object(json_object_get(answer->json, "out_of_memory")))
		subject_suggest(&subject, answer, "why", NULL, NULL);
	else if (account != ACCOUNT_COUNT)
		subject_suggest(&subject, answer, "timeline", "--by", "function", "--kind", account_name(account),
				NULL);
	return NULL;
}

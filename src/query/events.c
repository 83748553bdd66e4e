#include "query/events.h"

static const struct column count_columns[] = {
	{ "provider", "Provider", COLUMN_TEXT }, { "id", "Id", COLUMN_ID },
	{ "count", "Count", COLUMN_COUNT },      { "payload_bytes", "Payload", COLUMN_BYTES },
	{ "name", "Event", COLUMN_TEXT },
};

static const struct column list_columns[] = {
	{ "microseconds", "Microseconds", COLUMN_COUNT },
	{ "thread", "Thread", COLUMN_ID },
	{ "provider", "Provider", COLUMN_TEXT },
	{ "id", "Id", COLUMN_ID },
	{ "name", "Event", COLUMN_TEXT },
	{ "fields", "Fields", COLUMN_TEXT },
};

static void describe_trace(const struct events *events, struct answer *answer)
{
	answer_say(answer, STYLE_STRONG, "%s event%s in %s", text_count(events->count).text, text_plural(events->count),
		   text_duration(events->duration).text);
	if (events->pid)
		answer_say(answer, STYLE_PLAIN, " of process %u", events->pid);
	if (events->lost)
		answer_line(answer, STYLE_BAD, "; %s lost", text_count(events->lost).text);
	else
		answer_line(answer, STYLE_PLAIN, "; none lost");
	answer_set(answer, "events", json_integer((json_int_t)events->count));
	answer_set(answer, "lost", json_integer((json_int_t)events->lost));
	answer_set(answer, "seconds", json_nanoseconds(events->duration));
	answer_set(answer, "pid", events->pid ? json_integer(events->pid) : json_null());
	answer_set(answer, "format_version", json_integer(events->format_version));
	answer_set(answer, "pointer_size", json_integer(events->pointer_size));
	VEC_FOR_EACH (warning, &events->warnings)
		answer_warn(answer, "%s", *warning);
}

static struct error *add_counts(const struct events *events, size_t top, struct answer *answer)
{
	const struct table_layout layout = { .key = "rows",
					     TABLE_COLUMNS(count_columns),
					     .not_in_text = !events->counts.count };
	struct table *table = NULL;
	TRY(answer_add_table(answer, &layout, events->counts.count, top, &table));
	for (size_t row = 0; row < table->row_count; row++) {
		const struct event_count *kind = &events->counts.items[row];
		TABLE_SET_ROW(table, row, { .text = kind->provider }, { kind->id }, { (int64_t)kind->count },
			      { (int64_t)kind->payload_bytes }, { .text = kind->name });
	}
	return NULL;
}

static struct error *add_list(const struct events *events, uint64_t matched, struct answer *answer)
{
	const struct table_layout layout = { .key = "list", TABLE_COLUMNS(list_columns), .not_in_text = !matched };
	struct table *table = NULL;
	TRY(answer_add_table(answer, &layout, matched, events->listed.count, &table));
	for (size_t row = 0; row < table->row_count; row++) {
		const struct listed_event *event = &events->listed.items[row];
		TABLE_SET_ROW(table, row, { event->time / 1000 }, { (int64_t)event->thread },
			      { .text = event->provider }, { event->id }, { .text = event->name },
			      { .text = event->fields });
	}
	return NULL;
}

struct error *query_events(const struct events *events, const struct events_question *question, struct answer *answer)
{
	describe_trace(events, answer);
	uint64_t matched = 0;
	VEC_FOR_EACH (kind, &events->counts)
		matched += kind->count;
	if (question->is_filtered) {
		answer_set(answer, "matched", json_integer((json_int_t)matched));
		answer_line(answer, STYLE_PLAIN, "%s of them match%s.", matched ? text_count(matched).text : "None",
			    matched > 1 ? "" : "es");
	}
	if (matched)
		answer_blank_line(answer);
	return question->list ? add_list(events, matched, answer) : add_counts(events, question->top, answer);
}

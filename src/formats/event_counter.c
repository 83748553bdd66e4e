#include "formats/event_counter.h"

#include <fnmatch.h>

#include "eventpipe/event_names.h"

#define NOT_WANTED (-1)
#define MOST_RAW_BYTES 64

static bool matches(const char *pattern, const char *text)
{
	return !pattern || (text && fnmatch(pattern, text, FNM_CASEFOLD) == 0);
}

static void add_kind(void *context, struct nettrace_kind *kind)
{
	struct event_counter *counter = context;
	struct events *events = counter->events;
	const char *name = event_name(kind);
	AUTO(drop_memory) char *id = xasprintf("%u", kind->id);
	kind->tag = NOT_WANTED;
	if (!matches(counter->provider, kind->provider) ||
	    !(matches(counter->event, name) || matches(counter->event, id)))
		return;
	// An EventSource numbers the events that it makes at run time as they come, so one id can have several names.
	AUTO(drop_memory)
	char *key = xasprintf("%s %zu %s%s", id, strlen(kind->provider), kind->provider, name ? name : "");
	uint32_t *row = map_entry(&counter->row_by_key, string_pool_id(&events->strings, key, strlen(key)));
	if (*row == MAP_ABSENT) {
		*row = (uint32_t)events->counts.count;
		event_count_vec_push(&events->counts,
				     (struct event_count){
					     .provider = string_pool_add(&events->strings, kind->provider),
					     .name = name ? string_pool_add(&events->strings, name) : NULL,
					     .id = kind->id,
				     });
	}
	kind->tag = (int)*row;
}

static struct error *count_event(void *context, const struct nettrace_event *event)
{
	const struct event_counter *counter = context;
	if (event->kind->tag != NOT_WANTED) {
		struct event_count *row = &counter->events->counts.items[event->kind->tag];
		row->count++;
		row->payload_bytes += event->payload_size;
	}
	return NULL;
}

static void append_quoted(struct buffer *out, const char *text)
{
	buffer_append_u8(out, '"');
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			buffer_append_u8(out, '\\');
		buffer_append_u8(out, (uint8_t)*text);
	}
	buffer_append_u8(out, '"');
}

static const char *describe_payload(struct event_counter *counter, const struct nettrace_event *event)
{
	struct buffer *text = &counter->text;
	text->size = 0;
	if (!event->kind->field_count || !nettrace_decode(event, &counter->values)) {
		for (size_t i = 0; i < MIN(event->payload_size, MOST_RAW_BYTES); i++)
			buffer_printf(text, "%02x", event->payload[i]);
		if (event->payload_size > MOST_RAW_BYTES)
			buffer_printf(text, "... (%u bytes)", event->payload_size);
		return buffer_text(text);
	}
	VEC_FOR_EACH (value, &counter->values.list) {
		buffer_printf(text, "%s%s=", text->size ? " " : "", value->name);
		if (value->text)
			append_quoted(text, value->text);
		else
			nettrace_value_print(value, text);
	}
	return buffer_text(text);
}

static struct error *list_event(void *context, const struct nettrace_event *event)
{
	struct event_counter *counter = context;
	struct events *events = counter->events;
	if (event->kind->tag != NOT_WANTED && events->listed.count < counter->most_listed) {
		const struct event_count *row = &events->counts.items[event->kind->tag];
		listed_event_vec_push(
			&events->listed,
			(struct listed_event){
				.time = nettrace_time(event->trace, event->ticks),
				.thread = event->thread,
				.provider = row->provider,
				.name = row->name,
				.id = row->id,
				.fields = string_pool_add(&events->strings, describe_payload(counter, event)),
			});
	}
	return count_event(context, event);
}

struct nettrace_sink event_counter_sink(struct event_counter *counter)
{
	return (struct nettrace_sink){
		.context = counter,
		.kind = add_kind,
		.event = counter->most_listed ? list_event : count_event,
		.in_time_order = counter->most_listed,
	};
}

static int compare_counts(const void *a, const void *b)
{
	const struct event_count *x = a, *y = b;
	if (x->count != y->count)
		return COMPARE(y->count, x->count);
	return x->provider != y->provider ? strcmp(x->provider, y->provider) : COMPARE(x->id, y->id);
}

void event_counter_finish(struct event_counter *counter, const struct nettrace_summary *trace)
{
	struct events *events = counter->events;
	events->format_version = trace->version;
	events->pointer_size = trace->pointer_size;
	events->pid = trace->pid;
	events->duration = MAX(nettrace_time(trace, trace->last_ticks), 0);
	events->count = trace->events;
	events->lost = trace->lost;
	nettrace_warnings(trace, &events->strings, &events->warnings);
	event_count_vec_sort(&events->counts, compare_counts);
	while (events->counts.count && !events->counts.items[events->counts.count - 1].count)
		events->counts.count--;
}

void event_counter_deinit(struct event_counter *counter)
{
	map_deinit(&counter->row_by_key);
	nettrace_values_deinit(&counter->values);
	buffer_deinit(&counter->text);
}

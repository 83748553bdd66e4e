#include "capture/recorder/vital_events.h"

#include "capture/recorder/event_feed.h"

// Each thread that writes takes 100 KB or more of it until the next flush, and server GC has one for each processor.
#define BUFFER_MB 16
#define TAG_RUNTIME (-1) // the counter reader's tags are positive

void vital_events_init(struct vital_events *events, const char *counters)
{
	events->counters.selection = &events->selection;
	events->counters.is_quiet = true;
	error_discard(counter_selection_parse(&events->selection, counters));
}

void vital_events_deinit(struct vital_events *events)
{
	counter_reader_deinit(&events->counters);
	counter_selection_deinit(&events->selection);
	gc_log_deinit(&events->gcs);
}

struct session_options vital_events_request(struct vital_events *events, const struct process *process, bool with_gcs,
					    bool with_counters)
{
	static const struct session_provider gcs = { PROVIDER_RUNTIME, KEYWORD_GC, EVENT_LEVEL_INFORMATIONAL, NULL };
	struct session_options session = { &gcs, 1, event_feed_buffer_mb(process, BUFFER_MB), .no_stacks = true };
	if (!with_counters)
		return session;
	struct session_provider_vec *providers = &events->counters.providers;
	counter_reader_request(&events->counters);
	if (with_gcs)
		session_provider_vec_push(providers, gcs);
	session.providers = providers->items;
	session.provider_count = providers->count;
	return session;
}

void vital_events_tag(void *context, struct nettrace_kind *kind)
{
	struct nettrace_sink counters = counter_reader_sink(&((struct vital_events *)context)->counters);
	if (gc_is_runtime_kind(kind))
		kind->tag = TAG_RUNTIME;
	else
		counters.kind(counters.context, kind);
	kind->skips_order = kind->tag != TAG_RUNTIME; // counters would wait for the next ones
}

struct error *vital_events_take(void *context, const struct nettrace_event *event)
{
	struct vital_events *events = context;
	if (event->kind->tag != TAG_RUNTIME) {
		struct nettrace_sink counters = counter_reader_sink(&events->counters);
		return counters.event(counters.context, event);
	}
	if (event->kind->id == GC_EVENT_HEAP_SIZES)
		runtime_read_heap_sizes(&events->sizes, event);
	else
		gc_log_add(&events->gcs, event, event_feed_time(event));
	return NULL;
}

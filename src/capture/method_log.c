#include "capture/method_log.h"

#include "formats/trace_events.h"

#define BUFFER_MB 16

struct logged_event {
	uint32_t id, version;
	size_t start, size; // in `payloads`
};
DEFINE_VEC(logged_event_vec, struct logged_event);

struct method_log {
	struct nettrace *trace;
	struct session *session; // NULL once it has ended or failed
	struct logged_event_vec events;
	struct buffer payloads;
	bool follows_map;
	struct map handles; // the writer's, by id and version
};

static struct error *keep_event(void *context, const struct nettrace_event *event)
{
	struct method_log *log = context;
	int tag = event->kind->tag;
	struct logged_event kept = { 0, event->version, log->payloads.size, event->payload_size };
	if (tag == TRACE_METHOD_FROM_NOW || tag == TRACE_METHOD_UNTIL_NOW)
		kept.id = RUNDOWN_METHOD_AT_START;
	else if (tag == TRACE_MAP_OF_LAST_METHOD || tag == TRACE_MAP_OF_NEXT_METHOD)
		kept.id = RUNDOWN_IL_MAP_AT_START;
	else if (tag == TRACE_MODULE)
		kept.id = RUNDOWN_MODULE_AT_START;
	else
		return NULL;
	buffer_append(&log->payloads, event->payload, event->payload_size);
	struct logged_event *last = logged_event_vec_push(&log->events, kept);
	// At the end of a trace a map comes before its method, and at the start after it.
	if (log->follows_map && tag == TRACE_METHOD_UNTIL_NOW && log->events.count > 1) {
		*last = last[-1];
		last[-1] = kept;
	}
	log->follows_map = tag == TRACE_MAP_OF_NEXT_METHOD;
	return NULL;
}

static struct nettrace *create_reader(struct method_log *log)
{
	return nettrace_create("the list of methods",
			       &(struct nettrace_sink){ .context = log, .kind = trace_tag_kind, .event = keep_event });
}

static struct error *list_methods(struct method_log *log, struct ipc *ipc)
{
	struct session_provider nothing = { .name = PROVIDER_HEAPWHY };
	struct session_options options = { .providers = &nothing, .provider_count = 1, .rundown = true };
	AUTO(drop_nettrace) struct nettrace *trace = create_reader(log);
	AUTO(drop_session) struct session *session = NULL;
	TRY(session_start(ipc, &options, trace, &session));
	return session_stop(session);
}

struct error *method_log_start(struct ipc *ipc, bool is_running, struct method_log **ret)
{
	AUTO(drop_method_log) struct method_log *log = xcalloc(1, sizeof(*log));
	// The runtime reports compiled methods only at this level, which would add much else to the user's session.
	struct session_provider runtime = { PROVIDER_RUNTIME, KEYWORDS_LOADER_JIT_AND_IL_MAPS, EVENT_LEVEL_VERBOSE,
					    NULL };
	struct session_options options = {
		.providers = &runtime, .provider_count = 1, .buffer_mb = BUFFER_MB, .no_stacks = true
	};
	log->trace = create_reader(log);
	TRY(session_start(ipc, &options, log->trace, &log->session));
	if (is_running)
		TRY(list_methods(log, ipc));
	*ret = TAKE(log);
	return NULL;
}

void method_log_destroy(struct method_log *log)
{
	if (!log)
		return;
	session_destroy(log->session);
	nettrace_destroy(log->trace);
	logged_event_vec_deinit(&log->events);
	buffer_deinit(&log->payloads);
	map_deinit(&log->handles);
	free(log);
}

void method_log_pass_on(struct method_log *log, struct nettrace_writer *writer, int64_t ticks)
{
	// A failure here costs names at most, and those are counted when the trace is read.
	if (log->session && (error_discard(session_read(log->session, 0)) || session_has_ended(log->session)))
		session_destroy(TAKE(log->session));
	VEC_FOR_EACH (event, &log->events) {
		struct nettrace_kind kind = {
			.provider = PROVIDER_RUNDOWN, .name = "", .id = event->id, .version = event->version
		};
		uint32_t *handle = map_entry(&log->handles, (uint64_t)event->id << 32 | event->version);
		if (*handle == MAP_ABSENT)
			*handle = nettrace_writer_define(writer, &kind);
		nettrace_writer_add(writer, *handle, OWN_EVENT_THREAD, ticks, log->payloads.data + event->start,
				    event->size);
	}
	log->events.count = log->payloads.size = 0;
}

void method_log_stop(struct method_log *log)
{
	if (log->session)
		error_discard(session_stop(log->session));
	session_destroy(TAKE(log->session));
}

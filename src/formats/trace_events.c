#include "formats/trace_events.h"

// All times are nanoseconds, spent during the interval that ends at the event.
static const struct nettrace_field thread_time[] = {
	{ .name = "OSThreadID", .type = NETTRACE_U32 },
	{ .name = "IntervalNSec", .type = NETTRACE_U64 },
	{ .name = "CpuNSec", .type = NETTRACE_U64 },
};
static const struct nettrace_field thread_name[] = {
	{ .name = "OSThreadID", .type = NETTRACE_U32 },
	{ .name = "Name", .type = NETTRACE_STRING },
};
static const struct nettrace_field source_line[] = {
	{ .name = "Address", .type = NETTRACE_U64 },       { .name = "MethodID", .type = NETTRACE_U64 },
	{ .name = "Line", .type = NETTRACE_U32 },          { .name = "File", .type = NETTRACE_STRING },
	{ .name = "OtherLines", .type = NETTRACE_STRING },
};

const struct nettrace_kind *own_event_kind(enum own_event id)
{
#define KIND(own_id, own_name, own_fields)              \
	[own_id] = {                                    \
		.provider = PROVIDER_HEAPWHY,           \
		.id = (own_id),                         \
		.name = (own_name),                     \
		.level = EVENT_LEVEL_INFORMATIONAL,     \
		.fields = (own_fields),                 \
		.field_count = ARRAY_LENGTH(own_fields) \
	}
	static const struct nettrace_kind kinds[OWN_EVENT_END] = {
		KIND(OWN_THREAD_TIME, "ThreadTime", thread_time),
		KIND(OWN_THREAD_NAME, "ThreadName", thread_name),
		KIND(OWN_SOURCE_LINE, "SourceLine", source_line),
	};
#undef KIND
	return &kinds[id];
}

struct trace_version trace_read_version(struct reader *r)
{
	reader_bytes(r, 6 * sizeof(uint16_t)); // its instance and kind, and the version of its library
	struct trace_version version = { .major = reader_u16(r) };
	version.minor = reader_u16(r);
	return version;
}

void trace_tag_kind(void *context, struct nettrace_kind *kind)
{
	static const struct {
		const char *provider;
		uint32_t id;
		enum trace_tag tag;
	} known[] = {
		{ PROVIDER_SAMPLER, 0, TRACE_SAMPLE },
		{ PROVIDER_EVENTPIPE, 1, TRACE_PROCESS },
		{ PROVIDER_RUNTIME, RUNTIME_METHOD_LOAD, TRACE_METHOD_FROM_NOW },
		{ PROVIDER_RUNTIME, RUNTIME_METHOD_UNLOAD, TRACE_METHOD_GONE },
		{ PROVIDER_RUNTIME, RUNTIME_IL_MAP, TRACE_MAP_OF_LAST_METHOD },
		{ PROVIDER_RUNTIME, RUNTIME_MODULE_LOAD, TRACE_MODULE },
		{ PROVIDER_RUNTIME, RUNTIME_MODULE_UNLOAD, TRACE_MODULE },
		{ PROVIDER_RUNDOWN, RUNDOWN_METHOD_AT_START, TRACE_METHOD_FROM_NOW },
		{ PROVIDER_RUNDOWN, RUNDOWN_METHOD_AT_END, TRACE_METHOD_UNTIL_NOW },
		{ PROVIDER_RUNDOWN, RUNDOWN_IL_MAP_AT_START, TRACE_MAP_OF_LAST_METHOD },
		{ PROVIDER_RUNDOWN, RUNDOWN_IL_MAP_AT_END, TRACE_MAP_OF_NEXT_METHOD },
		{ PROVIDER_RUNDOWN, RUNDOWN_MODULE_AT_START, TRACE_MODULE },
		{ PROVIDER_RUNDOWN, RUNDOWN_MODULE_AT_END, TRACE_MODULE },
		{ PROVIDER_RUNDOWN, RUNDOWN_RUNTIME_INFORMATION, TRACE_RUNTIME_VERSION },
		{ PROVIDER_HEAPWHY, OWN_THREAD_TIME, TRACE_THREAD_TIME },
		{ PROVIDER_HEAPWHY, OWN_THREAD_NAME, TRACE_THREAD_NAME },
		{ PROVIDER_HEAPWHY, OWN_SOURCE_LINE, TRACE_SOURCE_LINE },
	};
	(void)context;
	kind->tag = TRACE_OTHER;
	for (size_t i = 0; i < ARRAY_LENGTH(known); i++)
		if (kind->id == known[i].id && strcmp(kind->provider, known[i].provider) == 0)
			kind->tag = known[i].tag;
}

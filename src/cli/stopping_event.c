#include "cli/stopping_event.h"

#include "cli/terminal.h"
#include "cli/units.h"

#define MOST_FIELDS 9

/** The runtime sends its own events without names. These are as TraceEvent spells them, with their first fields. */
struct runtime_layout {
	const char *name;
	uint32_t id;
	struct nettrace_field fields[MOST_FIELDS];
};

// clang-format off
#define U16(field) { .name = #field, .type = NETTRACE_U16 }
#define U32(field) { .name = #field, .type = NETTRACE_U32 }
#define U64(field) { .name = #field, .type = NETTRACE_U64 }
#define TEXT(field) { .name = #field, .type = NETTRACE_STRING }
#define METHOD_NAMES TEXT(MethodNamespace), TEXT(MethodName), TEXT(MethodSignature)
static const struct runtime_layout layouts[] = {
	{ "GC/Start", 1, { U32(Count), U32(Depth), U32(Reason), U32(Type) } },
	{ "GC/Stop", 2, { U32(Count), U32(Depth) } },
	{ "GC/HeapStats", 4, { U64(GenerationSize0) } },
	{ "GC/AllocationTick", 10,
	  { U32(AllocationAmount), U32(AllocationKind), U16(ClrInstanceID), U64(AllocationAmount64), U64(TypeID), TEXT(TypeName) } },
	{ "GC/Triggered", 35, { U32(Reason) } },
	{ "ThreadPoolWorkerThread/Start", 50, { U32(ActiveWorkerThreadCount) } },
	{ "ThreadPoolWorkerThreadAdjustment/Adjustment", 55, { U64(AverageThroughput), U32(NewWorkerThreadCount), U32(Reason) } },
	{ "Exception/Start", 80, { TEXT(ExceptionType), TEXT(ExceptionMessage) } },
	{ "Contention/Start", 81, { { 0 } } },
	{ "Contention/Stop", 91, { { 0 } } },
	{ "Method/LoadVerbose", 143,
	  { U64(MethodID), U64(ModuleID), U64(MethodStartAddress), U32(MethodSize), U32(MethodToken), U32(MethodFlags), METHOD_NAMES } },
	{ "Method/JittingStarted", 145, { U64(MethodID), U64(ModuleID), U32(MethodToken), U32(MethodILSize), METHOD_NAMES } },
	{ "Loader/ModuleLoad", 152, { U64(ModuleID), U64(AssemblyID), U32(ModuleFlags), U32(Reserved1), TEXT(ModuleILPath) } },
	{ "Loader/AssemblyLoad", 154,
	  { U64(AssemblyID), U64(AppDomainID), U64(BindingID), U32(AssemblyFlags), TEXT(FullyQualifiedAssemblyName) } },
	{ "AssemblyLoader/Start", 290, { U16(ClrInstanceID), TEXT(AssemblyName), TEXT(AssemblyPath) } },
	{ "AssemblyLoader/Stop", 291, { U16(ClrInstanceID), TEXT(AssemblyName), TEXT(AssemblyPath) } },
};
// clang-format on

/** An EventSource's RequestStart is known to TraceEvent as Request/Start. */
static bool is_same_name(const char *a, const char *b)
{
	for (;; a++, b++) {
		a += *a == '/';
		b += *b == '/';
		if (*a != *b || !*a)
			return *a == *b;
	}
}

static void tag_kind(void *context, struct nettrace_kind *kind)
{
	const struct stopping_event *watch = context;
	kind->tag = strcasecmp(kind->provider, watch->provider) == 0 &&
		    (!watch->name || (watch->is_by_id ? kind->id == watch->id : is_same_name(kind->name, watch->name)));
}

static void warn_of_field(struct stopping_event *watch, const char *field)
{
	if (watch->has_warned)
		return;
	watch->has_warned = true;
	watch->text.size = 0;
	VEC_FOR_EACH (value, &watch->values.list)
		buffer_printf(&watch->text, " %s", value->name);
	terminal_warn("the stopping event has no field %s, so it will not stop the trace. Its fields are:%s", field,
		      buffer_text(&watch->text));
}

static bool passes_filter(struct stopping_event *watch, const struct nettrace_event *event)
{
	struct nettrace_kind kind = *event->kind;
	struct nettrace_event described = *event;
	described.kind = &kind;
	if (watch->layout) {
		kind.fields = watch->layout->fields;
		for (kind.field_count = 0; kind.field_count < MOST_FIELDS && kind.fields[kind.field_count].name;)
			kind.field_count++;
	}
	nettrace_decode(&described, &watch->values);
	for (size_t i = 0; i < watch->wanted.count; i += 2) {
		const struct nettrace_value *value = nettrace_value(&watch->values, watch->wanted.items[i]);
		if (!value) {
			warn_of_field(watch, watch->wanted.items[i]);
			return false;
		}
		watch->text.size = 0;
		nettrace_value_print(value, &watch->text);
		if (strcmp(buffer_text(&watch->text), watch->wanted.items[i + 1]) != 0)
			return false;
	}
	return true;
}

static struct error *take_event(void *context, const struct nettrace_event *event)
{
	struct stopping_event *watch = context;
	if (event->kind->tag && !watch->has_come)
		watch->has_come = passes_filter(watch, event);
	return NULL;
}

static struct error *parse_filter(struct stopping_event *watch)
{
	AUTO(drop_memory) char *copy = xstrdup(watch->filter);
	for (char *rest = copy; rest;) {
		char *value = strsep(&rest, ","), *field = strsep(&value, ":");
		if (!value || !*field)
			return error_usage("--stopping-event-payload-filter needs FIELD:VALUE,FIELD:VALUE, not '%s'",
					   watch->filter);
		text_vec_push(&watch->wanted, string_pool_add(&watch->strings, field));
		text_vec_push(&watch->wanted, string_pool_add(&watch->strings, value));
	}
	return NULL;
}

static struct error *find_layout(struct stopping_event *watch)
{
	for (const struct runtime_layout *layout = layouts; layout < layouts + ARRAY_LENGTH(layouts); layout++) {
		if (watch->is_by_id ? layout->id == watch->id : is_same_name(layout->name, watch->name)) {
			watch->layout = layout;
			watch->id = layout->id;
			watch->is_by_id = true;
			return NULL;
		}
		buffer_printf(&watch->text, "%s%s", layout == layouts ? "" : ", ", layout->name);
	}
	if (watch->is_by_id)
		return NULL;
	return error_hint(error_usage("heapwhy does not know the runtime's event '%s' by name", watch->name),
			  "Give its number, or one of %s.", buffer_text(&watch->text));
}

struct error *stopping_event_watch(struct stopping_event *watch, struct nettrace_sink *ret)
{
	if (watch->filter && !watch->name)
		return error_usage("--stopping-event-payload-filter needs --stopping-event-event-name");
	if (watch->name && !watch->provider)
		return error_usage("--stopping-event-event-name needs --stopping-event-provider-name");
	if (!watch->provider)
		return NULL;
	if (watch->filter)
		TRY(parse_filter(watch));
	watch->is_by_id = watch->name && units_parse_count(watch->name, &watch->id);
	if (watch->name && strcasecmp(watch->provider, PROVIDER_RUNTIME) == 0)
		TRY(find_layout(watch));
	*ret = (struct nettrace_sink){ .context = watch, .kind = tag_kind, .event = take_event };
	return NULL;
}

void stopping_event_deinit(struct stopping_event *watch)
{
	string_pool_deinit(&watch->strings);
	text_vec_deinit(&watch->wanted);
	nettrace_values_deinit(&watch->values);
	buffer_deinit(&watch->text);
}

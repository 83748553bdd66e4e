#include "capture/events_heap.h"

#include "base/file.h"
#include "capture/aot_names.h"
#include "capture/diagnostics.h"
#include "capture/targets.h"
#include "eventpipe/session.h"
#include "formats/gc_events.h"
#include "formats/heap_walk.h"
#include "process/cgroup.h"

#define OTHER_MODES \
	"Where a DAC can read the heap, `heapwhy snapshot` without --mode events takes no memory in the target."
#define DEFAULT_TIMEOUT (600 * SECOND)
// The walk is over when the session has started, so silence after that means that its end was lost.
#define LONGEST_SILENCE (2 * SECOND)
#define LEAST_BUFFER_MB 8
#define MOST_BUFFER_MB 4095  // the runtime counts its bytes in 32 bits
#define UNSEEN_BUFFER_MB 256 // for a target whose limit is unknown
#define RUNDOWN_OF_MODULES 0x108
#define FIRST_AOT_WITH_HEAP_EVENTS 10

struct collector {
	int file;
	bool has_objects, has_ended;
};

static struct error *store_block(void *context, const struct nettrace_block *block)
{
	const struct collector *collector = context;
	return file_write_all(collector->file, block->whole, block->whole_size, "a temporary file");
}

static struct error *watch_for_end(void *context, const struct nettrace_event *event)
{
	struct collector *collector = context;
	collector->has_objects |= event->kind->tag == HEAP_EVENT_NODES;
	collector->has_ended |= event->kind->tag == HEAP_EVENT_GC_END && collector->has_objects;
	return NULL;
}

/** Stopping makes an older runtime collect again, so the buffer is emptied first. */
static struct error *drain(struct session *session, const struct nettrace *trace, const struct collector *collector)
{
	const struct nettrace_summary *seen = nettrace_summary(trace);
	for (int64_t heard = clock_now(); !collector->has_ended && clock_now() - heard < LONGEST_SILENCE;) {
		uint64_t events_before = seen->events;
		TRY(session_read(session, 100 * MILLISECOND));
		if (session_has_ended(session) || seen->lost)
			break;
		if (seen->events != events_before && collector->has_objects)
			heard = clock_now();
	}
	return NULL;
}

/**
 * A runtime describes a type only once. While another session is open, such as a recording's, it remembers that from
 * the last walk, until a session without the keyword for types comes and goes.
 */
static struct error *forget_sent_types(struct ipc *ipc)
{
	const struct session_provider provider = { PROVIDER_RUNTIME, KEYWORD_GC, EVENT_LEVEL_CRITICAL, NULL };
	AUTO(drop_nettrace)
	struct nettrace *trace = nettrace_create("the runtime's events", &(struct nettrace_sink){ 0 });
	AUTO(drop_session) struct session *session = NULL;
	TRY(session_start(ipc, &(struct session_options){ &provider, 1, .buffer_mb = 1 }, trace, &session));
	return session_stop(session);
}

static struct error *collect(struct ipc *ipc, uint32_t buffer_mb, int64_t timeout, struct collector *collector)
{
	const struct session_provider provider = { PROVIDER_RUNTIME, HEAP_WALK_KEYWORDS, EVENT_LEVEL_VERBOSE, NULL };
	const struct session_options options = {
		.providers = &provider,
		.provider_count = 1,
		.buffer_mb = buffer_mb,
		.rundown = true,
		.rundown_keywords = RUNDOWN_OF_MODULES,
		.no_stacks = true,
		.timeout = timeout ?: DEFAULT_TIMEOUT,
	};
	const struct nettrace_sink sink = { collector, heap_walk_tag, watch_for_end, store_block, false };
	AUTO(drop_nettrace) struct nettrace *trace = nettrace_create("the runtime's events", &sink);
	AUTO(drop_session) struct session *session = NULL;
	TRY(session_start(ipc, &options, trace, &session));
	TRY(drain(session, trace, collector));
	return session_stop(session);
}

/** The runtime takes the memory only as it needs it. Past this much it drops events, rather than be killed. */
static struct error *choose_buffer(const struct process *process, uint32_t *ret)
{
	*ret = UNSEEN_BUFFER_MB;
	if (!process)
		return NULL;
	// The rest is for the GC, and for heapwhy if it shares the limit.
	uint64_t room = cgroup_room_of(process).bytes;
	*ret = (uint32_t)MIN(room / 4 * 3 / MIB, MOST_BUFFER_MB);
	if (*ret >= LEAST_BUFFER_MB)
		return NULL;
	return error_hint(error_create(ERROR_NOMEM, "process %d is too close to its memory limit to buffer a heap walk",
				       process->pid),
			  "Raise the limit. " OTHER_MODES);
}

static struct error *check_options(const struct capture_options *options)
{
	if (options->threads_only)
		return error_hint(error_usage("--mode events gives no threads"), "Leave out --mode.");
	if (options->max_pause)
		return error_hint(
			error_usage("--mode events cannot keep to --max-pause: the runtime itself stops the process"),
			"Leave out one of the two.");
	return NULL;
}

struct error *capture_events_check_aot(const char *version)
{
	unsigned long major = strtoul(version ?: "", NULL, 10);
	if (!major || major >= FIRST_AOT_WITH_HEAP_EVENTS)
		return NULL;
	return error_hint(error_unsupported("Native AOT of .NET %lu cannot list its heap", major),
			  "Native AOT can from .NET %d on.", FIRST_AOT_WITH_HEAP_EVENTS);
}

static const char *name_type(void *names, uint64_t id, bool *is_framework)
{
	return aot_names_type(names, id, is_framework);
}

struct error *capture_events_through(struct ipc *ipc, struct process *process, const struct capture_options *options,
				     int64_t timeout, struct block_sink *sink, struct snapshot **ret)
{
	uint32_t buffer_mb = 0;
	AUTO(drop_fd) int file = -1;
	TRY(check_options(options));
	TRY(choose_buffer(process, &buffer_mb));
	TRY(scratch_file_create(&file));
	AUTO(drop_memory)
	char *hint = xasprintf("The target has to buffer the whole walk, about 50 bytes an object, and could be given "
			       "%u MiB. " OTHER_MODES,
			       buffer_mb);
	struct heap_walk_input input = { .fd = file, .name = "the runtime's events", .loss_hint = hint };
	struct runtime runtime = { 0 };
	struct process_identity identity = { .runtime = runtime.version };
	if (process) {
		if (!error_discard(process_refresh_mappings(process)))
			target_identify_runtime(process, &runtime);
		identity = (struct process_identity){ (uint32_t)process->pid, process->started_at, process->name,
						      runtime.version };
		input.process = &identity;
		input.open = process_open_file;
		input.context = process;
		input.resident_bytes = process_resident_bytes(process);
		input.limit_bytes = cgroup_facts_of(process).memory_limit;
	}
	AUTO(drop_aot_names) struct aot_names *names = process ? aot_names_create(process, options->symbols) : NULL;
	AUTO(ipc_process_info_deinit) struct ipc_process_info info = { 0 };
	if (names) {
		TRY(ipc_process_info(ipc, &info));
		TRY(capture_events_check_aot(info.version));
	}
	input.name_type = name_type;
	input.namer = names;
	TRY(forget_sent_types(ipc));
	TRY(collect(ipc, buffer_mb, timeout, &(struct collector){ .file = file }));
	TRY(heap_walk_send(&input, sink, ret));
	if (names && !aot_names_exist(names))
		snapshot_warn(*ret,
			      "a Native AOT program's types are named by its debug file: put %s.dbg beside it, or "
			      "give --symbols DIR",
			      process->name);
	return NULL;
}

struct error *capture_events(struct process *process, const struct capture_options *options, struct block_sink *sink,
			     struct snapshot **ret)
{
	AUTO(drop_ipc) struct ipc *ipc = NULL;
	TRY(diagnostics_open(process, &ipc));
	return capture_events_through(ipc, process, options, 0, sink, ret);
}

/** That of a missing socket or of too old a runtime. The others send the user to snapshots with a DAC. */
static bool has_useful_hint(const struct error *failure, const struct process *process)
{
	return failure->hint && (failure->kind == ERROR_NOT_FOUND || failure->kind == ERROR_UNSUPPORTED) &&
	       runtime_form_of(process) != RUNTIME_IN_PROGRAM;
}

struct error *capture_events_instead(struct error *error, struct process *process,
				     const struct capture_options *options, struct block_sink *sink,
				     struct snapshot **ret)
{
	if (error->kind != ERROR_OPAQUE_HEAP || options->needs_dac || options->threads_only)
		return error;
	if (options->mode != CAPTURE_AUTO)
		return error_add_to_hint(error, "Without --mode, heapwhy would have the runtime list its heap.");
	if (options->max_pause)
		return error_add_to_hint(error, "Without --max-pause, heapwhy would have the runtime list its heap.");
	if (options->is_unattended)
		return error_add_to_hint(error, "--mode events lets the runtime list its heap, in a forced GC.");
	AUTO(drop_error) struct error *cause = error;
	struct error *failure = capture_events(process, options, sink, ret);
	if (failure) {
		bool keeps_hint = has_useful_hint(failure, process);
		AUTO(drop_memory)
		char *reason = xasprintf("The runtime's events could not stand in: %s.%s%s", failure->message,
					 keeps_hint ? " " : "", keeps_hint ? failure->hint : "");
		error_destroy(failure);
		return error_add_to_hint(TAKE(cause), reason);
	}
	snapshot_warn(
		*ret,
		"%s, so the runtime listed its heap instead: that forced a GC, and gives no field names, values or "
		"threads. %s",
		cause->message, cause->hint);
	return NULL;
}

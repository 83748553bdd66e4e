#include "capture/trace_recorder.h"

#include "base/file.h"
#include "base/output_file.h"
#include "capture/method_log.h"
#include "eventpipe/nettrace_fields.h"
#include "formats/trace_profile.h"
#include "process/thread_clocks.h"

#define LONGEST_STEP (100 * MILLISECOND)
#define SHORTEST_INTERVAL (10 * MILLISECOND)
// With many threads the clocks are read less often, so that it takes one part in this many of a processor at most.
#define READING_SHARE 30
#define TIME_TO_START_THREADS (50 * MILLISECOND)
#define END_MARK 1

struct trace_recorder {
	struct trace_request request;
	struct output_file output;
	struct nettrace *trace;
	struct nettrace_writer *writer;
	struct session *session;
	uint64_t intact_bytes; // the file ends in a whole block here
	bool cannot_write, samples_stacks;

	struct method_log *methods; // or NULL
	uint32_t own_kinds[OWN_EVENT_END];
	uint32_t method_kind;
	struct buffer payload;
	int64_t latest_ticks; // of the events that we added

	struct thread_clocks clocks;
	struct map older_threads; // than the session, by our id
	int64_t clock_offset, started_at, read_at, read_next_at;
};

/** The events that we add must be in order of time, among themselves and with those that have been written. */
static int64_t next_ticks(struct trace_recorder *recorder, int64_t wanted)
{
	const struct nettrace_summary *trace = nettrace_summary(recorder->trace);
	int64_t written = MAX(trace->start_ticks, trace->last_ticks);
	recorder->latest_ticks = MAX(recorder->latest_ticks, MAX(wanted, written));
	return recorder->latest_ticks;
}

static void pass_on_methods(struct trace_recorder *recorder)
{
	if (recorder->methods)
		method_log_pass_on(recorder->methods, recorder->writer, next_ticks(recorder, 0));
}

/** Its payload has been put in `payload`. */
static void add_own_event(struct trace_recorder *recorder, enum own_event id, int64_t ticks)
{
	nettrace_writer_add(recorder->writer, recorder->own_kinds[id], OWN_EVENT_THREAD, next_ticks(recorder, ticks),
			    recorder->payload.data, recorder->payload.size);
	recorder->payload.size = 0;
}

/** On .NET 6 the sampler and the streamer have the process's name. They are known by starting with the session. */
static const char *name_of(const struct trace_recorder *recorder, const struct thread_clock *clock, int64_t now)
{
	bool is_unnamed = strcmp(clock->name, recorder->clocks.threads.items[0].name) == 0;
	bool is_new = map_get(&recorder->older_threads, clock->id) == MAP_ABSENT;
	return is_unnamed && is_new && now < recorder->started_at + TIME_TO_START_THREADS ? UNNAMED_NEW_THREAD
											  : clock->name;
}

static void note_older_threads(struct trace_recorder *recorder)
{
	AUTO(u32_vec_deinit) struct u32_vec ids = { 0 };
	proc_list_ids(recorder->request.process->folder, "task", &ids);
	VEC_FOR_EACH (id, &ids)
		map_add(&recorder->older_threads, *id);
}

static void read_clocks(struct trace_recorder *recorder)
{
	int64_t cost = -clock_read(CLOCK_THREAD_CPUTIME_ID), now = clock_now();
	bool is_first = !recorder->read_at;
	if (is_first)
		recorder->started_at = now;
	thread_clocks_read(&recorder->clocks);
	VEC_FOR_EACH (clock, &recorder->clocks.threads) {
		if (clock->is_renamed) {
			buffer_append_u32(&recorder->payload, clock->inner_id);
			nettrace_append_string(&recorder->payload, name_of(recorder, clock, now));
			add_own_event(recorder, OWN_THREAD_NAME, now + recorder->clock_offset);
		}
		if (is_first || !clock->cpu_change)
			continue;
		buffer_append_u32(&recorder->payload, clock->inner_id);
		buffer_append_u64(&recorder->payload, now - recorder->read_at);
		buffer_append_u64(&recorder->payload, clock->cpu_change);
		add_own_event(recorder, OWN_THREAD_TIME, now + recorder->clock_offset);
	}
	cost += clock_read(CLOCK_THREAD_CPUTIME_ID);
	recorder->read_at = now;
	recorder->read_next_at = now + MAX(SHORTEST_INTERVAL, is_first ? 0 : cost * READING_SHARE);
}

static struct error *copy_block(void *context, const struct nettrace_block *block)
{
	struct trace_recorder *recorder = context;
	struct error *error = nettrace_writer_copy(recorder->writer, block);
	recorder->cannot_write |= error != NULL;
	TRY(error);
	if (block->kind == NETTRACE_HEADER) {
		TRY(output_file_publish(&recorder->output));
		pass_on_methods(recorder);
	}
	recorder->intact_bytes = nettrace_writer_bytes(recorder->writer);
	return NULL;
}

static void show_kind(void *context, struct nettrace_kind *kind)
{
	const struct nettrace_sink *observer = &((struct trace_recorder *)context)->request.observer;
	observer->kind(observer->context, kind);
}

static struct error *show_event(void *context, const struct nettrace_event *event)
{
	const struct nettrace_sink *observer = &((struct trace_recorder *)context)->request.observer;
	return observer->event(observer->context, event);
}

struct error *trace_recorder_start(const struct trace_request *request, struct trace_recorder **ret)
{
	AUTO(drop_trace_recorder) struct trace_recorder *recorder = xcalloc(1, sizeof(*recorder));
	recorder->request = *request;
	recorder->output = OUTPUT_FILE_NONE;
	TRY(output_file_init(&recorder->output, request->path));
	if (isatty(recorder->output.fd))
		return error_hint(error_usage("a trace is binary, and would go to the terminal"),
				  "Name a file with -o, or redirect the output.");
	recorder->writer = nettrace_writer_create(recorder->output.fd, request->path);
	recorder->trace = nettrace_create(request->path,
					  &(struct nettrace_sink){ .context = recorder,
								   .kind = request->observer.kind ? show_kind : NULL,
								   .event = request->observer.event ? show_event : NULL,
								   .block = copy_block });
	for (size_t i = 0; i < request->session.provider_count; i++)
		recorder->samples_stacks |= strcasecmp(request->session.providers[i].name, PROVIDER_SAMPLER) == 0;
	for (enum own_event id = OWN_THREAD_TIME; id < OWN_EVENT_END; id++)
		recorder->own_kinds[id] = nettrace_writer_define(recorder->writer, own_event_kind(id));
	if (recorder->samples_stacks && request->session.rundown)
		TRY(method_log_start(request->ipc, request->is_running, &recorder->methods));
	if (recorder->samples_stacks && request->process) {
		recorder->clocks.process = request->process;
		recorder->clock_offset = process_clock_offset(request->process);
		note_older_threads(recorder);
	}
	TRY(session_start(request->ipc, &request->session, recorder->trace, &recorder->session));
	*ret = TAKE(recorder);
	return NULL;
}

void trace_recorder_destroy(struct trace_recorder *recorder)
{
	if (!recorder)
		return;
	session_destroy(recorder->session);
	nettrace_destroy(recorder->trace);
	nettrace_writer_destroy(recorder->writer);
	output_file_deinit(&recorder->output);
	method_log_destroy(recorder->methods);
	buffer_deinit(&recorder->payload);
	thread_clocks_deinit(&recorder->clocks);
	map_deinit(&recorder->older_threads);
	free(recorder);
}

struct error *trace_recorder_step(struct trace_recorder *recorder)
{
	int64_t wait = LONGEST_STEP;
	// Nothing is added before the header, which tells when the trace starts.
	if (recorder->intact_bytes)
		pass_on_methods(recorder);
	if (recorder->clocks.process && recorder->intact_bytes) {
		if (clock_now() >= recorder->read_next_at)
			read_clocks(recorder);
		int64_t left = recorder->read_next_at - clock_now();
		wait = MAX(MIN(left, wait), 0);
	}
	return session_read(recorder->session, wait);
}

bool trace_recorder_has_ended(const struct trace_recorder *recorder)
{
	return session_has_ended(recorder->session);
}

uint64_t trace_recorder_bytes(const struct trace_recorder *recorder)
{
	return recorder->intact_bytes;
}

const struct nettrace_summary *trace_recorder_summary(const struct trace_recorder *recorder)
{
	return nettrace_summary(recorder->trace);
}

static int open_targets_file(void *context, const char *path)
{
	const struct trace_recorder *recorder = context;
	return process_open_file((void *)recorder->request.process, path);
}

static void add_line(void *context, uint64_t address, const struct code_place *place)
{
	struct trace_recorder *recorder = context;
	buffer_append_u64(&recorder->payload, address);
	buffer_append_u64(&recorder->payload, place->method_id);
	buffer_append_u32(&recorder->payload, place->frame.line);
	nettrace_append_string(&recorder->payload, place->frame.file);
	nettrace_append_string(&recorder->payload, place->other_lines ?: "");
	add_own_event(recorder, OWN_SOURCE_LINE, 0);
}

static void add_method(void *context, const struct buffer *payload)
{
	struct trace_recorder *recorder = context;
	nettrace_writer_add(recorder->writer, recorder->method_kind, OWN_EVENT_THREAD, next_ticks(recorder, 0),
			    payload->data, payload->size);
}

/** The PDBs and assemblies may be in a container that is gone when the trace is read, or on another machine. */
static void add_source_lines(struct trace_recorder *recorder)
{
	AUTO(drop_trace_decoder)
	struct trace_decoder *decoder = trace_decoder_create(recorder->request.process ? open_targets_file : NULL,
							     recorder, recorder->request.symbols);
	struct nettrace_sink sink = trace_decoder_sink(decoder);
	AUTO(drop_nettrace) struct nettrace *trace = nettrace_create(recorder->request.path, &sink);
	if (error_discard(nettrace_read_file(trace, recorder->output.fd)))
		return;
	trace_decoder_list_lines(decoder, add_line, recorder);
	const struct nettrace_kind kind = { .provider = PROVIDER_RUNDOWN, .name = "", .id = RUNDOWN_METHOD_AT_END };
	recorder->method_kind = nettrace_writer_define(recorder->writer, &kind);
	trace_decoder_list_unlisted(decoder, add_method, recorder);
}

static struct error *complete_file(struct trace_recorder *recorder)
{
	pass_on_methods(recorder);
	if (recorder->samples_stacks && !recorder->output.is_stream)
		add_source_lines(recorder);
	return nettrace_writer_finish(recorder->writer);
}

/** Takes back a block that was written in part, so that every reader opens the file. */
static void end_at_last_block(const struct trace_recorder *recorder)
{
	if (ftruncate(recorder->output.fd, (off_t)recorder->intact_bytes + 1) == 0)
		(void)!pwrite(recorder->output.fd, &(uint8_t){ END_MARK }, 1, (off_t)recorder->intact_bytes);
}

struct error *trace_recorder_finish(struct trace_recorder *recorder, struct error *failure)
{
	if (!failure && !session_has_ended(recorder->session)) {
		if (recorder->read_at)
			read_clocks(recorder);
		failure = session_stop(recorder->session);
	}
	session_destroy(TAKE(recorder->session));
	if (!recorder->intact_bytes && failure)
		return failure;
	if (recorder->methods && !failure)
		method_log_stop(recorder->methods);
	if (!recorder->cannot_write) {
		struct error *error = complete_file(recorder);
		recorder->cannot_write = error != NULL;
		if (failure)
			error_destroy(error);
		else
			failure = error;
	}
	if (recorder->cannot_write && recorder->intact_bytes && !recorder->output.is_stream)
		end_at_last_block(recorder);
	return failure;
}

#include "formats/trace_profile.h"

#include <inttypes.h>

#include "base/clock.h"
#include "formats/cpu_weights.h"
#include "formats/stack_lines.h"
#include "model/activity.h"

#define SAMPLE_IN_MANAGED_CODE 2
#define USUAL_PERIOD MILLISECOND
#define SHORTEST_GAP (3 * MILLISECOND) // past the time when a sample was due
#define LARGEST_FORGOTTEN (16 * KIB)
// Times from a file are cut to this, some four years, so that sums of them cannot overflow.
#define LATEST_TIME ((int64_t)1 << 57)

struct seen_address {
	uint64_t address;
	int64_t ticks;           // when it was first seen
	const char *other_lines; // once it is named
};
DEFINE_VEC(seen_address_vec, struct seen_address);

struct sampled_thread {
	struct thread_history history;
	uint64_t round, lost; // at its last sample
	int64_t sampled_at;
};
DEFINE_VEC(sampled_thread_vec, struct sampled_thread);

struct trace_decoder {
	struct symbols *symbols;
	struct trace_code *code;
	struct string_pool strings;
	struct buffer text;
	const char *command_line;

	struct seen_address_vec addresses;
	struct profile_stack_vec stacks; // whose frames are indices into `addresses`
	struct map address_ids, stack_ids, stack_by_key;

	struct sampled_thread_vec threads;
	struct map thread_ids;
	uint64_t round; // the sampler visits each thread once in a round
	int64_t first_time, last_time;
	uint64_t samples, cut_samples, short_events;
	bool has_windows;
	unsigned runtime_major; // 0 if unknown
};

struct trace_decoder *trace_decoder_create(symbols_opener *open, void *context, const char *folder)
{
	struct trace_decoder *decoder = xcalloc(1, sizeof(*decoder));
	decoder->symbols = symbols_create(open, context, folder);
	decoder->code = trace_code_create(decoder->symbols);
	decoder->command_line = "";
	decoder->round = 1;
	return decoder;
}

void trace_decoder_destroy(struct trace_decoder *decoder)
{
	if (!decoder)
		return;
	trace_code_destroy(decoder->code);
	symbols_destroy(decoder->symbols);
	string_pool_deinit(&decoder->strings);
	buffer_deinit(&decoder->text);
	seen_address_vec_deinit(&decoder->addresses);
	profile_stack_vec_deinit(&decoder->stacks);
	map_deinit(&decoder->address_ids);
	map_deinit(&decoder->stack_ids);
	map_deinit(&decoder->stack_by_key);
	VEC_FOR_EACH (thread, &decoder->threads) {
		stack_run_vec_deinit(&thread->history.runs);
		cpu_window_vec_deinit(&thread->history.windows);
		sample_gap_vec_deinit(&thread->history.gaps);
	}
	sampled_thread_vec_deinit(&decoder->threads);
	map_deinit(&decoder->thread_ids);
	free(decoder);
}

static int64_t time_of(const struct nettrace_event *event)
{
	int64_t time = nettrace_time(event->trace, event->ticks);
	return MAX(MIN(time, LATEST_TIME), 0);
}

static struct sampled_thread *thread_of(struct trace_decoder *decoder, uint64_t id)
{
	uint32_t *index = map_entry(&decoder->thread_ids, id);
	if (*index == MAP_ABSENT) {
		*index = (uint32_t)decoder->threads.count;
		sampled_thread_vec_push(&decoder->threads, (struct sampled_thread){ .history.identity = { id, "" } });
	}
	return &decoder->threads.items[*index];
}

uint32_t trace_decoder_add_stack(struct trace_decoder *decoder, const struct nettrace_event *event)
{
	uint32_t *known = map_entry(&decoder->stack_by_key, event->stack_key);
	if (*known != MAP_ABSENT)
		return *known;
	uint32_t stack = STACK_NONE;
	for (size_t i = event->depth; i-- > 0;) {
		uint32_t *address = map_entry(&decoder->address_ids, event->stack[i]);
		if (*address == MAP_ABSENT) {
			*address = (uint32_t)decoder->addresses.count;
			seen_address_vec_push(&decoder->addresses,
					      (struct seen_address){ event->stack[i], event->ticks, NULL });
		}
		uint32_t *next = map_entry(&decoder->stack_ids, (uint64_t)stack << 32 | *address);
		if (*next == MAP_ABSENT) {
			*next = (uint32_t)decoder->stacks.count;
			profile_stack_vec_push(&decoder->stacks, (struct profile_stack){ stack, *address });
		}
		stack = *next;
	}
	return *known = stack;
}

/** A sample stands for the time until the thread's next one, or for one period if the thread then goes unseen. */
static void add_sample(struct trace_decoder *decoder, const struct nettrace_event *event, struct reader *r)
{
	bool in_native_code = reader_u32(r) != SAMPLE_IN_MANAGED_CODE;
	int64_t time = time_of(event);
	struct sampled_thread *thread = thread_of(decoder, event->thread);
	struct stack_run_vec *runs = &thread->history.runs;
	if (r->failed || !event->depth || (runs->count && time <= thread->sampled_at))
		return;
	decoder->first_time = decoder->samples++ ? MIN(decoder->first_time, time) : time;
	decoder->last_time = MAX(decoder->last_time, time);
	decoder->cut_samples += event->depth >= NETTRACE_DEEPEST_STACK;
	decoder->round += thread->round == decoder->round;
	bool follows = thread->round + 1 == decoder->round && thread->lost == event->trace->lost;
	thread->round = decoder->round;
	thread->lost = event->trace->lost;
	thread->sampled_at = time;

	int64_t period = event->trace->sample_period;
	struct stack_run run = { time, time + (period > 0 && period < SECOND ? period : USUAL_PERIOD),
				 trace_decoder_add_stack(decoder, event), in_native_code };
	struct stack_run *last = runs->count ? &runs->items[runs->count - 1] : NULL;
	if (last && follows && last->in_native_code && time - last->end >= SHORTEST_GAP)
		sample_gap_vec_push(&thread->history.gaps, (struct sample_gap){ last->end, time });
	if (last && (follows || last->end > time))
		last->end = time;
	if (last && last->end == time && last->stack == run.stack && last->in_native_code == in_native_code)
		last->end = run.end;
	else
		stack_run_vec_push(runs, run);
}

static uint64_t read_time(struct reader *r)
{
	uint64_t time = reader_u64(r);
	return MIN(time, LATEST_TIME);
}

static void add_window(struct trace_decoder *decoder, const struct nettrace_event *event, struct reader *r)
{
	uint32_t id = reader_u32(r);
	struct cpu_window window = { .end = time_of(event) };
	window.start = window.end - (int64_t)read_time(r);
	window.cpu = read_time(r);
	if (r->failed)
		return;
	decoder->has_windows = true;
	struct cpu_window_vec *windows = &thread_of(decoder, id)->history.windows;
	window.start = MAX(window.start, windows->count ? windows->items[windows->count - 1].end : 0);
	if (window.start < window.end)
		cpu_window_vec_push(windows, window);
}

static const char *read_string(struct trace_decoder *decoder, struct reader *r)
{
	decoder->text.size = 0;
	nettrace_read_string(r, &decoder->text);
	return string_pool_add(&decoder->strings, buffer_text(&decoder->text));
}

/** Another method may get the place of a dynamic one that is freed, so its addresses have to be named anew. */
static void forget_addresses(struct trace_decoder *decoder, struct reader *r)
{
	reader_bytes(r, 2 * sizeof(uint64_t)); // the method and its module
	uint64_t start = reader_u64(r), size = reader_u32(r);
	for (uint64_t offset = 0; offset < MIN(size, LARGEST_FORGOTTEN); offset++) {
		if (map_get(&decoder->address_ids, start + offset) == MAP_ABSENT)
			continue;
		map_put(&decoder->address_ids, start + offset, MAP_ABSENT);
		map_deinit(&decoder->stack_by_key);
	}
}

static struct error *take_event(void *context, const struct nettrace_event *event)
{
	struct trace_decoder *decoder = context;
	struct reader r = nettrace_payload(event);
	switch (event->kind->tag) {
	case TRACE_OTHER:
		break;
	case TRACE_SAMPLE:
		add_sample(decoder, event, &r);
		break;
	case TRACE_THREAD_TIME:
		add_window(decoder, event, &r);
		break;
	case TRACE_THREAD_NAME: {
		struct sampled_thread *thread = thread_of(decoder, reader_u32(&r));
		thread->history.identity.name = read_string(decoder, &r);
		break;
	}
	case TRACE_PROCESS:
		decoder->command_line = read_string(decoder, &r);
		break;
	case TRACE_RUNTIME_VERSION:
		decoder->runtime_major = trace_read_version(&r).major;
		break;
	case TRACE_METHOD_GONE:
		forget_addresses(decoder, &r);
		__attribute__((fallthrough));
	default:
		r.failed = !trace_code_add(decoder->code, event);
	}
	decoder->short_events += r.failed;
	return NULL;
}

struct nettrace_sink trace_decoder_sink(struct trace_decoder *decoder)
{
	return (struct nettrace_sink){ .context = decoder, .kind = trace_tag_kind, .event = take_event };
}

void trace_decoder_list_lines(struct trace_decoder *decoder,
			      void (*visit)(void *context, uint64_t address, const struct code_place *place),
			      void *context)
{
	struct code_place place;
	VEC_FOR_EACH (seen, &decoder->addresses)
		if (trace_code_find(decoder->code, seen->address, seen->ticks, &place) && place.frame.file)
			visit(context, seen->address, &place);
}

void trace_decoder_list_unlisted(const struct trace_decoder *decoder, trace_payload_visitor *visit, void *context)
{
	trace_code_list_unlisted(decoder->code, visit, context);
}

/** The first assembly on the command line, or else the program. */
static const char *process_name(struct profile *profile, const char *command_line)
{
	const char *end = strstr(command_line, ".dll");
	if (!end)
		end = command_line + strcspn(command_line, " ");
	const char *start = end;
	while (start > command_line && !strchr("/\\ \"", start[-1]))
		start--;
	return string_pool_format(&profile->strings, "%.*s", (int)(end - start), start);
}

/** Where the sampler makes a running thread wait for it. The time belongs to the caller. */
static bool is_sampler_stop(const struct frame *frame)
{
	return frame->in_framework && starts_with(frame->function, "System.Threading.Thread.PollGC");
}

static uint32_t name_address(struct trace_decoder *decoder, struct profile *profile, struct seen_address *seen)
{
	struct code_place place;
	if (trace_code_find(decoder->code, seen->address, seen->ticks, &place)) {
		seen->other_lines = place.other_lines;
		return profile_add_frame(profile, &place.frame, place.parameters);
	}
	profile->unresolved_count++;
	return profile_add_frame(profile, &(struct frame){ .function = FRAME_UNRESOLVED, .assembly = "" }, "");
}

const char *trace_decoder_other_lines(const struct trace_decoder *decoder, uint32_t stack)
{
	return stack == STACK_NONE ? NULL : decoder->addresses.items[decoder->stacks.items[stack].frame].other_lines;
}

/** The profile's stack for each of the decoder's. The caller frees them. */
static uint32_t *name_stacks(struct trace_decoder *decoder, struct profile *profile)
{
	AUTO(u32_vec_deinit) struct u32_vec frames = { 0 };
	VEC_FOR_EACH (seen, &decoder->addresses)
		u32_vec_push(&frames, name_address(decoder, profile, seen));
	uint32_t *stacks = xcalloc(decoder->stacks.count + 1, sizeof(*stacks));
	for (size_t i = 0; i < decoder->stacks.count && frames.count; i++) {
		const struct profile_stack *raw = &decoder->stacks.items[i];
		stacks[i] =
			stack_with_callee(profile, raw->caller == STACK_NONE ? STACK_NONE : stacks[raw->caller],
					  trace_decoder_other_lines(decoder, raw->caller), frames.items[raw->frame]);
	}
	return stacks;
}

/** Turns the stacks of all runs into the profile's. */
static void name_runs(struct trace_decoder *decoder, struct profile *profile)
{
	AUTO(drop_memory) uint32_t *stacks = name_stacks(decoder, profile);
	VEC_FOR_EACH (thread, &decoder->threads) {
		VEC_FOR_EACH (run, &thread->history.runs) {
			run->stack = stacks[run->stack];
			while (profile->stacks.items[run->stack].caller != STACK_NONE &&
			       is_sampler_stop(&profile_innermost(profile, run->stack)->place)) {
				run->stack = profile->stacks.items[run->stack].caller;
				run->in_native_code = false;
			}
		}
	}
}

/** Drops what was measured before the sampler began or after it ended. */
static void trim_windows(const struct trace_decoder *decoder, struct cpu_window_vec *windows)
{
	size_t kept = 0;
	VEC_FOR_EACH (window, windows)
		if (decoder->samples && window->end > decoder->first_time && window->start < decoder->last_time)
			windows->items[kept++] = *window;
	windows->count = kept;
}

static bool does_the_tracing(const struct thread_history *thread)
{
	return strcmp(thread->identity.name, TRACING_THREAD) == 0 ||
	       (!thread->runs.count && strcmp(thread->identity.name, UNNAMED_NEW_THREAD) == 0);
}

static void weigh_threads(struct trace_decoder *decoder, struct profile *profile)
{
	AUTO(drop_memory) const struct thread_history **shown = xcalloc(decoder->threads.count + 1, sizeof(void *));
	size_t count = 0;
	uint64_t overhead = 0;
	VEC_FOR_EACH (thread, &decoder->threads) {
		struct thread_history *history = &thread->history;
		trim_windows(decoder, &history->windows);
		if (history->runs.count)
			profile->duration = MAX(profile->duration, history->runs.items[history->runs.count - 1].end);
		if (does_the_tracing(history)) {
			VEC_FOR_EACH (window, &history->windows)
				overhead += window->cpu;
		} else if (history->runs.count || history->windows.count) {
			shown[count++] = history;
		}
	}
	profile->overhead = (int64_t)MIN(overhead, LATEST_TIME);
	cpu_weights_apply(profile, shown, count, decoder->runtime_major);
}

static void add_warnings(const struct trace_decoder *decoder, const struct nettrace_summary *trace,
			 struct profile *profile)
{
	nettrace_warnings(trace, &profile->strings, &profile->warnings);
	if (profile->unresolved_count)
		profile_warn(profile,
			     "%" PRIu64 " of %zu code addresses are <unresolved>: the trace names no method there",
			     profile->unresolved_count, decoder->addresses.count);
	if (decoder->cut_samples)
		profile_warn(profile,
			     "%" PRIu64 " of %" PRIu64
			     " samples lack their outer frames: the runtime keeps %d of a stack",
			     decoder->cut_samples, decoder->samples, NETTRACE_DEEPEST_STACK);
	if (decoder->short_events)
		profile_warn(profile, "events that are shorter than their kind must be were left out: %" PRIu64,
			     decoder->short_events);
	VEC_FOR_EACH (warning, symbols_warnings(decoder->symbols))
		profile_warn(profile, "%s", *warning);
}

uint32_t *trace_decoder_finish_stacks(struct trace_decoder *decoder, const struct nettrace_summary *trace,
				      struct profile *profile)
{
	profile->process_name = process_name(profile, decoder->command_line);
	uint32_t *stacks = name_stacks(decoder, profile);
	add_warnings(decoder, trace, profile);
	return stacks;
}

struct profile *trace_decoder_finish(struct trace_decoder *decoder, const struct nettrace_summary *trace)
{
	static const enum cost costs[] = { COST_CPU_TIME, COST_WALL_TIME };
	struct profile *profile = profile_create(costs, ARRAY_LENGTH(costs));
	profile->process_name = process_name(profile, decoder->command_line);
	profile->pid = trace->pid;
	profile->started_at = trace->started_at;
	profile->cpu_is_estimated = !decoder->has_windows;
	profile->observations = decoder->samples;
	profile->lost_events = trace->lost;
	name_runs(decoder, profile);
	weigh_threads(decoder, profile);
	add_warnings(decoder, trace, profile);
	return profile;
}

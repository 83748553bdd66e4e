#include "formats/trace_activity.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/hash.h"
#include "formats/allocation_events.h"
#include "formats/gc_log.h"
#include "formats/runtime_readings.h"
#include "formats/stack_lines.h"

#define MOST_SERIES 1024
// What a file says is cut to these, so that sums cannot overflow and a wrong time cannot fill memory with ticks.
#define LATEST_TIME ((int64_t)1 << 57)
#define LARGEST_SUM 0x1p60
#define MOST_EMPTY_TICKS 100000

// Beside those of trace_tag_kind():
enum {
	TAG_ALLOCATION = -1,
	TAG_GC = -2,
	TAG_HEAP_SIZES = -3,
	TAG_START = -4,
	TAG_COUNTER = -5,
	TAG_METER = -6,
};

/** What is kept of an event until its tick is made. */
struct note {
	int64_t time;
	size_t number; // in the file, which orders those of one time
	int tag;       // TAG_GC, TAG_COUNTER for any reading, or TAG_ALLOCATION
	union {
		struct {
			uint64_t thread;
			uint32_t id, size;
			struct gc_start payload; // the others need less
		} gc;
		struct reading reading;
		struct {                      // all samples of one second, type and stack
			uint32_t type, stack; // in `types`; the decoder's
			bool is_fair, is_cut;
			double bytes, count;
		} tally;
	};
};
DEFINE_VEC(note_vec, struct note);

struct trace_activity {
	struct trace_decoder *decoder;
	bool with_changes;
	struct activity *activity;
	struct counter_selection selection;
	struct counter_reader counters;

	struct note_vec notes;
	struct map tallies, type_by_key;
	struct text_vec types;
	int64_t now; // of the event at hand
	uint32_t pid;
	const char *runtime;
	double allocated, allocations;
	uint64_t bad_samples;
	bool has_gc_events, has_ticks, has_fair_samples, has_start, lacks_counts;
};

static int64_t time_of(const struct nettrace_summary *trace, int64_t ticks)
{
	int64_t time = nettrace_time(trace, ticks);
	return MAX(MIN(time, LATEST_TIME), 1);
}

static struct note *add_note(struct trace_activity *reader, int tag)
{
	return note_vec_push(&reader->notes,
			     (struct note){ .time = reader->now, .number = reader->notes.count, .tag = tag });
}

static void note_value(void *context, const char *name, const char *unit, double value)
{
	struct trace_activity *reader = context;
	uint32_t series = activity_add_series(reader->activity, name, unit);
	if (series < MOST_SERIES)
		add_note(reader, TAG_COUNTER)->reading = (struct reading){ series, value };
	else
		activity_warn(reader->activity, "only the first %d counters are shown", MOST_SERIES);
}

static struct error *take_counter(void *context, const struct counter_reading *reading)
{
	struct trace_activity *reader = context;
	runtime_read_counter(&(struct value_sink){ reader, note_value }, &reader->counters, reading);
	return NULL;
}

struct trace_activity *trace_activity_create(struct trace_decoder *decoder, bool with_changes)
{
	struct trace_activity *reader = xcalloc(1, sizeof(*reader));
	*reader = (struct trace_activity){
		.decoder = decoder,
		.with_changes = with_changes,
		.activity = activity_create(&(struct process_identity){ .name = "", .runtime = "" }),
		.counters = { &reader->selection, .settings.interval = 1, .context = reader, .take = take_counter },
		.runtime = "",
	};
	counter_choice_vec_push(&reader->selection.choices,
				(struct counter_choice){ .provider = "*", .event_counters_only = true });
	return reader;
}

void trace_activity_destroy(struct trace_activity *reader)
{
	if (!reader)
		return;
	activity_destroy(reader->activity);
	counter_reader_deinit(&reader->counters);
	counter_selection_deinit(&reader->selection);
	note_vec_deinit(&reader->notes);
	map_deinit(&reader->tallies);
	map_deinit(&reader->type_by_key);
	text_vec_deinit(&reader->types);
	free(reader);
}

static void tag_kind(void *context, struct nettrace_kind *kind)
{
	trace_tag_kind(context, kind);
	if (allocation_is_sample_kind(kind))
		kind->tag = TAG_ALLOCATION;
	else if (gc_is_runtime_kind(kind) && kind->id == GC_EVENT_HEAP_SIZES)
		kind->tag = TAG_HEAP_SIZES;
	else if (gc_is_runtime_kind(kind) && kind->id <= GC_EVENT_SUSPENDING)
		kind->tag = TAG_GC;
	else if (gc_is_runtime_kind(kind) && kind->id == RUNTIME_STARTED)
		kind->tag = TAG_START;
	else if (strcmp(kind->name, "EventCounters") == 0)
		kind->tag = TAG_COUNTER;
	else if (strcmp(kind->provider, PROVIDER_METRICS) == 0 && strstr(kind->name, "ValuePublished"))
		kind->tag = TAG_METER;
}

static void take_allocation(struct trace_activity *reader, const struct nettrace_event *event)
{
	struct allocation_sample sample;
	if (!allocation_sample_read(event, &sample) || reader->allocated + sample.bytes > LARGEST_SUM ||
	    (reader->allocations + sample.count) * COUNT_ONE > LARGEST_SUM) {
		reader->bad_samples++;
		return;
	}
	bool is_fair = event->kind->id == EVENT_ALLOCATION_SAMPLED;
	reader->allocated += sample.bytes;
	reader->allocations += sample.count;
	reader->has_fair_samples |= is_fair;
	reader->has_ticks |= !is_fair;
	reader->lacks_counts |= sample.bytes > 0 && sample.count == 0;
	if (!reader->with_changes)
		return;
	uint32_t *type = map_entry(&reader->type_by_key, sample.type_key);
	if (*type == MAP_ABSENT) {
		*type = (uint32_t)reader->types.count;
		text_vec_push(&reader->types, allocation_sample_type(&sample, &reader->activity->stacks->strings));
	}
	uint32_t stack = trace_decoder_add_stack(reader->decoder, event);
	const uint32_t key[] = { (uint32_t)((reader->now - 1) / SECOND), *type, stack, is_fair };
	uint32_t *index = map_entry(&reader->tallies, hash_bytes(key, sizeof(key)));
	if (*index == MAP_ABSENT) {
		*index = (uint32_t)reader->notes.count;
		struct note *note = add_note(reader, TAG_ALLOCATION);
		note->tally =
			(typeof(note->tally)){ *type, stack, is_fair, event->depth >= NETTRACE_DEEPEST_STACK, 0, 0 };
	}
	reader->notes.items[*index].tally.bytes += sample.bytes;
	reader->notes.items[*index].tally.count += sample.count;
}

static void take_gc_event(struct trace_activity *reader, const struct nettrace_event *event)
{
	struct note *note = add_note(reader, TAG_GC);
	struct reader r = nettrace_payload(event);
	note->gc.thread = event->thread;
	note->gc.id = event->kind->id;
	note->gc.size = MIN(event->payload_size, sizeof(note->gc.payload));
	reader_copy(&r, &note->gc.payload, note->gc.size);
	reader->has_gc_events = true;
}

static void take_version(struct trace_activity *reader, const struct nettrace_event *event)
{
	struct reader r = nettrace_payload(event);
	struct trace_version version = trace_read_version(&r);
	if (!r.failed && version.major >= 5) // .NET Core 3 calls itself 4
		reader->runtime =
			string_pool_format(&reader->activity->stacks->strings, "%u.%u", version.major, version.minor);
}

/** The counter reader has tags of its own. */
static struct error *pass_to_counters(struct trace_activity *reader, struct nettrace_event event)
{
	const struct nettrace_sink counters = counter_reader_sink(&reader->counters);
	struct nettrace_kind kind = *event.kind;
	counters.kind(counters.context, &kind);
	event.kind = &kind;
	return counters.event(counters.context, &event);
}

static struct error *take_event(void *context, const struct nettrace_event *event)
{
	struct trace_activity *reader = context;
	int tag = event->kind->tag;
	if (tag == TRACE_OTHER || tag == TRACE_SAMPLE)
		return NULL;
	reader->pid = reader->pid ?: event->pid;
	if (event->pid && event->pid != reader->pid) {
		activity_warn(reader->activity, "the trace has several processes, and only pid %u is shown",
			      reader->pid);
		return NULL;
	}
	reader->now = time_of(event->trace, event->ticks);
	reader->has_start |= tag == TAG_START;
	if (tag == TAG_ALLOCATION)
		take_allocation(reader, event);
	else if (tag == TAG_GC)
		take_gc_event(reader, event);
	else if (tag == TAG_HEAP_SIZES)
		runtime_read_heap_sizes(&(struct value_sink){ reader, note_value }, event);
	else if (tag == TAG_START || tag == TRACE_RUNTIME_VERSION)
		take_version(reader, event);
	else if (tag == TAG_COUNTER)
		return pass_to_counters(reader, *event);
	else if (tag == TAG_METER)
		activity_warn(reader->activity, "the trace's Meters are left out; `heapwhy events --list` shows them");
	else
		return trace_decoder_sink(reader->decoder).event(reader->decoder, event);
	return NULL;
}

struct nettrace_sink trace_activity_sink(struct trace_activity *reader)
{
	return (struct nettrace_sink){ .context = reader, .kind = tag_kind, .event = take_event };
}

static void describe(struct trace_activity *reader, const struct nettrace_summary *trace)
{
	struct activity *activity = reader->activity;
	activity->process.name = activity->stacks->process_name;
	activity->process.pid = reader->pid ?: trace->pid;
	// With a runtime, a second without GC events is taken for one without GCs.
	activity->process.runtime = reader->has_gc_events || reader->has_ticks ? reader->runtime : "";
	activity->started_at = trace->started_at;
	if (reader->has_ticks || reader->has_fair_samples)
		activity->accounts[ACCOUNT_MANAGED] =
			(struct account_facts){ .recorded = true,
						.from_start = reader->has_start,
						.is_biased = !reader->has_fair_samples,
						.sample_interval = ALLOCATION_SAMPLE_INTERVAL };
	if (reader->with_changes && reader->bad_samples)
		activity_warn(activity, "allocation events that are damaged were left out: %" PRIu64,
			      reader->bad_samples);
	if (reader->with_changes && reader->lacks_counts)
		activity_warn(
			activity,
			"counts of allocations are unknown, and read 0: before .NET 6 the events give only bytes");
	VEC_FOR_EACH (type, &reader->types)
		if (allocation_type_may_be_nested(*type))
			activity_warn(activity, "a trace names nested types without the types around them");
}

/** The making of ticks. */
struct replay {
	const uint32_t *stacks; // the activity's, by the decoder's
	struct tick tick;
	struct map changes; // by site: an index into the tick's
	struct gc_log gcs;
};

static void replay_deinit(struct replay *replay)
{
	tick_deinit(&replay->tick);
	map_deinit(&replay->changes);
	gc_log_deinit(&replay->gcs);
}

static uint32_t mark_as_cut(struct activity *activity, uint32_t stack)
{
	AUTO(u32_vec_deinit) struct u32_vec frames = { 0 };
	profile_list_frames(activity->stacks, stack, &frames);
	stack = activity_add_named_frame(activity, STACK_NONE, FRAME_TRUNCATED);
	while (frames.count)
		stack = profile_add_stack(activity->stacks, stack, frames.items[--frames.count]);
	return stack;
}

static void replay_tally(struct trace_activity *reader, struct replay *replay, const struct note *note)
{
	// Each kind of sample stands for all allocations.
	if (note->tally.is_fair != reader->has_fair_samples)
		return;
	struct activity *activity = reader->activity;
	uint32_t stack = note->tally.stack == STACK_NONE
				 ? activity_add_named_frame(activity, STACK_NONE, FRAME_UNRESOLVED)
				 : replay->stacks[note->tally.stack];
	const char *type = reader->types.items[note->tally.type];
	stack = stack_at_allocation(activity->stacks, stack,
				    trace_decoder_other_lines(reader->decoder, note->tally.stack), type);
	if (note->tally.is_cut)
		stack = mark_as_cut(activity, stack);
	uint32_t site = activity_add_site(activity, ACCOUNT_MANAGED, stack, type);
	allocation_add_change(&replay->tick, &replay->changes, site, note->tally.bytes, note->tally.count);
}

static void replay_gc_event(struct replay *replay, const struct note *note)
{
	const struct nettrace_kind kind = { .id = note->gc.id };
	const struct nettrace_event event = { .kind = &kind,
					      .thread = note->gc.thread,
					      .payload = (const uint8_t *)&note->gc.payload,
					      .payload_size = note->gc.size };
	gc_log_add(&replay->gcs, &event, note->time);
	VEC_FOR_EACH (gc, &replay->gcs.finished)
		mark_vec_push(&replay->tick.marks, *gc);
	replay->gcs.finished.count = 0;
}

/** The last of a tick counts. */
static void replay_reading(struct tick *tick, struct reading latest)
{
	VEC_FOR_EACH (reading, &tick->readings) {
		if (reading->series == latest.series) {
			*reading = latest;
			return;
		}
	}
	reading_vec_push(&tick->readings, latest);
}

static int compare_notes(const void *left, const void *right)
{
	const struct note *a = left, *b = right;
	return COMPARE(a->time, b->time) ?: COMPARE(a->number, b->number);
}

struct error *trace_activity_finish(struct trace_activity *reader, const struct nettrace_summary *trace,
				    struct tick_sink *sink, struct activity **ret)
{
	AUTO(drop_memory)
	uint32_t *stacks = trace_decoder_finish_stacks(reader->decoder, trace, reader->activity->stacks);
	describe(reader, trace);
	note_vec_sort(&reader->notes, compare_notes);
	AUTO(replay_deinit) struct replay replay = { .stacks = stacks };
	struct tick *tick = &replay.tick;
	int64_t end = trace->events ? time_of(trace, trace->last_ticks) : 1;
	for (size_t next = 0, empty = 0; tick->time < end;) {
		int64_t busy_at = next < reader->notes.count ? reader->notes.items[next].time : end;
		if (busy_at > tick->time + SECOND && ++empty > MOST_EMPTY_TICKS)
			tick->time = (busy_at - 1) / SECOND * SECOND;
		tick->time = MIN(tick->time + SECOND, end);
		for (; next < reader->notes.count && reader->notes.items[next].time <= tick->time; next++) {
			const struct note *note = &reader->notes.items[next];
			if (note->tag == TAG_ALLOCATION)
				replay_tally(reader, &replay, note);
			else if (note->tag == TAG_GC)
				replay_gc_event(&replay, note);
			else
				replay_reading(tick, note->reading);
		}
		TRY(sink->put(sink, reader->activity, tick));
		tick->readings.count = tick->marks.count = tick->changes.count = 0;
		map_deinit(&replay.changes);
	}
	*ret = TAKE(reader->activity);
	return NULL;
}

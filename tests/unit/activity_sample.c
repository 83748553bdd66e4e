#include "activity_sample.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/hash.h"

#define FUNCTIONS 12
#define DEEPEST 4

struct activity_sample activity_sample_make(uint64_t seed, uint32_t events_per_tick, uint32_t most_sites)
{
	struct activity *activity = activity_create(&(struct process_identity){ SAMPLE_PID, 7, "Shop", "" });
	activity->started_at = SAMPLE_STARTED_AT;
	for (enum account account = 0; account < ACCOUNT_COUNT; account++)
		activity->accounts[account] =
			(struct account_facts){ .recorded = true, .has_lifetimes = true, .from_start = true };
	return (struct activity_sample){
		.activity = activity, .random = seed, .events_per_tick = events_per_tick, .most_sites = most_sites
	};
}

void activity_sample_deinit(struct activity_sample *sample)
{
	activity_destroy(sample->activity);
	sample_event_vec_deinit(&sample->events);
	sample_event_vec_deinit(&sample->live);
}

static uint32_t choose_site(struct activity_sample *sample)
{
	struct activity *activity = sample->activity;
	uint32_t site = random_below(&sample->random, sample->most_sites);
	if (site < activity->sites.count)
		return site;
	uint32_t stack = STACK_NONE;
	for (uint32_t depth = 1 + random_below(&sample->random, DEEPEST); depth; depth--) {
		uint32_t function = random_below(&sample->random, FUNCTIONS);
		bool is_own = function % 3;
		const struct frame place = {
			.function = string_pool_format(&activity->stacks->strings, "%s.F%u", is_own ? "Shop" : "System",
						       function),
			.assembly = is_own ? "Shop" : "",
			.file = is_own ? "/src/Shop.cs" : NULL,
			.line = is_own ? 1 + random_below(&sample->random, 2) : 0,
			.in_framework = !is_own,
		};
		stack = profile_add_stack(activity->stacks, stack,
					  profile_add_frame(activity->stacks, &place, function % 2 ? "(int32)" : ""));
	}
	enum account account = activity->sites.count % ACCOUNT_COUNT;
	const char *type = random_below(&sample->random, 2) ? "Shop.Order" : "System.Byte[]";
	return activity_add_site(activity, account, stack, account == ACCOUNT_MANAGED ? type : "");
}

static struct sample_event next_event(struct activity_sample *sample)
{
	struct sample_event_vec *live = &sample->live;
	// It grows and shrinks in turns, so that peaks fall everywhere.
	if (!live->count || random_below(&sample->random, 100) < (sample->ticks / 3 % 2 ? 40u : 62u)) {
		uint32_t site = choose_site(sample);
		return *sample_event_vec_push(live, (struct sample_event){ sample->ticks, site,
									   8 + 8 * random_below(&sample->random, 500),
									   false });
	}
	struct sample_event *slot = &live->items[random_below(&sample->random, (uint32_t)live->count)], born = *slot;
	*slot = live->items[--live->count];
	return (struct sample_event){ sample->ticks, born.site, -born.bytes, born.tick == sample->ticks };
}

static void apply_event(const struct sample_event *event, enum account account, bool is_after_peak, int64_t *values)
{
	int64_t count = event->bytes > 0 ? COUNT_ONE : -COUNT_ONE;
	values[MEASURE_ALLOCATED_BYTES] += MAX(event->bytes, 0);
	values[MEASURE_ALLOCATED_COUNT] += MAX(count, 0);
	values[MEASURE_LIVE_BYTES] += event->bytes;
	values[MEASURE_LIVE_COUNT] += count;
	values[MEASURE_TEMPORARY_COUNT] += event->is_temporary ? COUNT_ONE : 0;
	values[MEASURE_PEAK_BYTES] -= is_after_peak ? event->bytes : 0;
	values[MEASURE_PEAK_COUNT] -= is_after_peak ? count : 0;
	if (account != ACCOUNT_MMAP)
		return;
	values[MEASURE_PRIVATE_DIRTY] += event->bytes / 2;
	values[MEASURE_PRIVATE_CLEAN] += event->bytes / 4;
	values[MEASURE_SHARED] += event->bytes / 8;
}

static void add_changes(struct activity_sample *sample, struct tick *tick)
{
	const struct site_vec *sites = &sample->activity->sites;
	size_t first = sample->events.count, after_peak[ACCOUNT_COUNT] = { first, first, first };
	int64_t level[ACCOUNT_COUNT] = { 0 }, highest[ACCOUNT_COUNT] = { 0 };
	for (uint32_t left = sample->ticks % 7 == 5 ? 0 : sample->events_per_tick; left; left--) {
		const struct sample_event *event = sample_event_vec_push(&sample->events, next_event(sample));
		enum account account = sites->items[event->site].account;
		level[account] += event->bytes;
		if (level[account] > highest[account]) {
			highest[account] = level[account];
			after_peak[account] = sample->events.count;
		}
	}
	AUTO(map_deinit) struct map indices = { 0 };
	for (size_t i = first; i < sample->events.count; i++) {
		const struct sample_event *event = &sample->events.items[i];
		enum account account = sites->items[event->site].account;
		uint32_t *index = map_entry(&indices, event->site);
		if (*index == MAP_ABSENT) {
			*index = (uint32_t)tick->changes.count;
			site_change_vec_push(&tick->changes, (struct site_change){ .site = event->site });
		}
		apply_event(event, account, i >= after_peak[account], tick->changes.items[*index].values);
	}
}

static void add_readings(struct activity_sample *sample, struct tick *tick)
{
	struct activity *activity = sample->activity;
	uint32_t number = sample->ticks;
	tick_add_reading(tick, activity, SERIES_RESIDENT, "bytes", (double)(MIB * (10 + number % 5)));
	if (number == 1) {
		activity->process.runtime = "8.0.15";
		activity_warn(activity, "a warning of the recorder's");
		mark_vec_push(&tick->marks, (struct mark){ MARK_LIBRARY_LOADED, tick->time - 5, 0, 0, "/lib/libz.so" });
	}
	if (number < 2)
		return;
	tick_add_reading(tick, activity, "Shop/load", "%", number * 0.25 - 1);
	mark_vec_push(&tick->marks,
		      (struct mark){ number % 3 == 2 ? MARK_BACKGROUND_GC : MARK_GC, tick->time - SECOND / 2,
				     (1 + number * 7 % 11) * MILLISECOND, number % 3, "small allocation" });
}

void activity_sample_play(struct activity_sample *sample, uint32_t count, bool ends, struct tick_sink *sink,
			  struct tick_sink *also)
{
	for (; count; count--, sample->ticks++) {
		AUTO(tick_deinit) struct tick tick = { .time = (sample->ticks + 1) * SECOND };
		add_changes(sample, &tick);
		add_readings(sample, &tick);
		if (ends && count == 1) {
			mark_vec_push(&tick.marks, (struct mark){ MARK_EXIT, tick.time, 0, 3, "" });
			mark_vec_push(&tick.marks, (struct mark){ MARK_END, tick.time, 0, 0, "" });
		}
		assert_ok(sink->put(sink, sample->activity, &tick));
		if (also)
			assert_ok(also->put(also, sample->activity, &tick));
	}
}

void site_spell_out(const struct activity *activity, uint32_t site, struct buffer *text)
{
	const struct profile *profile = activity->stacks;
	const struct site *known = &activity->sites.items[site];
	buffer_printf(text, "%s %s", account_name(known->account), known->type);
	for (uint32_t stack = known->stack; stack != STACK_NONE; stack = profile->stacks.items[stack].caller) {
		const struct profile_frame *frame = profile_innermost(profile, stack);
		buffer_printf(text, " < %s!%s%s %s:%u %d", frame->place.assembly, frame->place.function,
			      frame->parameters, frame->place.file ?: "", frame->place.line, frame->place.in_framework);
	}
}

static void transcribe_changes(struct transcript *transcript, const struct activity *activity, const struct tick *tick,
			       struct transcribed_tick *line)
{
	while (transcript->site_hashes.count < activity->sites.count) {
		AUTO(buffer_deinit) struct buffer text = { 0 };
		site_spell_out(activity, (uint32_t)transcript->site_hashes.count, &text);
		u64_vec_push(&transcript->site_hashes, hash_bytes(text.data, text.size));
	}
	VEC_FOR_EACH (change, &tick->changes) {
		enum account account = activity->sites.items[change->site].account;
		transcript->summed[account] += measures_held(account, change->values);
		for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
			const uint64_t key[] = { transcript->site_hashes.items[change->site], measure };
			uint64_t term = (hash_bytes(key, sizeof(key)) | 1) * (uint64_t)change->values[measure];
			line->changes += term;
			transcript->totals += measure_is_of_peak(measure) ? 0 : term;
		}
	}
	line->totals = transcript->totals;
}

static struct error *transcribe(struct tick_sink *sink, const struct activity *activity, const struct tick *tick)
{
	struct transcript *transcript = CONTAINER_OF(sink, struct transcript, sink);
	AUTO(buffer_deinit) struct buffer text = { 0 };
	VEC_FOR_EACH (reading, &tick->readings) {
		const struct series *series = &activity->series.items[reading->series];
		buffer_printf(&text, "%s=%a %s, ", series->name, reading->value, series->unit);
	}
	VEC_FOR_EACH (mark, &tick->marks)
		buffer_printf(&text, "%u at %" PRId64 " for %" PRId64 ": %" PRId64 " %s, ", mark->kind, mark->time,
			      mark->duration, mark->value, mark->text);
	struct transcribed_tick line = {
		.time = tick->time,
		.rest = string_pool_add(&transcript->strings, buffer_text(&text)),
		.lacks_changes = tick->lacks_changes,
		.is_catch_up = tick->is_catch_up,
	};
	transcribe_changes(transcript, activity, tick, &line);
	// A reader says what is held, and for a maker of ticks it is the sum of the changes.
	bool is_stated = tick->held[ACCOUNT_MANAGED] || tick->held[ACCOUNT_MALLOC] || tick->held[ACCOUNT_MMAP] ||
			 tick->lacks_changes;
	memcpy(line.held, is_stated ? tick->held : transcript->summed, sizeof(line.held));
	transcribed_tick_vec_push(&transcript->ticks, line);
	return NULL;
}

struct transcript transcript_make(void)
{
	return (struct transcript){ .sink.put = transcribe };
}

void transcript_deinit(struct transcript *transcript)
{
	transcribed_tick_vec_deinit(&transcript->ticks);
	string_pool_deinit(&transcript->strings);
	u64_vec_deinit(&transcript->site_hashes);
}

bool activity_warns_of(const struct activity *activity, const char *text)
{
	VEC_FOR_EACH (warning, &activity->stacks->warnings)
		if (strstr(*warning, text))
			return true;
	return false;
}

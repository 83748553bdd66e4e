#include "capture/recorder/event_sampler.h"

#include "base/hash.h"
#include "capture/aot_names.h"
#include "capture/recorder/live_methods.h"
#include "capture/recorder/live_types.h"
#include "formats/allocation_events.h"
#include "formats/gc_events.h"
#include "formats/stack_lines.h"
#include "formats/trace_events.h"

#define FIRST_WITH_FAIR_SAMPLING 10
#define KEYWORD_ALLOCATION_SAMPLING 0x80000000000
#define BUFFER_MB 32
// Past this many addresses, stacks no longer wait for their names.
#define MOST_WAITING_ADDRESSES (1 << 20)

#define TAG_ALLOCATION (-1) // beside those of trace_tag_kind()

/** The samples of one type and stack that have not been reported. */
struct tally {
	uint64_t key;
	uint32_t type; // in `types`
	uint32_t depth;
	size_t first_address;
	int64_t ticks;
	double bytes, count;
};
DEFINE_VEC(tally_vec, struct tally);

struct tallies {
	struct tally_vec list;
	struct u64_vec addresses;
	struct map by_key;
};

struct event_sampler {
	const struct process *process;
	struct activity *activity;
	struct session_provider provider;
	struct event_feed *feed;
	const char *dac_path; // or NULL
	bool dac_has_failed;
	struct aot_names *aot_names; // or NULL

	pthread_mutex_t lock; // of what follows, which the feed's thread adds to
	struct live_methods *methods;
	struct tallies tallies;
	struct string_pool strings;
	struct map type_by_key;
	struct text_vec types;     // their names
	struct u64_vec new_tables; // of the last types, which still have the names that their events gave
};

static void tallies_deinit(struct tallies *tallies)
{
	tally_vec_deinit(&tallies->list);
	u64_vec_deinit(&tallies->addresses);
	map_deinit(&tallies->by_key);
}

static void tallies_add(struct tallies *tallies, struct tally tally, const uint64_t *stack)
{
	uint32_t *index = map_entry(&tallies->by_key, tally.key);
	if (*index != MAP_ABSENT) {
		tallies->list.items[*index].bytes += tally.bytes;
		tallies->list.items[*index].count += tally.count;
		return;
	}
	*index = (uint32_t)tallies->list.count;
	tally.first_address = tallies->addresses.count;
	tally_vec_push(&tallies->list, tally);
	for (uint32_t i = 0; i < tally.depth; i++)
		u64_vec_push(&tallies->addresses, stack[i]);
}

static uint32_t type_of(struct event_sampler *sampler, const struct allocation_sample *sample)
{
	uint32_t *type = map_entry(&sampler->type_by_key, sample->type_key);
	if (*type == MAP_ABSENT) {
		*type = (uint32_t)sampler->types.count;
		text_vec_push(&sampler->types, allocation_sample_type(sample, &sampler->strings));
		u64_vec_push(&sampler->new_tables, sample->table);
	}
	return *type;
}

static void take_sample(struct event_sampler *sampler, const struct nettrace_event *event)
{
	struct allocation_sample sample;
	if (!allocation_sample_read(event, &sample))
		return;
	struct tally tally = { .type = type_of(sampler, &sample),
			       .depth = event->depth,
			       .ticks = event->ticks,
			       .bytes = sample.bytes,
			       .count = sample.count };
	tally.key = hash_bytes(event->stack, event->depth * sizeof(*event->stack)) + tally.type;
	tallies_add(&sampler->tallies, tally, event->stack);
}

static void tag_kind(void *context, struct nettrace_kind *kind)
{
	trace_tag_kind(context, kind);
	if (allocation_is_sample_kind(kind))
		kind->tag = TAG_ALLOCATION;
}

static struct error *take_event(void *context, const struct nettrace_event *event)
{
	struct event_sampler *sampler = context;
	if (event->kind->tag < 0)
		take_sample(sampler, event);
	else
		live_methods_add(sampler->methods, event);
	return NULL;
}

struct error *event_sampler_start(const struct process *process, struct activity *activity,
				  const struct capture_options *options, struct event_sampler **ret)
{
	bool is_fair = strtoul(activity->process.runtime, NULL, 10) >= FIRST_WITH_FAIR_SAMPLING;
	uint64_t keywords = KEYWORDS_LOADER_JIT_AND_IL_MAPS | (is_fair ? KEYWORD_ALLOCATION_SAMPLING : KEYWORD_GC);
	struct event_sampler *sampler = xcalloc(1, sizeof(*sampler));
	*sampler = (struct event_sampler){ process,
					   activity,
					   { PROVIDER_RUNTIME, keywords, EVENT_LEVEL_VERBOSE, NULL },
					   .dac_path = options->dac,
					   .lock = PTHREAD_MUTEX_INITIALIZER };
	sampler->aot_names = aot_names_create(process, options->symbols);
	sampler->methods = live_methods_create(process, activity, options->symbols, &sampler->lock);
	sampler->feed = event_feed_start(&(struct event_feed_options){
		.process = process,
		.session = { &sampler->provider, 1, event_feed_buffer_mb(process, BUFFER_MB), .rundown = true },
		.sink = { .context = sampler, .kind = tag_kind, .event = take_event },
		.lock = &sampler->lock,
		.resumes = true,
	});
	struct error *error = event_feed_await_start(sampler->feed, IPC_DEFAULT_TIMEOUT);
	if (error) {
		event_sampler_destroy(sampler);
		return error_wrap(error, "sampling allocations");
	}
	live_methods_poll(sampler->methods);
	activity->accounts[ACCOUNT_MANAGED] = (struct account_facts){ .recorded = true,
								      .is_biased = !is_fair,
								      .sample_interval = ALLOCATION_SAMPLE_INTERVAL };
	activity_warn(activity, "allocations were sampled from outside, without the agent: that shows what each stack "
				"allocated, but not what is still live, which stack made an object of a snapshot, or "
				"any native memory");
	*ret = sampler;
	return NULL;
}

void event_sampler_destroy(struct event_sampler *sampler)
{
	if (!sampler)
		return;
	event_feed_destroy(sampler->feed);
	aot_names_destroy(sampler->aot_names);
	live_methods_destroy(sampler->methods);
	tallies_deinit(&sampler->tallies);
	string_pool_deinit(&sampler->strings);
	map_deinit(&sampler->type_by_key);
	text_vec_deinit(&sampler->types);
	u64_vec_deinit(&sampler->new_tables);
	free(sampler);
}

void event_sampler_poll(struct event_sampler *sampler)
{
	live_methods_poll(sampler->methods);
}

static void name_new_types(struct event_sampler *sampler)
{
	if (!sampler->new_tables.count)
		return;
	const char **names = sampler->types.items + sampler->types.count - sampler->new_tables.count;
	if (sampler->aot_names) {
		for (size_t i = 0; i < sampler->new_tables.count; i++)
			names[i] = aot_names_type(sampler->aot_names, sampler->new_tables.items[i], &(bool){ false })
					   ?: "(unknown type)";
		sampler->new_tables.count = 0;
	} else if (!sampler->dac_has_failed) {
		AUTO(drop_error)
		struct error *error = live_types_name(sampler->process, sampler->dac_path, &sampler->new_tables,
						      &sampler->strings, names);
		sampler->dac_has_failed = error && error->kind != ERROR_TIMEOUT;
		if (!error)
			sampler->new_tables.count = 0;
	}
	for (size_t i = 0; i < sampler->new_tables.count; i++)
		if (allocation_type_may_be_nested(names[i]))
			activity_warn(sampler->activity, "some nested types are named without the types around them, "
							 "since no DAC could read the process's memory");
	sampler->new_tables.count = 0;
}

/** STACK_NONE if it has to wait. */
static uint32_t name_stack(struct event_sampler *sampler, const struct tally *tally, bool may_wait)
{
	struct live_frame frames[NETTRACE_DEEPEST_STACK];
	uint32_t depth = MIN(tally->depth, NETTRACE_DEEPEST_STACK);
	bool is_named = true;
	for (uint32_t i = 0; i < depth; i++) {
		uint64_t address = sampler->tallies.addresses.items[tally->first_address + i];
		frames[i] = live_methods_frame(sampler->methods, address, tally->ticks, may_wait);
		is_named &= frames[i].frame != MAP_ABSENT;
	}
	uint32_t stack = STACK_NONE;
	if (is_named && (!depth || depth == NETTRACE_DEEPEST_STACK))
		stack = activity_add_named_frame(sampler->activity, stack, depth ? FRAME_TRUNCATED : FRAME_UNRESOLVED);
	const char *other_lines = NULL;
	while (is_named && depth--) {
		stack = stack_with_callee(sampler->activity->stacks, stack, other_lines, frames[depth].frame);
		other_lines = frames[depth].other_lines;
	}
	return stack_at_allocation(sampler->activity->stacks, stack, other_lines, sampler->types.items[tally->type]);
}

void event_sampler_stop(struct event_sampler *sampler)
{
	event_feed_stop(sampler->feed);
	live_methods_stop(sampler->methods);
}

static void warn_of_gaps(struct event_sampler *sampler)
{
	struct event_feed_state state = event_feed_state(sampler->feed);
	if (state.lost)
		activity_warn(sampler->activity, "some allocations are missing: the runtime dropped their events");
	if (event_feed_was_cut(sampler->feed))
		activity_warn(sampler->activity, "some allocations are missing: their session was cut, as when heapwhy "
						 "or the process is stopped");
}

void event_sampler_report(struct event_sampler *sampler, struct tick *tick)
{
	AUTO(map_deinit) struct map places = { 0 };
	struct tallies waiting = { 0 };
	pthread_mutex_lock(&sampler->lock);
	name_new_types(sampler);
	VEC_FOR_EACH (tally, &sampler->tallies.list) {
		uint32_t stack = name_stack(sampler, tally, waiting.addresses.count < MOST_WAITING_ADDRESSES);
		if (stack == STACK_NONE) {
			tallies_add(&waiting, *tally, sampler->tallies.addresses.items + tally->first_address);
			continue;
		}
		const char *type = sampler->types.items[tally->type];
		uint32_t site = activity_add_site(sampler->activity, ACCOUNT_MANAGED, stack, type);
		allocation_add_change(tick, &places, site, tally->bytes, tally->count);
	}
	tallies_deinit(&sampler->tallies);
	sampler->tallies = waiting;
	pthread_mutex_unlock(&sampler->lock);
	warn_of_gaps(sampler);
}

#include "capture/recorder/live_methods.h"

#include "formats/trace_code.h"

#define LISTING_BUFFER_MB 64
// The rest between two listings, as a multiple of what the last one took.
#define REST_FACTOR 50
#define LONGEST_REST (60 * SECOND)

DEFINE_VEC(live_frame_vec, struct live_frame);

struct live_methods {
	const struct process *process;
	struct activity *activity;
	struct symbols *symbols;
	pthread_mutex_t *lock;

	struct event_feed *listing; // or NULL
	int64_t listing_began, next_listing_at;
	uint32_t listings_begun, listings_ended;
	bool wants_listing, is_stopped;

	// Under the lock:
	struct trace_code *code;
	struct live_frame_vec named;
	struct map frames;   // by address: an index into those
	struct map awaited;  // by address: the listing, from 1, that is its last chance
	struct map listed;   // the methods and modules of earlier listings
	bool has_whole_list; // so the session's events have told of every method that is compiled
};

struct live_methods *live_methods_create(const struct process *process, struct activity *activity, const char *symbols,
					 pthread_mutex_t *lock)
{
	struct live_methods *methods = xcalloc(1, sizeof(*methods));
	*methods = (struct live_methods){ process, activity, .lock = lock, .wants_listing = true };
	methods->symbols = symbols_create(process_open_file, (void *)process, symbols);
	methods->code = trace_code_create(methods->symbols);
	return methods;
}

void live_methods_destroy(struct live_methods *methods)
{
	if (!methods)
		return;
	event_feed_destroy(methods->listing);
	trace_code_destroy(methods->code);
	symbols_destroy(methods->symbols);
	live_frame_vec_deinit(&methods->named);
	map_deinit(&methods->frames);
	map_deinit(&methods->awaited);
	map_deinit(&methods->listed);
	free(methods);
}

/** Each listing repeats all that was in the last. */
static bool is_news(struct live_methods *methods, const struct nettrace_event *event)
{
	int tag = event->kind->tag;
	struct reader r = nettrace_payload(event);
	uint64_t key = reader_u64(&r); // its id
	if (tag == TRACE_METHOD_UNTIL_NOW) {
		reader_u64(&r); // its module
		key = reader_u64(&r);
	}
	bool is_first = (tag == TRACE_METHOD_UNTIL_NOW || tag == TRACE_MODULE) && map_add(&methods->listed, key);
	return is_first || !methods->has_whole_list;
}

void live_methods_add(struct live_methods *methods, const struct nettrace_event *event)
{
	if (!event->kind->tag)
		return;
	if (event->kind->tag == TRACE_METHOD_GONE) { // its addresses may be used again
		map_deinit(&methods->frames);
		methods->named.count = 0;
	}
	if (strcmp(event->kind->provider, PROVIDER_RUNDOWN) != 0 || is_news(methods, event))
		trace_code_add(methods->code, event);
}

static struct error *take_listed(void *methods, const struct nettrace_event *event)
{
	live_methods_add(methods, event);
	return NULL;
}

static void begin_listing(struct live_methods *methods)
{
	static const struct session_provider nothing = { .name = PROVIDER_HEAPWHY };
	methods->wants_listing = false;
	methods->listings_begun++;
	methods->listing_began = clock_now();
	methods->listing = event_feed_start(&(struct event_feed_options){
		.process = methods->process,
		.session = { &nothing, 1, event_feed_buffer_mb(methods->process, LISTING_BUFFER_MB), .rundown = true },
		.sink = { .context = methods, .kind = trace_tag_kind, .event = take_listed },
		.lock = methods->lock,
		.is_brief = true,
	});
}

static void end_listing(struct live_methods *methods)
{
	event_feed_stop(methods->listing);
	struct event_feed_state state = event_feed_state(methods->listing);
	event_feed_destroy(TAKE(methods->listing));
	pthread_mutex_lock(methods->lock);
	methods->has_whole_list |= state.is_complete && !state.lost;
	pthread_mutex_unlock(methods->lock);
	methods->listings_ended++;
	methods->next_listing_at =
		clock_now() + MIN((clock_now() - methods->listing_began) * REST_FACTOR, LONGEST_REST);
}

void live_methods_poll(struct live_methods *methods)
{
	if (methods->listing && event_feed_state(methods->listing).phase == FEED_ENDED)
		end_listing(methods);
	if (!methods->listing && methods->wants_listing && !methods->is_stopped &&
	    clock_now() >= methods->next_listing_at)
		begin_listing(methods);
}

void live_methods_stop(struct live_methods *methods)
{
	if (methods->listing)
		end_listing(methods);
	methods->is_stopped = true;
}

/** Whether a listing that may know @address is still to come. */
static bool awaits_listing(struct live_methods *methods, uint64_t address)
{
	uint32_t *listing = map_entry(&methods->awaited, address);
	if (*listing == MAP_ABSENT)
		*listing = methods->listings_begun + 1;
	return !methods->is_stopped && *listing > methods->listings_ended;
}

struct live_frame live_methods_frame(struct live_methods *methods, uint64_t address, int64_t ticks, bool may_wait)
{
	uint32_t index = map_get(&methods->frames, address);
	if (index != MAP_ABSENT)
		return methods->named.items[index];
	struct code_place place;
	bool is_final = trace_code_find(methods->code, address, ticks, &place);
	if (!is_final) {
		place = (struct code_place){ { .function = FRAME_UNRESOLVED, .assembly = "" }, .parameters = "" };
		is_final = !awaits_listing(methods, address);
		// One that is under way may well have it.
		methods->wants_listing |= !is_final && !methods->listing;
		if (!is_final && may_wait)
			return (struct live_frame){ MAP_ABSENT, NULL };
	}
	const struct live_frame frame = { profile_add_frame(methods->activity->stacks, &place.frame, place.parameters),
					  place.other_lines };
	if (is_final) {
		map_put(&methods->frames, address, (uint32_t)methods->named.count);
		live_frame_vec_push(&methods->named, frame);
	}
	VEC_FOR_EACH (warning, symbols_warnings(methods->symbols))
		activity_warn(methods->activity, "%s", *warning);
	return frame;
}
